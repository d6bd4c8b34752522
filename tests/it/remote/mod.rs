//! `--server`, against a mock on the loopback interface and against llama-server.

mod ask;
mod constraints;
mod content;
mod llama_server;
pub mod mock;
mod parts;
#[cfg(unix)]
mod profiles;
mod reasoning;
mod rig;
mod steering;
#[cfg(unix)]
mod stopping;
mod turns;
mod window;
