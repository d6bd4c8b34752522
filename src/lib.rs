//! nkeep: terminal chat with llama.cpp inside. `docs/architecture.md` describes the layers.

pub mod app;
pub mod attach;
pub mod chat;
mod child;
pub mod cli;
pub mod config;
pub mod engine;
#[cfg(test)]
mod fuzz;
pub mod logging;
pub mod models;
mod names;
pub mod picture;
mod private;
pub mod sampling;
pub mod server;
pub mod store;
mod surrogates;
pub mod tools;
pub mod tui;
