//! The channel that brings results from other threads to the front end.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use tokio::sync::mpsc::error::TryRecvError;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::guests::GuestRequest;
use crate::engine::Event;
use crate::models::{Capacity, Found, Listed, Progress, Resolved};
use crate::store::Import;
use crate::tools::ToolEvent;

/// The engine waits while this many of its events are unread. It is more than the fastest model
/// writes between two frames.
pub const EVENT_BACKLOG: usize = 2048;

/// A result from the background, for [`App::handle`](super::App::handle).
#[derive(Debug)]
#[allow(clippy::large_enum_variant, reason = "the large variant is the common one")]
pub enum AppEvent {
    Engine(Event),
    /// The number tells one download from an earlier, cancelled one.
    FetchProgress(u64, Progress),
    Fetched(u64, Result<Resolved, String>),
    Listed(ModelList),
    Searched(SearchResult),
    Imported(Result<Import, String>),
    Guest(GuestRequest),
    Tools(ToolEvent),
    /// A slow write has ended.
    Written,
}

/// The models on this machine.
#[derive(Clone, Debug)]
pub struct ModelList {
    pub local: Vec<Listed>,
    /// The index in `local` of the one in use.
    pub loaded: Option<usize>,
    pub capacity: Capacity,
}

/// What the hub has for some words.
#[derive(Clone, Debug)]
pub struct SearchResult {
    pub words: String,
    pub found: Result<Vec<Found>, String>,
    pub capacity: Capacity,
}

/// Where an engine sends its events. It blocks while the backlog is full.
pub type EventSink = Box<dyn Fn(Event) + Send + Sync>;

/// Waits for a time such as [`App::next_tick`](super::App::next_tick), or for ever without one.
pub async fn sleep_until(time: Option<Instant>) {
    match time {
        Some(time) => tokio::time::sleep_until(time.into()).await,
        None => std::future::pending().await,
    }
}

/// Counts the engine's unread events. Tokio's bounded channel will not do: a blocking send panics
/// on the remote engine's runtime, and the bound cannot be lifted for the last events.
#[derive(Default)]
struct Backlog {
    state: Mutex<BacklogState>,
    has_room: Condvar,
}

#[derive(Default)]
struct BacklogState {
    unread: usize,
    unbounded: bool,
}

impl Backlog {
    fn lock(&self) -> MutexGuard<'_, BacklogState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn enter(&self) {
        let is_full = |state: &mut BacklogState| state.unread >= EVENT_BACKLOG && !state.unbounded;
        let state = self.has_room.wait_while(self.lock(), is_full);
        state.unwrap_or_else(PoisonError::into_inner).unread += 1;
    }

    fn leave(&self) {
        let mut state = self.lock();
        if state.unread == EVENT_BACKLOG {
            self.has_room.notify_all();
        }
        state.unread -= 1;
    }
}

#[derive(Clone)]
pub(super) struct EventSender {
    channel: UnboundedSender<AppEvent>,
    backlog: Arc<Backlog>,
}

impl EventSender {
    pub fn send(&self, event: AppEvent) {
        if matches!(event, AppEvent::Engine(_)) {
            self.backlog.enter();
        }
        // This fails only once the front end has gone.
        drop(self.channel.send(event));
    }

    pub fn sink(&self) -> EventSink {
        let sender = self.clone();
        Box::new(move |event| sender.send(AppEvent::Engine(event)))
    }
}

pub struct Events {
    channel: UnboundedReceiver<AppEvent>,
    backlog: Arc<Backlog>,
}

impl Events {
    pub(super) fn channel() -> (EventSender, Self) {
        let ((sender, receiver), backlog) = (unbounded_channel(), Arc::<Backlog>::default());
        let sender = EventSender { channel: sender, backlog: backlog.clone() };
        (sender, Self { channel: receiver, backlog })
    }

    pub async fn recv(&mut self) -> Option<AppEvent> {
        self.channel.recv().await.inspect(|event| self.note_read(event))
    }

    pub fn blocking_recv(&mut self) -> Option<AppEvent> {
        self.channel.blocking_recv().inspect(|event| self.note_read(event))
    }

    pub fn try_recv(&mut self) -> Result<AppEvent, TryRecvError> {
        self.channel.try_recv().inspect(|event| self.note_read(event))
    }

    pub fn len(&self) -> usize {
        self.channel.len()
    }

    pub fn is_empty(&self) -> bool {
        self.channel.is_empty()
    }

    /// Lets the engine finish while nobody reads.
    pub(super) fn lift_bound(&self) {
        self.backlog.lock().unbounded = true;
        self.backlog.has_room.notify_all();
    }

    fn note_read(&self, event: &AppEvent) {
        if matches!(event, AppEvent::Engine(_)) {
            self.backlog.leave();
        }
    }
}

impl Drop for Events {
    fn drop(&mut self) {
        self.lift_bound();
    }
}
