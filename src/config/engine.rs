//! The engine's options as a table, which both the flags and the config file read.

use super::values::{
    bytes, choice, devices, gpu_layers, image_tokens, non_negative, or_auto, parse_switch,
    parse_switch_or_auto, positive, shares, tensor_overrides, threads, whole,
};
use super::{TEXT_LIMIT, expand_home, read_text_file};
use crate::chat::NamedTemplate;
use crate::engine::{CacheType, EngineOptions, LoadMode, MAX_WINDOW, RopeScaling, SwapMode};

const MAX_LAYERS: usize = 1024;

pub struct EngineKey {
    /// The long flag, and the key under `[engine]`.
    pub name: &'static str,
    pub short: Option<char>,
    /// What stands for the value in help; `None` for a flag that takes none.
    pub value: Option<&'static str>,
    pub help: &'static str,
    pub set: fn(&mut EngineOptions, &str) -> Result<(), String>,
}

impl EngineKey {
    /// Whether its value is items between commas, which the config file may give as an array.
    pub fn is_list(&self) -> bool {
        self.value.is_some_and(|value| value.ends_with(",..."))
    }
}

/// `ctx-size` is not here: a session stores it, so it is layered with the session's settings.
pub const ENGINE_KEYS: &[EngineKey] = &[
    EngineKey {
        name: "batch-size",
        short: Some('b'),
        value: Some("N"),
        help: "The most tokens in one batch",
        set: |o, text| whole(text, 1..=MAX_WINDOW).map(|n| o.batch_size = Some(n)),
    },
    EngineKey {
        name: "ubatch-size",
        short: None,
        value: Some("N"),
        help: "Also limits a batch: the smaller of this and --batch-size is used",
        set: |o, text| whole(text, 0..=MAX_WINDOW).map(|n| o.ubatch_size = (n > 0).then_some(n)),
    },
    EngineKey {
        name: "threads",
        short: Some('t'),
        value: Some("N"),
        help: "Threads for decoding (-1: automatic)",
        set: |o, text| threads(text).map(|n| o.threads = n),
    },
    EngineKey {
        name: "threads-batch",
        short: None,
        value: Some("N"),
        help: "Threads for prompt processing (-1: automatic)",
        set: |o, text| threads(text).map(|n| o.threads_batch = n),
    },
    EngineKey {
        name: "device",
        short: None,
        value: Some("NAME,..."),
        help: "The GPUs to use, as nkeep doctor names them; none for the CPU alone, or auto",
        set: |o, text| devices(text).map(|names| o.weights.devices = names),
    },
    EngineKey {
        name: "gpu-layers",
        short: None,
        value: Some("N"),
        help: "Layers on the GPU: a number, all, or auto for what fits",
        set: |o, text| gpu_layers(text).map(|n| o.weights.gpu_layers = n),
    },
    EngineKey {
        name: "tensor-split",
        short: None,
        value: Some("A,B,..."),
        help: "Each GPU's share of the model, such as 3,1",
        set: |o, text| shares(text).map(|shares| o.weights.tensor_split = shares),
    },
    EngineKey {
        name: "cpu-moe",
        short: None,
        value: None,
        help: "Keep a mixture of experts' weights on the CPU",
        set: |o, text| parse_switch(text).map(|on| o.weights.cpu_moe = on),
    },
    EngineKey {
        name: "n-cpu-moe",
        short: None,
        value: Some("N"),
        help: "Keep the experts of the first N layers on the CPU",
        set: |o, text| whole(text, 0..=MAX_LAYERS).map(|n| o.weights.cpu_moe_layers = n),
    },
    EngineKey {
        name: "override-tensor",
        short: None,
        value: Some("REGEX=DEVICE,..."),
        help: "Put the tensors that match on that device, such as exps=CPU; repeatable",
        set: |o, text| tensor_overrides(text).map(|rules| o.weights.overrides = rules),
    },
    EngineKey {
        name: "load-mode",
        short: None,
        value: Some("MODE"),
        help: "How weights are loaded: auto, mmap, none, mlock, mmap+mlock or dio",
        set: |o, text| {
            (o.weights.load_mode, o.weights.mlock) = choice(text, LOAD_MODES)?;
            Ok(())
        },
    },
    EngineKey {
        name: "no-mmap",
        short: None,
        value: None,
        help: "Read the weights into memory instead of mapping their file",
        set: |o, text| {
            if parse_switch(text)? {
                o.weights.load_mode = LoadMode::Read;
            }
            Ok(())
        },
    },
    EngineKey {
        name: "mlock",
        short: None,
        value: None,
        help: "Keep the weights from being swapped out",
        set: |o, text| parse_switch(text).map(|on| o.weights.mlock |= on),
    },
    EngineKey {
        name: "kernels",
        short: None,
        value: Some("on|off"),
        help: "nkeep's own CPU kernels; off uses only llama.cpp's",
        set: |o, text| parse_switch(text).map(|on| o.weights.kernels = on),
    },
    EngineKey {
        name: "flash-attn",
        short: None,
        value: Some("on|off|auto"),
        help: "Flash attention",
        set: |o, text| parse_switch_or_auto(text).map(|on| o.flash_attn = on),
    },
    EngineKey {
        name: "cache-type-k",
        short: None,
        value: Some("TYPE"),
        help: "Type of the KV cache's keys: f32, f16, bf16, q8_0, q5_1, q5_0, q4_1, q4_0, iq4_nl",
        set: |o, text| choice(text, CACHE_TYPES).map(|kind| o.cache_type_k = kind),
    },
    EngineKey {
        name: "cache-type-v",
        short: None,
        value: Some("TYPE"),
        help: "Type of the KV cache's values, from the same list",
        set: |o, text| choice(text, CACHE_TYPES).map(|kind| o.cache_type_v = kind),
    },
    EngineKey {
        name: "kv-budget",
        short: None,
        value: Some("SIZE"),
        help: "Memory for the KV cache of parallel replies, such as 4G, or auto; one window is always allowed",
        set: |o, text| or_auto(text, bytes).map(|size| o.cache_budget = size),
    },
    EngineKey {
        name: "rope-scaling",
        short: None,
        value: Some("none|linear|yarn"),
        help: "The RoPE scaling method, or auto for the model's own",
        set: |o, text| {
            or_auto(text, |text| choice(text, ROPE_SCALINGS)).map(|kind| o.rope.scaling = kind)
        },
    },
    EngineKey {
        name: "rope-scale",
        short: None,
        value: Some("N"),
        help: "Stretch RoPE over a window N times as long",
        set: |o, text| positive(text).map(|n| o.rope.freq_scale = n.map(f32::recip)),
    },
    EngineKey {
        name: "rope-freq-scale",
        short: None,
        value: Some("N"),
        help: "RoPE's frequency scale: 1/N of --rope-scale",
        set: |o, text| positive(text).map(|n| o.rope.freq_scale = n),
    },
    EngineKey {
        name: "rope-freq-base",
        short: None,
        value: Some("N"),
        help: "RoPE's base frequency",
        set: |o, text| positive(text).map(|n| o.rope.freq_base = n),
    },
    EngineKey {
        name: "yarn-orig-ctx",
        short: None,
        value: Some("N"),
        help: "YaRN: the window before scaling",
        set: |o, text| {
            let tokens = or_auto(text, |text| whole(text, 0..=MAX_WINDOW))?;
            o.rope.yarn_orig_ctx = tokens.filter(|&n| n > 0).map(|n| n as u32);
            Ok(())
        },
    },
    EngineKey {
        name: "yarn-ext-factor",
        short: None,
        value: Some("N"),
        help: "YaRN: the share of extrapolation (0: interpolate only)",
        set: |o, text| non_negative(text).map(|n| o.rope.yarn_ext_factor = n),
    },
    EngineKey {
        name: "yarn-attn-factor",
        short: None,
        value: Some("N"),
        help: "YaRN: the scale of attention",
        set: |o, text| non_negative(text).map(|n| o.rope.yarn_attn_factor = n),
    },
    EngineKey {
        name: "yarn-beta-fast",
        short: None,
        value: Some("N"),
        help: "YaRN: the low correction dimension",
        set: |o, text| non_negative(text).map(|n| o.rope.yarn_beta_fast = n),
    },
    EngineKey {
        name: "yarn-beta-slow",
        short: None,
        value: Some("N"),
        help: "YaRN: the high correction dimension",
        set: |o, text| non_negative(text).map(|n| o.rope.yarn_beta_slow = n),
    },
    EngineKey {
        name: "image-min-tokens",
        short: None,
        value: Some("N"),
        help: "Scale an image up to about N tokens, for projectors with dynamic resolution",
        set: |o, text| image_tokens(text).map(|n| o.image_tokens.min = n),
    },
    EngineKey {
        name: "image-max-tokens",
        short: None,
        value: Some("N"),
        help: "Scale an image down to about N tokens: faster to encode, with less detail",
        set: |o, text| image_tokens(text).map(|n| o.image_tokens.max = n),
    },
    EngineKey {
        name: "swap",
        short: None,
        value: Some("reevaluate|shift"),
        help: "How a full window makes room: evaluate what stays again (exact), or a context shift (fast, lossy)",
        set: |o, text| choice(text, SWAP_MODES).map(|mode| o.swap = mode),
    },
    EngineKey {
        name: "no-speculate",
        short: None,
        value: None,
        help: "Turn off speculative decoding",
        set: |o, text| parse_switch(text).map(|off| o.speculate = !off),
    },
    EngineKey {
        name: "chat-template",
        short: None,
        value: Some("NAME"),
        help: "A built-in template to use instead: chatml, llama3, gemma, mistral or phi3",
        set: |o, name| NamedTemplate::find(name).map(|t| o.chat_template = Some(t.source.into())),
    },
    EngineKey {
        name: "chat-template-file",
        short: None,
        value: Some("FILE"),
        help: "A Jinja template to use instead of the model's own",
        set: |o, path| {
            let source = read_text_file(&expand_home(path), TEXT_LIMIT);
            let source = source.map_err(|error| format!("{error:#}"))?;
            if source.trim().is_empty() {
                return Err("the file is empty; check that it was saved".into());
            }
            o.chat_template = Some(source);
            Ok(())
        },
    },
];

