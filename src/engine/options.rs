//! How a model is loaded and run. `None` lets the engine choose for the device and the model.

use std::path::PathBuf;
use std::sync::Arc;

use llama_cpp_2::context::params::KvCacheType;

use super::remote::Server;
use super::rope::Rope;

pub const MIN_WINDOW: usize = 64;
pub const MAX_WINDOW: usize = 1 << 24;

#[derive(Clone, Debug, PartialEq)]
pub struct EngineOptions {
    /// The server that runs the model, if this machine does not.
    pub server: Option<Server>,
    /// The exact window, in tokens.
    pub ctx_size: Option<usize>,
    pub batch_size: Option<usize>,
    pub ubatch_size: Option<usize>,
    pub threads: Option<usize>,
    pub threads_batch: Option<usize>,
    pub weights: WeightOptions,
    pub flash_attn: Option<bool>,
    pub cache_type_k: CacheType,
    pub cache_type_v: CacheType,
    pub rope: Rope,
    pub swap: SwapMode,
    pub speculate: bool,
    /// A GGUF that drafts tokens for speculative decoding.
    pub draft_model: Option<PathBuf>,
    /// The GGUF that lets the model see images.
    pub projector: Option<PathBuf>,
    pub image_tokens: ImageTokens,
    pub adapters: Vec<Adapter>,
    /// The bytes that the KV cache may take for several replies. One window is always allowed.
    pub cache_budget: Option<u64>,
    /// Jinja source to use instead of the model's own.
    pub chat_template: Option<String>,
}

impl Default for EngineOptions {
    fn default() -> Self {
        Self {
            server: None,
            ctx_size: None,
            batch_size: None,
            ubatch_size: None,
            threads: None,
            threads_batch: None,
            weights: WeightOptions::default(),
            flash_attn: None,
            cache_type_k: CacheType::F16,
            cache_type_v: CacheType::F16,
            rope: Rope::default(),
            swap: SwapMode::Reevaluate,
            speculate: true,
            draft_model: None,
            projector: None,
            image_tokens: ImageTokens::default(),
            adapters: Vec::new(),
            cache_budget: None,
            chat_template: None,
        }
    }
}

impl EngineOptions {
    /// The most tokens in one pass through the model. nkeep splits batches itself, so llama.cpp's
    /// logical and physical sizes come to the same limit.
    pub fn batch(&self) -> Option<usize> {
        self.batch_size.into_iter().chain(self.ubatch_size).min()
    }
}

/// What an image may take, for projectors that follow its size. `None` is the projector's own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ImageTokens {
    pub min: Option<usize>,
    pub max: Option<usize>,
}

/// A LoRA adapter.
#[derive(Clone, Debug, PartialEq)]
pub struct Adapter {
    pub path: PathBuf,
    pub scale: f32,
}

/// The options that take a new load of the weights to change.
#[derive(Clone, Debug, PartialEq)]
pub struct WeightOptions {
    /// The names of the GPUs to use, such as `CUDA0`. Empty is the CPU alone.
    pub devices: Option<Vec<String>>,
    pub gpu_layers: Option<u32>,
    pub tensor_split: Vec<f32>,
    pub overrides: Vec<TensorOverride>,
    /// Keeps all experts on the CPU.
    pub cpu_moe: bool,
    /// Keeps the experts of this many layers, from the first, on the CPU.
    pub cpu_moe_layers: usize,
    pub load_mode: LoadMode,
    pub mlock: bool,
    /// nkeep's own CPU kernels, which read the weights as the file has them.
    pub kernels: bool,
}

impl Default for WeightOptions {
    fn default() -> Self {
        Self {
            devices: None,
            gpu_layers: None,
            tensor_split: Vec::new(),
            overrides: Vec::new(),
            cpu_moe: false,
            cpu_moe_layers: 0,
            load_mode: LoadMode::Auto,
            mlock: false,
            kernels: true,
        }
    }
}

impl WeightOptions {
    pub fn wants_no_gpu(&self) -> bool {
        self.gpu_layers == Some(0) || self.devices.as_ref().is_some_and(Vec::is_empty)
    }

    /// The user's own rules and then those for experts. The first that matches a tensor wins.
    pub fn all_overrides(&self) -> Vec<TensorOverride> {
        const EXPERTS: &str = r"\.ffn_(up|down|gate|gate_up)_(ch|)exps";
        let in_layers = (0..self.cpu_moe_layers).map(|layer| format!(r"blk\.{layer}{EXPERTS}"));
        let experts = in_layers.chain(self.cpu_moe.then(|| EXPERTS.to_owned()));
        let on_cpu = experts.map(|pattern| TensorOverride { pattern, buffer: "CPU".into() });
        self.overrides.iter().cloned().chain(on_cpu).collect()
    }
}

/// Puts the tensors whose names contain a match of `pattern` in `buffer`, such as `CPU` or `CUDA0`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TensorOverride {
    pub pattern: String,
    pub buffer: String,
}

/// How the weights get from their file into memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoadMode {
    /// Mapped, if every device allows it.
    Auto,
    Mmap,
    Read,
    DirectIo,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CacheType {
    F32,
    F16,
    Bf16,
    Q8_0,
    Q5_1,
    Q5_0,
    Q4_1,
    Q4_0,
    Iq4Nl,
}

impl CacheType {
    pub fn is_quantized(self) -> bool {
        !matches!(self, Self::F32 | Self::F16 | Self::Bf16)
    }
}

impl From<CacheType> for KvCacheType {
    fn from(kind: CacheType) -> Self {
        match kind {
            CacheType::F32 => Self::F32,
            CacheType::F16 => Self::F16,
            CacheType::Bf16 => Self::BF16,
            CacheType::Q8_0 => Self::Q8_0,
            CacheType::Q5_1 => Self::Q5_1,
            CacheType::Q5_0 => Self::Q5_0,
            CacheType::Q4_1 => Self::Q4_1,
            CacheType::Q4_0 => Self::Q4_0,
            CacheType::Iq4Nl => Self::IQ4_NL,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SwapMode {
    /// Exact, and works on every model.
    Reevaluate,
    /// A context shift: much faster, slightly lossy, and only for some architectures.
    Shift,
}

/// Where snapshots of the KV cache are kept, and how many bytes they may take.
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn experts_are_named_as_llama_cpp_names_them_after_the_users_own_rules() {
        let own = TensorOverride { pattern: "blk.0".into(), buffer: "CUDA1".into() };
        let options = WeightOptions {
            overrides: vec![own],
            cpu_moe: true,
            cpu_moe_layers: 2,
            ..WeightOptions::default()
        };
        let rules = options.all_overrides().into_iter();
        assert_eq!(
            Vec::from_iter(rules.map(|rule| format!("{}={}", rule.pattern, rule.buffer))),
            [
                "blk.0=CUDA1",
                r"blk\.0\.ffn_(up|down|gate|gate_up)_(ch|)exps=CPU",
                r"blk\.1\.ffn_(up|down|gate|gate_up)_(ch|)exps=CPU",
                r"\.ffn_(up|down|gate|gate_up)_(ch|)exps=CPU",
            ]
        );
    }
}
