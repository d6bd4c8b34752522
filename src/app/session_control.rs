//! Lists, opens, renames and deletes sessions, and imports and exports them.

use std::path::Path;

use anyhow::Result;

use super::open_sessions::SessionEntry;
use super::state::AppState;
use super::transfer::{self, ExportFormat};
use crate::chat::{Content, MessageId};
use crate::store::{SearchHit, SessionId};

/// From [`App::sessions`](super::App::sessions), for one action. Each reads the database, so none
/// is for every frame.
pub struct SessionControl<'a>(pub(super) &'a mut AppState);

impl SessionControl<'_> {
    /// Newest first, unsaved ones included.
    pub fn list(self) -> Result<Vec<SessionEntry>> {
        self.0.sessions.list(&mut self.0.services.persistence)
    }

    /// Searches the stored sessions.
    pub fn search(self, query: &str, limit: usize) -> Result<Vec<SearchHit>> {
        let persistence = &mut self.0.services.persistence;
        let mut hits = persistence.database.read(|store| store.search(query, limit))?;
        hits.retain(|hit| !persistence.is_deleting(hit.session.id));
        Ok(hits)
    }

    /// Messages sent earlier, newest first, for the composer's history.
    pub fn recent_messages(self, limit: usize) -> Result<Vec<Content>> {
        Ok(self.0.services.persistence.database.read(|store| store.recent_prompts(limit))?)
    }

    pub fn open_new(self, name: Option<&str>) -> Result<()> {
        let AppState { sessions, services } = &mut *self.0;
        let name = name.map(|name| sessions.free_name(name, None, &mut services.persistence));
        let name = name.transpose()?;
        self.0.act_on_all(|sessions, with| sessions.open_new(name, with));
        Ok(())
    }

    pub fn open(self, name_or_id: &str) -> Result<()> {
        let id = match self.0.sessions.find(name_or_id) {
            Some(id) => id,
            None => self.0.services.persistence.database.read(|store| store.resolve(name_or_id))?,
        };
        self.open_id(id)
    }

    pub fn open_id(self, id: SessionId) -> Result<()> {
        self.0.act_on_all(|sessions, with| sessions.open_id(id, with))
    }

    /// Switches to a new session that holds the branch down to this message.
    pub fn fork(self, message: MessageId) -> Result<()> {
        let fork = self.0.sessions.current_mut().fork(message, &self.0.services.defaults)?;
        self.0.act_on_all(|sessions, with| sessions.open(fork, with));
        Ok(())
    }

    /// Writes the session on screen to a new file.
    pub fn export(self, path: &Path, format: ExportFormat) -> Result<()> {
        transfer::export(self.0.current().session(), path, format)
    }

    pub fn rename(self, id: SessionId, name: &str) -> Result<()> {
        if self.0.sessions.get(id).is_none() {
            self.0.finish_slow_writes();
        }
        self.0.act_on_all(|sessions, with| sessions.rename(id, name, with))
    }

    /// Deletes a session and its snapshots. If it is the one on screen, a new one opens.
    pub fn delete(self, id: SessionId) -> Result<()> {
        self.0.act_on_all(|sessions, with| sessions.delete(id, with))
    }

    /// Reads an export or an array of messages, and switches to it. A long file is imported in
    /// the background.
    pub fn import(self, path: &Path) -> Result<()> {
        self.0.act_on_all(|sessions, with| sessions.import(path, with))
    }
}
