//! llama.cpp's parameters for loading weights. Its Rust wrapper can send tensors only to the CPU,
//! and drops the user's choices when it fits, so these use the C API.
#![allow(unsafe_code)]

use std::ffi::{CString, c_void};
use std::path::Path;
use std::ptr::{null, null_mut};
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use llama_cpp_2::LlamaBackendDevice;
use llama_cpp_2::context::params::LlamaContextParams;
use llama_cpp_2::model::LlamaModel;
use llama_cpp_sys_2 as sys;

use super::backend;
use super::stderr::capturing_stderr;
use crate::engine::kernels;
use crate::engine::options::{LoadMode, TensorOverride, WeightOptions};

const NO_OVERRIDE: sys::llama_model_tensor_buft_override =
    sys::llama_model_tensor_buft_override { pattern: null(), buft: null_mut() };

/// `raw` points into the other fields, whose heap buffers never move.
pub struct WeightParams {
    raw: sys::llama_model_params,
    /// Both end in a null entry. `overrides` has room for all that fitting may add.
    _devices: Vec<sys::ggml_backend_dev_t>,
    overrides: Vec<sys::llama_model_tensor_buft_override>,
    _patterns: Vec<CString>,
    shares: Vec<f32>,
}

impl WeightParams {
    /// `gpus` are the devices to use. llama.cpp chooses the same itself if the user named none.
    pub fn new(options: &WeightOptions, gpus: &[LlamaBackendDevice]) -> Result<Self> {
        backend::init();
        // SAFETY: these take nothing and return plain values.
        let (mut raw, max_overrides) =
            unsafe { (sys::llama_model_default_params(), sys::llama_max_tensor_buft_overrides()) };

        // SAFETY: the index is from llama.cpp's own list of devices.
        let device = |gpu: &LlamaBackendDevice| unsafe { sys::ggml_backend_dev_get(gpu.index) };
        let mut devices: Vec<_> = gpus.iter().map(device).collect();

        let wanted = options.all_overrides();
        ensure!(wanted.len() < max_overrides, "give fewer than {max_overrides} tensor overrides");
        let patterns = wanted.iter().map(|rule| CString::new(rule.pattern.as_str()));
        let patterns = patterns.collect::<Result<Vec<_>, _>>()?;
        let mut overrides = vec![NO_OVERRIDE; max_overrides + 1];
        for ((slot, rule), pattern) in overrides.iter_mut().zip(&wanted).zip(&patterns) {
            (slot.pattern, slot.buft) = (pattern.as_ptr(), buffer_type(rule, &devices)?);
        }

        let mut shares = options.tensor_split.clone();
        let max_gpus = llama_cpp_2::max_devices();
        ensure!(shares.len() <= max_gpus, "--tensor-split takes at most {max_gpus} shares");
        shares.resize(max_gpus, 0.0);

        devices.push(null_mut());
        if options.devices.is_some() || gpus.is_empty() {
            raw.devices = devices.as_mut_ptr();
        }
        if let Some(layers) = options.gpu_layers {
            raw.n_gpu_layers = i32::try_from(layers).unwrap_or(i32::MAX);
        }
        raw.tensor_buft_overrides = overrides.as_ptr();
        raw.tensor_split = shares.as_ptr();
        // The kernels cannot read weights that llama.cpp has repacked.
        raw.use_extra_bufts = !options.kernels || kernels::describe().is_none();
        raw.load_mode = match (options.load_mode, options.mlock) {
            (LoadMode::Auto, false) => sys::LLAMA_LOAD_MODE_AUTO,
            (LoadMode::Mmap, false) => sys::LLAMA_LOAD_MODE_MMAP,
            (LoadMode::Read, false) => sys::LLAMA_LOAD_MODE_NONE,
            (LoadMode::DirectIo, false) => sys::LLAMA_LOAD_MODE_DIRECT_IO,
            (LoadMode::Auto | LoadMode::Mmap, true) => sys::LLAMA_LOAD_MODE_MMAP_MLOCK,
            (LoadMode::Read | LoadMode::DirectIo, true) => sys::LLAMA_LOAD_MODE_MLOCK,
        };
        Ok(Self { raw, _devices: devices, overrides, _patterns: patterns, shares })
    }

    pub fn vocabulary_only() -> Result<Self> {
        let mut params = Self::new(&WeightOptions::default(), &[])?;
        params.raw.vocab_only = true;
        Ok(params)
    }

