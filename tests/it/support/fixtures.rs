//! A small random-weight GGUF for each kind of memory that llama.cpp has, and projectors and
//! adapters for them.
//!
//! Their text is noise, but their logits depend on the whole history, so they show whether a swap,
//! rewind or restore left the right state behind. This file stands alone, so that benchmarks and
//! examples can include it by path.

use std::fs;
use std::path::{Path, PathBuf};

use nkeep::models::gguf::{Header, TensorType, Value};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

const EMBD: usize = 64;
const FF: usize = 64;
const HEADS: usize = 2;
const KV_HEADS: usize = 1;
const HEAD: usize = 32;
const BLOCKS: [&str; 2] = ["blk.0", "blk.1"];
const TEMPLATE: &str = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n\
    {% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Plain attention: any tail can be removed.
    Plain,
    /// A sliding window of 32 tokens: a saved state lacks the cells behind it.
    Sliding,
    /// No tail can be removed.
    Recurrent,
    /// Attention and recurrence with M-RoPE: no tail can be removed, and shifting aborts.
    Hybrid,
    /// Plain attention whose positions rotate differently in a cache of over 512 cells.
    LongRope,
    /// Plain attention with M-RoPE. It is not among `ALL`, since only images set it apart.
    MRope,
}

/// How a projector reads images. Each fits every `Kind` of model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoder {
    /// As Qwen's: a cell for each 8 × 8 pixels, with fewer positions under M-RoPE.
    Grid,
    /// As Gemma 3's: 49 cells for any image, which all attend to each other.
    NonCausal,
}

impl Kind {
    pub const ALL: [Self; 5] =
        [Self::Plain, Self::Sliding, Self::Recurrent, Self::Hybrid, Self::LongRope];

    /// The model's `general.name`, and its file's stem.
    pub fn name(self) -> &'static str {
        match self {
            Self::Plain => "plain",
            Self::Sliding => "sliding",
            Self::Recurrent => "recurrent",
            Self::Hybrid => "hybrid",
            Self::LongRope => "longrope",
            Self::MRope => "mrope",
        }
    }
}

pub fn fixture(kind: Kind) -> PathBuf {
    fixture_with_seed(kind, 0)
}

/// Another seed gives other weights of the same shape, as a fine-tune has.
pub fn fixture_with_seed(kind: Kind, seed: u64) -> PathBuf {
    stored(kind.name(), seed, || build(kind, seed))
}

pub fn projector_fixture(encoder: Encoder) -> PathBuf {
    // In a folder of their own, or they would be found beside every model.
    stored(&format!("projectors/mmproj-{encoder:?}"), 0, || projector(encoder))
}

/// A LoRA adapter of this rank for `Kind::Plain`.
pub fn adapter_fixture(rank: usize) -> PathBuf {
    stored(&format!("adapters/rank-{rank}"), 0, || adapter(rank))
}

fn stored(name: &str, seed: u64, build: impl FnOnce() -> Model) -> PathBuf {
    // Cargo sets this for tests and benchmarks, but not for examples.
    let root = option_env!("CARGO_TARGET_TMPDIR")
        .unwrap_or(concat!(env!("CARGO_MANIFEST_DIR"), "/target/tmp"));
    // Naming the folder after this source keeps a change here from meeting stale files.
    let recipe = xxhash_rust::xxh3::xxh3_64(include_bytes!("fixtures.rs"));
    let path = Path::new(root).join(format!("fixtures-{recipe:016x}/seed-{seed}/{name}.gguf"));
    if let Some(folder) = path.parent().filter(|_| !path.exists()) {
        fs::create_dir_all(folder).expect("the fixture folder can be made");
        let file = tempfile::NamedTempFile::new_in(folder).expect("the folder is writable");
        build().write(file.as_file()).expect("the fixture can be written");
        // A parallel test may have got there first, and be using its file.
        let kept = file.persist_noclobber(&path);
        assert!(path.exists(), "cannot store the fixture: {kept:?}");
    }
    path
}

fn build(kind: Kind, seed: u64) -> Model {
    let (arch, add_blocks): (_, fn(&mut Model)) = match kind {
        Kind::Plain => ("llama", llama),
        Kind::Sliding => ("gemma3", gemma3),
        Kind::Recurrent => ("mamba", mamba),
        Kind::Hybrid => ("qwen35", qwen35),
        Kind::LongRope => ("phi3", phi3),
        Kind::MRope => ("qwen2vl", qwen2vl),
    };
    let mut model = Model::new(kind.name(), arch, seed);
    add_blocks(&mut model);
    model
}

