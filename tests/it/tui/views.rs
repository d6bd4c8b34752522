//! How each view looks, and that it survives every size.

use nkeep::chat::StopReason;
use nkeep::config::Config;
use nkeep::engine::{Event, TurnEvent};

use super::stage::Stage;

const ANSWER: &str = "Start in **Alfama**, where the streets are too narrow for cars:\n\n\
    1. Coffee at a *miradouro*\n2. Grilled sardines\n\n```sh\necho \"tram 28\"\n```\n\nThen walk down to the river.";

pub fn chat() -> Stage {
    let mut stage = Stage::new();
    stage.enter("Where should I eat on day two?").reply(ANSWER);
    stage
}

/// Checks the snapshot, and then draws the view at every small size and a few large ones.
pub fn check(name: &str, stage: &mut Stage, columns: u16, rows: u16) {
    insta::assert_snapshot!(name, stage.draw(columns, rows));
    for columns in (0..14).chain([20, 37, 38, 39, 40, 41, 42, 43, 110, 300]) {
        for rows in (0..11).chain([20, 70]) {
            stage.draw(columns, rows);
        }
    }
}

#[test]
fn empty_session() {
    let mut stage = Stage::loading(Config::default().ui);
    check("empty_session", stage.event(Event::Loading(0.4)), 80, 24);
}

#[test]
fn wide_chat() {
    check("wide_chat", chat().type_text("And for dinner?"), 140, 30);
}

#[test]
fn side_panes_appear_by_themselves_only_where_the_text_keeps_its_room() {
    let mut stage = Stage::new();
    stage.enter(&"x".repeat(400));
    for (columns, least) in [(80, 76), (100, 96), (120, 116), (140, 96), (160, 116), (200, 120)] {
        let screen = stage.draw(columns, 30).to_string();
        let widest = screen.lines().skip(1).map(|row| row.matches('x').count()).max();
        assert!(widest >= Some(least), "{columns}: {screen}");
    }
}

#[test]
fn streaming_with_reasoning_and_a_queue() {
    let mut stage = chat();
    stage.enter("And dinner?").accept().stream("<think>They had fish for lunch, so");
    check("streaming", stage.enter("Something cheap, please"), 80, 24);
}

#[test]
fn swapping() {
    let mut stage = chat();
    stage.enter("Go on").accept().turn_event(TurnEvent::Evaluating {
        done: 512,
        total: 2000,
        swap: true,
    });
    check("swapping", &mut stage, 80, 12);
}

#[test]
fn panel() {
    check("panel", chat().press("tab right right down").type_text("25"), 80, 24);
}

#[test]
fn selection() {
    let mut stage = chat();
    stage.press("ctrl+r").accept().stream("Try the market").press("esc").finish(StopReason::Cancel);
    check("selection", stage.press("shift+tab p"), 80, 14);
}

#[test]
fn help() {
    check("help", chat().press("f1"), 80, 24);
}

#[test]
fn home_and_end_scroll_the_help() {
    Stage::new().press("f1 end").shows("In lists").press("home").shows("Anywhere");
}

#[test]
fn palette() {
    check("palette", chat().press("ctrl+p").type_text("copy"), 80, 24);
}

#[test]
fn completion() {
    check("completion", chat().type_text("/set top"), 80, 14);
}

#[test]
fn error_in_place() {
    check("error_in_place", chat().enter("/set top-p 7"), 80, 14);
}

#[test]
fn the_sign_of_more_below_covers_no_text() {
    let mut stage = Stage::new();
    let screen = stage.enter(&"x".repeat(2000)).press("ctrl+home").screen();
    let row = screen.lines().find(|row| row.contains("↓ more")).expect(&screen);
    assert!(!row.contains('x'), "{screen}");
}

#[test]
fn an_overlay_leaves_a_notice_whole() {
    let notice = format!("It starts {} and ends", "goes on ".repeat(12));
    let mut stage = Stage::new();
    stage.press("ctrl+p").event(Event::Notice(notice)).shows("It starts").shows("and ends");
}
