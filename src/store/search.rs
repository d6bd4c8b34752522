//! Full-text search across all sessions.

use std::collections::HashSet;
use std::ops::Range;

use rusqlite::Connection;

use super::library::{SUMMARIES, summary};
use super::session::one_line;
use super::spans::{self, StoredSpan};
use super::sql::{format, lookup};
use super::terms::Query;
use super::{Fault, SessionId, SessionSummary, Store, StoreError};
use crate::chat::MessageId;

const MAX_QUERY_BYTES: usize = 1000;
const SNIPPET_BYTES_BEFORE: usize = 40;
const SNIPPET_BYTES_AFTER: usize = 100;

/// The latest match in one session.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SearchHit {
    pub session: SessionSummary,
    /// It may be off the current branch. `None` if only the name, title or note matched.
    pub message: Option<MessageId>,
    /// One line, with no control characters.
    pub snippet: String,
    /// The match within `snippet`, in bytes.
    pub highlight: Range<usize>,
}

impl Store {
    /// Up to `limit` sessions, newest first, in which one text has every word of
    /// `query`. Letter case is ignored, and a word of three letters or more also matches longer
    /// words that start with it.
    pub fn search(&self, query: &str, limit: usize) -> Result<Vec<SearchHit>, StoreError> {
        if query.len() > MAX_QUERY_BYTES {
            let why = format!("a search takes at most {MAX_QUERY_BYTES} bytes; use fewer words");
            return Err(self.error(Fault::Invalid(why)));
        }
        let Some(query) = Query::parse(query) else { return Ok(Vec::new()) };
        let mut hits = self.read(|db| {
            let mut search = Search { db, query: &query, limit, found: HashSet::new() };
            let mut hits = search.passages(
                "SELECT passages.key, session, id FROM passages INDEXED BY open_passages
                 CROSS JOIN messages ON messages.key = message
                 WHERE NOT finished ORDER BY message DESC",
                [],
            )?;
            hits.extend(search.passages(
                "SELECT passages.key, session, id FROM search
                 CROSS JOIN passages ON passages.key = search.rowid
                 CROSS JOIN messages ON messages.key = message
                 WHERE search MATCH ? ORDER BY search.rowid DESC",
                [query.to_fts()],
            )?);
            hits.extend(search.spans()?);
            hits.extend(search.summaries_and_notes()?);
            hits.extend(search.texts(
                "SELECT id, NULL, coalesce(name, title) FROM sessions NOT INDEXED
                 WHERE name IS NOT NULL OR messages > 0 ORDER BY updated DESC",
            )?);
            Ok(hits)
        })?;
        hits.sort_by_key(|hit| std::cmp::Reverse(hit.session.updated));
        hits.truncate(limit);
        Ok(hits)
    }
}

struct Search<'a> {
    db: &'a Connection,
    query: &'a Query,
    limit: usize,
    found: HashSet<SessionId>,
}

impl Search<'_> {
    /// `sql` lists the passages to try, newest first, so that a common word stops early.
    fn passages(
        &mut self,
        sql: &str,
        values: impl rusqlite::Params,
    ) -> Result<Vec<SearchHit>, Fault> {
        let mut statement = self.db.prepare_cached(sql)?;
        let mut rows = statement.query(values)?;
        let mut hits = Vec::new();
        while hits.len() < self.limit
            && let Some(row) = rows.next()?
        {
            let (passage, session, message): (i64, _, _) = row.try_into()?;
            if !self.found.contains(&SessionId(session)) {
                let sql = "SELECT overlap || text FROM passages WHERE key = ?";
                let text: String = lookup(self.db, sql, [passage])?.unwrap_or_default();
                hits.extend(self.hit(SessionId(session), Some(MessageId(message)), &text)?);
            }
        }
        Ok(hits)
    }

    /// What spans hold beside the text, which the index does not have.
    fn spans(&mut self) -> Result<Vec<SearchHit>, Fault> {
        let mut hits = Vec::new();
        if format(self.db)? == 1 {
            return Ok(hits);
        }
        let sql =
            "SELECT session, id, spans FROM messages WHERE spans IS NOT NULL ORDER BY key DESC";
        let mut statement = self.db.prepare_cached(sql)?;
        let mut rows = statement.query([])?;
        while hits.len() < self.limit
            && let Some(row) = rows.next()?
        {
            let (session, message, json): (_, _, String) = row.try_into()?;
            let words = spans::words(&serde_json::from_str::<Vec<StoredSpan>>(&json)?);
            hits.extend(self.hit(SessionId(session), Some(MessageId(message)), &words)?);
        }
        Ok(hits)
    }

    fn summaries_and_notes(&mut self) -> Result<Vec<SearchHit>, Fault> {
        if format(self.db)? == 1 {
            return Ok(Vec::new());
        }
        self.texts(
            "SELECT session, NULL, json ->> '$' FROM session_fields WHERE field = 'note'
             UNION ALL SELECT * FROM (SELECT session, id, summary ->> 'text' FROM messages
                                      WHERE summary IS NOT NULL ORDER BY key DESC)",
        )
    }

    /// `sql` lists texts that the index does not have, each after its session and any message.
    fn texts(&mut self, sql: &str) -> Result<Vec<SearchHit>, Fault> {
        let mut statement = self.db.prepare_cached(sql)?;
        let mut rows = statement.query([])?;
        let mut hits = Vec::new();
        while hits.len() < self.limit
            && let Some(row) = rows.next()?
        {
            let (session, message, text): (_, Option<i64>, String) = row.try_into()?;
            hits.extend(self.hit(SessionId(session), message.map(MessageId), &text)?);
        }
        Ok(hits)
    }

    fn hit(
        &mut self,
        session: SessionId,
        message: Option<MessageId>,
        text: &str,
    ) -> Result<Option<SearchHit>, Fault> {
        let Some(found) = self.query.find_in(text).filter(|_| self.found.insert(session)) else {
            return Ok(None);
        };
        let sql = format!("{SUMMARIES} WHERE id = ?");
        let session = self.db.prepare_cached(&sql)?.query_row([session.0], summary)?;
        let (snippet, highlight) = snippet(text, found);
        Ok(Some(SearchHit { session, message, snippet, highlight }))
    }
}

/// The text around `found` on one line, and where `found` is in it.
fn snippet(text: &str, found: Range<usize>) -> (String, Range<usize>) {
    let found = found.start..found.end.min(text.floor_char_boundary(found.start + MAX_QUERY_BYTES));
    let mut start = text.floor_char_boundary(found.start.saturating_sub(SNIPPET_BYTES_BEFORE));
    let mut end = text.floor_char_boundary(found.end + SNIPPET_BYTES_AFTER);
    if start > 0 {
        start += text[start..found.start].find(' ').unwrap_or(0);
    }
    if end < text.len() {
        end = text[found.end..end].rfind(' ').map_or(end, |space| found.end + space);
    }
    let opening = if start > 0 { "…" } else { "" };
    let closing = if end < text.len() { "…" } else { "" };
    let length = |range: Range<usize>| one_line(&text[range]).map(char::len_utf8).sum::<usize>();
    let highlight_end = opening.len() + length(start..found.end);
    let line: String = one_line(&text[start..end]).collect();
    (format!("{opening}{line}{closing}"), highlight_end - length(found)..highlight_end)
}
