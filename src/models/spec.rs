//! What the user typed to name a model.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

/// A GGUF file, a safetensors folder, a listed name or `owner/repo[:quant]`.
///
/// Which of these it is depends on what is on disk, so the library decides that.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ModelSpec(String);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("a model's name cannot be empty; give a GGUF file, a listed name or owner/repo[:quant]")]
pub struct EmptySpec;

impl ModelSpec {
    pub fn parse(text: &str) -> Result<Self, EmptySpec> {
        match text.trim() {
            "" => Err(EmptySpec),
            text => Ok(Self(text.to_owned())),
        }
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The text as a path. No shell expands `~` in the config file or a slash command.
    pub(super) fn path(&self, home: Option<&Path>) -> PathBuf {
        match (self.0.strip_prefix("~/"), home) {
            (Some(rest), Some(home)) => home.join(rest),
            _ => PathBuf::from(&self.0),
        }
    }

    /// A repository's name, without what chooses a file in it.
    pub fn without_quant(&self) -> Self {
        let split = self.split_quant().filter(|(_, quant)| !quant.starts_with("//"));
        split.map_or_else(|| self.clone(), |(repo, _)| repo)
    }

    /// The text read as `NAME:QUANT`.
    pub(super) fn split_quant(&self) -> Option<(Self, &str)> {
        let (name, quant) = self.0.rsplit_once(':')?;
        (!name.is_empty() && !quant.is_empty()).then(|| (Self(name.to_owned()), quant))
    }
}

impl FromStr for ModelSpec {
    type Err = EmptySpec;

    fn from_str(text: &str) -> Result<Self, EmptySpec> {
        Self::parse(text)
    }
}

impl fmt::Display for ModelSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
