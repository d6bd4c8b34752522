//! The name of every sampling setting: the table's numbers, and the few that are not numbers.

use super::{Param, SettingError};
use crate::names::{nearest_above, normal_key};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    Param(Param),
    Seed,
    Stop,
    LogitBias,
    DryBreaker,
    Samplers,
}

impl Key {
    pub fn all() -> impl Iterator<Item = Self> {
        let others = [Self::Seed, Self::Stop, Self::LogitBias, Self::DryBreaker, Self::Samplers];
        Param::ALL.into_iter().map(Self::Param).chain(others)
    }

    /// The flag without its dashes.
    pub fn name(self) -> &'static str {
        match self {
            Self::Param(param) => param.name(),
            Self::Seed => "seed",
            Self::Stop => "stop",
            Self::LogitBias => "logit-bias",
            Self::DryBreaker => "dry-sequence-breaker",
            Self::Samplers => "samplers",
        }
    }

    pub fn aliases(self) -> &'static [&'static str] {
        match self {
            Self::Param(param) => param.spec().aliases,
            _ => &[],
        }
    }

    pub fn help(self) -> &'static str {
        match self {
            Self::Param(param) => param.spec().help,
            Self::Seed => "Makes replies repeatable; -1 or random draws a new one each time",
            Self::Stop => "End the reply at this text; repeatable, and empty clears the list",
            Self::LogitBias => "ID+BIAS or ID-BIAS shifts a token, ID-inf bans it; none clears",
            Self::DryBreaker => "Text that ends a repeat for DRY; repeatable, and none clears",
            Self::Samplers => "The samplers that run, in order, such as top_k;top_p;temperature",
        }
    }

    /// Whether setting it again adds to a list.
    pub fn is_list(self) -> bool {
        matches!(self, Self::Stop | Self::LogitBias | Self::DryBreaker)
    }

    /// Takes a name or alias in either case, with dashes or underscores.
    pub fn from_name(name: &str) -> Result<Self, SettingError> {
        // Opening a session looks up every stored setting.
        if let Some(key) = Self::all().find(|key| key.name() == name) {
            return Ok(key);
        }
        let wanted = normal_key(name);
        let spellings = Self::all().flat_map(|key| {
            key.aliases().iter().copied().chain([key.name()]).map(move |text| (text, (text, key)))
        });
        let advice = match nearest_above(0.75, &wanted, spellings) {
            Some((text, key)) if text == wanted => return Ok(key),
            Some((_, key)) => format!("did you mean {}?", key.name()),
            None => format!(
                "choose from {}",
                Self::all().map(Self::name).collect::<Vec<_>>().join(", ")
            ),
        };
        Err(SettingError(format!("unknown sampling setting {name:?}; {advice}")))
    }
}
