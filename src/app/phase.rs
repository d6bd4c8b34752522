//! Where a streaming reply stands.

pub use crate::chat::stream::Phase;
