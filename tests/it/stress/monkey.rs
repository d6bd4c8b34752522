//! Random keys, pastes, clicks and sizes while the real engine writes.
//!
//! `NKEEP_MONKEY_ROUNDS` sets how many rounds of 1,000 events run, and `NKEEP_MONKEY_SEED` the first.
//!
//! Each round is a process of its own, offline and in an empty home. No text in play has a slash,
//! a dot or a tilde, so no path can lead out of there; commands are reached through the palette.
//! Effects, such as the editor, are dropped.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::{Duration, Instant};

use crossterm::event::{
    Event, KeyCode, KeyEvent, KeyModifiers, MouseButton, MouseEvent, MouseEventKind,
};
use nkeep::app::{Activity, AppEvent, Events, Limit, Start};
use nkeep::chat::{Span, SpanKind, StopReason, ToolCall};
use nkeep::cli::start_app;
use nkeep::engine::{self, TurnEvent};
use nkeep::store::{Session, Store};
use nkeep::tui::{Colours, Key, Ui};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use ratatui::Terminal;
use ratatui::backend::TestBackend;

use super::{part_to_play, rerun};
use crate::support::binary::Home;
use crate::support::scripted::launch;
use crate::support::{Kind, fixture, number_from_env};
use crate::tui::images::store_a_chat;

const EVENTS: usize = 1000;
const KEYS: &str = "enter enter enter esc esc tab shift+tab up up down down left right shift+left \
    shift+right pageup pagedown home end ctrl+home ctrl+end backspace delete space f1 f2 f3 f4 f6 f8 \
    ctrl+a ctrl+c ctrl+d ctrl+f ctrl+g ctrl+j ctrl+k ctrl+n ctrl+o ctrl+p ctrl+r ctrl+s ctrl+t \
    ctrl+u ctrl+w ctrl+y alt+a alt+b alt+c alt+d alt+e alt+i alt+l alt+m alt+n alt+p alt+s alt+y \
    alt+z alt+Z alt+, alt+. b c d e f h i j k l n o p r s u x y E 0 1 2 3 5 @ @ ? ` 你 😀 \u{301}";
const COMMANDS: &str = "compare endless raw keep ctx-size template system set reset preset fork \
    delete undelete pin model export import rename delete-session sidebar theme inspect continue \
    recall recalled summary compact note whole tools correct take-out save-code serve";
const PASTES: [&str; 9] =
    ["a\r\nb\rc", "\x1b]0;x\x07", "<think>", "<|im_end|>", "```\n", "👩‍👩‍👧\t字", "", "128", "@notes"];

struct Monkey {
    ui: Ui,
    events: Events,
    rng: Xoshiro256PlusPlus,
    screen: Terminal<TestBackend>,
    inputs: usize,
    during_replies: usize,
    /// The numbers of the messages that were sent, and not handed back or deleted since.
    owed: BTreeSet<usize>,
}

/// The numbers of the marked messages in `text`.
fn marks(text: &str) -> impl Iterator<Item = usize> {
    text.split('«').skip(1).filter_map(|rest| rest.split_once('»')?.0.parse().ok())
}

fn marks_in(session: &Session) -> impl Iterator<Item = usize> {
    session.tree.messages().flat_map(|message| marks(&message.text))
}

fn stored_marks() -> BTreeSet<usize> {
    let store = Store::open_read_only(Path::new("data"), Duration::from_secs(10)).unwrap();
    let sessions = store.list().unwrap().into_iter().map(|entry| store.load(entry.id).unwrap());
    sessions.flat_map(|s| marks_in(&s).chain(marks(s.draft.text())).collect::<Vec<_>>()).collect()
}

