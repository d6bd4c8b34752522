//! Logits in, token out.

mod error;
mod explain;
mod facts;
mod field;
mod filters;
mod history;
mod inspect;
mod kernel;
mod key;
mod looping;
mod order;
mod overrides;
mod param;
mod penalties;
mod presets;
mod reordered;
mod sampler;
mod settings;
mod stored;

use serde::{Deserialize, Serialize};

pub use error::SampleError;
pub use facts::VocabFacts;
pub use inspect::{inspect, inspect_top};
pub use key::Key;
pub use looping::{LOOP_SPAN, is_looping, loop_prevention, loop_remedy};
pub use order::Order;
pub use overrides::Overrides;
pub use param::{Group, Param, Spec};
pub use presets::Presets;
pub use sampler::{Mask, Sampler};
pub use settings::{Change, Settings};

pub type TokenId = u32;

/// How many of the likeliest tokens are recorded at each position.
pub const ALTERNATIVES: usize = 5;

/// How many of them another program may ask for, as in OpenAI's API.
pub const TOP_ODDS: usize = 20;

/// The furthest that a penalty can look back, in tokens.
pub const HISTORY_CAPACITY: usize = 32_768;

/// A token and the model's probability for it, before any sampler.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Odds {
    pub id: TokenId,
    pub p: f32,
}

/// A refused name or value: one line with the cause and what is accepted.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct SettingError(String);

/// What the chain does to one possible next token.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Candidate {
    pub id: TokenId,
    /// The model's probability, before any sampler.
    pub model_p: f32,
    /// The chance that it is drawn.
    pub sampled_p: f32,
    /// What removed it, if it cannot be drawn.
    pub cut: Option<Stage>,
}

/// A step of the chain that can remove a token.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Banned,
    Grammar,
    TopNSigma,
    TopK,
    Typical,
    TopP,
    MinP,
    Xtc,
    Temperature,
    Mirostat,
}

impl Stage {
    pub fn name(self) -> &'static str {
        match self {
            Self::Banned => "banned",
            Self::Grammar => "grammar",
            Self::TopNSigma => Param::TopNSigma.name(),
            Self::TopK => Param::TopK.name(),
            Self::Typical => Param::Typical.name(),
            Self::TopP => Param::TopP.name(),
            Self::MinP => Param::MinP.name(),
            Self::Xtc => "xtc",
            Self::Temperature => Param::Temperature.name(),
            Self::Mirostat => Param::Mirostat.name(),
        }
    }
}

impl std::fmt::Display for Stage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(self.name())
    }
}
