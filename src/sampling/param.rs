//! The one table of numeric parameters. Flags, config, panel and docs all derive from it.

use std::fmt;

use super::{HISTORY_CAPACITY, Key, SettingError};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Group {
    Basics,
    Penalties,
    Dry,
    Filters,
    Adaptive,
}

impl Group {
    pub fn title(self) -> &'static str {
        match self {
            Self::Basics => "Basics",
            Self::Penalties => "Penalties",
            Self::Dry => "DRY",
            Self::Filters => "More filters",
            Self::Adaptive => "Adaptive",
        }
    }
}

#[derive(Debug)]
pub struct Spec {
    /// The flag without its dashes.
    pub name: &'static str,
    pub aliases: &'static [&'static str],
    pub group: Group,
    pub default: f64,
    /// The value at which it does nothing.
    pub off: Option<f64>,
    /// The lowest and highest valid values.
    pub range: (f64, f64),
    /// The useful part of `range`.
    pub slider: (f64, f64),
    pub step: f64,
    pub integer: bool,
    pub help: &'static str,
}

macro_rules! table {
    ($($param:ident { $($field:tt)* })*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Param { $($param),* }

        impl Param {
            pub const COUNT: usize = [$(Self::$param),*].len();
            /// In the order of the panel.
            pub const ALL: [Self; Self::COUNT] = [$(Self::$param),*];
        }

        static SPECS: [Spec; Param::COUNT] = [$(Spec { $($field)* }),*];
    };
}

const LOOK_BACK: (f64, f64) = (0.0, HISTORY_CAPACITY as f64);
const SHARE: (f64, f64) = (0.0, 1.0);

table! {
    Temperature {
        name: "temperature", aliases: &["temp"], group: Group::Basics, default: 0.8, off: None,
        range: (0.0, 100.0), slider: (0.0, 2.0), step: 0.05, integer: false,
        help: "Higher is more varied; 0 always takes the likeliest token",
    }
    TopK {
        name: "top-k", aliases: &[], group: Group::Basics, default: 40.0, off: Some(0.0),
        range: (0.0, i32::MAX as f64), slider: (0.0, 200.0), step: 1.0, integer: true,
        help: "Keep only this many of the likeliest tokens",
    }
    TopP {
        name: "top-p", aliases: &[], group: Group::Basics, default: 0.95, off: Some(1.0),
        range: SHARE, slider: SHARE, step: 0.01, integer: false,
        help: "Keep the fewest tokens whose probabilities add up to this",
    }
    MinP {
        name: "min-p", aliases: &[], group: Group::Basics, default: 0.05, off: Some(0.0),
        range: SHARE, slider: (0.0, 0.5), step: 0.01, integer: false,
        help: "Drop tokens below this share of the top token's probability",
    }
    RepeatPenalty {
        name: "repeat-penalty", aliases: &[], group: Group::Penalties, default: 1.0, off: Some(1.0),
        range: (0.01, 10.0), slider: (1.0, 2.0), step: 0.01, integer: false,
        help: "Above 1, recent tokens are less likely to come again",
    }
    RepeatLastN {
        name: "repeat-last-n", aliases: &[], group: Group::Penalties, default: 64.0, off: Some(0.0),
        range: LOOK_BACK, slider: (0.0, 1024.0), step: 16.0, integer: true,
        help: "How many tokens the three penalties look back (-1: the most)",
    }
    FrequencyPenalty {
        name: "frequency-penalty", aliases: &[], group: Group::Penalties, default: 0.0,
        off: Some(0.0), range: (0.0, 10.0), slider: (0.0, 2.0), step: 0.05, integer: false,
        help: "Lower a token by this for each recent use",
    }
    PresencePenalty {
        name: "presence-penalty", aliases: &[], group: Group::Penalties, default: 0.0,
        off: Some(0.0), range: (0.0, 10.0), slider: (0.0, 2.0), step: 0.05, integer: false,
        help: "Lower a token by this if it was used recently",
    }
    DryMultiplier {
        name: "dry-multiplier", aliases: &[], group: Group::Dry, default: 0.0, off: Some(0.0),
        range: (0.0, 100.0), slider: (0.0, 2.0), step: 0.05, integer: false,
        help: "Penalise tokens that extend a repeated phrase; try 0.8",
    }
    DryBase {
        name: "dry-base", aliases: &[], group: Group::Dry, default: 1.75, off: None,
        range: (1.0, 100.0), slider: (1.0, 4.0), step: 0.05, integer: false,
        help: "How fast the DRY penalty grows with the repeat's length",
    }
    DryAllowedLength {
        name: "dry-allowed-length", aliases: &[], group: Group::Dry, default: 2.0, off: None,
        range: LOOK_BACK, slider: (1.0, 20.0), step: 1.0, integer: true,
        help: "The longest repeat, in tokens, that DRY lets pass",
    }
    DryLastN {
        name: "dry-penalty-last-n", aliases: &[], group: Group::Dry, default: 64.0, off: Some(0.0),
        range: LOOK_BACK, slider: (0.0, 4096.0), step: 64.0, integer: true,
        help: "How many tokens DRY looks back (-1: the most)",
    }
    TopNSigma {
        name: "top-nsigma", aliases: &["top-n-sigma"], group: Group::Filters, default: 0.0,
        off: Some(0.0), range: (0.0, 100.0), slider: (0.0, 4.0), step: 0.1, integer: false,
        help: "Keep tokens within this many standard deviations of the top logit",
    }
    Typical {
        name: "typical", aliases: &["typical-p"], group: Group::Filters, default: 1.0,
        off: Some(1.0), range: SHARE, slider: SHARE, step: 0.01, integer: false,
        help: "Keep this much probability, from the tokens of most average surprise",
    }
    XtcProbability {
        name: "xtc-probability", aliases: &[], group: Group::Filters, default: 0.0, off: Some(0.0),
        range: SHARE, slider: SHARE, step: 0.05, integer: false,
        help: "The chance of removing the most obvious choices",
    }
    XtcThreshold {
        name: "xtc-threshold", aliases: &[], group: Group::Filters, default: 0.1, off: None,
        range: SHARE, slider: (0.0, 0.5), step: 0.01, integer: false,
        help: "XTC removes tokens this likely or more, except the least of them",
    }
    DynatempRange {
        name: "dynatemp-range", aliases: &[], group: Group::Adaptive, default: 0.0, off: Some(0.0),
        range: (0.0, 100.0), slider: (0.0, 2.0), step: 0.05, integer: false,
        help: "Let temperature move this far: up when unsure, down when sure",
    }
    DynatempExponent {
        name: "dynatemp-exp", aliases: &[], group: Group::Adaptive, default: 1.0, off: None,
        range: (0.0, 100.0), slider: (0.0, 4.0), step: 0.1, integer: false,
        help: "Higher keeps dynamic temperature low until the model is very unsure",
    }
    Mirostat {
        name: "mirostat", aliases: &[], group: Group::Adaptive, default: 0.0, off: Some(0.0),
        range: (0.0, 2.0), slider: (0.0, 2.0), step: 2.0, integer: true,
        help: "2 holds surprise steady, in place of the penalties and filters",
    }
    MirostatTarget {
        name: "mirostat-ent", aliases: &["mirostat-tau"], group: Group::Adaptive, default: 5.0,
        off: None, range: (0.0, 100.0), slider: (0.0, 10.0), step: 0.1, integer: false,
        help: "The surprise that Mirostat aims for, in bits",
    }
    MirostatRate {
        name: "mirostat-lr", aliases: &["mirostat-eta"], group: Group::Adaptive, default: 0.1,
        off: None, range: SHARE, slider: SHARE, step: 0.01, integer: false,
        help: "How fast Mirostat corrects itself",
    }
}