impl Monkey {
    fn start(seed: u64) -> Self {
        let mut launch = launch(Path::new("."));
        launch.flags.model = Some(fixture(Kind::ALL[seed as usize % 4]).display().to_string());
        launch.flags.ctx_size = Some(256);
        launch.config.engine.threads = Some(1);
        (launch.reply.limit, launch.reply.ignore_eos) = (Limit::Tokens(300), true);
        launch.reply.constraint = Some(nkeep::engine::Constraint::Gbnf("root ::= [^/.~]*".into()));
        launch.start = Start::Named("disc".into());
        launch.config.serve.port = Some(0);
        launch.config.mcp =
            vec![crate::mcp::server::config("demo", &std::env::current_dir().unwrap())];
        crate::mcp::server::only(&mut launch.config.mcp[0], "add");
        let (app, events) = start_app(launch).unwrap();
        Self {
            ui: Ui::new(app, Colours::Sixteen).unwrap(),
            events,
            rng: Xoshiro256PlusPlus::seed_from_u64(seed),
            screen: Terminal::new(TestBackend::new(120, 35)).unwrap(),
            inputs: 0,
            during_replies: 0,
            owed: BTreeSet::new(),
        }
    }

    fn act(&mut self) {
        match self.rng.random_range(0..40) {
            0..4 => self.say(),
            4 => {
                let command = self.word_of(COMMANDS);
                self.press("ctrl+p");
                self.input(Event::Paste(command.into()));
                self.press("enter");
            }
            5..7 => {
                let times = *[1, 1, 1, 400].choose(&mut self.rng).unwrap();
                let text = PASTES.choose(&mut self.rng).unwrap().repeat(times);
                self.input(Event::Paste(text));
            }
            7..11 => self.use_mouse(),
            11..13 => {
                let (columns, rows) = (self.rng.random_range(0..170), self.rng.random_range(0..40));
                self.screen.backend_mut().resize(columns, rows);
                self.input(Event::Resize(columns, rows));
                self.draw();
            }
            _ => {
                let key = self.word_of(KEYS);
                self.press(key);
            }
        }
    }

