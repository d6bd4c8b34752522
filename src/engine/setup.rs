//! Chooses llama.cpp's settings for the device and the model, where the user has not.

use std::num::NonZeroU32;
use std::path::Path;

use anyhow::{Result, bail};
use llama_cpp_2::context::params::LlamaContextParams;
use llama_cpp_sys_2 as sys;

use super::kernels::{self, Scope};
use super::model::Model;
pub use super::placement::{Placement, same_weights};
use super::speculate::GuessCost;
use super::{
    CacheType, EngineOptions, MAX_WINDOW, MIN_WINDOW, ModelInfo, Rope, SwapMode, backend, placement,
};
use crate::sampling::Overrides;

/// `progress` returns false to give up.
pub fn load(
    path: &Path,
    options: &EngineOptions,
    progress: impl FnMut(f32) -> bool,
) -> Result<(Model, Placement)> {
    placement::load(path, &options.weights, context_to_fit(options), progress)
}

/// Where [`load`] would put a model of so many layers.
pub fn gpu_share(path: &Path, layers: u32, options: &EngineOptions) -> Result<placement::GpuShare> {
    placement::gpu_share(path, layers, &options.weights, context_to_fit(options))
}

/// The context that the weights must leave room for on a GPU.
fn context_to_fit(options: &EngineOptions) -> LlamaContextParams {
    // A window of 0 is the one that llama.cpp may choose.
    let window = options.ctx_size.unwrap_or(0);
    ContextSetup::with_window(options, true, window).params(window)
}

/// Every setting of a context, decided.
#[derive(Clone, Debug)]
pub struct ContextSetup {
    pub window: usize,
    /// The tokens to make room for at first. Clearing a whole window's cache is most of the wait
    /// at launch, so on a CPU the context grows as it fills. A GPU's memory is claimed at once.
    pub first_capacity: usize,
    /// The most tokens in one call to llama.cpp.
    pub batch: usize,
    /// The same for work ahead, which must give way quickly.
    pub idle_batch: usize,
    pub threads: usize,
    pub threads_batch: usize,
    /// `None` lets llama.cpp ask the device.
    pub flash_attn: Option<bool>,
    /// What nkeep computes in llama.cpp's place.
    pub kernels: Scope,
    pub cache_types: (CacheType, CacheType),
    pub rope: Rope,
    pub swap: SwapMode,
    /// `None` turns speculation off.
    pub guess_cost: Option<GuessCost>,
}

impl ContextSetup {
    pub fn new(model: &Model, placement: &Placement, options: &EngineOptions) -> Result<Self> {
        let trained = (model.llama.n_ctx_train() as usize).max(MIN_WINDOW);
        let window = options.ctx_size.unwrap_or(placement.default_window(trained));
        if !(MIN_WINDOW..=MAX_WINDOW).contains(&window) {
            bail!(
                "a window of {window} tokens is out of range; give --ctx-size {MIN_WINDOW} to {MAX_WINDOW}"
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
        let threads = options.threads.unwrap_or_else(backend::default_threads).max(1);
        let batch = options.batch().unwrap_or(if gpu { 1024 } else { 128 }).max(1);
        Self {
            window,
            first_capacity: if gpu { window } else { window.min(batch.max(256)) },
            batch: if window > 0 { batch.min(window) } else { batch },
            idle_batch: if gpu { batch } else { batch.min(32) },
            threads,
            threads_batch: options.threads_batch.unwrap_or(threads).max(1),
            flash_attn: options.flash_attn,
            kernels: Scope::default(),
            cache_types: (options.cache_type_k, options.cache_type_v),
            rope: options.rope,
            swap: options.swap,
            guess_cost: options.speculate.then_some(if gpu {
                GuessCost::GPU
            } else {
                GuessCost::CPU
            }),
        }
    }

    pub fn params(&self, capacity: usize) -> LlamaContextParams {
        self.rope
            .params()
            .with_n_ctx(NonZeroU32::new(capacity as u32))
            .with_n_batch(self.batch as u32)
            .with_n_ubatch(self.batch as u32)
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
            .with_swa_full(false)
    }
}

pub fn describe(
    model: &Model,
    placement: &Placement,
    setup: &ContextSetup,
    has_template: bool,
) -> ModelInfo {
    let trained_window = setup.rope.reach(model.llama.n_ctx_train() as usize);
    let too_long = (setup.window > trained_window).then(|| {
        format!("the model was trained on {trained_window} tokens, and may write nonsense past that; lower --ctx-size")
    });
    ModelInfo {
        name: model.name.clone(),
        quantization: model.quantization(),
        device: placement.device(model),
        uses_gpu: placement.uses_gpu(),
        threads: setup.threads,
        window: setup.window,
        trained_window,
        has_template,
        sampling: Overrides::from_model(|key| model.meta(key)),
        vocabulary: model.vocabulary.clone(),
        notices: placement.notice().into_iter().chain(too_long).collect(),
    }
}
