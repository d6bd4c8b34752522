//! Tests through the real engine, binary and terminal. One crate, so that it links once.
#![cfg(test)]

mod engine;
mod models;
mod sampling;
mod store;
mod support;
mod tui;
