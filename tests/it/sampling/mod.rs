//! The sampler against a plain reference and against llama.cpp, and its settings.

mod behaviour;
mod docs;
mod equivalence;
mod explain;
mod llama_cpp;
mod order;
mod reference;
mod settings;

use std::collections::BTreeMap;
use std::sync::Arc;

use nkeep::sampling::{Mask, Overrides, Sampler, Settings, TokenId, VocabFacts};
use rand::RngExt;
use rand_xoshiro::Xoshiro256PlusPlus as Rng;

const NO_FILTERS: &str = "temp=1 top-k=0 top-p=1 min-p=0";

/// From `name=value` pairs between spaces.
fn layer(pairs: &str) -> Overrides {
    let mut layer = Overrides::default();
    for (name, value) in pairs.split(' ').filter_map(|pair| pair.split_once('=')) {
        layer.set(name, value).expect("a valid setting");
    }
    layer
}

/// These settings, with every other stage off.
fn only(pairs: &str) -> Settings {
    Settings::layered([&layer(NO_FILTERS), &layer(pairs)])
}

/// Over a vocabulary of plain words.
fn sampler(size: usize, settings: Settings, seed: u64) -> Sampler {
    let facts = VocabFacts::new(std::iter::repeat_n((&b"word"[..], false), size));
    Sampler::new(Arc::new(facts), settings, seed)
}

/// Roughly normal, with about the spread of a real model's.
fn random_logits(size: usize, rng: &mut Rng) -> Vec<f32> {
    (0..size).map(|_| (0..3).map(|_| rng.random_range(-3.0..3.0)).sum()).collect()
}

/// The chance of each token that can be drawn.
fn survivors(sampler: &mut Sampler, logits: &[f32]) -> BTreeMap<TokenId, f32> {
    let candidates = sampler.explain(logits, None, logits.len()).expect("sound logits");
    candidates.iter().filter(|c| c.cut.is_none()).map(|c| (c.id, c.sampled_p)).collect()
}

/// A grammar that allows these tokens, and counts its slow calls.
struct Allowed {
    tokens: Vec<TokenId>,
    applied: usize,
}

impl Allowed {
    fn new(tokens: impl IntoIterator<Item = TokenId>) -> Self {
        Self { tokens: tokens.into_iter().collect(), applied: 0 }
    }
}

impl Mask for Allowed {
    fn allows(&mut self, token: TokenId) -> bool {
        self.tokens.contains(&token)
    }

    fn apply(&mut self, logits: &mut [f32]) {
        self.applied += 1;
        for (_, logit) in (0..).zip(logits).filter(|(token, _)| !self.tokens.contains(token)) {
            *logit = f32::NEG_INFINITY;
        }
    }
}
