//! `config.json`: the shape of the language model.

use std::f32::consts::TAU;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Map, Value as Json};

use super::family::Family;
use super::unsupported::{Unsupported, require};
use crate::models::disk;
use crate::models::gguf::{Header, Value};

/// llama.cpp aborts on more.
pub const MAX_LAYERS: u32 = 512;
/// Far above any real size, and low enough that products of two cannot overflow.
pub const MAX_SIZE: u32 = 1 << 22;

/// Keys that are left out mean what they do in transformers' `LlamaConfig`.
#[derive(Deserialize)]
pub struct Config {
    pub vocab_size: u32,
    pub hidden_size: u32,
    intermediate_size: u32,
    shared_intermediate_size: Option<u32>,
    pub num_hidden_layers: u32,
    pub num_attention_heads: u32,
    num_key_value_heads: Option<u32>,
    head_dim: Option<u32>,
    max_position_embeddings: Option<u32>,
    rms_norm_eps: Option<f32>,
    #[serde(default)]
    pub tie_word_embeddings: bool,
    #[serde(default)]
    pub attention_bias: bool,
    #[serde(default)]
    pub mlp_bias: bool,
    #[serde(default)]
    pub bos_token_id: Json,
    #[serde(default)]
    pub eos_token_id: Json,
    #[serde(skip)]
    rope: Rope,
    #[serde(skip)]
    pub family: Family,
}

impl Config {
    pub fn read(folder: &Path) -> Result<Self> {
        let path = folder.join("config.json");
        require(path.exists(), || "it has no config.json".into())?;
        let whole: Json = disk::read_json(&path)?;
        let (family, json) = Family::read(&whole)?;
        require(whole["quantization_config"].is_null(), || {
            "its weights are already quantised".into()
        })?;
        require(whole["auto_map"].is_null(), || "it runs on code of its own".into())?;
        let activation = &json["hidden_act"];
        require(activation.is_null() || activation == "silu", || {
            format!("its activation is {activation}")
        })?;

        let mut config = Self::deserialize(json).context("its config.json is not valid")?;
        (config.rope, config.family) = (Rope::read(json)?, family);
        ensure!(
            config.is_coherent(),
            "the sizes in its config.json do not describe a model; download it again"
        );
        Ok(config)
    }

    fn is_coherent(&self) -> bool {
        let (heads, kv_heads) = (self.num_attention_heads, self.kv_heads());
        let sizes = [self.vocab_size, self.hidden_size, self.inner_size(), heads, kv_heads];
        sizes.iter().all(|size| (1..=MAX_SIZE).contains(size))
            && (1..=MAX_LAYERS).contains(&self.num_hidden_layers)
            && (1..=MAX_SIZE / heads).contains(&self.head_len())
            && self.head_len().is_multiple_of(2)
            && heads.is_multiple_of(kv_heads)
    }

    pub fn inner_size(&self) -> u32 {
        self.shared_intermediate_size.unwrap_or(self.intermediate_size)
    }

    pub fn kv_heads(&self) -> u32 {
        self.num_key_value_heads.unwrap_or(self.num_attention_heads)
    }

    pub fn head_len(&self) -> u32 {
        self.head_dim.unwrap_or(self.hidden_size / self.num_attention_heads)
    }

