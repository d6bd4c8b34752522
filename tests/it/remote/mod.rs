//! `--server`, against a mock on the loopback interface and against llama-server.

mod ask;
mod constraints;
mod content;
mod llama_server;
mod mock;
#[cfg(unix)]
mod profiles;
pub mod mock;
mod parts;
mod reasoning;
mod rig;
mod steering;
#[cfg(unix)]
mod stopping;
mod turns;
mod window;
