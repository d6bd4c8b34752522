//! What a row of the panel changes: a sampling setting, or the scale of a LoRA adapter.

use anyhow::{Context, Result};

use crate::app::Effective;
use crate::engine::Adapter;
use crate::sampling::{Key, Param};

/// The end of an adapter's slider. Any other scale can be typed.
pub const HIGHEST_SCALE: f64 = 2.0;
const STEPS_IN_A_UNIT: f64 = 20.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Knob {
    Setting(Key),
    Adapter(usize),
}

/// A knob that has a number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Slider {
    Param(Param),
    Adapter(usize),
}

/// The present state of all the knobs.
#[derive(Clone, Copy)]
pub struct Values<'a> {
    pub settings: &'a Effective,
    pub adapters: &'a [Adapter],
}

impl Values<'_> {
    /// In the order of the rows.
    pub fn knobs(self) -> impl Iterator<Item = Knob> {
        (0..self.adapters.len()).map(Knob::Adapter).chain(Key::all().map(Knob::Setting))
    }

    pub fn scale(self, adapter: usize) -> f64 {
        self.adapters.get(adapter).map_or(0.0, |adapter| adapter.scale.into())
    }
}

impl Knob {
    pub fn slider(self) -> Option<Slider> {
        match self {
            Self::Setting(Key::Param(param)) => Some(Slider::Param(param)),
            Self::Setting(_) => None,
            Self::Adapter(index) => Some(Slider::Adapter(index)),
        }
    }

    pub fn is_list(self) -> bool {
        matches!(self, Self::Setting(key) if key.is_list())
    }
}

impl Slider {
    pub fn stepped(self, values: Values, steps: i32) -> f64 {
        match self {
            Self::Param(param) => param.step(values.settings.sampling.get(param), steps),
            Self::Adapter(index) => {
                let now = values.scale(index);
                let moved = rounded(now + f64::from(steps) / STEPS_IN_A_UNIT);
                moved.clamp(now.min(0.0), now.max(HIGHEST_SCALE))
            }
        }
    }

    /// `position` is 0 at the left end of the track, and 1 at the right.
    pub fn at(self, position: f64) -> f64 {
        match self {
            Self::Param(param) => param.at_slider_position(position),
            Self::Adapter(_) => rounded(position.clamp(0.0, 1.0) * HIGHEST_SCALE),
        }
    }
}

fn rounded(scale: f64) -> f64 {
    (scale * STEPS_IN_A_UNIT).round() / STEPS_IN_A_UNIT
}

pub fn parse_scale(text: &str) -> Result<f32> {
    let scale = text.trim().parse().ok().filter(|scale: &f32| scale.is_finite());
    scale.with_context(|| format!("an adapter's scale is a number, such as 0.5, not {text:?}"))
}
