//! Watching and stopping a download or an import.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// How often work reports, and how often waiting looks for a cancellation.
pub(super) const TICK: Duration = Duration::from_millis(100);
/// Speed is the mean over this many reports.
const SPEED_WINDOW: usize = 50;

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

/// One report. They come about ten times a second, and at the start and end of each file.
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

/// The caller's side of long work: where reports go, and how it is stopped.
#[derive(Clone, Copy)]
pub(super) struct Watch<'a> {
    pub report: &'a dyn Fn(Progress),
    pub cancel: &'a Cancel,
}

impl<'a> Watch<'a> {
    /// Reports a stage that has nothing to count.
    pub fn announce(self, stage: Stage, name: &str) {
        self.meter(stage, name, 0, 0);
    }

    /// Reports the start of a stage that counts bytes.
    pub fn meter(self, stage: Stage, name: &str, done: u64, total: u64) -> Meter<'a> {
        let progress = Progress { stage, name: name.into(), done, total, bytes_per_second: 0.0 };
        (self.report)(progress.clone());
        Meter { watch: self, progress, reports: VecDeque::from([(Instant::now(), done)]) }
    }

    pub fn sleep(self, pause: Duration) -> Result<(), Cancelled> {
        let start = Instant::now();
        while let Some(left) = pause.checked_sub(start.elapsed()) {
            self.cancel.check()?;
            std::thread::sleep(left.min(TICK));
        }
        self.cancel.check()
    }
}

pub(super) struct Meter<'a> {
    watch: Watch<'a>,
    progress: Progress,
    /// When the latest reports were made, and the bytes done by then.
    reports: VecDeque<(Instant, u64)>,
}

impl Meter<'_> {
    pub fn advance(&mut self, bytes: usize) -> Result<(), Cancelled> {
        let progress = &mut self.progress;
        progress.done += bytes as u64;
        let now = Instant::now();
        if let (Some(&(since, done_then)), Some(&(last, _))) =
            (self.reports.front(), self.reports.back())
            && (now - last >= TICK || progress.done == progress.total)
        {
            let seconds = (now - since).max(TICK).as_secs_f64();
            progress.bytes_per_second = (progress.done - done_then) as f64 / seconds;
            (self.watch.report)(progress.clone());
            if self.reports.len() == SPEED_WINDOW {
                self.reports.pop_front();
            }
            self.reports.push_back((now, progress.done));
        }
        self.watch.cancel.check()
    }
}
