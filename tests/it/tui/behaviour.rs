//! Keys go in; what the app and the engine were told comes out.

use crossterm::event::{Event as Input, KeyModifiers, MouseEvent, MouseEventKind};
use nkeep::chat::StopReason;
use nkeep::config::Config;
use nkeep::engine::{Command, Event, Steer, TurnEvent};
use nkeep::sampling::Param;
use nkeep::tui::Effect;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::stage::Stage;

fn tuned_temperatures(stage: &Stage) -> Vec<f64> {
    let temperature = |command: &Command| match command {
        Command::Steer(_, Steer::Tune(settings)) => Some(settings.get(Param::Temperature)),
        _ => None,
    };
    stage.commands.borrow().iter().filter_map(temperature).collect()
}

#[test]
fn the_panel_and_set_reach_the_engine_mid_reply() {
    let mut stage = Stage::new();
    stage.enter("Hi").accept().stream("Hello ");
    stage.press("tab right").enter("1.5").press("r").enter("/set temp 0");
    assert_eq!(tuned_temperatures(&stage), [0.85, 1.5, 0.8, 0.0]);
    assert_eq!(stage.branch(), ["Hi", "Hello "]);
}

#[test]
fn each_new_line_key_adds_a_line_and_a_paste_never_sends() {
    let mut stage = Stage::new();
    stage.press("a ctrl+j b alt+enter c shift+enter");
    stage.ui.input(Input::Paste("d\re\r\n".into()));
    assert!(stage.branch().is_empty());
    assert_eq!(stage.press("enter").branch()[0], "a\nb\nc\nd\ne\n");
}

#[test]
fn ctrl_c_stops_then_clears_then_quits() {
    let mut stage = Stage::new();
    stage.enter("Hi").accept().type_text("draft").press("ctrl+c");
    assert!(matches!(stage.commands.borrow().last(), Some(Command::Steer(_, Steer::Stop))));
    assert_eq!(stage.ui.app().draft(), "draft");
    assert_eq!(stage.press("ctrl+c").ui.app().draft(), "");
    assert_eq!(stage.press("up").ui.app().draft(), "draft");
    assert_eq!(stage.press("ctrl+c").ui.take_effects(), []);
    assert_eq!(stage.press("ctrl+c").ui.take_effects(), [Effect::Quit]);
}

#[test]
fn a_refused_message_and_a_bad_command_stay_in_the_composer() {
    let mut stage = Stage::new();
    stage.enter("Too long").turn_event(TurnEvent::Failed("it does not fit".into()));
    let screen = stage.screen();
    assert!(screen.contains("✗ it does not fit") && screen.contains("│ Too long"), "{screen}");
    assert_eq!(stage.press("ctrl+u").enter("/set temp nan").ui.app().draft(), "/set temp nan");
}

#[test]
fn sending_after_a_failed_load_offers_the_models_again_and_keeps_the_draft() {
    let mut stage = Stage::loading(Config::default().ui);
    stage.event(Event::LoadFailed("it is damaged".into())).press("esc").enter("Hello");
    let screen = stage.screen();
    assert!(screen.contains("Choose a model") && screen.contains("it is damaged"), "{screen}");
    assert_eq!(stage.ui.app().draft(), "Hello");
}

#[test]
fn a_setting_that_leaves_no_room_says_so_at_once() {
    let mut stage = Stage::new();
    stage.enter("/keep 3000").event(Event::Prepared(Err("over half the window".into())));
    assert!(stage.screen().contains("! over half the window"));
    assert!(!stage.enter("/ctx-size 8192").screen().contains("over half"), "that model is gone");
}

#[test]
fn the_token_limit_also_goes_by_its_name_in_the_openai_api() {
    let limit =
        |name| Stage::new().enter(&format!("/set {name} 60")).ui.app().reply_options().limit;
    assert_eq!(limit("max_tokens"), limit("n-predict"));
}

#[test]
fn deleting_every_message_leaves_nothing_to_scroll() {
    let mut stage = Stage::new();
    stage.enter("One").reply(&"A line.\n\n".repeat(40)).press("shift+tab up");
    assert!(stage.screen().contains("↓ more"));
    assert!(!stage.press("delete").screen().contains("↓ more"));
}

#[test]
fn a_queued_message_follows_the_reply_or_comes_back() {
    let mut stage = Stage::new();
    stage.enter("One").accept().stream("1").enter("Tw").press("up").enter("o");
    assert_eq!(stage.finish(StopReason::Eos).branch(), ["One", "1", "Two", ""]);
}

