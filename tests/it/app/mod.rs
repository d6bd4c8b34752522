//! The controller, on a scripted engine and on the real one.

mod background;
mod branches;
mod context;
mod deleting;
mod jobs;
mod local;
mod models;
mod routing;
mod sessions;
mod settings;
mod tools;
mod turns;

use std::time::Duration;

use nkeep::chat::MessageId;
use nkeep::engine::{Command, Steer, Turn, TurnId};
use nkeep::store::Store;

use crate::support::binary::Home;
use crate::support::scripted::{Scripted, launch};

fn ready() -> (Home, Scripted) {
    let home = Home::new();
    let scripted = Scripted::ready(launch(home.path()));
    (home, scripted)
}

fn id_at(scripted: &Scripted, depth: usize) -> MessageId {
    scripted.app.session().tree.branch()[depth].id
}

fn delete_at(scripted: &mut Scripted, depth: usize) -> anyhow::Result<usize> {
    let id = id_at(scripted, depth);
    scripted.app.context().delete_branch(id)
}

fn pin_first(scripted: &mut Scripted) {
    let id = id_at(scripted, 0);
    scripted.app.context().set_pinned(id, true);
}

fn prompt_of(turn: &Turn) -> Vec<&str> {
    turn.prompt.conversation.messages.iter().map(|message| message.text.as_str()).collect()
}

/// Takes the commands, and returns the `Steer`s among them.
fn steers(scripted: &Scripted) -> Vec<(TurnId, Steer)> {
    let steer = |command| match command {
        Command::Steer(turn, steer) => Some((turn, steer)),
        _ => None,
    };
    scripted.commands().into_iter().filter_map(steer).collect()
}

fn store(home: &Home) -> Store {
    Store::open_read_only(&home.path().join("data"), Duration::ZERO).expect("the store opens")
}

/// Whether any file holds these bytes.
fn is_on_disk(home: &Home, word: &str) -> bool {
    let holds = |bytes: Vec<u8>| bytes.windows(word.len()).any(|it| it == word.as_bytes());
    home.files().into_iter().any(|path| holds(std::fs::read(path).unwrap()))
}

/// The branch of each stored session, newest first, as another process would find it.
pub fn stored(home: &Home) -> Vec<Vec<String>> {
    let store = store(home);
    let branch = |id| {
        let session = store.load(id).expect("the session loads");
        session.tree.branch().iter().map(|message| message.text.clone()).collect()
    };
    store.list().expect("the store lists").iter().map(|summary| branch(summary.id)).collect()
}
