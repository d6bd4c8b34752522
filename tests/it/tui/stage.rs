//! The real `Ui` and `App`, with the test playing the engine's part.

use std::cell::RefCell;
use std::path::Path;
use std::rc::Rc;
use std::time::{Duration, Instant};

use crossterm::event::{Event as Input, KeyCode, KeyEvent};
use nkeep::app::{App, AppEvent, Events, Launch};
use nkeep::chat::{Recalled, StopReason, Token, Usage};
use nkeep::config::{self, Config};
use nkeep::engine::{Command, Engine, Event, Turn, TurnEvent, TurnId, TurnStats};
use nkeep::tui::{Colours, Key, Ui};
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::layout::Rect;
use tempfile::TempDir;

use crate::support::scripted::{launch, model_info};

struct Recorder(Rc<RefCell<Vec<Command>>>);

impl Engine for Recorder {
    fn send(&self, command: Command) {
        self.0.borrow_mut().push(command);
    }
}

pub struct Stage {
    pub ui: Ui,
    /// Everything that the engine was told.
    pub commands: Rc<RefCell<Vec<Command>>>,
    events: Events,
    /// The index of the turn that events are for; `None` is the latest.
    playing: Option<usize>,
    clock: Duration,
    pub home: TempDir,
}

impl Stage {
    /// With a model that has loaded.
    pub fn new() -> Self {
        Self::with(Config::default().ui)
    }

    pub fn with(ui: config::Ui) -> Self {
        let mut stage = Self::loading(ui);
        stage.event(Event::Loaded(model_info(Default::default())));
        stage
    }

    pub fn loading(ui: config::Ui) -> Self {
        Self::launched(|launch, _| launch.config.ui = ui)
    }

    /// `change` is also given the home folder. The model is still loading.
    pub fn launched(change: impl FnOnce(&mut Launch, &Path)) -> Self {
        let home = TempDir::new().expect("a folder");
        let mut launch = launch(home.path());
        change(&mut launch, home.path());
        let commands = Rc::new(RefCell::new(Vec::new()));
        let (app, events) =
            App::start(launch, |_, _| Box::new(Recorder(commands.clone()))).expect("a start");
        let ui = Ui::new(app, Colours::Sixteen).expect("a valid config");
        Self { ui, commands, events, playing: None, clock: Duration::ZERO, home }
    }

    /// Presses keys named as in the config file, with spaces between.
    pub fn press(&mut self, keys: &str) -> &mut Self {
        for name in keys.split(' ') {
            let key = Key::parse(name).expect("a key");
            self.ui.input(Input::Key(KeyEvent::new(key.code, key.modifiers)));
        }
        self
    }

    pub fn type_text(&mut self, text: &str) -> &mut Self {
        text.chars().for_each(|c| self.ui.input(Input::Key(KeyCode::Char(c).into())));
        self
    }

    pub fn enter(&mut self, text: &str) -> &mut Self {
        self.type_text(text).press("enter")
    }

    pub fn event(&mut self, event: Event) -> &mut Self {
        self.ui.handle(AppEvent::Engine(event));
        self
    }

    /// Takes what the app's own threads send until the screen has `text`.
    pub fn wait_for(&mut self, text: &str) -> &mut Self {
        let start = Instant::now();
        while !self.screen().contains(text) {
            assert!(start.elapsed().as_secs() < 90, "no {text}:\n{}", self.screen());
            self.events.try_recv().into_iter().for_each(|event| self.ui.handle(event));
            self.ui.tick(Instant::now());
        }
        self
    }

    /// Every turn that was asked for, oldest first.
    pub fn turns(&self) -> Vec<Turn> {
        let turn = |command: &Command| match command {
            Command::Generate(turn) => Some(Turn::clone(turn)),
            _ => None,
        };
        self.commands.borrow().iter().filter_map(turn).collect()
    }

    /// Later events are for this one of [`Self::turns`].
    pub fn play(&mut self, index: usize) -> &mut Self {
        self.playing = Some(index);
        self
    }

    fn turn(&self) -> TurnId {
        let commands = self.commands.borrow();
        let mut ids = commands.iter().filter_map(|command| match command {
            Command::Generate(turn) => Some(turn.id),
            _ => None,
        });
        let id = if let Some(index) = self.playing { ids.nth(index) } else { ids.next_back() };
        id.expect("a turn was asked for")
    }

    pub fn turn_event(&mut self, event: TurnEvent) -> &mut Self {
        self.event(Event::Turn(self.turn(), event))
    }

    pub fn accept(&mut self) -> &mut Self {
        self.accept_with(Usage::default(), Vec::new())
    }

    pub fn accept_with(&mut self, usage: Usage, recalled: Vec<Recalled>) -> &mut Self {
        self.clock = Duration::ZERO;
        let usage = Usage { size: 4096, kept: 40, used: 1200, ..usage };
        self.turn_event(TurnEvent::Accepted {
            usage,
            cut: None,
            opened_reasoning: false,
            format: Default::default(),
            recalled,
        })
    }

    /// A token for each word.
    pub fn stream(&mut self, text: &str) -> &mut Self {
        for word in text.split_inclusive(' ') {
            self.clock += Duration::from_millis(50);
            let token = Token { whole: true, ..Token::default() };
            self.turn_event(TurnEvent::Token {
                token,
                text: word.into(),
                used: 1234,
                at: self.clock,
            });
        }
        self
    }

    pub fn finish(&mut self, stop: StopReason) -> &mut Self {
        let stats = TurnStats { tokens_per_second: Some(20.0), ..TurnStats::default() };
        self.turn_event(TurnEvent::Done { stop, stats })
    }

    /// Answers the turn that was asked for.
    pub fn reply(&mut self, text: &str) -> &mut Self {
        self.accept().stream(text).finish(StopReason::Eos)
    }

    pub fn branch(&self) -> Vec<&str> {
        self.ui.app().session().tree.branch().iter().map(|message| message.text.as_str()).collect()
    }

    pub fn draw(&mut self, columns: u16, rows: u16) -> TestBackend {
        let mut terminal = Terminal::new(TestBackend::new(columns, rows)).expect("a screen");
        self.ui.layout(Rect::new(0, 0, columns, rows));
        terminal.draw(|frame| self.ui.render(frame)).expect("a frame");
        terminal.backend().clone()
    }

    pub fn screen(&mut self) -> String {
        self.draw(80, 24).to_string()
    }
}
