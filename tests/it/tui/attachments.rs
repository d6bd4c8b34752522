//! `@path`: what is read, and above all what is not.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use crossterm::event::Event as Input;
use image::ImageFormat::Png;
use nkeep::chat::Part;
use nkeep::config::Config;
use nkeep::engine::{Command, Event};
use tempfile::TempDir;

use super::stage::Stage;
use super::views::check;
use crate::attach::samples::picture;
use crate::attach::web::Site;
use crate::support::binary::{Home, wait_until};
use crate::support::scripted::model_info;

fn file(name: &str, bytes: impl AsRef<[u8]>) -> (TempDir, PathBuf) {
    let folder = TempDir::new().expect("a folder");
    let path = folder.path().join(name);
    std::fs::write(&path, bytes).expect("a file");
    (folder, path)
}

impl Stage {
    /// Lets reads and searches in the background go on until the screen has `text`.
    #[track_caller]
    fn ticks_until(&mut self, text: &str) -> &mut Self {
        wait_until(|| {
            self.ui.tick(Instant::now());
            self.draw(200, 24).to_string().contains(text)
        });
        self
    }

    fn seeing() -> Self {
        let (mut stage, mut model) =
            (Self::loading(Config::default().ui), model_info(Default::default()));
        Arc::get_mut(&mut model).expect("one owner").sees = true;
        stage.event(Event::Loaded(model));
        stage
    }

    fn paste_in(&mut self, text: &str) -> &mut Self {
        self.ui.input(Input::Paste(text.into()));
        self
    }

    fn draft_images(&self) -> usize {
        self.ui.app().draft_content().parts().filter(|part| matches!(part, Part::Image(_))).count()
    }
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
        (huge, "limit of 32 MiB"),
        (pipe, "a pipe, socket or device"),
        ("/dev/zero".into(), "a pipe, socket or device"),
        (missing, "cannot read"),
    ] {
        let draft = format!("Read @{} please", path.display());
        let mut stage = Stage::new();
        let screen = stage.enter(&draft).ticks_until("✗").draw(200, 20).to_string();
        assert!(screen.contains(reason) && screen.contains(&draft), "{screen}");
        assert!(stage.branch().is_empty());
        Home::new().run(&["ask", "--file", path.to_str().unwrap()]).assert_fails(1, reason);
    }
}

#[test]
fn letters_of_a_name_find_it_anywhere_in_the_working_folder() {
    let mut stage = Stage::new();
    stage.type_text("@attach").ticks_until("src/app/attachment.rs");
    stage.press("ctrl+w").type_text("@tuiwriterfinder").ticks_until("finder.rs");
    stage.press("tab").shows("[@src/tui/writer/finder.rs · ");
}

#[test]
fn a_folder_is_one_label_also_when_it_comes_back() {
    let home = Home::new();
    ["a.txt", "b.txt", ".env"].iter().for_each(|name| home.write(name, name));
    let (root, mut stage) = (home.path().display(), Stage::new());
    stage.type_text(&format!("Is @{root} like @{root}/*.txt or @{root}/a.txt:1 here?"));
    stage.ticks_until(".env (hidden)").ticks_until("*.txt · 2 files]");
    let labels =
        format!("Is [@{root}/ · 2 files] like [@{root}/*.txt · 2 files] or [@{root}/a.txt:1");
    stage.ticks_until(&labels).enter("!").reply("Yes.");
    let screen = stage.press("alt+e").draw(200, 24).to_string();
    assert!(screen.contains(&labels), "{screen}");
    let sent = stage.branch()[0].to_owned();
    assert!(sent.ends_with("a.txt:1 here?!") && sent.matches("Attached file").count() == 5);
    assert_eq!(stage.press("enter").branch()[0], sent);
}

#[test]
#[cfg(unix)]
fn a_dropped_file_is_attached_however_the_terminal_spells_it() {
    let (folder, path) = file("it's (1).png", picture(Png));
    let (root, path) = (folder.path().display(), path.display());
    for (spelling, images) in [
        (format!("{path}"), 1),
        (format!("\"{path}\""), 1),
        (format!("'{root}/it'\\''s (1).png' "), 1),
        (format!("{root}/it\\'s\\ \\(1\\).png ").repeat(2), 2),
        (format!("file://{root}/it's%20(1).png\r\n"), 1),
        (format!("see {path}"), 0),
    ] {
        let mut stage = Stage::seeing();
        assert_eq!(
            stage.type_text("What?").paste_in(&spelling).draft_images(),
            images,
            "{spelling}"
        );
    }
}

