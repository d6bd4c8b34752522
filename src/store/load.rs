//! Reads a session, and merges into one what other processes have saved.

use std::collections::HashMap;
use std::sync::Arc;

use rusqlite::{Connection, OptionalExtension};

use super::baseline::Baseline;
use super::content::ContentReader;
use super::mark::{Annotations, Mark};
use super::messages::role_named;
use super::reply::ReplyReader;
use super::sql::{format, lookup, read_field};
use super::{Fault, Session, SessionId, Store, StoreError, Synced, draft, legacy, repair, title};
use crate::chat::{Message, MessageId, Reply, Tree};

impl Store {
    pub fn load(&self, id: SessionId) -> Result<Session, StoreError> {
        self.read(|db| {
            let mut session = Session { id, ..Session::new(None) };
            if !merge(db, &mut session)?.changed {
                return Err(Fault::NotFound { name: id.to_string(), nearest: None });
            }
            let sql = "SELECT created, model FROM sessions WHERE id = ?";
            (session.created, session.model) = db.query_row(sql, [id.0], |row| row.try_into())?;
            session.settings = read_field(db, id, "settings")?;
            session.note = read_field(db, id, "note")?;
            session.fork = read_field(db, id, "fork")?;
            session.draft = match format(db)? {
                1 => legacy::draft_of(read_field(db, id, "draft")?),
                _ => draft::read(db, id)?,
            };
            session.scroll = read_field(db, id, "scroll")?;
            repair::header(&mut session);
            session.baseline.header = session.header();
            Ok(session)
        })
    }

    /// The stored [`Session::erasures`], from one row; `None` if there is no such session.
    pub fn erasures(&self, id: SessionId) -> Result<Option<u64>, StoreError> {
        self.read(|db| erasures_of(db, id))
    }

    /// Saves, then takes in the messages, deletions and name that other processes have saved. The
    /// branch stays ours, and grows if they added to its end. When nobody wrote, this reads one row.
    pub fn refresh(&self, session: &mut Session) -> Result<Synced, StoreError> {
        if self.read_only && session.is_dirty() {
            return Ok(Synced::default());
        }
        let saved = self.save(session)?;
        match self.read(|db| merge(db, session)) {
            Ok(merged) => Ok(Synced {
                changed: saved.changed || merged.changed,
                dropped: saved.dropped || merged.dropped,
                ..saved
            }),
            // The caller must hear of new ids; the next refresh tries the merge again.
            Err(_) if saved.changed => Ok(saved),
            Err(error) => Err(error),
        }
    }
}

fn erasures_of(db: &Connection, id: SessionId) -> Result<Option<u64>, Fault> {
    let sql = match format(db)? {
        1 => "SELECT 0 FROM sessions WHERE id = ?",
        _ => "SELECT erasures FROM sessions WHERE id = ?",
    };
    Ok(lookup::<u32>(db, sql, [id.0])?.map(u64::from))
}

/// Brings a session with no unsaved changes up to the stored revision. It is unchanged if it is
/// there already, or not stored. A failure leaves it as it was.
fn merge(db: &Connection, session: &mut Session) -> Result<Synced, Fault> {
    let sql =
        "SELECT revision, name, updated, leaf FROM sessions WHERE id = ? AND revision IS NOT ?";
    let row = db
        .prepare_cached(sql)?
        .query_row((session.id.0, session.baseline.revision), |row| row.try_into())
        .optional()?;
    let Some((revision, name, updated, leaf)): Option<(i64, _, _, Option<i64>)> = row else {
        return Ok(Synced::default());
    };

    let Stored { messages, marks, selections } = read_messages(db, session)?;
    let erasures = erasures_of(db, session.id)?.unwrap_or(0);
    let model_title: Option<_> = read_field(db, session.id, title::FIELD)?;
    let dropped = session.baseline.messages.keys().any(|id| !marks.contains_key(id));
    let mut tree = Tree::from_messages(messages).map_err(|why| Fault::Damaged(why.to_string()))?;
    tree.apply_selections(selections);
    if let Some(leaf) = leaf {
        tree.select(MessageId(leaf));
    }
    tree.apply_selections(session.tree.selections());
    if let Some(last) = session.tree.branch().iter().rfind(|ours| marks.contains_key(&ours.id)) {
        tree.select(last.id);
    }
    tree.mark_saved();

    (session.name, session.updated, session.tree) = (name, repair::time(updated), tree);
    session.model_title = model_title.or(session.model_title.take());
    session.baseline = Baseline {
        stored: true,
        revision: Some(revision),
        erasures,
        header: session.header(),
        messages: marks,
        ..Baseline::default()
    };
    Ok(Synced { changed: true, dropped, ..Synced::default() })
}

#[derive(Default)]
struct Stored {
    messages: Vec<Arc<Message>>,
    marks: HashMap<MessageId, Mark>,
    selections: Vec<MessageId>,
}

/// Reads the content only of the messages that `session` does not already hold.
fn read_messages(db: &Connection, session: &Session) -> Result<Stored, Fault> {
    let is_legacy = format(db)? == 1;
    let newer_columns = if is_legacy { "0, NULL, NULL" } else { "pinned_alone, summary, spans" };
    // The subquery orders the rows by key, which is how they and their content lie in the file.
    let mut statement = db.prepare_cached(&format!(
        "SELECT id, parent, selected, stamp, pinned, {newer_columns}, key, role, created, reply
         FROM messages WHERE key IN (SELECT key FROM messages WHERE session = ?)",
    ))?;
    let (mut content, mut replies) = (ContentReader::new(db)?, ReplyReader::default());
    let mut rows = statement.query([session.id.0])?;
    let mut stored = Stored::default();
    while let Some(row) = rows.next()? {
        let (id, parent, selected, stamp, pinned, pinned_alone): (
            _,
            Option<i64>,
            Option<i64>,
            _,
            _,
            _,
        ) = row.try_into()?;
        let (id, parent) = (MessageId(id), parent.map(MessageId));
        let summary: Option<String> = row.get(6)?;
        let summary = summary.as_deref().map(serde_json::from_str).transpose()?;
        let annotations = Annotations::new(pinned, pinned_alone, summary.as_ref());
        let held = session.tree.get(id).zip(session.baseline.messages.get(&id));
        let (message, mark) = match held {
            Some((message, mark))
                if (mark.stamp, message.parent, mark.annotations)
                    == (stamp, parent, annotations) =>
            {
                (message.clone(), *mark)
            }
            _ => {
                let (key, role, created) = (row.get(8)?, row.get::<_, String>(9)?, row.get(10)?);
                let details: Option<String> = row.get(11)?;
                let (role, text) = (role_named(&role)?, content.text(key)?);
                let spans = legacy::read_spans(db, is_legacy, role, &text, row.get(7)?)?;
                let reply = match &details {
                    Some(json) => {
                        Some(Reply { tokens: content.records(key)?, ..replies.read(json)? })
                    }
                    None => None,
                };
                let mut message = Message {
                    id,
                    parent,
                    role,
                    text,
                    spans,
                    created,
                    pinned,
                    pinned_alone,
                    summary,
                    reply,
                };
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
