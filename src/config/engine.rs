//! The engine's options as a table, which both the flags and the config file read.

use std::ops::RangeInclusive;

use super::{TEXT_LIMIT, expand_home, read_text_file};
use crate::chat::NamedTemplate;
use crate::engine::{CacheType, EngineOptions, MAX_WINDOW, MIN_WINDOW, SwapMode};

const MAX_THREADS: usize = 512;

pub struct EngineKey {
    /// The long flag, and the key under `[engine]`.
    pub name: &'static str,
    pub short: Option<char>,
    /// What stands for the value in help; `None` for a flag that takes none.
    pub value: Option<&'static str>,
    pub help: &'static str,
    pub set: fn(&mut EngineOptions, &str) -> Result<(), String>,
}

/// `ctx-size` is not here: a session stores it, so it is layered with the session's settings.
pub const ENGINE_KEYS: &[EngineKey] = &[
    EngineKey {
        name: "batch-size",
        short: Some('b'),
        value: Some("N"),
        help: "The most tokens evaluated at once",
        set: |o, text| whole(text, 1..=MAX_WINDOW).map(|n| o.batch_size = Some(n)),
    },
    EngineKey {
        name: "threads",
        short: Some('t'),
        value: Some("N"),
        help: "Threads for writing a reply (-1: automatic)",
        set: |o, text| threads(text).map(|n| o.threads = n),
    },
    EngineKey {
        name: "threads-batch",
        short: None,
        value: Some("N"),
        help: "Threads for evaluating a prompt (-1: automatic)",
        set: |o, text| threads(text).map(|n| o.threads_batch = n),
    },
    EngineKey {
        name: "gpu-layers",
        short: None,
        value: Some("N"),
        help: "Layers on the GPU: a number, all, or auto for what fits",
        set: |o, text| gpu_layers(text).map(|n| o.gpu_layers = n),
    },
    EngineKey {
        name: "tensor-split",
        short: None,
        value: Some("A,B,..."),
        help: "Each GPU's share of the model, such as 3,1",
        set: |o, text| shares(text).map(|shares| o.tensor_split = shares),
    },
    EngineKey {
        name: "cpu-moe",
        short: None,
        value: None,
        help: "Keep a mixture of experts' weights on the CPU",
        set: |o, text| parse_switch(text).map(|on| o.cpu_moe = on),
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
        help: "Type of the key cache: f32, f16, bf16, q8_0 or q4_0",
        set: |o, text| choice(text, CACHE_TYPES).map(|kind| o.cache_type_k = kind),
    },
    EngineKey {
        name: "cache-type-v",
        short: None,
        value: Some("TYPE"),
        help: "Type of the value cache: f32, f16, bf16, q8_0 or q4_0",
        set: |o, text| choice(text, CACHE_TYPES).map(|kind| o.cache_type_v = kind),
    },
    EngineKey {
        name: "swap",
        short: None,
        value: Some("reevaluate|shift"),
        help: "How a full window makes room: exactly, or fast and slightly lossy",
        set: |o, text| choice(text, SWAP_MODES).map(|mode| o.swap = mode),
    },
    EngineKey {
        name: "no-speculate",
        short: None,
        value: None,
        help: "Do not guess ahead from the conversation's own text",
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
            o.chat_template = Some(source.map_err(|error| format!("{error:#}"))?);
            Ok(())
        },
    },
];

const CACHE_TYPES: &[(&str, CacheType)] = &[
    ("f32", CacheType::F32),
    ("f16", CacheType::F16),
    ("bf16", CacheType::Bf16),
    ("q8_0", CacheType::Q8_0),
    ("q4_0", CacheType::Q4_0),
];

const SWAP_MODES: &[(&str, SwapMode)] =
    &[("reevaluate", SwapMode::Reevaluate), ("shift", SwapMode::Shift)];

/// 0 lets the engine choose.
pub fn parse_ctx_size(text: &str) -> Result<usize, String> {
    if text == "0" || is_auto(text) {
        return Ok(0);
    }
    whole(text, MIN_WINDOW..=MAX_WINDOW).map_err(|why| format!("{why}, or auto"))
}

pub fn parse_switch(text: &str) -> Result<bool, String> {
    match text.to_ascii_lowercase().as_str() {
        "on" | "true" | "yes" | "1" => Ok(true),
        "off" | "false" | "no" | "0" => Ok(false),
        _ => Err("expected on or off".into()),
    }
}

pub fn parse_switch_or_auto(text: &str) -> Result<Option<bool>, String> {
    if is_auto(text) {
        return Ok(None);
    }
    parse_switch(text).map(Some).map_err(|_| "expected on, off or auto".into())
}

pub(super) fn is_auto(text: &str) -> bool {
    text.eq_ignore_ascii_case("auto")
}

pub(super) fn whole(text: &str, range: RangeInclusive<usize>) -> Result<usize, String> {
    let number = text.parse().ok().filter(|n| range.contains(n));
    number
        .ok_or_else(|| format!("expected a whole number from {} to {}", range.start(), range.end()))
}

fn threads(text: &str) -> Result<Option<usize>, String> {
    if text == "-1" || is_auto(text) { Ok(None) } else { whole(text, 1..=MAX_THREADS).map(Some) }
}

fn gpu_layers(text: &str) -> Result<Option<u32>, String> {
    const ALL: usize = i32::MAX as usize;
    match text.to_ascii_lowercase().as_str() {
        "auto" | "-1" => Ok(None),
        "all" => Ok(Some(ALL as u32)),
        _ => whole(text, 0..=ALL)
            .map(|n| Some(n as u32))
            .map_err(|_| "expected a number of layers, all or auto".into()),
    }
}

fn shares(text: &str) -> Result<Vec<f32>, String> {
    let share = |part: &str| part.trim().parse().ok().filter(|n: &f32| n.is_finite() && *n >= 0.0);
    let shares: Option<Vec<f32>> = text.split([',', '/']).map(share).collect();
    shares.ok_or_else(|| "expected one share for each GPU, such as 3,1".into())
}

fn choice<T: Copy>(text: &str, choices: &[(&str, T)]) -> Result<T, String> {
    let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
    found.map(|&(_, value)| value).ok_or_else(|| {
        let names: Vec<&str> = choices.iter().map(|&(name, _)| name).collect();
        format!("expected one of {}", names.join(", "))
    })
}
