//! Chooses among the drafters of one reply.

use std::rc::Rc;

use super::draft_model::{DraftModel, ModelDrafter};
use super::drafter::{Drafter, Offer};
use super::ngram::NgramDrafter;
use crate::sampling::TokenId;

/// A draft must promise this much speed, since its odds and costs are only estimates.
const WORTHWHILE: f32 = 1.1;

pub struct Speculator<'a> {
    /// The cheapest to ask first.
    drafters: Vec<Box<dyn Drafter + 'a>>,
}

impl<'a> Speculator<'a> {
    pub fn new(model: Option<Rc<DraftModel<'a>>>) -> Self {
        let mut drafters: Vec<Box<dyn Drafter>> = vec![Box::new(NgramDrafter::default())];
        drafters.extend(model.map(|model| Box::new(ModelDrafter::new(model)) as Box<dyn Drafter>));
        Self { drafters }
    }

    /// The last token of `window` has just been drawn.
    pub fn observe(&mut self, window: &[TokenId]) {
        self.drafters.iter_mut().for_each(|drafter| drafter.observe(window));
    }

    /// The tokens after `window` that are worth evaluating.
    pub fn draft_tokens(&mut self, window: &[TokenId], offer: Offer) -> Vec<TokenId> {
        let (mut tokens, mut to_beat) = (Vec::new(), WORTHWHILE);
        for drafter in &mut self.drafters {
            let draft = drafter.draft(window, offer, to_beat);
            let (count, speed) = offer.best(draft.iter().map(|&(_, odds)| odds), 0.0);
            if speed > to_beat {
                (tokens, to_beat) = (draft[..count].iter().map(|&(id, _)| id).collect(), speed);
            }
        }
        tokens
    }
}

#[cfg(test)]
mod tests {
    use super::super::costs::BatchCosts;
    use super::*;

    /// How many tokens were drafted before each token of `text`, written after `window`.
    fn drafted(
        mut window: Vec<TokenId>,
        text: impl Iterator<Item = TokenId>,
        cost: f32,
    ) -> Vec<usize> {
        let (mut speculator, costs) = (Speculator::new(None), BatchCosts::linear(cost));
        let offer = Offer { costs: &costs, batch: 1, most: 24, is_timed: false };
        let step = |token| {
            let count = speculator.draft_tokens(&window, offer).len();
            window.push(token);
            speculator.observe(&window);
            count
        };
        text.map(step).collect()
    }

    #[test]
    fn copying_earns_long_drafts_unless_a_batch_saves_nothing() {
        let counts = drafted((0..200).collect(), 0..100, 0.15);
        assert_eq!((counts[1], counts[99]), (0, 24));
        assert_eq!(drafted((0..200).collect(), 0..100, 1.0), [0; 100]);
    }

    #[test]
    fn drafting_takes_up_again_right_after_an_edit() {
        let counts = drafted((0..200).collect(), (0..50).chain([999]).chain(51..60), 0.35);
        assert!(counts[51] == 0 && counts[52] > 0, "{counts:?}");
    }

    #[test]
    fn matches_that_keep_failing_earn_shorter_drafts() {
        // The same six tokens come back, each time followed by a new one.
        let text = (0..30).flat_map(|round| [1, 2, 3, 4, 5, 6, 100 + round]);
        let before_new: Vec<_> =
            drafted(Vec::new(), text, 0.35).into_iter().skip(6).step_by(7).collect();
        assert!(before_new[29] <= 1 && before_new.iter().any(|&count| count > 1), "{before_new:?}");
    }
}
