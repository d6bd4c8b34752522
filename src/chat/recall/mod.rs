//! Finding the passages that a message needs.

/// The index of one open session. A clone shares it.
#[derive(Clone, Debug, Default)]
pub struct Recall {}
