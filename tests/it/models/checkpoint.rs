//! A tiny Llama in safetensors, and a plain evaluation of it by transformers' conventions.

use std::collections::BTreeMap;
use std::f32::consts::TAU;

use half::{bf16, f16};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use safetensors::tensor::{Dtype, TensorView};
use serde_json::{Value, json};

use super::machine::Machine;

const VOCAB: usize = 264;
const WIDTH: usize = 64;
/// Not a multiple of 32, so that one matrix cannot be quantised.
const INNER: usize = 80;
const HEADS: usize = 4;
const KV_HEADS: usize = 2;
/// Not `WIDTH / HEADS`.
const HEAD: usize = 32;
const LAYERS: usize = 2;
pub const START: i32 = 257;
pub const END: i32 = 258;

pub struct Checkpoint {
    /// The JSON files by name.
    pub json: BTreeMap<&'static str, Value>,
    pub tensors: BTreeMap<String, (Vec<usize>, Vec<f32>)>,
    pub dtype: Dtype,
    pub shards: usize,
}

impl Default for Checkpoint {
    fn default() -> Self {
        Self::with_config(&json!({}))
    }
}

impl Checkpoint {
    pub fn with_config(changes: &Value) -> Self {
        let mut config = json!({
            "architectures": ["LlamaForCausalLM"], "vocab_size": VOCAB, "hidden_size": WIDTH,
            "intermediate_size": INNER, "num_hidden_layers": LAYERS, "num_attention_heads": HEADS,
            "num_key_value_heads": KV_HEADS, "head_dim": HEAD, "max_position_embeddings": 512,
            "rms_norm_eps": 1e-5, "rope_theta": 500.0,
        });
        config.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        let settings = json!({ "bos_token": "<s>", "eos_token": { "content": "</s>" }, "chat_template": "inline" });
        Self {
            tensors: tensors(&config),
            json: [
                ("config.json", config),
                ("tokenizer.json", tokenizer()),
                ("tokenizer_config.json", settings),
            ]
            .into(),
            dtype: Dtype::BF16,
            shards: 1,
        }
    }

    pub fn file(&mut self, name: &'static str) -> &mut Value {
        self.json.entry(name).or_default()
    }

    pub fn files(&self) -> BTreeMap<String, Vec<u8>> {
        let mut files: BTreeMap<_, _> = self
            .json
            .iter()
            .map(|(name, json)| (name.to_string(), json.to_string().into()))
            .collect();
        let encode = |&value: &f32| match self.dtype {
            Dtype::BF16 => bf16::from_f32(value).to_le_bytes().to_vec(),
            Dtype::F16 => f16::from_f32(value).to_le_bytes().to_vec(),
            _ => value.to_le_bytes().to_vec(),
        };
        let mut index = json!({});
        for shard in 0..self.shards {
            let file = if self.shards == 1 {
                "model.safetensors".into()
            } else {
                format!("model-{shard}.safetensors")
            };
            let own = self.tensors.iter().skip(shard).step_by(self.shards);
            let own: Vec<_> = own
                .map(|(name, (shape, values))| {
                    (name, shape, Vec::from_iter(values.iter().flat_map(encode)))
                })
                .collect();
            own.iter().for_each(|(name, ..)| index[name] = json!(file));
            let views = own.iter().map(|(name, shape, bytes)| {
                (name, TensorView::new(self.dtype, shape.to_vec(), bytes).unwrap())
            });
            files.insert(file, safetensors::serialize(views, None).unwrap());
        }
        if self.shards > 1 {
            files.insert(
                "model.safetensors.index.json".into(),
                json!({ "weight_map": index }).to_string().into(),
            );
        }
        files
    }

    /// Writes it to `~/tiny`, and returns that spec.
    pub fn save(&self, machine: &Machine) -> String {
        for (name, bytes) in self.files() {
            machine.write(&format!("tiny/{name}"), bytes);
        }
        "~/tiny".into()
    }

