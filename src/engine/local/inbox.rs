//! The queue of commands into the engine's thread, and the signals that overtake it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use crate::engine::llama::context::{Abort, AbortFlag};
use crate::engine::protocol::{Command, Steer};

/// The batches that the command should not wait for.
fn aborts(command: &Command) -> Option<Abort> {
    match command {
        Command::Steer(_, Steer::Stop) | Command::Load { .. } | Command::ScaleAdapters(_) => {
            Some(Abort::ForUrgent)
        }
        Command::Generate(turn) if !turn.idle => Some(Abort::ForWork),
        Command::Prepare(_) | Command::Draft(_) => Some(Abort::ForWork),
        _ => None,
    }
}

#[derive(Clone, Default)]
pub struct Signals {
    pub abort: Arc<AbortFlag>,
    closed: Arc<AtomicBool>,
}

impl Signals {
    /// Before the command is sent.
    pub fn announce(&self, command: &Command) {
        if let Some(kind) = aborts(command) {
            self.abort.raise(kind);
        }
    }

    pub fn close(&self) {
        self.closed.store(true, Ordering::Relaxed);
        self.abort.raise(Abort::ForUrgent);
    }

    /// The engine is being dropped.
    pub fn is_closed(&self) -> bool {
        self.closed.load(Ordering::Relaxed)
    }
}

pub struct Inbox {
    commands: Receiver<Command>,
    pub signals: Signals,
}

impl Inbox {
    pub fn new(commands: Receiver<Command>, signals: Signals) -> Self {
        Self { commands, signals }
    }

    /// The next command, waiting at most `patience` if that is given.
    pub fn next(&self, patience: Option<Duration>) -> Result<Command, RecvTimeoutError> {
        let command = match patience {
            Some(patience) => self.commands.recv_timeout(patience)?,
            None => self.commands.recv()?,
        };
        if let Some(kind) = aborts(&command) {
            self.signals.abort.lower(kind);
        }
        Ok(command)
    }
}
