//! What a batch of a few tokens costs, in single tokens.

use std::time::Duration;

use crate::engine::llama::setup::ContextSetup;

/// Batches of 2, of up to 4, 8, 16 and 32, and larger ones.
const CLASSES: usize = 6;
/// How far one measurement moves an estimate.
const LEARNING_RATE: f32 = 0.25;
/// How far each single token moves every estimate back to where it began, so that a size which
/// was slow by chance gets another try.
const FORGETTING_RATE: f32 = 0.002;

#[derive(Clone, Debug)]
pub struct BatchCosts {
    /// For each class, what each token after the first adds.
    per_token: [f32; CLASSES],
    assumed: [f32; CLASSES],
    /// The seconds that a single token has taken lately.
    single: Option<f32>,
    /// A GPU compiles kernels for each size of batch, so it gets only powers of two.
    few_sizes: bool,
}

impl BatchCosts {
    /// As assumed for the device until something is measured.
    pub fn new(setup: &ContextSetup) -> Self {
        let assumed = match (setup.uses_gpu, setup.kernels.products) {
            // A batch of a new size loses the compiled graph.
            (true, _) => [1.6, 0.6, 0.3, 0.2, 0.15, 0.15],
            (false, true) => [0.15; CLASSES],
            (false, false) => [0.7, 0.5, 0.4, 0.4, 0.35, 0.35],
        };
        Self { per_token: assumed, assumed, single: None, few_sizes: setup.uses_gpu }
    }

    fn class(tokens: usize) -> usize {
        ((tokens - 1).max(1).ilog2() as usize).min(CLASSES - 1)
    }

    pub fn of(&self, tokens: usize) -> f32 {
        1.0 + (tokens - 1) as f32 * self.per_token[Self::class(tokens)]
    }

    pub fn allows(&self, tokens: usize) -> bool {
        !self.few_sizes || tokens.is_power_of_two()
    }

    /// `time` in single tokens, once one has been measured.
    pub fn relative(&self, time: Duration) -> Option<f32> {
        Some(time.as_secs_f32() / self.single?)
    }

    pub fn record(&mut self, tokens: usize, time: Duration) {
        if tokens == 1 {
            let (now, before) = (time.as_secs_f32(), self.single.unwrap_or(f32::INFINITY));
            // Noise only ever adds time.
            self.single = Some(if now < before / 2.0 {
                now
            } else {
                towards(before, now.min(2.0 * before), LEARNING_RATE)
            });
            for (estimate, assumed) in self.per_token.iter_mut().zip(self.assumed) {
                *estimate = towards(*estimate, assumed, FORGETTING_RATE);
            }
        } else if let Some(cost) = self.relative(time) {
            let per_token = (cost.clamp(1.0, 2.0 * self.of(tokens)) - 1.0) / (tokens - 1) as f32;
            let estimate = &mut self.per_token[Self::class(tokens)];
            *estimate = towards(*estimate, per_token, LEARNING_RATE);
        }
    }
}

pub fn towards(estimate: f32, sample: f32, rate: f32) -> f32 {
    estimate + rate * (sample - estimate)
}

#[cfg(test)]
impl BatchCosts {
    pub fn linear(per_token: f32) -> Self {
        let assumed = [per_token; CLASSES];
        Self { per_token: assumed, assumed, single: None, few_sizes: false }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn measurements_replace_the_assumption_and_one_stall_does_not() {
        let mut costs = BatchCosts::linear(0.15);
        for _ in 0..30 {
            for (tokens, millis) in [(1, 10), (4, 32), (16, 20)] {
                costs.record(tokens, Duration::from_millis(millis));
            }
        }
        assert!((costs.of(4) - 3.2).abs() < 0.05 && (costs.of(16) - 2.0).abs() < 0.05, "{costs:?}");
        costs.record(16, Duration::from_secs(5));
        assert!(costs.of(16) < 2.6);
    }
}
