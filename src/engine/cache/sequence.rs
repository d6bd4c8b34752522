//! One sequence of the KV cache, and all that is known about it.

use anyhow::Result;

use super::embeddings::{Embeddings, Encoded};
use super::ledger::Ledger;
use super::snapshot::{Checkpoint, Snapshot};
use crate::chat::common_prefix;
use crate::engine::cells::{self, PieceKey};
use crate::engine::llama::context::{Abort, Context, Extent, ImageCells, SequenceId, Span};
use crate::engine::llama::model::MemoryKind;
use crate::sampling::TokenId;

/// Checkpoints past this many bytes or this number are dropped, oldest first.
const CHECKPOINT_BYTES: usize = 256 << 20;
const MOST_CHECKPOINTS: usize = 64;
/// Enough for the end of the kept tokens and for one turn. So many stay, whatever their size.
const FEWEST_CHECKPOINTS: usize = 4;

/// What a sequence should hold.
#[derive(Clone, Copy, Default)]
pub struct Goal<'a> {
    pub tokens: &'a [TokenId],
    /// Whether the logits after the last token are needed.
    pub logits: bool,
    /// Tokens that may come next, to evaluate in the same batch.
    pub draft_tokens: &'a [TokenId],
    /// Lengths to come back to, where the cache cannot rewind.
    pub checkpoints: &'a [usize],
    /// Where to find the images among the tokens. Evaluation waits at one that is not there yet.
    pub embeddings: Option<&'a Embeddings>,
}

/// The next tokens of one sequence, for a batch.
pub struct Step {
    pub sequence: SequenceId,
    /// Draft tokens included.
    pub tokens: Vec<TokenId>,
    pub drafted: usize,
    /// How many of the last tokens get logits.
    outputs: usize,
    checkpoint_first: bool,
    /// The piece of an image that the tokens are cells of, and how many of its cells are held.
    image: Option<(Encoded, usize)>,
}

impl Step {
    pub fn is_image(&self) -> bool {
        self.image.is_some()
    }

    /// The tokens that are sure to be needed.
    pub fn certain(&self) -> usize {
        self.tokens.len() - self.drafted
    }
}

pub struct Sequence {
    id: SequenceId,
    kind: MemoryKind,
    ledger: Ledger,
    /// Shortest first, and none longer than the ledger.
    checkpoints: Vec<Checkpoint>,
    /// One row for each of the ledger's last tokens. It is a copy, since every batch overwrites them.
    logits: Vec<Vec<f32>>,
}

impl Sequence {
    pub fn new(id: SequenceId, kind: MemoryKind) -> Self {
        Self { id, kind, ledger: Ledger::default(), checkpoints: Vec::new(), logits: Vec::new() }
    }

    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    /// The logits that follow the first `length` tokens, if the last step or a checkpoint has them.
    pub fn logits_after(&self, length: usize) -> Option<&[f32]> {
        let from_end = self.ledger.len().checked_sub(length)?;
        let checkpoint = || self.checkpoints.iter().rfind(|checkpoint| checkpoint.length == length);
        let logits = self.logits.iter().rev().nth(from_end).or(checkpoint().map(|c| &c.logits))?;
        Some(&logits[..]).filter(|logits| !logits.is_empty())
    }

    pub fn holds(&self, goal: Goal) -> bool {
        let length = goal.tokens.len();
        self.ledger.matching(goal.tokens) == length
            && (!goal.logits || self.logits_after(length).is_some())
    }

    /// Rewinds to where evaluation must start for `goal`.
    pub fn rewind_for(&mut self, context: &mut Context, goal: Goal) {
        if !self.holds(goal) {
            // Logits come only from evaluating the last token.
            self.rewind(context, self.ledger.matching(goal.tokens).min(goal.tokens.len() - 1));
        }
    }

    /// Up to `most` more tokens towards `goal`, after `rewind_for`, or all of a piece of an image
    /// that cannot be read in parts. It changes nothing.
    pub fn plan(&self, goal: Goal, most: usize) -> Option<Step> {
        let (at, length) = (self.ledger.len(), goal.tokens.len());
        let stops = goal.checkpoints.iter().copied().filter(|&stop| stop > at);
        let mut end = stops.fold(length.min(at + most), usize::min);
        let ahead = goal.tokens.get(at..end)?;
        let mut image = None;
        match ahead.iter().position(|&token| cells::is_cell(token)) {
            Some(0) => {
                let range = cells::pieces(goal.tokens, at).next()?;
                let encoded = goal.embeddings?.get(PieceKey::of(&goal.tokens[range.clone()]))?;
                end = if encoded.piece.is_causal() { end.min(range.end) } else { range.end };
                image = Some((encoded, at - range.start));
            }
            Some(text) => end = at + text,
            None => {}
        }
        let certain = goal.tokens.get(at..end).filter(|tokens| !tokens.is_empty())?;
        let wants_logits = end == length && goal.logits;
        let room = if wants_logits && image.is_none() { most - certain.len() } else { 0 };
        let drafted = goal.draft_tokens.len().min(room);
        Some(Step {
            sequence: self.id,
            tokens: [certain, &goal.draft_tokens[..drafted]].concat(),
            drafted,
            outputs: usize::from(wants_logits) + drafted,
            checkpoint_first: goal.checkpoints.contains(&at),
            image,
        })
    }