    /// The logits after the last token.
    pub fn logits(&self, tokens: &[i32]) -> Vec<f32> {
        let embedding = &self.tensors["model.embed_tokens.weight"].1;
        let mut states: Vec<_> = tokens
            .iter()
            .map(|&token| embedding[token as usize * WIDTH..][..WIDTH].to_vec())
            .collect();
        for layer in 0..LAYERS {
            let name = |part: &str| format!("model.layers.{layer}.{part}");
            let (mut keys, mut values) = (Vec::new(), Vec::new());
            for (position, state) in states.iter_mut().enumerate() {
                let input = self.norm(&name("input_layernorm"), state);
                let query = self.rotate(self.linear(&name("self_attn.q_proj"), &input), position);
                keys.push(self.rotate(self.linear(&name("self_attn.k_proj"), &input), position));
                values.push(self.linear(&name("self_attn.v_proj"), &input));
                add(
                    state,
                    &self.linear(&name("self_attn.o_proj"), &attend(&query, &keys, &values)),
                    1.0,
                );

                let input = self.norm(&name("post_attention_layernorm"), state);
                let (gate, up) = (
                    self.linear(&name("mlp.gate_proj"), &input),
                    self.linear(&name("mlp.up_proj"), &input),
                );
                let inner: Vec<_> = gate
                    .iter()
                    .zip(up)
                    .map(|(gate, up)| up * gate / (1.0 + (-gate).exp()))
                    .collect();
                add(state, &self.linear(&name("mlp.down_proj"), &inner), 1.0);
            }
        }
        let head = if self.tensors.contains_key("lm_head.weight") {
            "lm_head"
        } else {
            "model.embed_tokens"
        };
        self.linear(head, &self.norm("model.norm", states.last().unwrap()))
    }

    fn linear(&self, name: &str, input: &[f32]) -> Vec<f32> {
        let rows = self.tensors[&format!("{name}.weight")].1.chunks(input.len());
        let mut output: Vec<_> = rows.map(|row| dot(row, input)).collect();
        if let Some((_, bias)) = self.tensors.get(&format!("{name}.bias")) {
            add(&mut output, bias, 1.0);
        }
        output
    }

    fn norm(&self, name: &str, input: &[f32]) -> Vec<f32> {
        let root = (dot(input, input) / WIDTH as f32 + 1e-5).sqrt();
        input
            .iter()
            .zip(&self.tensors[&format!("{name}.weight")].1)
            .map(|(x, weight)| x / root * weight)
            .collect()
    }

    fn rotate(&self, mut heads: Vec<f32>, position: usize) -> Vec<f32> {
        for pair in 0..HEAD / 2 {
            let (frequency, gain) = self.frequency(pair);
            let (sin, cos) = (position as f32 * frequency).sin_cos();
            for head in heads.chunks_mut(HEAD) {
                let (a, b) = (gain * head[pair], gain * head[pair + HEAD / 2]);
                (head[pair], head[pair + HEAD / 2]) = (a * cos - b * sin, a * sin + b * cos);
            }
        }
        heads
    }

