//! The app's connection to the store, and how long it waits for another process's lock.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::app::launch::Start;
use crate::config::Paths;
use crate::store::{DATABASE_FILE, Session, SessionId, SessionSummary, Store, StoreError};

/// How long a write waits for another process's lock on the TUI's thread, which reads no keys then.
const FRAME_WAIT: Duration = Duration::from_millis(5);
/// The same in `ask`, where it holds up only a signal.
const BLOCKING_WAIT: Duration = Duration::from_millis(200);
/// The same on the worker thread, which the exit may have to wait for.
pub(super) const JOB_WAIT: Duration = Duration::from_secs(1);

pub(in crate::app) struct Database {
    paths: Paths,
    writes: bool,
    /// Its thread may wait for a lock or for the disk.
    blocking: bool,
    deadline: Option<Instant>,
    /// Opened at first need.
    store: Option<Store>,
}

impl Database {
    pub(super) fn new(paths: Paths, writes: bool, blocking: bool) -> Self {
        Self { paths, writes, blocking, deadline: None, store: None }
    }

    pub(super) fn paths(&self) -> &Paths {
        &self.paths
    }

    pub(super) fn is_open(&self) -> bool {
        self.store.is_some()
    }

    pub(super) fn is_blocking(&self) -> bool {
        self.blocking
    }

    /// Whether a write waits long enough for a lock that the worker thread would do no better.
    pub(super) fn waits_for_lock(&self) -> bool {
        self.blocking || self.deadline.is_some()
    }

    fn wait(&self) -> Duration {
        if self.blocking { BLOCKING_WAIT } else { FRAME_WAIT }
    }

    pub(super) fn store(&mut self) -> Result<&Store, StoreError> {
        let store = match self.store.take() {
            Some(store) => store,
            None if self.writes => {
                let store = open(&self.paths, self.wait())?;
                if !self.blocking {
                    store.defer_checkpoints();
                }
                store
            }
            None => Store::open_read_only(&self.paths.data, self.wait())?,
        };
        store.set_wait(self.deadline.map_or(self.wait(), |end| end - Instant::now()));
        Ok(self.store.insert(store))
    }

    /// A full disk can keep the store from opening for writing, and still let it be read.
    pub fn read<T>(
        &mut self,
        query: impl FnOnce(&Store) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        match self.store() {
            Ok(store) => query(store),
            Err(error) if !error.path.is_file() => Err(error),
            Err(error) => {
                query(&Store::open_read_only(&self.paths.data, self.wait()).or(Err(error))?)
            }
        }
    }

    /// For a write whose result the caller needs now.
    pub fn write<T>(&mut self, work: impl FnOnce(&Store) -> Result<T, StoreError>) -> Result<T> {
        self.check_writes()?;
        let store = self.store()?;
        store.set_wait(JOB_WAIT);
        Ok(work(store)?)
    }

    /// Opens, on any thread, another connection to write with. `None` if nothing is to be written.
    pub fn writer(&self) -> Option<impl FnOnce() -> Result<Store, StoreError> + Send + use<>> {
        let paths = self.paths.clone();
        self.writes.then_some(move || open(&paths, JOB_WAIT))
    }

    pub(super) fn check_writes(&self) -> Result<()> {
        ensure!(self.writes, "--no-save leaves stored sessions as they are");
        Ok(())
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

    pub(super) fn list(&mut self) -> Result<Vec<SessionSummary>, StoreError> {
        // Opening the store would create it.
        let file = self.paths.data.join(DATABASE_FILE);
        if !self.is_open() && matches!(file.try_exists(), Ok(false)) {
            return Ok(Vec::new());
        }
        self.read(Store::list)
    }

    /// Reads, on any thread, the specs of the models that stored sessions use.
    pub fn used_models(&self) -> impl FnOnce() -> Vec<String> + Send + 'static {
        let data = self.paths.data.clone();
        move || {
            let listed = Store::open_read_only(&data, JOB_WAIT).and_then(|store| store.list());
            listed.into_iter().flatten().filter_map(|summary| summary.model).collect()
        }
    }

    /// For the exit: from here on a save waits for another process's lock until then.
    pub fn set_deadline(&mut self, deadline: Instant) {
        self.deadline = Some(deadline);
    }

    /// Takes back a session that has only its name.
    pub fn discard_if_empty(&mut self, id: SessionId) {
        if let Some(store) = &self.store {
            // The question's own error is the one to report.
            store.delete_if_empty(id).ok();
        }
    }
}

pub(super) fn open(paths: &Paths, wait: Duration) -> Result<Store, StoreError> {
    Ok(Store::open(&paths.data, wait)?.with_unsaved_copies(&paths.cache))
}
