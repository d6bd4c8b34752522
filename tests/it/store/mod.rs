//! The message tree and the store, through their public API.

mod apps;
mod commands;
mod erasing;
mod files;
mod format;
mod import;
mod library;
mod saving;
mod search;
mod sharing;
mod tree;

use std::time::Duration;

use nkeep::chat::{
    Content, Cut, Image, Keep, Message, MessageId, Part, Recalled, Role, SettingsChange,
    StopReason, Summary, Token, ToolCall, ToolResult, Tree,
};
use nkeep::sampling::{Odds, Settings};
use nkeep::store::{Scroll, Session, Store, to_json};
use tempfile::TempDir;

const WAIT: Duration = Duration::from_secs(30);

/// A folder for a store, which several connections may open as several processes would.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(TempDir::new().expect("a temporary folder"))
    }

    fn open(&self) -> Store {
        Store::open(self.0.path(), WAIT).expect("the store opens")
    }

    fn database(&self) -> std::path::PathBuf {
        self.0.path().join(nkeep::store::DATABASE_FILE)
    }

    fn sql(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.database()).expect("SQLite opens the file")
    }
}

fn named(name: &str) -> Session {
    Session::new(Some(name.into()))
}

/// Saves a session of alternating user and assistant messages.
fn stored(store: &Store, name: &str, texts: &[&str]) -> Session {
    let mut session = named(name);
    for text in texts {
        say(&mut session.tree, text);
    }
    store.save(&mut session).expect("the session saves");
    session
}

fn say(tree: &mut Tree, text: &str) -> MessageId {
    let role = [Role::User, Role::Assistant][tree.branch().len() % 2];
    tree.add(Message::new(tree.leaf(), role, text))
}

fn token(id: u32, whole: bool) -> Token {
    let odds = |rank: u32| Odds { id: id + rank, p: 0.61 / (rank + 1) as f32 };
    Token { odds: odds(0), alternatives: [0, 1, 2, 3, 4].map(odds), whole }
}

/// Adds a token for each word, leaving the reply unfinished.
fn stream(tree: &mut Tree, id: MessageId, text: &str) {
    tree.update(id, |message| {
        for word in text.split_inclusive(' ') {
            message.push_token(token(message.text.len() as u32, true), word);
        }
    });
}

fn finish(tree: &mut Tree, id: MessageId) {
    tree.update(id, |message| message.reply.get_or_insert_default().stop = Some(StopReason::Eos));
}

fn branch(tree: &Tree) -> Vec<&str> {
    tree.branch().iter().map(|message| message.text.as_str()).collect()
}

/// The text of every message on every branch, sorted.
fn all_texts(tree: &Tree) -> Vec<&str> {
    let mut texts: Vec<_> = tree.messages().map(|message| message.text.as_str()).collect();
    texts.sort_unstable();
    texts
}

#[track_caller]
fn assert_stored(store: &Store, session: &Session) {
    let loaded = store.load(session.id).expect("the session loads");
    assert!(loaded.tree.messages().eq(session.tree.messages()), "the messages differ");
    assert_eq!(to_json(&loaded), to_json(session));
}

/// A session that uses every field.
fn sample() -> Session {
    let mut session = named("Trip to Lisbon");
    session.model = Some("owner/model:Q8_0".into());
    session.draft = "And on day three?".into();
    let settings = &mut session.settings;
    (settings.system, settings.preset) = (Some("Be brief.".into()), Some("creative".into()));
    (settings.ctx_size, settings.keep) = (Some(512), Some(Keep::Tokens(16)));
    (settings.raw, settings.thinking) = (Some(false), Some(true));
    for (name, value) in [("temperature", "0.3"), ("stop", "END"), ("logit-bias", "7-inf")] {
        settings.sampling.set(name, value).expect("a valid setting");
    }
    let tuned = Settings::layered([&settings.sampling]);

    let tree = &mut session.tree;
    let question = say(tree, "Where should I eat?\r\n\0\u{1b}[2J 東京 🍜");
    tree.update(question, |message| message.pinned = true);
    let answer = say(tree, "");
    tree.update(answer, |message| {
        let reply = message.begin_reply(77);
        (reply.model, reply.seed) = ("Tiny".into(), u64::MAX);
        (reply.preset, reply.reasoning_ms) = (Some("creative".into()), Some(1200));
        reply.changes.push(SettingsChange { offset: 5, settings: tuned });
        reply.cut = Some(Cut { message: 1, skip: 5, basis: u64::MAX - 1, reply: 1, offset: 7 });
        reply.opened_reasoning = true;
    });
    stream(tree, answer, "Hmm. </think> Try a café in Alfama.");
    finish(tree, answer);
    say(tree, "Why there?");
    let unfinished = tree.add(Message::new(Some(question), Role::Assistant, ""));
    stream(tree, unfinished, "Belém has ");
    tree.update(unfinished, |message| message.push_token(token(9, false), ""));
    tree.select(answer);
    session.scroll = Scroll::At { message: answer, line: 2 };
    session
}

/// The sample, with every kind of part and annotation as well.
fn typed_sample() -> Session {
    let mut session = sample();
    let image = Image::new("tram.png", "image/png", *b"\x89PNG\0\xff");
    let mut asked = Content::default();
    asked.push_file("menu.md", "Sardines");
    asked.push_image(image.clone());
    asked.push_text("Which?");
    session.draft = asked.clone();
    session.note = "It is raining.".into();
    let call = ToolCall { id: "1".into(), name: "book".into(), arguments: r#"{"for": 2}"#.into() };
    let result = ToolResult { call: "1".into(), name: "book".into(), is_error: true };
    let tree = &mut session.tree;
    let question = tree.add(Message::new(tree.leaf(), Role::User, asked));
    let reply = tree.add(Message::new(
        Some(question),
        Role::Assistant,
        Content::from_iter([Part::ToolCall(&call)]),
    ));
    let answered = Content::from_iter([Part::ToolResult(&result, "Full"), Part::Image(&image)]);
    tree.add(Message::new(Some(reply), Role::Tool, answered));
    tree.update(question, |message| {
        message.pinned_alone = true;
        message.summary = Some(Summary { text: "They are hungry.".into(), edited: true });
    });
    let passage = Recalled { message: tree.branch()[0].id, start: 6, end: 12, offset: 0 };
    tree.update(reply, |message| {
        let reply = message.reply.get_or_insert_default();
        (reply.recalled, reply.format) = (vec![passage], nkeep::chat::ReplyFormat::unknown());
    });
    session
}
