//! When and on which thread sessions are written, and what happens when that fails.
//!
//! A small save takes a fraction of a millisecond, so it runs at once: a message is committed
//! before its reply is asked for. A deletion, a large save, and a save that meets another
//! process's lock run on another thread, one at a time, and other saves wait for them.

mod database;
mod job;

use std::collections::{BTreeMap, VecDeque};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

pub(super) use job::{Outcome, snapshot_guard};

use super::events::{AppEvent, EventSender};
use super::launch::{Launch, Start};
use crate::config::Paths;
use crate::engine::CacheKey;
use crate::store::{
    Fault, Session, SessionId, SessionSummary, Store, StoreError, Synced, write_unsaved_copy,
};
use database::Database;
use job::Job;

/// How long a streaming reply, a draft or a setting may stay unsaved.
const SAVE_DELAY: Duration = Duration::from_millis(400);
const RETRY_DELAY: Duration = Duration::from_secs(2);
const SCRUB_DELAY: Duration = Duration::from_millis(500);
/// SQLite's own checkpoints would sync the disk in the middle of a small save.
const SAVES_PER_CHECKPOINT: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Policy {
    Save,
    /// A question outside any session.
    OneOff,
    /// Stored sessions are read, and changes live in memory.
    NoSave,
}

struct RunningJob {
    saving: Option<SessionId>,
    outcome: Receiver<Outcome>,
}

struct Failure {
    message: String,
    /// Another process held the lock.
    was_busy: bool,
}

pub(super) struct Persistence {
    pub database: Database,
    policy: Policy,
    sender: EventSender,
    /// Nothing is written until the user has done something.
    touched: bool,
    save_due: Option<Instant>,
    save_is_urgent: bool,
    scrub_due: Option<Instant>,
    saves_since_scrub: usize,
    failures: BTreeMap<SessionId, Failure>,
    job: Option<RunningJob>,
    /// Already hidden from the user, oldest first.
    deleting: VecDeque<SessionId>,
}

impl Persistence {
    pub fn new(launch: &Launch, sender: EventSender) -> Self {
        let policy = match (launch.no_save, launch.interactive || launch.start != Start::New) {
            (true, _) => Policy::NoSave,
            (false, true) => Policy::Save,
            (false, false) => Policy::OneOff,
        };
        let blocking = launch.blocking_saves || !launch.interactive;
        Self {
            database: Database::new(launch.paths.clone(), policy == Policy::Save, blocking),
            policy,
            sender,
            touched: false,
            save_due: None,
            save_is_urgent: false,
            scrub_due: None,
            saves_since_scrub: 0,
            failures: BTreeMap::new(),
            job: None,
            deleting: VecDeque::new(),
        }
    }

    pub fn paths(&self) -> &Paths {
        self.database.paths()
    }

    pub fn writes(&self) -> bool {
        self.policy == Policy::Save
    }

    /// Every save then runs on the caller's thread, and every job is waited for.
    pub fn is_blocking(&self) -> bool {
        self.database.is_blocking()
    }

    pub fn is_touched(&self) -> bool {
        self.touched
    }

    pub fn warning(&self) -> Option<&str> {
        self.failures.values().next().map(|failure| failure.message.as_str())
    }

    pub fn has_failed(&self, id: SessionId) -> bool {
        self.failures.contains_key(&id)
    }

    /// A save has failed only because another process held the lock.
    pub fn is_locked_out(&self) -> bool {
        self.failures.values().any(|failure| failure.was_busy)
    }

    pub fn cache_key(&self, session: &Session) -> Option<CacheKey> {
        (self.policy != Policy::OneOff).then(|| CacheKey {
            name: session.id.to_string(),
            persistent: self.writes(),
            erasures: session.erasures(),
        })
    }

    pub fn list(&mut self) -> Result<Vec<SessionSummary>, StoreError> {
        let mut summaries = match self.database.list() {
            // The warning gives the cause, and the unsaved sessions must stay within reach.
            Err(_) if self.warning().is_some() => Vec::new(),
            listed => listed?,
        };
        summaries.retain(|summary| !self.is_deleting(summary.id));
        Ok(summaries)
    }

