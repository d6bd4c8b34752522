//! Writes and deletes the rows of a session's messages, within one save.

use std::collections::HashSet;

use rusqlite::{Connection, OptionalExtension};

use super::conflicts::Conflicts;
use super::content::{ContentReader, ContentWriter};
use super::mark::Mark;
use super::reply::StoredReply;
use super::sql::{first, run};
use super::{Fault, Session, SessionId, spans};
use crate::chat::{Message, MessageId, Role};

pub(super) struct Row {
    key: i64,
    stamp: i64,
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

/// What other processes have done to the messages of `session`, whose row is `stored`.
pub(super) fn find_conflicts(
    db: &Connection,
    stored: SessionId,
    session: &Session,
) -> Result<Conflicts, Fault> {
    let (mut conflicts, baseline) = (Conflicts::default(), &session.baseline);
    for &id in &session.tree.changes().written {
        let (Some(message), Some(row)) = (session.tree.get(id), find_row(db, stored, id)?) else {
            continue;
        };
        let ours = Mark::new(message, details(message)?.as_deref(), 0);
        let mark = baseline.messages.get(&id);
        if !mark.is_some_and(|mark| mark.stamp == row.stamp || mark.same_content(&ours)) {
            conflicts.moved.push((id, MessageId::random()));
        }
    }
    let sql = "SELECT erasures != ? OR messages < ? FROM sessions WHERE id = ?";
    let known = (baseline.erasures as i64, baseline.messages.len() as i64, stored.0);
    if db.prepare_cached(sql)?.query_row(known, first::<bool>)? {
        let mut rows = db.prepare_cached("SELECT id FROM messages WHERE session = ?")?;
        let ids: HashSet<i64> = rows.query_map([stored.0], first)?.collect::<Result<_, _>>()?;
        let held = baseline.lengths().filter(|&(id, _)| session.tree.get(id).is_some());
        conflicts.deleted = held.filter(|(id, _)| !ids.contains(&id.0)).collect();
    }
    Ok(conflicts)
}

/// The `reply` column.
fn details(message: &Message) -> serde_json::Result<Option<String>> {
    let reply = message.reply.as_ref().map(StoredReply::without_tokens);
    reply.as_ref().map(serde_json::to_string).transpose()
}

pub(super) fn role_named(name: &str) -> Result<Role, Fault> {
    let mut roles = [Role::System, Role::User, Role::Assistant, Role::Tool].into_iter();
    let role = roles.find(|role| role.as_str() == name);
    role.ok_or_else(|| Fault::Damaged("a message has an unknown role".into()))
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

    /// Deletes all that we have seen of the removed messages, and returns their ids and times.
    /// What another process has added to them, or beneath them, moves up.
    pub fn delete_removed(&mut self) -> Result<HashSet<(MessageId, i64)>, Fault> {
        let Session { tree, baseline, .. } = self.session;
        let mut deleted = HashSet::new();
        for &id in tree.changes().removed.iter().filter(|&&id| tree.get(id).is_none()) {
            let Some(mark) = baseline.messages.get(&id) else { continue };
            let Some((id, row)) = self.find_with_end(id, mark)? else { continue };
            let sql = "SELECT parent, role, created FROM messages WHERE key = ?";
            let (mut heir, role, created): (Option<i64>, String, i64) =
                self.db.prepare_cached(sql)?.query_row([row.key], |row| row.try_into())?;
            if mark.stamp != row.stamp {
                if mark.text_len == 0 {
                    continue;
                }
                let text = ContentReader::new(self.db)?.text(row.key)?;
                if let Some(unseen) = text.get(mark.text_len..).filter(|rest| !rest.is_empty()) {
                    let rest = Message::new(heir.map(MessageId), role_named(&role)?, unseen);
                    let rest = Message { id: id.derived(row.stamp as u64), ..rest };
                    self.insert(&rest, None, row.stamp)?;
                    heir = Some(rest.id.0);
                }
            }
            self.move_children(id, heir)?;
            self.content.delete(row.key)?;
            self.growth -= 1;
            deleted.insert((id, created));
        }
        Ok(deleted)
    }

    /// The message's row. Another process may have deleted the start that it knew, and kept the
    /// rest as a new message. This then finds that one, by the stamp that the whole message had.
    fn find_with_end(&self, id: MessageId, mark: &Mark) -> Result<Option<(MessageId, Row)>, Fault> {
        if let Some(row) = find_row(self.db, self.id, id)? {
            return Ok(Some((id, row)));
        }
        let end = id.derived(mark.stamp as u64);
        let row = find_row(self.db, self.id, end)?.filter(|row| row.stamp == mark.stamp);
        Ok(row.map(|row| (end, row)))
    }

    fn move_children(&self, from: MessageId, to: Option<i64>) -> Result<(), Fault> {
        // Every summary beneath the message may quote it, so those go too.
        let sql = "WITH RECURSIVE beneath (key, id) AS (
                       SELECT key, id FROM messages WHERE session = ?1 AND parent = ?2
                       UNION SELECT messages.key, messages.id FROM beneath
                       CROSS JOIN messages ON session = ?1 AND parent = beneath.id
                   )
                   UPDATE messages SET summary = NULL, parent = iif(parent = ?2, ?3, parent)
                   WHERE key IN (SELECT key FROM beneath)";
        let any = "SELECT 1 FROM messages WHERE session = ? AND parent = ?";
        if self.db.prepare_cached(any)?.exists((self.id.0, from.0))? {
            run(self.db, sql, (self.id.0, from.0, to))?;
        }
        Ok(())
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

    pub fn write(&mut self, message: &Message) -> Result<Mark, Fault> {
        let details = details(message)?;
        let mark = Mark::new(message, details.as_deref(), rand::random());
        let Some(row) = find_row(self.db, self.id, message.id)? else {
            self.insert(message, details, mark.stamp)?;
            return Ok(mark);
        };
        let stored = self.session.baseline.messages.get(&message.id).copied().unwrap_or_default();
        // Only what we changed is written, so that another process's changes to the rest stand.
        let (old, new) = (stored.annotations, mark.annotations);
        run(
            self.db,
            "UPDATE messages SET parent = ?, pinned = coalesce(?, pinned),
             pinned_alone = coalesce(?, pinned_alone), summary = iif(?, ?, summary) WHERE key = ?",
            (
                message.parent.map(|parent| parent.0),
                (new.pinned != old.pinned).then_some(new.pinned),
                (new.pinned_alone != old.pinned_alone).then_some(new.pinned_alone),
                new.summary != old.summary,
                summary(message)?,
                row.key,
            ),
        )?;
        if mark.same_content(&stored) {
            return Ok(mark.stamped(stored.stamp));
        }
        let sql = "UPDATE messages SET stamp = ?, reply = ?, spans = ? WHERE key = ?";
        run(self.db, sql, (mark.stamp, details, spans::column(&message.spans)?, row.key))?;
        self.write_content(row.key, message, &stored)?;
        Ok(mark)
    }

    fn insert(
        &mut self,
        message: &Message,
        details: Option<String>,
        stamp: i64,
    ) -> Result<(), Fault> {
        run(
            self.db,
            "INSERT INTO messages (session, id, parent, role, created, pinned, pinned_alone,
             summary, selected, stamp, reply, spans) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (
                self.id.0,
                message.id.0,
                message.parent.map(|parent| parent.0),
                message.role.as_str(),
                message.created,
                message.pinned,
                message.pinned_alone,
                summary(message)?,
                self.session.tree.selected_child(Some(message.id)).map(|child| child.0),
                stamp,
                details,
                spans::column(&message.spans)?,
            ),
        )?;
        self.growth += 1;
        self.write_content(self.db.last_insert_rowid(), message, &Mark::default())
    }

    fn write_content(&mut self, key: i64, message: &Message, stored: &Mark) -> Result<(), Fault> {
        if !message.spans.is_empty() {
            spans::write_images(self.db, self.id, Some(key), &message.spans)?;
        }
        self.content.append(key, message, stored)
    }
}

/// The `summary` column.
fn summary(message: &Message) -> serde_json::Result<Option<String>> {
    message.summary.as_ref().map(serde_json::to_string).transpose()
}
