//! Lets clients on other threads run turns on the loaded local model, behind the sessions' own.
//!
//! Nothing here waits for a guest, and nothing of a guest's turn is stored.

mod handle;
mod queue;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

pub use handle::{GuestError, GuestHandle, GuestModel, GuestRequest, GuestTurn, MOST_GUESTS};

use crate::app::events::EventSender;
use crate::app::models::{Loaded, Models, recommended_sampling};
use crate::app::outbox::Outbox;
use crate::config::Config;
use crate::engine::{Command, Steer, TurnEvent, TurnId};
use crate::sampling::Settings;
use handle::{Guest, GuestCommand, Waiting};
use queue::{Place, Queue};

/// Without the spare places. The rest wait here, where they cost the engine nothing.
const RUNNING_ALONE: usize = 8;
const RUNNING_BESIDE_CHAT: usize = 4;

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
            handle: GuestHandle::new(sender),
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

    pub fn on_request(
        &mut self,
        GuestRequest(request): GuestRequest,
        models: &Models,
        config: &Config,
        outbox: &mut Outbox,
    ) {
        match request {
            GuestCommand::Model(answer) => {
                let model = local_model(models).map(|it| describe(it, config));
                model.and_then(|model| answer.send(model).ok());
            }
            GuestCommand::Start(waiting, came) => self.waiting.push(*waiting, came),
            GuestCommand::Review => {}
        }
        self.advance(models, outbox);
    }

    /// Returns whether that was the turn's last event.
    pub fn on_turn_event(
        &mut self,
        turn: TurnId,
        event: TurnEvent,
        models: &Models,
        outbox: &mut Outbox,
    ) -> bool {
        let is_last = matches!(event, TurnEvent::Done { .. } | TurnEvent::Failed(_));
        let Some(Running { guest, .. }) = self.running.get_mut(&turn) else { return false };
        let is_lost = guest.take_if(|guest| guest.events.try_send(event).is_err()).is_some();
        if is_last {
            self.running.remove(&turn);
            self.advance(models, outbox);
        } else if is_lost {
            tracing::info!(turn, "stopping the turn of a guest that does not read it");
            outbox.command(Command::Steer(turn, Steer::Abandon));
        }
        is_last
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