struct Model {
    arch: &'static str,
    header: Header,
    tensors: Vec<Vec<u8>>,
    rng: Xoshiro256PlusPlus,
}

impl Model {
    fn empty(arch: &'static str, seed: u64) -> Self {
        let mut header = Header::default();
        header.set("general.architecture", arch);
        Self { arch, header, tensors: Vec::new(), rng: Xoshiro256PlusPlus::seed_from_u64(seed) }
    }

    fn new(name: &str, arch: &'static str, seed: u64) -> Self {
        let control = ["<unk>", "<s>", "</s>", "<|im_start|>", "<|im_end|>"].map(String::from);
        let bytes = (0..=u8::MAX).map(|byte| format!("<0x{byte:02X}>"));
        let letters = std::iter::once('\u{2581}').chain('!'..='~').map(String::from);
        let tokens: Vec<String> = control.into_iter().chain(bytes).chain(letters).collect();
        let types = [&[2][..], &[3; 4], &[6; 256], &[1; 95]].concat();
        let vocabulary = tokens.len();

        let mut model = Self::empty(arch, seed);
        let header = &mut model.header;
        header.set("general.name", name);
        header.set("general.file_type", Value::U32(0));
        header.set(&format!("{arch}.attention.layer_norm_rms_epsilon"), Value::F32(1e-5));
        header.set("tokenizer.ggml.model", "llama");
        header.set("tokenizer.ggml.tokens", Value::Texts(tokens));
        header.set("tokenizer.ggml.scores", Value::F32s(vec![0.0; vocabulary]));
        header.set("tokenizer.ggml.token_type", Value::I32s(types));
        header.set("tokenizer.ggml.bos_token_id", Value::U32(1));
        header.set("tokenizer.ggml.eos_token_id", Value::U32(4));
        header.set("tokenizer.ggml.add_bos_token", Value::Bool(true));
        header.set("tokenizer.chat_template", TEMPLATE);

        model.sizes(&[
            ("block_count", BLOCKS.len()),
            ("context_length", 4096),
            ("embedding_length", EMBD),
        ]);
        model.dense("token_embd", vocabulary, EMBD, 1.0);
        model.dense("output", vocabulary, EMBD, 3.0);
        model.fill("output_norm.weight", EMBD, 1.0);
        model
    }

    fn sizes(&mut self, sizes: &[(&str, usize)]) {
        for &(key, size) in sizes {
            self.header.set(&format!("{}.{key}", self.arch), Value::U32(size as u32));
        }
    }

    fn put(&mut self, name: &str, shape: &[usize], draw: impl Fn(&mut Xoshiro256PlusPlus) -> f32) {
        self.header.add_tensor(name, shape, TensorType::F32);
        let values = (0..shape.iter().product()).map(|_: usize| draw(&mut self.rng));
        self.tensors.push(values.flat_map(f32::to_le_bytes).collect());
    }

    fn fill(&mut self, name: &str, len: usize, value: f32) {
        self.put(name, &[len], |_| value);
    }

    fn dense(&mut self, name: &str, outputs: usize, inputs: usize, gain: f32) {
        let deviation = gain / (inputs as f32).sqrt();
        // Three uniform draws from -1..1 sum to a bell curve of variance 1, alike on any platform.
        self.put(&format!("{name}.weight"), &[outputs, inputs], |rng| {
            deviation * (0..3).map(|_| rng.random_range(-1.0..1.0_f32)).sum::<f32>()
        });
    }

    fn norms(&mut self, block: &str, names: &[&str], len: usize) {
        for name in names {
            self.fill(&format!("{block}.{name}.weight"), len, 1.0);
        }
    }

    fn heads(&mut self) {
        self.sizes(&[
            ("feed_forward_length", FF),
            ("attention.head_count", HEADS),
            ("attention.head_count_kv", KV_HEADS),
            ("attention.key_length", HEAD),
            ("attention.value_length", HEAD),
        ]);
    }

