//! What the transcript is given to show.

use crate::chat::{MessageId, Tree, Usage};

#[derive(Clone, Copy)]
pub struct Page<'a> {
    pub tree: &'a Tree,
    pub usage: Option<&'a Usage>,
    /// The reply that is being written.
    pub writing: Option<MessageId>,
    /// The message that has the newest summary.
    pub summarised: Option<MessageId>,
    pub system: Option<&'a str>,
    /// The messages are one text that the model continues.
    pub raw: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Options {
    /// Show Markdown as it was written.
    pub source: bool,
    /// Unfold finished reasoning, files, tool calls and results, and recalled passages.
    pub reasoning: bool,
}
