//! `--server`, against a mock on the loopback interface and against llama-server.

mod ask;
mod llama_server;
mod mock;
mod rig;
mod steering;
mod window;
