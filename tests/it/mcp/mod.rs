//! The MCP client, against a real server.

mod ask;
mod client;
mod config;
pub mod server;
