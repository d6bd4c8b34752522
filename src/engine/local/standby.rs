//! The window after the next swap, evaluated in a second sequence while the reply goes on.
//!
//! It is only a forecast. The swap itself is planned when the window is full, and takes from the
//! standby whatever matches, so a reply is the same with or without one.

use super::evaluation::Work;
use super::runtime::Runtime;
use crate::chat::Conversation;
use crate::engine::cache::{Goal, KvCache, Step, standby_share};
use crate::engine::llama::context::SequenceId;
use crate::sampling::TokenId;

/// A standby starts when this share of the window is free, so that half a window takes four tokens
/// in each batch.
const LEAD: usize = 8;

pub struct Standby {
    sequence: SequenceId,
    tokens: Vec<TokenId>,
    checkpoints: Vec<usize>,
    /// The length that it will have reached at the swap.
    length: usize,
    /// The tokens that the reply has gained since the standby was last in a batch.
    gained: usize,
    work: Work,
}

impl Standby {
    pub fn is_due(free: usize, window_size: usize) -> bool {
        free <= window_size / LEAD
    }

    /// For the reply in `original`, whose window has room for `free` more tokens. `None` if the
    /// KV cache has no room for it.
    pub fn start(
        runtime: Runtime,
        cache: &mut KvCache,
        original: SequenceId,
        conversation: &Conversation,
        free: usize,
    ) -> Option<Self> {
        let window = runtime.planner.forecast(conversation, free).ok()?;
        let checkpoints = runtime.checkpoints(conversation, &window).ok()?;
        let mut tokens = window.tokens;
        let full_length = tokens.len();
        tokens.truncate(full_length.checked_sub(free)?);

        // Reserved together, so that the standby is not dropped later for the reply's own tokens.
        let size = runtime.planner.size;
        let sequence = cache.reserve(original, size).then(|| cache.fork(original, &tokens))??;
        let reused = cache.sequence(sequence).ledger().len();
        let length =
            full_length.min(cache.saved_by_sharing(reused) + standby_share(size)).max(reused);
        if !cache.reserve(sequence, length) {
            cache.discard(sequence);
            return None;
        }
        let work = Work { reused, ..Work::NONE };
        Some(Self { sequence, tokens, checkpoints, length, gained: 1, work })
    }

    fn push(&mut self, token: TokenId) {
        self.tokens.push(token);
        self.gained += 1;
    }

    /// An even share of what is left for each token that the reply has gained, while its window has
    /// room for `free` more. Draft tokens count only once they are drawn, since most may be wrong.
    pub fn plan(
        &self,
        runtime: Runtime,
        cache: &KvCache,
        free: usize,
        most: usize,
    ) -> Option<Step> {
        let sequence = cache.sequence(self.sequence);
        let left = self.length - sequence.ledger().len();
        let share = (left * self.gained).div_ceil(free + self.gained);
        let goal = Goal { checkpoints: &self.checkpoints, ..runtime.goal(self.tokens()) };
        sequence.plan(goal, share.min(most))
    }

    pub fn sequence(&self) -> SequenceId {
        self.sequence
    }

    /// Those that it is to hold.
    pub fn tokens(&self) -> &[TokenId] {
        &self.tokens[..self.length.min(self.tokens.len())]
    }

    fn note_batch(&mut self, steps: &[Step]) {
        if let Some(step) = steps.iter().find(|step| step.sequence == self.sequence) {
            self.work.count(step);
            self.gained = 0;
        }
    }
}

/// Where a reply stands with its standby.
pub enum NextWindow {
    NotDue,
    Standby(Standby),
    /// It will be evaluated at the swap.
    NoStandby,
}

impl NextWindow {
    pub fn standby(&self) -> Option<&Standby> {
        if let Self::Standby(standby) = self { Some(standby) } else { None }
    }

    /// The reply has gained this token.
    pub fn push(&mut self, token: TokenId) {
        if let Self::Standby(standby) = self {
            standby.push(token);
        }
    }

    pub fn note_batch(&mut self, steps: &[Step]) {
        if let Self::Standby(standby) = self {
            standby.note_batch(steps);
        }
    }

    /// Frees the standby's cells, and starts no other before the swap. False if there was none.
    pub fn discard(&mut self, cache: &mut KvCache) -> bool {
        let Some(standby) = self.standby() else { return false };
        cache.discard(standby.sequence);
        *self = Self::NoStandby;
        true
    }

    /// At the swap: the standby's sequence, and what it has evaluated.
    pub fn take(&mut self) -> Option<(SequenceId, Work)> {
        std::mem::replace(self, Self::NotDue).standby().map(|it| (it.sequence, it.work))
    }
}
