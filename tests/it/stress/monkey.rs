//! Random keys, pastes, clicks and sizes while the real engine writes.
//!
//! `NKEEP_MONKEY_ROUNDS` sets how many rounds of 1,000 events run, and `NKEEP_MONKEY_SEED` the first.
//!
//! Each round is a process of its own, offline and in an empty home. No text in play has a dot or a
//! tilde, and a draft with a stray slash is emptied, so no path can lead out of there.

use std::collections::{BTreeMap, BTreeSet};
use std::net::TcpStream;
use std::path::Path;
use std::time::Duration;

use crossterm::event::{Event, KeyCode, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use nkeep::app::Activity;
use nkeep::store::{Session, Store};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use serde_json::json;

use super::desk::{ATTACHMENTS, Desk, FEATURES, attaching, key};
use super::{part_to_play, rerun};
use crate::server::client::{CHAT, question};
use crate::support::binary::Home;
use crate::support::{Kind, number_from_env};
use crate::tui::images::store_a_chat;

const EVENTS: usize = 1000;
const KEYS: &str = "enter enter enter esc esc tab shift+tab up up down down left right shift+left \
    shift+right pageup pagedown home end ctrl+home ctrl+end backspace delete space f1 f2 f3 f4 f6 f6 f7 f8 \
    ctrl+a ctrl+c ctrl+d ctrl+f ctrl+g ctrl+j ctrl+k ctrl+n ctrl+o ctrl+p ctrl+r ctrl+s ctrl+t \
    ctrl+u ctrl+w ctrl+y alt+a alt+b alt+c alt+d alt+e alt+i alt+l alt+m alt+n alt+p alt+s alt+y \
    alt+z alt+Z alt+, alt+. b c d e f h i j k l n o p r s u x y E 0 1 2 3 5 @ @ ? ` 你 😀 \u{301}";
const COMMANDS: &str = "compare endless raw keep ctx-size template system set reset preset fork \
    delete undelete pin model export import rename delete-session sidebar theme inspect continue \
    recall recalled summary compact note whole tools correct take-out save-code serve profile";
const COMMAND_LINES: [&str; 14] = [
    "/compare 3",
    "/compare terse other",
    "/compare precise creative",
    "/profile terse",
    "/profile other",
    "/note Be brief",
    "/summary on",
    "/compact",
    "/pin",
    "/whole Sum it up",
    "/serve on",
    "/serve on",
    "/new",
    "/open disc",
];
/// From this many rounds on, each feature must have been used in one.
const ROUNDS_FOR_ALL: u64 = 30;
const PASTES: [&str; 9] =
    ["a\r\nb\rc", "\x1b]0;x\x07", "<think>", "<|im_end|>", "```\n", "👩‍👩‍👧\t字", "", "128", "@notes"];

struct Monkey {
    desk: Desk,
    rng: Xoshiro256PlusPlus,
    /// To `/serve`. It is never read, and the next one hangs it up.
    request: Option<TcpStream>,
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
        Self {
            desk: Desk::start(
                Kind::ALL[seed as usize % 4],
                [12, 300, 40, 12, 40][seed as usize % 5],
                seed % 3 == 1,
            ),
            rng: Xoshiro256PlusPlus::seed_from_u64(seed),
            request: None,
            inputs: 0,
            during_replies: 0,
            owed: BTreeSet::new(),
        }
    }

    fn act(&mut self) {
        match self.rng.random_range(0..46) {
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
                self.desk.screen.backend_mut().resize(columns, rows);
                self.input(Event::Resize(columns, rows));
                self.desk.draw();
            }
            13..15 => self.run_a_command_line(),
            15 => {
                let name = ATTACHMENTS.choose(&mut self.rng).unwrap();
                attaching(name).into_iter().for_each(|event| self.input(event));
                self.say();
            }
            16 => {
                let body = question("Hi", json!({"stream": self.rng.random::<bool>()})).to_string();
                self.request = self.desk.client().map(|client| client.open(CHAT, "", &body));
            }
            17..19 => self.wait_a_while(),
            _ => {
                let key = self.word_of(KEYS);
                self.press(key);
            }
        }
    }

    fn word_of(&mut self, words: &'static str) -> &'static str {
        words.split_whitespace().collect::<Vec<_>>().choose(&mut self.rng).unwrap()
    }

    /// The line is put in the composer, since a field could take it for a path.
    fn run_a_command_line(&mut self) {
        self.input(Event::Paste(String::new()));
        self.desk.ui.edited(Ok(COMMAND_LINES.choose(&mut self.rng).unwrap().to_string()));
        self.press("enter");
    }

    /// Mostly long enough for a reply to end.
    fn wait_a_while(&mut self) {
        for _ in 0..40 {
            std::thread::sleep(Duration::from_millis(2));
            self.catch_up();
            if !matches!(self.desk.ui.app().activity(), Activity::Writing | Activity::Waiting) {
                break;
            }
        }
        if self.desk.ui.app().approval().is_some() {
            self.press("f6");
        }
    }

    fn say(&mut self) {
        let mark = self.inputs;
        if self.desk.ui.app().draft().len() > 2000 {
            self.input(Event::Paste(String::new()));
            self.desk.ui.edited(Ok(String::new()));
        }
        self.input(Event::Paste(format!("«{mark}»")));
        self.press("enter");
        if self.held_marks().contains(&mark) {
            self.owed.insert(mark);
        }
    }

    fn held_marks(&self) -> BTreeSet<usize> {
        let app = self.desk.ui.app();
        marks_in(app.session())
            .chain(app.queued().iter().flat_map(|queued| marks(queued.text())))
            .collect()
    }

    fn use_mouse(&mut self) {
        use MouseEventKind::{Down, Drag, ScrollDown, ScrollUp, Up};
        let left = MouseButton::Left;
        let kinds = [Down(left), Drag(left), Up(left), ScrollUp, ScrollDown];
        let (kind, size) =
            (*kinds.choose(&mut self.rng).unwrap(), self.desk.screen.size().unwrap());
        let [column, row] = [size.width, size.height].map(|end| self.rng.random_range(0..end + 2));
        self.input(Event::Mouse(MouseEvent { kind, column, row, modifiers: KeyModifiers::NONE }));
    }

    fn press(&mut self, name: &str) {
        self.input(key(name));
    }

    fn input(&mut self, event: Event) {
        self.catch_up();
        self.inputs += 1;
        self.during_replies += usize::from(self.desk.ui.app().activity() != Activity::Idle);
        let code = event.as_key_event().map(|key| key.code);
        self.desk.input(event);
        self.release_draft();
        if self.desk.ui.app().draft().replace("folder/", "").contains('/') {
            self.desk.ui.edited(Ok(String::new()));
        }
        if matches!(code, Some(KeyCode::Enter | KeyCode::Char('d' | 'x' | 'y'))) {
            self.release_deleted();
        }
        if self.rng.random_bool(0.2) {
            self.desk.draw();
        }
    }

    fn catch_up(&mut self) {
        let pause = Duration::from_secs(self.rng.random_bool(0.3).into());
        self.desk.calls_a_tool = self.rng.random();
        self.desk.catch_up(pause);
        self.release_draft();
    }

    /// What is back in the draft is the user's to change.
    fn release_draft(&mut self) {
        marks(self.desk.ui.app().draft()).for_each(|mark| _ = self.owed.remove(&mark));
    }

    fn release_deleted(&mut self) {
        let screen = self.desk.shown(60, 16);
        if ["Deleted ", "Took out ", "Corrected"].iter().any(|notice| screen.contains(notice)) {
            self.desk.ui.save_now();
            let left = &stored_marks() | &self.held_marks();
            self.owed.retain(|mark| left.contains(mark));
        }
    }

    /// Checks that the engine still answers, and that every message is stored.
    fn finish(self) {
        let Self { desk: Desk { ui, mut events, used, .. }, owed, inputs, during_replies, .. } =
            self;
        let mut app = ui.into_app();
        app.replies().stop();
        while app.has_open_turn() {
            app.handle(events.blocking_recv().unwrap());
        }
        app.shutdown(events).unwrap();
        assert_eq!(&owed - &stored_marks(), BTreeSet::new(), "messages were lost");
        println!("{inputs} events, {during_replies} during replies, {} messages kept", owed.len());
        println!("used: {}", Vec::from_iter(used).join(" "));
    }
}

