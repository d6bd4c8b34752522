//! Paths, the config file and layered settings.

mod engine;
mod file;
mod layer;
mod paths;
mod text;
mod values;
mod write;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};

pub use engine::{ENGINE_KEYS, EngineKey};
pub use file::key_paths;
pub use layer::{Layer, parse_keep};
pub use paths::{Paths, expand_home};
pub use text::{TEXT_LIMIT, check_size, read_prompt_file, read_text, read_text_file};
pub use values::{parse_ctx_size, parse_switch, parse_switch_or_auto};
pub use write::{save_engine_keys, save_preset};

use crate::engine::EngineOptions;
use crate::models::ModelSpec;
use crate::sampling::Presets;

#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    /// The settings that a session or a flag can override.
    pub layer: Layer,
    pub model_folders: Vec<PathBuf>,
    pub system_prompts: BTreeMap<String, String>,
    /// The built-in ones and the user's own.
    pub presets: Presets,
    pub draft_model: Option<ModelSpec>,
    /// Without the window's size, which is in `layer`, or the draft model's file.
    pub engine: EngineOptions,
    /// Bytes.
    pub snapshot_ram: u64,
    pub snapshot_disk: u64,
    pub type_ahead: bool,
    pub ui: Ui,
}

/// Plain values that the TUI interprets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ui {
    pub theme: Option<String>,
    pub mouse: bool,
    /// From a command's name to its keys; an empty list unbinds it.
    pub keys: BTreeMap<String, Vec<String>>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            layer: Layer::default(),
            model_folders: Vec::new(),
            system_prompts: BTreeMap::new(),
            presets: Presets::built_in(),
            draft_model: None,
            engine: EngineOptions::default(),
            snapshot_ram: 1024 << 20,
            snapshot_disk: 8192 << 20,
            type_ahead: true,
            ui: Ui { theme: None, mouse: true, keys: BTreeMap::new() },
        }
    }
}

impl Config {
    pub fn load(path: &Path) -> Result<Self> {
        let text = read_text_file(path, TEXT_LIMIT)?;
        let path = std::path::absolute(path)?;
        file::parse(&text, path.parent().unwrap_or(&path)).map_err(|mistake| {
            anyhow!("{}, line {}: {}", path.display(), mistake.line(&text), mistake.message)
        })
    }

    /// With the window's size.
    pub fn engine_options(&self) -> EngineOptions {
        let ctx_size = self.layer.ctx_size.filter(|&size| size > 0);
        EngineOptions { ctx_size, ..self.engine.clone() }
    }

    /// The text of the system prompt with this name, or else the text as given.
    pub fn system_prompt<'a>(&'a self, name_or_text: &'a str) -> &'a str {
        let mut prompts = self.system_prompts.iter();
        let named = prompts.find(|(name, _)| name.eq_ignore_ascii_case(name_or_text));
        named.map_or(name_or_text, |(_, text)| text)
    }
}
