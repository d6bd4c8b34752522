//! `--lora` and `--lora-scaled`, and the lists of files that llama.cpp's flags take.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;

use super::report::BadUsage;
use crate::config::expand_home;
use crate::engine::Adapter;

#[derive(Debug, Args)]
pub struct AdapterFlags {
    /// A LoRA adapter in GGUF; repeatable
    #[arg(long, value_name = "FILE,...")]
    lora: Vec<String>,
    /// The same, with its scale
    #[arg(long, value_name = "FILE:SCALE,...")]
    lora_scaled: Vec<String>,
}

impl AdapterFlags {
    pub fn read(&self) -> Result<Vec<Adapter>> {
        let mut adapters = Vec::new();
        for path in self.lora.iter().flat_map(|list| split_files(list)) {
            adapters.push(Adapter { path: existing_file("--lora", &path)?, scale: 1.0 });
        }
        for item in self.lora_scaled.iter().flat_map(|list| list.split(',')) {
            let (path, scale) = item.rsplit_once(':').unwrap_or((item, ""));
            let scale = scale.trim().parse().ok().filter(|scale: &f32| scale.is_finite());
            let scale = scale.ok_or_else(|| {
                BadUsage(format!("--lora-scaled {item}: expected FILE:SCALE, such as a.gguf:0.5"))
            })?;
            adapters
                .push(Adapter { path: existing_file("--lora-scaled", &expand_home(path))?, scale });
        }
        Ok(adapters)
    }
}

/// Commas part the names, unless a file has that very name.
pub fn split_files(list: &str) -> Vec<PathBuf> {
    match expand_home(list) {
        whole if whole.exists() => vec![whole],
        _ => list.split(',').map(expand_home).collect(),
    }
}

/// Fails before a model is downloaded or loaded for nothing.
pub fn existing_file(flag: &str, path: &Path) -> Result<PathBuf> {
    let name = path.display();
    let kind = path.metadata().with_context(|| format!("{flag}: cannot read {name}"))?;
    ensure!(kind.is_file(), "{flag}: {name} is not a file; name a GGUF file");
    Ok(std::path::absolute(path)?)
}
