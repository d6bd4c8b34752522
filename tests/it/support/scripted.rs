//! An app on an engine that a test plays by hand, one event at a time.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use nkeep::app::{App, AppEvent, EventSink, Events, Launch, Update};
use nkeep::chat::{StopReason, Token, TokenKind, Usage, Vocabulary};
use nkeep::config::{Config, Paths};
use nkeep::engine::{Command, Engine, Event, ModelInfo, Turn, TurnEvent, TurnId, TurnStats};
use nkeep::models::Environment;
use nkeep::sampling::{Odds, Overrides};

use super::{Kind, fixture};

#[derive(Default)]
struct Script {
    commands: Vec<Command>,
    /// Sent when the engine is dropped.
    last_words: Vec<Event>,
}

struct ScriptedEngine(Rc<RefCell<Script>>, EventSink);

impl Engine for ScriptedEngine {
    fn send(&self, command: Command) {
        self.0.borrow_mut().commands.push(command);
    }
}

impl Drop for ScriptedEngine {
    fn drop(&mut self) {
        self.0.borrow_mut().last_words.drain(..).for_each(&self.1);
    }
}

pub struct Scripted {
    pub app: App,
    pub events: Events,
    script: Rc<RefCell<Script>>,
    /// The id of the turn that [`Self::turn`] last took.
    playing: TurnId,
}

/// An interactive launch with all files under `home`, no network, and a model that exists. Every
/// write has ended when the call that caused it returns, and no background job starts by itself.
pub fn launch(home: &Path) -> Launch {
    let mut launch = Launch::new(Paths::under(home), Config::default());
    launch.models = Environment::from_variables(|name| match name {
        "HOME" => Some(home.into()),
        "HF_HUB_OFFLINE" => Some("1".into()),
        _ => None,
    });
    launch.blocking_saves = true;
    (launch.config.titles, launch.config.summary) = (false, Some(false));
    launch.flags.model = Some(fixture(Kind::Plain).display().to_string());
    launch
}

pub fn model_info(sampling: Overrides) -> Arc<ModelInfo> {
    Arc::new(ModelInfo {
        name: "Scripted".into(),
        quantization: "F32".into(),
        device: "CPU".into(),
        uses_gpu: false,
        threads: 1,
        window: 512,
        trained_window: 512,
        has_template: true,
        hides_reasoning_opener: false,
        sees: false,
        calls_tools: false,
        adapters: Vec::new(),
        sampling,
        vocabulary: Arc::new(Vocabulary::new((0..=255).map(|byte| ([byte], TokenKind::Text)))),
        notices: Vec::new(),
    })
}

/// A token whose id is the first byte of its text.
pub fn token(text: &str) -> TurnEvent {
    let odds = Odds { id: text.bytes().next().map_or(0, u32::from), p: 0.5 };
    let token = Token { odds, whole: true, ..Token::default() };
    TurnEvent::Token { token, text: text.into(), used: 1, at: Duration::ZERO }
}

pub fn accepted() -> TurnEvent {
    TurnEvent::Accepted {
        usage: Usage::default(),
        cut: None,
        opened_reasoning: false,
        format: Default::default(),
        recalled: Vec::new(),
    }
}

pub fn done(stop: StopReason) -> TurnEvent {
    TurnEvent::Done { stop, stats: TurnStats::default() }
}

impl Scripted {
    /// The model is still loading.
    pub fn start(launch: Launch) -> Self {
        let script = Rc::<RefCell<Script>>::default();
        let engine =
            |_, sink| -> Box<dyn Engine> { Box::new(ScriptedEngine(script.clone(), sink)) };
        let (app, events) = App::start(launch, engine).expect("the app starts");
        Self { app, events, script, playing: 0 }
    }

    pub fn ready(launch: Launch) -> Self {
        let mut scripted = Self::start(launch);
        scripted.finish_loading();
        scripted
    }

    /// Answers the `Load` that the app has sent, and returns its file and window.
    pub fn finish_loading(&mut self) -> (PathBuf, Option<usize>) {
        let load = self.commands().into_iter().rev().find_map(|command| match command {
            Command::Load { path, options } => Some((path, options.ctx_size)),
            _ => None,
        });
        self.emit(Event::Loaded(model_info(Overrides::default())));
        load.expect("the app asked for a model")
    }

    /// Takes the commands sent since the last look.
    pub fn commands(&self) -> Vec<Command> {
        std::mem::take(&mut self.script.borrow_mut().commands)
    }

    /// Takes the commands, and returns the `Generate`s among them.
    pub fn turns(&mut self) -> Vec<Turn> {
        let turn = |command| match command {
            Command::Generate(turn) => Some(*turn),
            _ => None,
        };
        self.commands().into_iter().filter_map(turn).collect()
    }

    /// The same, where there is at most one.
    pub fn next_turn(&mut self) -> Option<Turn> {
        let mut turns = self.turns();
        let turn = turns.pop()?;
        assert!(turns.is_empty(), "two turns were started at once");
        self.playing = turn.id;
        Some(turn)
    }

    pub fn turn(&mut self) -> Turn {
        self.next_turn().expect("the app started a turn")
    }

    pub fn emit(&mut self, event: Event) {
        self.app.handle(AppEvent::Engine(event));
    }

    pub fn play(&mut self, events: impl IntoIterator<Item = TurnEvent>) {
        self.play_in(self.playing, events);
    }

    pub fn play_in(&mut self, turn: TurnId, events: impl IntoIterator<Item = TurnEvent>) {
        for event in events {
            self.emit(Event::Turn(turn, event));
        }
    }

    /// Takes the turn that the app has started and writes `text`, a word to a token.
    pub fn begin(&mut self, text: &str) -> Turn {
        let turn = self.turn();
        self.play([accepted()].into_iter().chain(text.split_inclusive(' ').map(token)));
        turn
    }

    /// [`Self::begin`], and ends the turn.
    pub fn answer(&mut self, text: &str) -> Turn {
        let turn = self.begin(text);
        self.play([done(StopReason::Eos)]);
        turn
    }

    pub fn exchange(&mut self, question: &str, answer: &str) -> Turn {
        self.app.replies().send(question).expect("the message is taken");
        self.answer(answer)
    }

    pub fn transcript(&self) -> Vec<&str> {
        self.app.session().tree.branch().iter().map(|message| message.text.as_str()).collect()
    }

    /// Takes the updates, and returns the texts of the notices and errors among them.
    pub fn messages(&mut self) -> String {
        let texts = self.app.take_updates().into_iter().filter_map(|update| match update {
            Update::Notice(text) | Update::Error(text) => Some(text),
            _ => None,
        });
        texts.collect::<Vec<_>>().join("\n")
    }

    /// Shuts down while the engine still has these events of the turn to send.
    pub fn quit(self, pending: impl IntoIterator<Item = TurnEvent>) -> anyhow::Result<()> {
        let events = pending.into_iter().map(|event| Event::Turn(self.playing, event));
        self.script.borrow_mut().last_words = events.collect();
        self.app.shutdown(self.events)
    }
}
