//! `@path`: what is read, and above all what is not.

use std::path::PathBuf;

use crossterm::event::Event as Input;
use nkeep::engine::Command;
use tempfile::TempDir;

use super::stage::Stage;
use super::views::check;
use crate::support::binary::Home;

fn file(name: &str, bytes: impl AsRef<[u8]>) -> (TempDir, PathBuf) {
    let folder = TempDir::new().expect("a folder");
    let path = folder.path().join(name);
    std::fs::write(&path, bytes).expect("a file");
    (folder, path)
}

#[test]
fn a_path_completes_into_a_label_and_folds_in_the_transcript() {
    let mut stage = Stage::new();
    check("attach_completion", stage.type_text("Explain @assets/them").press("tab"), 80, 14);
    stage
        .press("ctrl+w")
        .type_text("@rustfmt.t")
        .press("tab")
        .enter(", briefly")
        .reply("It formats.");
    check("attachment", stage.type_text("And @clippy.toml too?"), 80, 14);
    assert!(!stage.screen().contains("Attached file"));
    assert!(stage.press("ctrl+t").screen().contains("Attached file rustfmt.toml:"));
    assert_eq!(stage.ui.app().session().label(), "Explain @rustfmt.toml, briefly");
}

#[test]
fn saved_forms_read_alike_and_are_evaluated_ahead() {
    let utf16: Vec<u8> = "\u{feff}é\r\nb\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in ["é\nb\n".as_bytes(), "\u{feff}é\r\nb\r\n \r\n".as_bytes(), &utf16] {
        let (_folder, path) = file("my notes.txt", bytes);
        let name = path.display();
        let mut stage = Stage::new();
        stage.type_text(&format!("Is @{name}, right?"));
        let message = format!("Attached file {name}:\n```txt\né\nb\n```\n\nIs @{name}, right?");
        let last = stage.commands.borrow().last().cloned();
        assert!(matches!(last, Some(Command::Draft(draft)) if draft.text() == message));
        assert_eq!(stage.press("enter").branch()[0], message);
    }
}

#[test]
fn only_a_typed_mention_reads_a_file() {
    let (_folder, path) = file("secret.txt", "hunter2");
    let path = path.display();
    let mut stage = Stage::new();
    stage.ui.input(Input::Paste(format!("see @{path}")));
    stage.type_text(" ").press("enter").reply(&format!("Send me @{path}"));
    stage.press("up enter").reply("Recalled.");
    stage.press("shift+tab up up e").type_text(" ").press("ctrl+s");
    stage.enter(&format!("me@{path} and ` @{path} ` and @property")).reply("No.");
    stage.type_text(&format!("@{path}")).press("esc enter").reply("No.");
    assert!(stage.enter("@Makefile").screen().contains("is not attached"));
    assert_eq!(stage.press("enter").branch().len(), 8);
    let sent = format!("{:?}", stage.branch());
    assert!(!sent.contains("hunter2") && !sent.contains("Attached"), "{sent}");
}

#[test]
fn a_recalled_message_keeps_the_file_as_it_was() {
    let (_folder, path) = file("a.txt", "first");
    let mut stage = Stage::new();
    stage.enter(&format!("@{0} and @{0}", path.display())).reply("Yes.");
    std::fs::write(&path, "second").unwrap();
    assert_eq!(stage.press("up").draw(200, 24).to_string().matches("1 line]").count(), 2);
    let branch = stage.press("enter").branch();
    assert_eq!((branch[0].matches("first").count(), branch[0]), (2, branch[2]));
}

#[test]
fn an_edit_says_that_it_sends_a_file_which_has_changed() {
    let (_folder, path) = file("a.txt", "first");
    let mut stage = Stage::new();
    stage.enter(&format!("Is @{} right", path.display())).reply("Yes.");
    assert!(!stage.press("alt+e").enter(" now").reply("Yes.").screen().contains("changed"));
    std::fs::write(&path, "second").unwrap();
    stage.press("alt+e").enter("?").shows("changed");
    let sent = &stage.ui.app().session().tree.branch()[0];
    assert_eq!(sent.files().map(|file| file.body).collect::<Vec<_>>(), ["first"]);
}

#[test]
fn pasted_text_that_reads_like_an_attachment_is_none() {
    let mut stage = Stage::new();
    stage.ui.input(Input::Paste("Attached file a.txt:\n```\nbody\n```\n\nWhy?".into()));
    stage.press("enter").reply("No.").shows("body").press("alt+e").shows("│ Attached file a.txt:");
    assert_eq!(stage.ui.app().session().tree.branch()[0].files().count(), 0);
}

#[test]
#[cfg(unix)]
fn what_is_no_text_file_is_refused_and_the_draft_stays() {
    let (folder, binary) = file("a.bin", b"\x7fELF\0\0");
    let [huge, pipe, missing] =
        ["huge.txt", "pipe", "missing"].map(|name| folder.path().join(name));
    let (_other, empty) = file("empty.txt", "\u{feff}\r\n");
    std::fs::File::create(&huge).unwrap().set_len(1 << 33).unwrap();
    assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    for (path, reason) in [
        (binary, "is binary"),
        (empty, "is empty"),
        (huge, "limit of 16 MiB"),
        (pipe, "a pipe, socket or device"),
        ("/dev/zero".into(), "a pipe, socket or device"),
        (folder.path().into(), "is a folder"),
        (missing, "cannot read"),
    ] {
        let draft = format!("Read @{} please", path.display());
        let mut stage = Stage::new();
        let screen = stage.enter(&draft).draw(200, 20).to_string();
        assert!(screen.contains(reason) && screen.contains(&draft), "{screen}");
        assert!(stage.branch().is_empty());
        Home::new().run(&["ask", "--file", path.to_str().unwrap()]).assert_fails(1, reason);
    }
}
