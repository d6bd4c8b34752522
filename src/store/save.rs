//! Writes what changed in a session, around whatever other processes wrote meanwhile.

use std::borrow::Cow;

use rusqlite::Connection;

use super::baseline::Baseline;
use super::conflicts::Conflicts;
use super::header::Header;
use super::mark::Mark;
use super::messages::{MessageWriter, find_conflicts};
use super::name::{free_name, id_named, set_name};
use super::salvage::inserted;
use super::session::now;
use super::sql::{first, lookup, revision_of, run, write_field};
use super::unsaved::Erased;
use super::{Fault, Session, SessionId, Store, StoreError, draft, title};
use crate::chat::MessageId;

/// What a save or a refresh did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Synced {
    /// The session's messages, name or id are not what they were.
    pub changed: bool,
    /// Old and new ids of replies that another process also continued. Ours became a sibling.
    pub moved: Vec<(MessageId, MessageId)>,
    /// Messages that another process deleted have left the session.
    pub dropped: bool,
    /// Text has left the store, but stays in its log until [`Store::scrub`].
    pub erased: bool,
    /// Another process deleted the session, so nothing was written. See [`Session::salvage`].
    pub gone: bool,
}

/// What to note in the session once the transaction has committed.
struct Receipt {
    id: SessionId,
    name: Option<String>,
    fork: u32,
    updated: i64,
    revision: Option<i64>,
    erasures: u64,
    marks: Vec<(MessageId, Mark)>,
    erased: Erased,
    /// A name, system prompt, note or summary was replaced.
    overwrote: bool,
    /// Nothing was left in the session, so its row is gone.
    discarded: bool,
}

/// The stored session that a save writes to.
struct Target {
    id: SessionId,
    /// Its row was made by this save.
    is_new: bool,
    /// No other process has written to it since we last read it.
    is_known: bool,
}

impl Store {
    /// Stores the session in one transaction, at a cost that depends only on what changed. After
    /// a failure the session is as it was, and the next save writes it all.
    pub fn save(&self, session: &mut Session) -> Result<Synced, StoreError> {
        if !session.is_dirty() {
            let gone =
                session.is_stored() && self.read(|db| revision_of(db, session.id))?.is_none();
            return Ok(Synced { gone, ..Synced::default() });
        }
        let (mut resolved, mut conflicts) = (Cow::Borrowed(&*session), Conflicts::default());
        let receipt = self.write(|db| {
            let Some(target) = find_target(db, &resolved)? else { return Ok(None) };
            if !target.is_known {
                conflicts = find_conflicts(db, target.id, &resolved)?;
            }
            if !conflicts.is_empty() {
                resolved.to_mut().resolve(&conflicts);
            }
            write_session(db, &target, &resolved, None).map(Some)
        })?;
        let Some(receipt) = receipt else { return Ok(Synced { gone: true, ..Synced::default() }) };
        if let Cow::Owned(resolved) = resolved {
            *session = resolved;
        }

        let lost_text = !receipt.erased.messages.is_empty() || receipt.erased.draft.is_some();
        if lost_text && let Err(error) = self.erase_from_copies(receipt.id, &receipt.erased) {
            tracing::warn!(%error, "deleted text stays in an unsaved copy");
        }
        let synced = Synced {
            changed: !conflicts.is_empty()
                || (session.id, &session.name) != (receipt.id, &receipt.name),
            moved: conflicts.moved.clone(),
            dropped: !conflicts.deleted.is_empty(),
            erased: lost_text || receipt.overwrote || receipt.discarded,
            gone: false,
        };
        self.needs_scrub.set(self.needs_scrub.get() || synced.erased);
        apply_receipt(session, receipt);
        session.baseline.conflicts = conflicts;
        Ok(synced)
    }

    /// Stores all of these sessions from a file, or none. Each gets another id and name if its own
    /// are in use.
    pub fn import_all(&self, sessions: Vec<Session>) -> Result<Vec<Session>, StoreError> {
        self.import_while(sessions, &|| true)
    }

