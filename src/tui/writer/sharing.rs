//! Decides when the app gets a copy of the draft, which it saves and has the model prefill.

use std::time::{Duration, Instant};

use crate::tui::composer::Draft;

/// A larger draft is copied when typing pauses, rather than for each key.
const COPIED_AT_ONCE: usize = 64 << 10;
const PAUSE: Duration = Duration::from_millis(400);

#[derive(Default)]
pub struct Sharing {
    /// The draft's revision at the last look.
    seen: u64,
    due: Option<Instant>,
}

impl Sharing {
    /// Notes any change since the last look.
    pub fn watch(&mut self, draft: &Draft, now: Instant) {
        if std::mem::replace(&mut self.seen, draft.revision()) != draft.revision() {
            let is_large = draft.folded().size() > COPIED_AT_ONCE;
            self.due = Some(if is_large { now + PAUSE } else { now });
        }
    }

    /// `None` while the app's copy is up to date.
    pub fn due(&self) -> Option<Instant> {
        self.due
    }

    /// The app now has the draft. False if it already did.
    pub fn settle(&mut self, draft: &Draft) -> bool {
        let has_changed = std::mem::replace(&mut self.seen, draft.revision()) != draft.revision();
        self.due.take().is_some() || has_changed
    }
}
