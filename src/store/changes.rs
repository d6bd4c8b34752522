//! What has changed in a session since it was last read or written.

use super::conflicts::Conflicts;
use super::{Scroll, Session, spans};

/// Writing more than either of these can take longer than a frame.
const QUICK_BYTES: usize = 128 << 10;
const QUICK_MESSAGES: usize = 200;

impl Session {
    /// Whether a save would have anything to write.
    pub fn is_dirty(&self) -> bool {
        if !self.baseline.stored {
            return !self.is_blank();
        }
        !self.tree.changes().is_empty() || self.baseline.header != self.header()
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
        let header = self.header();
        let drafts = header.unsent_contents().chain(stored.header.unsent_contents());
        let drafts: usize = drafts.map(|d| d.text().len() + image_bytes(d.spans())).sum();
        messages.sum::<usize>() > QUICK_BYTES
            || (drafts > QUICK_BYTES && !header.has_same_unsent(&stored.header))
    }

    /// Gives way to what other processes did.
    pub(super) fn resolve(&mut self, conflicts: &Conflicts) {
        for &(old, new) in &conflicts.moved {
            self.tree.reissue(old, new);
            if let Scroll::At { message, .. } = &mut self.scroll
                && *message == old
            {
                *message = new;
            }
        }
        if !conflicts.deleted.is_empty() {
            self.tree.excise(&conflicts.deleted);
            self.baseline.messages.retain(|id, _| !conflicts.deleted.contains_key(id));
        }
    }
}
