//! All the sessions, stored or open: listing, searching, renaming, deleting and importing them.

use std::path::Path;

use anyhow::Result;

use super::open_sessions::{OpenSessions, SessionEntry};
use super::services::Services;
use super::upkeep;
use crate::chat::Content;
use crate::store::{SearchHit, SessionId};

/// From [`App::sessions`](super::App::sessions), for one action. Each reads the database, so none
/// is for every frame.
pub struct SessionList<'a> {
    sessions: &'a mut OpenSessions,
    with: &'a mut Services,
}

impl<'a> SessionList<'a> {
    pub(super) fn new(sessions: &'a mut OpenSessions, with: &'a mut Services) -> Self {
        Self { sessions, with }
    }

    /// Newest first, unsaved ones included.
    pub fn list(self) -> Result<Vec<SessionEntry>> {
        self.sessions.list(&mut self.with.persistence)
    }

    /// Searches the stored sessions.
    pub fn search(self, query: &str, limit: usize) -> Result<Vec<SearchHit>> {
        let persistence = &mut self.with.persistence;
        let mut hits = persistence.read(|store| store.search(query, limit))?;
        hits.retain(|hit| !persistence.is_deleting(hit.session.id));
        Ok(hits)
    }

    /// Messages sent earlier, newest first, for the composer's history.
    pub fn recent_messages(self, limit: usize) -> Result<Vec<Content>> {
        Ok(self.with.persistence.read(|store| store.recent_prompts(limit))?)
    }

    pub fn rename(self, id: SessionId, name: &str) -> Result<()> {
        if self.sessions.get(id).is_none() {
            upkeep::finish_slow_writes(self.sessions, self.with);
        }
        upkeep::act(self.sessions, self.with, |sessions, with| sessions.rename(id, name, with))
    }

    /// Deletes a session and its snapshots. If it is the one on screen, a new one opens.
    pub fn delete(self, id: SessionId) -> Result<()> {
        upkeep::act(self.sessions, self.with, |sessions, with| sessions.delete(id, with))
    }

    /// Reads an export or an array of messages, and switches to it. A long file is imported in
    /// the background.
    pub fn import(self, path: &Path) -> Result<()> {
        upkeep::act(self.sessions, self.with, |sessions, with| sessions.import(path, with))
    }
}
