//! The real binary in a pseudo-terminal.

use std::path::Path;

use nkeep::chat::{Message, Role, StopReason};
use nkeep::config::Paths;
use nkeep::sampling::Param;
use nkeep::store::Store;
use portable_pty::CommandBuilder;
use tempfile::TempDir;

use crate::support::pty::{self, ESC, Pty};
use crate::support::{Kind, fixture, real_model};

const NKEEP: &str = env!("CARGO_BIN_EXE_nkeep");
/// A reply that only the test ends, in characters whose width every terminal agrees on.
pub const ENDLESS: [&str; 5] = ["--ignore-eos", "-n", "-1", "--grammar", "root ::= [ -~]*"];

pub fn command(home: &Path, model: &Path, flags: &[&str]) -> CommandBuilder {
    let mut command = pty::command(NKEEP, home, flags);
    command.args(["-t", "1", "-c", "512", "-m"]);
    command.arg(model);
    command
}

pub fn start(command: CommandBuilder) -> Pty {
    let mut nkeep = Pty::spawn(command, 100, 40);
    nkeep.wait_for("tok/s");
    nkeep
}

pub fn on_fixture(flags: &[&str]) -> (Pty, TempDir) {
    let home = TempDir::new().expect("a folder");
    (start(command(home.path(), &fixture(Kind::ALL[0]), flags)), home)
}

pub fn mid_reply() -> (Pty, TempDir) {
    let (mut nkeep, home) = on_fixture(&ENDLESS);
    nkeep.send("Hello\r");
    nkeep.wait_for("first token");
    (nkeep, home)
}

/// The branch of the latest session.
pub fn stored(home: &Path) -> Vec<Message> {
    let store = Store::open(&Paths::under(home).data, std::time::Duration::from_secs(10));
    let store = &mut store.expect("a store");
    let latest = store.latest().expect("a list").map(|id| store.load(id).expect("a session"));
    latest
        .iter()
        .flat_map(|session| session.tree.branch())
        .map(|message| Message::clone(message))
        .collect()
}

pub fn wait_for_reply(nkeep: &mut Pty, home: &Path, messages: usize) {
    nkeep.wait_until("the reply end", |_| {
        let branch = stored(home);
        branch.len() == messages
            && branch[messages - 1].reply.as_ref().is_some_and(|reply| reply.stop.is_some())
    });
    nkeep.wait_for_no("Esc stop");
}

#[test]
fn a_real_chat_is_tuned_mid_reply_and_resumed() {
    let home = TempDir::new().unwrap();
    let home = home.path();
    let mut nkeep = start(command(home, &real_model(), &["--temp", "0"]));
    nkeep.send("My name is Ada. What is the capital of France? Answer briefly.\r");
    wait_for_reply(&mut nkeep, home, 2);
    nkeep.wait_for("Paris");

    nkeep.send("/endless on\rTell me a story.\r");
    nkeep.wait_until("the story begin", |_| {
        stored(home).get(3).is_some_and(|reply| reply.tokens().len() > 3)
    });
    nkeep.send("/set temp 0.3\r");
    nkeep.wait_for("temperature 0.00 → 0.30");
    nkeep.send(ESC);
    nkeep.wait_for("Stopped");
    nkeep.send("/quit\r");
    assert!(nkeep.wait_for_exit().success() && nkeep.is_restored());

    let story = stored(home).remove(3);
    let reply = story.reply.as_ref().unwrap();
    assert_eq!(reply.stop, Some(StopReason::Cancel));
    assert_eq!(reply.changes[0].settings.get(Param::Temperature), 0.3);
    assert!(reply.changes[0].offset > 0);

    // Neither the model nor the temperature is named again.
    let mut nkeep = start(pty::command(NKEEP, home, &["--continue", "-t", "1", "-n", "16"]));
    nkeep.wait_for("Stopped");
    nkeep.send("\t");
    nkeep.wait_for(" 0.30 ━");
    nkeep.send("\tWhich country did I ask about?\r");
    wait_for_reply(&mut nkeep, home, 6);
    let branch = stored(home);
    assert_eq!(branch[3], story);
    let last = branch[5].reply.as_ref().unwrap();
    assert_eq!(last.settings.get(Param::Temperature), 0.3);
    assert!(!last.tokens.is_empty());
}

#[test]
fn a_paste_is_one_message_and_its_escapes_stay_text() {
    let (mut nkeep, home) = on_fixture(&["-n", "2"]);
    nkeep.paste("one\rtwo\r\n\x1b]0;title\x07three\n");
    nkeep.wait_for("three");
    assert!(stored(home.path()).is_empty());
    nkeep.send("\r");
    wait_for_reply(&mut nkeep, home.path(), 2);
    let sent = stored(home.path()).remove(0);
    assert_eq!((sent.role, sent.text.as_str()), (Role::User, "one\ntwo\n\x1b]0;title\x07three\n"));
    assert!(!nkeep.output().windows(2).any(|bytes| bytes == b"\x1b]"));

    nkeep.paste(&"0123456789abcde\n".repeat(65_536));
    nkeep.wait_for("[Paste 1: 65,536 lines]");
}

