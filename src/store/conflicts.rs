//! What other processes did to the messages that we hold.

use std::collections::HashMap;

use crate::chat::MessageId;

#[derive(Clone, Debug, Default)]
pub(super) struct Conflicts {
    /// Old and new ids of the replies that both we and another process have continued.
    pub moved: Vec<(MessageId, MessageId)>,
    /// The messages that another process deleted, and how many bytes of each were stored.
    pub deleted: HashMap<MessageId, usize>,
}

impl Conflicts {
    pub fn is_empty(&self) -> bool {
        self.moved.is_empty() && self.deleted.is_empty()
    }
}