    /// The same, but it gives up, and frees the write lock, as soon as it is no longer wanted.
    pub fn import_while(
        &self,
        mut sessions: Vec<Session>,
        is_wanted: &dyn Fn() -> bool,
    ) -> Result<Vec<Session>, StoreError> {
        sessions.iter_mut().for_each(|session| session.baseline = Baseline::default());
        let receipts = self.write(|db| {
            let import = |session: &Session| {
                let id = revision_of(db, session.id)?.map_or(session.id, |_| SessionId::random());
                write_session(db, &create(db, id, session)?, session, Some(is_wanted))
            };
            sessions.iter().map(import).collect::<Result<Vec<_>, _>>()
        })?;
        sessions
            .iter_mut()
            .zip(receipts)
            .for_each(|(session, receipt)| apply_receipt(session, receipt));
        Ok(sessions)
    }
}

impl Session {
    /// A copy to [`save`](Store::save) on another thread, while this one goes on changing. It must
    /// come back through [`finish_save`](Self::finish_save) before this one is saved.
    pub fn begin_save(&mut self) -> Self {
        let messages = std::mem::take(&mut self.baseline.messages);
        let mut copy = self.clone();
        (copy.baseline.messages, copy.baseline.conflicts) = (messages, Conflicts::default());
        self.tree.mark_saved();
        self.baseline.header = self.header();
        copy
    }

    pub fn finish_save(&mut self, mut copy: Self, result: &Result<Synced, StoreError>) {
        if result.as_ref().is_ok_and(|synced| !synced.gone) {
            if self.name == self.baseline.header.name {
                self.name = copy.name;
            }
            (self.id, self.updated, self.fork) = (copy.id, copy.updated, copy.fork);
            let conflicts = std::mem::take(&mut copy.baseline.conflicts);
            self.resolve(&conflicts);
        } else {
            self.tree.mark_unsaved(copy.tree);
        }
        self.baseline = copy.baseline;
    }
}

/// Finds or makes the session's row. `None` if another process deleted it.
fn find_target(db: &Connection, session: &Session) -> Result<Option<Target>, Fault> {
    if let Some(revision) = revision_of(db, session.id)? {
        let is_known = session.baseline.revision == Some(revision);
        return Ok(Some(Target { id: session.id, is_new: false, is_known }));
    }
    if session.is_stored() {
        return Ok(None);
    }
    if let Some(name) = &session.name
        && let Some(id) = id_named(db, name)?
    {
        return Ok(Some(Target { id, is_new: false, is_known: false }));
    }
    create(db, session.id, session).map(Some)
}

fn create(db: &Connection, id: SessionId, session: &Session) -> Result<Target, Fault> {
    let sql = "INSERT INTO sessions (id, created, updated, erasures) VALUES (?, ?, ?, ?)";
    run(db, sql, (id.0, session.created, session.updated, session.baseline.erasures as i64))?;
    Ok(Target { id, is_new: true, is_known: true })
}

