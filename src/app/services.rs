//! What all open sessions share.

use anyhow::{Result, bail};

use super::events::{EventSender, EventSink};
use super::guests::Guests;
use super::launch::{Launch, Start};
use super::models::{ModelState, Models};
use super::outbox::Outbox;
use super::persistence::{Persistence, snapshot_guard};
use super::settings::Defaults;
use super::tooling::Tooling;
use super::transfer::RunningImport;
use crate::engine::{Engine, SnapshotOptions};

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
    pub fn start(
        launch: &Launch,
        sender: EventSender,
        start_engine: impl FnOnce(SnapshotOptions, EventSink) -> Box<dyn Engine>,
    ) -> Self {
        let has_session = launch.interactive || launch.start != Start::New;
        let snapshots = SnapshotOptions {
            dir: has_session.then(|| launch.paths.snapshots()),
            ram_budget: launch.config.snapshot_ram,
            disk_budget: launch.config.snapshot_disk,
            guard: Some(snapshot_guard(launch.paths.data.clone())),
        };
        Self {
            outbox: Outbox::new(start_engine(snapshots, sender.sink())),
            tools: Tooling::start(&launch.config, sender.clone()),
            models: Models::new(launch, sender.clone()),
            persistence: Persistence::new(launch, sender.clone()),
            guests: Guests::new(sender.clone(), launch.interactive),
            sender,
            import: None,
            defaults: Defaults::new(launch),
            interactive: launch.interactive,
            watch: false,
        }
    }

    /// Before an action that needs a model to answer it.
    pub fn check_model(&mut self) -> Result<()> {
        if self.models.abilities().reconnects {
            self.models.allow_retry();
        }
        if let (ModelState::Failed { reason }, None) = (self.models.state(), self.models.fetching())
        {
            bail!("no model is loaded: {reason}");
        }
        Ok(())
    }
}
