//! `--lora` and `--lora-scaled`.

use anyhow::Result;
use clap::Args;

use super::files::{existing_gguf, split_list};
use super::report::BadUsage;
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
        for path in self.lora.iter().flat_map(|list| split_list(list)) {
            adapters.push(Adapter { path: existing_gguf("--lora", &path)?, scale: 1.0 });
        }
        for item in self.lora_scaled.iter().flat_map(|list| list.split(',')) {
            let (path, scale) = item.rsplit_once(':').unwrap_or((item, ""));
            let scale = scale.trim().parse().ok().filter(|scale: &f32| scale.is_finite());
            let scale = scale.ok_or_else(|| {
                BadUsage(format!("--lora-scaled {item}: expected FILE:SCALE, such as a.gguf:0.5"))
            })?;
            adapters.push(Adapter { path: existing_gguf("--lora-scaled", path.as_ref())?, scale });
        }
        Ok(adapters)
    }
}
