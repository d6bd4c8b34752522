//! The slots together: which serves a prompt best, what they take, and which gives way first.

use std::ops::{Deref, DerefMut};

use super::sequence::Sequence;
use super::slot::{Owner, Slot};
use crate::engine::llama::context::{Context, SequenceId};
use crate::engine::llama::model::MemoryKind;
use crate::engine::llama::setup::{Capacity, MOST_SEQUENCES};
use crate::sampling::TokenId;

/// So few tokens are quicker to evaluate than to fetch from, or to keep in, another sequence.
const FEW_TOKENS: usize = 16;

/// The slot that a prompt starts from.
#[derive(Clone, Copy)]
pub struct Choice {
    pub id: SequenceId,
    /// The tokens that need no evaluation.
    pub reusable: usize,
    /// The slot stays as it is, and the prompt gets another that shares its cells.
    pub is_fork: bool,
}

/// Indexed by `SequenceId`. Those past the context's capacity are vacant.
pub struct Slots {
    slots: Vec<Slot>,
    kind: MemoryKind,
    /// Whether a session that was left stays until its cells are needed, which saves copying it
    /// out and in. That must cost the others nothing: no cells to read, and no state of its own.
    keeps_sessions: bool,
}

impl Slots {
    pub fn new(kind: MemoryKind, keeps_sessions: bool) -> Self {
        let slots = (0..MOST_SEQUENCES).map(|id| Slot::new(Sequence::new(SequenceId(id), kind)));
        Self { slots: slots.collect(), kind, keeps_sessions }
    }

    pub fn ids(&self) -> impl DoubleEndedIterator<Item = SequenceId> + use<> {
        (0..self.slots.len()).map(SequenceId)
    }

    /// Whether the slot keeps what it holds when `newcomer` claims one.
    pub fn stays(&self, id: SequenceId, newcomer: &Owner) -> bool {
        let slot = &self[id.0];
        let has_no_session = matches!(newcomer, Owner::Request | Owner::Job);
        let is_kept = match slot.owner() {
            Owner::Request | Owner::Job => true,
            Owner::Nobody => has_no_session,
            session => has_no_session || (self.keeps_sessions && session != newcomer),
        };
        slot.is_claimed() || (is_kept && !slot.is_vacant())
    }

    pub fn choose(&self, context: &Context, owner: &Owner, tokens: &[TokenId]) -> Choice {
        let sequences = context.capacity().sequences;
        let choices = self.ids().filter_map(|id| {
            let (slot, mut is_fork) = (&self[id.0], self.stays(id, owner));
            if !slot.is_vacant() && !owner.may_read(slot.owner()) {
                return None;
            }
            let in_place = slot.sequence.reusable(context, tokens);
            if is_fork && !slot.is_claimed() && slot.owner() == owner {
                // An earlier request is kept beside this one, unless that would displace a session.
                let is_spare = |other: SequenceId| {
                    other != id && !self[other.0].is_claimed() && self[other.0].session().is_none()
                };
                is_fork = slot.length() - in_place > FEW_TOKENS
                    && self.ids().take(sequences).any(is_spare);
            }
            let reusable = if is_fork { slot.sequence.forkable(tokens) } else { in_place };
            Some(Choice { id, reusable, is_fork })
        });
        let rank = |&Choice { id, reusable, is_fork }: &Choice| {
            let slot = &self[id.0];
            let is_own = !is_fork && slot.owner() == owner && reusable > 0;
            let worth = reusable + if is_own { FEW_TOKENS } else { 0 };
            (worth, !slot.is_claimed(), !slot.is_vacant(), slot.owner() == owner)
        };
        // A request may find every slot taken by what it may not read.
        let nothing = Choice { id: SequenceId(0), reusable: 0, is_fork: true };
        choices.rev().max_by_key(rank).unwrap_or(nothing)
    }

    /// The idle slot to evict first: a session's last, and of equals the least recently used.
    pub fn first_to_go(&self, except: Option<SequenceId>) -> Option<SequenceId> {
        let idle = self.ids().filter(|&id| Some(id) != except && self[id.0].is_idle());
        idle.min_by_key(|id| (self[id.0].session().is_some(), self[id.0].last_used()))
    }

    pub fn first_vacant(&self, except: Option<SequenceId>) -> Option<SequenceId> {
        self.ids().find(|&id| Some(id) != except && self[id.0].is_vacant())
    }

    /// What these slots take together, with shared cells counted once.
    pub fn demand(&self, counts: impl Fn(&Slot) -> bool) -> Capacity {
        let counted = || self.iter().filter(|slot| !slot.is_vacant() && counts(slot));
        let own = |(before, slot): (usize, &Slot)| {
            slot.length() - self.saved_by_sharing(shared_cells(slot, counted().take(before)))
        };
        Capacity { cells: counted().enumerate().map(own).sum(), sequences: counted().count() }
    }

    /// The cells that a fork of this length does not need. It has its own sliding window.
    pub fn saved_by_sharing(&self, shared: usize) -> usize {
        match self.kind {
            MemoryKind::Sliding { span } => shared.saturating_sub(span),
            MemoryKind::Plain | MemoryKind::Recurrent => shared,
        }
    }

    /// How many of the slot's cells another has too.
    pub fn shared_cells(&self, id: SequenceId) -> usize {
        shared_cells(&self[id.0], self.ids().filter(|&other| other != id).map(|id| &self[id.0]))
    }
}

impl Deref for Slots {
    type Target = [Slot];

    fn deref(&self) -> &[Slot] {
        &self.slots
    }
}

impl DerefMut for Slots {
    fn deref_mut(&mut self) -> &mut [Slot] {
        &mut self.slots
    }
}

fn shared_cells<'s>(slot: &Slot, others: impl Iterator<Item = &'s Slot>) -> usize {
    let ledger = slot.sequence.ledger();
    others.map(|other| ledger.shared_with(other.sequence.ledger())).max().unwrap_or(0)
}
