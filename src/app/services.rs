//! What all open sessions share.

use anyhow::{Result, bail};

use super::events::EventSender;
use super::guests::Guests;
use super::models::{ModelState, Models};
use super::outbox::Outbox;
use super::persistence::Persistence;
use super::settings::Defaults;
use super::tooling::Tooling;
use super::transfer::RunningImport;

pub(super) struct Services {
    pub defaults: Defaults,
    pub models: Models,
    pub persistence: Persistence,
    pub outbox: Outbox,
    pub guests: Guests,
    pub sender: EventSender,
    pub tools: Tooling,
    pub import: Option<RunningImport>,
    pub interactive: bool,
    /// Whether the reply on screen reports its candidates.
    pub watch: bool,
}

impl Services {
    /// Before an action that needs a model to answer it.
    pub fn check_model(&mut self) -> Result<()> {
        if self.models.abilities().reconnects {
            self.models.allow_retry();
        }
        if let ModelState::Failed { reason, .. } = self.models.state() {
            bail!("no model is loaded: {reason}");
        }
        Ok(())
    }
}
