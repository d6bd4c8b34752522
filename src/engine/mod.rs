//! The engines that write replies: llama.cpp in this process, or a server.

mod cache;
mod cells;
pub mod grammar;
pub(crate) mod http;
pub mod kernels;
mod llama;
mod local;
mod options;
mod output;
mod pace;
mod protocol;
mod remote;
mod rope;
mod switch;
mod thread;
mod vision;

/// The folder of snapshot files, for those who delete sessions or list the warm ones.
pub mod snapshots {
    pub use super::cache::{remove_snapshot as remove, stored_keys};
}

pub use llama::backend::init;
pub use llama::cores::default_threads;
pub use llama::model::render_prompt;
pub use llama::placement::{CPU_WINDOW, GPU_MARGIN, GpuShare, SMALLEST_FITTED_WINDOW};
pub use llama::quantize::{WeightType, file_type, quantization_name};
pub use llama::setup::gpu_share;
pub use llama::system::{Gpu, System, host_memory};
pub use llama::transfer::logits_copy_time;
pub use local::{LocalEngine, Observation, Observer};
pub use options::{
    Adapter, CacheType, EngineOptions, LoadMode, MAX_WINDOW, MIN_WINDOW, SnapshotGuard,
    SnapshotOptions, SwapMode, TensorOverride, WeightOptions,
};
pub use protocol::{
    CacheKey, Command, Constraint, DraftRefusal, Engine, Event, ModelInfo, Preparation, Prepared,
    Prompt, Steer, SwapReport, Turn, TurnEvent, TurnId, TurnStats, WindowText,
};
pub use remote::{RemoteEngine, Server, llama_name};
pub use rope::{Rope, RopeScaling};
pub use switch::SwitchingEngine;
pub use thread::is_abandoned;
pub use vision::try_projector_if_asked;
