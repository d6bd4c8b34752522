//! Chooses llama.cpp's settings for the device and the model, where the user has not.

use std::num::NonZeroU32;
use std::path::Path;

use anyhow::{Result, bail};
use llama_cpp_2::context::params::LlamaContextParams;
use llama_cpp_sys_2 as sys;

use super::model::Model;
use super::placement::{GpuShare, Placement};
use super::{cores, placement};
use crate::chat::Prompter;
use crate::engine::kernels::{self, Scope};
use crate::engine::options::{
    CacheType, EngineOptions, ImageTokens, MAX_WINDOW, MIN_WINDOW, SwapMode,
};
use crate::engine::protocol::ModelInfo;
use crate::engine::rope::Rope;
use crate::sampling::Overrides;

/// For replies, their standbys and the draft together.
pub const MOST_SEQUENCES: usize = 10;
pub const MOST_DRAFT_TOKENS: usize = 24;
/// The most cells that Gemma gives an image, which it must read in one batch.
const NON_CAUSAL_CELLS: usize = 1120;

/// The size of a KV cache. All of its sequences draw on the same cells, one for each token.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capacity {
    pub cells: usize,
    pub sequences: usize,
}

impl Capacity {
    pub fn covers(self, other: Self) -> bool {
        self.cells >= other.cells && self.sequences >= other.sequences
    }
}

/// `progress` returns false to give up.
pub fn load(
    path: &Path,
    options: &EngineOptions,
    progress: impl FnMut(f32) -> bool,
) -> Result<(Model, Placement)> {
    placement::load(path, &options.weights, context_to_fit(options), progress)
}

/// Where [`load`] would put a model of so many layers.
pub fn gpu_share(path: &Path, layers: u32, options: &EngineOptions) -> Result<GpuShare> {
    placement::gpu_share(path, layers, &options.weights, context_to_fit(options))
}

/// The context that the weights must leave room for on a GPU.
fn context_to_fit(options: &EngineOptions) -> LlamaContextParams {
    // A window of 0 is the one that llama.cpp may choose.
    let window = options.ctx_size.unwrap_or(0);
    ContextSetup::with_window(options, true, window)
        .params(Capacity { cells: window, sequences: 1 })
}

/// Every setting of a context, decided.
#[derive(Clone, Debug)]
pub struct ContextSetup {
    pub window: usize,
    pub uses_gpu: bool,
    pub cache_budget: Option<u64>,
    /// The most tokens in one call to llama.cpp.
    pub batch: usize,
    /// The same for an image that cannot be read in parts.
    pub largest_batch: usize,
    /// The same for prefill while the user types, which must give way quickly.
    pub idle_batch: usize,
    /// The same for a prompt beside a reply that is streaming, which must not stall.
    pub shared_batch: usize,
    /// The same for other programs' prompts beside a chat, which must hardly notice them.
    pub guest_batch: usize,
    pub threads: usize,
    pub threads_batch: usize,
    /// The user gave no count, so fewer threads are used while other programs have the cores.
    pub adapts_threads: bool,
    /// `None` lets llama.cpp ask the device.
    pub flash_attn: Option<bool>,
    /// What nkeep computes in llama.cpp's place.
    pub kernels: Scope,
    pub cache_types: (CacheType, CacheType),
    pub image_tokens: ImageTokens,
    pub rope: Rope,
    pub swap: SwapMode,
    pub speculate: bool,
}

impl ContextSetup {
    pub fn new(model: &Model, placement: &Placement, options: &EngineOptions) -> Result<Self> {
        let trained = (model.llama.n_ctx_train() as usize).max(MIN_WINDOW);
        let window = options.ctx_size.unwrap_or(placement.default_window(trained));
        if !(MIN_WINDOW..=MAX_WINDOW).contains(&window) {
            bail!(
                "a window of {window} tokens is out of range; give {MIN_WINDOW} to {MAX_WINDOW} to --ctx-size or /ctx-size"
            );
        }
        if options.swap == SwapMode::Shift && !model.can_shift() {
            bail!(
                "the cache of {} models cannot be shifted; use --swap reevaluate, the default",
                model.architecture()
            );
        }
        let mut setup = Self::with_window(options, placement.uses_gpu(), window);
        let products = options.weights.kernels && !placement.is_all_on_gpu(model);
        let attention =
            products && kernels::suits_attention(model.head_widths(), setup.cache_types);
        if !placement.uses_gpu() {
            // On a CPU, llama.cpp's flash attention decodes much slower deep in a window than its
            // plain one. It needs it for a quantised value cache.
            setup.flash_attn.get_or_insert(attention || options.cache_type_v.is_quantized());
        }
        setup.kernels = Scope { products, attention: attention && setup.flash_attn != Some(false) };
        Ok(setup)
    }

