//! Writes and deletes the rows of a session's messages, within one save.

use std::collections::HashSet;

use rusqlite::{Connection, OptionalExtension};

use super::baseline::Mark;
use super::content::ContentWriter;
use super::database::{lookup, run};
use super::reply::StoredReply;
use super::{Fault, Session, SessionId};
use crate::chat::{Message, MessageId};

pub(super) struct Row {
    key: i64,
    pub stamp: i64,
}

pub(super) fn find_row(
    db: &Connection,
    session: SessionId,
    id: MessageId,
) -> Result<Option<Row>, Fault> {
    let mut rows =
        db.prepare_cached("SELECT key, stamp FROM messages WHERE session = ? AND id = ?")?;
    let row = |row: &rusqlite::Row| Ok(Row { key: row.get(0)?, stamp: row.get(1)? });
    Ok(rows.query_row((session.0, id.0), row).optional()?)
}

/// The `reply` column.
pub(super) fn details(message: &Message) -> serde_json::Result<Option<String>> {
    let reply = message.reply.as_ref().map(StoredReply::without_tokens);
    reply.as_ref().map(serde_json::to_string).transpose()
}

pub(super) struct MessageWriter<'a> {
    db: &'a Connection,
    id: SessionId,
    session: &'a Session,
    content: ContentWriter<'a>,
    /// Rows added, less those deleted.
    growth: i64,
}

impl<'a> MessageWriter<'a> {
    /// `id` is the stored session, which may not be the id that `session` has.
    pub fn new(db: &'a Connection, id: SessionId, session: &'a Session) -> Self {
        Self { db, id, session, content: ContentWriter::new(db), growth: 0 }
    }

    /// Stores the choices among siblings, and returns how many more messages there now are.
    pub fn finish(self) -> Result<i64, Fault> {
        let tree = &self.session.tree;
        for &parent in &tree.changes().reselected {
            let child = tree.selected_child(Some(parent)).map(|child| child.0);
            let sql = "UPDATE messages SET selected = ? WHERE session = ? AND id = ?";
            run(self.db, sql, (child, self.id.0, parent.0))?;
        }
        self.content.finish()?;
        Ok(self.growth)
    }

    /// Spares any message that another process has continued or answered since we saw it.
    pub fn delete_removed(&mut self) -> Result<Vec<MessageId>, Fault> {
        let Session { tree, baseline, .. } = self.session;
        let mut deleted = Vec::new();
        for &id in tree.changes().removed.iter().filter(|&&id| tree.get(id).is_none()) {
            let Some(row) = find_row(self.db, self.id, id)? else { continue };
            let sql = "SELECT id FROM messages WHERE session = ? AND parent = ?";
            if baseline.messages.get(&id).is_some_and(|mark| mark.stamp == row.stamp)
                && lookup::<i64>(self.db, sql, (self.id.0, id.0))?.is_none()
            {
                self.content.delete(row.key)?;
                self.growth -= 1;
                deleted.push(id);
            }
        }
        Ok(deleted)
    }

    /// The changed messages and those of their ancestors that are no longer stored, oldest first.
    pub fn messages_to_write(&self, is_new_session: bool) -> Result<Vec<&'a Message>, Fault> {
        let tree = &self.session.tree;
        let mut messages: Vec<&Message> = Vec::new();
        if is_new_session || !self.session.baseline.stored {
            messages.extend(tree.messages().map(|message| &**message));
        } else {
            let written = &tree.changes().written;
            let mut seen = HashSet::new();
            for &id in written {
                for message in tree.ancestry(id) {
                    let wanted = written.contains(&message.id)
                        || find_row(self.db, self.id, message.id)?.is_none();
                    if !wanted || !seen.insert(message.id) {
                        break;
                    }
                    messages.push(message);
                }
            }
        }
        messages.sort_by_key(|message| message.created);
        Ok(messages)
    }

    pub fn write(&mut self, message: &'a Message) -> Result<Mark, Fault> {
        let details = details(message)?;
        let mark = Mark::new(message, details.as_deref(), rand::random());
        let parent = message.parent.map(|parent| parent.0);
        let Some(row) = find_row(self.db, self.id, message.id)? else {
            let selected = self.session.tree.selected_child(Some(message.id)).map(|child| child.0);
            let Message { id, role, created, pinned, .. } = message;
            run(
                self.db,
                "INSERT INTO messages (session, id, parent, role, created, pinned, selected, stamp, reply)
                 VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (self.id.0, id.0, parent, role.as_str(), created, pinned, selected, mark.stamp, details),
            )?;
            self.content.append(self.db.last_insert_rowid(), message, &Mark::default())?;
            self.growth += 1;
            return Ok(mark);
        };
        let stored = self.session.baseline.messages.get(&message.id).copied().unwrap_or_default();
        let pinned = (message.pinned != stored.pinned).then_some(message.pinned);
        let sql = "UPDATE messages SET parent = ?, pinned = coalesce(?, pinned) WHERE key = ?";
        run(self.db, sql, (parent, pinned, row.key))?;
        if mark.same_content(&stored) {
            return Ok(mark.stamped(stored.stamp));
        }
        let sql = "UPDATE messages SET stamp = ?, reply = ? WHERE key = ?";
        run(self.db, sql, (mark.stamp, details, row.key))?;
        self.content.append(row.key, message, &stored)?;
        Ok(mark)
    }
}
