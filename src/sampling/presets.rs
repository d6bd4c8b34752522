//! Named layers: the built-in ones and the user's own.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{Overrides, SettingError};

#[derive(Clone, Debug, PartialEq)]
pub struct Presets(Vec<Preset>);

#[derive(Clone, Debug, PartialEq, Deserialize)]
struct Preset {
    name: String,
    settings: Overrides,
}

impl Default for Presets {
    fn default() -> Self {
        Self::built_in()
    }
}

impl Presets {
    pub fn built_in() -> Self {
        let file: BTreeMap<String, Vec<Preset>> =
            toml::from_str(include_str!("../../assets/presets.toml"))
                .expect("assets/presets.toml is checked by the tests");
        Self(file.into_values().flatten().collect())
    }

    /// Adds a preset, or replaces the one with this name.
    pub fn insert(&mut self, name: impl Into<String>, settings: Overrides) {
        let preset = Preset { name: name.into(), settings };
        match self.position(&preset.name) {
            Some(index) => self.0[index] = preset,
            None => self.0.push(preset),
        }
    }

    /// Ignores letter case.
    pub fn get(&self, name: &str) -> Result<&Overrides, SettingError> {
        self.position(name).map(|index| &self.0[index].settings).ok_or_else(|| {
            let names: Vec<_> = self.names().map(|name| name.escape_debug().to_string()).collect();
            SettingError(format!("unknown preset {name:?}; choose from {}", names.join(", ")))
        })
    }

    /// The built-in ones first.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|preset| preset.name.as_str())
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.names().position(|known| known.eq_ignore_ascii_case(name))
    }
}
