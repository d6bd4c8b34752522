//! Feeds the app its events and its timer.

use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::runtime::Runtime;

use crate::app::{App, Events};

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
