//! When sessions are written, and what happens when that fails.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use super::{App, Start};
use crate::chat::MessageId;
use crate::engine::CacheKey;
use crate::private::write_atomically;
use crate::store::{DATABASE_FILE, Session, SessionId, Store, StoreError, Synced, to_json};

/// How long a streaming reply, a draft or a setting may stay unsaved.
const SAVE_DELAY: Duration = Duration::from_millis(400);
const RETRY_DELAY: Duration = Duration::from_secs(2);
/// Waits for another process's lock. Keys wait too, so the TUI would rather try again later.
const SHORT_WAIT: Duration = Duration::from_millis(100);
const EXIT_WAIT: Duration = Duration::from_secs(1);
const LONG_WAIT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Policy {
    Save,
    /// A question outside any session.
    OneOff,
    /// Stored sessions are read, and changes live in memory.
    NoSave,
}

impl Policy {
    pub fn new(has_session: bool, no_save: bool) -> Self {
        match (no_save, has_session) {
            (true, _) => Self::NoSave,
            (false, true) => Self::Save,
            (false, false) => Self::OneOff,
        }
    }
}

pub(super) struct Saver {
    dir: PathBuf,
    policy: Policy,
    wait: Duration,
    /// Opened at first need.
    store: Option<Store>,
    /// Nothing is written until the user has done something.
    touched: bool,
    /// A single question made the session, and takes it back if no message stays in it.
    pub provisional: bool,
    due: Option<Instant>,
    warning: Option<String>,
}

impl Saver {
    pub fn new(dir: PathBuf, policy: Policy, interactive: bool) -> Self {
        let wait = if interactive { SHORT_WAIT } else { LONG_WAIT };
        let (store, touched, provisional, due, warning) = Default::default();
        Self { dir, policy, wait, store, touched, provisional, due, warning }
    }

    pub fn writes(&self) -> bool {
        self.policy == Policy::Save
    }

    /// Opening the store would create it.
    pub fn has_stored_nothing(&self) -> bool {
        self.store.is_none() && matches!(self.dir.join(DATABASE_FILE).try_exists(), Ok(false))
    }

    pub fn is_no_save(&self) -> bool {
        self.policy == Policy::NoSave
    }

    pub fn cache_key(&self, session: SessionId) -> Option<CacheKey> {
        let key = CacheKey { name: session.to_string(), persistent: self.writes(), erasures: 0 };
        (self.policy != Policy::OneOff).then_some(key)
    }

    pub fn store(&mut self) -> Result<&Store, StoreError> {
        let store = match self.store.take() {
            Some(store) => store,
            None if self.writes() => Store::open(&self.dir, self.wait)?,
            None => Store::open_read_only(&self.dir, self.wait)?,
        };
        let store = self.store.insert(store);
        store.set_wait(self.wait);
        Ok(store)
    }

    /// A full disk can keep the store from opening for writing, and still let it be read.
    pub fn read<T>(
        &mut self,
        query: impl FnOnce(&Store) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        match self.store() {
            Ok(store) => query(store),
            Err(error) if !error.path.is_file() => Err(error),
            Err(error) => query(&Store::open_read_only(&self.dir, self.wait).or(Err(error))?),
        }
    }

    pub fn first_session(&mut self, start: &Start) -> Result<Session, StoreError> {
        match start {
            Start::New => Ok(Session::new(None)),
            Start::Named(name) => self.read(|store| store.open_or_create(name)),
            Start::Latest => match self.read(Store::latest)? {
                Some(id) => self.read(|store| store.load(id)),
                None => Ok(Session::new(None)),
            },
        }
    }
}

impl App {
    /// When [`Self::tick`] is next needed; `None` while there is nothing to do.
    pub fn next_tick(&self) -> Option<Instant> {
        self.saver.due
    }

    pub fn tick(&mut self, now: Instant) {
        if self.saver.due.is_some_and(|due| due <= now) {
            self.save_now();
        }
    }

    /// Stands for as long as something could not be saved.
    pub fn save_warning(&self) -> Option<&str> {
        self.saver.warning.as_deref()
    }

    /// False under `--no-save`.
    pub fn is_saving(&self) -> bool {
        self.saver.writes()
    }

    pub(super) fn save_soon(&mut self) {
        self.saver.touched = true;
        if self.saver.writes() {
            self.saver.due.get_or_insert_with(|| Instant::now() + SAVE_DELAY);
        }
    }

