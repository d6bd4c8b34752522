//! Lets clients on other threads run turns on the loaded local model, behind the sessions' own.
//!
//! Nothing here waits for a guest, and nothing of a guest's turn is stored.

mod queue;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};

use crate::app::events::{AppEvent, EVENT_BACKLOG, EventSender};
use crate::app::models::{Loaded, Models, recommended_sampling};
use crate::app::outbox::Outbox;
use crate::app::services::Services;
use crate::config::Config;
use crate::engine::{Command, ModelInfo, Steer, Turn, TurnEvent, TurnId};
use crate::sampling::Settings;
use queue::{ALONE_AFTER, Place, Queue};

/// Running and waiting together.
pub const MOST_GUESTS: usize = 256;
/// Without the spare places. The rest wait here, where they cost the engine nothing.
const RUNNING_ALONE: usize = 8;
const RUNNING_BESIDE_CHAT: usize = 4;
/// A guest with this many unread events has stalled. The app may hand over its own backlog at once.
const GUEST_BACKLOG: usize = 2 * EVENT_BACKLOG;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum GuestError {
    #[error("no local model is loaded yet; try again once one is")]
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
pub struct GuestRequest(GuestCommand);

#[derive(Debug)]
enum GuestCommand {
    Model(oneshot::Sender<GuestModel>),
    Start(Box<Waiting>, Instant),
    /// Some guest has dropped its turn, or could take a spare place.
    Review,
}

#[derive(Debug)]
struct Waiting {
    turn: Turn,
    /// What the turn was made for.
    model: Arc<ModelInfo>,
    guest: Guest,
}

#[derive(Debug)]
struct Guest {
    events: mpsc::Sender<TurnEvent>,
    _permit: OwnedSemaphorePermit,
}

impl GuestHandle {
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

pub(super) struct Guests {
    handle: GuestHandle,
    waiting: Queue<Waiting>,
    running: HashMap<TurnId, Running>,
}

struct Running {
    /// `None` while the engine stops the turn of a guest that has gone.
    guest: Option<Guest>,
    place: Place,
}

impl Guests {
    pub fn new(sender: EventSender, has_chat: bool) -> Self {
        Self {
            handle: GuestHandle { sender, permits: Arc::new(Semaphore::new(MOST_GUESTS)) },
            waiting: Queue::new(if has_chat { RUNNING_BESIDE_CHAT } else { RUNNING_ALONE }),
            running: HashMap::new(),
        }
    }

    pub fn handle(&self) -> GuestHandle {
        self.handle.clone()
    }

    pub fn count(&self) -> usize {
        self.waiting.len() + self.running.len()
    }

    pub fn owns(&self, turn: TurnId) -> bool {
        self.running.contains_key(&turn)
    }

    /// For when the engine is gone.
    pub fn abandon(&mut self) {
        self.waiting.retain(|_| false);
        self.running.clear();
    }

    /// Stops the turns that nobody reads, and starts those that there is room for.
    fn advance(&mut self, models: &Models, outbox: &mut Outbox) {
        for (&id, Running { guest, .. }) in &mut self.running {
            if guest.take_if(|guest| guest.events.is_closed()).is_some() {
                outbox.command(Command::Steer(id, Steer::Abandon));
            }
        }
        let is_loaded = |model| local_model(models).is_some_and(|it| Arc::ptr_eq(&it.info, &model));
        self.waiting.retain(|it| !it.guest.events.is_closed() && is_loaded(it.model.clone()));
        let mut taken = Vec::from_iter(self.running.values().map(|running| running.place));
        while let Some((next, place)) = self.waiting.next(&taken, Instant::now()) {
            let Waiting { mut turn, guest, .. } = next;
            taken.push(place);
            (turn.id, turn.foreground, turn.prompt.cache) = (outbox.next_turn_id(), false, None);
            self.running.insert(turn.id, Running { guest: Some(guest), place });
            outbox.command(Command::Generate(Box::new(turn)));
        }
    }
}

pub(super) fn on_request(GuestRequest(request): GuestRequest, with: &mut Services) {
    match request {
        GuestCommand::Model(answer) => {
            let model = local_model(&with.models).map(|it| describe(it, with.defaults.config()));
            model.and_then(|model| answer.send(model).ok());
        }
        GuestCommand::Start(waiting, came) => with.guests.waiting.push(*waiting, came),
        GuestCommand::Review => {}
    }
    with.guests.advance(&with.models, &mut with.outbox);
}

/// Returns whether that was the turn's last event.
pub(super) fn on_turn_event(turn: TurnId, event: TurnEvent, with: &mut Services) -> bool {
    let is_last = matches!(event, TurnEvent::Done { .. } | TurnEvent::Failed(_));
    let Some(Running { guest, .. }) = with.guests.running.get_mut(&turn) else { return false };
    let is_lost = guest.take_if(|guest| guest.events.try_send(event).is_err()).is_some();
    if is_last {
        with.guests.running.remove(&turn);
        with.guests.advance(&with.models, &mut with.outbox);
    } else if is_lost {
        tracing::info!(turn, "stopping the turn of a guest that does not read it");
        with.outbox.command(Command::Steer(turn, Steer::Abandon));
    }
    is_last
}

/// A server's model is never shared: the user chose that server for their own sessions only.
fn local_model(models: &Models) -> Option<&Loaded> {
    models.loaded().filter(|_| models.server().is_none())
}

fn describe(loaded: &Loaded, config: &Config) -> GuestModel {
    let recommended = Settings::layered([&recommended_sampling(loaded)]);
    GuestModel {
        spec: loaded.target.model.spec.clone(),
        info: loaded.info.clone(),
        sampling: config.layer.sampling_over(recommended, &config.presets),
    }
}
