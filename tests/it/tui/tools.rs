//! Approving calls, and `/tools`, with a real MCP server.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crossterm::event::Event as Input;
use nkeep::chat::{Role, Span, SpanKind, StopReason, ToolCall};
use nkeep::engine::{Event, ModelInfo, TurnEvent};

use super::stage::Stage;
use super::terminal::{start, stored, wait_for_reply};
use super::views::check;
use crate::mcp::server;
use crate::support::binary::Home;
use crate::support::scripted::model_info;
use crate::support::{pty, tool_model};

const QUESTION: &str = "Allow this tool call?";
const SUM: &str = r#"{"a":1,"b":2}"#;

fn with_tools(calls_tools: bool) -> Stage {
    let mut stage = Stage::launched(|launch, home| {
        launch.config.mcp = vec![server::config("demo", home)];
        server::only(&mut launch.config.mcp[0], "add,hang");
    });
    let info = ModelInfo { calls_tools, ..(*model_info(Default::default())).clone() };
    stage.event(Event::Loaded(Arc::new(info))).enter("/tools").wait_for("demo/add");
    stage
}

/// The model has written these calls, and the question is not yet on screen.
fn calling(calls: &[(&str, &str)]) -> Stage {
    let mut stage = with_tools(true);
    stage.press("esc").enter("Work it out").accept().stream("Let me see.");
    end_with_calls(&mut stage, calls);
    stage
}

fn end_with_calls(stage: &mut Stage, calls: &[(&str, &str)]) {
    for (index, &(name, arguments)) in calls.iter().enumerate() {
        let call =
            ToolCall { id: index.to_string(), name: name.into(), arguments: arguments.into() };
        let end = "Let me see.".len();
        let span = Span { range: end..end, kind: SpanKind::ToolCall(call) };
        stage.turn_event(TurnEvent::ToolCall(span));
    }
    stage.finish(StopReason::Eos);
}

/// The user looks at the question, hands off the keys.
fn pause(stage: &mut Stage) -> &mut Stage {
    stage.screen();
    stage.ui.tick(Instant::now() + Duration::from_secs(60));
    stage.screen();
    stage
}

fn ran(stage: &Stage) -> Vec<String> {
    server::calls(stage.home.path())
}

fn asks(stage: &Stage) -> bool {
    stage.ui.app().approval().is_some()
}

#[test]
fn a_call_runs_once_it_is_allowed_and_folds_with_its_result() {
    let mut stage = calling(&[("add", SUM)]);
    check("approval", pause(&mut stage).press("down"), 80, 24);
    assert!(ran(&stage).is_empty());
    pause(&mut stage).press("down enter").wait_for("▸ add · 3");
    assert_eq!(ran(&stage), [format!("add {SUM}")]);
    check("tool_result", stage.reply("It is 3."), 80, 20);
}

#[test]
fn neither_keys_from_before_nor_typing_answer_it() {
    let mut stage = calling(&[("add", SUM)]);
    assert!(asks(stage.press("down enter f6 f7")));
    stage.screen();
    assert!(asks(stage.press("down enter f6 f7")));
    assert!(asks(pause(&mut stage).press("enter")));
    pause(&mut stage).press("down").ui.input(Input::Paste("y\n".into()));
    assert!(asks(stage.press("f6")));
    assert!(asks(pause(&mut stage).type_text("yes, allow 1")));
    assert!(asks(pause(&mut stage).press("down enter")));
    assert_eq!(stage.ui.app().queued()[0].text(), "y\nyes, allow 1");
    assert!(ran(&stage).is_empty());
}

#[test]
fn each_call_is_asked_about_until_the_tool_is_allowed_for_the_session() {
    let mut stage = calling(&[("add", SUM), ("add", SUM), ("add", SUM), ("add", SUM)]);
    assert!(stage.screen().contains("1 of 4"));
    pause(stage.press("esc")).press("f6 f6").wait_for("3 of 4");
    pause(&mut stage).press("f7").wait_for("failed: Not run: the user denied");
    assert_eq!(ran(&stage).len(), 3);
}

