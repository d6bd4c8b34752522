//! Finding, downloading and importing models.

mod catalogue;
pub mod gguf;
mod library;
mod progress;
mod spec;

pub use catalogue::{CatalogueEntry, catalogue, catalogue_entry};
pub use library::{Library, Listed, Resolved, Source};
pub use progress::{Cancel, Cancelled, Progress, Stage};
pub use spec::{EmptySpec, ModelSpec};
