//! Which tensor becomes which, and the conversion of their numbers.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};

use super::config::Config;
use super::family::Family;
use super::quant::Quant;
use super::unsupported::require;
use super::weights::{Tensor, Weights};
use crate::models::gguf::{Header, TensorType};

/// Numbers converted at a time, which bounds memory whatever the model's size.
const PIECE: usize = 1 << 20;

/// Every tensor of a GGUF, checked against the configuration before anything is written.
pub struct Plan<'a> {
    steps: Vec<Step<'a>>,
    unused: BTreeMap<&'a str, &'a Tensor>,
    rope_divisors: Option<Vec<f32>>,
}

struct Step<'a> {
    name: String,
    shape: Vec<usize>,
    source: &'a Tensor,
    /// Where its numbers start in `source`.
    offset: usize,
    kind: TensorType,
    /// The length of a head, if RoPE rotates the rows.
    rotary: Option<usize>,
}

/// Whether it belongs in the projector's file.
pub fn is_vision_tensor(name: &str) -> bool {
    name.starts_with("model.vision_model.") || name.starts_with("model.connector.")
}

impl<'a> Plan<'a> {
    /// An empty plan, which has to use every tensor that it `owns`.
    pub fn new(weights: &'a Weights, owns: impl Fn(&str) -> bool) -> Self {
        let all = weights.0.iter().map(|(name, tensor)| (name.as_str(), tensor));
        let unused = all.filter(|(name, _)| owns(name)).collect();
        Self { steps: Vec::new(), unused, rope_divisors: None }
    }

    pub fn language_model(config: &Config, weights: &'a Weights, quant: Quant) -> Result<Self> {
        let (family, head_len) = (config.family, config.head_len() as usize);
        let (width, inner) = (config.hidden_size as usize, config.inner_size() as usize);
        let queries = config.num_attention_heads as usize * head_len;
        let keys = config.kv_heads() as usize * head_len;
        let (prefix, sees) = (family.prefix(), matches!(family, Family::SmolVlm));
        // Old checkpoints saved the rotary frequencies, which follow from the configuration.
        let mut plan = Self::new(weights, |name| {
            !(name.ends_with(".rotary_emb.inv_freq") || sees && is_vision_tensor(name))
        });
        plan.rope_divisors = config.rope_divisors();

        let table = [config.vocab_size as usize, width];
        let embedding = format!("{prefix}.embed_tokens.weight");
        plan.add(&embedding, "token_embd.weight", &table, quant.sensitive)?;
        let mut parts: Vec<(&str, &[&str], Vec<usize>, bool)> = vec![
            ("input_layernorm", &["attn_norm"], vec![width], false),
            ("post_attention_layernorm", &["ffn_norm"], vec![width], false),
            ("self_attn.q_proj", &["attn_q"], vec![queries, width], config.attention_bias),
            ("self_attn.k_proj", &["attn_k"], vec![keys, width], config.attention_bias),
            ("self_attn.v_proj", &["attn_v"], vec![keys, width], config.attention_bias),
            ("self_attn.o_proj", &["attn_output"], vec![width, queries], config.attention_bias),
        ];
        let (up, down) = (vec![inner, width], vec![width, inner]);
        if family.is_fused() {
            let both = vec![2 * inner, width];
            parts.push(("shared_mlp.input_linear", &["ffn_gate", "ffn_up"], both, false));
            parts.push(("shared_mlp.output_linear", &["ffn_down"], down, false));
        } else {
            parts.push(("mlp.gate_proj", &["ffn_gate"], up.clone(), config.mlp_bias));
            parts.push(("mlp.up_proj", &["ffn_up"], up, config.mlp_bias));
            parts.push(("mlp.down_proj", &["ffn_down"], down, config.mlp_bias));
        }
        for layer in 0..config.num_hidden_layers {
            for (from, to, shape, is_biased) in &parts {
                let rotary = matches!(to, ["attn_q" | "attn_k"]).then_some(head_len);
                let bias = is_biased.then(|| ("bias", &shape[..1]));
                for (part, shape) in [("weight", &shape[..])].into_iter().chain(bias) {
                    let from = format!("{prefix}.layers.{layer}.{from}.{part}");
                    let to = to.iter().map(|to| format!("blk.{layer}.{to}.{part}")).collect();
                    plan.split(&from, to, shape, quant.matrices, rotary)?;
                }
            }
        }
        let norm = format!("{prefix}.norm.weight");
        plan.add(&norm, "output_norm.weight", &[width], TensorType::F32)?;
        // Without an output matrix, llama.cpp ties it to the embedding.
        if !config.tie_word_embeddings || plan.unused.contains_key("lm_head.weight") {
            plan.add("lm_head.weight", "output.weight", &table, quant.sensitive)?;
        }
        plan.finish()
    }

    /// `matrix` is the type for a tensor of two dimensions.
    pub fn add(&mut self, from: &str, to: &str, shape: &[usize], matrix: TensorType) -> Result<()> {
        self.split(from, vec![to.to_owned()], shape, matrix, None)
    }

    /// Gives each of `to` an equal share of the rows.
    fn split(
        &mut self,
        from: &str,
        to: Vec<String>,
        shape: &[usize],
        matrix: TensorType,
        rotary: Option<usize>,
    ) -> Result<()> {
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
        let mut shape = shape.to_vec();
        shape[0] /= to.len();
        for (index, name) in to.into_iter().enumerate() {
            let offset = index * shape.iter().product::<usize>();
            self.steps.push(Step { name, shape: shape.clone(), source, offset, kind, rotary });
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Self> {
        let extra = self.unused.keys().next();
        require(extra.is_none(), || {
            format!("its tensor {:?} is no part of its architecture", extra.unwrap_or(&""))
        })?;
        Ok(self)
    }

    pub fn declare(&self, header: &mut Header) {
        for step in &self.steps {
            header.add_tensor(&step.name, &step.shape, step.kind);
        }
        if let Some(divisors) = &self.rope_divisors {
            header.add_tensor("rope_freqs.weight", &[divisors.len()], TensorType::F32);
        }
    }

    /// The sum of what `encode` emits.
    pub fn bytes(&self) -> u64 {
        let steps = self.steps.iter().map(|step| step.kind.bytes(step.shape.iter().product()));
        let divisors =
            self.rope_divisors.iter().map(|divisors| TensorType::F32.bytes(divisors.len()));
        steps.chain(divisors).sum::<usize>() as u64
    }

    /// Emits the declared tensors' bytes in order.
    pub fn encode(&self, mut emit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        for Step { name, shape, source, offset, kind, rotary } in &self.steps {
            let row = shape[1..].iter().product::<usize>();
            let total = shape[0] * row;
            let piece = row * rotary.unwrap_or(PIECE.div_ceil(row));
            // The other types hold their numbers or scales in 16 bits.
            let limit = if *kind == TensorType::F32 { f32::MAX } else { half::f16::MAX.to_f32() };
            for start in (0..total).step_by(piece) {
                let mut values = source.read(offset + start, piece.min(total - start))?;
                let sound = values.iter().fold(true, |sound, value| sound & (value.abs() <= limit));
                require(sound, || format!("{name} holds numbers that are not finite in 16 bits"))?;
                if rotary.is_some() {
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
