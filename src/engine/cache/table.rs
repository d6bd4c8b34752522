//! Hands out the sequences of one context, and evaluates their steps together.

use std::sync::Arc;

use anyhow::Result;

use super::fingerprint;
use super::limits::Limits;
use super::sequence::{Goal, Sequence, Step};
use super::slot::Slot;
use super::snapshots::Snapshots;
use crate::engine::llama::context::{AbortFlag, Context, SequenceId};
use crate::engine::llama::model::{MemoryKind, Model};
use crate::engine::llama::setup::{Capacity, ContextSetup, MOST_SEQUENCES};
use crate::engine::protocol::CacheKey;
use crate::sampling::TokenId;

pub struct KvCache<'a> {
    context: Context<'a>,
    kind: MemoryKind,
    /// Indexed by `SequenceId`. Those past the context's capacity are vacant.
    slots: Vec<Slot>,
    window: usize,
    /// Whether a session that was left stays until its cells are needed, which saves copying it
    /// out and in. That must cost the others nothing: no cells to read, and no state of its own.
    keeps_idle: bool,
    most: Capacity,
    snapshots: &'a mut Snapshots,
    fingerprint: u128,
    /// Whether `warm_keys` may have changed since it was last called.
    has_news: bool,
}

impl<'a> KvCache<'a> {
    pub fn new(
        model: &'a Model,
        weights: u128,
        setup: &ContextSetup,
        snapshots: &'a mut Snapshots,
        abort: &Arc<AbortFlag>,
    ) -> Result<Self> {
        let Limits { least, first, most } = Limits::new(model, setup);
        let with = |capacity| Context::new(model, setup, capacity, abort.clone());
        let (context, most) = match with(first) {
            Ok(context) => (context, most),
            Err(_) => (with(least)?, least),
        };
        let kind = model.memory_kind();
        let slots = (0..MOST_SEQUENCES).map(|id| Slot::new(Sequence::new(SequenceId(id), kind)));
        let fingerprint = fingerprint::of_context(weights, model, setup);
        let slots = slots.collect();
        Ok(Self {
            context,
            kind,
            slots,
            window: setup.window,
            keeps_idle: kind == MemoryKind::Plain && setup.kernels.attention && !setup.uses_gpu,
            most,
            snapshots,
            fingerprint,
            has_news: false,
        })
    }

    /// Whether a token gets the same logits, bit for bit, in any batch and on any threads.
    pub fn is_batch_invariant(&self) -> bool {
        self.context.is_batch_invariant()
    }

    pub fn sequence(&self, id: SequenceId) -> &Sequence {
        &self.slots[id.0].sequence
    }

    /// A sequence for `owner` that holds as much of `tokens` as can be had without evaluating: an
    /// idle one, a fork of another, or a snapshot. `None` if the claimed ones leave no room
    /// for `room` tokens.
    pub fn claim(
        &mut self,
        owner: Option<&CacheKey>,
        tokens: &[TokenId],
        room: usize,
    ) -> Option<SequenceId> {
        self.disown(|held| owner.is_some_and(|key| key.name == held.name && key != held));
        let worth = |slot: &Slot| match slot.is_claimed() {
            true => slot.sequence.forkable(tokens),
            false => slot.sequence.reusable(&self.context, tokens),
        };
        let rank = |&index: &usize| {
            let slot = &self.slots[index];
            (worth(slot), !slot.is_claimed(), !slot.is_vacant(), slot.owner() == owner)
        };
        let best = (0..self.slots.len()).rev().max_by_key(rank)?;
        let keeps_idle = self.keeps_idle;
        let stays = |slot: &Slot| {
            let is_anothers = slot.owner().is_some_and(|key| Some(key) != owner);
            slot.is_claimed() || (keeps_idle && is_anothers && !slot.is_vacant())
        };
        let (reusable, is_fork) = (worth(&self.slots[best]), stays(&self.slots[best]));
        if !self.has_room_for(room, if self.slots[best].is_claimed() { reusable } else { 0 }) {
            return None;
        }

        // Fetched first, so that storing the others cannot evict it.
        let newcomer = owner.filter(|_| self.slots[best].owner() != owner);
        let snapshot = newcomer.and_then(|key| self.snapshots.get(key, self.fingerprint));
        let snapshot = snapshot.filter(|snapshot| snapshot.tokens().len() <= self.window);
        self.has_news |= newcomer.is_some();
        for index in 0..self.slots.len() {
            if stays(&self.slots[index]) {
                continue;
            }
            if self.slots[index].owner() != owner {
                self.store(index);
            }
            if index != best {
                self.slots[index].vacate(&mut self.context);
            }
        }
        let id = if is_fork { self.fork(SequenceId(best), tokens)? } else { SequenceId(best) };
        self.slots[id.0].hand_to(owner, snapshot.as_ref().map_or(&[], |found| found.tokens()));
        self.slots[id.0].reserve(0);
        if let Some(snapshot) = snapshot
            && self.sequence(id).reusable_from(&snapshot, tokens) > reusable
        {
            self.slots[id.0].sequence.clear(&mut self.context);
            if self.reserve(id, snapshot.tokens().len()) {
                self.slots[id.0].sequence.restore(&mut self.context, &snapshot);
            }
        }
        Some(id)
    }

