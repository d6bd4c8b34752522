//! The chain from logits to a token, and the state that it carries from one token to the next.

use std::sync::Arc;

use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::field::{EditedLogits, Scratch, TokenLogit};
use super::filters::{self, Trace};
use super::order::Step;
use super::penalties::Penalties;
use super::reordered::{Reordered, Run};
use super::{Param, SampleError, Settings, Stage, TokenId, VocabFacts};

/// A grammar: which tokens may come next.
pub trait Mask {
    fn allows(&mut self, token: TokenId) -> bool;
    /// Sets the logit of every refused token to minus infinity. It may be slow.
    fn apply(&mut self, logits: &mut [f32]);
}

pub struct Sampler {
    pub(super) settings: Settings,
    reordered: Option<Reordered>,
    penalties: Penalties,
    rng: Xoshiro256PlusPlus,
    /// How far Mirostat has moved its limit from twice the target, so that it follows a new target.
    mirostat_drift: f64,
    pub(super) scratch: Scratch,
    pub(super) pool: Vec<TokenLogit>,
    pub(super) chances: Vec<f64>,
    masked: Vec<f32>,
}

impl Sampler {
    pub fn new(facts: Arc<VocabFacts>, settings: Settings, seed: u64) -> Self {
        let mut sampler = Self {
            settings: Settings::default(),
            reordered: None,
            rng: Xoshiro256PlusPlus::seed_from_u64(seed),
            mirostat_drift: 0.0,
            scratch: Scratch::default(),
            pool: Vec::with_capacity(facts.size()),
            chances: Vec::with_capacity(facts.size()),
            masked: Vec::new(),
            penalties: Penalties::new(facts),
        };
        sampler.set_settings(settings);
        sampler
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The history, the random stream and Mirostat's state carry on.
    pub fn set_settings(&mut self, settings: Settings) {
        self.penalties.history.set_window(settings.get(Param::RepeatLastN) as usize);
        self.reordered = Reordered::new(&settings);
        self.settings = settings;
    }

    /// Takes the tokens oldest first, and keeps the last [`HISTORY_CAPACITY`](super::HISTORY_CAPACITY).
    pub fn set_history(&mut self, tokens: &[TokenId]) {
        self.penalties.history.replace(tokens);
    }

    /// Adds a token to the history. `sample` does not.
    pub fn accept(&mut self, token: TokenId) {
        self.penalties.history.push(token);
    }

    pub fn set_banned(&mut self, tokens: Vec<TokenId>) {
        self.penalties.banned = tokens;
    }

    /// Where the random stream stands.
    pub fn rng(&self) -> &Xoshiro256PlusPlus {
        &self.rng
    }

    /// Draws freely, and masks the vocabulary and draws again only if the grammar refuses.
    pub fn sample(
        &mut self,
        logits: &[f32],
        mask: Option<&mut dyn Mask>,
    ) -> Result<TokenId, SampleError> {
        self.narrow(logits, &mut Trace::default())?;
        let mut drawn = self.draw();
        if let Some(mask) = mask
            && !mask.allows(self.pool[drawn].id)
        {
            self.narrow_masked(logits, mask, &mut Trace::default())?;
            drawn = self.draw();
        }
        if self.surprise_limit().is_some() {
            let excess = -self.chances[drawn].log2() - self.settings.get(Param::MirostatTarget);
            self.mirostat_drift -= self.settings.get(Param::MirostatRate) * excess;
        }
        Ok(self.pool[drawn].id)
    }

    /// Fills the pool with what survives the stages before XTC.
    pub(super) fn narrow(&mut self, logits: &[f32], trace: &mut Trace) -> Result<(), SampleError> {
        let surprise_limit = self.surprise_limit();
        let mut edited = EditedLogits::new(logits, &mut self.scratch);
        self.penalties.bias(&self.settings, &mut edited);
        let usual = [Step::Penalties, Step::Dry];
        for &step in self.reordered.as_ref().map_or(&usual[..], |chain| &chain.leading) {
            self.penalties.apply(step, &self.settings, &mut edited);
        }
        let mut field = edited.finish().map_err(|error| {
            if logits.iter().any(|logit| logit.is_finite()) {
                error
            } else {
                SampleError::BrokenLogits
            }
        })?;
        for (entry, cut) in &mut trace.0 {
            (*entry, *cut) = (field.entry(entry.id), None);
        }
        trace.note(Stage::Banned, |entry| entry.logit.is_finite());
        let Self { pool, settings, penalties, .. } = self;
        match &self.reordered {
            None => filters::narrow(&mut field, settings, surprise_limit, pool, trace),
            Some(chain) => chain.narrow(&mut field, Run { pool, settings, penalties, trace }),
        }
        Ok(())
    }

    /// Runs the rest of the chain on the pool, and fills `chances` for what is left of it.
    pub(super) fn weigh(&mut self, xtc_acts: bool, trace: &mut Trace) {
        let Self { pool, settings, penalties, .. } = self;
        if xtc_acts {
            filters::xtc(pool, settings);
            trace.note_pool(Stage::Xtc, pool);
        }
        let temperature = match &self.reordered {
            None => filters::temperature(pool, settings),
            Some(chain) => {
                chain.finish(Run { pool, settings, penalties, trace });
                1.0
            }
        };
        filters::weigh(pool, temperature, &mut self.chances);
    }

    /// Call it after `narrow` has accepted the same logits, so that a failure is the grammar's.
    pub(super) fn narrow_masked(
        &mut self,
        logits: &[f32],
        mask: &mut dyn Mask,
        trace: &mut Trace,
    ) -> Result<(), SampleError> {
        let mut masked = std::mem::take(&mut self.masked);
        logits.clone_into(&mut masked);
        mask.apply(&mut masked);
        let narrowed = self.narrow(&masked, trace);
        self.masked = masked;
        narrowed.map_err(|_| SampleError::GrammarStuck)
    }

    /// `None` unless Mirostat is choosing the tokens.
    fn surprise_limit(&self) -> Option<f64> {
        let on = self.settings.has_effect(Param::MirostatTarget)
            && self.settings.get(Param::Temperature) > 0.0;
        on.then(|| 2.0 * self.settings.get(Param::MirostatTarget) + self.mirostat_drift)
    }

    /// Returns an index into the pool. How many random numbers it takes never depends on the logits.
    fn draw(&mut self) -> usize {
        let xtc_chance = filters::xtc_chance(&self.settings);
        let xtc_acts = xtc_chance > 0.0 && self.uniform() < xtc_chance;
        self.weigh(xtc_acts, &mut Trace::default());
        let (point, mut passed, mut drawn) = (self.uniform(), 0.0, 0);
        for (index, &chance) in self.chances.iter().enumerate().filter(|(_, chance)| **chance > 0.0)
        {
            (drawn, passed) = (index, passed + chance);
            if point < passed {
                break;
            }
        }
        drawn
    }

    /// From 0 up to 1. Converted here, so that no update of `rand` changes what a seed gives.
    fn uniform(&mut self) -> f64 {
        (self.rng.next_u64() >> 11) as f64 / (1u64 << 53) as f64
    }
}