#[test]
fn random_input_during_replies_never_panics_hangs_or_loses_a_message() {
    if let Some(seed) = part_to_play() {
        store_a_chat(Path::new("."));
        let mut monkey = Monkey::start(seed.parse().unwrap());
        while monkey.inputs < EVENTS {
            monkey.act();
        }
        return monkey.finish();
    }
    let first = number_from_env("NKEEP_MONKEY_SEED", 0);
    let rounds = number_from_env("NKEEP_MONKEY_ROUNDS", 4);
    let mut uses = BTreeMap::from(FEATURES.map(|(name, _)| (name, 0)));
    for seed in first..first + rounds {
        let home = Home::new();
        let mut round = rerun(home.path(), &seed.to_string());
        let (status, text) = (round.wait_for_exit(), round.text());
        let summary = text.lines().find(|line| line.contains("messages kept"));
        assert!(status.success() && summary.is_some(), "seed {seed}: {}", text.trim());
        println!("seed {seed}: {}", summary.unwrap_or_default());
        let used = text.lines().find_map(|line| line.strip_prefix("used:")).unwrap_or_default();
        used.split_whitespace().for_each(|name| *uses.get_mut(name).unwrap() += 1);
    }
    println!("rounds that used each feature: {uses:?}");
    assert!(rounds < ROUNDS_FOR_ALL || uses.values().all(|&count| count > 0));
}
