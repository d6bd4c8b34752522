//! Times each batch, and chooses threads and the price of draft tokens by what it finds.

use std::time::{Duration, Instant};

use super::speculation::BatchCosts;
use super::threads::{ThreadTuner, Timing, processor_time};
use crate::engine::cache::Step;
use crate::engine::llama::setup::{ContextSetup, MOST_DRAFT_TOKENS};

/// A batch that is being timed.
pub struct Stopwatch {
    started: Instant,
    processor: Duration,
}

impl Stopwatch {
    pub fn start() -> Self {
        Self { started: Instant::now(), processor: processor_time() }
    }
}

pub struct Tuning<'a> {
    setup: &'a ContextSetup,
    /// False under a fixed seed, if batch sizes or threads chosen by timing could change the logits.
    is_timed: bool,
    assumed: BatchCosts,
    measured: BatchCosts,
    /// Small batches wait for memory and large ones for the cores, so each has its own best.
    decode_threads: ThreadTuner,
    prefill_threads: ThreadTuner,
}

impl<'a> Tuning<'a> {
    pub fn new(setup: &'a ContextSetup) -> Self {
        Self {
            setup,
            is_timed: true,
            assumed: BatchCosts::new(setup),
            measured: BatchCosts::new(setup),
            decode_threads: ThreadTuner::new(setup.threads),
            prefill_threads: ThreadTuner::new(setup.threads_batch),
        }
    }

    pub fn set_timed(&mut self, is_timed: bool) {
        self.is_timed = is_timed;
    }

    pub fn is_timed(&self) -> bool {
        self.is_timed
    }

    pub fn costs(&self) -> &BatchCosts {
        if self.is_timed { &self.measured } else { &self.assumed }
    }

    fn adapts_threads(&self) -> bool {
        self.is_timed && self.setup.adapts_threads
    }

    /// For a batch of this many tokens.
    pub fn threads(&self, tokens: usize) -> usize {
        match self.adapts_threads() {
            true if is_small(tokens) => self.decode_threads.threads(),
            true => self.prefill_threads.threads(),
            false if tokens == 1 => self.setup.threads,
            false => self.setup.threads_batch,
        }
    }

    pub fn record(&mut self, steps: &[Step], stopwatch: Stopwatch) {
        let elapsed = stopwatch.started.elapsed();
        let processor = processor_time().saturating_sub(stopwatch.processor);
        let tokens = steps.iter().map(|step| step.tokens.len()).sum();
        if self.adapts_threads() {
            let (tuner, work) = match is_small(tokens) {
                true => (&mut self.decode_threads, self.measured.of(tokens)),
                false => (&mut self.prefill_threads, tokens as f32),
            };
            tuner.record(Timing { elapsed, processor, work });
        }
        // A prompt's tokens cost less, having no logits.
        if steps.iter().all(|step| step.certain() == 1) {
            self.measured.record(tokens, elapsed);
        }
    }
}

fn is_small(tokens: usize) -> bool {
    tokens <= 1 + MOST_DRAFT_TOKENS
}
