//! Drafts tokens for speculative decoding, from where the window last said the same thing.
//!
//! Every token tests the draft that would have been made, at no cost, so the odds of a draft are
//! always known and drafting stops by itself where it does not pay. Nothing here reads the clock.

use crate::engine::setup::MOST_DRAFT_TOKENS;
use crate::sampling::TokenId;

const LONGEST_MATCH: usize = 32;

/// The shortest match of each class, and the odds that the class starts with.
const CLASSES: [(usize, f32); 6] = [(2, 0.2), (3, 0.3), (4, 0.4), (6, 0.55), (10, 0.75), (20, 0.9)];
/// How far one outcome moves the odds of its class.
const LEARNING_RATE: f32 = 0.05;

/// A match this long is taken for copying.
const COPYING: usize = 4;
/// Copying that takes up again within this many tokens was only interrupted by an edit.
const LONGEST_EDIT: usize = 6;

/// An earlier copy of the window's end.
#[derive(Clone, Copy)]
struct Match {
    /// Its length, and more if it carries on from a copy that was interrupted.
    strength: usize,
    /// Where it ends, and where the window did.
    end: usize,
    window: usize,
}

/// What drafting adds to the time for a token, as shares of that time.
#[derive(Clone, Copy, Debug)]
pub struct DraftCost {
    per_token: f32,
    per_batch: f32,
}

impl DraftCost {
    pub const CPU: Self = Self { per_token: 0.35, per_batch: 0.35 };
    /// More tokens cost little, but a batch of a new size loses the compiled graph.
    pub const GPU: Self = Self { per_token: 0.1, per_batch: 1.5 };
}

pub struct NgramDrafter {
    cost: DraftCost,
    odds: [f32; CLASSES.len()],
    /// The class of the last match, and the token that it predicts.
    prediction: Option<(usize, TokenId)>,
    /// The last match that was taken for copying.
    copy: Option<Match>,
}

impl NgramDrafter {
    pub fn new(cost: DraftCost) -> Self {
        Self { cost, odds: CLASSES.map(|(_, odds)| odds), prediction: None, copy: None }
    }

    /// The tokens after `window` that are worth evaluating. Call it once for each token.
    pub fn draft<'a>(&mut self, window: &'a [TokenId]) -> &'a [TokenId] {
        let Some(best) = self.best_match(window) else { return &[] };
        let Match { strength: length, end: next, .. } = best;
        if length >= COPYING {
            self.copy = Some(best);
        }
        self.prediction = class(length).map(|class| (class, window[next]));
        let (mut count, mut all_right, mut gain) = (0, 1.0, 0.0);
        while count < MOST_DRAFT_TOKENS.min(window.len() - next) {
            all_right *= class(length + count).map_or(0.0, |class| self.odds[class]);
            if all_right <= self.cost.per_token {
                break;
            }
            gain += all_right - self.cost.per_token;
            count += 1;
        }
        if gain < self.cost.per_batch {
            return &[];
        }
        &window[next..next + count]
    }

    /// The strongest, and of those the newest.
    fn best_match(&self, window: &[TokenId]) -> Option<Match> {
        let last = window.last()?;
        let ends = (1..window.len()).filter(|&end| window[end - 1] == *last);
        let matches = ends.map(|end| {
            let pairs = window[..end].iter().rev().zip(window.iter().rev());
            let length = pairs.take(LONGEST_MATCH).take_while(|(a, b)| a == b).count();
            let steps = self.copy.and_then(|copy| {
                Some((
                    copy.strength,
                    end.checked_sub(copy.end)?,
                    window.len().checked_sub(copy.window)?,
                ))
            });
            let strength = match steps {
                Some((before, 1, 1)) => length.max(before + 1),
                Some((before, 1..=LONGEST_EDIT, ..=LONGEST_EDIT)) => length + before / 2,
                _ => length,
            };
            Match { strength: strength.min(LONGEST_MATCH), end, window: window.len() }
        });
        matches.max_by_key(|found| found.strength)
    }

    pub fn learn(&mut self, drawn: TokenId) {
        if let Some((class, predicted)) = self.prediction.take() {
            self.odds[class] += LEARNING_RATE * (f32::from(drawn == predicted) - self.odds[class]);
        }
    }
}

fn class(length: usize) -> Option<usize> {
    CLASSES.iter().rposition(|&(shortest, _)| length >= shortest)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many tokens were drafted while `text` was written after `window`.
    fn drafted(mut window: Vec<TokenId>, text: impl Iterator<Item = TokenId>) -> Vec<usize> {
        let mut drafter = NgramDrafter::new(DraftCost::CPU);
        let step = |token| {
            let count = drafter.draft(&window).len();
            drafter.learn(token);
            window.push(token);
            count
        };
        text.map(step).collect()
    }

    #[test]
    fn copying_earns_long_drafts() {
        let counts = drafted((0..200).collect(), 0..100);
        assert_eq!((counts[1], counts[99]), (0, MOST_DRAFT_TOKENS));
    }

    #[test]
    fn drafting_takes_up_again_right_after_an_edit() {
        let counts = drafted((0..200).collect(), (0..50).chain([999]).chain(51..60));
        assert!(counts[51] == 0 && counts[52] > 0, "{counts:?}");
    }

    #[test]
    fn matches_that_keep_failing_are_no_longer_drafted_from() {
        // The same six tokens come back, each time followed by a new one.
        let text = (0..30).flat_map(|round| [1, 2, 3, 4, 5, 6, 100 + round]);
        let counts = drafted(Vec::new(), text);
        assert_eq!(counts.last(), Some(&0));
    }
}
