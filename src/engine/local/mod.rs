//! The engine that runs llama.cpp on a thread of this process.

mod batch;
mod claim;
mod evaluation;
mod generation;
mod host;
mod idle;
mod inbox;
mod prefill;
mod runtime;
mod scheduler;
mod speculation;
mod standby;
mod threads;
mod tuning;
mod writer;

use std::sync::Arc;
use std::time::Duration;

pub use runtime::{Observation, Observer};

use super::options::SnapshotOptions;
use super::protocol::{Command, Engine, Event};
use super::thread::EngineThread;
use host::Host;
use inbox::{Inbox, Signals};

pub struct LocalEngine {
    signals: Signals,
    thread: EngineThread,
}

impl LocalEngine {
    pub fn start(
        snapshots: SnapshotOptions,
        on_event: impl Fn(Event) + Send + Sync + 'static,
    ) -> Self {
        Self::observed(snapshots, on_event, Box::new(|_| {}))
    }

    pub fn observed(
        snapshots: SnapshotOptions,
        on_event: impl Fn(Event) + Send + Sync + 'static,
        observer: Observer,
    ) -> Self {
        let signals = Signals::default();
        let received = signals.clone();
        let thread = EngineThread::start(Arc::new(on_event), move |commands, emit| {
            Host::new(Inbox::new(commands, received), emit, snapshots, observer).run()
        });
        Self { signals, thread }
    }
}

impl Engine for LocalEngine {
    fn send(&self, command: Command) {
        self.signals.announce(&command);
        self.thread.send(command);
    }

    fn end(&mut self, wait: Duration) -> bool {
        self.signals.close();
        self.thread.end(wait)
    }
}

impl Drop for LocalEngine {
    fn drop(&mut self) {
        self.signals.close();
    }
}
