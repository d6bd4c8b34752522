//! The ledger of what llama.cpp's memory holds, and the one operation that changes it.

use std::ops::Range;

use anyhow::Result;

use super::context::{Context, Extent};
use super::model::MemoryKind;
use super::snapshot::{Checkpoint, Snapshot};
use crate::chat::common_prefix;
use crate::sampling::TokenId;

/// Checkpoints past this many bytes or this number are dropped, oldest first.
const CHECKPOINT_BYTES: usize = 256 << 20;
const MOST_CHECKPOINTS: usize = 64;
/// The head's and one turn's stay, whatever they weigh.
const FEWEST_CHECKPOINTS: usize = 4;

/// What the memory should hold.
#[derive(Clone, Copy, Default)]
pub struct Goal<'a> {
    pub tokens: &'a [TokenId],
    /// Whether the logits after the last token are needed.
    pub logits: bool,
    /// Tokens that may come next, to evaluate in the same batch.
    pub guess: &'a [TokenId],
    /// Lengths to come back to, where the memory cannot rewind.
    pub checkpoints: &'a [usize],
    /// The most tokens in a batch.
    pub batch: usize,
    /// Close a gap by moving what follows it, instead of evaluating that again.
    pub shift: bool,
}

/// What reaching a goal took.
#[derive(Clone, Copy, Debug, Default)]
pub struct Work {
    /// Tokens that were held already, `shifted` ones included.
    pub reused: usize,
    pub shifted: usize,
    pub evaluated: usize,
    pub batches: usize,
    pub max_batch: usize,
    pub finished: bool,
}

pub struct Memory<'m> {
    context: Context<'m>,
    kind: MemoryKind,
    ledger: Vec<TokenId>,
    /// Shortest first, and none longer than the ledger.
    checkpoints: Vec<Checkpoint>,
    /// Where the last batch started.
    batch_start: usize,
    /// The ledger lengths whose logits that batch produced.
    logits: Range<usize>,
}

impl<'m> Memory<'m> {
    pub fn new(context: Context<'m>, kind: MemoryKind) -> Self {
        Self {
            context,
            kind,
            ledger: Vec::new(),
            checkpoints: Vec::new(),
            batch_start: 0,
            logits: 0..0,
        }
    }

    pub fn ledger(&self) -> &[TokenId] {
        &self.ledger
    }

    pub fn kind(&self) -> MemoryKind {
        self.kind
    }

    /// The logits that follow the first `length` tokens, if the last batch or a checkpoint has them.
    pub fn logits_after(&self, length: usize) -> Option<&[f32]> {
        if self.logits.contains(&length) {
            return Some(self.context.logits(length - 1 - self.batch_start));
        }
        let checkpoint = self.checkpoints.iter().rfind(|checkpoint| checkpoint.length == length)?;
        Some(&checkpoint.logits[..]).filter(|logits| !logits.is_empty())
    }

    /// Makes the memory start with `goal.tokens`: rewinds to what it shares with them, and
    /// evaluates the rest. `carry_on` is told the progress before each batch.
    pub fn hold(
        &mut self,
        goal: Goal,
        carry_on: &mut dyn FnMut(usize, usize) -> bool,
    ) -> Result<Work> {
        let length = goal.tokens.len();
        let shifted = if goal.shift { self.close_gap(goal.tokens)? } else { 0 };
        let shared = common_prefix(&self.ledger, goal.tokens);
        if shared == length && (!goal.logits || self.logits_after(length).is_some()) {
            return Ok(Work { reused: length, shifted, finished: true, ..Work::default() });
        }
        // Logits come only from evaluating the last token.
        self.rewind(shared.min(length - 1));
        self.reserve(length + goal.guess.len())?;

        let reused = self.ledger.len();
        let mut work = Work { reused, shifted: shifted.min(reused), ..Work::default() };
        while self.ledger.len() < length {
            let at = self.ledger.len();
            if !carry_on(work.evaluated, length - reused) {
                return Ok(work);
            }
            if goal.checkpoints.contains(&at) {
                self.checkpoint()?;
            }
            let stops = goal.checkpoints.iter().copied().filter(|&stop| stop > at);
            let end = stops.fold(length.min(at + goal.batch), usize::min);
            let last = end == length && goal.logits;
            let guess = if last {
                &goal.guess[..goal.guess.len().min(goal.batch - (end - at))]
            } else {
                &[]
            };
            self.ledger.extend(goal.tokens[at..end].iter().chain(guess));
            let outputs = usize::from(last) + guess.len();
            if !self.evaluate(at, outputs, end - at > 1)? {
                return Ok(work);
            }
            work.evaluated += end - at;
            work.batches += 1;
            work.max_batch = work.max_batch.max(end - at);
        }
        Ok(Work { finished: true, ..work })
    }

    /// Makes room for `length` tokens, or for the whole window if that is less.
    pub fn reserve(&mut self, length: usize) -> Result<()> {
        if self.context.has_room_for(length) {
            return Ok(());
        }
        let held = (!self.ledger.is_empty()).then(|| self.snapshot(0)).transpose()?;
        self.clear();
        self.context.grow(length)?;
        if let Some(snapshot) = held {
            self.restore(&snapshot);
        }
        Ok(())
    }

