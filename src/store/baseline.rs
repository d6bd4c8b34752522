//! A session as this process last read or wrote it, so that a save can tell what changed.

use std::collections::HashMap;

use super::conflicts::Conflicts;
use super::header::Header;
use super::mark::Mark;
use crate::chat::MessageId;

#[derive(Clone, Debug, Default)]
pub(super) struct Baseline {
    pub stored: bool,
    /// The stored revision, unless that includes writes which we have not merged.
    pub revision: Option<i64>,
    /// The stored count, and the tree's own count at that time.
    pub erasures: u64,
    pub tree_erasures: u64,
    pub header: Header,
    pub messages: HashMap<MessageId, Mark>,
    /// What the last save found. After a save on another thread, the original must resolve it too.
    pub conflicts: Conflicts,
}

impl Baseline {
    /// How many bytes of each message are stored.
    pub fn lengths(&self) -> impl Iterator<Item = (MessageId, usize)> {
        self.messages.iter().map(|(&id, mark)| (id, mark.text_len))
    }
}
