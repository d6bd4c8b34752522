//! The inspector: colours, moving over tokens, and branching.

use crossterm::event::Event as Input;
use crossterm::event::MouseButton::Left;
use crossterm::event::MouseEventKind::Down;
use nkeep::chat::StopReason;
use nkeep::engine::Event;
use ratatui::style::Color;

use super::lab::{id, stage};
use super::stage::Stage;
use super::views::check;
use crate::support::scripted::model_info;

const REPLY: [(&str, f32); 8] = [
    ("Start", 0.9),
    (" in", 0.6),
    (" Alfama", 0.3),
    (",", 0.95),
    ("\n", 0.5),
    (" the", 0.85),
    (" old", 0.002),
    (" town", 0.99),
];

fn inspecting(words: &[(&str, f32)]) -> Stage {
    let mut stage = stage();
    stage.enter("Where should I eat?").accept().write(words).finish(StopReason::Eos);
    stage.screen();
    stage.press("alt+i");
    stage
}

#[test]
fn beside_the_text_and_under_it() {
    let mut stage = inspecting(&REPLY);
    check("inspector", stage.press("tab"), 80, 24);
    check("inspector_narrow", stage.press("tab enter").type_text("new"), 50, 24);
}

#[test]
fn each_token_has_the_colour_of_its_grade_in_the_legend() {
    let mut stage = inspecting(&REPLY);
    let mut colour = |text| {
        let at = stage.find(text, 80, 24);
        stage.draw(80, 24).buffer()[at].fg
    };
    let expected = [Color::Green, Color::Reset, Color::Yellow, Color::Red];
    assert_eq!(["town", "in Alfama", "Alfama,", "old town"].map(&mut colour), expected);
    assert_eq!(["80–100%", "40–80%", "10–40%", "0–10%"].map(&mut colour), expected);
}

#[test]
fn keys_and_clicks_move_the_cursor() {
    let mut stage = inspecting(&REPLY);
    let moves = [("left", 1), ("down", 6), ("up right", 2), ("end right", 8), ("shift+tab", 7)];
    for (keys, token) in moves {
        stage.press(keys).shows(&format!("token {token}/8"));
    }
    stage.press("tab").shows("no doubtful token").shows("token 7/8");
    let word = stage.find("Alfama,", 80, 24);
    stage.mouse(Down(Left), word).shows("token 3/8");
    let alternative = stage.find("·Belém", 80, 24);
    assert_eq!(stage.mouse(Down(Left), alternative).last_turn().first_token, Some(id(" Belém")));
}

#[test]
fn an_alternative_starts_a_branch_and_the_cursor_keeps_its_place() {
    let mut stage = inspecting(&REPLY);
    assert_eq!(stage.press("tab 1").last_turn().first_token, Some(id(" Baixa")));
    stage.accept().write(&[(" Baixa", 0.4)]).finish(StopReason::Eos).shows("‹ 2/2 ›");
    assert_eq!(stage.branch()[1], "Start in Baixa");
    stage.enter("/inspect").shows("› 1 ·Baixa");
}

#[test]
fn typed_text_starts_a_branch_and_has_no_odds() {
    let mut stage = inspecting(&REPLY);
    stage.press("tab enter").type_text("1/2 ").ui.input(Input::Paste("of Graça".into()));
    stage.press("enter").accept().write(&[(",", 0.5)]).finish(StopReason::Eos);
    assert_eq!(stage.branch()[1], "Start in 1/2 of Graça,");

    stage.press("alt+i").shows("There are no odds here").press("1").shows("✗ There are no odds");
    assert_eq!(stage.press("enter").enter("Porto").branch()[1], "Start in Porto");
    stage.accept().write(&[(",", 0.5)]).finish(StopReason::Eos);
    // Nothing typed draws again, with no stray space for the model to trip on.
    assert_eq!(stage.press("alt+i left enter enter").branch()[1], "Start");
}

#[test]
fn another_model_keeps_the_colours_but_not_the_alternatives() {
    let mut stage = inspecting(&REPLY);
    stage.press("esc").enter("/ctx-size 256").event(Event::Loaded(model_info(Default::default())));
    check("inspector_other_model", stage.press("alt+i tab"), 80, 16);
    assert_eq!(stage.press("2").branch()[1], "Start in Alfama,\n the old town");
    assert_eq!(stage.press("enter").enter("Porto").branch()[1], "Start in Porto");
}

#[test]
fn a_reply_without_tokens_says_so() {
    let mut stage = stage();
    stage.press("alt+i").shows("there is no message yet");
    stage.enter("Hi").reply("Hello").press("shift+tab up i").shows("only a model's reply");
    stage.press("down e ctrl+u").type_text("Typed").press("ctrl+s alt+i").shows("has no odds");
}

#[test]
fn rows_of_a_long_reply_follow_one_another_across_blocks() {
    let mut stage = inspecting(&[(" the", 0.9), (" town", 0.2), ("\n", 0.9)].repeat(3000));
    // The text's 14 rows page by 13, and a row is three tokens.
    stage.press("home").press(&["pagedown"; 40].join(" ")).shows("token 1,561/9,000");
    stage.press(&["up"; 500].join(" ")).shows("token 61/9,000");
    stage.press("end").shows("token 9,000/9,000").press("home").shows("token 1/9,000");
}

#[test]
fn a_command_acts_on_the_reply_that_is_inspected() {
    let mut stage = stage();
    for question in ["First", "Second"] {
        stage.enter(question).accept().write(&REPLY).finish(StopReason::Eos);
    }
    stage.press("alt+up up up i ctrl+r");
    assert_eq!(stage.branch(), ["First", ""]);
}

#[test]
fn a_long_reply_opens_where_it_was_being_read() {
    let mut words = vec![("Start", 0.9)];
    words.extend([[(" town", 0.9), ("\n", 0.9), ("\n", 0.9)]; 40].concat());
    let mut stage = inspecting(&words);
    let screen = stage.screen();
    assert!(screen.contains("town") && !screen.contains("Start town"), "{screen}");
    stage.press("esc ctrl+home").screen();
    stage.press("alt+i").shows("token 1/");
}
