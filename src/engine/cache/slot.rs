//! A sequence, with whose it is and what may be stored of it.

use super::sequence::Sequence;
use super::snapshots::Snapshots;
use crate::engine::llama::context::Context;
use crate::engine::protocol::CacheKey;
use crate::sampling::TokenId;

/// A snapshot that lacks no more tokens than this is not worth replacing.
const FEW_TOKENS: usize = 8;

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
    owner: Option<CacheKey>,
    /// The tokens of the owner's snapshot.
    stored: Vec<TokenId>,
}

impl Slot {
    pub fn new(sequence: Sequence) -> Self {
        Self { sequence, state: Use::Idle { sent: 0 }, owner: None, stored: Vec::new() }
    }

    pub fn owner(&self) -> Option<&CacheKey> {
        self.owner.as_ref()
    }

    pub fn is_of(&self, session: &str) -> bool {
        self.owner().is_some_and(|key| key.name == session)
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
    pub fn hand_to(&mut self, owner: Option<&CacheKey>, stored: &[TokenId]) {
        if self.owner() != owner {
            (self.owner, self.stored) = (owner.cloned(), stored.to_vec());
        }
    }

    pub fn reserve(&mut self, length: usize) {
        self.state = Use::Claimed { reserved: length };
    }

    /// `conversation` is all that a snapshot may spell.
    pub fn release(&mut self, conversation: &[TokenId]) {
        self.state = Use::Idle { sent: self.sequence.ledger().matching(conversation) };
    }

    pub fn vacate(&mut self, context: &mut Context) {
        self.sequence.clear(context);
        self.hand_to(None, &[]);
        self.release(&[]);
    }

    pub fn holds_draft(&self) -> bool {
        matches!(self.state, Use::Idle { sent } if sent < self.sequence.ledger().len())
    }

    pub fn is_unsaved(&self, snapshots: &Snapshots) -> bool {
        let Use::Idle { sent } = self.state else { return false };
        let tokens = &self.sequence.ledger().tokens()[..sent];
        let is_covered =
            tokens.strip_prefix(&self.stored[..]).is_some_and(|rest| rest.len() <= FEW_TOKENS);
        !is_covered && sent > 0 && self.owner().is_some_and(|key| snapshots.accepts(key))
    }

    /// Takes a snapshot if one is due, and throws the draft's evaluation away to do so.
    pub fn store(&mut self, context: &mut Context, snapshots: &mut Snapshots, fingerprint: u128) {
        let (Use::Idle { sent }, Some(key)) = (self.state, &self.owner) else { return };
        if !self.is_unsaved(snapshots) {
            return;
        }
        self.sequence.rewind(context, sent);
        // Noted even on failure, which would otherwise be retried at every quiet spell.
        self.stored = self.sequence.ledger().tokens().to_vec();
        self.state = Use::Idle { sent: self.stored.len() };
        match self.sequence.snapshot(context, fingerprint) {
            Ok(snapshot) => snapshots.put(key, snapshot),
            Err(error) => tracing::warn!("cannot take a snapshot: {error}"),
        }
    }
}
