//! Tests through the real engine, binary and terminal. One crate, so that it links once.
#![cfg(test)]

mod app;
mod ask;
mod attach;
mod config;
#[cfg(unix)]
mod durability;
mod engine;
mod flags;
mod formats;
mod kernels;
mod mcp;
mod models;
mod recall;
mod remote;
mod sampling;
mod server;
mod store;
#[cfg(target_os = "linux")]
mod stress;
mod support;
mod tools;
mod tui;
mod walk;
