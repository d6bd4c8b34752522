//! Finding, downloading and importing models.

mod catalogue;
mod disk;
mod environment;
mod fit;
pub mod gguf;
mod hub;
mod import;
mod kv_cache;
mod library;
mod listing;
mod ollama;
mod progress;
mod projector;
mod removal;
mod resolved;
mod search;
mod spec;
mod variant;

pub use catalogue::{CatalogueEntry, catalogue, catalogue_entry, catalogue_for};
pub use environment::Environment;
pub use fit::{Capacity, Fit, memory_warning};
pub use kv_cache::KvCacheSize;
pub use library::Library;
pub use listing::{Listed, Source};
pub use progress::{Cancel, Cancelled, Progress, Stage};
pub use resolved::Resolved;
pub use search::{Found, Offer};
pub use spec::{EmptySpec, ModelSpec};
