//! A session as this process last read or wrote it, so that a save can tell what changed.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};

use super::reply::pack;
use super::{Scroll, Session, SessionSettings};
use crate::chat::{Message, MessageId, TokenRecord};

#[derive(Clone, Debug, Default)]
pub(super) struct Baseline {
    pub stored: bool,
    /// The stored revision, unless that includes writes which we have not merged.
    pub revision: Option<i64>,
    pub header: Header,
    pub messages: HashMap<MessageId, Mark>,
}

/// Everything of a session but its messages.
#[derive(Clone, Debug, Default)]
pub(super) struct Header {
    pub name: Option<String>,
    pub model: Option<String>,
    pub settings: SessionSettings,
    pub draft: String,
    pub scroll: Scroll,
    pub leaf: Option<MessageId>,
}

impl Header {
    pub fn matches(&self, session: &Session) -> bool {
        self.name == session.name
            && self.model == session.model
            && self.settings == session.settings
            && self.draft == session.draft
            && self.scroll == session.scroll
            && self.leaf == session.tree.leaf()
    }

    pub fn of(session: &Session) -> Self {
        Self {
            name: session.name.clone(),
            model: session.model.clone(),
            settings: session.settings.clone(),
            draft: session.draft.clone(),
            scroll: session.scroll,
            leaf: session.tree.leaf(),
        }
    }
}

/// How much of one message is stored.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Mark {
    /// Changes at random with each write of the content, so another value means another writer.
    pub stamp: i64,
    pub pinned: bool,
    pub text_len: usize,
    /// Of the reply's details and the ends of the text and records.
    digest: u64,
    /// The last record that continuing the reply would keep, and its index.
    anchor: Option<(usize, TokenRecord)>,
}

impl Mark {
    /// `details` is the message's `reply` column.
    pub fn new(message: &Message, details: Option<&str>, stamp: i64) -> Self {
        let records = message.tokens();
        let mut digest = xxhash_rust::xxh3::Xxh3Default::new();
        (details, message.text.len(), records.len(), records.last().map(pack)).hash(&mut digest);
        Self {
            stamp,
            pinned: message.pinned,
            text_len: message.text.len(),
            digest: digest.finish(),
            anchor: records.iter().copied().enumerate().rfind(|(_, record)| record.token.whole),
        }
    }

    pub fn stamped(self, stamp: i64) -> Self {
        Self { stamp, ..self }
    }

    pub fn same_content(&self, other: &Self) -> bool {
        self.digest == other.digest
    }

    /// How many of `records` are stored as they are now. Records are only ever dropped from the
    /// end, so if the anchor is still in place, so is everything before it.
    pub fn records_intact(&self, records: &[TokenRecord]) -> usize {
        match self.anchor {
            Some((index, anchor)) if records.get(index).map(pack) == Some(pack(&anchor)) => {
                index + 1
            }
            _ => 0,
        }
    }
}

impl Session {
    /// Whether a save would have anything to write.
    pub fn is_dirty(&self) -> bool {
        if !self.baseline.stored {
            return !self.is_blank();
        }
        let changes = self.tree.changes();
        !(changes.written.is_empty()
            && changes.reselected.is_empty()
            && changes.removed.is_empty()
            && self.baseline.header.matches(self))
    }

    /// Whether it was loaded from the store or has been saved to it.
    pub fn is_stored(&self) -> bool {
        self.baseline.stored
    }
}
