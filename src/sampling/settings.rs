//! A complete set of sampling settings.

use std::collections::BTreeMap;
use std::fmt;

use super::order::Step;
use super::overrides::format_bias;
use super::{Key, Order, Overrides, Param, SettingError, TokenId};

const DRY_BREAKERS: [&str; 4] = ["\n", ":", "\"", "*"];

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    values: [f64; Param::COUNT],
    /// `None` draws a new one for each reply.
    pub seed: Option<u64>,
    pub stop: Vec<String>,
    /// Added to the token's logit; minus infinity bans it.
    pub logit_bias: BTreeMap<TokenId, f32>,
    pub dry_breakers: Vec<String>,
    pub samplers: Order,
}

/// One setting that differs, formatted for display.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    pub key: Key,
    pub from: String,
    pub to: String,
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} → {}", self.key.name(), self.from, self.to)
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            values: Param::ALL.map(|param| param.spec().default),
            seed: None,
            stop: Vec::new(),
            logit_bias: BTreeMap::new(),
            dry_breakers: DRY_BREAKERS.map(String::from).into(),
            samplers: Order::default(),
        }
    }
}

impl Settings {
    /// The built-in values under these layers, lowest first.
    pub fn layered<'a>(layers: impl IntoIterator<Item = &'a Overrides>) -> Self {
        layers.into_iter().fold(Self::default(), Self::with)
    }

    /// These settings under one more layer.
    pub fn with(mut self, layer: &Overrides) -> Self {
        for (&param, &value) in &layer.values {
            self.values[param as usize] = value;
        }
        Self {
            values: self.values,
            seed: layer.seed.unwrap_or(self.seed),
            stop: layer.stop.clone().unwrap_or(self.stop),
            logit_bias: layer.logit_bias.clone().unwrap_or(self.logit_bias),
            dry_breakers: layer.dry_breakers.clone().unwrap_or(self.dry_breakers),
            samplers: layer.samplers.unwrap_or(self.samplers),
        }
    }

    pub fn get(&self, param: Param) -> f64 {
        self.values[param as usize]
    }

    /// Any setting's value for display, on one line.
    pub fn format(&self, key: Key) -> String {
        let quoted = |texts: &[String]| texts.iter().map(|text| format!("{text:?}")).collect();
        let items: Vec<String> = match key {
            Key::Param(param) => return param.format(self.get(param)),
            Key::Seed => return self.seed.map_or("random".into(), |seed| seed.to_string()),
            Key::Samplers => return self.samplers.to_string(),
            Key::Stop => quoted(&self.stop),
            Key::LogitBias => self.logit_bias.iter().map(format_bias).collect(),
            Key::DryBreaker => quoted(&self.dry_breakers),
        };
        if items.is_empty() { "none".into() } else { items.join(" ") }
    }

    /// What differs from `before`, in the table's order.
    pub fn changes_from(&self, before: &Self) -> Vec<Change> {
        Key::all()
            .map(|key| Change { key, from: before.format(key), to: self.format(key) })
            .filter(|change| change.from != change.to)
            .collect()
    }

    /// A layer that gives these settings over any others.
    pub fn to_overrides(&self) -> Overrides {
        Overrides {
            values: Param::ALL.into_iter().zip(self.values).collect(),
            seed: Some(self.seed),
            stop: Some(self.stop.clone()),
            logit_bias: Some(self.logit_bias.clone()),
            dry_breakers: Some(self.dry_breakers.clone()),
            samplers: Some(self.samplers),
        }
    }

    /// The smallest layer that turns `base` into these settings.
    pub fn overrides_from(&self, base: &Self) -> Overrides {
        let mut layer = self.to_overrides();
        for key in Key::all().filter(|&key| self.format(key) == base.format(key)) {
            layer.unset_key(key);
        }
        layer
    }

    /// False if another setting makes this one idle, as Mirostat does top-k.
    pub fn has_effect(&self, param: Param) -> bool {
        let on = |param: Param| !param.is_off(self.get(param));
        match param {
            Param::Mirostat => true,
            Param::MirostatTarget | Param::MirostatRate => on(Param::Mirostat),
            _ if on(Param::Mirostat) => param == Param::Temperature,
            _ if Step::of(param).is_some_and(|step| !self.samplers.contains(step)) => false,
            Param::RepeatLastN => {
                [Param::RepeatPenalty, Param::FrequencyPenalty, Param::PresencePenalty]
                    .into_iter()
                    .any(on)
            }
            Param::DryBase | Param::DryAllowedLength | Param::DryLastN => on(Param::DryMultiplier),
            Param::XtcThreshold => on(Param::XtcProbability),
            Param::DynatempExponent => on(Param::DynatempRange),
            _ => true,
        }
    }

    /// Its value, or the one that does nothing if it is idle.
    pub(super) fn effective(&self, param: Param) -> f64 {
        match param {
            _ if self.has_effect(param) => self.get(param),
            Param::Temperature => 1.0,
            _ => param.spec().off.unwrap_or(param.spec().default),
        }
    }

    /// Refuses a logit bias on a token that the model does not have.
    pub fn check_vocabulary(&self, n_vocab: usize) -> Result<(), SettingError> {
        match self.logit_bias.keys().find(|&&token| token as usize >= n_vocab) {
            Some(token) => Err(SettingError(format!(
                "logit-bias names token {token}, but this model's ids go from 0 to {}; \
                 set logit-bias to none to clear it",
                n_vocab.saturating_sub(1)
            ))),
            None => Ok(()),
        }
    }
}
