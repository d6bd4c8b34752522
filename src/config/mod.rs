//! Paths, the config file and layered settings.

mod engine;
mod file;
mod layer;
mod paths;
mod profiles;
mod text;
mod values;
mod write;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};

pub use engine::{ENGINE_KEYS, EngineKey};
pub use file::key_paths;
pub use layer::{Layer, parse_keep};
pub use paths::{Paths, expand_home};
pub use profiles::{Profile, Profiles};
pub use text::{TEXT_LIMIT, check_size, read_prompt_file, read_text, read_text_file};
pub use values::{parse_ctx_size, parse_switch, parse_switch_or_auto, parse_tool_rounds};
pub use write::{save_engine_keys, save_preset};

use crate::engine::EngineOptions;
use crate::models::ModelSpec;
use crate::sampling::Presets;
use crate::tools::{ServerConfig, parse_servers};

#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    /// The settings that a session or a flag can override.
    pub layer: Layer,
    pub model_folders: Vec<PathBuf>,
    pub system_prompts: BTreeMap<String, String>,
    /// The built-in ones and the user's own.
    pub presets: Presets,
    pub profiles: Profiles,
    pub draft_model: Option<ModelSpec>,
    /// Without the window's size, which is in `layer`, or the draft model's file.
    pub engine: EngineOptions,
    /// Bytes.
    pub snapshot_ram: u64,
    pub snapshot_disk: u64,
    pub type_ahead: bool,
    /// False is the plain `n_keep` window, with neither recalled passages nor a summary.
    pub recall: bool,
    /// Whether the chat writes a running summary; `None` leaves that to nkeep.
    pub summary: Option<bool>,
    /// Whether the model titles a new session.
    pub titles: bool,
    pub mcp: Vec<ServerConfig>,
    /// The rules of `--allow-tool`, which no file can give.
    pub allowed_tools: Vec<String>,
    /// The most replies in a row whose tool calls are run.
    pub tool_rounds: usize,
    pub serve: ServeConfig,
    pub ui: Ui,
}

/// For `nkeep serve`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ServeConfig {
    pub host: Option<String>,
    pub port: Option<u16>,
    pub allow_hosts: Vec<String>,
    pub allow_origins: Vec<String>,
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
            profiles: Profiles::default(),
            draft_model: None,
            engine: EngineOptions::default(),
            snapshot_ram: 1024 << 20,
            snapshot_disk: 8192 << 20,
            type_ahead: true,
            recall: true,
            summary: None,
            titles: true,
            mcp: Vec::new(),
            allowed_tools: Vec::new(),
            tool_rounds: 16,
            serve: ServeConfig::default(),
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

    /// Adds the servers of an `--mcp-config` file, in the place of any with the same name.
    pub fn add_servers(&mut self, path: &Path) -> Result<()> {
        let (text, whole_path) = (read_text_file(path, TEXT_LIMIT)?, std::path::absolute(path)?);
        let servers = parse_servers(&text, whole_path.parent().unwrap_or(&whole_path));
        let servers = servers.with_context(|| path.display().to_string())?;
        self.mcp.retain(|known| servers.iter().all(|server| server.name != known.name));
        self.mcp.extend(servers);
        Ok(())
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
