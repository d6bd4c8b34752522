//! llama.cpp behind safe calls: its back ends, a model, where its weights go, and a context.

pub mod adapters;
pub mod backend;
pub mod context;
pub mod cores;
#[cfg(unix)]
mod lazy_pages;
pub mod model;
pub mod placement;
pub mod projector;
pub mod quantize;
pub mod setup;
pub mod stderr;
pub mod system;
pub mod transfer;
pub mod weights;
