//! Which samplers run and in what order, as llama.cpp's `--samplers` spells it.

use std::fmt;

use super::{Param, SettingError};

/// In the usual order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    Penalties,
    Dry,
    TopNSigma,
    TopK,
    Typical,
    TopP,
    MinP,
    Xtc,
    Temperature,
}

/// Each with its letter in `--sampling-seq`, and its names, the usual one first.
const STEPS: [(Step, char, &[&str]); 9] = [
    (Step::Penalties, 'e', &["penalties"]),
    (Step::Dry, 'd', &["dry"]),
    (Step::TopNSigma, 's', &["top_n_sigma"]),
    (Step::TopK, 'k', &["top_k"]),
    (Step::Typical, 'y', &["typ_p", "typ", "typical", "typical_p"]),
    (Step::TopP, 'p', &["top_p", "nucleus"]),
    (Step::MinP, 'm', &["min_p"]),
    (Step::Xtc, 'x', &["xtc"]),
    (Step::Temperature, 't', &["temperature", "temp"]),
];

impl Step {
    fn name(self) -> &'static str {
        STEPS[self as usize].2[0]
    }

    /// The step that a parameter sets. Mirostat takes the place of them all.
    pub(super) fn of(param: Param) -> Option<Self> {
        use Param::*;
        Some(match param {
            RepeatPenalty | RepeatLastN | FrequencyPenalty | PresencePenalty => Self::Penalties,
            DryMultiplier | DryBase | DryAllowedLength | DryLastN => Self::Dry,
            TopNSigma => Self::TopNSigma,
            TopK => Self::TopK,
            Typical => Self::Typical,
            TopP => Self::TopP,
            MinP => Self::MinP,
            XtcProbability | XtcThreshold => Self::Xtc,
            Temperature | DynatempRange | DynatempExponent => Self::Temperature,
            Mirostat | MirostatTarget | MirostatRate => return None,
        })
    }
}

/// Each step at most once. One that is left out does not run, whatever its parameters say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Order([Option<Step>; STEPS.len()]);

impl Default for Order {
    fn default() -> Self {
        Self(STEPS.map(|(step, ..)| Some(step)))
    }
}

impl Order {
    /// Reads names between semicolons or commas, such as `top_k;temperature`, or `none`.
    pub fn from_names(text: &str) -> Result<Self, SettingError> {
        let plain = |name: &str| name.to_lowercase().replace(['_', '-'], "");
        let names = text.split([';', ',']).map(str::trim);
        Self::of(names.filter(|name| !matches!(*name, "" | "none")).map(|typed| {
            let is_typed = |name: &&str| plain(name) == plain(typed);
            let found = STEPS.iter().find(|(_, _, names)| names.iter().any(is_typed));
            found.map(|&(step, ..)| step).ok_or_else(|| {
                let known = Self::default().names().join(", ");
                SettingError(format!("the sampler {typed:?} is unsupported; choose from {known}"))
            })
        }))
    }

    /// Reads a letter for each step, such as `kpt`.
    pub fn from_letters(text: &str) -> Result<Self, SettingError> {
        Self::of(text.trim().chars().map(|typed| {
            let found = STEPS.iter().find(|&&(_, letter, _)| letter == typed);
            found.map(|&(step, ..)| step).ok_or_else(|| {
                let known = String::from_iter(STEPS.map(|(_, letter, _)| letter));
                SettingError(format!("the sampler {typed:?} is unsupported; choose from {known}"))
            })
        }))
    }

    fn of(steps: impl Iterator<Item = Result<Step, SettingError>>) -> Result<Self, SettingError> {
        let mut order = Self([None; STEPS.len()]);
        for (index, step) in steps.enumerate() {
            let step = step?;
            if order.contains(step) {
                let name = step.name();
                return Err(SettingError(format!("the sampler {name} is named twice; remove one")));
            }
            order.0[index] = Some(step);
        }
        Ok(order)
    }

    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }

    /// As llama.cpp names them.
    pub fn names(&self) -> Vec<&'static str> {
        self.steps().map(Step::name).collect()
    }

    pub(super) fn steps(&self) -> impl Iterator<Item = Step> {
        self.0.into_iter().flatten()
    }

    pub(super) fn contains(&self, step: Step) -> bool {
        self.0.contains(&Some(step))
    }
}

impl fmt::Display for Order {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = self.names();
        f.pad(&if names.is_empty() { "none".into() } else { names.join(";") })
    }
}
