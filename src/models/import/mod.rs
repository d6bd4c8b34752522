//! Converts a model from safetensors to GGUF, as llama.cpp's `convert_hf_to_gguf.py` would.
//!
//! Whatever is not understood is refused: a wrong conversion still loads, and only writes worse.

mod cache;
mod config;
mod family;
mod quant;
mod tensors;
mod tokenizer;
mod unsupported;
mod vision;
mod weights;

use std::fs::File;
use std::io::BufWriter;
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use serde::Deserialize;

use super::gguf::{Header, Value};
use super::progress::Watch;
use super::{Stage, disk};
pub use cache::{ImportCache, Origin};
use config::Config;
use family::Family;
pub use quant::Quant;
use tensors::Plan;
use vision::Vision;
use weights::Weights;
pub use weights::{holds_weights, weight_files};

/// The small files that an import reads, where they exist.
pub const DESCRIPTION_FILES: [&str; 9] = [
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "chat_template.jinja",
    "chat_template.json",
    vision::PREPROCESSOR,
    weights::INDEX,
];

/// `generation_config.json`: the recommended sampling, and the tokens that end a reply.
#[derive(Default, Deserialize)]
struct Generation {
    #[serde(default)]
    eos_token_id: serde_json::Value,
    temperature: Option<f32>,
    top_p: Option<f32>,
    min_p: Option<f32>,
    top_k: Option<f32>,
    repetition_penalty: Option<f32>,
}

/// Everything about a model but its weights, so that a refusal comes before their download.
pub struct Description {
    config: Config,
    header: Header,
    vision: Option<Vision>,
}

impl Description {
    pub fn read(folder: &Path, origin: &Origin) -> Result<Self> {
        Self::describe(folder, origin).map_err(|error| origin.blame(error))
    }

    fn describe(folder: &Path, origin: &Origin) -> Result<Self> {
        let mut header = Header::default();
        let config = Config::read(folder)?;
        // First, so that a reader finds the architecture before the keys that are named after it.
        config.describe(&mut header);
        header.set("general.type", "model");
        header.set("general.name", &*origin.name);
        origin.record(folder, &mut header);
        let file_type = crate::engine::file_type(origin.quant.name)
            .ok_or_else(|| anyhow!("unknown file type"))?;
        header.set("general.file_type", Value::U32(file_type));
        header.set("general.quantization_version", Value::U32(2));

        let generation: Generation =
            disk::read_json_or_default(&folder.join("generation_config.json"))?;
        for (key, value) in [
            ("temp", generation.temperature.map(Value::F32)),
            ("top_p", generation.top_p.map(Value::F32)),
            ("min_p", generation.min_p.map(Value::F32)),
            ("top_k", generation.top_k.map(|k| Value::U32(k as u32))),
            ("penalty_repeat", generation.repetition_penalty.map(Value::F32)),
        ] {
            value
                .into_iter()
                .for_each(|value| header.set(&format!("general.sampling.{key}"), value));
        }
        tokenizer::describe(folder, &config, &generation.eos_token_id, &mut header)?;
        let sees = matches!(config.family, Family::SmolVlm);
        let vision = sees.then(|| Vision::read(folder, config.hidden_size)).transpose()?;
        Ok(Self { config, header, vision })
    }

    /// The files to write, the model last.
    fn outputs<'a>(
        mut self,
        folder: &Path,
        weights: &'a Weights,
        origin: &Origin,
    ) -> Result<Vec<Output<'a>>> {
        let mut outputs = Vec::new();
        if let Some(vision) = self.vision {
            let (header, plan) = (vision.header(), vision.plan(weights, origin.quant)?);
            outputs.push(Output { prefix: cache::PROJECTOR, header, plan });
        }
        let plan = Plan::language_model(&self.config, weights, origin.quant)?;
        // The weights may have arrived since the description was read.
        origin.record(folder, &mut self.header);
        outputs.push(Output { prefix: "", header: self.header, plan });
        outputs.iter_mut().for_each(|output| output.plan.declare(&mut output.header));
        Ok(outputs)
    }
}

/// One GGUF of an import.
struct Output<'a> {
    /// Goes before the model's file name.
    prefix: &'static str,
    header: Header,
    plan: Plan<'a>,
}

impl Output<'_> {
    fn write(&self, path: &Path, name: &str, watch: Watch) -> Result<()> {
        let file =
            File::create(path).with_context(|| format!("cannot write {}", path.display()))?;
        let mut writer = self.header.write_to(BufWriter::new(&file))?;
        let name = format!("{}{name}", self.prefix);
        let mut meter = watch.meter(Stage::Importing, &name, 0, self.plan.bytes());
        self.plan.encode(|bytes| {
            writer.append(bytes)?;
            Ok(meter.advance(bytes.len())?)
        })?;
        writer.finish()?;
        Ok(file.sync_all()?)
    }
}
