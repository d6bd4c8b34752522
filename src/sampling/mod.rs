//! Logits in, token out.

use serde::{Deserialize, Serialize};

pub type TokenId = u32;

/// How many of the likeliest tokens are recorded at each position.
pub const ALTERNATIVES: usize = 5;

/// A token and the model's probability for it, before any sampler.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Odds {
    pub id: TokenId,
    pub p: f32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Settings {}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Overrides {}

#[derive(Clone, Debug, PartialEq)]
pub struct Candidate {}
