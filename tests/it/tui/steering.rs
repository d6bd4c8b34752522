//! The panel, the inspector and `/compare` in the real binary, on llama.cpp.

use std::path::Path;

use nkeep::chat::{Message, Token, TokenRecord};
use tempfile::TempDir;

use super::terminal::{command, on_fixture, start, stored, wait_for_reply};
use crate::support::pty::{ESC, Pty};
use crate::support::{Kind, fixture, tolerance};

const RIGHT: &str = "\x1b[C";
const LEFT: &str = "\x1b[D";
const HOME: &str = "\x1b[H";
const END: &str = "\x1b[F";

/// The reply that follows `keys`, once it has ended.
fn next_reply(nkeep: &mut Pty, home: &Path, keys: &str) -> Message {
    let before = stored(home).pop().map(|reply| reply.id);
    nkeep.send(keys);
    nkeep.wait_until("a new reply", |_| stored(home).pop().map(|reply| reply.id) != before);
    wait_for_reply(nkeep, home, 2);
    stored(home).remove(1)
}

/// Takes the second alternative at the cursor, and returns the index of that token and the branch.
fn take_second(nkeep: &mut Pty, home: &Path, from: &Message, keys: &str) -> (usize, Message) {
    let branch = next_reply(nkeep, home, &format!("/inspect\r{keys}2"));
    let (old, new) = (from.tokens(), branch.tokens());
    let index = old.iter().zip(new).take_while(|(old, new)| old == new).count();
    assert_eq!(new[index].token.odds.id, old[index].token.alternatives[1].id);
    assert_eq!((branch.parent, new.len()), (from.parent, index + 6));
    (index, branch)
}

/// How many of `records` to pass before the second alternative is a letter that was not taken. It
/// could otherwise be the end of the turn, or part of a character.
fn steps<'a>(mut records: impl Iterator<Item = &'a TokenRecord>) -> usize {
    const FIRST_LETTER: u32 = 262;
    let offers_letter = |token: Token| {
        token.alternatives[1].id >= FIRST_LETTER && token.alternatives[1] != token.odds
    };
    records.position(|record| offers_letter(record.token)).unwrap()
}

#[test]
fn a_resumed_reply_branches_before_and_after_a_swap_on_every_memory_kind() {
    for kind in Kind::ALL {
        let home = TempDir::new().unwrap();
        let home = home.path();
        let open = |more: &[&str]| {
            let flags = [&["--session", "lab", "--temp", "0", "--ignore-eos"], more].concat();
            start(command(home, &fixture(kind), &flags))
        };
        // One character a token, so that a key moves by one token.
        let mut nkeep = open(&["-n", "560", "--grammar", "root ::= [!-~]*"]);
        let long = next_reply(&mut nkeep, home, "Hello\r");
        assert!(long.reply.as_ref().unwrap().cut.is_some(), "{kind:?} never swapped");
        nkeep.send("/quit\r");
        nkeep.wait_for_exit();

        let mut nkeep = open(&["-n", "6"]);
        let keys = END.to_owned() + &LEFT.repeat(steps(long.tokens().iter().rev()));
        let (index, late) = take_second(&mut nkeep, home, &long, &keys);
        assert!(index > 512, "{kind:?}");

        // Before the swap the window is what it was, so the model must give the same odds.
        let keys = HOME.to_owned() + &RIGHT.repeat(2 + steps(long.tokens()[2..].iter()));
        let (index, early) = take_second(&mut nkeep, home, &late, &keys);
        let then = long.tokens()[index].token.alternatives[1].p;
        let now = early.tokens()[index].token.odds.p;
        assert!(index > 0 && (now / then).ln().abs() < 2.0 * tolerance(), "{kind:?}: {then} {now}");

        let typed = next_reply(&mut nkeep, home, "/inspect\r\rmine\r");
        let shared = long.tokens()[index].range().start;
        assert_eq!(typed.text[..shared], long.text[..shared]);
        assert!(typed.text[shared..].trim_start().starts_with("mine"), "{kind:?}");
        nkeep.wait_for("‹ 4/4 ›");
    }
}

#[test]
fn a_paused_reply_steps_and_its_bars_follow_a_slider() {
    let (mut nkeep, home) = on_fixture(&["--ignore-eos", "-n", "40", "--min-p", "0"]);
    nkeep.resize(80, 24);
    nkeep.send("/pause\rHello\r\t");
    nkeep.wait_for("model sampled");
    nkeep.wait_for("Paused");
    assert!(!nkeep.text().contains("✗ temperature"));

    // A click on the left end of the first slider, as terminals report it.
    nkeep.send("\x1b[<0;71;4M\x1b[<0;71;4m");
    nkeep.wait_for("✗ temperature");
    nkeep.wait_for("100% ━");

    nkeep.send("nnn");
    let written = || stored(home.path()).get(1).map_or(0, |reply| reply.tokens().len());
    nkeep.wait_until("three tokens", |_| written() == 3);
    nkeep.wait_for("Paused");
    nkeep.send(" ");
    wait_for_reply(&mut nkeep, home.path(), 2);
    assert_eq!(written(), 40);
}

#[test]
fn a_comparison_runs_to_its_end_and_one_reply_is_kept() {
    let (mut nkeep, home) = on_fixture(&["--ignore-eos", "-n", "9"]);
    next_reply(&mut nkeep, home.path(), "Hello\r");
    nkeep.send("/compare precise creative\r");
    nkeep.wait_until("both replies", |nkeep| {
        nkeep.text().matches("cut off · 9 tokens").count() == 2
    });
    nkeep.send(&format!("{ESC}/compare\r1"));
    nkeep.wait_for("‹ 2/3 ›");
    let kept = || stored(home.path()).pop().and_then(|reply| reply.reply?.preset);
    nkeep.wait_until("it stored", |_| kept().as_deref() == Some("precise"));
}