    fn with_window(options: &EngineOptions, gpu: bool, window: usize) -> Self {
        let threads = options.threads.unwrap_or_else(cores::default_threads).max(1);
        let batch = options.batch().unwrap_or(if gpu { 1024 } else { 128 }).max(1);
        let within_window = |tokens: usize| if window > 0 { tokens.min(window) } else { tokens };
        let image = if options.projector.is_some() { NON_CAUSAL_CELLS } else { 0 };
        Self {
            window,
            uses_gpu: gpu,
            cache_budget: options.cache_budget,
            batch: within_window(batch),
            largest_batch: within_window(batch.max(image)),
            idle_batch: if gpu { batch } else { batch.min(32) },
            shared_batch: if gpu { 128 } else { 16 },
            guest_batch: if gpu { 64 } else { 4 },
            threads,
            adapts_threads: options.threads.or(options.threads_batch).is_none() && !gpu,
            threads_batch: options.threads_batch.unwrap_or(threads).max(1),
            flash_attn: options.flash_attn,
            kernels: Scope::default(),
            cache_types: (options.cache_type_k, options.cache_type_v),
            image_tokens: options.image_tokens,
            rope: options.rope,
            swap: options.swap,
            speculate: options.speculate,
        }
    }

    pub fn params(&self, capacity: Capacity) -> LlamaContextParams {
        // Every sequence gets its next token, however small the batch.
        let batch = self.largest_batch + MOST_SEQUENCES;
        let mut params = self
            .rope
            .params()
            .with_n_ctx(NonZeroU32::new(capacity.cells as u32))
            .with_n_seq_max(capacity.sequences as u32)
            .with_kv_unified(true)
            .with_n_batch(batch as u32)
            .with_n_ubatch(self.largest_batch as u32)
            .with_n_threads(self.threads as i32)
            .with_n_threads_batch(self.threads_batch as i32)
            .with_flash_attention_policy(match self.flash_attn {
                None => sys::LLAMA_FLASH_ATTN_TYPE_AUTO,
                Some(true) => sys::LLAMA_FLASH_ATTN_TYPE_ENABLED,
                Some(false) => sys::LLAMA_FLASH_ATTN_TYPE_DISABLED,
            })
            .with_type_k(self.cache_types.0.into())
            .with_type_v(self.cache_types.1.into())
            // Checkpoints do the rewinding, so the cells behind a sliding window need no room.
            .with_swa_full(false);
        // Unset, a GPU reserves logits for every token of a batch.
        raw_params(&mut params).n_outputs_max =
            batch.min(MOST_DRAFT_TOKENS + MOST_SEQUENCES) as u32;
        params
    }
}

/// For the fields that the wrapper has no setter for.
#[allow(unsafe_code)]
pub fn raw_params(params: &mut LlamaContextParams) -> &mut sys::llama_context_params {
    const { assert!(size_of::<LlamaContextParams>() == size_of::<sys::llama_context_params>()) };
    // SAFETY: the wrapper's one field is this struct, and has its size, so it lies at offset 0.
    unsafe { &mut *std::ptr::from_mut(params).cast() }
}

/// The caller adds the projector and the adapters.
pub fn describe(
    model: &Model,
    placement: &Placement,
    setup: &ContextSetup,
    prompter: &Prompter,
) -> ModelInfo {
    let trained_window = setup.rope.reach(model.llama.n_ctx_train() as usize);
    let too_long = (setup.window > trained_window).then(|| {
        format!("the model was trained on {trained_window} tokens, and may write nonsense past that; lower --ctx-size or /ctx-size")
    });
    ModelInfo {
        name: model.name.clone(),
        quantization: model.quantization(),
        device: placement.device(model),
        uses_gpu: placement.uses_gpu(),
        threads: setup.threads,
        window: setup.window,
        trained_window,
        has_template: prompter.has_template(),
        hides_reasoning_opener: false,
        sees: false,
        calls_tools: prompter.calls_tools(),
        adapters: Vec::new(),
        sampling: Overrides::from_model(|key| model.meta(key)),
        vocabulary: model.vocabulary.clone(),
        notices: placement.notice().into_iter().chain(too_long).collect(),
    }
}
