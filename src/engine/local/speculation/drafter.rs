//! What a source of draft tokens gives, and how much of it is worth evaluating.

use super::costs::BatchCosts;
use crate::sampling::TokenId;

/// The room for draft tokens in the next batch, and its price.
#[derive(Clone, Copy)]
pub struct Offer<'a> {
    pub costs: &'a BatchCosts,
    /// The tokens that the batch has anyway, one for each streaming reply.
    pub batch: usize,
    pub most: usize,
    /// Whether a drafter may go by its own measured time.
    pub is_timed: bool,
}

impl Offer<'_> {
    /// The batch's time with `drafted` more tokens, against its time without.
    pub fn cost(&self, drafted: usize) -> f32 {
        self.costs.of(self.batch + drafted) / self.costs.of(self.batch)
    }

    /// How many tokens to take of a draft with these odds, and the speed that gives against not
    /// drafting. `per_token` is what making each one costs.
    pub fn best(&self, odds: impl Iterator<Item = f32>, per_token: f32) -> (usize, f32) {
        let (mut best, mut all_right, mut expected) = ((0, 1.0), 1.0, 1.0);
        for (count, odds) in (1..=self.most).zip(odds) {
            all_right *= odds;
            expected += all_right;
            // The other replies get their one token whatever the draft gives.
            let gained = (expected + (self.batch - 1) as f32) / self.batch as f32;
            let speed = gained / (self.cost(count) + count as f32 * per_token);
            if speed > best.1 && self.costs.allows(self.batch + count) {
                best = (count, speed);
            }
        }
        best
    }
}

pub trait Drafter {
    /// The last token of `window` has just been drawn.
    fn observe(&mut self, window: &[TokenId]);

    /// Tokens that may follow `window`, each with its odds of being drawn if those before it were.
    /// It may give none if it does not expect to beat `speed`.
    fn draft(&mut self, window: &[TokenId], offer: Offer, speed: f32) -> Vec<(TokenId, f32)>;
}