const CACHE_TYPES: &[(&str, CacheType)] = &[
    ("f32", CacheType::F32),
    ("f16", CacheType::F16),
    ("bf16", CacheType::Bf16),
    ("q8_0", CacheType::Q8_0),
    ("q5_1", CacheType::Q5_1),
    ("q5_0", CacheType::Q5_0),
    ("q4_1", CacheType::Q4_1),
    ("q4_0", CacheType::Q4_0),
    ("iq4_nl", CacheType::Iq4Nl),
];

/// Each with whether it locks the weights in memory.
const LOAD_MODES: &[(&str, (LoadMode, bool))] = &[
    ("auto", (LoadMode::Auto, false)),
    ("mmap", (LoadMode::Mmap, false)),
    ("none", (LoadMode::Read, false)),
    ("mlock", (LoadMode::Read, true)),
    ("mmap+mlock", (LoadMode::Mmap, true)),
    ("dio", (LoadMode::DirectIo, false)),
];

const ROPE_SCALINGS: &[(&str, RopeScaling)] =
    &[("none", RopeScaling::None), ("linear", RopeScaling::Linear), ("yarn", RopeScaling::Yarn)];

const SWAP_MODES: &[(&str, SwapMode)] =
    &[("reevaluate", SwapMode::Reevaluate), ("shift", SwapMode::Shift)];
