//! A window that a turn is evaluating, its prompt or the one after a swap, and what that takes.

use crate::engine::cache::Step;
use crate::engine::protocol::{SwapReport, TurnEvent, TurnStats};

/// How a window was evaluated.
#[derive(Clone, Copy, Debug)]
pub struct Work {
    /// Tokens that were held already, `shifted` ones included.
    pub reused: usize,
    pub shifted: usize,
    pub batches: usize,
    pub max_batch: usize,
}

impl Work {
    /// `reused` only ever falls, so it starts above any length.
    pub const NONE: Self = Self { reused: usize::MAX, shifted: 0, batches: 0, max_batch: 0 };

    pub fn count(&mut self, step: &Step) {
        self.batches += 1;
        self.max_batch = self.max_batch.max(step.certain());
    }
}

pub struct Evaluation {
    work: Work,
    checkpoints: Vec<usize>,
    /// The turn's first window.
    is_prompt: bool,
    is_swap: bool,
    /// Whether the front end is told the progress.
    is_shown: bool,
}

impl Evaluation {
    pub fn of_prompt(checkpoints: Vec<usize>, is_swap: bool) -> Self {
        Self { is_prompt: true, ..Self::in_reply(checkpoints, is_swap, Work::NONE) }
    }

    /// `work` is what a standby has done already. So little is left then that it is not shown.
    pub fn in_reply(checkpoints: Vec<usize>, is_swap: bool, work: Work) -> Self {
        Self { work, checkpoints, is_prompt: false, is_swap, is_shown: work.batches == 0 }
    }

    pub fn checkpoints(&self) -> &[usize] {
        &self.checkpoints
    }

    /// Whether it is a swap whose sequence has not been rewound yet.
    pub fn can_shift(&self) -> bool {
        self.is_swap && self.work.reused == Work::NONE.reused
    }

    pub fn note_shift(&mut self, shifted: usize) {
        self.work.shifted = shifted;
    }

    pub fn note_rewind(&mut self, held: usize) {
        self.work.reused = self.work.reused.min(held);
    }

    pub fn note_step(&mut self, step: &Step) {
        self.work.count(step);
    }

    /// The event for when the sequence holds `held` of the window's `length` tokens.
    pub fn progress(&self, held: usize, length: usize) -> Option<TurnEvent> {
        let (reused, total) = self.counts(length);
        let done = held.saturating_sub(reused);
        self.is_shown.then_some(TurnEvent::Evaluating { done, total, swap: self.is_swap })
    }

    /// How many of `held` tokens were reused, and how many were evaluated.
    pub fn counts(&self, held: usize) -> (usize, usize) {
        let reused = self.work.reused.min(held);
        (reused, held - reused)
    }

    /// Only the prompt counts in a turn's statistics.
    pub fn record(&self, held: usize, stats: &mut TurnStats) {
        if self.is_prompt {
            (stats.reused_tokens, stats.evaluated_tokens) = self.counts(held);
        }
    }

    pub fn is_swap(&self) -> bool {
        self.is_swap
    }

    /// For a swap that took the window from `before` tokens to `length`.
    pub fn swap_report(&self, before: usize, length: usize) -> SwapReport {
        let (reused, reevaluated) = self.counts(length);
        let shifted = self.work.shifted.min(reused);
        SwapReport {
            kept: reused - shifted,
            dropped: before.saturating_sub(length),
            reevaluated,
            shifted,
            batches: self.work.batches,
            max_batch: self.work.max_batch,
        }
    }
}
