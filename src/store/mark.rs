//! What is stored of one message, in a form that is quick to compare with the message in memory.

use std::hash::{Hash, Hasher};

use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

use super::reply::pack;
use crate::chat::{Message, Summary, TokenRecord};

/// What can change about a message after its text is written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Annotations {
    pub pinned: bool,
    pub pinned_alone: bool,
    /// A digest of its text, and whether the user edited it.
    pub summary: Option<(u64, bool)>,
}

impl Annotations {
    pub fn new(pinned: bool, pinned_alone: bool, summary: Option<&Summary>) -> Self {
        let summary = summary.map(|summary| (xxh3_64(summary.text.as_bytes()), summary.edited));
        Self { pinned, pinned_alone, summary }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Mark {
    /// Changes at random with each write of the content, so another value means another writer.
    pub stamp: i64,
    pub annotations: Annotations,
    pub text_len: usize,
    /// Of the reply's details and the ends of the text, spans and records.
    digest: u64,
    /// The last record that continuing the reply would keep, and its index.
    anchor: Option<(usize, TokenRecord)>,
}

impl Mark {
    /// `details` is the message's `reply` column.
    pub fn new(message: &Message, details: Option<&str>, stamp: i64) -> Self {
        let Message { text, spans, pinned, pinned_alone, summary, .. } = message;
        let records = message.tokens();
        let mut digest = Xxh3Default::new();
        (details, text.len(), records.len(), records.last().map(pack)).hash(&mut digest);
        (spans.len(), spans.last().map(|span| &span.range)).hash(&mut digest);
        Self {
            stamp,
            annotations: Annotations::new(*pinned, *pinned_alone, summary.as_ref()),
            text_len: text.len(),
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