    /// Whether one more sequence of `length` tokens, `shared` of them with a claimed one, fits
    /// beside the claimed ones: as the cache is, or after growing, which ends all sharing.
    fn has_room_for(&self, length: usize, shared: usize) -> bool {
        let claimed = self.demand(Slot::is_claimed);
        let with = |cells| Capacity { cells: cells + length, sequences: claimed.sequences + 1 };
        let unshared = self.slots.iter().filter(|slot| slot.is_claimed()).map(Slot::length).sum();
        self.context.capacity().covers(with(claimed.cells - self.saved_by_sharing(shared)))
            || self.most.covers(with(unshared))
    }

    /// A claimed sequence of the same owner that shares the cells of what `original` has of `tokens`.
    pub fn fork(&mut self, original: SequenceId, tokens: &[TokenId]) -> Option<SequenceId> {
        if self.slots.iter().all(|slot| !slot.is_vacant()) {
            self.evict_idle();
        }
        // The original may be an idle one that has just been evicted.
        let is_free = |&index: &usize| index != original.0 && self.slots[index].is_vacant();
        let id = SequenceId((0..self.slots.len()).find(is_free)?);
        let length = self.sequence(original).forkable(tokens);
        if !self.reserve(id, length - self.saved_by_sharing(length)) {
            self.slots[id.0].release(&[]);
            return None;
        }
        let [original, fork] = self.slots.get_disjoint_mut([original.0, id.0]).ok()?;
        fork.sequence = original.sequence.fork(&mut self.context, id, tokens);
        fork.hand_to(original.owner(), &[]);
        Some(id)
    }

    /// Rewinds the sequence to where evaluation must start for `goal`.
    pub fn rewind_for(&mut self, id: SequenceId, goal: Goal) {
        self.slots[id.0].sequence.rewind_for(&mut self.context, goal);
    }

    /// A context shift: moves what follows a gap instead of evaluating it again. Returns how many
    /// tokens moved.
    pub fn shift_for(&mut self, id: SequenceId, tokens: &[TokenId]) -> Result<usize> {
        let others = self.slots.iter().enumerate().filter(|&(index, _)| index != id.0);
        let shared = shared_cells(&self.slots[id.0], others.map(|(_, slot)| slot));
        self.slots[id.0].sequence.shift_for(&mut self.context, tokens, shared)
    }

    /// Evaluates the steps in one batch. Returns false if that was aborted.
    pub fn commit(&mut self, steps: &mut [Step], threads: usize) -> Result<bool> {
        self.context.set_threads(threads);
        // llama.cpp batches recurrent sequences together only in the order of their ids.
        steps.sort_by_key(|step| step.sequence);
        // An abort loses the recurrent state of every sequence in the batch.
        let abortable = steps.iter().any(|step| step.certain() > 1)
            && (self.kind != MemoryKind::Recurrent || steps.len() == 1);
        let spans: Vec<_> = (steps.iter())
            .map(|step| self.slots[step.sequence.0].sequence.begin_step(&self.context, step))
            .collect();
        let outcome = self.context.decode(&spans, abortable);
        let mut end = 0;
        for span in &spans {
            end += span.tokens.len();
            let end = matches!(outcome, Ok(true)).then_some(end);
            self.slots[span.sequence.0].sequence.end_step(&mut self.context, span, end);
        }
        outcome
    }

    /// Leaves the sequence idle, for its owner's next prompt. A snapshot of it spells only the
    /// start that it shares with `conversation`.
    pub fn release(&mut self, id: SequenceId, conversation: &[TokenId]) {
        self.slots[id.0].release(conversation);
    }

    /// The same at the end of a reply, which continuing comes back to.
    pub fn release_after_reply(&mut self, id: SequenceId, conversation: &[TokenId]) {
        let sequence = &mut self.slots[id.0].sequence;
        sequence.rewind(&mut self.context, sequence.ledger().matching(conversation));
        sequence.checkpoint(&self.context);
        self.release(id, conversation);
    }

    pub fn discard(&mut self, id: SequenceId) {
        self.slots[id.0].vacate(&mut self.context);
    }

