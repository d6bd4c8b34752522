//! Refuses a model that is sound, but beyond this importer.

use anyhow::{Result, bail};

#[derive(Debug, thiserror::Error)]
#[error(
    "{0}; use a GGUF build of it (look for a repository ending in -GGUF), or convert it with llama.cpp's convert_hf_to_gguf.py"
)]
pub struct Unsupported(pub String);

pub fn require(supported: bool, reason: impl FnOnce() -> String) -> Result<()> {
    if !supported {
        bail!(Unsupported(reason()));
    }
    Ok(())
}
