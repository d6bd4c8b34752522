//! However the app is told to end, and whatever it is doing, it ends and the reply is saved.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use nkeep::app::{App, EventSink};
use nkeep::engine::{Command, Engine, Event, Steer, TurnEvent};
use tempfile::TempDir;

use super::{part_to_play, rerun};
use crate::support::binary::Home;
use crate::support::pty::Pty;
use crate::support::scripted::{accepted, launch, model_info, token};
use crate::support::{Kind, fixture};
use crate::tui::terminal::{ENDLESS, command, mid_reply, on_fixture, start, stored};

type Way = (&'static str, fn(&mut Pty));

const SIGTERM: Way = ("SIGTERM", |nkeep| nkeep.signal(libc::SIGTERM));
const CTRL_Q: Way = ("Ctrl+Q", |nkeep| nkeep.send("\x11"));
/// It closes an overlay, stops the reply and clears the draft before it quits.
const CTRL_C: Way = ("Ctrl+C", |nkeep| nkeep.send("\x03\x03\x03\x03"));
const WAYS: [Way; 3] = [SIGTERM, CTRL_Q, CTRL_C];

#[track_caller]
fn assert_ends(nkeep: &mut Pty, home: &Path, (name, way): Way) {
    way(nkeep);
    nkeep.wait_for_exit();
    assert!(nkeep.is_restored(), "{name}");
    assert!(!stored(home)[1].tokens().is_empty(), "{name}");
}

#[test]
fn from_every_pane_and_overlay() {
    let views = [
        ("/tune", "Left and Right move it"),
        ("/select", "change version"),
        ("/sessions", "is warm"),
        ("/inspect", "Alternatives"),
        ("/help", "Keys and commands"),
        ("/open", "rename"),
        ("/find", "Text in this conversation"),
        ("/context", "What the model sees"),
        ("/model", "Choose a model"),
        ("/system-edit", "System prompt"),
        ("/delete-session", "Delete this session?"),
        ("/pause", "Paused"),
        ("A queued message", "Queued:"),
    ];
    for (typed, shown) in views {
        for way in WAYS {
            let (mut nkeep, home) = mid_reply();
            nkeep.wait_until("some text", |_| {
                stored(home.path()).get(1).is_some_and(|m| !m.text.is_empty())
            });
            nkeep.send(&format!("{typed}\r"));
            nkeep.wait_for(shown);
            assert_ends(&mut nkeep, home.path(), way);
        }
    }
}

#[test]
fn while_an_editor_has_the_terminal() {
    let home = TempDir::new().unwrap();
    let mut command = command(home.path(), &fixture(Kind::ALL[0]), &ENDLESS);
    command.env("EDITOR", r#"f() { echo saved > "$1"; echo editing; read -r line; }; f"#);
    let mut nkeep = start(command);
    nkeep.send("Hello\r");
    nkeep.wait_for("first token");
    nkeep.send("\x07");
    nkeep.wait_for("editing");
    assert_ends(&mut nkeep, home.path(), SIGTERM);
    start(crate::support::pty::command(super::NKEEP, home.path(), &["--continue"]))
        .wait_for("│ saved");
}

#[test]
fn when_the_terminal_has_stopped_reading() {
    for (name, way) in WAYS {
        let (mut nkeep, home) = mid_reply();
        nkeep.stop_output();
        let length = || stored(home.path()).get(1).map_or(0, |reply| reply.tokens().len());
        let before = length();
        nkeep.wait_unread_until("more of the reply saved", |_| length() > before);
        way(&mut nkeep);
        nkeep.wait_unread_until("the program end", Pty::has_exited);
        assert!(stored(home.path())[1].reply.as_ref().unwrap().stop.is_some(), "{name}");
    }
}

#[test]
fn during_a_grammar_that_gets_slower_with_each_token() {
    let grammar = "root ::= a\na ::= \"(\" a \")\" | \"(\" a \"]\"";
    for way in WAYS {
        let (mut nkeep, home) = on_fixture(&["-n", "-1", "--grammar", grammar]);
        nkeep.send("Hello\r");
        nkeep.wait_for(&"(".repeat(12));
        assert_ends(&mut nkeep, home.path(), way);
    }
}

/// Writes as fast as it is read, or, with a fault, a few words and then its last event.
struct Flooding {
    sink: Arc<EventSink>,
    stopped: Arc<AtomicBool>,
    fault: bool,
}

impl Engine for Flooding {
    fn send(&self, command: Command) {
        let stopped = self.stopped.clone();
        stopped.fetch_or(matches!(command, Command::Steer(_, Steer::Stop)), Ordering::SeqCst);
        let (Command::Generate(turn), sink, fault) = (command, self.sink.clone(), self.fault)
        else {
            return;
        };
        std::thread::spawn(move || {
            sink(Event::Turn(turn.id, accepted()));
            for number in (0u64..).take_while(|&number| !fault || number < 3) {
                if stopped.load(Ordering::SeqCst) {
                    return;
                }
                // Numbered, so that it is not taken for a loop.
                let mut event = token("word ");
                if let TurnEvent::Token { token, .. } = &mut event {
                    token.odds.id = number as u32;
                }
                sink(Event::Turn(turn.id, event));
            }
            sink(Event::Crashed("a planted fault".into()));
        });
    }
}

fn play_flooding(fault: bool) {
    let started = App::start(launch(Path::new(".")), |_, sink| {
        sink(Event::Loaded(model_info(Default::default())));
        Box::new(Flooding { sink: sink.into(), stopped: Arc::default(), fault })
    });
    let (app, events) = started.expect("a start");
    nkeep::tui::run(app, events).expect("no fault");
}

#[test]
fn during_a_flood_of_tokens() {
    if part_to_play().is_some() {
        return play_flooding(false);
    }
    for way in WAYS {
        let home = Home::new();
        let mut nkeep = rerun(home.path(), "flood");
        nkeep.wait_for("tok/s");
        nkeep.send("Hello\r");
        nkeep.wait_for("word word");
        assert_ends(&mut nkeep, home.path(), way);
    }
}

#[test]
fn by_itself_when_the_engine_has_crashed() {
    if part_to_play().is_some() {
        return play_flooding(true);
    }
    let home = Home::new();
    let mut nkeep = rerun(home.path(), "crash");
    nkeep.wait_for("tok/s");
    nkeep.send("Hello\r");
    assert!(!nkeep.wait_for_exit().success());
    assert!(nkeep.is_restored() && nkeep.text().contains("a planted fault"), "{}", nkeep.text());
    assert_eq!(stored(home.path())[1].text, "word word word ");
}
