//! Changing, pausing, stopping and continuing a reply that a server writes.

use std::time::Duration;

use nkeep::app::Pick;
use nkeep::chat::StopReason;
use nkeep::engine::Server;
use serde_json::{Value, json};

use super::mock::{Answer, Make, Mock, delta, finish, reply, thought, tokens};
use super::rig::Rig;
use crate::support::binary::Home;

/// It writes "One two" and waits. Every later request gets " three four".
fn hesitant(make: Make) -> (Mock, Rig, Home) {
    let mock = Mock::new(make, |number, _| match number {
        0 => Answer::Hold(tokens("One| two")),
        _ => reply(" three| four"),
    });
    let home = Home::new();
    let mut rig = Rig::new(&home, &mock.url);
    rig.begin("two");
    (mock, rig, home)
}

#[test]
fn a_change_takes_effect_at_once_where_the_server_can_continue() {
    for make in [Make::Llama, Make::Vllm] {
        let (mock, mut rig, _home) = hesitant(make);
        rig.app.tune().set("temperature", "0.25").unwrap();
        let message = rig.finish();
        assert_eq!(message.text, "One two three four");
        assert_eq!(message.reply.as_ref().unwrap().changes[0].offset, "One two".len());
        let [first, second] = &mock.completions()[..] else { panic!("two requests") };
        assert_eq!(second["temperature"], 0.25);
        assert_eq!(second["messages"][1], json!({"role": "assistant", "content": "One two"}));
        assert_eq!(second["continue_final_message"], true);
        assert_ne!(first["seed"], second["seed"]);
    }
}

#[test]
fn a_server_that_cannot_continue_says_so_and_keeps_the_reply() {
    let (mock, mut rig, _home) = hesitant(Make::Plain);
    rig.app.tune().set("temperature", "0.25").unwrap();
    rig.until(|rig| {
        rig.told.contains("cannot continue a reply, so the change applies from the next")
    });
    rig.app.replies().stop();
    assert!(rig.finish().reply.as_ref().unwrap().changes.is_empty());
    rig.app.replies().continue_reply().unwrap();
    assert_eq!(rig.finish().text, "One two");
    assert!(rig.told.contains("regenerate it instead"));
    assert_eq!(mock.completions().len(), 1);
}

#[test]
fn stopping_hangs_up_on_a_silent_server() {
    let (mock, mut rig, _home) = hesitant(Make::Llama);
    rig.app.replies().stop();
    assert_eq!(rig.finish().reply.as_ref().unwrap().stop, Some(StopReason::Cancel));
    rig.until(|_| mock.hang_ups() == 1);
    rig.app.replies().continue_reply().unwrap();
    assert_eq!(rig.finish().text, "One two three four");
}

#[test]
fn a_pause_stops_the_server_and_a_step_writes_one_token() {
    let (mock, mut rig, _home) = hesitant(Make::Vllm);
    rig.app.replies().pause();
    rig.until(|_| mock.hang_ups() == 1);
    rig.app.replies().step();
    rig.until(|rig| rig.last().text.ends_with("three"));
    rig.app.replies().resume();
    assert_eq!(rig.finish().text, "One two three three four");
}

#[test]
fn a_stall_keeps_the_partial_reply() {
    for filler in [String::new(), ": keep-alive\n\n".into(), delta(json!({"content": ""}))] {
        let mock = Mock::new(Make::Llama, move |_, _| match filler.as_str() {
            "" => Answer::Hold(tokens("One")),
            filler => Answer::Repeat(tokens("One"), filler.into()),
        });
        let (mut server, home) = (Server::new(&mock.url, None).unwrap(), Home::new());
        server.stall_timeout = Duration::from_millis(500);
        let mut rig = Rig::on(&home, server);
        rig.begin("One");
        assert_eq!(rig.finish().text, "One");
        assert!(rig.told.contains("stopped answering"));
    }
}

#[test]
fn keep_alive_comments_alone_time_out() {
    let mock = Mock::new(Make::Llama, |_, _| Answer::Repeat(String::new(), ":\n\n".into()));
    let (mut server, home) = (Server::new(&mock.url, None).unwrap(), Home::new());
    server.stall_timeout = Duration::from_millis(50);
    let mut rig = Rig::on(&home, server);
    rig.app.replies().send("Question").unwrap();
    rig.until(|rig| rig.told.contains("stopped answering"));
}

#[test]
fn an_alternative_can_be_read_and_picked_after_a_restart() {
    let (mock, home) = (Mock::new(Make::Llama, |_, _| reply(" a| b")), Home::new());
    let mut rig = Rig::new(&home, &mock.url);
    rig.begin("b");
    rig.quit();

    let mut rig = Rig::new(&home, &mock.url);
    let (id, stored) = (rig.last().id, rig.last().reply.clone().unwrap());
    let [chosen, other, rest, ..] = stored.tokens[1].token.alternatives;
    let texts = [chosen, other].map(|odds| stored.token_text(odds.id, None).unwrap());
    assert_eq!(texts, [" b", " other"]);
    assert!((other.p - 0.135).abs() < 0.001 && rest.p == 0.0);
    rig.app.replies().branch_at_token(id, 1, Pick::Token(other.id)).unwrap();
    let message = rig.finish();
    assert_eq!(message.text, " a other a b");
    for record in message.tokens() {
        let text = message.reply.as_ref().unwrap().token_text(record.token.odds.id, None);
        assert_eq!(text.unwrap(), &message.text[record.range()]);
    }
}

#[test]
fn reasoning_is_a_block_that_can_be_cut_short_and_is_not_sent_again() {
    let mock = Mock::new(Make::Llama, |number, _| match number {
        0 => Answer::Hold(thought("Hm")),
        1 => reply("Yes"),
        _ => Answer::Send(thought("So") + &tokens("No") + &finish("stop", Value::Null)),
    });
    let home = Home::new();
    let mut rig = Rig::new(&home, &mock.url);
    rig.begin("Hm");
    rig.app.replies().answer_now();
    let parts = rig.finish().split_reasoning();
    assert_eq!((parts.reasoning, parts.answer), (Some("Hm"), "Yes"));
    assert_eq!(mock.completions()[1]["prompt"], "rendered<think>\nHm</think>\n\n");

    rig.begin("No");
    let parts = rig.finish().split_reasoning();
    assert_eq!((parts.reasoning, parts.answer), (Some("So"), "No"));
    assert_eq!(mock.completions()[2]["messages"][1]["content"], "Yes");
}

#[test]
fn a_draft_is_measured_but_never_sent() {
    let (mock, home) = (Mock::new(Make::Llama, |_, _| reply("a")), Home::new());
    let mut rig = Rig::new(&home, &mock.url);
    rig.app.set_draft("Some private words.");
    rig.until(|rig| rig.app.stats().draft_tokens > 2);
    rig.app.set_draft("Far too many words. ".repeat(200));
    rig.until(|rig| rig.app.stats().usage.as_ref().is_some_and(|it| !it.excerpted.is_empty()));
    rig.quit();
    let paths: Vec<_> = mock.requests().into_iter().map(|request| request.path).collect();
    assert_eq!(paths, ["/v1/models", "/props"]);
}
