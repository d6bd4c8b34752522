//! A channel whose waiting messages can be looked at, so that a wait for the server can give way.

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, TryRecvError};

pub struct Mailbox<T> {
    receiver: Receiver<T>,
    waiting: VecDeque<T>,
}

impl<T> Mailbox<T> {
    pub fn new(receiver: Receiver<T>) -> Self {
        Self { receiver, waiting: VecDeque::new() }
    }

    /// Waits for the next message. `None` once the sender has gone.
    pub fn next(&mut self) -> Option<T> {
        self.waiting.pop_front().or_else(|| self.receiver.recv().ok())
    }

    /// Whether such a message is waiting, or the sender has gone.
    pub fn has(&mut self, wanted: impl Fn(&T) -> bool) -> bool {
        loop {
            match self.receiver.try_recv() {
                Ok(message) => self.waiting.push_back(message),
                Err(TryRecvError::Empty) => return self.waiting.iter().any(wanted),
                Err(TryRecvError::Disconnected) => return true,
            }
        }
    }
}
