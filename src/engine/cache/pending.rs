//! Counts the snapshots that are on their way to the disk, for a process that is about to end.

use std::sync::atomic::{AtomicUsize, Ordering};

static COUNT: AtomicUsize = AtomicUsize::new(0);

/// Held while a snapshot is copied out of the KV cache, or written.
pub struct Pending(());

impl Pending {
    pub fn begin() -> Self {
        COUNT.fetch_add(1, Ordering::SeqCst);
        Self(())
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        COUNT.fetch_sub(1, Ordering::SeqCst);
    }
}

/// Also counts those of an engine whose thread was left running.
pub fn are_pending() -> bool {
    COUNT.load(Ordering::SeqCst) > 0
}
