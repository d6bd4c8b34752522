//! The MCP client, against a real server.

mod client;
mod config;
pub mod server;
