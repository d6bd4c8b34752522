//! Lists, finds, renames and deletes sessions.

use std::collections::HashSet;

use rusqlite::Row;

use super::content::ContentWriter;
use super::legacy::read_spans;
use super::name::{check_name, id_named, set_name};
use super::sql::{format, lookup, revision_of, run};
use super::terms::fold;
use super::unsaved::Erased;
use super::{Fault, Session, SessionId, SessionSummary, Store, StoreError, draft, repair};
use crate::chat::{Content, MessageId, Role};
use crate::names::nearest_above;

/// The columns that [`summary`] reads.
pub(super) const SUMMARIES: &str =
    "SELECT id, name, title, created, updated, model, messages FROM sessions";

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

    /// Like [`find`](Self::find), or else the one unnamed session that has this title.
    fn find_or_titled(&self, words: &str) -> Result<Option<SessionId>, StoreError> {
        if let Some(id) = self.find(words)? {
            return Ok(Some(id));
        }
        let (wanted, mut titled) = (fold(words.trim()), self.list()?);
        titled.retain(|it| it.name.is_none() && it.messages > 0 && fold(&it.title) == wanted);
        match &titled[..] {
            [first, second, ..] => Err(self.error(Fault::Invalid(format!(
                "{} sessions have the title {:?}; give the id of one, such as {} or {}",
                titled.len(),
                first.title,
                first.id,
                second.id
            )))),
            one_or_none => Ok(one_or_none.first().map(|session| session.id)),
        }
    }

    /// The session with this name, id or title. The error suggests the nearest.
    pub fn resolve(&self, name_or_id: &str) -> Result<SessionId, StoreError> {
        if let Some(id) = self.find_or_titled(name_or_id)? {
            return Ok(id);
        }
        let name = check_name(name_or_id)?;
        let oldest_first = self.list()?.into_iter().rev().map(|session| {
            // A draft gives a session a title, but not one that finds it.
            let is_found = session.name.is_some() || session.messages > 0;
            let label = session.label();
            (fold(label), if is_found { label.to_owned() } else { session.id.to_string() })
        });
        let nearest = nearest_above(0.75, &fold(&name), oldest_first);
        Err(self.error(Fault::NotFound { name, nearest }))
    }

    /// Loads the session, or starts one of that name. Nothing is written until it is saved.
    pub fn open_or_create(&self, name_or_id: &str) -> Result<Session, StoreError> {
        match self.find_or_titled(name_or_id)? {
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
            self.needs_scrub.set(true);
            run(db, "UPDATE sessions SET revision = random() WHERE id = ?", [id.0])?;
            Ok(name)
        })
    }

    /// Erases the session from the database, its log and the unsaved copies. Its snapshots are the
    /// caller's to remove.
    pub fn delete(&self, id: SessionId) -> Result<(), StoreError> {
        let erased = self.write(|db| {
            let mut erased = Erased { whole_session: true, ..Erased::default() };
            // A damaged session must still be deletable.
            erased.draft = draft::read(db, id).ok().map(|draft| (draft, Content::default()));
            let mut rows = db.prepare("SELECT key, id, created FROM messages WHERE session = ?")?;
            let rows = rows.query_map([id.0], |row| <(i64, i64, i64)>::try_from(row))?;
            let mut content = ContentWriter::new(db);
            for (key, message, created) in rows.collect::<Result<Vec<_>, _>>()? {
                content.delete(key)?;
                erased.messages.insert((MessageId(message), created));
            }
            run(db, "DELETE FROM sessions WHERE id = ?", [id.0])?;
            content.finish().map(|()| erased)
        })?;
        self.needs_scrub.set(true);
        if let Err(error) = self.scrub() {
            tracing::warn!(%error, "a deleted session stays in the log until the next scrub");
        }
        self.erase_from_copies(id, &erased)
    }

    /// Removes a session that has only a name. Whatever another process has put in it saves it.
    pub fn delete_if_empty(&self, id: SessionId) -> Result<(), StoreError> {
        // A draft is the title of a session that has no messages.
        let sql = "DELETE FROM sessions WHERE id = ? AND messages = 0 AND title = ''";
        self.write(|db| run(db, sql, [id.0]).map(drop))
    }

    /// What the user last sent, in any session: newest first, without repeats, and without
    /// messages too long to edit.
    pub fn recent_prompts(&self, limit: usize) -> Result<Vec<Content>, StoreError> {
        self.read(|db| {
            let is_legacy = format(db)? == 1;
            let mut statement = db.prepare(&format!(
                "SELECT text, {} FROM messages
                 CROSS JOIN passages ON message = messages.key AND start = 0 WHERE role = 'user'
                 AND NOT EXISTS (SELECT 1 FROM passages WHERE message = messages.key AND start > 0)
                 ORDER BY messages.key DESC",
                if is_legacy { "NULL" } else { "spans" },
            ))?;
            let mut rows = statement.query([])?;
            let (mut prompts, mut seen) = (Vec::new(), HashSet::new());
            while prompts.len() < limit
                && let Some(row) = rows.next()?
            {
                let (text, stored): (String, Option<String>) = row.try_into()?;
                if seen.insert(text.clone()) {
                    let spans = read_spans(db, is_legacy, Role::User, &text, stored)?;
                    prompts.push(Content::with_spans(text, spans));
                }
            }
            Ok(prompts)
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
