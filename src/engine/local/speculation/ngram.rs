//! Drafts tokens from where the window last said the same thing.
//!
//! Every token tests the draft that would have been made, at no cost, so its odds are always known.

use super::costs::towards;
use super::drafter::{Drafter, Offer};
use crate::engine::cells::is_cell;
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

pub struct NgramDrafter {
    odds: [f32; CLASSES.len()],
    /// The best match for the window as it was last seen, and the token that it predicts.
    best: Option<(Match, TokenId)>,
    /// The last match that was taken for copying.
    copy: Option<Match>,
}

impl Default for NgramDrafter {
    fn default() -> Self {
        Self { odds: CLASSES.map(|(_, odds)| odds), best: None, copy: None }
    }
}

impl Drafter for NgramDrafter {
    fn observe(&mut self, window: &[TokenId]) {
        if let Some((found, predicted)) = self.best
            && let Some(class) = class(found.strength)
        {
            let was_drawn = window.last() == Some(&predicted);
            self.odds[class] = towards(self.odds[class], was_drawn.into(), LEARNING_RATE);
        }
        let best = self.best_match(window);
        self.copy = best.filter(|found| found.strength >= COPYING).or(self.copy);
        self.best = best.map(|found| (found, window[found.end]));
    }

    fn draft(&mut self, window: &[TokenId], offer: Offer, _: f32) -> Vec<(TokenId, f32)> {
        let Some((found, _)) = self.best.filter(|(found, _)| found.window == window.len()) else {
            return Vec::new();
        };
        let odds = (found.strength..).map_while(|length| Some(self.odds[class(length)?]));
        let text = window[found.end..].iter().copied().take_while(|&token| !is_cell(token));
        text.zip(odds).take(offer.most).collect()
    }
}

impl NgramDrafter {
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
}

fn class(length: usize) -> Option<usize> {
    CLASSES.iter().rposition(|&(shortest, _)| length >= shortest)
}
