//! Thumbnails on each kind of terminal, and a chat about an image.

use std::path::Path;
use std::time::Duration;

use image::{Rgb, RgbImage};
use nkeep::chat::{Content, Image, Message, Part, Role};
use nkeep::config::Paths;
use nkeep::logging;
use nkeep::store::{Session, Store};
use portable_pty::CommandBuilder;

use super::terminal::{command, start, stored, wait_for_reply};
use crate::support::binary::Home;
use crate::support::pty::{self, ESC, Pty};
use crate::support::{Kind, fixture, vision_model};

const QUESTION: &str = "\x1b[16t\x1b[c";
const SIXEL: &str = "\x1bP";
const KITTY: &str = "\u{10EEEE}";
const PAGE_UP: &str = "\x1b[5~";

/// A red disc on white.
fn png() -> Vec<u8> {
    let image = RgbImage::from_fn(256, 256, |x, y| {
        let is_inside = x.abs_diff(128).pow(2) + y.abs_diff(128).pow(2) < 100 * 100;
        Rgb(if is_inside { [220, 0, 0] } else { [255; 3] })
    });
    let mut file = std::io::Cursor::new(Vec::new());
    image.write_to(&mut file, image::ImageFormat::Png).unwrap();
    file.into_inner()
}

/// Stores the session `disc`, a long chat that ends with an image.
pub fn store_a_chat(home: &Path) {
    let image = Image::new("disc.png", "image/png", png());
    let mut session = Session::new(Some("disc".into()));
    for (role, content) in [
        (Role::User, "The start".into()),
        (Role::Assistant, "Earlier.\n\n".repeat(60).into()),
        (Role::User, Content::from_iter([Part::Image(&image)])),
        (Role::Assistant, "The end".into()),
    ] {
        session.tree.add(Message::new(session.tree.leaf(), role, content));
    }
    let store = Store::open(&Paths::under(home).data, Duration::from_secs(10)).unwrap();
    store.save(&mut session).unwrap();
}

fn showing_an_image(variables: &[(&str, &str)]) -> (Pty, Home) {
    let home = Home::new();
    store_a_chat(home.path());
    let mut command = command(home.path(), &fixture(Kind::Plain), &[]);
    variables.iter().for_each(|(name, value)| command.env(name, value));
    let mut nkeep = start(command);
    assert_eq!(written(&nkeep, QUESTION), 0);
    nkeep.send("/open disc\r");
    (nkeep, home)
}

fn written(nkeep: &Pty, text: &str) -> usize {
    String::from_utf8_lossy(nkeep.output()).matches(text).count()
}

#[test]
fn a_silent_terminal_gets_half_blocks_and_loses_no_key_to_the_question() {
    let (mut nkeep, _home) = showing_an_image(&[]);
    nkeep.wait_until("the question", |nkeep| written(nkeep, QUESTION) > 0);
    nkeep.paste("pasted at once");
    nkeep.send("\x1b[D!");
    nkeep.wait_for("pasted at onc!e");
    nkeep.wait_until("the thumbnail", |nkeep| nkeep.text().matches(&"▀".repeat(24)).count() == 12);
    nkeep.send(PAGE_UP);
    nkeep.wait_for_no("▀");
}

/// Whether a terminal that gives `answer` to `question` is sent `drawn`. It has several tries, since
/// nkeep does not wait long for an answer.
fn gets(variables: &[(&str, &str)], question: &str, answer: &str, drawn: &str) -> bool {
    (0..10).any(|_| {
        let ((mut nkeep, _home), mut answered) = (showing_an_image(variables), 0);
        nkeep.wait_until("the thumbnail", |nkeep| {
            while answered < written(nkeep, question) {
                nkeep.send(answer);
                answered += 1;
            }
            [SIXEL, KITTY, "▀"].iter().any(|any| written(nkeep, any) > 0)
        });
        assert!(!nkeep.text().contains("62;"));
        answered == 2 && written(&nkeep, drawn) > 0
    })
}

#[test]
fn a_terminal_that_says_so_gets_sixels() {
    assert!(gets(&[], QUESTION, "\x1b[6;20;10t\x1b[?62;4c", ";240;240"));
}

#[test]
fn a_kitty_that_is_too_old_for_placeholders_gets_half_blocks() {
    let (kitty, question) = ([("TERM", "xterm-kitty")], "U=1;AAAA\x1b\\\x1b[c");
    assert!(gets(&kitty, question, "\x1b[?62;c", "▀"));
    assert!(gets(&kitty, question, "\x1b_Gi=31;OK\x1b\\\x1b[?62;c", KITTY));
}

#[test]
fn a_graphic_gives_way_to_half_blocks_under_an_overlay_and_comes_back() {
    for (variable, graphic) in
        [(("TERM", "xterm-kitty"), KITTY), (("TERM_PROGRAM", "iTerm.app"), "width=24;height=12")]
    {
        let (mut nkeep, _home) = showing_an_image(&[variable]);
        nkeep.wait_until("the graphic", |nkeep| written(nkeep, graphic) > 0);
        assert!(!nkeep.text().contains('▀'));
        nkeep.send("\x10");
        nkeep.wait_for("▀");
        assert!(!nkeep.text().contains(graphic));
        let before = written(&nkeep, graphic);
        nkeep.send(ESC);
        nkeep.wait_until("the graphic again", |nkeep| written(nkeep, graphic) > before);
        nkeep.send("/top\r");
        nkeep.wait_until("the start", |nkeep| nkeep.text().contains("▎ The start"));
        assert!(!nkeep.text().contains(graphic) && !nkeep.text().contains('▀'));
        assert_eq!(written(&nkeep, QUESTION), 0);
    }
}

#[test]
fn smolvlm_answers_about_an_image_and_again_after_a_restart_without_encoding_it() {
    let home = Home::new();
    home.write("shape.png", png());
    let command = || -> CommandBuilder {
        // Without a limit, SmolVLM scales any square image up to 17 tiles.
        let flags = ["--continue", "--temp", "0", "-n", "24", "--image-max-tokens", "64", "-m"];
        let mut command = pty::command(env!("CARGO_BIN_EXE_nkeep"), home.path(), &flags);
        command.arg(vision_model());
        command.env("NKEEP_LOG", "debug");
        command
    };
    let answer = |index: usize| stored(home.path())[index].text.to_lowercase();
    let mut nkeep = start(command());
    nkeep.send("@shape.png ");
    nkeep.wait_for("Encoding the image");
    nkeep.send("What colour is the object?\r");
    wait_for_reply(&mut nkeep, home.path(), 2);
    assert!(answer(1).contains("red"), "{}", answer(1));
    nkeep.wait_for("▀▀▀▀");
    nkeep.send("\x11");
    assert!(nkeep.wait_for_exit().success());
    let log = logging::path(&Paths::under(home.path()).cache);
    let encoded = || std::fs::read_to_string(&log).unwrap().matches("encoded a piece").count();
    let pieces = encoded();
    assert!(pieces > 0);

    let mut nkeep = start(command());
    nkeep.send("What shape is the object?\r");
    wait_for_reply(&mut nkeep, home.path(), 4);
    assert!(answer(3).contains("circle"), "{}", answer(3));
    assert_eq!(encoded(), pieces);
}
