//! Crashes, and terminals that do not mark pastes.

use std::hint::black_box;
use std::path::Path;

use nkeep::app::App;
use nkeep::engine::{Command, Engine, Event};

use super::{part_to_play, rerun};
use crate::support::binary::Home;
use crate::support::scripted::{launch, model_info};
use crate::tui::terminal::{on_fixture, stored, wait_for_reply};

/// Crashes, in the named way, when it is asked for a reply.
struct Crashing(String);

impl Engine for Crashing {
    fn send(&self, command: Command) {
        match (command, self.0.as_str()) {
            (Command::Generate(_), "here") => panic!("a planted fault"),
            (Command::Generate(_), "elsewhere") => {
                drop(std::thread::spawn(|| panic!("a planted fault")))
            }
            (Command::Generate(_), _) => drop(descend(0)),
            _ => {}
        }
    }
}

fn descend(depth: u64) -> u64 {
    if black_box(depth) == u64::MAX { 0 } else { black_box(descend(depth + 1)) }
}

#[test]
fn a_crash_restores_the_terminal_shows_its_cause_and_keeps_the_message() {
    if let Some(way) = part_to_play() {
        let started = App::start(launch(Path::new(".")), |_, sink| {
            sink(Event::Loaded(model_info(Default::default())));
            Box::new(Crashing(way))
        });
        let (app, events) = started.unwrap();
        nkeep::tui::run(app, events).unwrap();
        return;
    }
    for (way, cause) in
        [("here", "a planted fault"), ("elsewhere", "a planted fault"), ("deep", "Abort")]
    {
        let home = Home::new();
        let mut nkeep = rerun(home.path(), way);
        nkeep.wait_for("tok/s");
        assert!(!nkeep.is_restored());
        nkeep.send("Hello\r");
        let status = nkeep.wait_for_exit();
        // What the shell shows: the panic's message, or the signal of a stack overflow.
        let shown = format!("{} {}", nkeep.text(), status.signal().unwrap_or_default());
        assert!(
            !status.success() && nkeep.is_restored() && shown.contains(cause),
            "{way}: {shown}"
        );
        assert_eq!(stored(home.path())[0].text, "Hello");
    }
}

#[test]
fn an_unmarked_paste_neither_sends_nor_attaches() {
    let (mut nkeep, home) = on_fixture(&["-n", "2"]);
    std::fs::write(home.path().join("notes.txt"), "private").unwrap();
    nkeep.send("See @notes.txt now\r\n\r\tsecond\rthird\r");
    nkeep.wait_for("third");
    assert!(stored(home.path()).is_empty());
    nkeep.send("\r");
    wait_for_reply(&mut nkeep, home.path(), 2);
    assert_eq!(stored(home.path())[0].text, "See @notes.txt now\n\n\tsecond\nthird\n");

    nkeep.send(&"0123456789abcde\r".repeat(2000));
    nkeep.wait_for("[Paste 1: ");
    assert_eq!(stored(home.path()).len(), 2);
}

#[test]
fn lines_and_commands_that_a_script_writes_at_once_are_typed() {
    let (mut nkeep, home) = on_fixture(&["-n", "2"]);
    nkeep.send("/set temp 0.2\rHello\r/save named\r");
    wait_for_reply(&mut nkeep, home.path(), 2);
    nkeep.wait_for("nkeep · named");
    assert_eq!(stored(home.path())[0].text, "Hello");

    nkeep.send(&format!("{}\r", "x".repeat(50_000)));
    wait_for_reply(&mut nkeep, home.path(), 4);
    assert_eq!(stored(home.path())[2].text.len(), 50_000);
}