/// An import keeps its own times, and asks before each message whether it is still wanted.
fn write_session(
    db: &Connection,
    target: &Target,
    session: &Session,
    imported: Option<&dyn Fn() -> bool>,
) -> Result<Receipt, Fault> {
    let id = target.id;
    let mut writer = MessageWriter::new(db, id, session);
    let mut erased = Erased { messages: writer.delete_removed()?, ..Erased::default() };
    let mut marks = Vec::new();
    for message in writer.messages_to_write(target.is_new)? {
        if imported.is_some_and(|is_wanted| !is_wanted()) {
            return Err(Fault::Invalid("the import was cancelled".into()));
        }
        marks.push((message.id, writer.write(message)?));
    }
    let growth = writer.finish()?;

    let (blank, mut header) = (Header::default(), session.header());
    let before = if target.is_new { &blank } else { &session.baseline.header };
    if target.is_new && imported.is_none() && header.fork > 0 {
        let sql = "SELECT id FROM sessions WHERE title = ?";
        while lookup::<i64>(db, sql, [session.title_with(None, header.fork)])?.is_some() {
            header.fork = header.fork.wrapping_add(1);
        }
    }
    let name = write_header(db, id, &header, before)?;
    let mut is_active = target.is_new || !marks.is_empty() || !erased.messages.is_empty();
    let has_new_draft = !header.has_same_unsent(before);
    if has_new_draft {
        let (old, new) = (before.unsent(), header.unsent());
        draft::write(db, id, &new, &old)?;
        is_active |= !new.is_empty();
        if inserted(old.text(), new.text()).is_none() || new.spans().len() < old.spans().len() {
            erased.draft = Some((old, new));
        }
    }
    if is_active || has_new_draft || before.leaf != header.leaf || before.title != header.title {
        let title = session.title_with(title::stored_or_erase(db, id)?.as_ref(), header.fork);
        let sql = "UPDATE sessions SET leaf = ?, title = ? WHERE id = ?";
        run(db, sql, (header.leaf.map(|leaf| leaf.0), title, id.0))?;
    }
    let updated = match imported {
        None if is_active => next_time(db)?,
        _ => session.updated,
    };
    let revision = rand::random();
    let sql = "UPDATE sessions SET updated = max(updated, ?), messages = messages + ?,
               erasures = erasures + ?, revision = ? WHERE id = ? RETURNING erasures";
    let values = (updated, growth, session.unsaved_erasures() as i64, revision, id.0);
    let erasures = db.prepare_cached(sql)?.query_row(values, first::<u32>)?.into();

    let discarded = session.is_blank() && target.is_known && draft::read(db, id)?.is_empty();
    if discarded {
        run(db, "DELETE FROM sessions WHERE id = ?", [id.0])?;
    }
    let replaced_summary = marks.iter().any(|(id, mark)| {
        let old = session.baseline.messages.get(id).and_then(|old| old.annotations.summary);
        old.is_some() && old != mark.annotations.summary
    });
    let overwrote = replaced_summary
        || (before.name.is_some() && before.name != header.name)
        || (before.settings.system.is_some() && before.settings.system != header.settings.system)
        || (!before.note.is_empty() && before.note != header.note);
    let (revision, fork) = (target.is_known.then_some(revision), header.fork);
    Ok(Receipt { id, name, fork, updated, revision, erasures, marks, erased, overwrote, discarded })
}

/// Writes only the fields that we changed, so that another process's changes to the rest stand.
/// Returns the name, which gains a number if it is taken.
fn write_header(
    db: &Connection,
    id: SessionId,
    header: &Header,
    before: &Header,
) -> Result<Option<String>, Fault> {
    let mut name = header.name.clone();
    if name != before.name {
        name = name.map(|name| free_name(db, id, &name)).transpose()?;
        set_name(db, id, name.as_deref())?;
    }
    if header.model != before.model {
        run(db, "UPDATE sessions SET model = ? WHERE id = ?", (&header.model, id.0))?;
    }
    if header.settings != before.settings {
        write_field(db, id, "settings", &header.settings)?;
    }
    if header.note != before.note {
        write_field(db, id, "note", &header.note)?;
    }
    if header.title != before.title {
        write_field(db, id, title::FIELD, &header.title)?;
    }
    if header.fork != before.fork {
        write_field(db, id, "fork", &header.fork)?;
    }
    if header.scroll != before.scroll {
        write_field(db, id, "scroll", &header.scroll)?;
    }
    Ok(name)
}

/// Now, but after any save of the same millisecond, so that "the latest" is never a tie.
fn next_time(db: &Connection) -> Result<i64, Fault> {
    let now = now();
    let sql = "SELECT updated + 1 FROM sessions WHERE updated BETWEEN ?1 AND ?1 + 60000
               ORDER BY updated DESC LIMIT 1";
    Ok(lookup(db, sql, [now])?.unwrap_or(now))
}

fn apply_receipt(session: &mut Session, receipt: Receipt) {
    (session.id, session.name) = (receipt.id, receipt.name);
    (session.updated, session.fork) = (receipt.updated, receipt.fork);
    let header = session.header();
    let baseline = &mut session.baseline;
    (baseline.stored, baseline.revision) = (!receipt.discarded, receipt.revision);
    (baseline.erasures, baseline.tree_erasures) = (receipt.erasures, session.tree.erasures());
    baseline.header = header;
    for &id in session.tree.changes().removed.iter().filter(|&&id| session.tree.get(id).is_none()) {
        baseline.messages.remove(&id);
    }
    baseline.messages.extend(receipt.marks);
    session.tree.mark_saved();
}
