//! A sequence, with whose it is and what may be stored of it.

use std::time::Instant;

use super::sequence::Sequence;
use super::snapshots::Snapshots;
use crate::engine::llama::context::Context;
use crate::engine::protocol::CacheKey;
use crate::sampling::TokenId;

/// A snapshot that lacks no more tokens than this is not worth replacing.
const FEW_TOKENS: usize = 8;

/// Whose tokens a sequence holds. Only a session's are ever stored.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Owner {
    /// Such as the draft of a session that has no message yet.
    Nobody,
    Session(CacheKey),
    /// Any turn without a key, such as another program's.
    Request,
    /// A background job.
    Job,
}

impl Owner {
    pub fn session(&self) -> Option<&CacheKey> {
        match self {
            Self::Session(key) => Some(key),
            _ => None,
        }
    }

    /// A request reuses only other requests' tokens. It is told how many were cached, and could
    /// find out a chat's text from that count, one token at a time.
    pub fn may_read(&self, other: &Self) -> bool {
        *self != Self::Request || *other == Self::Request
    }
}

#[derive(Clone, Copy)]
enum Use {
    /// A job has it, and has reserved room for this many tokens.
    Claimed { reserved: usize },
    /// The ledger's first `sent` tokens are the conversation's. The rest is an unsent draft.
    Idle { sent: usize },
}

pub struct Slot {
    pub sequence: Sequence,
    state: Use,
    owner: Owner,
    last_used: Instant,
    /// The tokens of the owner's snapshot.
    stored: Vec<TokenId>,
}

impl Slot {
    pub fn new(sequence: Sequence) -> Self {
        let (state, last_used) = (Use::Idle { sent: 0 }, Instant::now());
        Self { sequence, state, owner: Owner::Nobody, last_used, stored: Vec::new() }
    }

    pub fn owner(&self) -> &Owner {
        &self.owner
    }

    pub fn session(&self) -> Option<&CacheKey> {
        self.owner.session()
    }

    pub fn is_of(&self, session: &str) -> bool {
        self.session().is_some_and(|key| key.name == session)
    }

    pub fn last_used(&self) -> Instant {
        self.last_used
    }

    /// It holds tokens, but no job has it.
    pub fn is_idle(&self) -> bool {
        !self.is_claimed() && !self.is_vacant()
    }

    pub fn is_claimed(&self) -> bool {
        matches!(self.state, Use::Claimed { .. })
    }

    pub fn is_vacant(&self) -> bool {
        !self.is_claimed() && self.sequence.ledger().is_empty()
    }

    /// The tokens that it holds or has reserved room for.
    pub fn length(&self) -> usize {
        match self.state {
            Use::Claimed { reserved } => reserved.max(self.sequence.ledger().len()),
            Use::Idle { .. } => self.sequence.ledger().len(),
        }
    }

    /// `stored` is the tokens of the new owner's snapshot, if the owner changes.
    pub fn hand_to(&mut self, owner: &Owner, stored: &[TokenId]) {
        if self.owner() != owner {
            (self.owner, self.stored) = (owner.clone(), stored.to_vec());
        }
    }

    pub fn reserve(&mut self, length: usize) {
        self.state = Use::Claimed { reserved: length };
    }

    /// `conversation` is all that a snapshot may hold.
    pub fn release(&mut self, conversation: &[TokenId]) {
        let ledger = self.sequence.ledger();
        self.state = Use::Idle { sent: ledger.whole(ledger.matching(conversation)) };
        self.last_used = Instant::now();
    }

    pub fn vacate(&mut self, context: &mut Context) {
        self.sequence.clear(context);
        self.hand_to(&Owner::Nobody, &[]);
        self.release(&[]);
    }

    /// For when what it holds no longer fits the model. A job that has it keeps it.
    pub fn invalidate(&mut self, context: &mut Context) {
        if !self.is_claimed() {
            return self.vacate(context);
        }
        self.sequence.clear(context);
        self.stored.clear();
    }

    pub fn holds_draft(&self) -> bool {
        matches!(self.state, Use::Idle { sent } if sent < self.sequence.ledger().len())
    }

    pub fn is_unsaved(&self, snapshots: &Snapshots) -> bool {
        let Use::Idle { sent } = self.state else { return false };
        let tokens = &self.sequence.ledger().tokens()[..sent];
        let is_covered =
            tokens.strip_prefix(&self.stored[..]).is_some_and(|rest| rest.len() <= FEW_TOKENS);
        !is_covered && sent > 0 && self.session().is_some_and(|key| snapshots.accepts(key))
    }

    /// Takes a snapshot if one is due, and throws the draft's evaluation away to do so.
    pub fn store(&mut self, context: &mut Context, snapshots: &mut Snapshots, fingerprint: u128) {
        let (Use::Idle { sent }, Owner::Session(key)) = (self.state, &self.owner) else { return };
        if !self.is_unsaved(snapshots) {
            return;
        }
        self.sequence.rewind(context, sent);
        // Noted even on failure, which would otherwise be retried whenever the engine is idle.
        self.stored = self.sequence.ledger().tokens().to_vec();
        self.state = Use::Idle { sent: self.stored.len() };
        match self.sequence.snapshot(context, fingerprint) {
            Ok(snapshot) => snapshots.put(key, snapshot),
            Err(error) => tracing::warn!("cannot take a snapshot: {error}"),
        }
    }
}
