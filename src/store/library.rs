//! Lists, finds, renames and deletes sessions.

use std::collections::HashSet;
use std::path::PathBuf;

use rusqlite::{Connection, Row};

use super::content::ContentWriter;
use super::database::{first, lookup, run};
use super::load::revision_of;
use super::terms::fold;
use super::{Fault, Session, SessionId, SessionSummary, Store, StoreError, repair};
use crate::names::nearest_above;

pub(super) const MAX_NAME_CHARS: usize = 200;

/// The columns that [`summary`] reads.
pub(super) const SUMMARIES: &str =
    "SELECT id, name, title, created, updated, model, messages FROM sessions";

/// The name as it would be stored, or why it cannot be one.
pub fn check_name(name: &str) -> Result<String, StoreError> {
    let name = name.trim();
    let why = if name.is_empty() {
        "a session's name cannot be empty; type one".into()
    } else if name.chars().nth(MAX_NAME_CHARS).is_some() {
        format!("a session's name has at most {MAX_NAME_CHARS} characters; choose a shorter one")
    } else if name.contains(char::is_control) {
        "a session's name cannot hold line breaks or control characters; remove them".into()
    } else {
        return Ok(name.into());
    };
    Err(StoreError { fault: Fault::Invalid(why), path: PathBuf::new() })
}

impl Store {
    /// Newest first.
    pub fn list(&self) -> Result<Vec<SessionSummary>, StoreError> {
        let mut sessions = self.read(|db| {
            let mut rows = db.prepare_cached(SUMMARIES)?;
            Ok(rows.query_map([], summary)?.collect::<Result<Vec<_>, _>>()?)
        })?;
        sessions.sort_unstable_by_key(|session| std::cmp::Reverse((session.updated, session.id)));
        Ok(sessions)
    }

    /// The session that was last written in.
    pub fn latest(&self) -> Result<Option<SessionId>, StoreError> {
        let sql = "SELECT id FROM sessions ORDER BY updated DESC, id DESC LIMIT 1";
        Ok(self.read(|db| lookup(db, sql, []))?.map(SessionId))
    }

    /// The session with this name, in any letter case, or else with this id.
    pub fn find(&self, name_or_id: &str) -> Result<Option<SessionId>, StoreError> {
        self.read(|db| match (id_named(db, name_or_id)?, name_or_id.trim().parse()) {
            (None, Ok(id)) => Ok(revision_of(db, id)?.map(|_| id)),
            (named, _) => Ok(named),
        })
    }

    /// Like [`find`](Self::find), but an unknown name is an error that suggests the nearest.
    pub fn resolve(&self, name_or_id: &str) -> Result<SessionId, StoreError> {
        if let Some(id) = self.find(name_or_id)? {
            return Ok(id);
        }
        let name = check_name(name_or_id)?;
        // An unnamed session that has such a title is suggested by its id.
        let oldest_first = self.list()?.into_iter().rev().map(|session| {
            (fold(session.label()), session.name.unwrap_or_else(|| session.id.to_string()))
        });
        let nearest = nearest_above(0.75, &fold(&name), oldest_first);
        Err(self.error(Fault::NotFound { name, nearest }))
    }

    /// Loads the session, or starts one of that name. Nothing is written until it is saved.
    pub fn open_or_create(&self, name_or_id: &str) -> Result<Session, StoreError> {
        match self.find(name_or_id)? {
            Some(id) => self.load(id),
            None => Ok(Session::new(Some(check_name(name_or_id)?))),
        }
    }

    /// Returns the name as stored, for the session in memory. It may be one that is not saved yet.
    pub fn rename(&self, id: SessionId, name: &str) -> Result<String, StoreError> {
        let name = check_name(name)?;
        self.write(|db| {
            if id_named(db, &name)?.is_some_and(|owner| owner != id) {
                return Err(Fault::NameTaken(name));
            }
            set_name(db, id, Some(&name))?;
            run(db, "UPDATE sessions SET revision = random() WHERE id = ?", [id.0])?;
            Ok(name)
        })
    }

    /// Erases the session and its search entries from the file. Its snapshots are the caller's to
    /// remove.
    pub fn delete(&self, id: SessionId) -> Result<(), StoreError> {
        self.write(|db| {
            let mut messages = db.prepare("SELECT key FROM messages WHERE session = ?")?;
            let keys: Vec<i64> = messages.query_map([id.0], first)?.collect::<Result<_, _>>()?;
            let mut content = ContentWriter::new(db);
            keys.into_iter().try_for_each(|key| content.delete(key))?;
            run(db, "DELETE FROM sessions WHERE id = ?", [id.0])?;
            content.finish()
        })?;
        // The log still holds the old pages. If a reader is in the way, they go when it closes.
        _ = self.db.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)");
        Ok(())
    }

    /// Removes a session that has only a name. Whatever another process has put in it saves it.
    pub fn delete_if_empty(&self, id: SessionId) -> Result<(), StoreError> {
        // A draft is the title of a session that has no messages.
        let sql = "DELETE FROM sessions WHERE id = ? AND messages = 0 AND title = ''";
        self.write(|db| run(db, sql, [id.0]).map(drop))
    }

    /// What the user last sent, in any session: newest first, without repeats, and without
    /// messages too long to edit.
    pub fn recent_prompts(&self, limit: usize) -> Result<Vec<String>, StoreError> {
        self.read(|db| {
            let mut rows = db.prepare(
                "SELECT (SELECT text FROM passages WHERE message = messages.key AND start = 0)
                 FROM messages WHERE role = 'user'
                 AND NOT EXISTS (SELECT 1 FROM passages WHERE message = messages.key AND start > 0)
                 ORDER BY key DESC",
            )?;
            let mut seen = HashSet::new();
            let texts = rows.query_map([], first::<Option<String>>)?.filter_map(Result::transpose);
            let distinct =
                texts.filter(|text| text.as_ref().map_or(true, |t| seen.insert(t.clone())));
            Ok(distinct.take(limit).collect::<Result<_, _>>()?)
        })
    }
}

pub(super) fn summary(row: &Row) -> rusqlite::Result<SessionSummary> {
    Ok(SessionSummary {
        id: SessionId(row.get(0)?),
        name: row.get(1)?,
        title: row.get(2)?,
        created: repair::time(row.get(3)?),
        updated: repair::time(row.get(4)?),
        model: row.get(5)?,
        messages: row.get::<_, i64>(6)?.try_into().unwrap_or(0),
    })
}

pub(super) fn id_named(db: &Connection, name: &str) -> Result<Option<SessionId>, Fault> {
    let sql = "SELECT id FROM sessions WHERE name_key = ?";
    Ok(lookup(db, sql, [fold(name.trim())])?.map(SessionId))
}

pub(super) fn set_name(db: &Connection, id: SessionId, name: Option<&str>) -> Result<(), Fault> {
    let key = name.map(|name| fold(name.trim()));
    run(db, "UPDATE sessions SET name = ?, name_key = ? WHERE id = ?", (name, key, id.0))?;
    Ok(())
}

/// `name`, or "name (2)" and so on if other sessions have it.
pub(super) fn free_name(db: &Connection, id: SessionId, name: &str) -> Result<String, Fault> {
    let (mut candidate, mut number) = (name.to_owned(), 1);
    while id_named(db, &candidate)?.is_some_and(|owner| owner != id) {
        number += 1;
        candidate = format!("{name} ({number})");
    }
    Ok(candidate)
}
