//! What a save of the tree has to write.

use std::collections::HashSet;

use crate::chat::MessageId;

/// What happened since the last save. An id may have left the tree, or come back, since it was
/// noted.
#[derive(Clone, Debug, Default)]
pub struct Changes {
    /// Added, restored or updated.
    pub written: HashSet<MessageId>,
    /// Parents that now select another child.
    pub reselected: HashSet<MessageId>,
    /// Children before their parents.
    pub removed: Vec<MessageId>,
}

impl Changes {
    pub fn is_empty(&self) -> bool {
        self.written.is_empty() && self.reselected.is_empty() && self.removed.is_empty()
    }

    pub(super) fn append(&mut self, later: Self) {
        self.written.extend(later.written);
        self.reselected.extend(later.reselected);
        self.removed.extend(later.removed);
    }
}