#[test]
fn editing_makes_a_branch_and_keeps_the_draft() {
    let mut stage = Stage::new();
    stage.enter("One").reply("1").type_text("draft").press("alt+e").enter(" more").reply("2");
    assert_eq!((stage.branch(), stage.ui.app().draft()), (vec!["One more", "2"], "draft"));
    assert_eq!(stage.press("shift+tab up left").branch(), ["One", "1"]);
    assert_eq!(stage.press("down e").enter(", ").reply("and on").branch(), ["One", "1, and on"]);
}

#[test]
fn deleting_can_be_undone_and_a_fork_is_a_new_session() {
    let mut stage = Stage::new();
    stage.enter("One").reply("1").enter("Two").reply("2").enter("/save first");
    assert_eq!(stage.press("shift+tab up delete").branch(), ["One", "1"]);
    assert_eq!(stage.press("u").branch().len(), 4);
    assert_eq!(stage.press("up f").branch(), ["One", "1"]);
    assert_eq!(stage.enter("/open first").branch().len(), 4);
}

#[test]
fn a_command_typed_in_another_view_leaves_the_draft_and_acts_on_the_selection() {
    let mut stage = Stage::new();
    stage.enter("One").reply("1").enter("Two").reply("2").type_text("draft");
    for view in ["tab", "f2", "shift+tab"] {
        stage.press(view).enter("/set temp 1.25").press("/ backspace esc");
        assert_eq!((stage.branch().len(), stage.ui.app().draft()), (4, "draft"), "{view}");
        assert_eq!(stage.ui.app().settings().sampling.get(Param::Temperature), 1.25);
    }
    assert!(stage.press("shift+tab up").enter("/dlete").screen().contains("did you mean"));
    assert_eq!(stage.type_text("/dele").press("tab enter").branch(), ["One", "1"]);
}

#[test]
fn ctrl_d_quits_only_on_an_empty_draft() {
    let mut stage = Stage::new();
    assert_eq!(stage.press("a left ctrl+d f1 ctrl+d esc").ui.take_effects(), []);
    assert_eq!(stage.press("ctrl+d").ui.take_effects(), [Effect::Quit]);
}

#[test]
fn the_completion_list_never_hides_an_error() {
    assert!(Stage::new().enter("/set temp nan").screen().contains("from 0 to 100"));
}

#[test]
fn help_starts_with_the_keys_of_the_view() {
    assert!(Stage::new().press("tab f1").screen().contains("Five steps up"));
}

#[test]
fn each_session_keeps_its_draft() {
    let mut stage = Stage::new();
    stage.enter("/save first").type_text("unsent").press("ctrl+n");
    assert!(!stage.screen().contains("unsent"));
    assert!(stage.press("ctrl+p").enter("open").enter("first").screen().contains("│ unsent"));
}

#[test]
fn copying_gives_the_source() {
    let mut stage = Stage::new();
    let answer = "**Two:**\n```\na\tb\n```\n```sh\nls\n```";
    stage.enter("Code?").reply(&format!("<think>Hm</think>{answer}"));
    stage.press("shift+tab y b enter").enter("/copy-code 2");
    assert_eq!(
        stage.ui.take_effects(),
        [answer, "a\tb\n", "ls\n"].map(|text| Effect::Copy(text.into()))
    );
}

#[test]
fn endless_raw_writing_has_no_limit_and_no_template() {
    let mut stage = Stage::new();
    stage.enter("/raw").enter("/endless").enter("Once");
    let Some(Command::Generate(turn)) = stage.commands.borrow().last().cloned() else {
        panic!("no turn")
    };
    assert!(turn.prompt.conversation.raw && turn.ignore_eos && turn.limit.is_none());
}

#[test]
fn keys_can_be_rebound_and_the_hints_follow() {
    let mut config = Config::default();
    config.ui.keys.insert("help".into(), vec!["f5".into()]);
    let mut stage = Stage::with(config.ui);
    assert!(stage.press("f1").screen().contains("F5 help"));
    assert!(stage.press("f5").screen().contains("Keys and commands"));
}

