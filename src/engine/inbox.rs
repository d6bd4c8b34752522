//! The queue of commands into the engine's thread.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use super::Command;
use super::context::AbortFlag;

pub fn channel() -> (Outbox, Inbox) {
    let (sender, receiver) = mpsc::channel();
    let (brake, closed) = (Arc::<AbortFlag>::default(), Arc::<AtomicBool>::default());
    let outbox = Outbox { sender, brake: brake.clone(), closed: closed.clone() };
    (outbox, Inbox { receiver, taken: VecDeque::new(), brake, closed })
}

/// These make the batch in progress useless.
fn is_urgent(command: &Command) -> bool {
    matches!(command, Command::Steer(_, crate::engine::Steer::Stop) | Command::Load { .. })
}

pub struct Outbox {
    sender: Sender<Command>,
    brake: Arc<AbortFlag>,
    closed: Arc<AtomicBool>,
}

impl Outbox {
    pub fn send(&self, command: Command) {
        if is_urgent(&command) {
            self.brake.raise();
        }
        // If the thread has panicked, that was reported then.
        let _ = self.sender.send(command);
    }
}

impl Drop for Outbox {
    fn drop(&mut self) {
        self.closed.store(true, Ordering::Relaxed);
        self.send(Command::Steer(0, crate::engine::Steer::Stop));
    }
}

/// An engine's thread. Dropping it ends the thread and waits for that.
pub struct Running(Option<(Outbox, JoinHandle<()>)>);

impl Running {
    pub fn new(outbox: Outbox, thread: JoinHandle<()>) -> Self {
        Self(Some((outbox, thread)))
    }

    pub fn send(&self, command: Command) {
        if let Some((outbox, _)) = &self.0 {
            outbox.send(command);
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some((outbox, thread)) = self.0.take() {
            drop(outbox);
            // Metal aborts if the process exits with a model alive.
            let _ = thread.join();
        }
    }
}

pub struct Inbox {
    receiver: Receiver<Command>,
    /// Looked at, or put back, but not yet acted on.
    taken: VecDeque<Command>,
    pub brake: Arc<AbortFlag>,
    /// The engine is being dropped.
    pub closed: Arc<AtomicBool>,
}

impl Inbox {
    /// The next command if one is waiting.
    pub fn poll(&mut self) -> Option<Command> {
        self.wait(Some(Duration::ZERO)).ok()
    }

    /// The next command, waiting at most `patience` if that is given.
    pub fn wait(&mut self, patience: Option<Duration>) -> Result<Command, RecvTimeoutError> {
        let command = match (self.taken.pop_front(), patience) {
            (Some(command), _) => command,
            (None, Some(patience)) => self.receiver.recv_timeout(patience)?,
            (None, None) => self.receiver.recv()?,
        };
        if is_urgent(&command) {
            self.brake.lower();
        }
        Ok(command)
    }

    /// The commands that are waiting, which stay in the queue.
    pub fn waiting(&mut self) -> impl Iterator<Item = &Command> {
        self.taken.extend(self.receiver.try_iter());
        self.taken.iter()
    }

    /// Makes `command` the next one again.
    pub fn put_back(&mut self, command: Command) {
        if is_urgent(&command) {
            self.brake.raise();
        }
        self.taken.push_front(command);
    }
}
