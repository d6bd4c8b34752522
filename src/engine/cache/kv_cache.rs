//! Hands out the sequences of one context, and evaluates their steps together.

use std::sync::Arc;

use anyhow::Result;

use super::fingerprint;
use super::limits::Limits;
use super::sequence::{Goal, Sequence, Step};
use super::slot::{Owner, Slot};
use super::slots::{Choice, Slots};
use super::snapshot::Snapshot;
use super::snapshots::Snapshots;
use crate::engine::llama::adapters::Lora;
use crate::engine::llama::context::{Abort, AbortFlag, Context, SequenceId};
use crate::engine::llama::model::{MemoryKind, Model};
use crate::engine::llama::setup::{Capacity, ContextSetup};
use crate::engine::protocol::CacheKey;
use crate::sampling::TokenId;

/// Where each sequence has a state of its own, the cache grows until it can keep this many for
/// requests: a client's side questions must not evict its long conversation.
const KEPT_FOR_REQUESTS: usize = 4;

pub struct KvCache<'a> {
    context: Context<'a>,
    kind: MemoryKind,
    slots: Slots,
    window: usize,
    most: Capacity,
    snapshots: &'a mut Snapshots,
    /// Each with its file's fingerprint.
    adapters: &'a [(Lora<'a>, u128)],
    base_fingerprint: u128,
    /// With the adapters at their present scales.
    fingerprint: u128,
    /// Since the last [`Self::take_warm_keys`].
    warm_keys_changed: bool,
}