#[test]
fn random_input_during_replies_shows_no_escape_and_never_panics() {
    // No slash and no palette: they lead to the model list, and from there to a download.
    let keys = "enter enter esc tab shift+tab up down left right pageup pagedown ctrl+home f1 f3 ctrl+r \
        ctrl+t alt+m alt+e ctrl+s ctrl+w ctrl+y ctrl+j alt+z backspace ctrl+c r e c d u p b 1 . 你 space";
    let keys: Vec<_> = keys.split_whitespace().collect();
    let texts = [
        "\x1b]0;x\x07 ",
        "a\r\nb ",
        "<think>",
        "</think>",
        "```\n",
        "\n\n- 😀\t",
        &"long line\n".repeat(20),
    ];
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    let mut stage = Stage::new();
    stage.enter("Go").accept();
    for _ in 0..3000 {
        let text = *texts.choose(&mut rng).unwrap();
        match rng.random_range(0..20) {
            0 => stage.ui.input(Input::Paste(text.into())),
            1 => {
                let kind = MouseEventKind::ScrollUp;
                stage.ui.input(Input::Mouse(MouseEvent {
                    kind,
                    column: 5,
                    row: 5,
                    modifiers: KeyModifiers::NONE,
                }));
            }
            2..6 => drop(stage.stream(text)),
            6 => drop(stage.finish(StopReason::Eos).accept()),
            _ => drop(stage.press(keys.choose(&mut rng).unwrap())),
        }
        let screen = stage.draw(rng.random_range(0..70), rng.random_range(0..20));
        assert!(
            screen.buffer().content.iter().all(|cell| !cell.symbol().contains(char::is_control))
        );
    }
}

#[test]
fn the_model_list_has_the_file_that_was_opened_by_its_path() {
    Stage::new().enter("/model").shows("Looking for the models").wait_for("in use");
}

#[test]
fn the_model_list_drops_its_error_once_another_is_typed_and_cuts_no_description() {
    let mut stage = Stage::loading(Config::default().ui);
    let first = nkeep::models::catalogue_for(nkeep::models::Capacity::probe(0)).remove(0);
    stage.event(Event::LoadFailed("it is damaged".into())).wait_for(&first.name);
    let screen = stage.shows("it is damaged").screen();
    assert!(first.blurb.split(' ').all(|word| screen.contains(word)), "{screen}");
    assert!(!screen.contains('…'), "{screen}");
    assert!(!stage.type_text("q").screen().contains("it is damaged"));
}

#[test]
fn a_word_that_names_no_model_filters_the_list_or_is_refused() {
    Stage::new().enter("/model nowhere").wait_for("nowhere").wait_for("nkeep models");
}

#[test]
fn esc_with_a_queued_message_stops_and_hands_it_back() {
    let mut stage = Stage::new();
    stage.enter("One").accept().stream("1").enter("Two").type_text("Three").press("esc");
    assert_eq!(stage.finish(StopReason::Cancel).branch(), ["One", "1"]);
    assert_eq!((stage.turns().len(), stage.ui.app().draft()), (1, "Two\n\nThree"));
    stage.shows("│ Two").shows("│ Three");
}

#[test]
fn tab_with_nothing_to_complete_leaves_the_keys_with_the_draft() {
    for typed in ["See @no-such-fil", "@src/nothing/", "/no-such", "/set temp 1"] {
        let mut stage = Stage::new();
        stage.type_text(typed).press("tab").type_text("rsp");
        assert_eq!(stage.ui.app().draft(), format!("{typed}rsp"));
    }
    Stage::new().type_text("@no-such-qqq").press("tab").shows("No file matches “no-such-qqq”");
    Stage::new().type_text("@no-such-qqq").press("esc tab").shows("Sampling");
}

#[test]
fn keys_in_a_large_draft_reach_the_app_in_a_pause_or_before_they_could_be_missed() {
    let (mut stage, large) = (Stage::new(), "0123456789abcde\n".repeat(1 << 13));
    stage.ui.input(Input::Paste(large.clone()));
    assert_eq!(stage.type_text("Why?").ui.app().draft(), "");
    stage.ui.tick(std::time::Instant::now() + std::time::Duration::from_secs(1));
    assert!(stage.ui.app().draft() == format!("{large}Why?"));
    stage.type_text("!").press("ctrl+n").enter("One");
    stage.ui.input(Input::Paste(large.clone()));
    stage.turn_event(TurnEvent::Failed("refused".into())).type_text("?");
    let mut app = stage.ui.into_app();
    assert!(app.draft() == format!("One\n\n{large}?"));
    let others = app.sessions().list().unwrap().into_iter().map(|entry| entry.summary.id);
    let left = others.into_iter().find(|&id| id != app.session().id).unwrap();
    app.sessions().open_id(left).unwrap();
    assert!(app.draft() == format!("{large}Why?!"));
}

#[test]
fn a_typed_command_does_what_its_key_does() {
    Stage::new().enter("/tune").shows("Up and Down choose a setting");
}
