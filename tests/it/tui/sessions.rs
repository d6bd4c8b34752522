//! The sidebar, the picker, search, and what can be done to a session.

use std::time::{Duration, Instant};

use crossterm::event::{Event as Input, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use nkeep::engine::Event;

use super::stage::Stage;
use super::views::check;

/// Three sessions, of which the last is open, and the last two are warm.
fn library() -> Stage {
    let mut stage = Stage::new();
    let mut ids = Vec::new();
    let filler = "More.\n\n".repeat(40);
    for (command, question, answer) in [
        (
            "/new Cover letter",
            "Make it shorter",
            &*format!("{filler}Dear Ms. O'Neill,\n\n{filler}"),
        ),
        ("/new", "Why does the borrow checker refuse this?", "The reference outlives its owner."),
        ("/new Trip to Lisbon", "Where should I eat?", "Ask the owner of your hotel, dear guest."),
    ] {
        stage.enter(command);
        // Sessions are ordered by the millisecond.
        std::thread::sleep(Duration::from_millis(2));
        stage.enter(question).reply(answer);
        ids.push(stage.ui.app().session().id.to_string());
    }
    stage.event(Event::Warm(ids.split_off(1)));
    stage
}

fn label(stage: &Stage) -> String {
    stage.ui.app().session().label()
}

#[test]
fn the_sidebar_is_read_after_the_first_frame_and_opens_on_a_click() {
    let mut stage = library();
    assert!(!stage.draw(200, 14).to_string().contains("Cover letter"));
    assert!(stage.ui.next_tick().is_some_and(|due| due <= Instant::now()));
    stage.ui.tick(Instant::now());
    check("sidebar_wide", &mut stage, 200, 14);

    stage.draw(200, 14);
    let kind = MouseEventKind::Down(MouseButton::Left);
    let modifiers = KeyModifiers::NONE;
    stage.ui.input(Input::Mouse(MouseEvent { kind, column: 5, row: 4, modifiers }));
    assert_eq!(label(&stage), "Cover letter");
}

#[test]
fn the_sidebar_unfolds_for_its_keys() {
    let mut stage = library();
    assert!(!stage.screen().contains("Sessions"));
    check("sidebar_focused", stage.press("f2 down"), 80, 14);
    stage.press("enter");
    assert!(label(&stage).starts_with("Why does") && !stage.screen().contains("Sessions"));
}

#[test]
fn the_picker_matches_loosely_and_renames() {
    let mut stage = library();
    check("session_picker", stage.press("ctrl+o"), 80, 14);
    check("rename", stage.type_text("cvlt").press("ctrl+r").type_text(" 2"), 80, 14);
    assert!(stage.press("enter").screen().contains("○ Cover letter 2"));
    assert_eq!(label(stage.press("enter")), "Cover letter 2");
}

#[test]
fn deleting_takes_more_than_enter() {
    let mut stage = library();
    check("delete_session", stage.press("ctrl+o down down ctrl+d"), 80, 14);
    assert!(stage.press("enter").screen().contains("Cover letter"));
    stage.press("ctrl+d down enter esc");
    assert!(stage.screen().contains("Deleted Cover letter"));
    assert!(!stage.press("ctrl+o").screen().contains("○ Cover letter"));
    assert_eq!(label(&stage), "Trip to Lisbon");
}

#[test]
fn a_search_opens_at_the_match() {
    let mut stage = library();
    check("search", stage.enter("/search dear"), 80, 16);
    stage.screen();
    assert!(stage.type_text(" o'neill").press("enter").screen().contains("▶ Dear Ms. O'Neill"));
}

#[test]
fn a_title_completes_and_opens() {
    let mut stage = library();
    stage.type_text("/open borrow").press("tab");
    assert!(stage.screen().contains("/open Why does the borrow checker refuse this?"));
    assert!(label(stage.press("enter")).starts_with("Why does"));
}

#[test]
fn the_draft_and_the_scroll_position_come_back() {
    let mut stage = library();
    stage.enter("/open cover letter").screen();
    stage.type_text("half a thought").press("pageup pageup pageup pageup pageup");
    let left = stage.screen();
    assert!(left.contains("O'Neill"), "{left}");
    assert!(!stage.press("ctrl+o").enter("lisbon").screen().contains("half a thought"));
    let back = stage.press("ctrl+o").enter("cover").screen();
    assert!(back.contains("O'Neill") && back.contains("half a thought"), "{back}");
}

#[test]
fn an_export_is_imported_again_and_never_overwrites() {
    let (mut stage, folder) = (library(), tempfile::tempdir().unwrap());
    let [json, markdown] = ["my trip.JSON", "trip.md"].map(|name| folder.path().join(name));
    stage.enter(&format!("/export {}", markdown.display()));
    assert!(std::fs::read_to_string(markdown).unwrap().starts_with("# Trip to Lisbon"));
    let export = format!("/export {}", json.display());
    assert!(stage.enter(&export).enter(&export).screen().contains("already exists"));

    stage.press("ctrl+c").enter("/delete-session").press("down enter");
    assert!(stage.branch().is_empty());
    stage.enter(&format!("/import {}", json.display()));
    assert_eq!(stage.branch()[0], "Where should I eat?");
}

#[test]
fn find_steps_back_from_the_end_and_leaves_the_draft() {
    let mut stage = library();
    stage.enter("/open cover letter").type_text("draft").screen();
    check("find", stage.press("ctrl+f alt+/").type_text("MORE").press("up"), 80, 14);
    stage.screen();
    assert!(stage.press("ctrl+u").type_text("neill").screen().contains("▶ Dear Ms."));
    assert!(stage.type_text("x").screen().contains("no match"));
    assert!(stage.press("esc").screen().contains("│ draft"));
    assert!(stage.press("ctrl+u ctrl+f").screen().contains("╭─ Find"));
}

#[test]
fn an_edit_that_is_left_for_another_session_comes_back_as_the_draft() {
    let mut stage = Stage::new();
    stage.enter("Hello").reply("Hi").enter("/save first");
    stage.press("alt+e").type_text(" again").press("ctrl+n");
    assert_eq!(stage.ui.app().draft(), "");
    stage.enter("/open first");
    assert_eq!(stage.ui.app().draft(), "Hello again");
}

#[test]
fn part_of_a_title_opens_the_list_at_that_session() {
    let mut stage = library();
    assert_eq!(label(stage.enter("/open Letter").press("enter")), "Cover letter");
    stage.enter("/open zebra").shows("or /open");
}