    /// A pair's rotary frequency, and the gain that goes with it.
    fn frequency(&self, pair: usize) -> (f32, f32) {
        let config = &self.json["config.json"];
        let rope = config.get("rope_parameters").unwrap_or(&config["rope_scaling"]);
        let number =
            |key: &str| rope.get(key).unwrap_or(&config[key]).as_f64().unwrap_or(1.0) as f32;
        let (base, factor, trained) =
            (number("rope_theta"), number("factor"), number("original_max_position_embeddings"));
        let plain = base.powf(-2.0 * pair as f32 / HEAD as f32);
        let mix = |scaled: f32| plain * (1.0 - scaled) + plain / factor * scaled;
        match rope["rope_type"].as_str() {
            Some("llama3") => {
                let (turns, low, high) =
                    (trained * plain / TAU, number("low_freq_factor"), number("high_freq_factor"));
                (mix(((high - turns) / (high - low)).clamp(0.0, 1.0)), 1.0)
            }
            Some("yarn") => {
                let pair_with =
                    |turns: f32| HEAD as f32 * (trained / (turns * TAU)).ln() / (2.0 * base.ln());
                let (low, high) = (pair_with(32.0).floor().max(0.0), pair_with(1.0).ceil());
                (mix(((pair as f32 - low) / (high - low)).clamp(0.0, 1.0)), 1.0 + 0.1 * factor.ln())
            }
            _ => (mix(1.0), 1.0),
        }
    }
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn add(sum: &mut [f32], term: &[f32], scale: f32) {
    sum.iter_mut().zip(term).for_each(|(sum, term)| *sum += scale * term);
}

fn attend(query: &[f32], keys: &[Vec<f32>], values: &[Vec<f32>]) -> Vec<f32> {
    let mut output = vec![0.0; query.len()];
    for (head, (query, output)) in query.chunks(HEAD).zip(output.chunks_mut(HEAD)).enumerate() {
        let shared = head / (HEADS / KV_HEADS) * HEAD;
        let weights: Vec<_> = keys
            .iter()
            .map(|key| (dot(query, &key[shared..]) / (HEAD as f32).sqrt()).exp())
            .collect();
        let total: f32 = weights.iter().sum();
        for (weight, value) in weights.iter().zip(values) {
            add(output, &value[shared..], weight / total);
        }
    }
    output
}

fn tensors(config: &Value) -> BTreeMap<String, (Vec<usize>, Vec<f32>)> {
    let mut shapes = vec![
        ("model.embed_tokens.weight".to_owned(), vec![VOCAB, WIDTH]),
        ("model.norm.weight".into(), vec![WIDTH]),
    ];
    if config["tie_word_embeddings"] != true {
        shapes.push(("lm_head.weight".into(), vec![VOCAB, WIDTH]));
    }
    for layer in 0..LAYERS {
        for (name, shape) in [
            ("input_layernorm", &[WIDTH][..]),
            ("post_attention_layernorm", &[WIDTH]),
            ("self_attn.q_proj", &[HEADS * HEAD, WIDTH]),
            ("self_attn.k_proj", &[KV_HEADS * HEAD, WIDTH]),
            ("self_attn.v_proj", &[KV_HEADS * HEAD, WIDTH]),
            ("self_attn.o_proj", &[WIDTH, HEADS * HEAD]),
            ("mlp.gate_proj", &[INNER, WIDTH]),
            ("mlp.up_proj", &[INNER, WIDTH]),
            ("mlp.down_proj", &[WIDTH, INNER]),
        ] {
            shapes.push((format!("model.layers.{layer}.{name}.weight"), shape.to_vec()));
            let biased = if name.starts_with("mlp") { "mlp_bias" } else { "attention_bias" };
            if shape.len() == 2 && config[biased] == true {
                shapes.push((format!("model.layers.{layer}.{name}.bias"), vec![shape[0]]));
            }
        }
    }
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    let filled = |(name, shape): (String, Vec<usize>)| {
        let centre = if name.contains("norm") { 1.0 } else { 0.0 };
        // Steps of 1/128 are exact in every type that a checkpoint is saved in.
        let values = (0..shape.iter().product())
            .map(|_: usize| centre + rng.random_range(-28..=28) as f32 / 128.0);
        let values = values.collect();
        (name, (shape, values))
    };
    shapes.into_iter().map(filled).collect()
}

/// Each byte is the token with its number, and the only merge is `ab`.
fn tokenizer() -> Value {
    let mut stand_ins = '\u{100}'..;
    let mut vocab = json!({ "ab": 256 });
    for byte in 0..=u8::MAX {
        let visible = matches!(byte, 33..=126 | 161..=172 | 174..);
        let letter = if visible { char::from(byte) } else { stand_ins.next().unwrap() };
        vocab[letter.to_string()] = json!(byte);
    }
    json!({
        "added_tokens": [
            { "id": START, "content": "<s>", "special": true },
            { "id": END, "content": "</s>", "special": true },
            { "id": 259, "content": "<think>", "special": false },
            { "id": 260, "content": "<|role|>", "special": false },
        ],
        "pre_tokenizer": { "type": "ByteLevel", "add_prefix_space": false },
        "model": { "type": "BPE", "vocab": vocab, "merges": [["a", "b"]] },
    })
}
