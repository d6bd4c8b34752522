//! The view of the window, and the settings that shape it.

use std::sync::Arc;

use nkeep::chat::Usage;
use nkeep::config::Config;
use nkeep::engine::{Command, Event, ModelInfo, WindowText};

use super::stage::Stage;
use super::views::{chat, check};
use crate::support::scripted::model_info;

fn last_load(stage: &Stage) -> nkeep::engine::EngineOptions {
    let options = |command: &Command| match command {
        Command::Load { options, .. } => Some(options.clone()),
        _ => None,
    };
    stage.commands.borrow().iter().rev().find_map(options).expect("a load")
}

#[test]
fn the_window_tells_kept_from_live_and_scrolls() {
    let kept = "<|im_start|>system\nBe brief.<|im_end|>\n";
    let live = "<|im_start|>user\nA\ttab, \x1b[31m and a line<|im_end|>\n".repeat(9) + "The end";
    let usage = Usage { size: 512, kept: 9, used: 140, hidden: [0, 1].into(), ..Usage::default() };
    let window = WindowText {
        text: format!("{kept}{live}"),
        kept: std::iter::once(0..kept.len()).collect(),
        usage,
    };
    let mut stage = chat();
    stage.enter("/system Be brief.").press("f4");
    assert!(matches!(stage.commands.borrow().last(), Some(Command::Describe(_))));
    check("window", stage.event(Event::WindowText(Ok(window))), 80, 24);
    assert!(!stage.press("ctrl+home").screen().contains("The end"));
    assert!(stage.press("pagedown pagedown").screen().contains("The end"));
    assert!(!stage.press("home").screen().contains("The end"));
    stage.press("end").shows("The end");
}

#[test]
fn the_system_prompt_is_edited_in_several_lines() {
    let mut stage = chat();
    stage.enter("/system Be brief.").press("f4 enter enter ctrl+j").type_text("Use French.");
    check("system_prompt", &mut stage, 80, 24);
    stage.press("enter");
    let asked = stage.commands.borrow().last().cloned();
    let Some(Command::Describe(prompt)) = asked else { panic!("{asked:?}") };
    assert_eq!(prompt.conversation.system.as_deref(), Some("Be brief.\nUse French."));
    stage.press("enter enter ctrl+u ctrl+u ctrl+w ctrl+w enter");
    assert_eq!(stage.ui.app().settings().system, None);
}

#[test]
fn a_typed_size_is_taken_as_typed() {
    let mut stage = chat();
    stage.press("f4 tab tab enter").enter("51");
    assert!(stage.screen().contains("✗ ctx-size"));
    stage.press("f4 tab tab enter").enter("300");
    assert_eq!(last_load(&stage).ctx_size, Some(300));
}

#[test]
fn a_model_without_a_template_offers_one_and_keeps_the_draft() {
    let mut stage = Stage::loading(Config::default().ui);
    let info = ModelInfo { has_template: false, ..(*model_info(Default::default())).clone() };
    check("no_template", stage.event(Event::Loaded(Arc::new(info))), 80, 24);
    stage.press("esc").enter("Hello").enter("llama");
    assert!(last_load(&stage).chat_template.unwrap().contains("<|eot_id|>"));
    assert_eq!(stage.ui.app().draft(), "Hello");
}
