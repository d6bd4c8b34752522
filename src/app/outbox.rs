//! What leaves the app: commands for the engine, and updates for the front end.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::events::{ModelList, SearchResult};
use crate::chat::MessageId;
use crate::engine::{Command, Engine, Prompt, TurnEvent, TurnId, WindowText};
use crate::store::SessionId;

const POLL: Duration = Duration::from_millis(50);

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
    /// Already applied to a reply in the session on screen. A `Failed` also comes as an `Error`.
    Turn(TurnEvent),
    /// The results of a reply's calls are now this message, in the session on screen.
    ToolResults(MessageId),
    /// So many parts of a document have been read, in the session on screen.
    Reading {
        done: usize,
        total: usize,
    },
    /// A session has no more to write, and the user did not stop it.
    ReplyFinished {
        label: String,
        on_screen: bool,
    },
    /// The answer to [`ContextControl::preview`](super::ContextControl::preview) or `preview_draft`.
    WindowText(Result<WindowText, String>),
    /// The answer to [`App::list_models`](super::App::list_models).
    Models(ModelList),
    /// The answer to [`App::search_models`](super::App::search_models).
    Searched(SearchResult),
    /// The engine is gone and the replies are saved. It also comes as an `Error`.
    Crashed(String),
}

/// A new pin, which stays if the window can be laid out with it.
pub(super) type PinCheck = (SessionId, MessageId);

pub(super) struct Outbox {
    /// `None` once it has shut down.
    engine: Option<Box<dyn Engine>>,
    updates: Vec<Update>,
    last_turn: TurnId,
    /// The last `Prepare` still describes the session on screen, apart from its draft.
    prepared: bool,
    /// One for each `Describe` that is not yet answered; `None` is for the front end.
    describing: VecDeque<Option<PinCheck>>,
}

impl Outbox {
    pub fn new(engine: Box<dyn Engine>) -> Self {
        let (updates, describing) = Default::default();
        Self { engine: Some(engine), updates, last_turn: 0, prepared: false, describing }
    }

    pub fn command(&mut self, command: Command) {
        match command {
            Command::Prepare(_) => self.prepared = true,
            Command::Load { .. } | Command::Generate(_) | Command::Forget(_) => {
                self.invalidate_prefill()
            }
            _ => {}
        }
        if let Some(engine) = &self.engine {
            engine.send(command);
        }
    }

    pub fn describe(&mut self, prompt: Prompt, check: Option<PinCheck>) {
        self.describing.push_back(check);
        self.command(Command::Describe(prompt));
    }

    /// Returns the pin that does not fit and why, if the window was described to check one.
    pub fn on_described(&mut self, text: Result<WindowText, String>) -> Option<(PinCheck, String)> {
        match self.describing.pop_front().flatten() {
            Some(check) => return Some((check, text.err()?)),
            None => self.update(Update::WindowText(text)),
        }
        None
    }

    pub fn next_turn_id(&mut self) -> TurnId {
        self.last_turn += 1;
        self.last_turn
    }

    pub fn has_valid_prefill(&self) -> bool {
        self.prepared
    }

    pub fn invalidate_prefill(&mut self) {
        self.prepared = false;
    }

    /// Waits for the engine's last events and snapshots: while `is_patient`, and then for a
    /// bounded time. Returns how long it was patient.
    pub fn close_engine(&mut self, is_patient: impl Fn() -> bool) -> Duration {
        let (start, mut engine) = (Instant::now(), self.engine.take());
        while is_patient() && engine.as_mut().is_some_and(|engine| !engine.end(POLL)) {}
        start.elapsed()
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

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::rc::Rc;

    use super::*;

    /// Ends after this many more waits.
    struct Slow(Rc<Cell<usize>>);

    impl Engine for Slow {
        fn send(&self, _: Command) {}

        fn end(&mut self, _: Duration) -> bool {
            self.0.update(|left| left - 1);
            self.0.get() == 0
        }
    }

    #[test]
    fn a_slow_engine_is_waited_for_only_while_the_caller_is_patient() {
        for (gives_up_at, expected) in [(usize::MAX, 0), (60, 60), (100, 100)] {
            let left = Rc::new(Cell::new(100));
            Outbox::new(Box::new(Slow(left.clone()))).close_engine(|| left.get() != gives_up_at);
            assert_eq!(left.get(), expected);
        }
    }
}
