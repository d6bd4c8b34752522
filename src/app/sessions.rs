//! Switching between sessions, and the library of them.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::attachment::check_regular;
use super::{App, Stats, Update};
use crate::chat::MessageId;
use crate::engine::Command;
use crate::private::write_atomically;
use crate::store::{self, Scroll, SearchHit, Session, SessionId, SessionSummary, Store};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SessionEntry {
    pub summary: SessionSummary,
    /// The model's memory of it is at hand, so it answers without evaluating it again.
    pub warm: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExportFormat {
    Markdown,
    /// Lossless.
    Json,
}

impl App {
    pub fn new_session(&mut self, name: Option<&str>) -> Result<()> {
        let name = name.map(|name| self.free_name(name, None)).transpose()?;
        self.switch_to(Session::new(name), true);
        Ok(())
    }

    pub fn open(&mut self, name_or_id: &str) -> Result<()> {
        let id = match self.find_in_memory(name_or_id) {
            Some(id) => id,
            None => self.saver.read(|store| store.resolve(name_or_id))?,
        };
        self.open_id(id)
    }

    pub fn open_id(&mut self, id: SessionId) -> Result<()> {
        if id != self.session.id {
            let session = match self.parked.iter().position(|session| session.id == id) {
                Some(index) => self.parked.swap_remove(index),
                None => self.saver.read(|store| store.load(id))?,
            };
            self.switch_to(session, false);
        }
        Ok(())
    }

    /// Switches to a new session that holds the branch down to this message.
    pub fn fork(&mut self, message: MessageId) -> Result<()> {
        self.message(message)?;
        self.settle_settings();
        let fork = self.session.fork(message);
        self.switch_to(fork, false);
        Ok(())
    }

    pub fn rename_session(&mut self, id: SessionId, name: &str) -> Result<()> {
        let name = self.free_name(name, Some(id))?;
        match self.session_mut(id) {
            Some(session) => session.name = Some(name),
            None => drop(self.writable_store()?.rename(id, &name)?),
        }
        self.save_now();
        Ok(())
    }

    /// Deletes a session and its snapshots. If it is the current one, a new one opens.
    pub fn delete_session(&mut self, id: SessionId) -> Result<()> {
        if self.saver.store()?.find(&id.to_string())?.is_some() {
            self.writable_store()?.delete(id)?;
        }
        if id == self.session.id {
            self.stop_everything();
            self.session = Session::new(None);
            self.unsent_edit.clear();
            self.enter_session(true);
        }
        self.parked.retain(|session| session.id != id);
        self.deleted.retain(|&(session, _)| session != id);
        self.warm.remove(&id.to_string());
        self.command(Command::Forget(id.to_string()));
        self.prepare();
        Ok(())
    }

    /// Newest first, unsaved ones included. It reads the database, so do not call it every frame.
    pub fn sessions(&mut self) -> Result<Vec<SessionEntry>> {
        let stored = match self.saver.has_stored_nothing() {
            true => Ok(Vec::new()),
            false => self.saver.read(Store::list),
        };
        let mut summaries = match stored {
            // The warning gives the cause, and the unsaved sessions must stay within reach.
            Err(_) if self.save_warning().is_some() => Vec::new(),
            listed => listed?,
        };
        let is_listed =
            |session: &&Session| !session.is_blank() || self.can_undelete_in(session.id);
        for session in self.sessions_in_memory().filter(is_listed) {
            summaries.retain(|summary| summary.id != session.id);
            summaries.push(summarize(session));
        }
        summaries.sort_by_key(|summary| std::cmp::Reverse(summary.updated));
        let entry =
            |summary: SessionSummary| SessionEntry { warm: self.is_warm(summary.id), summary };
        Ok(summaries.into_iter().map(entry).collect())
    }

    pub fn is_warm(&self, id: SessionId) -> bool {
        self.warm.contains(&id.to_string())
    }

    /// Searches the stored sessions.
    pub fn search(&mut self, query: &str, limit: usize) -> Result<Vec<SearchHit>> {
        Ok(self.saver.read(|store| store.search(query, limit))?)
    }

    /// Messages sent earlier, newest first, for the composer's history.
    pub fn recent_prompts(&mut self, limit: usize) -> Result<Vec<String>> {
        let prompts = self.saver.read(|store| store.recent_prompts(limit))?;
        Ok(prompts.iter().map(|prompt| prompt.text().into()).collect())
    }

    /// Writes the current session to a new file.
    pub fn export(&mut self, path: &Path, format: ExportFormat) -> Result<()> {
        ensure!(!path.exists(), "{} already exists; choose another name", path.display());
        let missing =
            path.parent().filter(|folder| !folder.as_os_str().is_empty() && !folder.is_dir());
        if let Some(folder) = missing {
            bail!("there is no folder {}; make it, or choose another", folder.display());
        }
        self.copy_draft_to_session();
        let text = match format {
            ExportFormat::Markdown => store::to_markdown(&self.session),
            ExportFormat::Json => store::to_json(&self.session),
        };
        write_atomically(path, &text).with_context(|| format!("cannot write {}", path.display()))
    }

    /// Reads an export or an array of messages, and switches to it.
    pub fn import(&mut self, path: &Path) -> Result<()> {
        check_regular(path)?;
        // The absolute path of `-` does not mean standard input.
        let mut session = store::read_session(&std::path::absolute(path)?)?;
        if self.saver.writes() {
            session = self.saver.store()?.import(session)?;
        } else {
            session.id = SessionId::random();
        }
        self.switch_to(session, false);
        Ok(())
    }

    pub fn set_scroll(&mut self, scroll: Scroll) {
        if self.session.scroll != scroll {
            self.session.scroll = scroll;
            self.save_soon();
        }
    }

    fn switch_to(&mut self, session: Session, is_new: bool) {
        self.stop_everything();
        self.copy_draft_to_session();
        let left = std::mem::replace(&mut self.session, session);
        self.parked.push(left);
        self.enter_session(is_new);
    }

    fn enter_session(&mut self, is_new: bool) {
        self.draft = self.session.draft.text().into();
        if !std::mem::take(&mut self.unsent_edit).is_empty() {
            self.notice("The unfinished edit is kept as that session's draft");
        }
        self.comparison = None;
        self.stats = Stats::default();
        self.reply_options.endless = false;
        if is_new {
            self.adopt_flags();
        }
        self.resolve_settings();
        self.updates.push(Update::SessionSwitched);
        self.load_session_model();
        self.advance();
        self.save_now();
    }

    fn find_in_memory(&self, name_or_id: &str) -> Option<SessionId> {
        let wanted = name_or_id.trim().to_lowercase();
        let is_named = |name: &String| name.to_lowercase() == wanted;
        let mut sessions = self.sessions_in_memory();
        let found =
            sessions.find(|s| s.name.as_ref().is_some_and(is_named) || s.id.to_string() == wanted);
        found.map(|session| session.id)
    }

    fn free_name(&mut self, name: &str, owner: Option<SessionId>) -> Result<String> {
        let name = store::check_name(name)?;
        // A store that cannot be read must not keep the user from going on in memory.
        let stored = self.saver.read(|store| store.find(&name)).unwrap_or(None);
        let holder = self.find_in_memory(&name).or(stored);
        ensure!(
            holder.is_none() || holder == owner,
            "a session is already named {name:?}; open it, or choose another name"
        );
        Ok(name)
    }

    fn writable_store(&mut self) -> Result<&Store> {
        ensure!(self.saver.writes(), "--no-save leaves stored sessions as they are");
        Ok(self.saver.store()?)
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