    /// Enters `step` in the ledger. `end_step` must follow.
    pub fn begin_step<'s>(&mut self, context: &Context, step: &'s Step) -> Span<'s> {
        if step.checkpoint_first {
            self.checkpoint(context);
        }
        let position = self.ledger.position(self.ledger.whole(self.ledger.len()));
        self.ledger.extend(&step.tokens);
        let image = step.image.as_ref().map(|(encoded, skipped)| ImageCells {
            piece: &encoded.piece,
            rows: encoded.rows(),
            skipped: *skipped,
        });
        Span { sequence: self.id, position, tokens: &step.tokens, outputs: step.outputs, image }
    }

    /// `end` is where the span ends in the batch, or `None` if the batch broke off.
    pub fn end_step(&mut self, context: &mut Context, span: &Span, end: Option<usize>) {
        let Some(end) = end else {
            self.logits.clear();
            return self.rewind(context, self.ledger.len() - span.tokens.len());
        };
        self.logits.resize_with(span.outputs, Vec::new);
        for (row, index) in self.logits.iter_mut().zip(end - span.outputs..) {
            context.logits(index).clone_into(row);
        }
    }

    /// Shortens the ledger to `length`, or else to the nearest checkpoint, or else to nothing.
    /// It never stops inside a piece of an image.
    pub fn rewind(&mut self, context: &mut Context, length: usize) {
        if length >= self.ledger.len() {
            return;
        }
        let length = self.ledger.whole(length);
        if self.rewinds_in_place(context, length) {
            self.cut(context, length);
        } else {
            self.load_checkpoint(context, length);
        }
    }

    fn rewinds_in_place(&self, context: &Context, length: usize) -> bool {
        match self.kind {
            MemoryKind::Plain => true,
            // llama.cpp reports success even when the cells that the next token attends to are gone.
            MemoryKind::Sliding { span } => {
                context.oldest_position(self.id).is_some_and(|oldest| {
                    oldest <= (self.ledger.position(length) + 1).saturating_sub(span)
                })
            }
            MemoryKind::Recurrent => false,
        }
    }

    /// Goes back to the last checkpoint that is at most `length`.
    fn load_checkpoint(&mut self, context: &mut Context, length: usize) {
        match self.checkpoints.iter().rfind(|checkpoint| checkpoint.length <= length) {
            Some(nearest) if context.load_state(self.id, Extent::Checkpoint, &nearest.state) => {
                self.cut(context, nearest.length)
            }
            _ => self.clear(context),
        }
    }

    fn cut(&mut self, context: &mut Context, length: usize) {
        if !context.remove(self.id, self.ledger.position(length), None) {
            return self.clear(context);
        }
        self.logits.truncate(self.logits.len().saturating_sub(self.ledger.len() - length));
        self.checkpoints.retain(|checkpoint| checkpoint.length <= length);
        self.ledger.truncate(length);
    }

    pub fn clear(&mut self, context: &mut Context) {
        context.remove(self.id, 0, None);
        *self = Self::new(self.id, self.kind);
    }

    /// Makes the present length one that `rewind` can always reach. A failure only costs time.
    pub fn checkpoint(&mut self, context: &Context) {
        let length = self.ledger.len();
        let taken = self.checkpoints.last().map_or(0, |checkpoint| checkpoint.length);
        if self.kind == MemoryKind::Plain || taken == length || self.ledger.whole(length) < length {
            return;
        }
        let mut state = vec![0; context.state_size(self.id, Extent::Checkpoint)];
        if context.save_state(self.id, Extent::Checkpoint, &mut state).is_err() {
            return;
        }
        let most =
            (CHECKPOINT_BYTES / state.len().max(1)).clamp(FEWEST_CHECKPOINTS, MOST_CHECKPOINTS);
        let logits = self.logits_after(length).unwrap_or_default().into();
        self.checkpoints.push(Checkpoint { length, state: state.into(), logits });
        // The first is at the end of the kept tokens, which every swap goes back to.
        self.checkpoints.drain(1..1 + self.checkpoints.len().saturating_sub(most));
    }

    /// How many of `tokens` would need no evaluation.
    pub fn reusable(&self, context: &Context, tokens: &[TokenId]) -> usize {
        let shared = self.ledger.matching(tokens);
        match self.ledger.whole(shared) {
            _ if shared == self.ledger.len() => shared,
            whole if self.rewinds_in_place(context, whole) => whole,
            _ => self.forkable(tokens),
        }
    }

    /// The same for a fork, which starts from a checkpoint where there are any.
    pub fn forkable(&self, tokens: &[TokenId]) -> usize {
        let checkpoints = self.checkpoints.iter().map(|checkpoint| checkpoint.length);
        reachable(self.kind, self.ledger.tokens(), checkpoints, tokens)
    }

    /// The same for a snapshot, were it restored.
    pub fn reusable_from(&self, snapshot: &Snapshot, tokens: &[TokenId]) -> usize {
        reachable(self.kind, snapshot.tokens(), snapshot.checkpoint_lengths(), tokens)
    }

    /// A sequence under the vacant `id` that shares the cells of what it can use for `tokens`.
    pub fn fork(&mut self, context: &mut Context, id: SequenceId, tokens: &[TokenId]) -> Self {
        let length = self.forkable(tokens);
        if length == 0 {
            return Self::new(id, self.kind);
        }
        context.share(self.id, id);
        if length == self.ledger.len() {
            self.checkpoint(context);
        }
        let mut fork = Self {
            id,
            kind: self.kind,
            ledger: self.ledger.clone(),
            checkpoints: self.checkpoints.clone(),
            logits: self.logits.clone(),
        };
        match self.kind {
            MemoryKind::Plain => fork.cut(context, length),
            // This gives it a sliding window of its own: llama.cpp never reuses a shared cell.
            _ => fork.load_checkpoint(context, length),
        }
        fork
    }

    /// If `tokens` is the ledger with a stretch taken out, takes that out of the cache too, and
    /// returns how many tokens moved. The first `shared` cells are another sequence's as well.
    pub fn shift_for(
        &mut self,
        context: &mut Context,
        tokens: &[TokenId],
        shared: usize,
    ) -> Result<usize> {
        let gap = self.ledger.gap(tokens).filter(|(gap, _)| shared <= gap.start);
        let Some((gap, moved)) = gap else { return Ok(0) };
        let last = gap.start + moved - 1;
        self.cut(context, gap.end + moved - 1);
        self.logits.clear();
        if self.ledger.is_empty() || !context.remove(self.id, gap.start, Some(gap.end)) {
            return Ok(0);
        }
        context.shift_back(self.id, gap.end, gap.len());
        self.ledger.remove(gap);
        // llama.cpp rotates the keys only at the next decode, and a saved state omits a pending
        // shift. Decoding the last token now means that none is ever pending.
        let token = &tokens[last..=last];
        let span =
            Span { sequence: self.id, position: last, tokens: token, outputs: 0, image: None };
        if let Err(error) = context.decode(&[span], Abort::Never) {
            self.clear(context);
            return Err(error);
        }
        self.ledger.extend(token);
        Ok(moved)
    }

    pub fn snapshot(&self, context: &Context, fingerprint: u128) -> Result<Snapshot> {
        let size = context.state_size(self.id, Extent::Whole);
        Snapshot::build(fingerprint, self.ledger.tokens(), &self.checkpoints, size, |out| {
            context.save_state(self.id, Extent::Whole, out)
        })
    }

    /// Leaves the sequence empty if llama.cpp refuses the state.
    pub fn restore(&mut self, context: &mut Context, snapshot: &Snapshot) {
        self.clear(context);
        if !context.load_state(self.id, Extent::Whole, snapshot.state()) {
            return self.clear(context);
        }
        self.ledger.extend(snapshot.tokens());
        self.checkpoints.extend(snapshot.checkpoints());
    }

    /// Moves into a new context, given the snapshot that was taken in the old one.
    pub fn move_to(&mut self, context: &mut Context, snapshot: &Snapshot) {
        let logits = std::mem::take(&mut self.logits);
        self.restore(context, snapshot);
        if !self.ledger.is_empty() {
            self.logits = logits;
        }
    }
}

/// How many of `tokens` can be had from `held` by way of its checkpoints alone.
fn reachable(
    kind: MemoryKind,
    held: &[TokenId],
    checkpoints: impl Iterator<Item = usize>,
    tokens: &[TokenId],
) -> usize {
    let shared = cells::whole(&held[..common_prefix(held, tokens)]).len();
    if shared == held.len() || kind == MemoryKind::Plain {
        return shared;
    }
    checkpoints.filter(|&length| length <= shared).max().unwrap_or(0)
}
