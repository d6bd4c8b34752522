//! SmolVLM's vision encoder, which becomes the projector: a second GGUF, for mtmd.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::config::{MAX_LAYERS, MAX_SIZE};
use super::quant::Quant;
use super::tensors::{Plan, is_vision_tensor};
use super::unsupported::require;
use super::weights::Weights;
use crate::models::disk;
use crate::models::gguf::{Header, TensorType, Value};

pub const PREPROCESSOR: &str = "preprocessor_config.json";

/// `config.json`.
#[derive(Deserialize)]
struct Shape {
    scale_factor: u32,
    vision_config: Encoder,
}

/// Keys that are left out mean what they do in transformers' `Idefics3VisionConfig`.
#[derive(Deserialize)]
#[serde(default)]
struct Encoder {
    hidden_size: u32,
    intermediate_size: u32,
    num_hidden_layers: u32,
    num_attention_heads: u32,
    image_size: u32,
    patch_size: u32,
    layer_norm_eps: f32,
    hidden_act: String,
}

impl Default for Encoder {
    fn default() -> Self {
        Self {
            hidden_size: 1152,
            intermediate_size: 3072,
            num_hidden_layers: 12,
            num_attention_heads: 16,
            image_size: 224,
            patch_size: 32,
            layer_norm_eps: 1e-6,
            hidden_act: "gelu_pytorch_tanh".into(),
        }
    }
}

#[derive(Deserialize)]
struct Preprocessor {
    image_mean: [f32; 3],
    image_std: [f32; 3],
    size: Size,
}

#[derive(Deserialize)]
struct Size {
    longest_edge: u32,
}

pub struct Vision {
    encoder: Encoder,
    /// The side of the square of patches that becomes one token.
    scale_factor: u32,
    images: Preprocessor,
    text_width: u32,
}

impl Vision {
    pub fn read(folder: &Path, text_width: u32) -> Result<Self> {
        let Shape { scale_factor, vision_config: encoder } =
            disk::read_json(&folder.join("config.json"))?;
        let images = disk::read_json(&folder.join(PREPROCESSOR))
            .context("it does not say how images are prepared")?;
        require(encoder.hidden_act == Encoder::default().hidden_act, || {
            format!("its vision encoder's activation is {:?}", encoder.hidden_act)
        })?;
        let Encoder { hidden_size, num_attention_heads, image_size, patch_size, .. } = encoder;
        let sizes = [hidden_size, num_attention_heads, image_size, patch_size];
        ensure!(
            sizes.iter().all(|size| (1..=MAX_SIZE).contains(size))
                && (1..=MAX_LAYERS).contains(&encoder.num_hidden_layers)
                && (1..=image_size / patch_size).contains(&scale_factor)
                && scale_factor <= u16::MAX.into()
                && hidden_size.is_multiple_of(num_attention_heads),
            "the sizes in its config.json do not describe a vision encoder; download it again"
        );
        Ok(Self { encoder, scale_factor, images, text_width })
    }

    pub fn header(&self) -> Header {
        let (mut header, Self { encoder, images, .. }) = (Header::default(), self);
        header.set("general.architecture", "clip");
        header.set("clip.projector_type", "idefics3");
        header.set("clip.has_vision_encoder", Value::Bool(true));
        header.set("clip.use_gelu", Value::Bool(true));
        for (key, value) in [
            ("projection_dim", Value::U32(self.text_width)),
            ("image_size", Value::U32(encoder.image_size)),
            ("patch_size", Value::U32(encoder.patch_size)),
            ("embedding_length", Value::U32(encoder.hidden_size)),
            ("feed_forward_length", Value::U32(encoder.intermediate_size)),
            ("block_count", Value::U32(encoder.num_hidden_layers)),
            ("attention.head_count", Value::U32(encoder.num_attention_heads)),
            ("attention.layer_norm_epsilon", Value::F32(encoder.layer_norm_eps)),
            ("projector.scale_factor", Value::U32(self.scale_factor)),
            ("preproc_image_size", Value::U32(images.size.longest_edge)),
            ("image_mean", Value::F32s(images.image_mean.into())),
            ("image_std", Value::F32s(images.image_std.into())),
        ] {
            header.set(&format!("clip.vision.{key}"), value);
        }
        header
    }

    pub fn plan<'a>(&self, weights: &'a Weights, quant: Quant) -> Result<Plan<'a>> {
        let Encoder { hidden_size, intermediate_size, image_size, patch_size, .. } = self.encoder;
        let [width, inner, patch, side, merged] = [
            hidden_size,
            intermediate_size,
            patch_size,
            image_size / patch_size,
            self.scale_factor,
        ]
        .map(|size| size as usize);
        let mut plan = Plan::new(weights, is_vision_tensor);
        let mut with_bias = |from: &str, to: &str, shape: &[usize]| {
            [("weight", shape), ("bias", &shape[..1])].into_iter().try_for_each(|(part, shape)| {
                let from = format!("model.vision_model.{from}.{part}");
                plan.add(&from, &format!("v.{to}.{part}"), shape, quant.sensitive)
            })
        };
        with_bias("embeddings.patch_embedding", "patch_embd", &[width, 3, patch, patch])?;
        for layer in 0..self.encoder.num_hidden_layers {
            for (from, to, shape) in [
                ("layer_norm1", "ln1", &[width][..]),
                ("layer_norm2", "ln2", &[width]),
                ("self_attn.q_proj", "attn_q", &[width, width]),
                ("self_attn.k_proj", "attn_k", &[width, width]),
                ("self_attn.v_proj", "attn_v", &[width, width]),
                ("self_attn.out_proj", "attn_out", &[width, width]),
                ("mlp.fc1", "ffn_up", &[inner, width]),
                ("mlp.fc2", "ffn_down", &[width, inner]),
            ] {
                let from = format!("encoder.layers.{layer}.{from}");
                with_bias(&from, &format!("blk.{layer}.{to}"), shape)?;
            }
        }
        with_bias("post_layernorm", "post_ln", &[width])?;
        let positions = "model.vision_model.embeddings.position_embedding.weight";
        plan.add(positions, "v.position_embd.weight", &[side * side, width], TensorType::F32)?;
        let connector = "model.connector.modality_projection.proj.weight";
        let shape = [self.text_width as usize, width * merged * merged];
        plan.add(connector, "mm.model.fc.weight", &shape, quant.sensitive)?;
        plan.finish()
    }
}