    pub(super) fn save_if_touched(&mut self) {
        if self.saver.touched {
            self.save_now();
        }
    }

    /// Saves every session in memory. What fails stays there, to be tried again.
    pub(super) fn save_now(&mut self) {
        self.saver.touched = true;
        self.copy_draft_to_session();
        if !self.saver.writes() {
            return;
        }
        let ids: Vec<_> = self.sessions_in_memory().map(|session| session.id).collect();
        let mut failure = None;
        for id in ids {
            failure = self.sync(id, Store::save).err().or(failure);
        }
        let streaming = self.turns.running.as_ref().map(|turn| turn.session);
        let mut parked = std::mem::take(&mut self.parked);
        parked.retain(|session| {
            let is_emptied = session.is_blank() && self.can_undelete_in(session.id);
            session.is_dirty() || Some(session.id) == streaming || is_emptied
        });
        self.parked = parked;
        self.saver.due = failure.as_ref().map(|_| Instant::now() + RETRY_DELAY);
        self.saver.warning = failure.map(|error| error.to_string());
    }

    /// Takes in what other processes added to the current session.
    pub(super) fn refresh_session(&mut self) {
        if self.saver.writes() && self.saver.store.is_some() {
            // The save that follows meets the same error, and reports it.
            self.sync(self.session.id, Store::refresh).ok();
        }
    }

    pub(super) fn save_for_exit(&mut self) -> Result<()> {
        self.saver.wait = self.saver.wait.max(EXIT_WAIT);
        self.save_if_touched();
        let is_refused =
            self.saver.provisional && self.saver.touched && self.session.tree.is_empty();
        if let Some(store) = self.saver.store.as_ref().filter(|_| is_refused) {
            // The question's own error is the one to report.
            store.delete_if_empty(self.session.id).ok();
        }
        let Some(warning) = &self.saver.warning else { return Ok(()) };
        let unsaved: Vec<_> =
            self.sessions_in_memory().filter(|session| session.is_dirty()).collect();
        let labels: Vec<_> =
            unsaved.iter().map(|session| format!("{:?}", session.label())).collect();
        let copies = unsaved.iter().filter_map(|session| self.write_copy(session));
        let copies: Vec<_> = copies.map(|path| path.display().to_string()).collect();
        let mut message =
            format!("the latest changes to {} were not saved: {warning}", labels.join(" and "));
        if !copies.is_empty() {
            message += &format!("; `nkeep sessions import` can read {}", copies.join(" and "));
        }
        bail!(message)
    }

    /// A last resort, for when the database fails but the disk does not.
    fn write_copy(&self, session: &Session) -> Option<PathBuf> {
        // An earlier run's copy of this session has messages that this one lacks.
        let path = |number| self.paths.cache.join(format!("unsaved-{}-{number}.json", session.id));
        let path = (1..).map(path).find(|path| !path.exists())?;
        write_atomically(&path, &to_json(session)).ok().map(|()| path)
    }

    pub(super) fn sessions_in_memory(&self) -> impl Iterator<Item = &Session> {
        std::iter::once(&self.session).chain(&self.parked)
    }

    pub(super) fn session_mut(&mut self, id: SessionId) -> Option<&mut Session> {
        std::iter::once(&mut self.session).chain(&mut self.parked).find(|session| session.id == id)
    }

    fn sync(
        &mut self,
        id: SessionId,
        operation: impl FnOnce(&Store, &mut Session) -> Result<Synced, StoreError>,
    ) -> Result<(), StoreError> {
        let mut sessions = std::iter::once(&mut self.session).chain(&mut self.parked);
        let Some(session) = sessions.find(|session| session.id == id) else { return Ok(()) };
        if self.saver.store.is_none() && session.is_blank() {
            return Ok(());
        }
        let Synced { moved, .. } = operation(self.saver.store()?, session)?;
        let new_id = session.id;
        self.follow_new_ids(id, new_id, &moved);
        Ok(())
    }

    /// Merging with another process's work can give a session or a message a new id.
    fn follow_new_ids(&mut self, old: SessionId, new: SessionId, moved: &[(MessageId, MessageId)]) {
        let running = self.turns.running.as_mut().filter(|turn| turn.session == old).map(|turn| {
            turn.session = new;
            &mut turn.request
        });
        for request in running.into_iter().chain(&mut self.turns.waiting) {
            if let Some(&(_, to)) = moved.iter().find(|&&(from, _)| from == request.reply) {
                request.reply = to;
            }
        }
    }
}
