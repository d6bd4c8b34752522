//! Switches tools on and off, and answers the questions that their calls raise.

use anyhow::Result;

use super::session::{Answer, rounds};
use super::state::AppState;

/// From [`App::tools`](super::App::tools), for one action in the session on screen.
pub struct ToolControl<'a>(pub(super) &'a mut AppState);

impl ToolControl<'_> {
    /// `rule` is `SERVER`, `SERVER/TOOL` or `*`.
    pub fn switch(self, rule: &str, on: bool) -> Result<()> {
        if rule != "*" {
            self.0.services.tools.toolbox().check(rule).map_err(anyhow::Error::msg)?;
        }
        self.0.act(|open, with| {
            let mut choices = open.choices();
            choices.switch_tools(rule, on);
            open.change(choices, with);
        });
        Ok(())
    }

    pub fn restart(self, server: &str) {
        self.0.act_on_all(|_, with| with.tools.restart(server));
    }

    /// Answers [`App::approval`](super::App::approval). After an error the question stands.
    pub fn answer(self, answer: Answer) -> Result<()> {
        self.0.act(|open, _| rounds::answer(open, answer))
    }
}
