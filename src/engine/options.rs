//! How a model is loaded and run. `None` lets the engine choose for the device and the model.

use std::path::PathBuf;
use std::sync::Arc;

pub const MIN_WINDOW: usize = 64;
pub const MAX_WINDOW: usize = 1 << 24;

#[derive(Clone, Debug, PartialEq)]
pub struct EngineOptions {
    /// The exact window, in tokens.
    pub ctx_size: Option<usize>,
    pub batch_size: Option<usize>,
    pub threads: Option<usize>,
    pub threads_batch: Option<usize>,
    pub gpu_layers: Option<u32>,
    pub tensor_split: Vec<f32>,
    pub cpu_moe: bool,
    pub flash_attn: Option<bool>,
    pub cache_type_k: CacheType,
    pub cache_type_v: CacheType,
    pub swap: SwapMode,
    pub speculate: bool,
    /// Jinja source to use instead of the model's own.
    pub chat_template: Option<String>,
}

impl Default for EngineOptions {
    fn default() -> Self {
        Self {
            ctx_size: None,
            batch_size: None,
            threads: None,
            threads_batch: None,
            gpu_layers: None,
            tensor_split: Vec::new(),
            cpu_moe: false,
            flash_attn: None,
            cache_type_k: CacheType::F16,
            cache_type_v: CacheType::F16,
            swap: SwapMode::Reevaluate,
            speculate: true,
            chat_template: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CacheType {
    F32,
    F16,
    Bf16,
    Q8_0,
    Q4_0,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SwapMode {
    /// Exact, and works on every model.
    Reevaluate,
    /// Moves the cache in place: much faster, slightly lossy, and only for some architectures.
    Shift,
}

/// Where snapshots of the model's memory are kept, and how many bytes they may take.
#[derive(Clone, Default)]
pub struct SnapshotOptions {
    /// `None` neither reads nor writes the disk.
    pub dir: Option<PathBuf>,
    pub ram_budget: u64,
    pub disk_budget: u64,
    /// Asked before and after a file is written, since another process may delete at any time.
    pub guard: Option<SnapshotGuard>,
}

/// Whether the session of this name is still stored, with exactly this many erasures.
pub type SnapshotGuard = Arc<dyn Fn(&str, u64) -> bool + Send + Sync>;
