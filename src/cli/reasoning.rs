//! The flags that say whether a model reasons, and how much.

use clap::Args;
use serde_json::{Map, Value};

use crate::config::parse_switch_or_auto;

type Kwargs = Map<String, Value>;
/// `None` is "auto" or "no limit". clap would take a plain `Option` for "not given".
type Switch = Option<bool>;
type Budget = Option<usize>;

#[derive(Debug, Args)]
#[command(next_help_heading = "Reply")]
pub struct ReasoningFlags {
    /// Let a reasoning model think first
    #[arg(long, overrides_with_all = ["no_think", "reasoning"])]
    think: bool,
    /// Have a reasoning model answer at once
    #[arg(long, overrides_with = "reasoning")]
    no_think: bool,
    /// --think and --no-think, as llama.cpp spells them
    #[arg(long, value_name = "on|off|auto", value_parser = parse_switch_or_auto)]
    reasoning: Option<Switch>,
    /// How hard the chat template tells the model to think, such as low, medium or high
    #[arg(long, value_name = "LEVEL")]
    reasoning_effort: Option<String>,
    /// End the reasoning after this many tokens (-1: no limit)
    #[arg(long, value_name = "N", value_parser = parse_budget)]
    reasoning_budget: Option<Budget>,
    /// More variables for the chat template, as a JSON object; repeatable
    #[arg(long, value_name = "JSON", value_parser = parse_kwargs)]
    chat_template_kwargs: Vec<Kwargs>,
}

impl ReasoningFlags {
    pub fn thinking(&self) -> Option<bool> {
        (self.think || self.no_think).then_some(self.think).or(self.reasoning.flatten())
    }

    pub fn budget(&self) -> Option<usize> {
        self.reasoning_budget.flatten()
    }

    pub fn template_kwargs(&self) -> Kwargs {
        const EFFORT: &str = "reasoning_effort";
        let mut kwargs: Kwargs = self.chat_template_kwargs.iter().flat_map(Kwargs::clone).collect();
        match self.reasoning_effort.as_deref() {
            None => {}
            Some("default") => drop(kwargs.remove(EFFORT)),
            Some(level) => drop(kwargs.insert(EFFORT.into(), level.into())),
        }
        kwargs
    }
}

fn parse_budget(text: &str) -> Result<Budget, &'static str> {
    match text {
        "-1" => Ok(None),
        _ => text.parse().map(Some).map_err(|_| "expected a number of tokens, or -1 for no limit"),
    }
}

fn parse_kwargs(text: &str) -> Result<Kwargs, String> {
    serde_json::from_str(text).map_err(|error| {
        format!(r#"expected a JSON object such as '{{"enable_thinking": false}}' ({error})"#)
    })
}
