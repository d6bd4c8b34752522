//! The inference thread, llama.cpp's memory and its snapshots.

mod ahead;
mod backend;
mod context;
mod fingerprint;
pub mod grammar;
pub(crate) mod http;
mod inbox;
mod kernels;
mod local;
mod memory;
mod model;
mod options;
mod output;
mod pace;
mod protocol;
mod quantize;
mod remote;
mod setup;
mod snapshot;
pub mod snapshots;
mod speculate;
mod stderr;
mod system;
mod thread;
mod transfer;
mod turn;
mod worker;

pub use backend::{default_threads, init};
pub use local::{LocalEngine, Observer};
pub use model::render_prompt;
pub use options::{
    CacheType, EngineOptions, MAX_WINDOW, MIN_WINDOW, SnapshotGuard, SnapshotOptions, SwapMode,
};
pub use protocol::{
    CacheKey, Command, Constraint, Engine, Event, ModelInfo, Preparation, Prepared, Prompt, Steer,
    SwapReport, Turn, TurnEvent, TurnId, TurnStats, WindowText,
};
pub use quantize::{WeightType, file_type, quantization_name};
pub use remote::{RemoteEngine, Server};
pub use system::{Gpu, System};
pub use thread::is_abandoned;
pub use transfer::logits_copy_time;
