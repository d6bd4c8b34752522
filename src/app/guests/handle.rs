//! A guest's side: what it holds on its own thread, and the requests that it sends the app.

use std::sync::Arc;
use std::time::Instant;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};

use super::queue::ALONE_AFTER;
use crate::app::events::{AppEvent, EVENT_BACKLOG, EventSender};
use crate::engine::{ModelInfo, Turn, TurnEvent};
use crate::sampling::Settings;

/// Running and waiting together.
pub const MOST_GUESTS: usize = 256;
/// A guest with this many unread events has stalled. The app may hand over its own backlog at once.
const GUEST_BACKLOG: usize = 2 * EVENT_BACKLOG;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum GuestError {
    #[error("no local model is in use; try again once one is")]
    NoModel,
    #[error("{MOST_GUESTS} requests are in progress or waiting; try again later")]
    Full,
    #[error("the reply was cut off, as the model changed or the client fell behind; ask again")]
    CutOff,
}

#[derive(Clone, Debug)]
pub struct GuestModel {
    pub spec: String,
    pub info: Arc<ModelInfo>,
    /// The model's recommendations under the config file's settings, and no session's.
    pub sampling: Settings,
}

/// A guest's way to the app, from any thread.
#[derive(Clone)]
pub struct GuestHandle {
    sender: EventSender,
    permits: Arc<Semaphore>,
}

/// Dropping it stops the turn.
pub struct GuestTurn {
    events: mpsc::Receiver<TurnEvent>,
    sender: EventSender,
    /// When it could take a spare place, until the app has been reminded of that.
    alone_at: Option<Instant>,
}

#[derive(Debug)]
pub struct GuestRequest(pub(super) GuestCommand);

#[derive(Debug)]
pub(super) enum GuestCommand {
    Model(oneshot::Sender<GuestModel>),
    Start(Box<Waiting>, Instant),
    /// Some guest has dropped its turn, or could take a spare place.
    Review,
}

#[derive(Debug)]
pub(super) struct Waiting {
    pub turn: Turn,
    /// What the turn was made for.
    pub model: Arc<ModelInfo>,
    pub guest: Guest,
}

#[derive(Debug)]
pub(super) struct Guest {
    pub events: mpsc::Sender<TurnEvent>,
    _permit: OwnedSemaphorePermit,
}

impl GuestHandle {
    pub(super) fn new(sender: EventSender) -> Self {
        Self { sender, permits: Arc::new(Semaphore::new(MOST_GUESTS)) }
    }

    pub async fn model(&self) -> Result<GuestModel, GuestError> {
        let (answer, model) = oneshot::channel();
        send(&self.sender, GuestCommand::Model(answer));
        model.await.map_err(|_| GuestError::NoModel)
    }

    /// Queues the turn, which gets its id later. It fails unless `model` is still loaded then.
    pub fn start(&self, model: &GuestModel, turn: Turn) -> Result<GuestTurn, GuestError> {
        let _permit = self.permits.clone().try_acquire_owned().map_err(|_| GuestError::Full)?;
        let (events, received) = mpsc::channel(GUEST_BACKLOG);
        let waiting = Waiting { turn, model: model.info.clone(), guest: Guest { events, _permit } };
        let (sender, now) = (self.sender.clone(), Instant::now());
        send(&sender, GuestCommand::Start(Box::new(waiting), now));
        Ok(GuestTurn { events: received, sender, alone_at: Some(now + ALONE_AFTER) })
    }
}

impl GuestTurn {
    /// Not to be called after `Done` or `Failed`.
    pub async fn next(&mut self) -> Result<TurnEvent, GuestError> {
        if let Some(due) = self.alone_at.take() {
            match tokio::time::timeout_at(due.into(), self.events.recv()).await {
                Ok(event) => return event.ok_or(GuestError::CutOff),
                Err(_) => send(&self.sender, GuestCommand::Review),
            }
        }
        self.events.recv().await.ok_or(GuestError::CutOff)
    }
}

impl Drop for GuestTurn {
    fn drop(&mut self) {
        self.events.close();
        send(&self.sender, GuestCommand::Review);
    }
}

fn send(sender: &EventSender, request: GuestCommand) {
    sender.send(AppEvent::Guest(GuestRequest(request)));
}
