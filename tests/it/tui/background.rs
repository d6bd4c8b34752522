//! Replies that go on in sessions which are not on screen.

use std::time::{Duration, Instant};

use crossterm::event::Event as Input;
use nkeep::chat::StopReason;
use nkeep::engine::{Command, Steer, TurnEvent, TurnId};
use nkeep::tui::Effect;

use super::stage::Stage;
use super::views::check;

/// Poem has finished unread, Essay is writing, and Story, on screen, waits for memory.
fn three_sessions() -> Stage {
    let mut stage = Stage::new();
    for name in ["Poem", "Essay", "Story"] {
        // Sessions are ordered by the millisecond.
        std::thread::sleep(Duration::from_millis(2));
        stage.enter(&format!("/new {name}")).enter("Write one").accept();
        match name {
            "Story" => stage.turn_event(TurnEvent::Queued),
            _ => stage.stream("Once "),
        };
    }
    std::thread::sleep(Duration::from_millis(2));
    stage.play(0).finish(StopReason::Eos);
    stage
}

fn stopped(stage: &Stage) -> Vec<TurnId> {
    let id = |command: &Command| match command {
        Command::Steer(id, Steer::Stop) => Some(*id),
        _ => None,
    };
    stage.commands.borrow().iter().filter_map(id).collect()
}

#[track_caller]
fn assert_status(stage: &mut Stage, name: &str, status: &str) {
    let screen = stage.screen();
    let row = screen.lines().find(|row| row.contains(&format!("○ {name}"))).expect("its row");
    let shown = ["writing", "waiting", "unread"].into_iter().find(|word| row.contains(word));
    assert_eq!(shown.unwrap_or_default(), status, "{screen}");
}

#[test]
fn the_lists_show_what_each_session_is_doing() {
    let mut stage = three_sessions();
    stage.shows("The reply in “Poem” has finished").shows("1 in background").shows("memory");
    for list in ["f2", "f2 ctrl+o"] {
        stage.press(list);
        for (name, status) in [("Poem", "unread"), ("Essay", "writing"), ("Story", "waiting")] {
            assert_status(&mut stage, name, status);
        }
    }
    assert_status(stage.play(1).finish(StopReason::Eos), "Essay", "unread");
    assert_status(stage.enter("poem").press("ctrl+o"), "Poem", "");
}

#[test]
fn the_sidebar_with_replies_under_way() {
    let mut stage = three_sessions();
    stage.draw(200, 14);
    stage.ui.tick(Instant::now());
    check("background", &mut stage, 200, 14);
}

#[test]
fn esc_stops_only_the_reply_on_screen() {
    let mut stage = three_sessions();
    stage.press("esc esc");
    assert_eq!(stopped(&stage), [stage.turns()[2].id]);
    stage.play(1).stream("upon a time").enter("/open essay").shows("Once upon a time");
}

#[test]
fn a_finished_reply_rings_only_while_the_user_is_in_another_window() {
    let mut stage = three_sessions();
    assert_eq!(stage.ui.take_effects(), []);
    stage.ui.input(Input::FocusLost);
    assert_eq!(stage.play(1).finish(StopReason::Eos).ui.take_effects(), [Effect::Bell]);
    stage.ui.input(Input::FocusGained);
    assert_eq!(stage.play(2).stream("The end").finish(StopReason::Eos).ui.take_effects(), []);
}

#[test]
fn esc_leaves_the_sidebar_and_lets_the_reply_go_on() {
    let mut stage = Stage::new();
    stage.enter("Count").accept().stream("One");
    stage.press("f2").shows("Ctrl+C stop").shows("Esc back");
    let screen = stage.press("esc").screen();
    assert!(screen.contains("Esc stop") && !screen.contains("Sessions"), "{screen}");
    assert_eq!(stage.ui.app().activity(), nkeep::app::Activity::Writing);
}

#[test]
fn quitting_by_ctrl_c_or_ctrl_d_takes_a_second_press_while_other_sessions_reply() {
    for key in ["ctrl+c", "ctrl+d"] {
        let mut stage = three_sessions();
        stage.press("ctrl+n").press(key).shows("Quitting stops the reply in 2 other sessions");
        assert_eq!(stage.press("f1 esc").press(key).ui.take_effects(), [], "another key cancels");
        assert_eq!(stage.press(key).ui.take_effects(), [Effect::Quit]);
    }
    assert_eq!(three_sessions().press("ctrl+q").ui.take_effects(), [Effect::Quit]);
    let mut stage = three_sessions();
    stage.press("ctrl+n").play(1).finish(StopReason::Eos).play(2).finish(StopReason::Eos);
    assert_eq!(stage.press("ctrl+c").ui.take_effects(), [Effect::Quit]);
}

#[test]
fn the_reply_that_holds_up_a_load_is_named_for_as_long_as_it_does() {
    let mut stage = Stage::new();
    stage.enter("/new Poem").enter("Write one").accept().stream("Once ");
    stage.enter("/new Saga").enter("/endless on").enter("Write one").accept().stream("Once ");
    let screen = stage.enter("/new").enter("/ctx-size 128").draw(200, 24).to_string();
    let hint =
        "endless reply in “Saga” and 1 more. To stop that, go there with Ctrl+O and press Esc";
    assert!(screen.contains(hint), "{screen}");
    stage.play(1).finish(StopReason::Eos).shows("“Poem”. To stop");
    let screen = stage.play(0).finish(StopReason::Eos).screen();
    assert!(!screen.contains("another model"), "{screen}");
}

#[test]
fn a_long_import_shows_only_while_it_runs() {
    let mut stage = Stage::new();
    let file = stage.home.path().join("long.json");
    let text = "word ".repeat(100_000);
    std::fs::write(&file, format!(r#"[{{"role": "user", "content": "{text}"}}]"#)).unwrap();
    stage.enter(&format!("/import {}", file.display())).shows("Importing in the background");
    let screen = stage.type_text("a draft").wait_for("Imported").screen();
    assert!(!screen.contains("Importing"), "{screen}");
}

#[test]
fn another_sessions_download_stays_out_of_the_way() {
    let mut stage = Stage::new();
    let absent = stage.home.path().join("absent.gguf");
    stage.enter(&format!("/model {}", absent.display())).shows("Looking up");
    let screen = stage.enter("/new").enter("Count").accept().stream("One ").screen();
    assert!(screen.contains("tok/s") && !screen.contains("absent"), "{screen}");
    stage.press("esc");
    assert_eq!(stopped(&stage), [stage.turns()[0].id]);
    stage.finish(StopReason::Cancel).press("esc").shows("fetching a model");
    let screen = stage.press("ctrl+c").shows("Stopped fetching").screen();
    assert!(!screen.contains("fetching a model"), "{screen}");
    assert_eq!(stage.ui.take_effects(), []);
}
