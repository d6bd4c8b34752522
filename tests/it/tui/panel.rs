//! The sampling panel: settings by keys and mouse, the bars, pausing, presets and the loop hint.

use crossterm::event::MouseButton::Left;
use crossterm::event::MouseEventKind::{Down, Drag, ScrollDown, ScrollUp, Up};
use nkeep::chat::StopReason;
use nkeep::engine::{Adapter, Command, Event, ModelInfo, Steer, TurnEvent};
use nkeep::sampling::{Candidate, Key, Param, Stage as Filter};

use super::lab::{id, stage};
use super::stage::Stage;
use super::views::check;
use crate::support::scripted::model_info;

fn value(stage: &Stage, key: Key) -> String {
    stage.ui.app().settings().sampling.format(key)
}

fn temperature(stage: &Stage) -> f64 {
    stage.ui.app().settings().sampling.get(Param::Temperature)
}

fn sent_to_engine(stage: &Stage, param: Param) -> Option<f64> {
    stage.commands.borrow().iter().rev().find_map(|command| match command {
        Command::Steer(_, Steer::Tune(settings)) => Some(settings.get(param)),
        _ => None,
    })
}

fn mid_reply() -> Stage {
    let mut stage = stage();
    stage.enter("Where should I eat?").accept().write(&[("Start", 0.9), (" in", 0.7)]);
    stage
}

fn offer_candidates(stage: &mut Stage) -> &mut Stage {
    let candidates = [
        (" Baixa", 0.40, 0.0, Some(Filter::Xtc)),
        (" Alfama", 0.30, 0.81, None),
        (" Belém", 0.15, 0.02, None),
        ("\x1b[2J", 0.05, 0.07, None),
        ("\n", 0.04, 0.06, None),
        (" the", 0.03, 0.04, None),
        ("</s>", 0.004, 0.0, Some(Filter::MinP)),
    ];
    let candidates = candidates.map(|(word, model_p, sampled_p, cut)| Candidate {
        id: id(word),
        model_p,
        sampled_p,
        cut,
    });
    stage.turn_event(TurnEvent::Candidates(candidates.into()))
}

#[test]
fn paused_at_80_by_24() {
    let mut stage = mid_reply();
    stage.press("alt+p right").screen();
    check("bars_paused", offer_candidates(&mut stage), 80, 24);
}

#[test]
fn streaming_marks_the_token_that_was_drawn() {
    let mut stage = mid_reply();
    stage.draw(140, 35);
    offer_candidates(&mut stage).write(&[(" Alfama", 0.3), (" the", 0.5)]);
    check("bars_streaming", &mut stage, 140, 35);
}

#[test]
fn every_setting_can_be_reached_typed_and_reset() {
    let mut stage = stage();
    stage.press("tab");
    for key in Key::all() {
        let before = value(&stage, key);
        let typed = match key {
            Key::Param(Param::Mirostat) | Key::Seed => "2",
            Key::Param(param) if param.spec().integer => "7",
            Key::Param(Param::DryBase) => "1.5",
            Key::Param(_) => "0.33",
            Key::LogitBias => "3-inf",
            Key::Samplers => "min_p;top_k",
            Key::Stop | Key::DryBreaker => " </pre>",
        };
        let screen = stage.press("enter").enter(typed).screen();
        let selected = format!("› {:.12}", key.name());
        assert!(screen.lines().any(|row| row.contains(&selected) && row.contains('*')), "{screen}");
        assert!(value(&stage, key).contains(typed), "{key:?}");
        stage.press("r down");
        assert_eq!(value(&stage, key), before);
    }
}

#[test]
fn a_refused_value_stays_to_be_corrected() {
    let mut stage = stage();
    stage.press("tab down down").enter("0.5x").shows("top-p must be a number from 0 to 1");
    stage.press("backspace enter");
    assert_eq!(value(&stage, Key::Param(Param::TopP)), "0.50");
}

#[test]
fn the_mouse_moves_a_slider_and_leaves_the_keys_with_the_draft() {
    let mut stage = mid_reply();
    let (value_x, y) = stage.find("0.80 ━", 140, 35);
    let x = value_x + 5;
    assert_eq!(temperature(stage.mouse(Down(Left), (x, y))), 0.0);
    assert_eq!(temperature(stage.mouse(Drag(Left), (x + 11, y + 3))), 2.0);
    assert_eq!(temperature(stage.mouse(Drag(Left), (x + 3, y))), 0.55);
    assert_eq!(temperature(stage.mouse(Drag(Left), (0, 0))), 0.0);
    stage.mouse(Up(Left), (0, 0)).mouse(Drag(Left), (x + 5, y));
    stage.mouse(ScrollUp, (x, y)).mouse(ScrollUp, (x, y)).mouse(ScrollDown, (x, y));
    assert_eq!(sent_to_engine(&stage, Param::Temperature), Some(0.05));
    assert_eq!(stage.type_text("r").ui.app().draft(), "r");

    let name = stage.find("top-k", 140, 35);
    stage.mouse(Down(Left), name).enter("7");
    assert_eq!(value(&stage, Key::Param(Param::TopK)), "7");
}

