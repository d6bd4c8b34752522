//! Feeds the app its events, its timer and Ctrl+C.

use std::pin::Pin;
use std::time::Instant;

use anyhow::Result;
use tokio::runtime::Runtime;

use crate::app::{App, Events, sleep_until};

pub struct Driver {
    pub app: App,
    events: Events,
    pub interrupted: bool,
    interruption: Pin<Box<dyn Future<Output = ()>>>,
    runtime: Runtime,
}

impl Driver {
    pub fn new((app, events): (App, Events)) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(Self {
            app,
            events,
            interrupted: false,
            interruption: Box::pin(interruption()),
            runtime,
        })
    }

    /// Waits for one thing to happen. Until the first call, Ctrl+C simply ends the process.
    pub fn step(&mut self) {
        self.runtime.block_on(async {
            // Signals are only noticed when the runtime gets a turn, and a fast model leaves none.
            tokio::task::yield_now().await;
            tokio::select! {
                biased;
                () = &mut self.interruption, if !self.interrupted => {
                    self.interrupted = true;
                    self.app.stop();
                }
                Some(event) = self.events.recv() => self.app.handle(event),
                () = sleep_until(self.app.next_tick()) => self.app.tick(Instant::now()),
            }
        });
    }

    pub fn shutdown(self) -> Result<()> {
        self.app.shutdown(self.events)
    }
}

/// Ctrl+C, or a request to end from `kill` or `timeout`.
async fn interruption() {
    tokio::select! {
        Ok(()) = tokio::signal::ctrl_c() => {}
        Some(()) = termination() => {}
        else => std::future::pending().await,
    }
}

#[cfg(unix)]
async fn termination() -> Option<()> {
    use tokio::signal::unix::{SignalKind, signal};
    signal(SignalKind::terminate()).ok()?.recv().await
}

#[cfg(not(unix))]
async fn termination() -> Option<()> {
    None
}