#[test]
fn all_of_the_arguments_can_be_read_and_edited() {
    let long = format!(r#"{{"a":1,"pad":"{}","b":2,"z":"a\u200bb\u001b"}}"#, "line\\n".repeat(40));
    let mut stage = calling(&[("add", &long)]);
    assert!(stage.screen().contains("more rows of the arguments below"));
    let screen = stage.press("pagedown pagedown pagedown pagedown pagedown").screen();
    assert!(
        screen.contains(r#""z": "a\u{200b}b\u001b""#) && !screen.contains("more row"),
        "{screen}"
    );

    let mut stage = calling(&[("add", SUM)]);
    pause(&mut stage).press("f8 backspace backspace").enter("0");
    assert!(stage.screen().contains("must be one JSON object") && asks(&stage));
    stage.enter("}").wait_for("▸ add · edited · 21");
    assert_eq!(ran(&stage), [r#"add {"a":1,"b":20}"#]);
}

#[test]
fn esc_stops_a_call_that_runs() {
    let mut stage = calling(&[("hang", "{}")]);
    pause(&mut stage).press("f6").wait_for("Running demo/hang");
    stage.press("esc").wait_for("The user stopped this call");
    assert!(!stage.screen().contains("Esc stop"));
}

#[test]
fn an_edited_call_that_is_stopped_says_why_it_failed() {
    let mut stage = calling(&[("hang", "{}")]);
    pause(&mut stage).press("f8 backspace").enter(r#""a":1}"#).wait_for("Running demo/hang");
    stage.press("esc").shows("▸ hang · edited · failed: The user stopped this call");
}

#[test]
fn a_session_in_the_background_is_marked_and_asks_only_on_screen() {
    let mut stage = with_tools(true);
    stage.press("esc").enter("Work it out").accept().stream("Let me see.").press("ctrl+n");
    end_with_calls(&mut stage, &[("add", SUM)]);
    let screen = pause(&mut stage).press("f6 f2").screen();
    assert!(screen.contains("1 needs approval") && !screen.contains(QUESTION), "{screen}");
    assert!(stage.press("down enter").screen().contains(QUESTION), "{}", stage.screen());
    assert!(ran(&stage).is_empty());
}

#[test]
fn the_list_gives_costs_and_switches_tools() {
    let mut stage = with_tools(true);
    let offered = |stage: &Stage| stage.ui.app().conversation().tools.len();
    check("tools", stage.event(Event::ToolCosts(vec![61, 34])).press("down down enter"), 80, 14);
    assert_eq!(offered(&stage), 1);
    assert_eq!(offered(stage.press("esc").enter("/tools demo off")), 0);
    assert_eq!(offered(stage.enter("/tools on")), 2);

    assert!(with_tools(false).screen().contains("no format for tool calls"));
    assert!(Stage::new().enter("/tools").screen().contains("there are no tools"));
}

#[test]
fn granite_calls_a_real_server_after_approval() {
    let home = Home::new();
    home.write("mcp.json", server::json_with(&["demo"], home.path(), "get_weather"));
    let flags = ["--mcp-config", "mcp.json", "--temp", "0", "-n", "80", "-c", "1024", "-m"];
    let mut command = pty::command(env!("CARGO_BIN_EXE_nkeep"), home.path(), &flags);
    command.arg(tool_model());
    let mut nkeep = start(command);
    nkeep.send("What is the weather in Lisbon?\r");
    nkeep.wait_for("Enter answer");
    assert!(nkeep.text().contains(r#""city": "Lisbon""#), "{}", nkeep.text());
    assert!(server::calls(home.path()).is_empty());
    nkeep.send("\x1b[B\r");
    wait_for_reply(&mut nkeep, home.path(), 4);
    assert_eq!(server::calls(home.path()), [r#"get_weather {"city":"Lisbon"}"#]);
    let branch = stored(home.path());
    assert!(branch[2].role == Role::Tool && branch[3].text.contains("17"), "{branch:?}");
    let output = String::from_utf8_lossy(nkeep.output());
    assert!(!output.contains("tool_call>") && !output.contains("chatter"));
}
