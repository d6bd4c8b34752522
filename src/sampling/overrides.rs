//! One sparse layer of settings.

use std::collections::BTreeMap;

use super::{Key, Order, Param, SettingError, TokenId};

/// Only valid values get in. A list in one layer replaces the list of the layers below.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Overrides {
    pub(super) values: BTreeMap<Param, f64>,
    /// `Some(None)` asks for a random seed over a lower layer's fixed one.
    pub(super) seed: Option<Option<u64>>,
    pub(super) stop: Option<Vec<String>>,
    pub(super) logit_bias: Option<BTreeMap<TokenId, f32>>,
    pub(super) dry_breakers: Option<Vec<String>>,
    pub(super) samplers: Option<Order>,
}

/// What follows `general.sampling.` in a GGUF's keys.
const MODEL_KEYS: [(&str, Param); 11] = [
    ("temp", Param::Temperature),
    ("top_k", Param::TopK),
    ("top_p", Param::TopP),
    ("min_p", Param::MinP),
    ("xtc_probability", Param::XtcProbability),
    ("xtc_threshold", Param::XtcThreshold),
    ("penalty_last_n", Param::RepeatLastN),
    ("penalty_repeat", Param::RepeatPenalty),
    ("mirostat", Param::Mirostat),
    ("mirostat_tau", Param::MirostatTarget),
    ("mirostat_eta", Param::MirostatRate),
];

impl Overrides {
    /// What the model recommends. `lookup` gets a whole metadata key; invalid values are left out.
    pub fn from_model(lookup: impl Fn(&str) -> Option<String>) -> Self {
        let values = MODEL_KEYS.into_iter().filter_map(|(key, param)| {
            let value: f64 = lookup(&format!("general.sampling.{key}"))?.trim().parse().ok()?;
            Some((param, param.validate(value).ok()?))
        });
        let samplers = lookup("general.sampling.sequence").filter(|names| !names.is_empty());
        let samplers = samplers.and_then(|names| Order::from_names(&names).ok());
        Self { values: values.collect(), samplers, ..Self::default() }
    }

    /// Sets a value, or adds to a list, from text as typed. An error changes nothing.
    pub fn set(&mut self, name: &str, text: &str) -> Result<(), SettingError> {
        self.set_key(Key::from_name(name)?, text)
    }

    pub fn set_key(&mut self, key: Key, text: &str) -> Result<(), SettingError> {
        match key {
            Key::Param(param) => self.set_value(param, param.parse(text)?)?,
            Key::Seed => self.set_seed(parse_seed(text)?),
            // "none" is a fair stop string.
            Key::Stop if text.is_empty() => self.stop = Some(Vec::new()),
            Key::Stop => add_once(&mut self.stop, text),
            Key::LogitBias if matches!(text, "" | "none") => {
                self.logit_bias = Some(BTreeMap::new())
            }
            Key::LogitBias => {
                let (token, bias) = parse_bias(text)?;
                self.logit_bias.get_or_insert_default().insert(token, bias);
            }
            Key::DryBreaker if matches!(text, "" | "none") => self.dry_breakers = Some(Vec::new()),
            Key::DryBreaker => add_once(&mut self.dry_breakers, text),
            Key::Samplers => self.set_samplers(Order::from_names(text)?),
        }
        Ok(())
    }

    pub fn set_value(&mut self, param: Param, value: f64) -> Result<(), SettingError> {
        self.values.insert(param, param.validate(value)?);
        Ok(())
    }

    /// `None` draws a new seed for each reply.
    pub fn set_seed(&mut self, seed: Option<u64>) {
        self.seed = Some(seed);
    }

    pub fn set_samplers(&mut self, order: Order) {
        self.samplers = Some(order);
    }

    pub fn get(&self, param: Param) -> Option<f64> {
        self.values.get(&param).copied()
    }

    /// Lets the lower layers decide again.
    pub fn unset_key(&mut self, key: Key) {
        match key {
            Key::Param(param) => _ = self.values.remove(&param),
            Key::Seed => self.seed = None,
            Key::Stop => self.stop = None,
            Key::LogitBias => self.logit_bias = None,
            Key::DryBreaker => self.dry_breakers = None,
            Key::Samplers => self.samplers = None,
        }
    }

    /// Lays `above` over this layer.
    pub fn merge(&mut self, above: &Self) {
        self.values.extend(&above.values);
        self.seed = above.seed.or(self.seed);
        self.stop = above.stop.clone().or(self.stop.take());
        self.logit_bias = above.logit_bias.clone().or(self.logit_bias.take());
        self.dry_breakers = above.dry_breakers.clone().or(self.dry_breakers.take());
        self.samplers = above.samplers.or(self.samplers);
    }
}

fn add_once(list: &mut Option<Vec<String>>, text: &str) {
    let list = list.get_or_insert_default();
    if !list.iter().any(|item| item == text) {
        list.push(text.to_owned());
    }
}

fn parse_seed(text: &str) -> Result<Option<u64>, SettingError> {
    match text.trim().to_lowercase().as_str() {
        "-1" | "random" => Ok(None),
        number => number.parse().map(Some).map_err(|_| {
            SettingError(format!(
                "seed must be a whole number from 0 to {}, not {text:?} (-1 draws a new one)",
                u64::MAX
            ))
        }),
    }
}

fn parse_bias(text: &str) -> Result<(TokenId, f32), SettingError> {
    let parsed = || {
        let (token, bias) = text.split_at(text.find(['+', '-'])?);
        let bias: f32 = bias.trim().parse().ok()?;
        (bias.abs() <= 1e6 || bias == f32::NEG_INFINITY)
            .then_some((token.trim().parse().ok()?, bias))
    };
    parsed().ok_or_else(|| {
        SettingError(format!(
            "logit-bias must be a token id and a bias up to a million, such as 15043+1.5, \
             15043-2 or 15043-inf, not {text:?}"
        ))
    })
}

pub(super) fn format_bias((token, bias): (&TokenId, &f32)) -> String {
    format!("{token}{bias:+}")
}