#[test]
fn it_follows_a_resize_mid_reply() {
    let (mut nkeep, _home) = mid_reply();
    for (columns, rows) in [(1, 1), (0, 0), (200, 50), (60, 10)] {
        nkeep.resize(columns, rows);
        nkeep.pump();
    }
    let top_of_composer = format!("╭{}╮", "─".repeat(58));
    nkeep.wait_until("the new size", |nkeep| nkeep.text().lines().nth(6) == Some(&top_of_composer));
}

#[test]
fn the_terminal_is_restored_after_a_signal() {
    for signal in [libc::SIGTERM, libc::SIGINT, libc::SIGABRT, libc::SIGSEGV, libc::SIGBUS] {
        let (mut nkeep, home) = mid_reply();
        assert!(!nkeep.is_restored());
        nkeep.signal(signal);
        assert!(!nkeep.wait_for_exit().success());
        assert!(nkeep.is_restored(), "signal {signal}");
        assert_eq!(stored(home.path())[0].text, "Hello");
    }
}

#[test]
fn closing_the_terminal_saves_the_reply_and_ends_the_process() {
    let (mut nkeep, home) = mid_reply();
    nkeep.send("unsent");
    nkeep.wait_for("│ unsent");
    nkeep.hang_up();
    nkeep.wait_for_exit();
    assert!(!stored(home.path())[1].tokens().is_empty());
    start(pty::command(NKEEP, home.path(), &["--continue", "-t", "1"])).wait_for("│ unsent");
}

#[test]
fn ctrl_z_gives_the_terminal_back_until_the_job_resumes() {
    let (mut nkeep, _home) = on_fixture(&[]);
    nkeep.send("before\x1a");
    nkeep.wait_until("the shell's screen", Pty::is_restored);
    // The signal is repeated, since one that comes before the process has stopped is lost.
    nkeep.wait_until("the app's screen", |nkeep| {
        nkeep.signal(libc::SIGCONT);
        nkeep.text().contains("│ before")
    });
    nkeep.send(" and after");
    nkeep.wait_for("│ before and after");
}

#[test]
fn the_editor_gets_the_draft_and_the_keys() {
    let home = TempDir::new().unwrap();
    let mut command = command(home.path(), &fixture(Kind::ALL[0]), &[]);
    command.env("EDITOR", r#"f() { echo editing; read -r line; echo " $line" >> "$1"; }; f"#);
    let mut nkeep = start(command);
    nkeep.send("draft\x07");
    nkeep.wait_for("editing");
    nkeep.send("edited\r");
    nkeep.wait_for("│ draft edited");
}

#[test]
fn a_reply_goes_on_behind_another_session_and_rings_when_it_ends() {
    let (mut nkeep, home) = on_fixture(&["--ignore-eos", "-n", "40"]);
    nkeep.send("/pause\rFirst\r");
    nkeep.wait_for("Paused");
    nkeep.send("/new\rSecond\r");
    nkeep.wait_for("first token");
    nkeep.wait_for_no("Esc stop");
    assert!(!nkeep.output().contains(&7));

    // The terminal reports that its window has lost the focus.
    nkeep.send("\x1b[O/open First\r/pause\r/new\r");
    nkeep.wait_for("The reply in “First” has finished");
    nkeep.wait_until("the bell", |nkeep| nkeep.output().contains(&7));
    nkeep.send("/sessions\r");
    nkeep.wait_for("unread");
    nkeep.send("\x11");
    assert!(nkeep.wait_for_exit().success() && nkeep.is_restored());
    assert_eq!(stored(home.path())[1].tokens().len(), 40);
}

#[test]
fn the_gauge_shows_a_draft_that_does_not_fit() {
    let (mut nkeep, _home) = on_fixture(&["--no-recall"]);
    nkeep.paste(&"word ".repeat(2000));
    nkeep.wait_for("does not fit");
    nkeep.wait_for("━ over 512/512");
    nkeep.send("\x03");
    nkeep.wait_for_no("over 512");
}

#[test]
fn no_color_means_no_colour() {
    let home = TempDir::new().unwrap();
    let mut command = command(home.path(), &fixture(Kind::ALL[0]), &[]);
    command.env("NO_COLOR", "1");
    let nkeep = start(command);
    let cells = (0..40).flat_map(|row| (0..100).map(move |column| (row, column)));
    let mut cells = cells.filter_map(|(row, column)| nkeep.screen().cell(row, column));
    assert!(cells.all(|cell| cell.fgcolor() == vt100::Color::Default));
    assert!(nkeep.screen().cell(0, 1).unwrap().bold());
}

#[test]
fn a_first_run_offers_models_and_comes_back_when_one_cannot_be_fetched() {
    let home = TempDir::new().unwrap();
    let mut nkeep = Pty::spawn(pty::command(NKEEP, home.path(), &["-t", "1"]), 100, 30);
    nkeep.wait_for("Choose a model");
    let second = &nkeep::models::catalogue_for(nkeep::models::Capacity::probe(0))[1].name;
    nkeep.wait_for(second);
    nkeep.send("\x1b[B\r");
    nkeep.wait_for("HF_HUB_OFFLINE");
    nkeep.wait_for(&format!("› {second}"));
    nkeep.paste(&fixture(Kind::ALL[0]).display().to_string());
    nkeep.send("\r");
    nkeep.wait_for("tok/s");
}

#[test]
fn a_burst_of_typing_arrives_whole() {
    let (mut nkeep, _home) = on_fixture(&[]);
    nkeep.send(&format!("{}finish", "word ".repeat(700)));
    nkeep.wait_for("finish");
}
