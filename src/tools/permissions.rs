//! Which tools the model is offered, and which of them run without asking.
//!
//! A rule names a server, one of its tools as `server/tool`, or every tool as `*`.

use super::config::ServerConfig;
use super::tool::{Tool, is_about};

/// One open session's choices. Approvals are never stored, so no import or old session has any.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Permissions {
    /// The last rule that matches holds. Without one, a tool is on.
    switches: Vec<(String, bool)>,
    /// Servers and their tools.
    allowed: Vec<(String, String)>,
}

impl Permissions {
    pub fn is_on(&self, tool: &Tool) -> bool {
        let last = self.switches.iter().rfind(|(rule, _)| rule == "*" || tool.matches(rule));
        last.is_none_or(|&(_, on)| on)
    }

    pub fn switch(&mut self, rule: &str, on: bool) {
        self.switches.retain(|(earlier, _)| earlier != rule);
        self.switches.push((rule.into(), on));
    }

    /// For the rest of this session.
    pub fn allow(&mut self, tool: &Tool) {
        self.allowed.push((tool.server.clone(), tool.name.clone()));
    }

    pub fn allows_any(&self) -> bool {
        !self.allowed.is_empty()
    }

    pub(super) fn allows(&self, tool: &Tool) -> bool {
        self.allowed.iter().any(|(server, name)| *server == tool.server && *name == tool.name)
    }
}

/// Checks what can be known of a rule before the servers have listed their tools.
pub fn check_server(rule: &str, servers: &[ServerConfig]) -> Result<(), String> {
    match servers.iter().find(|server| is_about(rule, &server.name)) {
        Some(server) if server.enabled => Ok(()),
        Some(server) => Err(format!("the MCP server {} is disabled; enable it", server.name)),
        None if servers.is_empty() => {
            Err("there is no MCP server; pass --mcp-config, or add [mcp.NAME] to the config".into())
        }
        None => {
            let names = Vec::from_iter(servers.iter().map(|server| server.name.as_str()));
            let names = names.join(", ");
            Err(format!("there is no such MCP server; use SERVER or SERVER/TOOL with {names}"))
        }
    }
}
