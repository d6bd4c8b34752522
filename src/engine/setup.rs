//! Chooses llama.cpp's settings for the device and the model, where the user has not.

use std::ffi::CString;
use std::num::NonZeroU32;
use std::path::Path;
use std::pin::Pin;
use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use llama_cpp_2::context::params::{KvCacheType, LlamaContextParams};
use llama_cpp_2::model::params::LlamaModelParams;
use llama_cpp_sys_2 as sys;

use super::kernels::Hook;
use super::model::{self, Model};
use super::speculate::GuessCost;
use super::stderr::capturing_stderr;
use super::{CacheType, EngineOptions, MAX_WINDOW, MIN_WINDOW, ModelInfo, SwapMode, backend};
use crate::sampling::Overrides;

const CPU_WINDOW: usize = 8192;
const GPU_WINDOW: usize = 32_768;
/// Layers move to the CPU only once the window has shrunk to this.
const SMALLEST_FITTED_WINDOW: u32 = 4096;
/// Left free on each GPU for the desktop and other programs.
const GPU_MARGIN: usize = 1 << 30;

/// Where the weights went.
#[derive(Clone, Debug, Default)]
pub struct Placement {
    /// The back end's name, if any layer is on a GPU.
    gpu: Option<String>,
    /// `None` is all of them.
    layers: Option<u32>,
    /// The window that fits beside them, if the trained one does not.
    fitted_window: Option<usize>,
    notice: Option<String>,
}

impl Placement {
    pub fn uses_gpu(&self) -> bool {
        self.gpu.is_some()
    }
}

/// Whether weights loaded under `old` serve `new` as well.
pub fn same_weights(placement: &Placement, old: &EngineOptions, new: &EngineOptions) -> bool {
    let layout = |o: &EngineOptions| (o.gpu_layers, o.tensor_split.clone(), o.cpu_moe);
    // On a GPU the layers were fitted around the context.
    layout(old) == layout(new) && (!placement.uses_gpu() || old.ctx_size == new.ctx_size)
}

/// `progress` returns false to give up.
pub fn load(
    path: &Path,
    options: &EngineOptions,
    progress: impl FnMut(f32) -> bool + 'static,
) -> Result<(Model, Placement)> {
    model::check_file(path)?;
    let gpus = backend::gpus();
    let mut params = LlamaModelParams::default();
    if let Some(layers) = options.gpu_layers {
        params = params.with_n_gpu_layers(layers);
    }
    if options.gpu_layers == Some(0) {
        params = params.with_devices(&[])?;
    }
    if !options.tensor_split.is_empty() {
        params =
            params.with_tensor_split(&options.tensor_split).context("cannot use --tensor-split")?;
    }
    let mut params = Box::pin(params.with_progress_callback(progress));
    if options.cpu_moe {
        params.as_mut().add_cpu_moe_override();
    }

    let mut placement = Placement::default();
    match gpus.first() {
        _ if options.gpu_layers == Some(0) => {}
        Some(gpu) => {
            if options.gpu_layers.is_none() && options.tensor_split.is_empty() && !options.cpu_moe {
                placement.fitted_window = fit(path, options, params.as_mut())?;
            }
            placement.layers = u32::try_from(params.n_gpu_layers()).ok();
            if placement.layers == Some(0) {
                placement.notice =
                    Some("no layer fits in free GPU memory, so the model runs on the CPU".into());
            } else {
                placement.gpu = Some(gpu.backend.clone());
            }
        }
        None if !backend::wanted_back_ends().is_empty() || options.gpu_layers.is_some() => {
            placement.notice = Some(
                "no usable GPU was found, so the model runs on the CPU; `nkeep doctor` says why"
                    .into(),
            );
        }
        None => {}
    }
    Ok((Model::load(path, &params)?, placement))
}

/// Lets llama.cpp spread the layers over the free memory, and returns the window that it chose.
fn fit(
    path: &Path,
    options: &EngineOptions,
    params: Pin<&mut LlamaModelParams>,
) -> Result<Option<usize>> {
    let path = CString::new(path.as_os_str().as_encoded_bytes())?;
    // A window of 0 is the one that llama.cpp may choose.
    let window = options.ctx_size.unwrap_or(0);
    let mut context = ContextSetup::with_window(options, true, window).params(window);
    let mut margins = vec![GPU_MARGIN; llama_cpp_2::max_devices()];
    let level = sys::GGML_LOG_LEVEL_ERROR;
    let (fitted, _) = capturing_stderr(|| {
        let fitted =
            params.fit_params(&path, &mut context, &mut margins, SMALLEST_FITTED_WINDOW, level);
        // Its complaint is printed by another thread, a moment later.
        fitted.inspect_err(|_| std::thread::sleep(Duration::from_millis(50)))
    });
    // If it finds no fit, loading says what is wrong.
    Ok(fitted.ok().map(|fit| fit.n_ctx as usize).filter(|&window| window > 0))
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
    /// Whether nkeep computes the flash attention that llama.cpp asks for.
    pub own_attention: bool,
    pub cache_types: (CacheType, CacheType),
    pub swap: SwapMode,
    /// `None` turns speculation off.
    pub guess_cost: Option<GuessCost>,
}

