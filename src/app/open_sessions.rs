//! The sessions in memory: the one on screen, and those that go on behind it.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Result, ensure};

use super::outbox::Update;
use super::persistence::{Outcome, Persistence};
use super::services::Services;
use super::session::{Activity, OpenSession, advance, progress};
use super::transfer::{self, Importing};
use crate::engine::{Command, TurnEvent, TurnId};
use crate::store::{self, Import, Session, SessionId, SessionSummary};

/// Freeing more messages than this can take a good part of a frame.
const QUICK_TO_FREE: usize = 2000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SessionEntry {
    pub summary: SessionSummary,
    /// Its KV cache is at hand, so it answers without processing the conversation again.
    pub warm: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SessionStatus {
    Idle,
    Writing,
    /// For a model or for memory, or paused.
    Waiting,
    /// For approval of a tool call.
    Asking,
    /// Its reply finished while it was not on screen.
    Unread,
}

pub(super) struct OpenSessions {
    current: OpenSession,
    /// In the order they were left.
    background: Vec<OpenSession>,
    unread: HashSet<SessionId>,
    warm: HashSet<String>,
    revision: u64,
}

impl OpenSessions {
    pub fn new(current: OpenSession) -> Self {
        let (background, unread, warm, revision) = Default::default();
        Self { current, background, unread, warm, revision }
    }

    pub fn current(&self) -> &OpenSession {
        &self.current
    }

    pub fn current_mut(&mut self) -> &mut OpenSession {
        &mut self.current
    }

    pub fn iter(&self) -> impl Iterator<Item = &OpenSession> {
        std::iter::once(&self.current).chain(&self.background)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut OpenSession> {
        std::iter::once(&mut self.current).chain(&mut self.background)
    }

    pub fn background_mut(&mut self) -> &mut [OpenSession] {
        &mut self.background
    }

    pub fn get(&self, id: SessionId) -> Option<&OpenSession> {
        self.iter().find(|open| open.id() == id)
    }

    pub fn get_mut(&mut self, id: SessionId) -> Option<&mut OpenSession> {
        self.iter_mut().find(|open| open.id() == id)
    }

    pub fn status(&self, id: SessionId) -> SessionStatus {
        match self.get(id).map(|open| open.turns().activity()) {
            _ if self.get(id).is_some_and(|open| open.turns().approval().is_some()) => {
                SessionStatus::Asking
            }
            Some(Activity::Writing) => SessionStatus::Writing,
            Some(Activity::Waiting | Activity::Paused) => SessionStatus::Waiting,
            _ if self.unread.contains(&id) => SessionStatus::Unread,
            _ => SessionStatus::Idle,
        }
    }

    pub fn background_replies(&self) -> usize {
        self.background.iter().filter(|open| open.turns().activity() == Activity::Writing).count()
    }

    pub fn revision(&self) -> u64 {
        self.revision
    }

    pub fn set_warm(&mut self, keys: Vec<String>) {
        self.warm = keys.into_iter().collect();
    }

    pub fn is_warm(&self, id: SessionId) -> bool {
        self.warm.contains(&id.to_string())
    }

    /// Newest first, unsaved ones included.
    pub fn list(&self, persistence: &mut Persistence) -> Result<Vec<SessionEntry>> {
        let mut summaries = persistence.list()?;
        for open in self.iter().filter(|open| open.document().is_listed()) {
            summaries.retain(|summary| summary.id != open.id());
            summaries.push(summarize(open.session()));
        }
        summaries.sort_by_key(|summary| std::cmp::Reverse(summary.updated));
        let entry =
            |summary: SessionSummary| SessionEntry { warm: self.is_warm(summary.id), summary };
        Ok(summaries.into_iter().map(entry).collect())
    }

    pub fn find(&self, name_or_id: &str) -> Option<SessionId> {
        let wanted = name_or_id.trim().to_lowercase();
        let is_named = |name: &String| name.to_lowercase() == wanted;
        let mut sessions = self.iter().map(OpenSession::session);
        let found =
            sessions.find(|s| s.name.as_ref().is_some_and(is_named) || s.id.to_string() == wanted);
        found.map(|session| session.id)
    }

    pub fn free_name(
        &self,
        name: &str,
        owner: Option<SessionId>,
        persistence: &mut Persistence,
    ) -> Result<String> {
        let name = store::check_name(name)?;
        // A store that cannot be read must not keep the user from going on in memory.
        let stored = persistence.database.read(|store| store.find(&name)).unwrap_or(None);
        let holder = self.find(&name).or(stored);
        ensure!(
            holder.is_none() || holder == owner,
            "a session is already named {name:?}; open it, or choose another name"
        );
        Ok(name)
    }

    pub fn rename(&mut self, id: SessionId, name: &str, with: &mut Services) -> Result<()> {
        let name = self.free_name(name, Some(id), &mut with.persistence)?;
        match self.get_mut(id) {
            Some(open) => open.rename(name, with),
            None => drop(with.persistence.database.write(|store| store.rename(id, &name))?),
        }
        self.revision += 1;
        Ok(())
    }

    pub fn open_id(&mut self, id: SessionId, with: &mut Services) -> Result<()> {
        ensure!(!with.persistence.is_deleting(id), "that session has been deleted");
        if let Some(index) = self.background.iter().position(|open| open.id() == id) {
            let open = self.background.remove(index);
            self.switch_to(open, with);
        } else if id != self.current.id() {
            self.open(with.persistence.database.read(|store| store.load(id))?, with);
        }
        Ok(())
    }

    pub fn open(&mut self, session: Session, with: &mut Services) {
        self.switch_to(self.adopt(session, with), with);
    }

    pub fn open_new(&mut self, name: Option<String>, with: &mut Services) {
        let mut open = self.adopt(Session::new(name), with);
        open.adopt_flags(&with.defaults);
        self.switch_to(open, with);
    }

    pub fn import(&mut self, path: &Path, with: &mut Services) -> Result<()> {
        ensure!(with.import.is_none(), "another import is under way; wait for it to end");
        match transfer::import(path, self.current.id(), &with.persistence, &with.sender)? {
            Importing::Done(imported) => self.add_imported(imported, true, with),
            Importing::Running(import) => with.import = Some(import),
        }
        Ok(())
    }

    /// Opens the newest if `switches`. The others close again, unless `--no-save` keeps them here.
    pub fn add_imported(&mut self, imported: Import, switches: bool, with: &mut Services) {
        let Import { mut sessions, notes } = imported;
        sessions.sort_by_key(|session| session.updated);
        let Some(newest) = sessions.last() else { return };
        let mut report = match sessions.len() {
            1 => format!("Imported “{}”", newest.label()),
            count => {
                format!("Imported {count} sessions, of which “{}” is the latest", newest.label())
            }
        };
        match sessions.pop_if(|_| switches) {
            Some(newest) => {
                let mut open = self.adopt(newest, with);
                open.fill_in_from_flags(&with.defaults);
                self.switch_to(open, with);
            }
            None => report += "; /open lists it",
        }
        for session in sessions {
            self.background.push(self.adopt(session, with));
        }
        self.revision += 1;
        with.outbox.notice(report);
        notes.into_iter().for_each(|note| with.outbox.notice(note));
    }

    fn adopt(&self, session: Session, with: &Services) -> OpenSession {
        OpenSession::new(session, self.current.setup().options().clone(), with)
    }

    fn switch_to(&mut self, mut open: OpenSession, with: &mut Services) {
        self.unread.remove(&open.id());
        self.current.leave(&mut with.outbox);
        open.enter(Some(&self.current), with);
        self.background.push(std::mem::replace(&mut self.current, open));
        self.revision += 1;
        with.persistence.save_at_once();
    }

    /// If it is the one on screen, a new one opens.
    pub fn delete(&mut self, id: SessionId, with: &mut Services) -> Result<()> {
        with.persistence.delete(id)?;
        if let Some(open) = self.get_mut(id) {
            open.discard(with);
        }
        if id == self.current.id() {
            self.open_new(None, with);
        }
        self.background.extract_if(.., |open| open.id() == id).for_each(drop_without_stalling);
        self.warm.remove(&id.to_string());
        self.unread.remove(&id);
        self.revision += 1;
        with.outbox.command(Command::Forget(id.to_string()));
        Ok(())
    }

    /// What fails stays in memory, to be tried again. It then goes last, since a slow save holds
    /// up those behind it.
    pub fn save_all(&mut self, with: &mut Services) {
        let mut sessions = Vec::from_iter(self.iter_mut());
        sessions.sort_by_key(|open| with.persistence.has_failed(open.id()));
        sessions.into_iter().for_each(|open| open.save(with));
    }

    pub fn on_written(&mut self, outcome: Outcome, with: &mut Services) {
        match outcome {
            Outcome::Saved { id, copy, result } => {
                if let Some(open) = self.get_mut(id) {
                    open.finish_save(*copy, result, with);
                }
            }
            Outcome::Deleted(_, Err(reason)) => {
                self.revision += 1;
                with.outbox.error(reason);
            }
            Outcome::Deleted(_, Ok(())) | Outcome::Scrubbed(_) => {}
        }
    }

    pub fn on_turn_event(&mut self, turn: TurnId, event: TurnEvent, with: &mut Services) {
        let job_owner = self.iter_mut().find(|open| open.jobs().owns(turn));
        if let Some(open) = job_owner {
            let is_last = matches!(event, TurnEvent::Done { .. });
            progress::on_job_event(open, turn, &event, with);
            // It may have been a title.
            self.revision += u64::from(is_last);
            return;
        }
        let Some(open) = self.iter_mut().find(|open| open.turns().owns(turn)) else { return };
        if progress::on_turn_event(open, turn, event, with) {
            let id = open.id();
            self.on_finished(id, with);
        }
    }

    fn on_finished(&mut self, session: SessionId, with: &mut Services) {
        let Some(label) = self.get(session).map(|open| open.session().label()) else { return };
        let on_screen = session == self.current.id();
        with.outbox.update(Update::ReplyFinished { label, on_screen });
        if !on_screen {
            self.unread.insert(session);
            self.revision += 1;
        }
    }

    /// Starts what is due in each session, as far as the loaded model allows.
    pub fn advance(&mut self, with: &mut Services) {
        let finished = self.iter_mut().filter_map(|open| advance(open, with).then(|| open.id()));
        finished.collect::<Vec<_>>().into_iter().for_each(|id| self.on_finished(id, with));
    }

    /// Closes those in the background that the store could give back as they are.
    pub fn close_finished(&mut self, with: &Services) {
        self.background.extract_if(.., |open| open.can_close(with)).for_each(drop_without_stalling);
    }
}

fn drop_without_stalling(open: OpenSession) {
    if open.document().message_count() > QUICK_TO_FREE {
        std::thread::spawn(move || drop(open));
    }
}

fn summarize(session: &Session) -> SessionSummary {
    SessionSummary {
        id: session.id,
        name: session.name.clone(),
        title: session.title(),
        created: session.created,
        updated: session.updated,
        model: session.model.clone(),
        messages: session.tree.len(),
    }
}
