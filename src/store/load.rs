//! Reads a session, and merges into one what other processes have saved.

use std::collections::HashMap;
use std::sync::Arc;

use rusqlite::{Connection, OptionalExtension};
use serde::de::DeserializeOwned;

use super::baseline::{Baseline, Header, Mark};
use super::content::ContentReader;
use super::database::lookup;
use super::reply::ReplyReader;
use super::{Fault, Session, SessionId, Store, StoreError, Synced, repair};
use crate::chat::{Message, MessageId, Reply, Role, Tree};

impl Store {
    pub fn load(&self, id: SessionId) -> Result<Session, StoreError> {
        self.read(|db| {
            let mut session = Session { id, ..Session::new(None) };
            if !merge(db, &mut session)? {
                return Err(Fault::NotFound { name: id.to_string(), nearest: None });
            }
            let sql = "SELECT created, model FROM sessions WHERE id = ?";
            (session.created, session.model) = db.query_row(sql, [id.0], |row| row.try_into())?;
            session.settings = read_field(db, id, "settings")?;
            session.draft = read_field(db, id, "draft")?;
            session.scroll = read_field(db, id, "scroll")?;
            repair::header(&mut session);
            session.baseline.header = Header::of(&session);
            Ok(session)
        })
    }

    /// Saves, then takes in the messages and the name that other processes have saved. The branch
    /// stays ours, and grows if they added to its end. When nobody wrote, this reads one row.
    pub fn refresh(&self, session: &mut Session) -> Result<Synced, StoreError> {
        if self.read_only && session.is_dirty() {
            return Ok(Synced::default());
        }
        let saved = self.save(session)?;
        match self.read(|db| merge(db, session)) {
            Ok(merged) => Ok(Synced { changed: saved.changed || merged, ..saved }),
            // The caller must hear of new ids; the next refresh tries the merge again.
            Err(_) if saved.changed => Ok(saved),
            Err(error) => Err(error),
        }
    }
}

pub(super) fn revision_of(db: &Connection, id: SessionId) -> Result<Option<i64>, Fault> {
    lookup(db, "SELECT revision FROM sessions WHERE id = ?", [id.0])
}

fn read_field<T: DeserializeOwned + Default>(
    db: &Connection,
    id: SessionId,
    field: &str,
) -> Result<T, Fault> {
    let sql = "SELECT json FROM session_fields WHERE session = ? AND field = ?";
    let json: Option<String> = lookup(db, sql, (id.0, field))?;
    Ok(json.as_deref().map(serde_json::from_str).transpose()?.unwrap_or_default())
}

/// Brings a session with no unsaved changes up to the stored revision. False if it is there
/// already, or not stored. A failure leaves it as it was.
fn merge(db: &Connection, session: &mut Session) -> Result<bool, Fault> {
    let sql =
        "SELECT revision, name, updated, leaf FROM sessions WHERE id = ? AND revision IS NOT ?";
    let row = db
        .prepare_cached(sql)?
        .query_row((session.id.0, session.baseline.revision), |row| row.try_into())
        .optional()?;
    let Some((revision, name, updated, leaf)): Option<(i64, _, _, Option<i64>)> = row else {
        return Ok(false);
    };

    let Stored { mut messages, mut marks, selections } = read_messages(db, session)?;
    // What is on the user's screen stays, deleted or not. Adding to it stores it again.
    for message in session.tree.branch() {
        marks.entry(message.id).or_insert_with(|| {
            messages.push(message.clone());
            session.baseline.messages.get(&message.id).copied().unwrap_or_default()
        });
    }
    let mut tree = Tree::from_messages(messages).map_err(|why| Fault::Damaged(why.to_string()))?;
    tree.apply_selections(selections);
    if let Some(leaf) = leaf {
        tree.select(MessageId(leaf));
    }
    tree.apply_selections(session.tree.selections());
    if let Some(leaf) = session.tree.leaf() {
        tree.select(leaf);
    }
    tree.mark_saved();

    (session.name, session.updated, session.tree) = (name, repair::time(updated), tree);
    let header = Header::of(session);
    session.baseline = Baseline { stored: true, revision: Some(revision), header, messages: marks };
    Ok(true)
}

#[derive(Default)]
struct Stored {
    messages: Vec<Arc<Message>>,
    marks: HashMap<MessageId, Mark>,
    selections: Vec<MessageId>,
}

/// Reads the content only of the messages that `session` does not already hold.
fn read_messages(db: &Connection, session: &Session) -> Result<Stored, Fault> {
    // The subquery orders the rows by key, which is how they and their content lie in the file.
    let mut statement = db.prepare_cached(
        "SELECT id, parent, pinned, selected, stamp, key, role, created, reply FROM messages
         WHERE key IN (SELECT key FROM messages WHERE session = ?)",
    )?;
    let (mut content, mut replies) = (ContentReader::new(db)?, ReplyReader::default());
    let mut rows = statement.query([session.id.0])?;
    let mut stored = Stored::default();
    while let Some(row) = rows.next()? {
        let (id, parent, pinned, selected, stamp): (_, Option<i64>, _, Option<i64>, _) =
            row.try_into()?;
        let (id, parent) = (MessageId(id), parent.map(MessageId));
        let held = session.tree.get(id).zip(session.baseline.messages.get(&id));
        let (message, mark) = match held {
            Some((message, mark))
                if (mark.stamp, message.parent, message.pinned) == (stamp, parent, pinned) =>
            {
                (message.clone(), *mark)
            }
            _ => {
                let (key, role, created) = (row.get(5)?, row.get::<_, String>(6)?, row.get(7)?);
                let details: Option<String> = row.get(8)?;
                let (role, text) = (role_named(&role)?, content.text(key)?);
                let reply = match &details {
                    Some(json) => {
                        Some(Reply { tokens: content.records(key)?, ..replies.read(json)? })
                    }
                    None => None,
                };
                let mut message = Message { id, parent, role, text, created, pinned, reply };
                repair::message(&mut message);
                let mark = Mark::new(&message, details.as_deref(), stamp);
                (Arc::new(message), mark)
            }
        };
        stored.messages.push(message);
        stored.marks.insert(id, mark);
        stored.selections.extend(selected.map(MessageId));
    }
    Ok(stored)
}

fn role_named(name: &str) -> Result<Role, Fault> {
    let mut roles = [Role::System, Role::User, Role::Assistant].into_iter();
    let role = roles.find(|role| role.as_str() == name);
    role.ok_or_else(|| Fault::Damaged("a message has an unknown role".into()))
}