    fn state_space(&mut self, inner: usize, state: usize, rank: usize) {
        self.sizes(&[
            ("ssm.conv_kernel", 4),
            ("ssm.inner_size", inner),
            ("ssm.state_size", state),
            ("ssm.time_step_rank", rank),
        ]);
    }

    fn attention(&mut self, block: &str, query_len: usize) {
        self.dense(&format!("{block}.attn_q"), query_len, EMBD, 1.0);
        self.dense(&format!("{block}.attn_k"), KV_HEADS * HEAD, EMBD, 1.0);
        self.dense(&format!("{block}.attn_v"), KV_HEADS * HEAD, EMBD, 1.0);
        self.dense(&format!("{block}.attn_output"), EMBD, HEADS * HEAD, 1.0);
    }

    fn feed_forward(&mut self, block: &str) {
        self.dense(&format!("{block}.ffn_gate"), FF, EMBD, 1.0);
        self.dense(&format!("{block}.ffn_up"), FF, EMBD, 1.0);
        self.dense(&format!("{block}.ffn_down"), EMBD, FF, 1.0);
    }

    fn write(&self, file: &fs::File) -> std::io::Result<()> {
        let mut writer = self.header.write_to(file)?;
        self.tensors.iter().try_for_each(|bytes| writer.append(bytes))?;
        writer.finish()
    }
}

fn llama(model: &mut Model) {
    model.heads();
    for block in BLOCKS {
        model.norms(block, &["attn_norm", "ffn_norm"], EMBD);
        model.attention(block, HEADS * HEAD);
        model.feed_forward(block);
    }
}

fn qwen2vl(model: &mut Model) {
    llama(model);
    model.header.set("qwen2vl.rope.dimension_sections", Value::I32s(vec![6, 5, 5, 0]));
}

fn phi3(model: &mut Model) {
    model.heads();
    model.sizes(&[("rope.scaling.original_context_length", 512)]);
    model.fill("rope_factors_short.weight", HEAD / 2, 1.0);
    model.put("rope_factors_long.weight", &[HEAD / 2], |rng| rng.random_range(1.0..8.0));
    for block in BLOCKS {
        model.norms(block, &["attn_norm", "ffn_norm"], EMBD);
        model.dense(&format!("{block}.attn_qkv"), (HEADS + 2 * KV_HEADS) * HEAD, EMBD, 1.0);
        model.dense(&format!("{block}.attn_output"), EMBD, HEADS * HEAD, 1.0);
        model.dense(&format!("{block}.ffn_up"), 2 * FF, EMBD, 1.0);
        model.dense(&format!("{block}.ffn_down"), EMBD, FF, 1.0);
    }
}

fn gemma3(model: &mut Model) {
    llama(model);
    model.sizes(&[("attention.sliding_window", 32), ("attention.sliding_window_pattern", 2)]);
    for block in BLOCKS {
        model.norms(block, &["post_attention_norm", "post_ffw_norm"], EMBD);
        model.norms(block, &["attn_q_norm", "attn_k_norm"], HEAD);
    }
}

fn mamba(model: &mut Model) {
    let (inner, state, rank) = (2 * EMBD, 16, 4);
    model.sizes(&[("feed_forward_length", 0), ("attention.head_count", 0)]);
    model.state_space(inner, state, rank);
    for block in BLOCKS {
        model.norms(block, &["attn_norm"], EMBD);
        model.dense(&format!("{block}.ssm_in"), 2 * inner, EMBD, 1.0);
        model.dense(&format!("{block}.ssm_conv1d"), inner, 4, 1.0);
        model.dense(&format!("{block}.ssm_x"), rank + 2 * state, inner, 3.0);
        model.dense(&format!("{block}.ssm_dt"), inner, rank, 0.2);
        model.dense(&format!("{block}.ssm_out"), EMBD, inner, 1.0);
        model.fill(&format!("{block}.ssm_conv1d.bias"), inner, 0.0);
        model.fill(&format!("{block}.ssm_dt.bias"), inner, -2.0);
        model.put(&format!("{block}.ssm_a"), &[inner, state], |rng| rng.random_range(-0.2..-0.01));
        model.fill(&format!("{block}.ssm_d"), inner, 1.0);
    }
}

