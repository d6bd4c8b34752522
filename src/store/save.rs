//! Writes what changed in a session, around whatever other processes wrote meanwhile.

use rusqlite::Connection;
use serde::Serialize;

use super::baseline::{Baseline, Header, Mark};
use super::database::{lookup, run};
use super::library::{free_name, id_named, set_name};
use super::load::revision_of;
use super::messages::{MessageWriter, details, find_row};
use super::session::now;
use super::{Fault, Scroll, Session, SessionId, Store, StoreError};
use crate::chat::MessageId;

/// What a save or a refresh did to the session in memory.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Synced {
    /// Its messages, name or id are not what they were.
    pub changed: bool,
    /// Old and new ids of replies that another process also continued. Ours became a sibling.
    pub moved: Vec<(MessageId, MessageId)>,
}

/// What to note in the session once the transaction has committed.
struct Receipt {
    id: SessionId,
    name: Option<String>,
    updated: i64,
    revision: Option<i64>,
    marks: Vec<(MessageId, Mark)>,
    deleted: Vec<MessageId>,
    /// Nothing was left in the session, so its row is gone.
    discarded: bool,
}

/// The stored session that a save writes to.
struct Target {
    id: SessionId,
    /// Its row was made by this save.
    is_new: bool,
    /// It holds nothing that we have not seen.
    is_known: bool,
}

impl Store {
    /// Stores the session in one transaction, at a cost that depends only on what changed. After
    /// a failure the session is as it was, and the next save writes it all.
    pub fn save(&self, session: &mut Session) -> Result<Synced, StoreError> {
        self.save_dated(session, None)
    }

    /// Stores a session that came from a file as a new one, under another id and name if its own
    /// are in use.
    pub fn import(&self, mut session: Session) -> Result<Session, StoreError> {
        session.baseline = Baseline::default();
        let updated = session.updated;
        self.save_dated(&mut session, Some(updated))?;
        Ok(session)
    }

    fn save_dated(
        &self,
        session: &mut Session,
        imported: Option<i64>,
    ) -> Result<Synced, StoreError> {
        if !session.is_dirty() {
            return Ok(Synced::default());
        }
        let mut moved = Vec::new();
        let written = self.write(|db| {
            let Some(target) = find_target(db, session, imported.is_some())? else {
                return Ok(None);
            };
            if !target.is_known {
                step_aside(db, target.id, session, &mut moved)?;
            }
            write_session(db, &target, session, imported).map(Some)
        });
        match written {
            Ok(receipt) => Ok(settle(session, receipt, moved)),
            Err(error) => {
                // The caller knows these messages only by their old ids.
                for (old, new) in moved {
                    session.tree.reissue(new, old);
                }
                Err(error)
            }
        }
    }
}

/// Finds or makes the session's row. `None` if another process deleted it, and we have done no
/// more than look at it since.
fn find_target(db: &Connection, session: &Session, import: bool) -> Result<Option<Target>, Fault> {
    let baseline = &session.baseline;
    let mut id = session.id;
    match revision_of(db, id)? {
        Some(_) if import => id = SessionId::random(),
        Some(revision) => {
            let is_known = baseline.revision == Some(revision);
            return Ok(Some(Target { id, is_new: false, is_known }));
        }
        None if baseline.stored => {
            if !has_new_work(session) && session.name == baseline.header.name {
                return Ok(None);
            }
        }
        None => {
            if let Some(name) = session.name.as_ref().filter(|_| !import)
                && let Some(id) = id_named(db, name)?
            {
                return Ok(Some(Target { id, is_new: false, is_known: false }));
            }
        }
    }
    let sql = "INSERT INTO sessions (id, created, updated) VALUES (?, ?, ?)";
    run(db, sql, (id.0, session.created, session.updated))?;
    Ok(Some(Target { id, is_new: true, is_known: true }))
}

/// Whether the user or the model wrote anything since the last save.
fn has_new_work(session: &Session) -> bool {
    !session.tree.changes().written.is_empty()
        || !(session.draft.is_empty() || session.draft == session.baseline.header.draft)
}

/// Gives a new id to each message that both we and another process have continued.
fn step_aside(
    db: &Connection,
    target: SessionId,
    session: &mut Session,
    moved: &mut Vec<(MessageId, MessageId)>,
) -> Result<(), Fault> {
    for id in session.tree.changes().written.clone() {
        let (Some(message), Some(row)) = (session.tree.get(id), find_row(db, target, id)?) else {
            continue;
        };
        let ours = Mark::new(message, details(message)?.as_deref(), 0);
        let mark = session.baseline.messages.get(&id);
        if !mark.is_some_and(|mark| mark.stamp == row.stamp || mark.same_content(&ours)) {
            let new = MessageId::random();
            session.tree.reissue(id, new);
            moved.push((id, new));
        }
    }
    Ok(())
}