impl Param {
    pub fn spec(self) -> &'static Spec {
        &SPECS[self as usize]
    }

    pub fn name(self) -> &'static str {
        self.spec().name
    }

    /// Takes the spellings that [`Key::from_name`] does.
    pub fn from_name(name: &str) -> Result<Self, SettingError> {
        match Key::from_name(name)? {
            Key::Param(param) => Ok(param),
            key => Err(SettingError(format!("{} is not a numeric setting", key.name()))),
        }
    }

    /// Reads a number, or `off`.
    pub fn parse(self, text: &str) -> Result<f64, SettingError> {
        let text = text.trim();
        match (text.parse(), self.spec().off) {
            (Ok(value), _) => self.accepted(value),
            (_, Some(off)) if text.eq_ignore_ascii_case("off") => Some(off),
            _ => None,
        }
        .ok_or_else(|| self.refusal(text))
    }

    /// Returns the value to store.
    pub fn validate(self, value: f64) -> Result<f64, SettingError> {
        self.accepted(value).ok_or_else(|| self.refusal(&value.to_string()))
    }

    fn accepted(self, value: f64) -> Option<f64> {
        let Spec { range: (low, high), integer, off, .. } = *self.spec();
        match self {
            // llama.cpp's spellings of "off", and of "as far as possible".
            Self::TopK | Self::TopNSigma if value == -1.0 => off,
            Self::RepeatLastN | Self::DryLastN if value == -1.0 => Some(high),
            Self::Mirostat if value == 1.0 => None,
            _ if integer && value.fract() != 0.0 => None,
            // `abs` turns -0 into 0.
            _ => (low..=high).contains(&value).then_some(value.abs()),
        }
    }

    fn refusal(self, text: &str) -> SettingError {
        let off = self.spec().off.map(|off| format!(" ({off} turns it off)")).unwrap_or_default();
        SettingError(format!("{self} must be {}, not {text:?}{off}", self.valid_values()))
    }

    /// Such as `a number from 0 to 1`.
    pub fn valid_values(self) -> String {
        let Spec { range: (low, high), integer, .. } = *self.spec();
        match self {
            Self::Mirostat => format!("{low} or {high}"),
            _ if integer => format!("a whole number from {low} to {high}"),
            _ => format!("a number from {low} to {high}"),
        }
    }

    /// Two decimals, or as many as the value needs.
    pub fn format(self, value: f64) -> String {
        let short = format!("{value:.2}");
        if !self.spec().integer && short.parse() == Ok(value) { short } else { value.to_string() }
    }

    pub fn is_off(self, value: f64) -> bool {
        self.spec().off == Some(value)
    }

    /// Moves by whole steps. It stops at the slider's ends, or at a typed value beyond them.
    pub fn step(self, value: f64, steps: i32) -> f64 {
        let Spec { slider: (low, high), step, .. } = *self.spec();
        self.snap(value + step * f64::from(steps)).clamp(low.min(value), high.max(value))
    }

    /// Where the value lies on the slider, from 0 to 1.
    pub fn slider_position(self, value: f64) -> f64 {
        let (low, high) = self.spec().slider;
        ((value - low) / (high - low)).clamp(0.0, 1.0)
    }

    /// The step nearest to a position from 0 to 1.
    pub fn at_slider_position(self, position: f64) -> f64 {
        let (low, high) = self.spec().slider;
        self.snap(low + position.clamp(0.0, 1.0) * (high - low))
    }

    fn snap(self, value: f64) -> f64 {
        // Steps are whole hundredths, and dividing last gives 0.7 rather than 0.7000000000000001.
        let step = self.spec().step;
        (value / step).round() * (step * 100.0).round() / 100.0 + 0.0
    }
}

impl fmt::Display for Param {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
