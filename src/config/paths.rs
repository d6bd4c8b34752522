//! Where nkeep keeps its files.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use directories::{BaseDirs, ProjectDirs};

const CONFIG_FILE: &str = "config.toml";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Paths {
    pub config_file: PathBuf,
    /// What cannot be made again: the sessions.
    pub data: PathBuf,
    /// Snapshots and imported models.
    pub cache: PathBuf,
}

impl Paths {
    /// Under `NKEEP_HOME` if it is set, and otherwise in the platform's usual folders.
    pub fn from_env() -> Result<Self> {
        if let Some(home) = std::env::var_os("NKEEP_HOME").filter(|home| !home.is_empty()) {
            return Ok(Self::under(&std::path::absolute(home)?));
        }
        let dirs = ProjectDirs::from("", "", "nkeep").context(
            "cannot find your home folder; set NKEEP_HOME to a folder for nkeep's files",
        )?;
        Ok(Self {
            config_file: dirs.config_dir().join(CONFIG_FILE),
            data: dirs.data_local_dir().to_owned(),
            cache: dirs.cache_dir().to_owned(),
        })
    }

    pub fn under(home: &Path) -> Self {
        Self {
            config_file: home.join(CONFIG_FILE),
            data: home.join("data"),
            cache: home.join("cache"),
        }
    }

    pub fn snapshots(&self) -> PathBuf {
        self.cache.join("snapshots")
    }

    /// A plain file, so that a one-off question need not open the database.
    pub fn last_model(&self) -> PathBuf {
        self.data.join("last-model")
    }

    /// The built-in template that was chosen for each model.
    pub fn chat_templates(&self) -> PathBuf {
        self.data.join("chat-templates.toml")
    }
}

/// Replaces a leading `~` with the home folder, where no shell has done so.
pub fn expand_home(path: &str) -> PathBuf {
    match (Path::new(path).strip_prefix("~"), BaseDirs::new()) {
        (Ok(rest), Some(dirs)) => dirs.home_dir().join(rest),
        _ => PathBuf::from(path),
    }
}