    pub fn describe(&self, header: &mut Header) {
        let architecture = self.family.architecture();
        header.set("general.architecture", architecture);
        let mut set = |key: &str, value| header.set(&format!("{architecture}.{key}"), value);
        self.family.keys().into_iter().for_each(|(key, value)| set(key, value));
        for (key, size) in [
            ("context_length", self.max_position_embeddings.unwrap_or(2048)),
            ("block_count", self.num_hidden_layers),
            ("vocab_size", self.vocab_size),
            ("embedding_length", self.hidden_size),
            ("feed_forward_length", self.inner_size()),
            ("attention.head_count", self.num_attention_heads),
            ("attention.head_count_kv", self.kv_heads()),
            ("attention.key_length", self.head_len()),
            ("attention.value_length", self.head_len()),
            ("rope.dimension_count", self.head_len()),
        ] {
            set(key, Value::U32(size));
        }
        set("attention.layer_norm_rms_epsilon", Value::F32(self.rms_norm_eps.unwrap_or(1e-6)));
        set("rope.freq_base", Value::F32(self.rope.base));
        let (kind, factor) = match self.rope.scaling {
            Scaling::None | Scaling::Llama3 { .. } => return,
            Scaling::Linear { factor } => ("linear", factor),
            Scaling::Yarn { factor, trained } => {
                set("rope.scaling.original_context_length", Value::U32(trained as u32));
                ("yarn", factor)
            }
        };
        set("rope.scaling.type", kind.into());
        set("rope.scaling.factor", Value::F32(factor));
    }

    /// What Llama 3 divides each rotary frequency by. llama.cpp takes these as a tensor.
    pub fn rope_divisors(&self) -> Option<Vec<f32>> {
        let Scaling::Llama3 { factor, low, high, trained } = self.rope.scaling else { return None };
        let divisor = |pair: u32| {
            let wavelength = TAU * self.rope.base.powf(2.0 * pair as f32 / self.head_len() as f32);
            let unscaled = ((trained / wavelength - low) / (high - low)).clamp(0.0, 1.0);
            1.0 / (unscaled + (1.0 - unscaled) / factor)
        };
        Some((0..self.head_len() / 2).map(divisor).collect())
    }
}

#[derive(Default)]
struct Rope {
    base: f32,
    scaling: Scaling,
}

#[derive(Clone, Copy, Default)]
enum Scaling {
    #[default]
    None,
    Linear {
        factor: f32,
    },
    Yarn {
        factor: f32,
        trained: f32,
    },
    Llama3 {
        factor: f32,
        low: f32,
        high: f32,
        trained: f32,
    },
}

impl Rope {
    /// transformers 5 moved the top-level keys and `rope_scaling` into `rope_parameters`.
    fn read(config: &Json) -> Result<Self> {
        let mut keys = Map::new();
        for key in ["rope_theta", "partial_rotary_factor"] {
            keys.insert(key.into(), config[key].clone());
        }
        for group in ["rope_scaling", "rope_parameters"] {
            keys.extend(config[group].as_object().cloned().unwrap_or_default());
        }
        keys.retain(|_, value| !value.is_null());
        let kind = [keys.remove("rope_type"), keys.remove("type")].into_iter().flatten().next();
        let kind = kind.unwrap_or_else(|| "default".into());

        let mut take = |key: &str, default: Option<f64>| {
            let number = keys.remove(key).map_or(default, |value| value.as_f64());
            let number = number.filter(|&number| number > 0.0).map(|number| number as f32);
            number.with_context(|| format!("its config.json needs a positive {key} for RoPE"))
        };
        let base = take("rope_theta", Some(10_000.0))?;
        require(take("partial_rotary_factor", Some(1.0))? == 1.0, || {
            "it rotates only part of each head".into()
        })?;
        let (original, longest) =
            ("original_max_position_embeddings", config["max_position_embeddings"].as_f64());
        let scaling = match kind.as_str() {
            Some("default") => Scaling::None,
            Some("linear") => Scaling::Linear { factor: take("factor", None)? },
            Some("yarn") => {
                Scaling::Yarn { factor: take("factor", None)?, trained: take(original, longest)? }
            }
            Some("llama3") => Scaling::Llama3 {
                factor: take("factor", None)?,
                low: take("low_freq_factor", None)?,
                high: take("high_freq_factor", None)?,
                trained: take(original, None)?,
            },
            _ => return Err(Unsupported(format!("its RoPE scaling is {kind}")).into()),
        };
        if let Some(key) = keys.keys().next() {
            return Err(Unsupported(format!("its RoPE scaling sets {key:?}")).into());
        }
        Ok(Self { base, scaling })
    }
}
