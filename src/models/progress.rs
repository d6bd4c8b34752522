//! Watching and stopping a download or an import.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

/// What is being done to make a model ready.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Asking the hub which files there are.
    Finding,
    /// Another process is fetching or importing the same file.
    Waiting,
    /// Reading what an earlier download left, for its checksum.
    Verifying,
    Downloading,
    /// The connection failed or the hub asked for a pause; another try follows.
    Retrying,
    Importing,
}

impl Stage {
    /// A phrase to put before [`Progress::name`].
    pub fn label(self) -> &'static str {
        match self {
            Self::Finding => "Looking up",
            Self::Waiting => "Waiting for another process to finish",
            Self::Verifying => "Checking",
            Self::Downloading => "Downloading",
            Self::Retrying => "Retrying",
            Self::Importing => "Importing",
        }
    }
}

/// One report. They come at most ten times a second within a stage.
#[derive(Clone, Debug, PartialEq)]
pub struct Progress {
    pub stage: Stage,
    /// The repository or file being worked on.
    pub name: String,
    /// Bytes done, of `total`.
    pub done: u64,
    /// 0 where there is nothing to count.
    pub total: u64,
    /// 0 until it has been measured.
    pub bytes_per_second: f64,
}

impl Progress {
    pub fn time_left(&self) -> Option<Duration> {
        let left = self.total.saturating_sub(self.done) as f64;
        Duration::try_from_secs_f64(left / self.bytes_per_second).ok()
    }
}

/// Stops a download or an import from another thread. Clones share one switch.
#[derive(Clone, Debug, Default)]
pub struct Cancel(Arc<AtomicBool>);

impl Cancel {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub fn is_cancelled(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    pub(super) fn check(&self) -> Result<(), Cancelled> {
        if self.is_cancelled() { Err(Cancelled) } else { Ok(()) }
    }
}

/// Shares a flag that a signal handler sets.
impl From<Arc<AtomicBool>> for Cancel {
    fn from(flag: Arc<AtomicBool>) -> Self {
        Self(flag)
    }
}

/// The error of cancelled work: test for it with `error.is::<Cancelled>()`.
#[derive(Debug, thiserror::Error)]
#[error("cancelled; asking for the model again resumes its download")]
pub struct Cancelled;
