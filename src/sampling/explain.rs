//! What the chain would do with the next token, without drawing it.

use super::field::{EditedLogits, TokenLogit};
use super::filters::{self, Trace};
use super::{Candidate, Mask, SampleError, Sampler, Stage, TokenId};

/// A token with this chance of being drawn is listed, however unlikely the model finds it.
const STRONG: f64 = 0.05;

impl Sampler {
    /// The model's `count` likeliest tokens in order, then any other that is likely to be drawn.
    /// The chances are exactly those of `sample`, XTC's coin and a grammar's second draw included.
    pub fn explain(
        &mut self,
        logits: &[f32],
        mask: Option<&mut dyn Mask>,
        count: usize,
    ) -> Result<Vec<Candidate>, SampleError> {
        let mut model = EditedLogits::new(logits, &mut self.scratch)
            .finish()
            .map_err(|_| SampleError::BrokenLogits)?;
        let (top, mass) = (model.top, model.rough_mass(1.0));
        model.likeliest(count, &mut self.pool);
        let mut trace = Trace(self.pool.iter().map(|&entry| (entry, None)).collect());

        let mut chances = Vec::new();
        self.narrow(logits, &mut trace)?;
        self.add_chances(1.0, &mut chances, &mut trace);
        if let Some(mask) = mask {
            let refusals = chances.extract_if(.., |&mut (id, _)| !mask.allows(id));
            let refused: f64 = refusals.map(|(_, chance)| chance).sum();
            if refused > 0.0 {
                self.narrow_masked(logits, mask, &mut trace)?;
                self.add_chances(refused, &mut chances, &mut trace);
            }
            for (_, cut) in trace.0.iter_mut().filter(|(entry, _)| !mask.allows(entry.id)) {
                *cut = Some(Stage::Grammar);
            }
        }

        let candidate = |id: TokenId, cut| Candidate {
            id,
            model_p: (TokenLogit { logit: logits[id as usize], id }.weight(top, 1.0) / mass) as f32,
            sampled_p: 0.0,
            cut,
        };
        let mut candidates: Vec<_> =
            trace.0.iter().map(|&(entry, cut)| candidate(entry.id, cut)).collect();
        candidates.sort_unstable_by_key(|candidate| candidate.id);
        let listed = candidates.len();
        chances.sort_by_key(|&(id, _)| id);
        for ways in chances.chunk_by(|a, b| a.0 == b.0) {
            let (id, chance) = (ways[0].0, ways.iter().map(|way| way.1).sum::<f64>());
            let survivor = || Candidate { sampled_p: chance as f32, ..candidate(id, None) };
            match candidates[..listed].binary_search_by_key(&id, |candidate| candidate.id) {
                Ok(index) => candidates[index] = survivor(),
                Err(_) if chance >= STRONG => candidates.push(survivor()),
                Err(_) => {}
            }
        }
        let entry = |id: TokenId| TokenLogit { logit: logits[id as usize] + 0.0, id };
        candidates.sort_unstable_by(|a, b| entry(a.id).rank(&entry(b.id)));
        Ok(candidates)
    }

    /// Adds the pool's chances for each side of XTC's coin, scaled by `share`.
    fn add_chances(&mut self, share: f64, chances: &mut Vec<(TokenId, f64)>, trace: &mut Trace) {
        let xtc_chance = filters::xtc_chance(&self.settings);
        let mut narrowed = (xtc_chance > 0.0).then(|| self.pool.clone());
        for (acts, side) in [(false, 1.0 - xtc_chance), (true, xtc_chance)] {
            if side == 0.0 {
                continue;
            }
            if let Some(narrowed) = narrowed.take_if(|_| acts) {
                self.pool.clone_from(&narrowed);
            }
            self.weigh(acts, trace);
            let weighed = self.pool.iter().zip(&self.chances);
            chances.extend(weighed.map(|(entry, chance)| (entry.id, chance * side * share)));
        }
    }
}
