//! A turn's claim to a sequence in the KV cache, and its priority over the claims of others.

use crate::engine::cache::{KvCache, Owner};
use crate::engine::llama::context::SequenceId;
use crate::engine::protocol::Turn;
use crate::sampling::TokenId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    PausedInBackground,
    /// Another program's, which gives way to any chat.
    Request,
    Background,
    Foreground,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    New,
    /// The turn has said that it waits for room.
    Queued,
    Admitted(SequenceId),
}

pub struct Claim {
    owner: Owner,
    pub foreground: bool,
    state: State,
}

impl Claim {
    pub fn new(turn: &Turn) -> Self {
        let owner = match turn.prompt.cache.clone() {
            _ if turn.idle => Owner::Job,
            Some(key) => Owner::Session(key),
            None => Owner::Request,
        };
        Self { owner, foreground: turn.foreground, state: State::New }
    }

    pub fn owner(&self) -> &Owner {
        &self.owner
    }

    /// Whether it is for a background job, such as a summary.
    pub fn is_job(&self) -> bool {
        self.owner == Owner::Job
    }

    pub fn priority(&self, is_paused: bool) -> Priority {
        match (self.foreground, is_paused) {
            (true, _) => Priority::Foreground,
            (false, false) if self.owner == Owner::Request => Priority::Request,
            (false, false) => Priority::Background,
            (false, true) => Priority::PausedInBackground,
        }
    }

    pub fn sequence(&self) -> Option<SequenceId> {
        if let State::Admitted(id) = self.state { Some(id) } else { None }
    }

    /// Takes a sequence for these tokens. False if the cache lacks `room` cells.
    pub fn admit(&mut self, cache: &mut KvCache, tokens: &[TokenId], room: usize) -> bool {
        let claimed = cache.claim(&self.owner, tokens, room);
        self.state = claimed.map_or(self.state, State::Admitted);
        claimed.is_some()
    }

    /// Discards its sequence, and goes on in this one.
    pub fn move_to(&mut self, cache: &mut KvCache, sequence: SequenceId) {
        if let Some(old) = self.sequence() {
            cache.discard(old);
        }
        self.state = State::Admitted(sequence);
    }

    /// Leaves its sequence idle, to claim what is left of it later.
    pub fn release(&mut self, cache: &mut KvCache, tokens: &[TokenId]) {
        if let Some(id) = self.sequence() {
            cache.release(id, tokens);
            self.state = State::New;
        }
    }

    /// For after [`Self::release`]. False if it was waiting already.
    pub fn wait(&mut self) -> bool {
        std::mem::replace(&mut self.state, State::Queued) != State::Queued
    }

    /// The turn has ended. The cache keeps its tokens, unless they are a background job's.
    pub fn end(self, cache: &mut KvCache, tokens: &[TokenId]) {
        match self.sequence() {
            Some(id) if self.is_job() => cache.discard(id),
            Some(id) => cache.release_after_reply(id, tokens),
            None => {}
        }
    }
}