    /// A running job sends an event when it ends, so nothing is due until then.
    pub fn next_tick(&self) -> Option<Instant> {
        self.save_due.into_iter().chain(self.scrub_due).min().filter(|_| self.job.is_none())
    }

    pub fn save_soon(&mut self) {
        self.save_within(SAVE_DELAY);
    }

    /// Before the call into the app returns, unless a job is in the way.
    pub fn save_at_once(&mut self) {
        (self.touched, self.save_is_urgent) = (true, self.writes());
    }

    /// Makes the next scrub due now, and the next save too if `saves`.
    pub fn bring_forward(&mut self, saves: bool) {
        if saves && self.touched {
            self.save_at_once();
        }
        self.scrub_due = self.scrub_due.map(|_| Instant::now());
    }

    fn save_within(&mut self, delay: Duration) {
        self.touched = true;
        if self.writes() {
            self.save_due = self.save_due.into_iter().chain([Instant::now() + delay]).min();
        }
    }

    /// If true, the caller saves every session.
    pub fn take_due_save(&mut self, now: Instant) -> bool {
        let is_due = self.save_is_urgent || self.save_due.is_some_and(|due| due <= now);
        if !is_due || self.job.is_some() {
            return false;
        }
        (self.save_is_urgent, self.save_due) = (false, None);
        true
    }

    /// `None` if the save failed, or ends later. `deletes` says that it deletes messages.
    pub fn save(&mut self, session: &mut Session, deletes: bool) -> Option<Synced> {
        self.touched = true;
        if !self.writes() {
            return None;
        }
        let id = session.id;
        if !session.is_dirty() && !self.is_saving(id) {
            self.failures.remove(&id);
            return None;
        }
        if self.job.is_some() {
            // Or two sessions that fail at once would keep the worker busy for ever.
            match self.failures.get(&id).is_some_and(|failure| !failure.was_busy) {
                true => self.save_within(RETRY_DELAY),
                false => self.save_at_once(),
            }
            return None;
        }
        if self.is_blocking() || !session.is_slow_to_save() {
            let result = self.database.store().and_then(|store| store.save(session));
            if deletes && result.is_ok() {
                job::remove_snapshot(self.paths(), id).ok();
            }
            let is_busy = result.as_ref().is_err_and(|error| error.fault == Fault::Busy);
            if self.database.waits_for_lock() || !is_busy {
                return self.note_save(id, result);
            }
        }
        self.start(Job::Save(Box::new(session.begin_save()), deletes));
        None
    }

    /// Takes in what other processes have done to the session, if that needs no waiting.
    pub fn refresh(&mut self, session: &mut Session) -> Option<Synced> {
        let is_quick = self.job.is_none() && (self.is_blocking() || !session.is_slow_to_save());
        if !(self.writes() && self.database.is_open() && is_quick) {
            return None;
        }
        // The next save meets the same error, and reports it.
        let synced = self.database.store().and_then(|store| store.refresh(session)).ok()?;
        self.note_save(session.id, Ok(synced))
    }

    pub fn note_save(
        &mut self,
        id: SessionId,
        result: Result<Synced, StoreError>,
    ) -> Option<Synced> {
        match &result {
            Ok(synced) => {
                self.failures.remove(&id);
                self.saves_since_scrub += usize::from(!self.is_blocking());
                if synced.erased || self.saves_since_scrub >= SAVES_PER_CHECKPOINT {
                    self.scrub_soon();
                }
            }
            Err(error) => {
                tracing::warn!(session = %id, fault = ?error.fault, "saving failed");
                let was_busy = error.fault == Fault::Busy;
                self.failures.insert(id, Failure { message: error.to_string(), was_busy });
                self.save_within(RETRY_DELAY);
            }
        }
        result.ok()
    }

