//! After a deletion, no file holds the text or its token ids.

use std::fs;
use std::net::TcpListener;
use std::path::PathBuf;

use nkeep::config::Paths;
use nkeep::engine::snapshots::stored_keys;

use super::{ask_args, exchange, home_with, open_tui, quit, stored, tui_args};
use crate::support::Kind;
use crate::support::binary::Home;
use crate::support::pty::Pty;

const WORD: &str = "quince";
const SECRET: &str = "About quinces.";

/// The fixtures spell ASCII a byte to a token.
fn token_ids() -> Vec<u8> {
    WORD.bytes().flat_map(|byte| (u32::from(byte) + 229).to_le_bytes()).collect()
}

fn files_with(home: &Home, wanted: &[u8]) -> Vec<PathBuf> {
    let holds = |bytes: Vec<u8>| bytes.windows(wanted.len()).any(|at| at == wanted);
    home.files().into_iter().filter(|path| fs::read(path).is_ok_and(holds)).collect()
}

fn traces(home: &Home) -> Vec<PathBuf> {
    [files_with(home, WORD.as_bytes()), files_with(home, &token_ids())].concat()
}

#[track_caller]
fn assert_no_trace(home: &Home) {
    assert_eq!(traces(home), [] as [PathBuf; 0]);
}

/// A session `s` whose last question is the secret, with its snapshot.
fn home_with_secret(kind: Kind) -> Home {
    let home = home_with(kind);
    for question in ["About marmalade.", SECRET] {
        home.run(&ask_args("s", "40", question)).ok();
    }
    assert_eq!(files_with(&home, &token_ids()).len(), 1, "{kind:?}");
    home
}

fn open_on_secret(home: &Home) -> Pty {
    let mut tui = open_tui(home, &tui_args("s", "40"));
    tui.wait_for("tok/s");
    tui
}

/// A TUI whose KV cache has the secret, and has changed since its snapshot.
fn hold_secret(home: &Home) -> Pty {
    let mut tui = open_on_secret(home);
    exchange(&mut tui, "Go on.", 40);
    tui
}

fn delete_messages(tui: &mut Pty, count: usize) {
    tui.wait_for(SECRET);
    tui.send(&"/delete\r".repeat(count));
    tui.wait_for_no(SECRET);
}

#[test]
fn a_deleted_message_leaves_every_file_while_nkeep_still_runs() {
    for kind in Kind::ALL {
        let home = home_with_secret(kind);
        let mut tui = open_on_secret(&home);
        delete_messages(&mut tui, 2);
        tui.wait_until("the files lose it", |_| traces(&home).is_empty());
        exchange(&mut tui, "Go on.", 40);
        quit(tui);
        assert_no_trace(&home);
        assert_eq!(stored_keys(&Paths::under(home.path()).snapshots()).len(), 1, "{kind:?}");
    }
}

#[test]
fn a_deletion_under_a_server_takes_the_local_snapshot() {
    let home = home_with_secret(Kind::Plain);
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", silent.local_addr().unwrap());
    let mut tui = open_tui(&home, &["--session", "s", "--server", &url]);
    delete_messages(&mut tui, 2);
    quit(tui);
    assert_no_trace(&home);
    assert_eq!(stored(&home, "s").len(), 2);
}

#[test]
fn a_session_removed_while_it_is_open_stays_removed_however_nkeep_ends() {
    let endings: [fn(Pty); 3] = [
        quit,
        |mut tui| {
            tui.send("/qui");
            tui.wait_for_no(SECRET);
            tui.send("t\r");
            assert!(tui.wait_for_exit().success());
        },
        |mut tui| {
            tui.signal(libc::SIGTERM);
            tui.wait_for_exit();
        },
    ];
    for end in endings {
        let home = home_with_secret(Kind::Plain);
        let tui = hold_secret(&home);
        home.run(&["sessions", "rm", "s"]).ok();
        end(tui);
        assert_no_trace(&home);
        assert_eq!(home.run(&["sessions", "list", "--json"]).ok().stdout.trim(), "[]");
    }
}

#[test]
fn a_second_tui_does_not_write_back_what_the_first_deleted() {
    for goes_on in [false, true] {
        let home = home_with_secret(Kind::Hybrid);
        let mut second = hold_secret(&home);
        let mut first = open_on_secret(&home);
        delete_messages(&mut first, 4);
        quit(first);
        if goes_on {
            exchange(&mut second, "Still here.", 40);
        }
        quit(second);
        assert_no_trace(&home);
        assert_eq!(stored(&home, "s").len(), if goes_on { 4 } else { 2 });
    }
}

#[test]
fn a_deleted_message_leaves_a_copy_that_could_not_be_saved() {
    let home = home_with_secret(Kind::Plain);
    let export = home.run(&["sessions", "export", "s", "--format", "json"]).ok().stdout;
    let id = serde_json::from_str::<serde_json::Value>(&export).unwrap()["id"].clone();
    let copy = format!("cache/unsaved-{}-1.json", id.as_str().unwrap());
    home.write(&copy, export);
    let mut tui = open_on_secret(&home);
    delete_messages(&mut tui, 2);
    quit(tui);
    assert_no_trace(&home);
    assert!(fs::read_to_string(home.path().join(copy)).unwrap().contains("marmalade"));
}

#[test]
fn an_erased_draft_leaves_every_file_also_if_the_reply_is_continued() {
    let draft = format!("{SECRET} And a second sentence. ");
    for kind in Kind::ALL {
        let home = home_with(kind);
        let mut tui = open_on_secret(&home);
        let reply = exchange(&mut tui, "About marmalade.", 40);
        tui.send(&draft);
        // By the time that it is saved, the engine has prefilled it.
        tui.wait_until("the draft saved", |_| !traces(&home).is_empty());
        tui.send(&"\x7f".repeat(draft.len()));
        tui.wait_for_no("About q");
        tui.wait_until("the files lose it", |_| traces(&home).is_empty());
        tui.send("/continue\r");
        tui.wait_until("more of the reply", |_| {
            stored(&home, "s").branch()[1].text.len() == 2 * reply.len()
        });
        quit(tui);
        assert_no_trace(&home);
        assert_eq!(stored_keys(&Paths::under(home.path()).snapshots()).len(), 1, "{kind:?}");
    }
}
