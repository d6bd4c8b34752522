//! Writes that can take longer than a frame.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::database::{JOB_WAIT, open};
use crate::config::Paths;
use crate::engine::{SnapshotGuard, snapshots};
use crate::store::{Session, SessionId, Store, StoreError, Synced};

/// A scrub holds the write lock while it waits for readers, so it would rather try again.
const SCRUB_WAIT: Duration = Duration::from_millis(50);

pub(super) enum Job {
    /// A copy of the session, and whether the save deletes messages.
    Save(Box<Session>, bool),
    Delete(SessionId),
    /// Empties SQLite's write-ahead log, which keeps text that the database no longer has.
    Scrub,
}

pub(in crate::app) enum Outcome {
    Saved { id: SessionId, copy: Box<Session>, result: Result<Synced, StoreError> },
    Deleted(SessionId, Result<(), String>),
    Scrubbed(Result<(), StoreError>),
}

impl Job {
    pub fn run(self, paths: &Paths) -> Outcome {
        let store = open(paths, JOB_WAIT);
        match self {
            Self::Save(mut copy, deletes) => {
                let id = copy.id;
                let result = store.and_then(|store| store.save(&mut copy));
                if deletes && result.is_ok() {
                    remove_snapshot(paths, id).ok();
                }
                Outcome::Saved { id, copy, result }
            }
            Self::Delete(id) => {
                let deleted = store.and_then(|store| store.delete(id));
                let deleted = deleted.map_err(|why| format!("the session was not deleted: {why}"));
                Outcome::Deleted(id, deleted.and_then(|()| remove_snapshot(paths, id)))
            }
            Self::Scrub => Outcome::Scrubbed(store.and_then(|store| {
                store.set_wait(SCRUB_WAIT);
                store.scrub()
            })),
        }
    }
}

/// Call it after the deletion commits: from then on [`snapshot_guard`] lets no process write the
/// old tokens again. It is not left to the engine, which may be a server's.
pub(super) fn remove_snapshot(paths: &Paths, id: SessionId) -> Result<(), String> {
    let dir = paths.snapshots();
    snapshots::remove(&dir, &id.to_string()).map_err(|error| {
        tracing::warn!(%error, "a snapshot could not be removed");
        format!("the snapshot of session {id} was not removed ({error}); see {}", dir.display())
    })
}

/// Allows a snapshot only of what the store still holds.
pub(in crate::app) fn snapshot_guard(data: PathBuf) -> SnapshotGuard {
    Arc::new(move |name, erasures| {
        let stored = || {
            let store = Store::open_read_only(&data, Duration::ZERO).ok()?;
            store.erasures(name.parse().ok()?).ok()?
        };
        stored() == Some(erasures)
    })
}
