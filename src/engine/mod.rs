//! The engines that write replies: llama.cpp in this process, or a server.

mod backend;
mod cache;
mod context;
mod cores;
pub mod grammar;
pub(crate) mod http;
pub mod kernels;
#[cfg(unix)]
mod lazy_pages;
mod local;
mod model;
mod options;
mod output;
mod pace;
mod placement;
mod protocol;
mod quantize;
mod remote;
mod rope;
mod setup;
mod stderr;
mod system;
mod thread;
mod transfer;
mod weights;

/// The folder of snapshot files, for those who delete sessions or list the warm ones.
pub mod snapshots {
    pub use super::cache::{remove_snapshot as remove, stored_keys};
}

pub use backend::init;
pub use cores::default_threads;
pub use local::{LocalEngine, Observation, Observer};
pub use model::render_prompt;
pub use options::{
    CacheType, EngineOptions, LoadMode, MAX_WINDOW, MIN_WINDOW, SnapshotGuard, SnapshotOptions,
    SwapMode, TensorOverride, WeightOptions,
};
pub use placement::{CPU_WINDOW, GPU_MARGIN, GpuShare, SMALLEST_FITTED_WINDOW};
pub use protocol::{
    CacheKey, Command, Constraint, Engine, Event, ModelInfo, Preparation, Prepared, Prompt, Steer,
    SwapReport, Turn, TurnEvent, TurnId, TurnStats, WindowText,
};
pub use quantize::{WeightType, file_type, quantization_name};
pub use remote::{RemoteEngine, Server};
pub use rope::{Rope, RopeScaling};
pub use setup::gpu_share;
pub use system::{Gpu, System, host_memory};
pub use thread::is_abandoned;
pub use transfer::logits_copy_time;
