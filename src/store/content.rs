//! A message's text and token records, kept in pieces so that a save rewrites only the last one.

use rusqlite::{CachedStatement, Connection};

use super::mark::Mark;
use super::reply::{PACKED_BYTES, pack, unpack};
use super::sql::{lookup, run};
use super::terms::index_form;
use super::{Fault, unindex};
use crate::chat::{Message, TokenRecord};

const PASSAGE_BYTES: usize = 16 << 10;
/// A passage is searched with this much of the text before it, to find words across the seam.
const OVERLAP_BYTES: usize = 256;
const RECORDS_PER_ROW: usize = 256;

/// Writes the content of messages within one transaction.
///
/// A passage enters the search index once, when it is finished: taking words out of the index is
/// slow, so the growing end of a reply stays out of it, and a search reads those ends directly.
pub(super) struct ContentWriter<'a> {
    db: &'a Connection,
    // FTS5 flushes whenever another table is written, so its changes wait until the end.
    to_index: Vec<(i64, String)>,
    to_unindex: Vec<i64>,
    unindexed_bytes: i64,
}

impl<'a> ContentWriter<'a> {
    pub fn new(db: &'a Connection) -> Self {
        Self { db, to_index: Vec::new(), to_unindex: Vec::new(), unindexed_bytes: 0 }
    }

    /// Stores what `message` has beyond `stored`, under the row `key`.
    pub fn append(&mut self, key: i64, message: &Message, stored: &Mark) -> Result<(), Fault> {
        self.append_text(key, message, stored.text_len)?;
        let records = message.tokens();
        let from = stored.records_intact(records) / RECORDS_PER_ROW * RECORDS_PER_ROW;
        run(self.db, "DELETE FROM records WHERE message = ? AND start >= ?", (key, from as i64))?;
        for (row, start) in
            records[from..].chunks(RECORDS_PER_ROW).zip((from..).step_by(RECORDS_PER_ROW))
        {
            let packed: Vec<_> = row.iter().map(pack).collect();
            let values = (key, start as i64, packed.as_flattened());
            run(self.db, "INSERT INTO records VALUES (?, ?, ?)", values)?;
        }
        Ok(())
    }

    fn append_text(&mut self, key: i64, message: &Message, stored: usize) -> Result<(), Fault> {
        let text = &message.text;
        let sql = "DELETE FROM passages INDEXED BY open_passages
                   WHERE message = ? AND NOT finished RETURNING start";
        let reopened = lookup::<u32>(self.db, sql, [key])?;
        let mut start = reopened.map_or(stored, |start| start as usize);
        if stored > text.len() || !text.is_char_boundary(start) {
            // The text did not just grow.
            self.unindex(key)?;
            run(self.db, "DELETE FROM passages WHERE message = ?", [key])?;
            start = 0;
        }
        let growing = message.reply.as_ref().is_some_and(|reply| reply.stop.is_none());
        while start < text.len() {
            let end = text.floor_char_boundary(start + PASSAGE_BYTES);
            let finished = end < text.len() || !growing;
            let overlap = overlap_start(text, start);
            run(
                self.db,
                "INSERT INTO passages (message, start, finished, overlap, text) VALUES (?, ?, ?, ?, ?)",
                (key, start as i64, finished, &text[overlap..start], &text[start..end]),
            )?;
            if finished {
                self.to_index.push((self.db.last_insert_rowid(), index_form(&text[overlap..end])));
            }
            start = end;
        }
        Ok(())
    }

    /// Deletes a message's row and all its content.
    pub fn delete(&mut self, key: i64) -> Result<(), Fault> {
        self.unindex(key)?;
        run(self.db, "DELETE FROM messages WHERE key = ?", [key])?;
        Ok(())
    }

    fn unindex(&mut self, key: i64) -> Result<(), Fault> {
        let sql = "SELECT key, octet_length(text) FROM passages WHERE message = ? AND finished";
        let mut passages = self.db.prepare_cached(sql)?;
        for passage in passages.query_map([key], |row| <(i64, i64)>::try_from(row))? {
            let (passage, bytes) = passage?;
            self.to_unindex.push(passage);
            self.unindexed_bytes += bytes;
        }
        Ok(())
    }

    /// Brings the search index up to date.
    pub fn finish(self) -> Result<(), Fault> {
        unindex::remove(self.db, self.to_unindex, self.unindexed_bytes)?;
        for (passage, terms) in self.to_index {
            let sql = "INSERT INTO search (rowid, terms) VALUES (?, ?)";
            run(self.db, sql, (passage, terms))?;
        }
        Ok(())
    }
}

/// Some way before `start`, and between two words if there is such a place.
fn overlap_start(text: &str, start: usize) -> usize {
    match text.floor_char_boundary(start.saturating_sub(OVERLAP_BYTES)) {
        0 => 0,
        far => far + text[far..start].find(char::is_whitespace).unwrap_or(0),
    }
}

/// Reads the content of many messages, each by the `key` of its row.
pub(super) struct ContentReader<'a> {
    passages: CachedStatement<'a>,
    records: CachedStatement<'a>,
}

impl<'a> ContentReader<'a> {
    pub fn new(db: &'a Connection) -> Result<Self, Fault> {
        let passages = "SELECT start, text FROM passages WHERE message = ? ORDER BY start";
        let records = "SELECT start, packed FROM records WHERE message = ? ORDER BY start";
        Ok(Self { passages: db.prepare_cached(passages)?, records: db.prepare_cached(records)? })
    }

    pub fn text(&mut self, key: i64) -> Result<String, Fault> {
        let mut text = String::new();
        for passage in self.passages.query_map([key], |row| <(i64, String)>::try_from(row))? {
            match passage? {
                (0, passage) => text = passage,
                (start, passage) if start == text.len() as i64 => text.push_str(&passage),
                _ => return Err(Fault::Damaged("part of a message is missing".into())),
            }
        }
        Ok(text)
    }

    /// The records up to the first row that is missing.
    pub fn records(&mut self, key: i64) -> Result<Vec<TokenRecord>, Fault> {
        let mut rows = self.records.query([key])?;
        let mut records = Vec::new();
        while let Some(row) = rows.next()?
            && row.get::<_, i64>(0)? == records.len() as i64
        {
            let packed = row.get_ref(1)?.as_blob().map_err(rusqlite::Error::from)?;
            records.extend(packed.as_chunks::<PACKED_BYTES>().0.iter().map(unpack));
        }
        Ok(records)
    }
}
