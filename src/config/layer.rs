//! One layer of the settings that a conversation runs under.

use super::values::is_auto;
use crate::chat::Keep;
use crate::sampling::{Key, Overrides, Presets, Settings};

/// `None` leaves the choice to the layers below.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Layer {
    pub model: Option<String>,
    /// Empty for no system prompt.
    pub system: Option<String>,
    /// Counts just below `sampling`.
    pub preset: Option<String>,
    pub sampling: Overrides,
    /// 0 lets the engine choose.
    pub ctx_size: Option<usize>,
    pub keep: Option<Keep>,
    pub raw: Option<bool>,
    pub thinking: Option<bool>,
}

impl Layer {
    /// One layer for this one with `above` on top. A preset named above replaces this one's.
    pub fn under(mut self, above: &Self, presets: &Presets) -> Self {
        if let Some(preset) = above.preset_values(presets) {
            for key in Key::all().filter(|&key| sets(preset, key)) {
                self.sampling.unset_key(key);
            }
        }
        self.sampling.merge(&above.sampling);
        Self {
            model: above.model.clone().or(self.model),
            system: above.system.clone().or(self.system),
            preset: above.preset.clone().or(self.preset),
            sampling: self.sampling,
            ctx_size: above.ctx_size.or(self.ctx_size),
            keep: above.keep.or(self.keep),
            raw: above.raw.or(self.raw),
            thinking: above.thinking.or(self.thinking),
        }
    }

    /// `below` with this layer's preset on top.
    pub fn with_preset(&self, below: Settings, presets: &Presets) -> Settings {
        self.preset_values(presets).into_iter().fold(below, Settings::with)
    }

    /// `below` with this layer's preset and its own values on top.
    pub fn sampling_over(&self, below: Settings, presets: &Presets) -> Settings {
        self.with_preset(below, presets).with(&self.sampling)
    }

    /// A session may name a preset that has since left the config file.
    fn preset_values<'a>(&self, presets: &'a Presets) -> Option<&'a Overrides> {
        presets.get(self.preset.as_deref()?).ok()
    }
}

fn sets(layer: &Overrides, key: Key) -> bool {
    let mut without = layer.clone();
    without.unset_key(key);
    without != *layer
}

pub fn parse_keep(text: &str) -> Result<Keep, String> {
    match text {
        _ if is_auto(text) => Ok(Keep::Auto),
        "-1" => Ok(Keep::FirstPrompt),
        _ => text.parse().map(Keep::Tokens).map_err(|_| {
            "expected a number of tokens, -1 for the whole first prompt, or auto".into()
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sampling::Param;

    fn layer(preset: Option<&str>, values: &[(&str, &str)]) -> Layer {
        let mut layer = Layer { preset: preset.map(String::from), ..Layer::default() };
        for (name, text) in values {
            layer.sampling.set(name, text).unwrap();
        }
        layer
    }

    #[test]
    fn a_preset_counts_at_the_layer_that_names_it() {
        let presets = Presets::built_in();
        let below = layer(None, &[("temp", "1.9"), ("repeat-penalty", "1.3")]);
        let above = layer(Some("precise"), &[("top-k", "7")]);
        let stacked = [&below, &above]
            .into_iter()
            .fold(Settings::default(), |settings, layer| layer.sampling_over(settings, &presets));
        let precise = presets.get("precise").unwrap();
        assert_eq!(Some(stacked.get(Param::Temperature)), precise.get(Param::Temperature));
        assert_eq!((stacked.get(Param::TopK), stacked.get(Param::RepeatPenalty)), (7.0, 1.3));

        let merged = below.under(&above, &presets);
        assert_eq!(merged.sampling_over(Settings::default(), &presets), stacked);
    }
}
