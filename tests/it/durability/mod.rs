//! Nothing is lost and nothing is left behind, through the real binary.

mod deleting;
#[cfg(target_os = "linux")]
mod full_disk;
mod kills;
mod sharing;
mod traces;

use std::time::Duration;

use nkeep::chat::{Role, Tree};
use nkeep::config::Paths;
use nkeep::store::Store;

use crate::support::binary::Home;
use crate::support::pty::{self, Pty};
use crate::support::{Kind, fixture};

const NKEEP: &str = env!("CARGO_BIN_EXE_nkeep");
/// Replies are lower-case letters, and only a limit ends them.
const LETTERS: [&str; 5] = ["--grammar", "root ::= [a-z]*", "--ignore-eos", "-c", "256"];

fn home_with(kind: Kind) -> Home {
    let home = Home::new();
    home.write("config.toml", format!("model = {:?}\n[engine]\nthreads = 1\n", fixture(kind)));
    home
}

fn ask_args<'a>(session: &'a str, limit: &'a str, question: &'a str) -> Vec<&'a str> {
    [&["ask", "--session", session, "-n", limit, question], &LETTERS[..]].concat()
}

fn tui_args<'a>(session: &'a str, limit: &'a str) -> Vec<&'a str> {
    [&["--session", session, "-n", limit], &LETTERS[..]].concat()
}

fn open_tui(home: &Home, args: &[&str]) -> Pty {
    Pty::spawn(pty::command(NKEEP, home.path(), args), 80, 40)
}

fn quit(mut tui: Pty) {
    tui.send("/quit\r");
    assert!(tui.wait_for_exit().success(), "{}", tui.text());
}

/// Empty if the session is not stored.
fn stored(home: &Home, session: &str) -> Tree {
    let store = Store::open_read_only(&Paths::under(home.path()).data, Duration::from_secs(10));
    let store = store.unwrap();
    store.find(session).unwrap().map(|id| store.load(id).unwrap().tree).unwrap_or_default()
}

/// The reply to the message that ends with `question`, which is empty if it has none.
fn reply_to(tree: &Tree, question: &str) -> Option<String> {
    let asked = tree.messages().find(|m| m.role == Role::User && m.text.ends_with(question))?;
    let replies = tree.children(Some(asked.id)).iter().filter_map(|&id| tree.get(id));
    Some(replies.filter(|m| m.role == Role::Assistant).map(|m| m.text.as_str()).collect())
}

/// The stretches of the screen that can only be part of a reply, from the top down.
fn replies_on_screen(tui: &Pty) -> Vec<String> {
    let text = tui.text();
    text.split(|c: char| !c.is_ascii_lowercase())
        .filter(|s| s.len() >= 30)
        .map(Into::into)
        .collect()
}

/// Sends `question` to a TUI whose replies fit one line, and returns the reply.
fn exchange(tui: &mut Pty, question: &str, length: usize) -> String {
    let earlier = replies_on_screen(tui);
    let is_new = |reply: &String| reply.len() == length && !earlier.contains(reply);
    tui.send(&format!("{question}\r"));
    tui.wait_until("a reply", |tui| replies_on_screen(tui).last().is_some_and(is_new));
    tui.wait_for_no("Esc stop");
    replies_on_screen(tui).pop().unwrap()
}