    /// Whether a session other than `current` lacks its snapshot.
    pub fn has_left_unsaved(&self, current: &str) -> bool {
        self.slots.iter().any(|slot| slot.is_unsaved(self.snapshots) && !slot.is_of(current))
    }

    pub fn store_left(&mut self, current: &str) {
        for index in 0..self.slots.len() {
            if !self.slots[index].is_of(current) {
                self.store(index);
            }
        }
    }

    /// Whether a snapshot is due, and would not throw a draft's evaluation away.
    pub fn wants_storing(&self) -> bool {
        let unsaved = || self.slots.iter().filter(|slot| slot.is_unsaved(self.snapshots));
        unsaved().next().is_some() && !unsaved().any(Slot::holds_draft)
    }

    pub fn store_idle(&mut self) {
        (0..self.slots.len()).for_each(|index| self.store(index));
    }

    pub fn forget(&mut self, name: &str) {
        self.disown(|owner| owner.name == name);
        self.snapshots.forget(name);
        self.has_news = true;
    }

    /// The sessions that have a snapshot or a sequence, if that may have changed.
    pub fn take_warm_keys(&mut self) -> Option<Vec<String>> {
        std::mem::take(&mut self.has_news).then(|| {
            let mut keys = self.snapshots.keys();
            keys.extend(self.slots.iter().filter_map(|slot| Some(slot.owner()?.name.clone())));
            keys.sort();
            keys.dedup();
            keys
        })
    }

    /// What has no owner is never stored, but a later prompt may still start with it.
    fn disown(&mut self, is_stale: impl Fn(&CacheKey) -> bool) {
        let stale = self.slots.iter_mut().filter(|slot| slot.owner().is_some_and(&is_stale));
        stale.for_each(|slot| slot.hand_to(None, &[]));
    }

    fn store(&mut self, index: usize) {
        self.slots[index].store(&mut self.context, self.snapshots, self.fingerprint);
    }

    fn evict_idle(&mut self) {
        self.store_idle();
        let idle = self.slots.iter_mut().filter(|slot| !slot.is_claimed() && !slot.is_vacant());
        idle.for_each(|slot| slot.vacate(&mut self.context));
    }

    /// Makes room for `length` tokens in the sequence, evicting idle ones and then growing. False
    /// if the other claimed ones leave none.
    pub fn reserve(&mut self, id: SequenceId, length: usize) -> bool {
        self.slots[id.0].reserve(length);
        let fits = |this: &Self| {
            let capacity = this.context.capacity();
            id.0 < capacity.sequences && this.demand(|_| true).cells <= capacity.cells
        };
        if !fits(self) {
            self.evict_idle();
        }
        let has_room = fits(self) || (self.grow() && fits(self));
        if !has_room {
            self.slots[id.0].reserve(0);
        }
        has_room
    }

    /// What these sequences take together, with shared cells counted once.
    fn demand(&self, counts: impl Fn(&Slot) -> bool) -> Capacity {
        let counted = || self.slots.iter().filter(|slot| !slot.is_vacant() && counts(slot));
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

    /// Moves every sequence into a larger context, where they no longer share cells.
    fn grow(&mut self) -> bool {
        let old = self.context.capacity();
        let needed = Capacity {
            cells: self.slots.iter().map(Slot::length).sum(),
            sequences: self.slots.iter().rposition(Slot::is_claimed).map_or(1, |last| last + 1),
        };
        if !self.most.covers(needed) {
            return false;
        }
        // With room to spare, since every reply waits for the move.
        let enlarged =
            |old, needed, most: usize| if needed > old { most.min(2 * needed) } else { old };
        let new = Capacity {
            cells: enlarged(old.cells, needed.cells, self.most.cells),
            sequences: enlarged(old.sequences, needed.sequences, self.most.sequences),
        };
        let held = self.slots.iter().enumerate().filter(|(_, s)| !s.sequence.ledger().is_empty());
        let saved =
            held.map(|(index, slot)| Ok((index, slot.sequence.snapshot(&self.context, 0)?)));
        let Ok(saved) = saved.collect::<Result<Vec<_>>>() else { return false };
        if let Err(error) = self.context.resize(new) {
            tracing::warn!("the KV cache cannot grow: {error}");
            self.most = old;
            // If even this fails, each job reports that it has no room.
            let _ = self.context.resize(old);
        }
        for (index, snapshot) in saved {
            self.slots[index].sequence.move_to(&mut self.context, &snapshot);
        }
        true
    }
}

/// How many of the slot's cells one of the others has too.
fn shared_cells<'s>(slot: &Slot, others: impl Iterator<Item = &'s Slot>) -> usize {
    let ledger = slot.sequence.ledger();
    others.map(|other| ledger.shared_with(other.sequence.ledger())).max().unwrap_or(0)
}