    /// `None` is all of them.
    pub fn gpu_layers(&self) -> Option<u32> {
        u32::try_from(self.raw.n_gpu_layers).ok()
    }

    pub fn has_overrides(&self) -> bool {
        !self.overrides[0].pattern.is_null()
    }

    /// Lets llama.cpp choose what the user has not, so that `margin` bytes stay free on each GPU.
    /// It shrinks a window of 0 first, down to `smallest_window`, and then moves layers to the CPU.
    /// Returns the window. If nothing fits, loading says what is wrong.
    pub fn fit(
        &mut self,
        path: &Path,
        mut context: LlamaContextParams,
        margin: u64,
        smallest_window: usize,
    ) -> Result<Option<usize>> {
        let path = c_path(path)?;
        let mut margins = vec![margin as usize; self.shares.len()];
        const { assert!(size_of::<LlamaContextParams>() == size_of::<sys::llama_context_params>()) };
        capturing_stderr(|| {
            // SAFETY: each buffer has the length that llama.cpp asks for. The context's wrapper
            // has the C struct as its one field, and the same size.
            let status = unsafe {
                sys::llama_rs_fit_params(
                    path.as_ptr(),
                    &raw mut self.raw,
                    std::ptr::from_mut(&mut context).cast(),
                    self.shares.as_mut_ptr(),
                    self.overrides.as_mut_ptr(),
                    margins.as_mut_ptr(),
                    smallest_window as u32,
                    null(),
                    sys::GGML_LOG_LEVEL_ERROR,
                )
            };
            if status != 0 {
                // Its complaint is printed by another thread, a moment later.
                std::thread::sleep(Duration::from_millis(50));
            }
        });
        Ok(context.n_ctx().map(|window| window.get() as usize))
    }

    /// `progress` returns false to give up. The error is llama.cpp's reason.
    pub fn load<F: FnMut(f32) -> bool>(
        &self,
        path: &Path,
        mut progress: F,
    ) -> Result<LlamaModel, String> {
        unsafe extern "C" fn report<F: FnMut(f32) -> bool>(done: f32, data: *mut c_void) -> bool {
            // SAFETY: `data` is `progress`, which outlives the load.
            unsafe { (*data.cast::<F>())(done) }
        }
        let path = c_path(path).map_err(|error| error.to_string())?;
        let mut raw = self.raw;
        raw.progress_callback = Some(report::<F>);
        raw.progress_callback_user_data = std::ptr::from_mut(&mut progress).cast();
        backend::with_reason(|| {
            // SAFETY: all that `raw` points at outlives the call. `LlamaModel` is
            // `repr(transparent)` over a non-null pointer to the model, and its version is pinned.
            unsafe {
                let model = sys::llama_model_load_from_file(path.as_ptr(), raw);
                if model.is_null() {
                    return Err("llama.cpp gave no reason");
                }
                Ok(std::mem::transmute::<*mut sys::llama_model, LlamaModel>(model))
            }
        })
    }
}

pub fn c_path(path: &Path) -> Result<CString> {
    Ok(CString::new(path.as_os_str().as_encoded_bytes())?)
}

/// Only the CPU and the GPUs in use count: llama.cpp aborts on a tensor anywhere else.
fn buffer_type(
    rule: &TensorOverride,
    gpus: &[sys::ggml_backend_dev_t],
) -> Result<sys::ggml_backend_buffer_type_t> {
    // SAFETY: getters on live devices. A buffer type's name is a C string.
    let named: Vec<_> = unsafe {
        let on_gpus = gpus.iter().map(|&gpu| sys::ggml_backend_dev_buffer_type(gpu));
        let all = std::iter::once(sys::ggml_backend_cpu_buffer_type()).chain(on_gpus);
        all.map(|kind| (backend::string(sys::ggml_backend_buft_name(kind)), kind)).collect()
    };
    let found = named.iter().find(|(name, _)| name.eq_ignore_ascii_case(&rule.buffer));
    found.map(|&(_, kind)| kind).with_context(|| {
        let names: Vec<_> = named.iter().map(|(name, _)| name.as_str()).collect();
        format!(
            "--override-tensor names {}, which is not in use; choose from {}",
            rule.buffer,
            names.join(", ")
        )
    })
}
