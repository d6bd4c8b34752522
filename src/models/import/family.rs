//! The kinds of model that can be imported. Each is a Llama at heart.

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::Value as Json;

use super::unsupported::{Unsupported, require};
use crate::models::gguf::Value;

#[derive(Clone, Copy, Default)]
pub enum Family {
    #[default]
    Llama,
    /// `is_fused` keeps a layer's gate and up matrices in one tensor, as Granite 4 does.
    Granite { scales: Scales, is_fused: bool },
    /// Idefics3: a Llama behind a vision encoder.
    SmolVlm,
}

#[derive(Clone, Copy, Deserialize)]
pub struct Scales {
    logits_scaling: f32,
    residual_multiplier: f32,
    embedding_multiplier: f32,
    attention_multiplier: f32,
}

impl Family {
    /// The family of a `config.json`, and the part of it that describes the language model.
    pub fn read(config: &Json) -> Result<(Self, &Json)> {
        let architecture = config["architectures"][0].as_str().unwrap_or("not named");
        let scales = || Scales::deserialize(config).context("its config.json is not valid");
        Ok(match architecture.to_lowercase().as_str() {
            "llamaforcausallm" => (Self::Llama, config),
            "graniteforcausallm" => (Self::Granite { scales: scales()?, is_fused: false }, config),
            "granitemoehybridforcausallm" => {
                let layers = config["layer_types"].as_array();
                let is_dense = layers.is_some_and(|all| all.iter().all(|kind| kind == "attention"))
                    && config["num_local_experts"] == 0
                    && config["position_embedding_type"] == "rope";
                require(is_dense, || "it is a Granite with experts or Mamba layers".into())?;
                (Self::Granite { scales: scales()?, is_fused: true }, config)
            }
            "idefics3forconditionalgeneration" | "smolvlmforconditionalgeneration" => {
                let text = &config["text_config"];
                require(text["model_type"] == "llama", || "its language model is no Llama".into())?;
                (Self::SmolVlm, text)
            }
            _ => {
                let name = architecture.escape_debug();
                let only = "only Llama, dense Granite and SmolVLM can be imported";
                return Err(Unsupported(format!("its architecture is {name}, and {only}")).into());
            }
        })
    }

    /// llama.cpp's name for it.
    pub fn architecture(self) -> &'static str {
        match self {
            Self::Llama | Self::SmolVlm => "llama",
            Self::Granite { .. } => "granite",
        }
    }

    /// What the names of the language model's tensors start with.
    pub fn prefix(self) -> &'static str {
        match self {
            Self::Llama | Self::Granite { .. } => "model",
            Self::SmolVlm => "model.text_model",
        }
    }

    pub fn is_fused(self) -> bool {
        matches!(self, Self::Granite { is_fused: true, .. })
    }

    /// The keys that it has beyond a Llama's.
    pub fn keys(self) -> Vec<(&'static str, Value)> {
        let Self::Granite { scales, .. } = self else { return Vec::new() };
        vec![
            ("logit_scale", Value::F32(scales.logits_scaling)),
            ("residual_scale", Value::F32(scales.residual_multiplier)),
            ("embedding_scale", Value::F32(scales.embedding_multiplier)),
            ("attention.scale", Value::F32(scales.attention_multiplier)),
        ]
    }
}
