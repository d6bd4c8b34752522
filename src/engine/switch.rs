//! One engine in front of the local one and a server's, which moves between them at each `Load`.

use std::cell::{OnceCell, RefCell};
use std::time::Duration;

use super::local::LocalEngine;
use super::options::SnapshotOptions;
use super::protocol::{Command, Engine};
use super::remote::{RemoteEngine, Server};
use super::thread::Emit;

/// The local model stays in memory while a server is in use, so that coming back is quick.
///
/// Two engines could answer out of order, so a `Load` for another one must wait for the last answer.
pub struct SwitchingEngine {
    snapshots: SnapshotOptions,
    emit: Emit,
    /// Started at the first local model.
    local: OnceCell<LocalEngine>,
    /// Only while it is in use.
    remote: RefCell<Option<(Server, RemoteEngine)>>,
}

impl SwitchingEngine {
    pub fn new(snapshots: SnapshotOptions, emit: Emit) -> Self {
        Self { snapshots, emit, local: OnceCell::new(), remote: RefCell::new(None) }
    }

    fn local(&self) -> &LocalEngine {
        let emit = self.emit.clone();
        self.local.get_or_init(|| LocalEngine::start(self.snapshots.clone(), move |e| emit(e)))
    }

    fn move_to(&self, server: Option<&Server>) {
        let (mut remote, emit) = (self.remote.borrow_mut(), self.emit.clone());
        if remote.as_ref().map(|(current, _)| current) != server {
            *remote =
                server.cloned().map(|it| (it.clone(), RemoteEngine::start(it, move |e| emit(e))));
        }
    }
}

impl Engine for SwitchingEngine {
    fn send(&self, command: Command) {
        if let Command::Load { options, .. } = &command {
            self.move_to(options.server.as_ref());
        }
        let Some((_, remote)) = &*self.remote.borrow() else { return self.local().send(command) };
        // The local engine still has its cache, and may still be writing for other programs.
        if let (Command::Forget(_) | Command::Steer(..), Some(local)) = (&command, self.local.get())
        {
            local.send(command.clone());
        }
        remote.send(command);
    }

    fn end(&mut self, wait: Duration) -> bool {
        self.local.get_mut().is_none_or(|local| local.end(wait))
    }
}