    /// Evaluates the ledger from `at` on, and takes those tokens off it again if that breaks off.
    fn evaluate(&mut self, at: usize, outputs: usize, interruptible: bool) -> Result<bool> {
        let outcome = self.context.decode(&self.ledger[at..], at, outputs, interruptible);
        self.batch_start = at;
        self.logits = self.ledger.len() + 1 - outputs..self.ledger.len() + 1;
        if !matches!(outcome, Ok(true)) {
            self.rewind(at);
        }
        outcome
    }

    /// Shortens the ledger to `length`, or else to the nearest checkpoint, or else to nothing.
    pub fn rewind(&mut self, length: usize) {
        if length >= self.ledger.len() {
            return;
        }
        self.logits = 0..0;
        self.checkpoints.retain(|checkpoint| checkpoint.length <= length);
        let reached = if self.rewinds_in_place(length) {
            Some(length)
        } else {
            let nearest = self.checkpoints.last();
            nearest
                .filter(|c| self.context.load_state(Extent::Checkpoint, &c.state))
                .map(|c| c.length)
        };
        match reached {
            Some(length) if self.context.remove(length, None) => self.ledger.truncate(length),
            _ => self.clear(),
        }
    }

    fn rewinds_in_place(&self, length: usize) -> bool {
        match self.kind {
            MemoryKind::Plain => true,
            // llama.cpp reports success even when the cells that the next token attends to are gone.
            MemoryKind::Sliding { span } => self
                .context
                .oldest_position()
                .is_some_and(|oldest| oldest <= (length + 1).saturating_sub(span)),
            MemoryKind::Recurrent => false,
        }
    }

    fn clear(&mut self) {
        self.context.clear();
        self.ledger.clear();
        self.checkpoints.clear();
        self.logits = 0..0;
    }

    /// Makes the present length one that `rewind` can always reach.
    pub fn checkpoint(&mut self) -> Result<()> {
        let length = self.ledger.len();
        let taken = self.checkpoints.last().map_or(0, |checkpoint| checkpoint.length);
        if self.kind == MemoryKind::Plain || taken == length {
            return Ok(());
        }
        let mut state = vec![0; self.context.state_size(Extent::Checkpoint)];
        self.context.save_state(Extent::Checkpoint, &mut state)?;
        let most =
            (CHECKPOINT_BYTES / state.len().max(1)).clamp(FEWEST_CHECKPOINTS, MOST_CHECKPOINTS);
        let logits = self.logits_after(length).unwrap_or_default().to_vec();
        self.checkpoints.push(Checkpoint { length, state, logits });
        // The first is the head's, which every swap goes back to.
        self.checkpoints.drain(1..1 + self.checkpoints.len().saturating_sub(most));
        Ok(())
    }

    /// If `tokens` is the ledger with a stretch taken out, takes it out of the memory too.
    /// Returns how many tokens that saves evaluating.
    fn close_gap(&mut self, tokens: &[TokenId]) -> Result<usize> {
        /// A shorter match is likely to be chance, and is quick to evaluate anyway.
        const SHORTEST: usize = 8;
        let start = common_prefix(&self.ledger, tokens);
        let matching = |end| (common_prefix(&self.ledger[end..], &tokens[start..]), end);
        let best = (start + 1..self.ledger.len()).map(matching).max();
        let Some((moved, end)) = best.filter(|&(moved, _)| moved >= SHORTEST && start > 0) else {
            return Ok(0);
        };
        self.logits = 0..0;
        if !self.context.remove(start, Some(end)) {
            return Ok(0);
        }
        self.context.shift_back(end, end - start)?;
        self.ledger.drain(start..end);
        Ok(moved)
    }

    /// How many of `tokens` would need no evaluation.
    pub fn reusable(&self, tokens: &[TokenId]) -> usize {
        let shared = common_prefix(&self.ledger, tokens);
        if shared == self.ledger.len() || self.rewinds_in_place(shared) {
            return shared;
        }
        nearest(self.checkpoints.iter().map(|checkpoint| checkpoint.length), shared)
    }

    /// The same for a snapshot, were it restored.
    pub fn reusable_from(&self, snapshot: &Snapshot, tokens: &[TokenId]) -> usize {
        let shared = common_prefix(snapshot.tokens(), tokens);
        if shared == snapshot.tokens().len() || self.kind == MemoryKind::Plain {
            return shared;
        }
        nearest(snapshot.checkpoint_lengths(), shared)
    }

    pub fn snapshot(&self, fingerprint: u128) -> Result<Snapshot> {
        let size = self.context.state_size(Extent::Whole);
        Snapshot::build(fingerprint, &self.ledger, &self.checkpoints, size, |out| {
            self.context.save_state(Extent::Whole, out)
        })
    }

    /// Leaves the memory empty if llama.cpp refuses the state.
    pub fn restore(&mut self, snapshot: &Snapshot) {
        self.clear();
        if self.reserve(snapshot.tokens().len()).is_err()
            || !self.context.load_state(Extent::Whole, snapshot.state())
        {
            return self.clear();
        }
        self.ledger.extend(snapshot.tokens());

        self.checkpoints.extend(snapshot.checkpoints());
    }
}

fn nearest(checkpoints: impl Iterator<Item = usize>, length: usize) -> usize {
    checkpoints.filter(|&checkpoint| checkpoint <= length).max().unwrap_or(0)
}
