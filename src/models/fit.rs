//! Whether a model fits this machine's memory, by the rules that loading follows.

use std::path::Path;

use indicatif::DecimalBytes;

use super::Listed;
use crate::engine::{
    self, CPU_WINDOW, EngineOptions, GPU_MARGIN, GpuShare, SMALLEST_FITTED_WINDOW, System,
    host_memory,
};

/// Without a header to read, the KV cache is taken as this part of the weights' size.
const KV_CACHE_SHARE: u64 = 10;
/// llama.cpp's compute buffers.
const BUFFERS: u64 = 400 << 20;
/// What the system and other programs are left.
const RAM_FOR_OTHERS: u64 = 1 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fit {
    Gpu,
    /// Some layers on the GPU and the rest in RAM.
    Split,
    Ram,
    TooBig,
    Unknown,
}

impl Fit {
    /// Where it fits, for a column and for scripts.
    pub fn label(self) -> &'static str {
        match self {
            Self::Gpu => "GPU",
            Self::Split => "GPU+RAM",
            Self::Ram => "RAM",
            Self::TooBig => "no",
            Self::Unknown => "?",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Capacity {
    /// The bytes that loading may use over all GPUs.
    pub gpu: u64,
    /// The same in RAM. `None` where the platform does not say.
    pub ram: Option<u64>,
    /// The window that the user has set.
    pub window: Option<usize>,
}

impl Capacity {
    /// `released` is the size of a loaded model, which a new one would replace.
    pub fn probe(released: u64) -> Self {
        let gpus = System::probe().gpus;
        let free: u64 = gpus.iter().map(|gpu| gpu.free_bytes).sum();
        let free = (free + released).min(gpus.iter().map(|gpu| gpu.total_bytes).sum());
        let gpu = free.saturating_sub(GPU_MARGIN * gpus.len() as u64);
        // Apple's GPUs have no memory of their own.
        let shared = if cfg!(target_os = "macos") { gpu } else { 0 };
        let ram = Self::without_gpu().ram.map(|ram| ram.saturating_sub(shared));
        Self { gpu, ram, window: None }
    }

    fn without_gpu() -> Self {
        Self { ram: host_memory().map(|ram| ram.saturating_sub(RAM_FOR_OTHERS)), ..Self::default() }
    }

    /// For models that are loaded with these options.
    pub fn under(self, options: &EngineOptions) -> Self {
        let usable = if options.weights.wants_no_gpu() { Self::without_gpu() } else { self };
        Self { window: options.ctx_size, ..usable }
    }

    /// For a model that is not on this machine yet.
    pub fn fit(self, size: u64) -> Fit {
        self.place(size, |_| size / KV_CACHE_SHARE)
    }

    pub fn fit_of(self, model: &Listed) -> Fit {
        self.place(model.size, |default_window| {
            let default = model.context_length.unwrap_or(u64::MAX).min(default_window as u64);
            model.kv_cache.bytes(self.window.map_or(default, |window| window as u64))
        })
    }

    /// Like [`Self::fit_of`], but a close call on a GPU is settled by the fitting that loading
    /// does. That takes about a second, and must not run beside an engine.
    pub fn exact_fit_of(self, model: &Listed, options: &EngineOptions) -> Fit {
        let estimate = self.fit_of(model);
        let with_gpu = |gpu| Self { gpu, ..self }.fit_of(model);
        let doubt = self.gpu / 5 + BUFFERS;
        let is_close = with_gpu(self.gpu.saturating_sub(doubt)) != with_gpu(self.gpu + doubt);
        if self.gpu == 0 || !is_close || estimate == Fit::TooBig {
            return estimate;
        }
        match engine::gpu_share(&model.path, model.layers, options) {
            Ok(GpuShare::All) => Fit::Gpu,
            Ok(GpuShare::Part) => Fit::Split,
            Ok(GpuShare::None) => Fit::Ram,
            Err(_) => estimate,
        }
    }

    /// `kv_cache` gives the bytes for a default window of up to so many tokens.
    fn place(self, weights: u64, kv_cache: impl Fn(usize) -> u64) -> Fit {
        let needed = |window| weights.saturating_add(kv_cache(window)).saturating_add(BUFFERS);
        let has_gpu = self.gpu > BUFFERS;
        let needed = needed(if has_gpu { SMALLEST_FITTED_WINDOW } else { CPU_WINDOW });
        match self.ram {
            _ if needed <= self.gpu => Fit::Gpu,
            None => Fit::Unknown,
            Some(ram) if needed > self.gpu + ram => Fit::TooBig,
            Some(_) if has_gpu => Fit::Split,
            Some(_) => Fit::Ram,
        }
    }
}

/// What to say of a model that the list calls too big. Its weights are mapped, so it does load.
pub fn memory_warning(path: &Path) -> Option<String> {
    let model = Listed::at(path)?;
    let is_too_big = |capacity: Capacity| capacity.fit_of(&model) == Fit::TooBig;
    // Looking for GPUs is slow.
    (is_too_big(Capacity::without_gpu()) && is_too_big(Capacity::probe(0))).then(|| {
        format!(
            "The model is {}, and with its KV cache needs more than this machine's memory, so it \
             will be very slow; choose a smaller model or quantisation",
            DecimalBytes(model.size)
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const GIB: u64 = 1 << 30;

    #[test]
    fn a_model_needs_room_beyond_its_weights() {
        let fits =
            |gpu, ram| [4, 8, 23].map(|size| Capacity { gpu, ram, window: None }.fit(size * GIB));
        assert_eq!(fits(8 * GIB, Some(16 * GIB)), [Fit::Gpu, Fit::Split, Fit::TooBig]);
        assert_eq!(fits(0, Some(8 * GIB)), [Fit::Ram, Fit::TooBig, Fit::TooBig]);
        assert_eq!(fits(BUFFERS, Some(16 * GIB))[0], Fit::Ram);
        assert_eq!(fits(8 * GIB, None), [Fit::Gpu, Fit::Unknown, Fit::Unknown]);
    }

    #[test]
    #[cfg(unix)]
    fn this_machine_has_room_for_a_small_model_only() {
        let here = Capacity::probe(0);
        assert!(![Fit::TooBig, Fit::Unknown].contains(&here.fit(1 << 20)), "{here:?}");
        assert_eq!(here.fit(1 << 50), Fit::TooBig);
    }
}