    fn word_of(&mut self, words: &'static str) -> &'static str {
        words.split_whitespace().collect::<Vec<_>>().choose(&mut self.rng).unwrap()
    }

    fn say(&mut self) {
        let mark = self.inputs;
        if self.ui.app().draft().len() > 100 {
            self.input(Event::Paste(String::new()));
            self.ui.edited(Ok(String::new()));
        }
        self.input(Event::Paste(format!("«{mark}»")));
        self.press("enter");
        if self.held_marks().contains(&mark) {
            self.owed.insert(mark);
        }
    }

    fn held_marks(&self) -> BTreeSet<usize> {
        let app = self.ui.app();
        marks_in(app.session())
            .chain(app.queued().iter().flat_map(|queued| marks(queued.text())))
            .collect()
    }

    fn use_mouse(&mut self) {
        use MouseEventKind::{Down, Drag, ScrollDown, ScrollUp, Up};
        let left = MouseButton::Left;
        let kinds = [Down(left), Drag(left), Up(left), ScrollUp, ScrollDown];
        let (kind, size) = (*kinds.choose(&mut self.rng).unwrap(), self.screen.size().unwrap());
        let [column, row] = [size.width, size.height].map(|end| self.rng.random_range(0..end + 2));
        self.input(Event::Mouse(MouseEvent { kind, column, row, modifiers: KeyModifiers::NONE }));
    }

    fn press(&mut self, name: &str) {
        let Key { code, modifiers } = Key::parse(name).unwrap();
        self.input(Event::Key(KeyEvent::new(code, modifiers)));
    }

    fn input(&mut self, event: Event) {
        self.catch_up();
        self.inputs += 1;
        self.during_replies += usize::from(self.ui.app().activity() != Activity::Idle);
        let code = event.as_key_event().map(|key| key.code);
        self.ui.input(event);
        self.ui.take_effects();
        self.release_draft();
        if matches!(code, Some(KeyCode::Enter | KeyCode::Char('d' | 'x' | 'y'))) {
            self.release_deleted();
        }
        if self.rng.random_bool(0.2) {
            self.draw();
        }
    }

    fn catch_up(&mut self) {
        for _ in 0..self.events.len() {
            let mut event = self.events.try_recv().unwrap();
            self.maybe_call_a_tool(&mut event);
            self.ui.handle(event);
        }
        // Now and then the user has paused, so that a question takes an answer.
        let pause = if self.rng.random_bool(0.3) { Duration::from_secs(1) } else { Duration::ZERO };
        self.ui.tick(Instant::now() + pause);
        self.release_draft();
    }

    /// A random model writes no calls, so some of its replies are given one.
    fn maybe_call_a_tool(&mut self, event: &mut AppEvent) {
        if let AppEvent::Engine(engine::Event::Turn(turn, TurnEvent::Done { stop, .. })) = event
            && *stop == StopReason::Limit
            && self.rng.random_bool(0.5)
        {
            let arguments = r#"{"a":1,"b":2,"c":"\u001b[2J\u200b"}"#.into();
            let call = ToolCall { id: turn.to_string(), name: "add".into(), arguments };
            let call = TurnEvent::ToolCall(Span { range: 0..0, kind: SpanKind::ToolCall(call) });
            self.ui.handle(AppEvent::Engine(engine::Event::Turn(*turn, call)));
            *stop = StopReason::Eos;
        }
    }

    /// What is back in the draft is the user's to change.
    fn release_draft(&mut self) {
        marks(self.ui.app().draft()).for_each(|mark| _ = self.owed.remove(&mark));
    }

    fn release_deleted(&mut self) {
        let mut screen = Terminal::new(TestBackend::new(60, 16)).unwrap();
        self.ui.layout(screen.get_frame().area());
        screen.draw(|frame| self.ui.render(frame)).unwrap();
        let screen = screen.backend().to_string();
        if ["Deleted ", "Took out ", "Corrected"].iter().any(|notice| screen.contains(notice)) {
            self.ui.save_now();
            let left = &stored_marks() | &self.held_marks();
            self.owed.retain(|mark| left.contains(mark));
        }
    }

    fn draw(&mut self) {
        self.ui.layout(self.screen.size().unwrap().into());
        let frame = self.screen.draw(|frame| self.ui.render(frame)).unwrap();
        assert!(frame.buffer.content.iter().all(|cell| !cell.symbol().contains(char::is_control)));
    }

    /// Checks that the engine still answers, and that every message is stored.
    fn finish(self) {
        let Self { ui, mut events, owed, inputs, during_replies, .. } = self;
        let mut app = ui.into_app();
        app.replies().stop();
        while app.has_open_turn() {
            app.handle(events.blocking_recv().unwrap());
        }
        app.shutdown(events).unwrap();
        assert_eq!(&owed - &stored_marks(), BTreeSet::new(), "messages were lost");
        println!("{inputs} events, {during_replies} during replies, {} messages kept", owed.len());
    }
}

#[test]
fn random_input_during_replies_never_panics_hangs_or_loses_a_message() {
    if let Some(seed) = part_to_play() {
        std::fs::write("notes", "Some notes").unwrap();
        store_a_chat(Path::new("."));
        let mut monkey = Monkey::start(seed.parse().unwrap());
        while monkey.inputs < EVENTS {
            monkey.act();
        }
        return monkey.finish();
    }
    let first = number_from_env("NKEEP_MONKEY_SEED", 0);
    for seed in first..first + number_from_env("NKEEP_MONKEY_ROUNDS", 4) {
        let home = Home::new();
        let mut round = rerun(home.path(), &seed.to_string());
        let (status, text) = (round.wait_for_exit(), round.text());
        let summary = text.lines().find(|line| line.contains("messages kept"));
        assert!(status.success() && summary.is_some(), "seed {seed}: {}", text.trim());
        println!("seed {seed}: {}", summary.unwrap_or_default());
    }
}
