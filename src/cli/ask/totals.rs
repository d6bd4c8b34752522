//! Adds up the replies to one question, which are several when the model calls tools.

use crate::chat::StopReason;
use crate::engine::TurnStats;

#[derive(Default)]
pub struct Totals {
    /// Of the prompt, it has the first reply's figures.
    stats: Option<TurnStats>,
    /// How the last reply ended, unless that was with calls.
    stop: Option<StopReason>,
    /// The tokens after each reply's first, and the seconds that they took.
    timed: (f64, f64),
}

impl Totals {
    pub fn add(&mut self, stop: StopReason, stats: &TurnStats, has_calls: bool) {
        self.stop = (!has_calls).then_some(stop);
        if let Some(rate) = stats.tokens_per_second {
            let tokens = stats.generated_tokens.saturating_sub(1) as f64;
            self.timed = (self.timed.0 + tokens, self.timed.1 + tokens / rate);
        }
        let Some(sum) = &mut self.stats else { return self.stats = Some(*stats) };
        sum.generated_tokens += stats.generated_tokens;
        // A server sends no tokens for a reply that is only calls.
        sum.first_token = sum.first_token.or(stats.first_token);
        sum.swaps += stats.swaps;
        sum.tokens_per_second = (self.timed.1 > 0.0).then(|| self.timed.0 / self.timed.1);
    }

    /// Only a stop, or the limit on rounds, leaves calls with no reply after them.
    pub fn ending(&self, was_stopped: bool) -> (StopReason, TurnStats) {
        let unanswered = if was_stopped { StopReason::Cancel } else { StopReason::Limit };
        (self.stop.unwrap_or(unanswered), self.stats.unwrap_or_default())
    }
}
