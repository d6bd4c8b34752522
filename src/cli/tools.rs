//! The flags about MCP servers and their tools.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::report::BadUsage;
use crate::config::{Config, parse_tool_rounds};
use crate::tools::check_server;

#[derive(Debug, Args)]
#[command(next_help_heading = "Tools")]
pub struct ToolFlags {
    /// MCP servers, as {"mcpServers": {...}} JSON; repeatable
    #[arg(long, alias = "mcp-servers-config", value_name = "FILE")]
    mcp_config: Vec<PathBuf>,
    /// Let a server's tools, or one of them, run without asking; repeatable
    #[arg(long, value_name = "SERVER[/TOOL]", value_delimiter = ',')]
    allow_tool: Vec<String>,
    /// The most rounds of tool calls for one message [built-in: 16]
    #[arg(long, value_name = "N", value_parser = parse_tool_rounds)]
    tool_rounds: Option<usize>,
    /// Start no MCP server
    #[arg(long, conflicts_with = "allow_tool")]
    no_tools: bool,
}

impl ToolFlags {
    pub fn apply_to(&self, config: &mut Config) -> Result<()> {
        self.mcp_config.iter().try_for_each(|path| config.add_servers(path))?;
        for rule in &self.allow_tool {
            check_server(rule, &config.mcp).map_err(|why| unknown_rule(rule, &why))?;
        }
        config.allowed_tools.clone_from(&self.allow_tool);
        config.tool_rounds = self.tool_rounds.unwrap_or(config.tool_rounds);
        Ok(())
    }

    /// A reply in a fixed shape is seldom meant to call tools, so there it takes a flag.
    pub fn starts_servers(&self, is_constrained: bool) -> bool {
        let names_some = !self.mcp_config.is_empty() || !self.allow_tool.is_empty();
        !self.no_tools && (names_some || !is_constrained)
    }
}

pub fn unknown_rule(rule: &str, why: &str) -> BadUsage {
    BadUsage(format!("--allow-tool {rule}: {why}"))
}
