//! Requests beside a chat, on an engine that the test plays by hand.

use std::net::TcpStream;

use nkeep::app::MOST_GUESTS;
use nkeep::chat::{Part, Role, Span, SpanKind, StopReason, ToolCall, ToolChoice};
use nkeep::engine::{Command, Event, ModelInfo, Steer, Turn, TurnEvent};
use nkeep::server::{Options, Serving};
use serde_json::{Value, json};

use super::client::{CHAT, Client, Response, question};
use crate::support::binary::{Home, wait_until};
use crate::support::scripted::{Scripted, accepted, done, launch, model_info, token};

struct Shared {
    chat: Scripted,
    client: Client,
    serving: Option<Serving>,
    _home: Home,
}

impl Shared {
    fn new() -> Self {
        let home = Home::new();
        let mut chat = Scripted::start(launch(home.path()));
        let info = ModelInfo::clone(&model_info(Default::default()));
        chat.emit(Event::Loaded(ModelInfo { calls_tools: true, ..info }.into()));
        let options = Options { port: 0, key: None, ..Options::new(&Default::default()) };
        let serving = Serving::start(chat.app.guests(), &options).unwrap();
        Self { chat, client: Client(serving.address()), serving: Some(serving), _home: home }
    }

    #[track_caller]
    fn until(&mut self, mut is_so: impl FnMut(&mut Scripted) -> bool) {
        wait_until(|| {
            while let Ok(event) = self.chat.events.try_recv() {
                self.chat.app.handle(event);
            }
            is_so(&mut self.chat)
        });
    }

    fn open(&mut self, body: &Value) -> TcpStream {
        let before = self.chat.app.guest_turns();
        let stream = self.client.open(CHAT, "", &body.to_string());
        self.until(|chat| chat.app.guest_turns() > before);
        stream
    }

    /// The turn that the request makes, and the answer when the engine sends these events.
    fn exchange(&mut self, body: &Value, events: Vec<TurnEvent>) -> (Turn, Response) {
        let stream = self.open(body);
        let turn = self.chat.turn();
        self.chat.play([accepted()].into_iter().chain(events));
        (turn, Response::read(stream))
    }

    fn until_stopped(&mut self, turn: &Turn) {
        let stops = |command: &Command| matches!(command, Command::Steer(id, Steer::Abandon) if *id == turn.id);
        self.until(|chat| chat.commands().iter().any(stops));
    }
}

fn letters(text: &str, stop: StopReason) -> Vec<TurnEvent> {
    text.chars().map(|letter| token(&letter.to_string())).chain([done(stop)]).collect()
}

#[test]
fn a_request_runs_behind_the_chat_and_leaves_no_trace_in_it() {
    let mut shared = Shared::new();
    shared.chat.app.tune().set("system", "Private.").unwrap();
    shared.chat.app.tune().set("temperature", "1.7").unwrap();
    shared.chat.app.replies().send("Mine").unwrap();
    let own = shared.chat.turn();
    let (turn, answer) =
        shared.exchange(&question("Hi", json!({})), letters("Yo", StopReason::Eos));
    assert_eq!(answer.ok()["choices"][0]["message"]["content"], "Yo");
    assert!(own.foreground && !turn.foreground && turn.settings != own.settings);
    let conversation = &turn.prompt.conversation;
    assert!(turn.prompt.cache.is_none() && conversation.system.is_none() && conversation.uncut);
    assert_eq!((shared.chat.transcript(), shared.chat.app.guest_turns()), (vec!["Mine", ""], 0));
}

#[test]
fn reasoning_comes_apart_from_the_content() {
    let mut shared = Shared::new();
    for (text, reasoning, content) in [
        ("<think>\nHm, é.\n</think>\n\nYes <b>", "Hm, é.", "Yes <b>"),
        (
            "<|channel|>analysis<|message|>Hm<|end|><|start|>assistant<|channel|>final<|message|>A",
            "Hm",
            "A",
        ),
        ("<think>Hm", "Hm", ""),
        ("<th", "", "<th"),
    ] {
        let events = || letters(text, StopReason::Limit);
        let (_, streamed) = shared.exchange(&question("Hi", json!({"stream": true})), events());
        assert_eq!(streamed.streamed("/delta/reasoning_content"), reasoning);
        assert_eq!(streamed.streamed("/delta/content"), content);
        let inline = question("Hi", json!({"reasoning_format": "none"}));
        assert_eq!(
            shared.exchange(&inline, events()).1.ok()["choices"][0]["message"]["content"],
            text
        );
    }
}

#[test]
fn a_last_message_from_the_assistant_is_continued() {
    let messages =
        json!([{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "He"}]);
    let events = letters("llo", StopReason::Eos);
    let (turn, answer) = Shared::new().exchange(&json!({"messages": messages}), events);
    assert_eq!(turn.prompt.conversation.open_reply().unwrap().text, "He");
    assert_eq!(answer.ok()["choices"][0]["message"]["content"], "llo");
}

