//! Lets the model and the image encoder take turns on the cores.
//!
//! Each runs on all of them with threads that spin at barriers, so side by side both would crawl.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

/// A lock that serves in order of arrival, so that neither side can starve the other.
#[derive(Default)]
pub struct Turnstile {
    tickets: Mutex<Tickets>,
    moved: Condvar,
}

#[derive(Default)]
struct Tickets {
    issued: u64,
    served: u64,
}

impl Turnstile {
    /// Runs `work` in its turn.
    pub fn pass<T>(&self, work: impl FnOnce() -> T) -> T {
        struct Inside<'a>(&'a Turnstile);
        impl Drop for Inside<'_> {
            fn drop(&mut self) {
                self.0.leave();
            }
        }
        self.enter();
        let _inside = Inside(self);
        work()
    }

    /// From within `pass`: lets whoever waits go first.
    pub fn give_way(&self) {
        self.leave();
        self.enter();
    }

    fn enter(&self) {
        let mut tickets = self.tickets();
        let own = tickets.issued;
        tickets.issued += 1;
        drop(self.moved.wait_while(tickets, |tickets| tickets.served != own));
    }

    fn leave(&self) {
        self.tickets().served += 1;
        self.moved.notify_all();
    }

    fn tickets(&self) -> MutexGuard<'_, Tickets> {
        self.tickets.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
