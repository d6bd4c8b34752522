//! The MCP client: the user's servers, their tools, and which of those may run.

mod config;
mod connection;
mod json;
mod output;
mod permissions;
mod process;
mod supervisor;
mod tool;
mod toolbox;

pub use config::ServerConfig;
pub use json::parse_servers;
pub use output::Output;
pub use permissions::{Permissions, check_server};
pub use supervisor::{RunId, ServerEvent, ToolEvent};
pub use tool::Tool;
pub use toolbox::{Run, Server, ServerState, Toolbox};
