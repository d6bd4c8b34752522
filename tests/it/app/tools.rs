//! The tool loop, on a scripted model and a real MCP server.

use std::sync::Arc;
use std::time::{Duration, Instant};

use nkeep::app::{Activity, Answer, Launch, SessionStatus, Start, Update, Wait};
use nkeep::chat::{Part, Span, SpanKind, StopReason, ToolCall};
use nkeep::config::Config;
use nkeep::engine::{Event, ModelInfo, TurnEvent};
use nkeep::tools::ServerConfig;

use super::{id_at, prompt_of, store};
use crate::mcp::server;
use crate::support::binary::Home;
use crate::support::scripted::{Scripted, done, launch, model_info};
use crate::support::{Kind, fixture};

const SUM: (&str, &str) = ("add", r#"{"a":20,"b":22}"#);

fn start(home: &Home, change: impl FnOnce(&mut Launch)) -> Scripted {
    let mut launch = Launch { start: Start::Latest, ..launch(home.path()) };
    launch.config.mcp = vec![server::config("test", home.path())];
    change(&mut launch);
    let mut s = Scripted::start(launch);
    let model = ModelInfo {
        calls_tools: true,
        sees: true,
        ..ModelInfo::clone(&model_info(Default::default()))
    };
    s.emit(Event::Loaded(Arc::new(model)));
    run_while(&mut s, |s| s.app.toolbox().is_starting());
    s
}

fn run_while(s: &mut Scripted, goes_on: impl Fn(&Scripted) -> bool) {
    while goes_on(s) {
        s.app.handle(s.events.blocking_recv().expect("the app is there"));
    }
}

fn finish_calls(s: &mut Scripted) {
    run_while(s, |s| s.app.running_tool().is_some());
}

fn call((name, arguments): (&str, &str), number: usize) -> TurnEvent {
    let (id, name, arguments) = (format!("call{number}"), name.into(), arguments.into());
    TurnEvent::ToolCall(Span {
        range: 3..3,
        kind: SpanKind::ToolCall(ToolCall { id, name, arguments }),
    })
}

/// Plays a reply that makes these calls.
fn reply_with(s: &mut Scripted, calls: &[(&str, &str)]) {
    s.begin("Hm.");
    s.play(calls.iter().copied().zip(0..).map(|(it, number)| call(it, number)));
    s.play([done(StopReason::Eos)]);
}

/// Whether each result in the message at this depth is an error.
fn errors(s: &Scripted, depth: usize) -> Vec<bool> {
    let error = |part| if let Part::ToolResult(it, _) = part { Some(it.is_error) } else { None };
    s.app.session().tree.branch()[depth].parts().filter_map(error).collect()
}

fn has_finished(s: &mut Scripted) -> bool {
    s.app.take_updates().iter().any(|update| matches!(update, Update::ReplyFinished { .. }))
}

#[test]
fn a_call_runs_after_leave_and_the_model_answers_its_result_before_the_queue() {
    let home = Home::new();
    let mut s = start(&home, |_| {});
    s.app.replies().send("Sum?").unwrap();
    reply_with(&mut s, &[SUM, SUM]);
    s.app.replies().send("Queued").unwrap();
    assert_eq!(s.app.wait_reason(), Some(Wait::Approval));
    assert!(server::calls(home.path()).is_empty() && s.next_turn().is_none());
    s.app.tools().answer(Answer::Deny).unwrap();
    s.app.tools().answer(Answer::Once).unwrap();
    finish_calls(&mut s);
    assert!(!has_finished(&mut s));
    assert!(prompt_of(&s.answer("It is 42"))[2].contains("42"));
    assert_eq!((errors(&s, 2), server::calls(home.path()).len()), (vec![true, false], 1));
    assert_eq!(prompt_of(&s.answer("Yes"))[4], "Queued");
    assert!(has_finished(&mut s));
    assert_eq!(store(&home).search("add 22", 9).unwrap()[0].message, Some(id_at(&s, 1)));
}

#[test]
fn stopping_gives_every_call_a_result_and_asks_for_no_reply() {
    let home = Home::new();
    let mut s = start(&home, |launch| launch.config.allowed_tools = vec!["test".into()]);
    s.app.replies().send("Wait").unwrap();
    reply_with(&mut s, &[("hang", "{}"), SUM]);
    assert_eq!(s.app.wait_reason(), Some(Wait::Tool));
    s.app.replies().stop();
    assert_eq!((errors(&s, 2), s.app.activity()), (vec![true, true], Activity::Idle));

    // The call was already on its way when the reply was stopped.
    s.app.replies().send("Sum?").unwrap();
    s.begin("Hm.");
    s.play([call(SUM, 0)]);
    s.app.replies().stop();
    s.play([call(SUM, 1), done(StopReason::Eos)]);
    assert_eq!((errors(&s, 5), s.app.activity()), (vec![true], Activity::Idle));
    assert!(!server::calls(home.path()).iter().any(|call| call.starts_with("add")));
}

#[test]
fn a_stored_call_never_runs_when_it_is_resumed_forked_or_edited() {
    let home = Home::new();
    let mut crashed = start(&home, |_| {});
    crashed.app.replies().send("Sum?").unwrap();
    reply_with(&mut crashed, &[SUM]);
    drop(crashed);

    let mut s = start(&home, |launch| launch.config.allowed_tools = vec!["test".into()]);
    let reply = s.app.session().tree.branch()[1].clone();
    s.app.replies().continue_reply().unwrap();
    assert!(prompt_of(&s.answer("Sorry"))[2].contains("interrupted"));
    s.app.replies().edit(reply.id, reply.content(), true).unwrap();
    s.answer("Sorry");
    assert_eq!(errors(&s, 2), [true]);
    s.app.sessions().fork(reply.id).unwrap();
    s.exchange("Next", "Yes");
    assert_eq!((errors(&s, 2), server::calls(home.path())), (vec![true], vec![]));
}

#[test]
fn the_rounds_are_limited_for_each_message() {
    let home = Home::new();
    let mut s = start(&home, |launch| {
        (launch.config.allowed_tools, launch.config.tool_rounds) = (vec!["test/add".into()], 2);
    });
    for message in 1..=2 {
        s.app.replies().send("Go on").unwrap();
        for _ in 0..3 {
            reply_with(&mut s, &[SUM]);
            finish_calls(&mut s);
        }
        assert!(s.next_turn().is_none() && has_finished(&mut s));
        assert_eq!(server::calls(home.path()).len(), 2 * message);
    }
}

#[test]
fn a_session_in_the_background_asks_and_keeps_the_leave_that_it_was_given() {
    let home = Home::new();
    let mut s = start(&home, |_| {});
    s.app.replies().send("Sum?").unwrap();
    let first = s.app.session().id;
    s.app.sessions().open_new(None).unwrap();
    reply_with(&mut s, &[SUM]);
    assert!(s.app.approval().is_none() && s.messages().contains("asks to run a tool"));
    assert_eq!(s.app.session_status(first), SessionStatus::Asking);

    s.app.sessions().open_id(first).unwrap();
    s.app.tools().answer(Answer::Session).unwrap();
    s.app.sessions().open_new(None).unwrap();
    run_while(&mut s, |s| s.app.session_status(first) == SessionStatus::Waiting);
    s.answer("42");
    s.app.replies().send("Sum here?").unwrap();
    reply_with(&mut s, &[SUM]);
    assert!(s.app.approval().is_some());

    s.app.sessions().open_id(first).unwrap();
    s.app.replies().send("Again").unwrap();
    reply_with(&mut s, &[SUM]);
    assert_eq!(s.app.wait_reason(), Some(Wait::Tool));
}

#[test]
fn a_result_keeps_its_image_when_another_model_has_loaded_meanwhile() {
    let home = Home::new();
    let mut s = start(&home, |launch| launch.config.allowed_tools = vec!["test".into()]);
    s.app.replies().send("Show me").unwrap();
    reply_with(&mut s, &[("media", "{}")]);
    let first = s.app.session().id;
    s.app.sessions().open_new(None).unwrap();
    s.app.models().choose(&fixture(Kind::Hybrid).display().to_string()).unwrap();
    s.finish_loading();
    let messages = || store(&home).load(first).unwrap().tree.branch().to_vec();
    run_while(&mut s, |_| messages().len() < 3);
    assert!(messages()[2].parts().any(|part| matches!(part, Part::Image(_))));
}

#[test]
fn a_switch_is_stored_with_its_session_alone() {
    let home = Home::new();
    let mut s = start(&home, |_| {});
    assert!(s.app.tools().switch("test/sum", false).is_err());
    s.app.tools().switch("test", false).unwrap();
    s.app.tools().switch("test/add", true).unwrap();
    assert_eq!(s.exchange("Hi", "a").prompt.conversation.tools.len(), 1);
    s.quit([]).unwrap();
    let mut s = start(&home, |_| {});
    assert_eq!(s.app.conversation().tools.len(), 1);
    s.app.sessions().open_new(None).unwrap();
    assert!(s.app.conversation().tools.len() > 1);
}

#[test]
fn a_compared_profile_is_offered_its_tools_even_if_the_session_has_none_on() {
    let home = Home::new();
    home.write("config.toml", "[profiles.sums]\ntools = ['test/add']");
    let profiles = Config::load(&home.path().join("config.toml")).unwrap().profiles;
    let mut s = start(&home, |launch| launch.config.profiles = profiles);
    s.app.tools().switch("*", false).unwrap();
    s.exchange("Hi", "a");
    s.app.replies().compare(&["precise", "sums"]).unwrap();
    let offered = s.turns().into_iter().map(|turn| turn.prompt.conversation.tools.len());
    assert_eq!(Vec::from_iter(offered), [0, 1]);
}

#[test]
fn calls_and_results_are_corrected_and_deleted_together() {
    let home = Home::new();
    let mut s = start(&home, |launch| launch.config.allowed_tools = vec!["test".into()]);
    s.app.replies().send("Sum?").unwrap();
    reply_with(&mut s, &[SUM]);
    finish_calls(&mut s);
    s.answer("Done");
    let (reply, results) = (id_at(&s, 1), id_at(&s, 2));
    s.app.context().correct(reply, "Let me add.").unwrap();
    let results = s.app.context().correct(results, "41").unwrap();
    assert_eq!(s.transcript(), ["Sum?", "Let me add.", "41", "Done"]);
    assert_eq!((s.app.session().tree.branch()[1].spans.len(), errors(&s, 2)), (1, vec![false]));

    assert_eq!(s.app.context().take_out(results).unwrap(), 2);
    assert_eq!(s.transcript(), ["Sum?", "Done"]);
    s.app.context().undo().unwrap();
    assert_eq!(s.app.context().delete_branch(results).unwrap(), 3);
}

#[cfg(unix)]
#[test]
fn a_slow_server_holds_up_a_reply_for_two_seconds_at_most() {
    let home = Home::new();
    let mut launch = launch(home.path());
    let (command, args) = (Some("sleep".into()), vec!["600".into()]);
    launch.config.mcp = vec![ServerConfig { command, args, ..ServerConfig::new("slow") }];
    let mut s = Scripted::ready(launch);
    s.app.replies().send("Hi").unwrap();
    s.app.tick(Instant::now() + Duration::from_secs(2));
    assert!(s.next_turn().is_some() && s.messages().contains("without the tools of slow"));
}

#[test]
fn a_model_with_no_tool_format_says_so_and_is_offered_none() {
    let home = Home::new();
    let mut launch = launch(home.path());
    launch.config.mcp = vec![server::config("test", home.path())];
    let mut s = Scripted::ready(launch);
    run_while(&mut s, |s| s.app.toolbox().is_starting());
    assert!(s.messages().contains("cannot call tools"));
    assert!(s.exchange("Hi", "a").prompt.conversation.tools.is_empty());
    s.app.tune().set("ctx-size", "128").unwrap();
    s.finish_loading();
    assert!(!s.messages().contains("cannot call tools"), "once is enough");
}
