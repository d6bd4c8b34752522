//! A session as this process last read or wrote it, so that a save can tell what changed.

use std::collections::HashMap;

use super::conflicts::Conflicts;
use super::mark::Mark;
use super::{ModelTitle, Scroll, Session, SessionSettings, spans};
use crate::chat::{Content, MessageId};

/// Writing more than either of these can take longer than a frame.
const QUICK_BYTES: usize = 128 << 10;
const QUICK_MESSAGES: usize = 200;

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

/// Everything of a session but its messages.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Header {
    pub name: Option<String>,
    pub model: Option<String>,
    pub settings: SessionSettings,
    pub note: String,
    pub fork: u32,
    pub title: Option<ModelTitle>,
    pub draft: Content,
    pub queue: Vec<Content>,
    pub unsent_edit: Content,
    pub scroll: Scroll,
    pub leaf: Option<MessageId>,
}

impl Header {
    pub fn of(session: &Session) -> Self {
        Self {
            name: session.name.clone(),
            model: session.model.clone(),
            settings: session.settings.clone(),
            note: session.note.clone(),
            fork: session.fork,
            title: session.model_title().cloned(),
            draft: session.draft.clone(),
            queue: session.queue.clone(),
            unsent_edit: session.unsent_edit.clone(),
            scroll: session.scroll,
            leaf: session.tree.leaf(),
        }
    }

    /// The draft as it is stored, so that all that was not sent comes back in it.
    pub fn unsent(&self) -> Content {
        Content::paragraphs(self.unsent_contents())
    }

    pub fn has_same_unsent(&self, other: &Self) -> bool {
        self.unsent_contents().eq(other.unsent_contents())
    }

    fn unsent_contents(&self) -> impl Iterator<Item = &Content> {
        let all = [&self.unsent_edit].into_iter().chain(&self.queue).chain([&self.draft]);
        all.filter(|content| !content.is_empty())
    }
}

impl Session {
    /// Whether a save would have anything to write.
    pub fn is_dirty(&self) -> bool {
        if !self.baseline.stored {
            return !self.is_blank();
        }
        !self.tree.changes().is_empty() || self.baseline.header != Header::of(self)
    }

    /// Whether it was loaded from the store or has been saved to it.
    pub fn is_stored(&self) -> bool {
        self.baseline.stored
    }

    /// Rises whenever a message is deleted, so that what was computed from the session before
    /// then can be told apart. The stored count follows at the next save.
    pub fn erasures(&self) -> u64 {
        self.baseline.erasures + self.unsaved_erasures()
    }

    pub(super) fn unsaved_erasures(&self) -> u64 {
        self.tree.erasures().saturating_sub(self.baseline.tree_erasures)
    }

    /// Whether the next save erases text from the search index, or has much to write.
    pub fn is_slow_to_save(&self) -> bool {
        let (changes, stored) = (self.tree.changes(), &self.baseline);
        let stored_len = |id| stored.messages.get(&id).map_or(0, |mark| mark.text_len);
        let count = if stored.stored { changes.written.len() } else { self.tree.len() };
        if count > QUICK_MESSAGES || changes.removed.iter().any(|&id| stored_len(id) > 0) {
            return true;
        }
        let image_bytes = |spans| spans::images(spans).map(|i| i.bytes().len()).sum::<usize>();
        let messages: Vec<_> = match stored.stored {
            true => changes.written.iter().filter_map(|&id| self.tree.get(id)).collect(),
            false => self.tree.messages().collect(),
        };
        let messages = messages.into_iter().map(|message| {
            message.text.len().saturating_sub(stored_len(message.id)) + image_bytes(&message.spans)
        });
        let header = Header::of(self);
        let drafts = header.unsent_contents().chain(stored.header.unsent_contents());
        let drafts: usize = drafts.map(|d| d.text().len() + image_bytes(d.spans())).sum();
        messages.sum::<usize>() > QUICK_BYTES
            || (drafts > QUICK_BYTES && !header.has_same_unsent(&stored.header))
    }
}
