//! What bounds a reply. These last for one run of nkeep, and no session stores them.

use crate::engine::Constraint;

/// Stops a model that never ends its turn.
pub const DEFAULT_LIMIT: usize = 32_768;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Limit {
    /// [`DEFAULT_LIMIT`].
    #[default]
    Default,
    Tokens(usize),
    Unlimited,
}

impl Limit {
    pub fn parse(text: &str) -> Result<Self, String> {
        match text {
            "-1" => Ok(Self::Unlimited),
            _ => text
                .parse()
                .map(Self::Tokens)
                .map_err(|_| "expected a number of tokens, or -1 for no limit".into()),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ReplyOptions {
    pub limit: Limit,
    pub ignore_eos: bool,
    /// Write until stopped, whatever `limit` and `ignore_eos` say.
    pub endless: bool,
    pub constraint: Option<Constraint>,
    /// Ends the reasoning after this many tokens of it.
    pub reasoning_budget: Option<usize>,
    /// More variables for the chat template.
    pub template_kwargs: serde_json::Map<String, serde_json::Value>,
}

impl ReplyOptions {
    pub(super) fn limit(&self) -> Limit {
        if self.endless { Limit::Unlimited } else { self.limit }
    }

    pub(super) fn token_limit(&self) -> Option<usize> {
        match self.limit() {
            Limit::Default => Some(DEFAULT_LIMIT),
            Limit::Tokens(tokens) => Some(tokens),
            Limit::Unlimited => None,
        }
    }
}