fn qwen35(model: &mut Model) {
    let (state, groups) = (32, 2);
    let inner = state * groups;
    model.heads();
    model.state_space(inner, state, groups);
    model.sizes(&[
        ("rope.dimension_count", HEAD),
        ("full_attention_interval", 2),
        ("ssm.group_count", groups),
    ]);
    model.header.set("qwen35.rope.dimension_sections", Value::I32s(vec![6, 5, 5, 0]));
    for block in BLOCKS {
        model.norms(block, &["attn_norm", "post_attention_norm"], EMBD);
        model.feed_forward(block);
    }
    let [recurrent, full] = BLOCKS;
    model.dense(&format!("{recurrent}.attn_qkv"), 3 * inner, EMBD, 1.0);
    model.dense(&format!("{recurrent}.attn_gate"), inner, EMBD, 1.0);
    model.dense(&format!("{recurrent}.ssm_conv1d"), 3 * inner, 4, 1.0);
    model.dense(&format!("{recurrent}.ssm_beta"), groups, EMBD, 1.0);
    model.dense(&format!("{recurrent}.ssm_alpha"), groups, EMBD, 1.0);
    model.dense(&format!("{recurrent}.ssm_out"), EMBD, inner, 1.0);
    model.norms(recurrent, &["ssm_norm"], state);
    model.fill(&format!("{recurrent}.ssm_dt.bias"), groups, 0.0);
    model.fill(&format!("{recurrent}.ssm_a"), groups, -0.02);
    // The query's second half is a gate.
    model.attention(full, 2 * HEADS * HEAD);
    model.norms(full, &["attn_q_norm", "attn_k_norm"], HEAD);
}

fn projector(encoder: Encoder) -> Model {
    let (side, patch, block) = (112, 4, "v.blk.0");
    let mut model = Model::empty("clip", 0);
    model.header.set("clip.has_vision_encoder", Value::Bool(true));
    model.header.set("clip.vision.attention.layer_norm_epsilon", Value::F32(1e-5));
    model.header.set("clip.vision.image_mean", Value::F32s(vec![0.5; 3]));
    model.header.set("clip.vision.image_std", Value::F32s(vec![0.5; 3]));
    model.sizes(&[
        ("vision.block_count", 1),
        ("vision.embedding_length", EMBD),
        ("vision.feed_forward_length", FF),
        ("vision.attention.head_count", HEADS),
        ("vision.projection_dim", EMBD),
        ("vision.image_size", side),
        ("vision.patch_size", patch),
    ]);
    model.norms(block, &["ln1", "ln2"], EMBD);
    for name in ["attn_q", "attn_k", "attn_v", "attn_out", "ffn_up", "ffn_down"] {
        model.dense(&format!("{block}.{name}"), EMBD, EMBD, 1.0);
        model.fill(&format!("{block}.{name}.bias"), EMBD, 0.0);
    }
    let patches = |model: &mut Model, name| {
        model.put(name, &[EMBD, 3, patch, patch], |rng| rng.random_range(-0.3..0.3))
    };
    patches(&mut model, "v.patch_embd.weight");
    match encoder {
        Encoder::Grid => {
            model.header.set("clip.projector_type", "qwen2vl_merger");
            patches(&mut model, "v.patch_embd.weight.1");
            for (name, inputs) in [("mm.0", 4 * EMBD), ("mm.2", EMBD)] {
                model.dense(name, EMBD, inputs, 1.0);
                model.fill(&format!("{name}.bias"), EMBD, 0.0);
            }
        }
        Encoder::NonCausal => {
            model.header.set("clip.projector_type", "gemma3");
            model.dense("v.position_embd", (side / patch).pow(2), EMBD, 1.0);
            model.dense("mm.input_projection", EMBD, EMBD, 1.0);
            model.fill("mm.soft_emb_norm.weight", EMBD, 1.0);
        }
    }
    model
}

fn adapter(rank: usize) -> Model {
    let mut model = Model::empty("llama", rank as u64);
    model.header.set("general.type", "adapter");
    model.header.set("adapter.type", "lora");
    model.header.set("adapter.lora.alpha", Value::F32(rank as f32));
    for block in BLOCKS {
        for (name, outputs) in [("attn_k", KV_HEADS * HEAD), ("ffn_up", FF)] {
            for (half, shape) in [("a", [rank, EMBD]), ("b", [outputs, rank])] {
                let name = format!("{block}.{name}.weight.lora_{half}");
                model.put(&name, &shape, |rng| rng.random_range(-0.2..0.2));
            }
        }
    }
    model
}