impl<'a> KvCache<'a> {
    pub fn new(
        model: &'a Model,
        weights: u128,
        adapters: &'a [(Lora<'a>, u128)],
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
        let keeps_sessions =
            kind == MemoryKind::Plain && setup.kernels.attention && !setup.uses_gpu;
        let fingerprint = fingerprint::of_context(weights, model, setup);
        Ok(Self {
            context,
            kind,
            slots: Slots::new(kind, keeps_sessions),
            window: setup.window,
            most,
            snapshots,
            adapters,
            base_fingerprint: fingerprint,
            fingerprint,
            warm_keys_changed: false,
        })
    }

    /// Empties every sequence, and returns true, if the scales are new.
    pub fn scale_adapters(&mut self, scales: &[f32]) -> bool {
        let scaled = || self.adapters.iter().zip(scales.iter().copied());
        let files = scaled().map(|((_, file), scale)| (*file, scale));
        let fingerprint = fingerprint::with_adapters(self.base_fingerprint, files);
        if fingerprint == self.fingerprint {
            return false;
        }
        let adapters = scaled().map(|((adapter, _), scale)| (adapter, scale)).collect();
        self.context.set_adapters(adapters);
        self.slots.iter_mut().for_each(|slot| slot.invalidate(&mut self.context));
        (self.fingerprint, self.warm_keys_changed) = (fingerprint, true);
        true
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
    pub fn claim(&mut self, owner: &Owner, tokens: &[TokenId], room: usize) -> Option<SequenceId> {
        self.disown(|held| owner.session().is_some_and(|key| key.name == held.name && key != held));
        let choice = self.slots.choose(&self.context, owner, tokens);
        let chosen = &self.slots[choice.id.0];
        if !self.has_room_for(room, if chosen.is_claimed() { choice.reusable } else { 0 }) {
            return None;
        }
        // Fetched first, so that storing the others cannot evict it.
        let newcomer = owner.session().filter(|_| chosen.owner() != owner);
        let snapshot = newcomer.and_then(|key| self.snapshots.get(key, self.fingerprint));
        let snapshot = snapshot.filter(|snapshot| snapshot.tokens().len() <= self.window);
        self.warm_keys_changed |= newcomer.is_some();

        let id = self.take(choice, owner, tokens)?;
        self.slots[id.0].hand_to(owner, snapshot.as_ref().map_or(&[], |found| found.tokens()));
        if let Some(snapshot) = snapshot
            && self.sequence(id).reusable_from(&snapshot, tokens) > choice.reusable
        {
            self.restore(id, &snapshot);
        }
        Some(id)
    }

    /// Claims the chosen slot or a fork of it, and clears away those that do not stay.
    fn take(&mut self, choice: Choice, owner: &Owner, tokens: &[TokenId]) -> Option<SequenceId> {
        for id in self.slots.ids() {
            if self.slots.stays(id, owner) {
                continue;
            }
            if self.slots[id.0].owner() != owner {
                self.store(id);
            }
            if id != choice.id {
                self.discard(id);
            }
        }
        let id = match choice.is_fork {
            true => self.fork(choice.id, &tokens[..choice.reusable]),
            false => self.occupy(choice.id, 0),
        };
        // A cache that could not grow has evicted every idle sequence by now.
        id.or_else(|| self.occupy(self.slots.first_vacant(None)?, 0))
    }

    /// Claims the slot with room for `length` tokens, or else leaves it unclaimed.
    fn occupy(&mut self, id: SequenceId, length: usize) -> Option<SequenceId> {
        let has_room = self.reserve(id, length);
        if !has_room {
            self.release(id, &[]);
        }
        has_room.then_some(id)
    }

    fn restore(&mut self, id: SequenceId, snapshot: &Snapshot) {
        self.slots[id.0].sequence.clear(&mut self.context);
        if self.reserve(id, snapshot.tokens().len()) {
            self.slots[id.0].sequence.restore(&mut self.context, snapshot);
        }
    }

    /// Keeps what is cached of `tokens` for a background job, if that displaces nothing.
    pub fn set_aside(&mut self, tokens: &[TokenId]) {
        let Choice { id, reusable, is_fork } =
            self.slots.choose(&self.context, &Owner::Job, tokens);
        let held = self.slots.demand(|_| true);
        let cells = held.cells + reusable - self.saved_by_sharing(reusable);
        if is_fork
            && self.context.capacity().covers(Capacity { cells, sequences: held.sequences + 1 })
            && let Some(fork) = self.fork(id, tokens)
        {
            self.slots[fork.0].hand_to(&Owner::Job, &[]);
            self.release(fork, &[]);
        }
    }

    /// For when no background job is left.
    pub fn discard_set_aside(&mut self) {
        let of_jobs = self.slots.iter_mut().filter(|slot| *slot.owner() == Owner::Job);
        of_jobs.for_each(|slot| slot.vacate(&mut self.context));
    }

    /// Whether one more sequence of `length` tokens, `shared` of them with a claimed one, fits
    /// beside the claimed ones: as the cache is, or after growing, which ends all sharing.
    fn has_room_for(&self, length: usize, shared: usize) -> bool {
        let claimed = self.slots.demand(Slot::is_claimed);
        let with = |cells| Capacity { cells: cells + length, sequences: claimed.sequences + 1 };
        let unshared = self.slots.iter().filter(|slot| slot.is_claimed()).map(Slot::length).sum();
        self.context.capacity().covers(with(claimed.cells - self.saved_by_sharing(shared)))
            || self.most.covers(with(unshared))
    }

    /// A claimed sequence of the same owner that shares the cells of what `original` has of `tokens`.
    pub fn fork(&mut self, original: SequenceId, tokens: &[TokenId]) -> Option<SequenceId> {
        let id = self.vacancy(original)?;
        let length = self.sequence(original).forkable(tokens);
        self.occupy(id, length - self.saved_by_sharing(length))?;
        let [original, fork] = self.slots.get_disjoint_mut([original.0, id.0]).ok()?;
        fork.sequence = original.sequence.fork(&mut self.context, id, tokens);
        fork.hand_to(original.owner(), &[]);
        Some(id)
    }

    /// A vacant slot for a fork. Growing the cache stalls every reply, so an idle slot is evicted
    /// instead. A turn without a session grows it rather than evict a session, or one of the first
    /// [`KEPT_FOR_REQUESTS`] requests.
    fn vacancy(&mut self, original: SequenceId) -> Option<SequenceId> {
        let vacant = self.slots.first_vacant(Some(original));
        if vacant.is_some_and(|id| id.0 < self.context.capacity().sequences) {
            return vacant;
        }
        let may_grow = vacant.is_some_and(|id| id.0 < self.most.sequences);
        let has_no_session = self.slots[original.0].session().is_none();
        let are_few = vacant.is_some_and(|id| id.0 < KEPT_FOR_REQUESTS);
        let is_spared = |id: &SequenceId| match self.slots[id.0].owner() {
            Owner::Session(_) => may_grow && has_no_session,
            Owner::Request => may_grow && has_no_session && are_few,
            Owner::Nobody | Owner::Job => false,
        };
        let evicted = self.slots.first_to_go(Some(original)).filter(|id| !is_spared(id));
        evicted.inspect(|&id| self.evict(id)).or(vacant)
    }

    /// Rewinds the sequence to where evaluation must start for `goal`.
    pub fn rewind_for(&mut self, id: SequenceId, goal: Goal) {
        self.slots[id.0].sequence.rewind_for(&mut self.context, goal);
    }

    /// A context shift: moves what follows a gap instead of evaluating it again. Returns how many
    /// tokens moved.
    pub fn shift_for(&mut self, id: SequenceId, tokens: &[TokenId]) -> Result<usize> {
        let shared = self.slots.shared_cells(id);
        self.slots[id.0].sequence.shift_for(&mut self.context, tokens, shared)
    }

    /// Evaluates the steps of text in one batch, and each of an image in another. Returns false if
    /// that was aborted.
    pub fn commit(&mut self, steps: &mut [Step], threads: usize, abort: Abort) -> Result<bool> {
        self.context.set_threads(threads);
        // llama.cpp batches recurrent sequences together only in the order of their ids.
        steps.sort_by_key(|step| (step.is_image(), step.sequence));
        for batch in steps.chunk_by(|_, next| !next.is_image()) {
            if !self.decode(batch, abort)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn decode(&mut self, steps: &[Step], abort: Abort) -> Result<bool> {
        // An abort loses the recurrent state of every sequence in the batch.
        let is_long = steps.iter().any(|step| step.certain() > 1);
        let is_abortable = match self.kind {
            MemoryKind::Recurrent => is_long && steps.len() == 1,
            _ => is_long || abort == Abort::ForWork,
        };
        let spans: Vec<_> = (steps.iter())
            .map(|step| self.slots[step.sequence.0].sequence.begin_step(&self.context, step))
            .collect();
        let outcome = self.context.decode(&spans, if is_abortable { abort } else { Abort::Never });
        let mut end = 0;
        for span in &spans {
            end += span.tokens.len();
            let end = matches!(outcome, Ok(true)).then_some(end);
            self.slots[span.sequence.0].sequence.end_step(&mut self.context, span, end);
        }
        outcome
    }

    /// Leaves the sequence idle, for its owner's next prompt. A snapshot of it holds only the
    /// prefix that it shares with `conversation`.
    pub fn release(&mut self, id: SequenceId, conversation: &[TokenId]) {
        self.slots[id.0].release(conversation);
    }

    /// The same at the end of a reply, with a checkpoint there in case the reply is continued.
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
        for id in self.slots.ids() {
            if !self.slots[id.0].is_of(current) {
                self.store(id);
            }
        }
    }

    /// Whether a snapshot is due, and would not throw a draft's evaluation away.
    pub fn wants_storing(&self) -> bool {
        let unsaved = || self.slots.iter().filter(|slot| slot.is_unsaved(self.snapshots));
        unsaved().next().is_some() && !unsaved().any(Slot::holds_draft)
    }

    pub fn store_idle(&mut self) {
        self.slots.ids().for_each(|id| self.store(id));
    }

    pub fn forget(&mut self, name: &str) {
        self.disown(|owner| owner.name == name);
        self.snapshots.forget(name);
        self.warm_keys_changed = true;
    }

    /// The sessions that have a snapshot or a sequence, if that may have changed.
    pub fn take_warm_keys(&mut self) -> Option<Vec<String>> {
        std::mem::take(&mut self.warm_keys_changed).then(|| {
            let mut keys = self.snapshots.keys();
            keys.extend(self.slots.iter().filter_map(|slot| Some(slot.session()?.name.clone())));
            keys.sort();
            keys.dedup();
            keys
        })
    }

    /// A sequence with no owner gets no snapshot, but a later prompt may still reuse its tokens.
    fn disown(&mut self, is_stale: impl Fn(&CacheKey) -> bool) {
        let stale = self.slots.iter_mut().filter(|slot| slot.session().is_some_and(&is_stale));
        stale.for_each(|slot| slot.hand_to(&Owner::Nobody, &[]));
    }

    fn store(&mut self, id: SequenceId) {
        self.slots[id.0].store(&mut self.context, self.snapshots, self.fingerprint);
    }

    fn evict(&mut self, id: SequenceId) {
        self.store(id);
        self.discard(id);
    }

    /// Makes room for `length` tokens in the sequence, evicting idle ones and then growing. False
    /// if the other claimed ones leave none.
    pub fn reserve(&mut self, id: SequenceId, length: usize) -> bool {
        self.slots[id.0].reserve(length);
        let fits = |this: &Self| {
            let capacity = this.context.capacity();
            id.0 < capacity.sequences && this.slots.demand(|_| true).cells <= capacity.cells
        };
        // Evicting frees cells, but gives this sequence no place.
        if id.0 >= self.context.capacity().sequences {
            self.grow();
        }
        while !fits(self)
            && let Some(idle) = self.slots.first_to_go(None)
        {
            self.evict(idle);
        }
        let has_room = fits(self) || (self.grow() && fits(self));
        if !has_room {
            self.slots[id.0].reserve(0);
        }
        has_room
    }

    /// The cells that a fork of this length does not need.
    pub fn saved_by_sharing(&self, shared: usize) -> usize {
        self.slots.saved_by_sharing(shared)
    }

    /// Moves every sequence into a larger context, where they no longer share cells.
    fn grow(&mut self) -> bool {
        let old = self.context.capacity();
        let needed = Capacity {
            cells: self.slots.iter().map(Slot::length).sum(),
            sequences: self
                .slots
                .iter()
                .rposition(|slot| !slot.is_vacant())
                .map_or(1, |last| last + 1),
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
