//! Which tensor becomes which, and the conversion of their numbers.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};

use super::config::Config;
use super::weights::{Tensor, Weights};
use super::{Quant, require};
use crate::models::gguf::{Header, TensorType};

/// Numbers converted at a time, which bounds memory whatever the model's size.
const PIECE: usize = 1 << 20;

/// Every tensor of the GGUF, checked against the configuration before anything is written.
pub struct Plan<'a> {
    steps: Vec<Step<'a>>,
    unused: BTreeMap<&'a str, &'a Tensor>,
    rope_divisors: Option<Vec<f32>>,
    head_len: usize,
}

struct Step<'a> {
    name: String,
    source: &'a Tensor,
    kind: TensorType,
}

impl<'a> Plan<'a> {
    pub fn new(config: &Config, weights: &'a Weights, quant: Quant) -> Result<Self> {
        let head_len = config.head_len() as usize;
        let (width, inner) = (config.hidden_size as usize, config.intermediate_size as usize);
        let queries = config.num_attention_heads as usize * head_len;
        let keys = config.kv_heads() as usize * head_len;
        let unused = weights.0.iter().map(|(name, tensor)| (name.as_str(), tensor)).collect();
        let mut plan =
            Self { steps: Vec::new(), unused, rope_divisors: config.rope_divisors(), head_len };

        let table = [config.vocab_size as usize, width];
        plan.add("model.embed_tokens.weight", "token_embd.weight", &table, quant.vocabulary)?;
        for layer in 0..config.num_hidden_layers {
            let mut add = |from: &str, to: &str, part: &str, shape: &[usize]| {
                let from = format!("model.layers.{layer}.{from}.{part}");
                plan.add(&from, &format!("blk.{layer}.{to}.{part}"), shape, quant.matrices)
            };
            add("input_layernorm", "attn_norm", "weight", &[width])?;
            add("post_attention_layernorm", "ffn_norm", "weight", &[width])?;
            for (from, to, shape, biased) in [
                ("self_attn.q_proj", "attn_q", [queries, width], config.attention_bias),
                ("self_attn.k_proj", "attn_k", [keys, width], config.attention_bias),
                ("self_attn.v_proj", "attn_v", [keys, width], config.attention_bias),
                ("self_attn.o_proj", "attn_output", [width, queries], config.attention_bias),
                ("mlp.gate_proj", "ffn_gate", [inner, width], config.mlp_bias),
                ("mlp.up_proj", "ffn_up", [inner, width], config.mlp_bias),
                ("mlp.down_proj", "ffn_down", [width, inner], config.mlp_bias),
            ] {
                add(from, to, "weight", &shape)?;
                if biased {
                    add(from, to, "bias", &shape[..1])?;
                }
            }
        }
        plan.add("model.norm.weight", "output_norm.weight", &[width], TensorType::F32)?;
        // Without an output matrix, llama.cpp ties it to the embedding.
        if !config.tie_word_embeddings || plan.unused.contains_key("lm_head.weight") {
            plan.add("lm_head.weight", "output.weight", &table, quant.vocabulary)?;
        }
        // Old checkpoints saved the rotary frequencies, which follow from the configuration.
        let extra = plan.unused.keys().find(|name| !name.ends_with(".rotary_emb.inv_freq"));
        require(extra.is_none(), || {
            format!("its tensor {:?} is no part of Llama", extra.unwrap_or(&""))
        })?;
        Ok(plan)
    }

    fn add(&mut self, from: &str, to: &str, shape: &[usize], matrix: TensorType) -> Result<()> {
        let missing = || format!("its tensor {from} is missing; download the whole model again");
        let source = self.unused.remove(from).with_context(missing)?;
        ensure!(
            source.shape == shape,
            "its tensor {from} has the shape {:?}, but config.json implies {shape:?}; take both from one model",
            source.shape
        );
        let kind = match shape {
            [_, row] if row.is_multiple_of(matrix.block_len()) => matrix,
            [_, _] => TensorType::F16,
            _ => TensorType::F32,
        };
        self.steps.push(Step { name: to.to_owned(), source, kind });
        Ok(())
    }

    pub fn declare(&self, header: &mut Header) {
        for step in &self.steps {
            header.add_tensor(&step.name, &step.source.shape, step.kind);
        }
        if let Some(divisors) = &self.rope_divisors {
            header.add_tensor("rope_freqs.weight", &[divisors.len()], TensorType::F32);
        }
    }

    /// The sum of what `encode` emits.
    pub fn bytes(&self) -> u64 {
        let steps =
            self.steps.iter().map(|step| step.kind.bytes(step.source.shape.iter().product()));
        let divisors =
            self.rope_divisors.iter().map(|divisors| TensorType::F32.bytes(divisors.len()));
        steps.chain(divisors).sum::<usize>() as u64
    }

    /// Emits the declared tensors' bytes in order.
    pub fn encode(&self, mut emit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        for Step { name, source, kind } in &self.steps {
            let row = source.shape.get(1).copied().unwrap_or(1);
            let total = source.shape[0] * row;
            let rotary = name.contains(".attn_q.") || name.contains(".attn_k.");
            let piece = row * if rotary { self.head_len } else { PIECE.div_ceil(row) };
            // The other types hold their numbers or scales in 16 bits.
            let limit = if *kind == TensorType::F32 { f32::MAX } else { half::f16::MAX.to_f32() };
            for start in (0..total).step_by(piece) {
                let mut values = source.read(start, piece.min(total - start))?;
                let sound = values.iter().fold(true, |sound, value| sound & (value.abs() <= limit));
                require(sound, || format!("{name} holds numbers that are not finite in 16 bits"))?;
                if rotary {
                    values = interleave_halves(&values, row);
                }
                emit(&kind.encode(&values))?;
            }
        }
        self.rope_divisors.iter().try_for_each(|divisors| emit(&TensorType::F32.encode(divisors)))
    }
}

/// transformers rotates row `i` of a head with row `i + half`; llama.cpp rotates neighbours.
fn interleave_halves(head: &[f32], row: usize) -> Vec<f32> {
    let (first, second) = head.split_at(head.len() / 2);
    let rows: Vec<_> = first.chunks(row).zip(second.chunks(row)).flat_map(<[_; 2]>::from).collect();
    rows.concat()
}