    fn scrub_soon(&mut self) {
        self.saves_since_scrub = 0;
        if !(self.is_blocking() && self.database.store().and_then(Store::scrub).is_ok()) {
            self.scrub_due.get_or_insert_with(|| Instant::now() + SCRUB_DELAY);
        }
    }

    pub fn is_saving(&self, id: SessionId) -> bool {
        self.job.as_ref().is_some_and(|job| job.saving == Some(id))
    }

    pub fn is_deleting(&self, id: SessionId) -> bool {
        self.deleting.contains(&id)
    }

    /// The session counts as deleted from here on; [`Self::start_next_job`] does the work.
    pub fn delete(&mut self, id: SessionId) -> Result<()> {
        if self.is_saving(id) || self.database.store()?.erasures(id)?.is_some() {
            self.database.check_writes()?;
            self.deleting.push_back(id);
        }
        self.failures.remove(&id);
        Ok(())
    }

    pub fn start_next_job(&mut self, now: Instant) {
        if self.job.is_some() {
            return;
        }
        if let Some(&id) = self.deleting.front() {
            self.start(Job::Delete(id));
        } else if self.scrub_due.take_if(|due| *due <= now).is_some() {
            self.start(Job::Scrub);
        }
    }

    fn start(&mut self, job: Job) {
        let saving = if let Job::Save(copy, _) = &job { Some(copy.id) } else { None };
        let (report, outcome) = mpsc::channel();
        let (paths, sender) = (self.paths().clone(), self.sender.clone());
        std::thread::spawn(move || {
            drop(report.send(job.run(&paths)));
            sender.send(AppEvent::Written);
        });
        self.job = Some(RunningJob { saving, outcome });
    }

    /// Waits up to `wait` for the running job. A `Saved` is for [`Self::note_save`].
    pub fn finish_job(&mut self, wait: Duration) -> Option<Outcome> {
        let outcome = match self.job.as_ref()?.outcome.recv_timeout(wait) {
            Ok(outcome) => outcome,
            Err(RecvTimeoutError::Timeout) => return None,
            Err(RecvTimeoutError::Disconnected) => {
                panic!("the thread that saves sessions panicked")
            }
        };
        self.job = None;
        match &outcome {
            Outcome::Deleted(id, _) => {
                self.deleting.retain(|deleting| deleting != id);
                // A reader may have kept the deletion from emptying the log.
                self.scrub_soon();
            }
            Outcome::Scrubbed(Err(error)) if error.fault == Fault::Busy => {
                self.scrub_due = Some(Instant::now() + RETRY_DELAY);
            }
            Outcome::Saved { .. } | Outcome::Scrubbed(_) => {}
        }
        Some(outcome)
    }

    /// At exit: copies to files what the database did not take, and names it.
    pub fn close<'a>(&self, open: impl Iterator<Item = &'a Session>) -> Result<()> {
        let is_unsaved = |session: &&Session| session.is_dirty() || self.is_saving(session.id);
        let unsaved: Vec<_> = open.filter(is_unsaved).collect();
        let mut problems = Vec::new();
        if self.writes() && self.touched && !unsaved.is_empty() {
            let labels: Vec<_> = unsaved.iter().map(|s| format!("{:?}", s.label())).collect();
            let cause = self.warning().unwrap_or("the database took too long");
            let labels = labels.join(" and ");
            problems.push(format!("the latest changes to {labels} were not saved: {cause}"));
            let copy = |session: &&Session| write_unsaved_copy(&self.paths().cache, session).ok();
            let copies = unsaved.iter().filter_map(copy).map(|path| path.display().to_string());
            let copies = copies.collect::<Vec<_>>().join(" and ");
            if !copies.is_empty() {
                problems.push(format!("`nkeep sessions import` can read {copies}"));
            }
        }
        let undeleted =
            |id| format!("a deletion did not end in time; run `nkeep sessions rm {id}`");
        problems.extend(self.deleting.iter().map(undeleted));
        ensure!(problems.is_empty(), problems.join("; "));
        Ok(())
    }
}
