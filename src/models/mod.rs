//! Finding, downloading and importing models.

mod catalogue;
mod disk;
mod environment;
mod fit;
pub mod gguf;
mod hub;
mod import;
mod library;
mod listing;
mod progress;
mod removal;
mod spec;
mod variant;

pub use catalogue::{CatalogueEntry, catalogue, catalogue_entry};
pub use environment::Environment;
pub use fit::{Capacity, Fit, exceeds_memory};
pub use library::{Library, Resolved};
pub use listing::{Listed, Source};
pub use progress::{Cancel, Cancelled, Progress, Stage};
pub use spec::{EmptySpec, ModelSpec};
