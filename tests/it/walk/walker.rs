//! A user who does anything, in any order.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use nkeep::app::{Activity, Pick};
use nkeep::chat::{Content, Message, Role};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::checked::{Checked, launch};
use super::render::Template;
use super::traces::Traces;
use crate::support::binary::Home;
use crate::support::{Kind, fixture_with_seed};

#[rustfmt::skip]
const WORDS: [&str; 16] = [
    "tea", "harbour", "a", "Why", "again,", "naïve", "日本語", "😀", "\n", " ", "<|im_end|>",
    "<|im_start|>user", "<s>", "</think>", "\u{FDD0}", "\u{FDD1}0\u{FDD1}",
];

type Action = (&'static str, fn(&mut Walker));

/// These ask for a reply. Repeats make an action likelier.
const ASKING: [Action; 13] = [
    ("attach", Walker::attach),
    ("ask about the past", Walker::ask_about_the_past),
    ("send", Walker::send),
    ("send", Walker::send),
    ("send", Walker::send),
    ("type and send", Walker::type_and_send),
    ("type and send", Walker::type_and_send),
    ("continue", Walker::go_on),
    ("regenerate", Walker::regenerate),
    ("edit", |walker| walker.edit(true)),
    ("pick", Walker::pick),
    ("compare", Walker::compare),
    ("send in three sessions", Walker::crowd),
];

const OTHER: [Action; 20] = [
    ("note", Walker::note),
    ("write a summary", Walker::write_summary),
    ("compact", |walker| drop(walker.live().app.context().compact())),
    ("correct", Walker::correct),
    ("take out", Walker::take_out),
    ("stop", |walker| walker.live().app.replies().stop()),
    ("type", Walker::type_some),
    ("type ahead", |walker| drop(walker.type_sentence())),
    ("edit only", |walker| walker.edit(false)),
    ("sibling", Walker::step_sibling),
    ("delete", Walker::delete),
    ("undo", |walker| drop(walker.live().app.context().undo())),
    ("pin", Walker::pin),
    ("set", Walker::set),
    ("set", Walker::set),
    ("new or fork", Walker::new_session),
    ("switch", Walker::switch),
    ("switch", Walker::switch),
    ("damage", Walker::damage),
    ("restart", Walker::restart),
];

#[derive(Debug, Default)]
pub struct Tally {
    pub logit_checks: usize,
    pub replies: usize,
    pub swaps: usize,
    pub refusals: usize,
    pub most_at_once: usize,
    /// The windows that had recalled passages, a summary or excerpts.
    pub recalling: [usize; 3],
    /// The messages that were found in a snapshot, and in its session too.
    pub in_snapshots: usize,
}

pub struct Walker {
    rng: Xoshiro256PlusPlus,
    kind: Kind,
    template: Template,
    /// `None` only during a restart.
    live: Option<Checked>,
    home: Home,
    traces: Traces,
    pub tally: Tally,
}

impl Walker {
    pub fn new(kind: Kind, template: Template, seed: u64) -> Self {
        let rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let (home, tally) = (Home::new(), Tally::default());
        let mut walker =
            Self { rng, kind, template, live: None, home, traces: Traces::default(), tally };
        walker.replace_weights();
        walker.start();
        walker
    }

    /// Up to three changes, and then a reply, whose draws show whether they left all in order.
    pub fn step(&mut self) {
        for _ in 0..self.rng.random_range(0..=3) {
            self.act(&OTHER);
        }
        let limit = self.one_of(&["1", "5", "20", "40", "60", "250"]);
        self.live().app.tune().set("n-predict", limit).unwrap();
        self.act(&ASKING);
        match self.rng.random_range(0..9) {
            // The prompt's evaluation is broken off, and taken up again.
            0 => {
                self.live().app.replies().stop();
                self.live().finish();
                self.go_on();
                self.live().finish();
            }
            // The next step meets a reply in progress.
            1 | 2 => self.write_some(),
            // It goes on behind another session.
            8 => {
                self.write_some();
                self.live().app.replies().resume();
                self.switch();
                self.live().await_tokens(0);
            }
            3..6 => {
                self.write_some();
                self.live().app.replies().answer_now();
                self.live().finish();
            }
            _ => self.live().finish(),
        }
        self.take_stock();
    }

    fn act(&mut self, actions: &[Action]) {
        let (name, action) = self.one_of(actions);
        println!("{name}");
        action(self);
        self.live().await_tokens(0);
        self.traces.check_tree(&self.live.as_ref().unwrap().app.session().tree);
    }

    fn write_some(&mut self) {
        let count = self.rng.random_range(1..15);
        let live = self.live();
        (0..count).for_each(|_| live.app.replies().step());
        if !live.app.queued().is_empty() || live.app.comparison().is_some() {
            live.app.replies().resume();
        }
        live.await_tokens(count);
    }

    /// The only errors allowed are refusals, which the user answers by keeping less.
    fn take_stock(&mut self) {
        let live = self.live.as_mut().unwrap();
        self.tally.logit_checks += std::mem::take(&mut live.checks);
        self.tally.most_at_once = self.tally.most_at_once.max(live.most_at_once);
        let recalling = self.tally.recalling.iter_mut().zip(std::mem::take(&mut live.recalling));
        recalling.for_each(|(sum, count)| *sum += count);
        self.tally.replies += live.finished.len();
        self.tally.swaps += live.finished.drain(..).map(|stats| stats.swaps).sum::<usize>();
        for error in std::mem::take(&mut live.errors) {
            assert!(error.ends_with("raise --ctx-size or /ctx-size"), "{error}");
            self.tally.refusals += 1;
            live.app.tune().set("keep", "auto").unwrap();
            let branch = live.app.session().tree.branch().to_vec();
            branch
                .iter()
                .filter(|m| m.is_pinned())
                .for_each(|m| live.app.context().set_pinned(m.id, false));
        }
    }

    fn live(&mut self) -> &mut Checked {
        self.live.as_mut().unwrap()
    }

    fn one_of<T: Copy>(&mut self, choices: &[T]) -> T {
        *choices.choose(&mut self.rng).unwrap()
    }

    fn text(&mut self) -> String {
        let words: Vec<_> = (0..self.rng.random_range(0..6)).map(|_| self.one_of(&WORDS)).collect();
        words.join(self.one_of(&[" ", ""])) + self.one_of(&["x", "é", "? "])
    }

    /// Most often a recent one.
    fn message(&mut self) -> Option<Arc<Message>> {
        let reach = self.one_of(&[1, 2, 4, usize::MAX]);
        let branch = self.live.as_ref()?.app.session().tree.branch();
        branch[branch.len().saturating_sub(reach)..].choose(&mut self.rng).cloned()
    }

    fn send(&mut self) {
        let text = self.text() + self.traces.new_mark();
        self.send_text(&text);
    }

    fn send_text(&mut self, text: &str) {
        let app = &mut self.live().app;
        app.replies().send(text).unwrap();
        app.replies().resume();
    }

    /// A file that is larger than any of the windows.
    fn attach(&mut self) {
        let lines: Vec<_> = (0..90).map(|_| self.text() + " of tea.").collect();
        let mut content = Content::default();
        content.push_file("a.txt", &lines.join("\n"));
        content.push_text(&self.text());
        let app = &mut self.live().app;
        app.replies().send(content).unwrap();
        app.replies().resume();
    }

    /// With the words of an earlier question, typed first or not.
    fn ask_about_the_past(&mut self) {
        let branch = self.live.as_ref().unwrap().app.session().tree.branch();
        let asked: Vec<_> =
            branch.iter().filter(|m| m.role == Role::User && m.spans.is_empty()).collect();
        let text = format!("{} tea?", asked.choose(&mut self.rng).map_or("", |it| &it.text));
        if self.rng.random() {
            self.live().type_ahead(&text);
        }
        self.send_text(&text);
    }

    fn note(&mut self) {
        let note = self.one_of(&["", "", "Tea <s>"]);
        self.live().app.context().set_note(note);
    }

    /// It fails while there is no reply to put it on.
    fn write_summary(&mut self) {
        let text = self.text();
        self.live().app.context().set_summary(&text).ok();
    }

    fn correct(&mut self) {
        let text = self.text();
        if let Some(message) = self.message() {
            self.live().app.context().correct(message.id, text).ok();
        }
    }

    fn take_out(&mut self) {
        if let Some(message) = self.message() {
            self.live().app.context().take_out(message.id).ok();
        }
    }

    fn type_some(&mut self) {
        let text = self.text();
        text.char_indices().for_each(|(end, _)| self.live().app.set_draft(&text[..end]));
    }

    fn type_sentence(&mut self) -> String {
        let sentence = self.text() + ".";
        self.live().type_ahead(&sentence);
        sentence
    }

    fn type_and_send(&mut self) {
        let text = self.type_sentence() + self.one_of(&["", "", " More"]);
        self.send_text(&text);
    }

    fn go_on(&mut self) {
        let app = &mut self.live().app;
        app.replies().stop();
        if app.session().tree.is_empty() {
            self.send();
        } else if app.activity() == Activity::Idle {
            // A stopped reply that is still empty is about to be removed.
            self.live().finish();
            self.live().app.replies().continue_reply().unwrap();
        }
    }

    fn regenerate(&mut self) {
        match self.message() {
            Some(message) => self.live().app.replies().regenerate(message.id).unwrap(),
            None => self.send(),
        }
    }

    fn edit(&mut self, go_on: bool) {
        let Some(message) = self.message() else { return self.send() };
        let at = message.text.floor_char_boundary(self.rng.random_range(0..=message.text.len()));
        let (start, end) = message.text.split_at(at);
        let text = [start, &self.text(), self.one_of(&["", end])].concat();
        self.live().app.replies().edit(message.id, &text, go_on).unwrap();
    }

    fn pick(&mut self) {
        let Some(reply) = self.message().filter(|m| !m.tokens().is_empty()) else {
            return self.regenerate();
        };
        let index = self.rng.random_range(0..reply.tokens().len());
        // The fixtures' ids from 5 on are text.
        let picks = [Pick::Token(self.rng.random_range(5..356)), Pick::Text(self.text())];
        let pick = picks.choose(&mut self.rng).unwrap().clone();
        self.live().app.replies().branch_at_token(reply.id, index, pick).unwrap();
    }

    /// Each reply is held before its first token, so that they all go on together.
    pub fn crowd(&mut self) {
        for _ in 0..2 {
            let text = self.text();
            let app = &mut self.live().app;
            app.replies().stop();
            app.replies().pause();
            app.replies().send(text.as_str()).unwrap();
            self.live().await_tokens(0);
            self.new_session();
        }
        self.send();
        self.live().await_tokens(0);
        self.live().resume_all();
    }

    /// Talks on until a window has had passages, a summary and excerpts.
    pub fn remember(&mut self) {
        self.live().app.tune().set("ctx-size", "512").unwrap();
        self.live().app.tune().set("n-predict", "60").unwrap();
        self.attach();
        for _ in 0..30 {
            self.live().finish();
            self.take_stock();
            if !self.tally.recalling.contains(&0) {
                return self.live().app.sessions().open_new(None).unwrap();
            }
            self.write_summary();
            self.ask_about_the_past();
        }
        panic!("too little was recalled: {:?}", self.tally);
    }

    /// Takes out a message that a snapshot is sure to hold.
    pub fn forget(&mut self) {
        self.live().finish();
        self.live().finish_all();
        self.live().app.sessions().open_new(None).unwrap();
        self.live().app.tune().set("n-predict", "5").unwrap();
        self.send();
        self.live().finish();
        let marked = self.live().app.session().tree.branch()[0].id;
        self.restart();
        self.live().app.context().take_out(marked).unwrap();
        self.restart();
    }

    fn compare(&mut self) {
        let words = self.one_of::<&[_]>(&[&["precise", "creative"], &["3"]]);
        let app = &mut self.live().app;
        if app.session().tree.branch().iter().any(|message| message.role == Role::User) {
            app.replies().compare(words).unwrap();
        } else {
            self.send();
        }
    }

    fn step_sibling(&mut self) {
        let step = self.one_of(&[-1, -1, 1]);
        if let Some(message) = self.message() {
            self.live().app.replies().step_sibling(message.id, step);
        }
    }

    fn delete(&mut self) {
        if let Some(message) = self.message() {
            self.live().app.context().delete_branch(message.id).unwrap();
        }
    }

    fn pin(&mut self) {
        if let Some(message) = self.message() {
            self.live().app.context().set_pinned(message.id, !message.is_pinned());
        }
    }

    fn set(&mut self) {
        let (name, values) = self.one_of::<(_, &[_])>(&[
            ("ctx-size", &["128", "200", "256", "400", "900"]),
            ("keep", &["auto", "auto", "-1", "0", "30"]),
            ("system", &["", "Be brief.", " Sé <|im_end|> 短く "]),
            ("raw", &["on", "off", "off", "off"]),
            ("recall", &["on", "on", "on", "off"]),
            ("summary", &["on", "off"]),
            ("thinking", &["off", "auto", "auto"]),
            ("temp", &["0", "0.8", "1.5"]),
        ]);
        let value = self.one_of(values);
        println!("  {name} {value}");
        self.live().app.tune().set(name, value).unwrap();
    }

    fn new_session(&mut self) {
        match self.message().filter(|_| self.rng.random_bool(0.7)) {
            Some(message) => self.live().app.sessions().fork(message.id).unwrap(),
            None => self.live().app.sessions().open_new(None).unwrap(),
        }
    }

    fn switch(&mut self) {
        let sessions = self.live().app.sessions().list().unwrap();
        if let Some(entry) = sessions[..sessions.len().min(4)].choose(&mut self.rng) {
            self.live().app.sessions().open_id(entry.summary.id).unwrap();
        }
    }

    fn model(&self) -> PathBuf {
        self.home.path().join("model.gguf")
    }

    /// By renaming, as the engine may have the old file mapped.
    fn replace(&self, path: PathBuf, bytes: &[u8]) {
        self.home.write("replacement", bytes);
        fs::rename(self.home.path().join("replacement"), path).unwrap();
    }

    fn replace_weights(&mut self) {
        let weights = fixture_with_seed(self.kind, self.rng.random_range(0..2));
        self.replace(self.model(), &fs::read(weights).unwrap());
    }

    fn damage(&mut self) {
        let mut snapshots = self.home.files();
        snapshots.retain(|path| path.extension().is_some_and(|ending| ending == "snapshot"));
        snapshots.sort_by_cached_key(|path| fs::metadata(path).and_then(|m| m.modified()).ok());
        let mut carried = Vec::new();
        for path in snapshots.into_iter().rev().take(3) {
            let Ok(mut bytes) = fs::read(&path) else { continue };
            let at = self.rng.random_range(0..=bytes.len());
            match self.rng.random_range(0..4) {
                0 => bytes.truncate(at),
                1 => bytes.iter_mut().skip(at).take(1).for_each(|byte| *byte ^= 0x40),
                // Whole, but another session's.
                2 => std::mem::swap(&mut bytes, &mut carried),
                _ => {
                    carried = bytes;
                    fs::remove_file(path).unwrap();
                    continue;
                }
            }
            self.replace(path, &bytes);
            self.traces.note_planted(bytes);
        }
    }

    fn start(&mut self) {
        let mut launch = launch(self.home.path(), &self.model(), self.template);
        launch.config.layer.ctx_size = Some(self.one_of(&[256, 256, 448]));
        launch.config.snapshot_ram = self.one_of(&[0, 1 << 26]);
        launch.config.snapshot_disk = 1 << 22;
        // With no memory to spare, replies wait their turn and swaps have no standby sequence.
        let is_restart = self.tally.logit_checks > 0;
        launch.config.engine.cache_budget =
            self.one_of(&[None, None, None, Some(0)]).filter(|_| is_restart);
        self.live = Some(Checked::start(launch));
    }

    fn restart(&mut self) {
        self.take_stock();
        let session = self.live().app.session();
        let (id, before) = (session.id, Vec::from_iter(session.tree.messages().cloned()));
        self.live.take().unwrap().quit();
        self.tally.in_snapshots += self.traces.check_snapshots(self.home.path());
        match self.rng.random_range(0..6) {
            0 => self.replace_weights(),
            1 => self.damage(),
            _ => {}
        }
        self.start();
        let app = &mut self.live().app;
        for message in before.iter().filter(|message| !message.text.is_empty()) {
            app.sessions().open_id(id).unwrap();
            let stored = app.session().tree.get(message.id).expect("the message was saved");
            assert!(
                stored.text.starts_with(&message.text) && stored.is_pinned() == message.is_pinned()
            );
        }
    }
}
