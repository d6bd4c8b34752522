//! The inference thread, llama.cpp's memory and its snapshots.

mod options;
mod protocol;

pub use options::{CacheType, EngineOptions, MIN_WINDOW, SnapshotOptions, SwapMode};
pub use protocol::{
    CacheKey, Command, Engine, Event, ModelInfo, Preparation, Prepared, Prompt, SwapReport, Turn,
    TurnEvent, TurnId, TurnStats,
};