impl ContextSetup {
    pub fn new(model: &Model, placement: &Placement, options: &EngineOptions) -> Result<Self> {
        let cap = if placement.uses_gpu() { GPU_WINDOW } else { CPU_WINDOW };
        let trained = (model.llama.n_ctx_train() as usize).max(MIN_WINDOW);
        let window =
            options.ctx_size.unwrap_or(placement.fitted_window.unwrap_or(trained).min(cap));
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
        if !placement.uses_gpu() {
            // llama.cpp sends large batches to a GPU even if it holds no layer.
            setup.own_attention = (options.gpu_layers == Some(0) || backend::gpus().is_empty())
                && setup.cache_types == (CacheType::F16, CacheType::F16);
            // On a CPU, llama.cpp's flash attention decodes much slower deep in a window than its
            // plain one. It needs it for a quantised value cache.
            let is_needed = matches!(options.cache_type_v, CacheType::Q8_0 | CacheType::Q4_0);
            let is_faster = setup.own_attention
                && Hook::suits(model.has_grouped_queries(), model.head_widths());
            setup.own_attention &= *setup.flash_attn.get_or_insert(is_needed || is_faster);
        }
        Ok(setup)
    }

    fn with_window(options: &EngineOptions, gpu: bool, window: usize) -> Self {
        let threads = options.threads.unwrap_or_else(backend::default_threads).max(1);
        let batch = options.batch_size.unwrap_or(if gpu { 1024 } else { 128 }).max(1);
        Self {
            window,
            first_capacity: if gpu { window } else { window.min(batch.max(256)) },
            batch: if window > 0 { batch.min(window) } else { batch },
            idle_batch: if gpu { batch } else { batch.min(32) },
            threads,
            threads_batch: options.threads_batch.unwrap_or(threads).max(1),
            flash_attn: options.flash_attn,
            own_attention: false,
            cache_types: (options.cache_type_k, options.cache_type_v),
            swap: options.swap,
            guess_cost: options.speculate.then_some(if gpu {
                GuessCost::GPU
            } else {
                GuessCost::CPU
            }),
        }
    }

    pub fn params(&self, capacity: usize) -> LlamaContextParams {
        LlamaContextParams::default()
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
            .with_type_k(cache_type(self.cache_types.0))
            .with_type_v(cache_type(self.cache_types.1))
            // Checkpoints do the rewinding, so the cells behind a sliding window need no room.
            .with_swa_full(false)
    }
}

fn cache_type(kind: CacheType) -> KvCacheType {
    match kind {
        CacheType::F32 => KvCacheType::F32,
        CacheType::F16 => KvCacheType::F16,
        CacheType::Bf16 => KvCacheType::BF16,
        CacheType::Q8_0 => KvCacheType::Q8_0,
        CacheType::Q4_0 => KvCacheType::Q4_0,
    }
}

pub fn describe(
    model: &Model,
    placement: &Placement,
    setup: &ContextSetup,
    has_template: bool,
) -> ModelInfo {
    // llama.cpp counts the output layer too.
    let all = model.llama.n_layer() + 1;
    let on_gpu = placement.layers.unwrap_or(all).min(all);
    let trained_window = model.llama.n_ctx_train() as usize;
    let too_long = (setup.window > trained_window).then(|| {
        format!("the model was trained on {trained_window} tokens, and may write nonsense past that; lower --ctx-size")
    });
    ModelInfo {
        name: model.name.clone(),
        quantization: model.quantization(),
        device: placement
            .gpu
            .as_ref()
            .map_or("CPU".into(), |gpu| format!("{gpu} {on_gpu}/{all} layers")),
        uses_gpu: placement.uses_gpu(),
        threads: setup.threads,
        window: setup.window,
        trained_window,
        has_template,
        sampling: Overrides::from_model(|key| model.meta(key)),
        vocabulary: model.vocabulary.clone(),
        notices: placement.notice.clone().into_iter().chain(too_long).collect(),
    }
}