#[test]
fn a_bare_path_of_a_text_file_is_attached_only_after_an_at() {
    let (_folder, path) = file("key.txt", "hunter2");
    let path = path.to_str().unwrap();
    let drafted = |typed: &str, pasted: &str| {
        Stage::new().type_text(typed).paste_in(pasted).ui.app().draft().contains("hunter2")
    };
    let quoted = format!("'{path}' ");
    assert!(drafted("@", path) && drafted("", &quoted));
    assert!(!drafted("", path) && !drafted("/import ", &quoted) && !drafted("`", &quoted));
}

#[test]
fn an_image_stays_in_the_draft_through_undo_and_the_queue() {
    let (_folder, path) = file("a.png", picture(Png));
    let mut stage = Stage::seeing();
    stage.enter("Hi").accept().type_text(&format!("@{} ", path.display())).shows("· image]");
    assert_eq!(stage.press("ctrl+u").draft_images(), 0);
    assert_eq!(stage.press("alt+z").draft_images(), 1);
    assert_eq!(stage.press("enter").draft_images(), 0);
    assert_eq!(stage.press("up").shows("· image]").draft_images(), 1);
}

#[test]
fn a_model_that_cannot_see_says_so_and_the_draft_stays() {
    let (_folder, path) = file("a.png", picture(Png));
    let mut stage = Stage::new();
    stage.type_text(&format!("@{} ", path.display())).shows("cannot see");
    stage.enter("What is it?").shows("cannot see").shows("· image] What is it?");
    assert!(stage.branch().is_empty());
}

#[test]
fn only_a_typed_address_is_fetched_and_enter_waits_for_it() {
    let (site, mut stage) = (Site::start(), Stage::new());
    let url = &site.url;
    stage.paste_in(&format!("@{url}/pasted")).enter(&format!(" {url}/bare "));
    stage.reply(&format!("Open @{url}/written ")).press("up enter").reply("No.");
    assert_eq!(stage.enter(&format!("Read @{url}/notes.")).shows("then sending").branch().len(), 4);
    assert!(stage.ticks_until("▸ http").branch()[4].contains("quinces"));
    assert_eq!(site.requests(), ["/notes"]);
}

#[test]
fn typing_goes_on_during_a_read_and_esc_stops_it() {
    let (site, mut stage) = (Site::start(), Stage::new());
    let url = &site.url;
    stage.type_text(&format!("@{url}/notes @{url}/slow and")).press("home").type_text("See ");
    stage.ticks_until("1 line]").type_text("both ").press("enter").shows("Esc stop reading");
    assert!(stage.press("esc").shows("Stopped reading").branch().is_empty());
    let sent = stage.press("enter").branch()[0].to_owned();
    assert!(sent.ends_with(&format!("quinces\n```\n\nSee both @{url}/notes @{url}/slow and")));
}

#[test]
#[cfg(unix)]
fn a_long_pdf_is_said_to_be_excerpted_and_can_be_read_whole() {
    use super::terminal::{command, start, stored, wait_for_reply};
    use crate::attach::samples::{pdf, typeset};
    use crate::support::{Kind, fixture};

    let home = Home::new();
    let mut command = command(home.path(), &fixture(Kind::Plain), &["-n", "2"]);
    command.args(["-c", "2048"]);
    let mut nkeep = start(command);
    let page = typeset(&"2024-01-31;1500.00; ".repeat(3));
    std::fs::write(home.path().join("report.pdf"), pdf(&[page.as_str(); 60])).unwrap();
    // As a terminal without bracketed paste sends a drop.
    nkeep.send(&format!("'{}/report.pdf' ", home.path().display()));
    nkeep.wait_for("report.pdf · 60 pages]");
    nkeep.wait_for("will see only the excerpts");
    nkeep.send("/whole Sum it up\r");
    wait_for_reply(&mut nkeep, home.path(), 2);
    let sent = stored(home.path()).remove(0).text;
    assert!(sent.contains("[Page 60]") && sent.ends_with("report.pdf Sum it up"), "{sent}");
}