#[test]
fn calls_go_to_the_client_and_its_results_come_back() {
    let mut shared = Shared::new();
    let call = |id: &str| ToolCall { id: id.into(), name: "add".into(), arguments: "{}".into() };
    let event = |id| TurnEvent::ToolCall(Span { range: 0..0, kind: SpanKind::ToolCall(call(id)) });
    let events = || vec![event("a"), event("b"), done(StopReason::Eos)];
    let tool = json!({"type": "function", "function": {"name": "add"}});
    let mut body = question("Sum", json!({"tools": [tool], "tool_choice": tool}));

    let (turn, answer) = shared.exchange(&body, events());
    assert_eq!(turn.prompt.conversation.tool_choice, ToolChoice::Named("add".into()));
    let choice = answer.ok()["choices"][0].take();
    assert_eq!(
        (&choice["finish_reason"], &choice["message"]["content"]),
        (&json!("tool_calls"), &Value::Null)
    );

    let result = |id, text| json!({"role": "tool", "tool_call_id": id, "content": text});
    let messages = body["messages"].as_array_mut().unwrap();
    messages.extend([choice["message"].clone(), result("b", "2"), result("a", "1")]);
    (body["stream"], body["tool_choice"]) = (json!(true), json!("auto"));
    body["parallel_tool_calls"] = false.into();
    let (turn, answer) = shared.exchange(&body, events());
    assert_eq!(answer.chunks()[1]["choices"][0]["delta"]["tool_calls"][1]["index"], 1);
    assert!(turn.prompt.conversation.single_call);
    let messages = &turn.prompt.conversation.messages;
    assert!(messages[1].parts().eq([Part::ToolCall(&call("a")), Part::ToolCall(&call("b"))]));
    let results = messages[2].parts().map(|part| match part {
        Part::ToolResult(result, text) => format!("{} {} {text}", result.name, result.call),
        other => panic!("{other:?}"),
    });
    assert!(results.eq(["add b 2", "add a 1"]) && messages[2].role == Role::Tool);
}

#[test]
fn hanging_up_stops_the_turn_and_so_does_the_end_of_serving() {
    let mut shared = Shared::new();
    for (streams, hangs_up) in [(false, true), (true, true), (true, false)] {
        let mut stream = Some(shared.open(&question("Hi", json!({"stream": streams}))));
        let turn = shared.chat.begin("So far");
        if hangs_up {
            stream.take();
        } else {
            shared.serving.take();
        }
        shared.until_stopped(&turn);
        shared.chat.play([done(StopReason::Cancel)]);
        assert_eq!(shared.chat.app.guest_turns(), 0);
    }
}

#[test]
fn a_client_that_does_not_read_is_dropped_and_never_waited_for() {
    let mut shared = Shared::new();
    let _stream = shared.open(&question("Hi", json!({"stream": true})));
    let turn = shared.chat.begin("A");
    shared.chat.play(std::iter::repeat_n(token(&"word ".repeat(200)), 50_000));
    shared.until_stopped(&turn);
}

#[test]
fn a_reply_that_the_engine_ends_early_is_an_error() {
    let mut shared = Shared::new();
    let cancelled = || letters("Half", StopReason::Cancel);
    shared.exchange(&question("Hi", json!({})), cancelled()).1.assert_refused(503, "cut_off");
    let (_, streamed) = shared.exchange(&question("Hi", json!({"stream": true})), cancelled());
    assert_eq!(streamed.chunks().pop().unwrap()["error"]["code"], "cut_off");
}

#[test]
fn a_load_waits_for_the_requests_unless_a_message_needs_it() {
    let loads =
        |chat: &mut Scripted| chat.commands().iter().any(|it| matches!(it, Command::Load { .. }));
    for sends in [false, true] {
        let mut shared = Shared::new();
        let _stream = shared.open(&question("Hi", json!({})));
        let turn = shared.chat.begin("A");
        shared.chat.app.tune().set("ctx-size", "128").unwrap();
        assert!(!loads(&mut shared.chat));
        match sends {
            true => shared.chat.app.replies().send("Mine").unwrap(),
            false => shared.chat.play_in(turn.id, [done(StopReason::Eos)]),
        }
        assert!(loads(&mut shared.chat));
    }
}

#[test]
fn a_few_run_at_once_and_the_queue_has_an_end() {
    let (mut shared, body) = (Shared::new(), question("Hi", json!({})));
    let (mut streams, mut running) = (Vec::new(), Vec::new());
    // The last two take the spare places.
    for count in 1..=6 {
        streams.push(shared.open(&body));
        shared.until(|chat| {
            running.extend(chat.turns());
            running.len() == count
        });
    }
    streams.extend((6..MOST_GUESTS).map(|_| shared.client.open(CHAT, "", &body.to_string())));
    shared.until(|chat| chat.app.guest_turns() == MOST_GUESTS);
    assert!(shared.chat.turns().is_empty());
    let client = shared.client;
    let late = std::thread::spawn(move || client.send(CHAT, &body));
    shared.until(|_| late.is_finished());
    late.join().unwrap().assert_refused(429, "256");

    streams.truncate(7);
    shared.until(|chat| chat.app.guest_turns() == 7);
    shared.chat.play_in(running[0].id, [accepted(), done(StopReason::Eos)]);
    assert_eq!(shared.chat.turns().len(), 1);
}
