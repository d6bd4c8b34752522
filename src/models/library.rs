//! Turns a spec into a GGUF on disk.

use std::path::PathBuf;

use anyhow::{Context, Result};

use super::{Cancel, ModelSpec, Progress};

/// A model that is ready to load.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Resolved {
    pub path: PathBuf,
    /// The spec to remember: it names this model from any working directory.
    pub spec: String,
}

/// Where a listed model lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    Folder,
    Hub,
    Imported,
    Ollama,
    LmStudio,
}

impl Source {
    pub fn label(self) -> &'static str {
        match self {
            Self::Folder => "folder",
            Self::Hub => "hub cache",
            Self::Imported => "imported",
            Self::Ollama => "ollama",
            Self::LmStudio => "LM Studio",
        }
    }
}

/// A model found on this machine.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listed {
    /// A valid spec. It comes from disk, so it may hold control characters.
    pub name: String,
    pub path: PathBuf,
    pub source: Source,
    /// Bytes, over all parts of a split model.
    pub size: u64,
    pub quant: Option<String>,
    pub context_length: Option<u64>,
}

/// The models on this machine, and the way to more.
#[derive(Clone, Debug)]
pub struct Library {
    folders: Vec<PathBuf>,
}

impl Library {
    pub fn new(cache_dir: impl Into<PathBuf>, mut folders: Vec<PathBuf>) -> Self {
        folders.push(cache_dir.into());
        Self { folders }
    }

    pub fn resolve(
        &self,
        spec: &ModelSpec,
        _: &dyn Fn(Progress),
        cancel: &Cancel,
    ) -> Result<Resolved> {
        cancel.check()?;
        self.find_local(spec).with_context(|| format!("there is no model file at {spec}"))
    }

    pub fn find_local(&self, spec: &ModelSpec) -> Option<Resolved> {
        let path = std::path::absolute(spec.path(std::env::home_dir().as_deref())).ok()?;
        path.is_file().then(|| Resolved { spec: path.display().to_string(), path })
    }

    pub fn list(&self) -> Vec<Listed> {
        let entries = self.folders.iter().flat_map(std::fs::read_dir).flatten().flatten();
        entries
            .filter(|entry| entry.path().extension().is_some_and(|end| end == "gguf"))
            .map(|entry| Listed {
                name: entry.path().display().to_string(),
                path: entry.path(),
                source: Source::Folder,
                size: entry.metadata().map_or(0, |file| file.len()),
                quant: None,
                context_length: None,
            })
            .collect()
    }
}
