//! Feeds the app its events and its timer, and waits for its model, where there is no screen.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use tokio::runtime::Runtime;

use super::interrupt::POLL;
use super::progress::with_progress_bar;
use crate::app::{App, Events, Launch, ModelState, Update};
use crate::engine::{Command, Engine};
use crate::models::{Cancelled, Capacity, catalogue_for};

pub struct Driver {
    pub app: App,
    events: Events,
    runtime: Runtime,
}

impl Driver {
    pub fn new((app, events): (App, Events)) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
        Ok(Self { app, events, runtime })
    }

    /// Waits that long for one event, and returns whether it came.
    pub fn step(&mut self, patience: Duration) -> bool {
        let next = async { tokio::time::timeout(patience, self.events.recv()).await };
        let event = self.runtime.block_on(next).ok().flatten();
        let has_come = event.map(|event| self.app.handle(event)).is_some();
        let now = Instant::now();
        if self.app.next_tick().is_some_and(|due| due <= now) {
            self.app.tick(now);
        }
        has_come
    }

    /// Stops the reply and saves it. Its last events are left among the app's updates.
    pub fn finish(&mut self, is_patient: impl Fn() -> bool) -> Result<()> {
        self.app.finish(&mut self.events, is_patient)
    }
}

/// For what needs the model's file but not its weights.
pub struct NoEngine;

impl Engine for NoEngine {
    fn send(&self, _: Command) {}
}

/// The file of the model that a question would be answered by, downloaded if need be.
pub fn model_file(mut launch: Launch) -> Result<PathBuf> {
    launch.config.mcp.clear();
    let launch = Launch { interactive: false, no_save: true, ..launch };
    let mut driver = Driver::new(App::start(launch, |_, _| Box::new(NoEngine))?)?;
    check_model(&mut driver.app)?;
    // Ctrl+C simply ends the process: nothing is to be saved, and a download resumes.
    wait_for_fetch(&mut driver, || false);
    match (driver.app.model_file(), driver.app.model()) {
        (Some(model), _) => Ok(model.path.clone()),
        (_, ModelState::Failed { reason }) => bail!("{reason}"),
        _ => Err(Cancelled.into()),
    }
}

pub fn check_model(app: &mut App) -> Result<()> {
    if !matches!(app.model(), ModelState::None) {
        return Ok(());
    }
    let cause = match app.take_updates().pop() {
        Some(Update::Notice(missing)) => missing,
        _ => "no model has been chosen yet".to_owned(),
    };
    let example = catalogue_for(Capacity::probe(0)).remove(0).spec;
    bail!("{cause}; pass -m with a GGUF file or a repository, such as -m {example}")
}

/// Returns whether there was a download or an import to wait for.
pub fn wait_for_fetch(driver: &mut Driver, gives_up: impl Fn() -> bool) -> bool {
    if !matches!(driver.app.model(), ModelState::Fetching { .. }) {
        return false;
    }
    with_progress_bar(|report| {
        while let ModelState::Fetching { progress, .. } = driver.app.model()
            && !gives_up()
        {
            progress.cloned().into_iter().for_each(report);
            driver.step(POLL);
        }
    });
    true
}
