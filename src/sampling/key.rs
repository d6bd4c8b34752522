//! The name of every sampling setting: the table's numbers, and the few that are not numbers.

use super::{Param, SettingError};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    Param(Param),
    Seed,
    Stop,
    LogitBias,
    DryBreaker,
}

impl Key {
    pub fn all() -> impl Iterator<Item = Self> {
        let others = [Self::Seed, Self::Stop, Self::LogitBias, Self::DryBreaker];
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
        let wanted = name.trim().trim_start_matches('-').to_lowercase().replace('_', "-");
        let spellings = Self::all().flat_map(|key| {
            key.aliases().iter().copied().chain([key.name()]).map(move |text| (text, key))
        });
        let nearest = spellings
            .map(|(text, key)| (strsim::jaro_winkler(text, &wanted), text, key))
            .max_by(|a, b| a.0.total_cmp(&b.0));
        let advice = match nearest {
            Some((_, text, key)) if text == wanted => return Ok(key),
            Some((likeness, _, key)) if likeness > 0.75 => format!("did you mean {}?", key.name()),
            _ => format!(
                "choose from {}",
                Self::all().map(Self::name).collect::<Vec<_>>().join(", ")
            ),
        };
        Err(SettingError(format!("unknown sampling setting {name:?}; {advice}")))
    }
}
