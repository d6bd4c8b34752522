//! A limit on the size of files stands in for a full disk: both make writes fail.

use super::{NKEEP, ask_args, exchange, home_with, quit, reply_to, stored, tui_args};
use crate::support::Kind;
use crate::support::binary::Home;
use crate::support::pty::{self, Pty};

const WARNING: &str = "Not saved yet";

/// The signal that comes with the limit is ignored, since a full disk sends none.
fn start(home: &Home, setup: &str, args: &[&str]) -> Pty {
    let script = format!("trap '' XFSZ; {setup} exec \"$@\"");
    let args = [&["-c", &script, "sh", NKEEP], args].concat();
    Pty::spawn(pty::command("sh", home.path(), &args), 80, 40)
}

fn limit_files(nkeep: &Pty, bytes: libc::rlim_t) {
    let limit = libc::rlimit { rlim_cur: bytes, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: `limit` outlives the call, and the id is that of our own child.
    #[allow(unsafe_code)]
    let status = unsafe {
        libc::prlimit(nkeep.pid() as i32, libc::RLIMIT_FSIZE, &limit, std::ptr::null_mut())
    };
    assert_eq!(status, 0);
}

/// Chats while nothing can be written, then makes room and waits for the save.
fn chat_until_saved(home: &Home, mut tui: Pty) {
    let turns = ["One.", "Two."].map(|question| (question, exchange(&mut tui, question, 40)));
    tui.wait_for(WARNING);
    for (question, reply) in &turns {
        assert!(tui.text().contains(question) && tui.text().contains(reply), "{}", tui.text());
    }

    limit_files(&tui, libc::RLIM_INFINITY);
    tui.wait_for_no(WARNING);
    let tree = stored(home, "s");
    for (question, reply) in turns {
        assert_eq!(reply_to(&tree, question), Some(reply));
    }
    quit(tui);
}

#[test]
fn a_disk_that_fills_keeps_the_conversation_until_it_can_be_saved() {
    let home = home_with(Kind::Plain);
    let mut tui = start(&home, "", &tui_args("s", "40"));
    tui.wait_for("tok/s");
    let reply = exchange(&mut tui, "Before.", 40);
    limit_files(&tui, 0);
    chat_until_saved(&home, tui);
    assert_eq!(reply_to(&stored(&home, "s"), "Before."), Some(reply));
}

#[test]
fn a_disk_that_is_full_at_the_start_still_opens_the_session() {
    let home = home_with(Kind::Plain);
    home.run(&ask_args("s", "40", "Before.")).ok();
    let mut tui = start(&home, "ulimit -S -f 0;", &tui_args("s", "40"));
    tui.wait_for("Before.");
    chat_until_saved(&home, tui);
    assert_eq!(stored(&home, "s").branch().len(), 6);
}

#[test]
fn quitting_on_a_full_disk_says_what_was_not_saved() {
    let home = home_with(Kind::Plain);
    let mut tui = start(&home, "", &tui_args("s", "40"));
    tui.wait_for("tok/s");
    exchange(&mut tui, "Before.", 40);
    limit_files(&tui, 0);
    exchange(&mut tui, "After.", 40);
    tui.signal(libc::SIGTERM);
    assert!(!tui.wait_for_exit().success());
    assert!(tui.text().contains("were not saved"), "{}", tui.text());
    assert_eq!(stored(&home, "s").len(), 2);
}
