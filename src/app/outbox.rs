//! What leaves the app: commands for the engine, and updates for the front end.

use super::events::ModelList;
use crate::chat::MessageId;
use crate::engine::{Command, Engine, TurnEvent, TurnId, WindowText};
use crate::store::SessionId;

/// What a front end must react to. Texts may hold control characters from files and models.
#[derive(Clone, Debug)]
pub enum Update {
    Notice(String),
    /// One line with the cause and the next step.
    Error(String),
    /// A message was handed back: show the draft, which now starts with it.
    DraftReturned,
    /// Another session is on screen: show its transcript, draft and scroll position.
    SessionSwitched,
    /// Already applied to this reply, in the session on screen. A `Failed` also comes as an `Error`.
    Turn(MessageId, TurnEvent),
    /// A session has no more to write, and the user did not stop it.
    ReplyFinished {
        session: SessionId,
        label: String,
        on_screen: bool,
    },
    /// The answer to [`App::describe_window`](super::App::describe_window).
    WindowText(Result<WindowText, String>),
    /// The answer to [`App::list_models`](super::App::list_models).
    Models(ModelList),
    /// The engine is gone and the replies are saved. It also comes as an `Error`.
    Crashed(String),
}

pub(super) struct Outbox {
    /// `None` once it has shut down.
    engine: Option<Box<dyn Engine>>,
    updates: Vec<Update>,
    last_turn: TurnId,
    /// The engine's last `Prepare` is true of the session on screen, apart from its draft.
    prepared: bool,
}

impl Outbox {
    pub fn new(engine: Box<dyn Engine>) -> Self {
        Self { engine: Some(engine), updates: Vec::new(), last_turn: 0, prepared: false }
    }

    pub fn command(&mut self, command: Command) {
        match command {
            Command::Prepare(_) => self.prepared = true,
            Command::Load { .. } | Command::Generate(_) | Command::Forget(_) => self.unprepare(),
            _ => {}
        }
        if let Some(engine) = &self.engine {
            engine.send(command);
        }
    }

    pub fn next_turn_id(&mut self) -> TurnId {
        self.last_turn += 1;
        self.last_turn
    }

    pub fn is_prepared(&self) -> bool {
        self.prepared
    }

    pub fn unprepare(&mut self) {
        self.prepared = false;
    }

    /// Waits a bounded time for the engine's last events and snapshots.
    pub fn close_engine(&mut self) {
        self.engine = None;
    }

    pub fn update(&mut self, update: Update) {
        self.updates.push(update);
    }

    pub fn notice(&mut self, text: impl Into<String>) {
        self.update(Update::Notice(text.into()));
    }

    pub fn error(&mut self, text: impl Into<String>) {
        self.update(Update::Error(text.into()));
    }

    pub fn take_updates(&mut self) -> Vec<Update> {
        std::mem::take(&mut self.updates)
    }
}
