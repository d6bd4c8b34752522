//! Writes a model with Qwen3-4B's shape and random Q4_0 weights, for timing without a download.
//!
//! `cargo run --release --example random_model -- OUT.gguf`

use std::fs::File;
use std::io::BufWriter;

use anyhow::{Context, Result};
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
const TEMPLATE: &str = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n\
    {% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}";

fn main() -> Result<()> {
    let path = std::env::args_os().nth(1).context("name the file to write")?;
    let mut header = metadata();
    let tensors = tensors();
    let kind = |shape: &[usize]| if shape.len() == 1 { TensorType::F32 } else { TensorType::Q4_0 };
    for (name, shape) in &tensors {
        header.add_tensor(&format!("{name}.weight"), shape, kind(shape));
    }
    let mut out = header.write_to(BufWriter::new(File::create(path)?))?;
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
    for (_, shape) in tensors {
        let count: usize = shape.iter().product();
        if shape.len() == 1 {
            out.append(&1_f32.to_le_bytes().repeat(count))?;
            continue;
        }
        // A block is a scale and 32 four-bit weights. Alternating its sign keeps the mean at zero.
        let mut blocks = vec![0; count / 32 * 18];
        rng.fill_bytes(&mut blocks);
        for (block, scale) in blocks.chunks_mut(18).zip([0.005, -0.005].into_iter().cycle()) {
            block[..2].copy_from_slice(&half::f16::from_f32(scale).to_le_bytes());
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
    header.set("general.file_type", Value::U32(2));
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
fn tensors() -> Vec<(String, Vec<usize>)> {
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
        block.map(|(name, shape)| (format!("blk.{layer}.{name}"), shape.to_vec()))
    });
    [("token_embd".into(), vec![VOCABULARY, EMBD]), ("output_norm".into(), vec![EMBD])]
        .into_iter()
        .chain(blocks)
        .collect()
}
