//! One tool of a server, and the rules that name it.

use crate::chat::ToolSpec;

#[derive(Clone, Debug, PartialEq)]
pub struct Tool {
    pub server: String,
    /// As its server names it. The model knows it by the name in `spec`.
    pub name: String,
    pub spec: ToolSpec,
}

impl Tool {
    pub fn path(&self) -> String {
        format!("{}/{}", self.server, self.name)
    }

    pub(super) fn matches(&self, rule: &str) -> bool {
        rule == self.server || rule == self.path()
    }
}

/// Whether `rule` names this server, or a tool that it may have.
pub(super) fn is_about(rule: &str, server: &str) -> bool {
    rule.strip_prefix(server).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}
