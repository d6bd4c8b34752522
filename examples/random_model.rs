//! Writes a model with Qwen3-4B's shape and random Q4_K_M weights, for timing without a download.
//!
//! `cargo run --release --example random_model -- OUT.gguf`

use std::fs::File;
use std::io::BufWriter;

use anyhow::{Context, Result};
use half::f16;
use nkeep::models::gguf::{Header, TensorType, Value};
use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

const VOCABULARY: usize = 151_936;
const LAYERS: usize = 36;
const EMBD: usize = 2560;
const FF: usize = 9728;
const HEADS: usize = 32;
const KV_HEADS: usize = 8;
const HEAD: usize = 128;
const Q4_K_M: u32 = 15;
const TEMPLATE: &str = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n\
    {% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}";

fn main() -> Result<()> {
    let path = std::env::args_os().nth(1).context("name the file to write")?;
    let mut header = metadata();
    let tensors = tensors();
    for (name, shape, kind) in &tensors {
        header.add_tensor(&format!("{name}.weight"), shape, *kind);
    }
    let mut out = header.write_to(BufWriter::new(File::create(path)?))?;
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
    for (_, shape, kind) in tensors {
        let count = shape.iter().product();
        // Where a block has its 16-bit units, and values for them that centre the weights on zero.
        let (at, units): (usize, &[f32]) = match kind {
            TensorType::Q4K => (0, &[1e-4, 7.5e-4]),
            TensorType::Q6K => (208, &[1e-5]),
            _ => {
                out.append(&1_f32.to_le_bytes().repeat(count))?;
                continue;
            }
        };
        let units: Vec<_> =
            units.iter().flat_map(|&unit| f16::from_f32(unit).to_le_bytes()).collect();
        let mut blocks = vec![0; kind.bytes(count)];
        rng.fill_bytes(&mut blocks);
        for block in blocks.chunks_mut(kind.bytes(kind.block_len())) {
            block[at..][..units.len()].copy_from_slice(&units);
        }
        out.append(&blocks)?;
    }
    Ok(out.finish()?)
}

fn metadata() -> Header {
    let control = ["<unk>", "<s>", "</s>", "<|im_start|>", "<|im_end|>"].map(String::from);
    let bytes = (0..=u8::MAX).map(|byte| format!("<0x{byte:02X}>"));
    // Every run of up to three letters, and then of four, so that English has tokens of a usual length.
    let letters: Vec<char> = std::iter::once('\u{2581}').chain('a'..='z').collect();
    let words = (1..).map(|mut number: usize| {
        let digit = || {
            let rest = number.checked_sub(1)?;
            number = rest / letters.len();
            Some(letters[rest % letters.len()])
        };
        std::iter::from_fn(digit).collect::<String>()
    });
    let tokens: Vec<_> = control.into_iter().chain(bytes).chain(words).take(VOCABULARY).collect();
    let types = [2].into_iter().chain([3; 4]).chain([6; 256]).chain(std::iter::repeat(1));

    let mut header = Header::default();
    header.set("general.architecture", "qwen3");
    header.set("general.name", "Random-4B");
    header.set("general.file_type", Value::U32(Q4_K_M));
    header.set("tokenizer.ggml.model", "llama");
    header.set("tokenizer.ggml.tokens", Value::Texts(tokens));
    header.set("tokenizer.ggml.token_type", Value::I32s(types.take(VOCABULARY).collect()));
    header.set("tokenizer.ggml.eos_token_id", Value::U32(4));
    header.set("tokenizer.chat_template", TEMPLATE);
    header.set("qwen3.attention.layer_norm_rms_epsilon", Value::F32(1e-6));
    for (key, size) in [
        ("block_count", LAYERS),
        ("context_length", 262_144),
        ("embedding_length", EMBD),
        ("feed_forward_length", FF),
        ("attention.head_count", HEADS),
        ("attention.head_count_kv", KV_HEADS),
        ("attention.key_length", HEAD),
        ("attention.value_length", HEAD),
    ] {
        header.set(&format!("qwen3.{key}"), Value::U32(size as u32));
    }
    header
}

/// Shapes are outputs first. The output layer shares the embedding, as in the real model.
fn tensors() -> Vec<(String, Vec<usize>, TensorType)> {
    let block: [(&str, &[usize]); 11] = [
        ("attn_norm", &[EMBD]),
        ("attn_q", &[HEADS * HEAD, EMBD]),
        ("attn_k", &[KV_HEADS * HEAD, EMBD]),
        ("attn_v", &[KV_HEADS * HEAD, EMBD]),
        ("attn_q_norm", &[HEAD]),
        ("attn_k_norm", &[HEAD]),
        ("attn_output", &[EMBD, HEADS * HEAD]),
        ("ffn_norm", &[EMBD]),
        ("ffn_gate", &[FF, EMBD]),
        ("ffn_up", &[FF, EMBD]),
        ("ffn_down", &[EMBD, FF]),
    ];
    let blocks = (0..LAYERS).flat_map(|layer| {
        block.map(|(name, shape)| {
            let kind = match name {
                _ if shape.len() == 1 => TensorType::F32,
                "attn_v" | "ffn_down" if gets_more_bits(layer) => TensorType::Q6K,
                _ => TensorType::Q4K,
            };
            (format!("blk.{layer}.{name}"), shape.to_vec(), kind)
        })
    });
    let embedding = ("token_embd".into(), vec![VOCABULARY, EMBD], TensorType::Q6K);
    [embedding, ("output_norm".into(), vec![EMBD], TensorType::F32)]
        .into_iter()
        .chain(blocks)
        .collect()
}

/// llama.cpp's rule: the first and last eighth of the layers, and every third between them.
fn gets_more_bits(layer: usize) -> bool {
    !(LAYERS / 8..7 * LAYERS / 8).contains(&layer) || (layer - LAYERS / 8) % 3 == 2
}