fn write_session(
    db: &Connection,
    target: &Target,
    session: &Session,
    imported: Option<i64>,
) -> Result<Receipt, Fault> {
    let id = target.id;
    let mut writer = MessageWriter::new(db, id, session);
    let deleted = writer.delete_removed()?;
    let mut marks = Vec::new();
    for message in writer.messages_to_write(target.is_new)? {
        marks.push((message.id, writer.write(message)?));
    }
    let growth = writer.finish()?;

    let blank = Header::default();
    let before = if target.is_new { &blank } else { &session.baseline.header };
    let name = write_header(db, id, session, before)?;
    if !marks.is_empty() || before.leaf != session.tree.leaf() || before.draft != session.draft {
        let sql = "UPDATE sessions SET leaf = ?, title = ? WHERE id = ?";
        run(db, sql, (session.tree.leaf().map(|leaf| leaf.0), session.title(), id.0))?;
    }
    let is_active = target.is_new || has_new_work(session) || !deleted.is_empty();
    let updated = match imported {
        None if is_active => next_time(db)?,
        _ => session.updated,
    };
    let revision = rand::random();
    let sql = "UPDATE sessions SET updated = max(updated, ?), messages = messages + ?, revision = ?
               WHERE id = ?";
    run(db, sql, (updated, growth, revision, id.0))?;

    let discarded = session.is_blank() && target.is_known;
    if discarded {
        run(db, "DELETE FROM sessions WHERE id = ?", [id.0])?;
    }
    let revision = target.is_known.then_some(revision);
    Ok(Receipt { id, name, updated, revision, marks, deleted, discarded })
}

/// Writes only the fields that we changed, so that another process's changes to the rest stand.
/// Returns the name, which gains a number if it is taken.
fn write_header(
    db: &Connection,
    id: SessionId,
    session: &Session,
    before: &Header,
) -> Result<Option<String>, Fault> {
    let mut name = session.name.clone();
    if name != before.name {
        name = name.map(|name| free_name(db, id, &name)).transpose()?;
        set_name(db, id, name.as_deref())?;
    }
    if session.model != before.model {
        run(db, "UPDATE sessions SET model = ? WHERE id = ?", (&session.model, id.0))?;
    }
    write_field(db, id, "settings", &session.settings, &before.settings)?;
    write_field(db, id, "draft", &session.draft, &before.draft)?;
    write_field(db, id, "scroll", &session.scroll, &before.scroll)?;
    Ok(name)
}

fn write_field<T: Serialize + PartialEq>(
    db: &Connection,
    id: SessionId,
    field: &str,
    value: &T,
    before: &T,
) -> Result<(), Fault> {
    if value != before {
        let json = serde_json::to_string(value)?;
        run(db, "REPLACE INTO session_fields VALUES (?, ?, ?)", (id.0, field, json))?;
    }
    Ok(())
}

/// Now, but after any save of the same millisecond, so that "the latest" is never a tie.
fn next_time(db: &Connection) -> Result<i64, Fault> {
    let now = now();
    let sql = "SELECT updated + 1 FROM sessions WHERE updated BETWEEN ?1 AND ?1 + 60000
               ORDER BY updated DESC LIMIT 1";
    Ok(lookup(db, sql, [now])?.unwrap_or(now))
}

fn settle(
    session: &mut Session,
    receipt: Option<Receipt>,
    moved: Vec<(MessageId, MessageId)>,
) -> Synced {
    let mut changed = !moved.is_empty();
    if let Some(receipt) = receipt {
        changed |= (session.id, &session.name) != (receipt.id, &receipt.name);
        (session.id, session.name, session.updated) = (receipt.id, receipt.name, receipt.updated);
        let baseline = &mut session.baseline;
        (baseline.stored, baseline.revision) = (!receipt.discarded, receipt.revision);
        for id in receipt.deleted {
            baseline.messages.remove(&id);
        }
        baseline.messages.extend(receipt.marks);
    }
    session.tree.mark_saved();
    if !session.baseline.header.matches(session) {
        session.baseline.header = Header::of(session);
    }
    if let Scroll::At { message, .. } = &mut session.scroll
        && let Some(&(_, new)) = moved.iter().find(|(old, _)| old == message)
    {
        *message = new;
    }
    Synced { changed, moved }
}