#[test]
fn candidates_are_watched_only_while_they_are_on_screen() {
    let mut stage = mid_reply();
    let mut after = |keys, columns, rows| {
        stage.commands.take();
        stage.press(keys).draw(columns, rows);
        stage.commands.take().into_iter().find_map(|command| match command {
            Command::Steer(_, Steer::Watch(watch)) => Some(watch),
            _ => None,
        })
    };
    assert_eq!(after("a", 80, 24), None);
    assert_eq!(after("tab", 80, 24), Some(true));
    assert_eq!(after("down", 80, 24), None);
    assert_eq!(after("down", 80, 10), Some(false));
    assert_eq!(after("tab", 140, 35), Some(true));
    assert_eq!(after("alt+i", 140, 35), Some(false));
}

#[test]
fn a_pause_between_replies_holds_only_the_next() {
    let mut stage = stage();
    stage.enter("/pause").shows("The next reply will wait").enter("Hi").accept().shows("Paused");
    assert!(stage.last_turn().paused);
    stage.press("alt+p").stream("Hello").finish(StopReason::Eos).enter("More");
    assert!(!stage.last_turn().paused);
}

#[test]
fn a_loop_is_paused_and_offers_its_remedy() {
    let mut stage = mid_reply();
    stage.write(&[(" the", 0.9), (" old", 0.9), (" town", 0.9)].repeat(16));
    check("loop_hint", &mut stage, 80, 14);
    assert!(stage.ui.app().is_paused());
    stage.press("alt+l").shows("dry-multiplier 0.00 → 0.80");
    assert!(!stage.ui.app().is_paused());
    assert_eq!(sent_to_engine(&stage, Param::DryMultiplier), Some(0.8));
    assert!(!stage.write(&[(",", 0.1)]).screen().contains("repeating"));
}

#[test]
fn a_preset_is_chosen_changed_and_saved() {
    let mut stage = stage();
    stage.press("tab p").enter("prec").shows("Sampling · precise ");
    stage.press("right").shows("precise*").press("s").enter("mine").shows("Sampling · mine ");
    assert_eq!(temperature(&stage), 0.25);
    let file = std::fs::read_to_string(&stage.ui.app().paths().config_file).unwrap();
    assert!(file.contains("mine") && file.contains("temperature = 0.25"), "{file}");
    check("presets", stage.press("p"), 80, 24);
}

#[test]
fn saving_over_a_preset_asks_first() {
    let mut stage = stage();
    let saved =
        |stage: &Stage| std::fs::read_to_string(&stage.ui.app().paths().config_file).unwrap();
    stage.enter("/set temp 0.3").enter("/save-preset mine").enter("/set temp 1.5");
    stage.enter("/save-preset Mine").shows("Replace this preset?").press("enter");
    assert!(saved(&stage).contains("temperature = 0.3"));
    stage.enter("/save-preset mine").press("down enter");
    assert!(saved(&stage).contains("temperature = 1.5"));
}

#[test]
fn an_adapter_has_a_slider_that_acts_at_once() {
    let adapters = vec![Adapter { path: "loras/pirate.gguf".into(), scale: 1.0 }];
    let mut stage = Stage::launched(|launch, _| launch.config.engine.adapters = adapters.clone());
    let info = ModelInfo { adapters, ..(*model_info(Default::default())).clone() };
    let scales = |stage: &Stage| {
        stage.commands.borrow().iter().rev().find_map(|command| match command {
            Command::ScaleAdapters(scales) => Some(scales.clone()),
            _ => None,
        })
    };
    check("adapter", stage.event(Event::Loaded(info.into())).press("tab shift+left"), 80, 16);
    assert_eq!(scales(&stage), Some(vec![0.75]));
    assert_eq!(scales(stage.enter("-0.3")), Some(vec![-0.3]));
    assert_eq!(scales(stage.press("r")), Some(vec![1.0]));
    assert!(stage.enter("1e99").screen().contains("scale is a number"));
}
