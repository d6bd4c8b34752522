//! Decides which device holds which weights, and loads them there.

use std::path::Path;

use anyhow::{Context as _, Result, bail};
use llama_cpp_2::LlamaBackendDevice;
use llama_cpp_2::context::params::LlamaContextParams;

use super::model::{self, Model};
use super::weights::WeightParams;
use super::{backend, system};
use crate::engine::options::{EngineOptions, WeightOptions};

/// The default window's upper limit, on a CPU and on a GPU.
pub const CPU_WINDOW: usize = 8192;
pub const GPU_WINDOW: usize = 32_768;
/// Layers move to the CPU only once the window has shrunk to this.
pub const SMALLEST_FITTED_WINDOW: usize = 4096;
/// Bytes left free on each GPU for the desktop and other programs.
pub const GPU_MARGIN: u64 = 1 << 30;

/// How much of a model goes to the GPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GpuShare {
    All,
    Part,
    None,
}

/// Where the weights went.
#[derive(Clone, Debug, Default)]
pub struct Placement {
    /// The back end's name, if any layer is on a GPU.
    gpu: Option<String>,
    /// `None` is all of them.
    layers: Option<u32>,
    /// The window that fits beside them, if the trained one does not.
    fitted_window: Option<usize>,
    /// Whether single tensors, such as experts, are placed apart from their layers.
    has_overrides: bool,
    notice: Option<String>,
}

impl Placement {
    pub fn uses_gpu(&self) -> bool {
        self.gpu.is_some()
    }

    pub fn is_all_on_gpu(&self, model: &Model) -> bool {
        self.share(model.llama.n_layer()) == GpuShare::All
    }

    fn share(&self, model_layers: u32) -> GpuShare {
        let has_every_layer = self.layers.is_none_or(|layers| layers > model_layers);
        match self.gpu {
            None => GpuShare::None,
            Some(_) if has_every_layer && !self.has_overrides => GpuShare::All,
            Some(_) => GpuShare::Part,
        }
    }

    /// The window to use if the user gave none, for a model that was trained on `trained` tokens.
    pub fn default_window(&self, trained: usize) -> usize {
        let cap = if self.uses_gpu() { GPU_WINDOW } else { CPU_WINDOW };
        self.fitted_window.unwrap_or(trained).min(cap)
    }

    /// Such as `CUDA 20/37 layers`.
    pub fn device(&self, model: &Model) -> String {
        // llama.cpp counts the output layer too.
        let all = model.llama.n_layer() + 1;
        let on_gpu = self.layers.unwrap_or(all).min(all);
        self.gpu.as_ref().map_or("CPU".into(), |gpu| format!("{gpu} {on_gpu}/{all} layers"))
    }

    pub fn notice(&self) -> Option<String> {
        self.notice.clone()
    }
}

/// Whether weights loaded under `old` serve `new` as well.
pub fn same_weights(placement: &Placement, old: &EngineOptions, new: &EngineOptions) -> bool {
    // On a GPU the layers were fitted around the context.
    old.weights == new.weights && (!placement.uses_gpu() || old.ctx_size == new.ctx_size)
}

/// The weights are fitted around `context`. `progress` returns false to give up.
pub fn load(
    path: &Path,
    options: &WeightOptions,
    context: LlamaContextParams,
    progress: impl FnMut(f32) -> bool,
) -> Result<(Model, Placement)> {
    model::check_file(path)?;
    let (params, placement) = plan(path, options, context)?;
    Ok((Model::load(path, &params, progress)?, placement))
}

/// What [`load`] would decide for a model of so many layers, without reading its weights.
pub fn gpu_share(
    path: &Path,
    layers: u32,
    options: &WeightOptions,
    context: LlamaContextParams,
) -> Result<GpuShare> {
    Ok(plan(path, options, context)?.1.share(layers))
}

fn plan(
    path: &Path,
    options: &WeightOptions,
    context: LlamaContextParams,
) -> Result<(WeightParams, Placement)> {
    if let Some(problem) = backend::missing_cpu_back_end() {
        bail!(problem);
    }
    let gpus = chosen_gpus(options)?;
    let mut params = WeightParams::new(options, &gpus)?;
    let Some(gpu) = gpus.first() else {
        let expected_one = system::expects_gpu() || options.gpu_layers.is_some();
        let notice = (expected_one && !options.wants_no_gpu()).then(|| {
            "no usable GPU was found, so the model runs on the CPU; `nkeep doctor` says why".into()
        });
        return Ok((params, Placement { notice, ..Placement::default() }));
    };
    let fitted_window = params.fit(path, context, GPU_MARGIN, SMALLEST_FITTED_WINDOW)?;
    let layers = params.gpu_layers();
    let placement = match layers {
        Some(0) => Placement {
            notice: Some("no layer fits in free GPU memory, so the model runs on the CPU".into()),
            ..Placement::default()
        },
        _ => Placement { gpu: Some(gpu.backend.clone()), fitted_window, ..Placement::default() },
    };
    let has_overrides = params.has_overrides();
    tracing::info!(?layers, ?fitted_window, has_overrides, "fitted the model to the GPUs");
    Ok((params, Placement { layers, has_overrides, ..placement }))
}

fn chosen_gpus(options: &WeightOptions) -> Result<Vec<LlamaBackendDevice>> {
    if options.wants_no_gpu() {
        return Ok(Vec::new());
    }
    let Some(names) = &options.devices else { return Ok(backend::gpus()) };
    let all = backend::devices_besides_cpu();
    let find = |name: &String| {
        let found = all.iter().find(|device| device.name.eq_ignore_ascii_case(name));
        found.cloned().with_context(|| {
            let others: String = all.iter().map(|device| format!("{}, or ", device.name)).collect();
            format!("--device {name}: there is no such GPU; give {others}none for the CPU")
        })
    };
    names.iter().map(find).collect()
}
