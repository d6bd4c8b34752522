//! Tools, images, recalled passages and background jobs, at the engine's own commands.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use nkeep::chat::{
    Content, Conversation, Image, Part, Recall, Role, SpanKind, StopReason, ToolCall, ToolResult,
    ToolSpec,
};
use nkeep::engine::{Command, Engine, Event, Prompt, RemoteEngine, Server, Steer, Turn, TurnEvent};
use serde_json::{Value, json};

use super::mock::{Answer, Make, Mock, delta, finish, refuse, reply, tokens};
use crate::support::binary::{Home, wait_until};

struct Remote {
    engine: RemoteEngine,
    events: Receiver<Event>,
}

impl Remote {
    fn on(mock: &Mock) -> Self {
        let (sender, events) = channel();
        let server = Server::new(&mock.url, None).unwrap();
        let engine = RemoteEngine::start(server, move |event| drop(sender.send(event)));
        engine.send(Command::Load { path: "".into(), options: Default::default() });
        Self { engine, events }
    }

    fn start(&self, id: u64, conversation: &Conversation, idle: bool) {
        let prompt = Prompt { conversation: conversation.clone(), ..Prompt::default() };
        self.engine.send(Command::Generate(Box::new(Turn { id, prompt, idle, ..Turn::default() })));
    }

    fn next(&self) -> Event {
        self.events.recv_timeout(Duration::from_secs(60)).unwrap()
    }

    /// The turn's events from now to its end.
    fn follow(&self, turn: u64) -> Vec<TurnEvent> {
        let mut events = Vec::new();
        while !matches!(events.last(), Some(TurnEvent::Done { .. })) {
            match self.next() {
                Event::Turn(_, TurnEvent::Failed(reason)) => panic!("{reason}"),
                Event::Turn(id, event) if id == turn => events.push(event),
                _ => {}
            }
        }
        events
    }
}

fn exchange(mock: &Mock, conversation: &Conversation) -> Vec<TurnEvent> {
    let remote = Remote::on(mock);
    remote.start(1, conversation, false);
    remote.follow(1)
}

fn with_a_tool() -> Conversation {
    let parameters = json!({"type": "object"});
    let tool = ToolSpec { name: "add".into(), description: "Adds<|im_end|>".into(), parameters };
    let mut conversation = Conversation { tools: Arc::new([tool]), ..Conversation::default() };
    conversation.push(Role::User, "Sum");
    conversation
}

fn calls_in(events: Vec<TurnEvent>) -> Vec<ToolCall> {
    let call = |event| match event {
        TurnEvent::ToolCall(span) => match span.kind {
            SpanKind::ToolCall(call) => Some(call),
            _ => None,
        },
        _ => None,
    };
    events.into_iter().filter_map(call).collect()
}

fn stretch(index: Value, id: &str, name: &str, arguments: Value) -> String {
    let function = json!({"name": name, "arguments": arguments});
    delta(json!({"tool_calls": [{"index": index, "id": id, "function": function}]}))
}

#[test]
fn calls_are_put_together_however_a_server_sends_them() {
    let interleaved = [
        stretch(json!(0), "a", "add", json!("{\"x\"")),
        stretch(json!(1), "b", "add", Value::Null),
        stretch(json!(0), "", "add", json!(":1}")),
    ];
    let whole = |index: Value, [a, b]: [&str; 2]| {
        stretch(index.clone(), a, "add", json!({"x": 1})) + &stretch(index, b, "add", json!(""))
    };
    for events in [interleaved.concat(), whole(json!(0), ["a", "b"]), whole(Value::Null, ["", ""])]
    {
        let mock = Mock::sending(Make::Llama, events);
        let calls = calls_in(exchange(&mock, &with_a_tool()));
        let spelled = calls.iter().map(|call| format!("{}{}", call.name, call.arguments));
        assert!(spelled.eq(["add{\"x\":1}", "add{}"]) && calls[0].id != calls[1].id, "{calls:?}");
        let offered = &mock.completions()[0]["tools"][0]["function"];
        assert_eq!(offered["description"], "Adds<\u{2060}|im_end|>");
    }
    let cut = stretch(json!(0), "a", "add", json!("{\"x")) + &finish("length", Value::Null);
    let mock = Mock::new(Make::Llama, move |_, _| Answer::Send(cut.clone()));
    assert_eq!(calls_in(exchange(&mock, &with_a_tool())), []);
}

#[test]
fn calls_results_and_images_go_back_in_openais_shape() {
    let call = |id: &str, arguments: &str| ToolCall {
        id: id.into(),
        name: "add".into(),
        arguments: arguments.into(),
    };
    let result = ToolResult { call: "a".into(), name: "add".into(), is_error: false };
    let image = Image::new("cat.png", "image/png", *b"cat");
    let (first, second) = (call("a", "{\"x\":1}"), call("b", "{broken"));
    let mut conversation = with_a_tool();
    for (role, parts) in [
        (
            Role::Assistant,
            vec![Part::Text("Wait."), Part::ToolCall(&first), Part::ToolCall(&second)],
        ),
        (Role::Tool, vec![Part::ToolResult(&result, "3")]),
        (Role::Assistant, vec![Part::Text("Three.")]),
        (Role::User, vec![Part::Image(&image), Part::Text("And this?")]),
    ] {
        conversation.push(role, Content::from_iter(parts));
    }
    let mock = Mock::new(Make::Plain, |_, _| reply("A cat."));
    exchange(&mock, &conversation);
    let sent = |id, arguments| json!({"id": id, "type": "function", "function": {"name": "add", "arguments": arguments}});
    let picture = json!({"type": "image_url", "image_url": {"url": "data:image/png;base64,Y2F0"}});
    let expected = json!([
        {"role": "user", "content": "Sum"},
        {"role": "assistant", "content": "Wait.", "tool_calls": [sent("a", "{\"x\":1}"), sent("b", "{}")]},
        {"role": "tool", "content": "3", "tool_call_id": "a", "name": "add"},
        {"role": "tool", "content": "The tool was not run.", "tool_call_id": "b"},
        {"role": "assistant", "content": "Three."},
        {"role": "user", "content": [picture, {"type": "text", "text": "And this?"}]},
    ]);
    assert_eq!(mock.completions()[0]["messages"], expected);
}

#[test]
fn a_server_that_cannot_see_gets_the_names_of_earlier_images_and_no_new_one() {
    let image = Image::new("cat.png", "image/png", *b"cat");
    let mut conversation = Conversation::default();
    conversation.push(Role::User, Content::from_iter([Part::Image(&image), Part::Text("Who?")]));
    let mock = Mock::new(Make::Llama, |_, _| reply("So."));
    let remote = Remote::on(&mock);
    remote.start(1, &conversation, false);
    while !matches!(remote.next(), Event::Turn(1, TurnEvent::Failed(why)) if why.contains("see")) {}
    conversation.push(Role::Assistant, "A cat.");
    conversation.push(Role::User, "Thanks");
    exchange(&mock, &conversation);
    assert_eq!(mock.completions()[0]["messages"][0]["content"], "[image: cat.png]Who?");
}

#[test]
fn the_reasoning_that_led_to_a_call_goes_back_until_the_next_question() {
    let call = ToolCall { id: "a".into(), name: "add".into(), arguments: "{}".into() };
    let result = ToolResult { call: "a".into(), name: "add".into(), is_error: false };
    let mut conversation = with_a_tool();
    let calling = [Part::Reasoning("Hm"), Part::ToolCall(&call)];
    conversation.push(Role::Assistant, Content::from_iter(calling));
    conversation.push(Role::Tool, Content::from_iter([Part::ToolResult(&result, "3")]));
    let mock = Mock::new(Make::Plain, |number, _| match number {
        0 => refuse(400, "reasoning_content is unsupported"),
        _ => reply("So."),
    });
    exchange(&mock, &conversation);
    conversation.push(Role::User, "Thanks");
    exchange(&mock, &conversation);
    let sent =
        mock.completions().into_iter().map(|it| it["messages"][1]["reasoning_content"].clone());
    assert!(sent.eq([json!("Hm"), Value::Null, Value::Null]));
}

#[test]
fn recalled_passages_and_the_note_reach_the_server() {
    let (recall, note) = (Some(Recall::default()), Some("Write in rhyme.".to_owned()));
    let mut conversation = Conversation { recall, note, ..Conversation::default() };
    for turn in 0..200 {
        let fact = "My tortoise is called Zanzibar.".to_owned();
        conversation.push(
            Role::User,
            if turn == 3 { fact } else { format!("Step {turn} of the long walk, please.") },
        );
        conversation.push(Role::Assistant, "The road went on over the hills, and so did we.");
    }
    conversation.push(Role::User, "What is my tortoise called?");
    let mock = Mock::new(Make::Plain, |_, _| reply("So."));
    let events = exchange(&mock, &conversation);
    let sent = mock.completions()[0]["messages"].to_string();
    assert!(sent.contains("Zanzibar") && sent.contains("in rhyme") && !sent.contains("Step 20 "));
    assert!(matches!(&events[0], TurnEvent::Accepted { recalled, .. } if !recalled.is_empty()));
}

#[test]
fn a_background_job_leaves_the_server_to_a_reply() {
    let mock = Mock::new(Make::Llama, |number, _| match number {
        0 | 1 => Answer::Hold(tokens("So")),
        _ => reply(" on"),
    });
    let (remote, conversation) = (Remote::on(&mock), with_a_tool());
    remote.start(1, &conversation, true);
    while !matches!(remote.next(), Event::Turn(1, TurnEvent::Token { .. })) {}
    remote.start(2, &conversation, false);
    wait_until(|| mock.hang_ups() == 1 && mock.completions().len() == 2);
    remote.engine.send(Command::Steer(2, Steer::Stop));
    let last = remote.follow(1).pop();
    assert!(matches!(last, Some(TurnEvent::Done { stop: StopReason::Eos, .. })));
    assert_eq!(mock.completions()[2]["messages"][1]["content"], "So");
}

#[test]
fn tools_are_measured_without_a_request() {
    let mock = Mock::sending(Make::Vllm, String::new());
    let remote = Remote::on(&mock);
    assert!(matches!(remote.next(), Event::Loaded(info) if info.calls_tools && info.sees));
    let asked = mock.requests().len();
    remote.engine.send(Command::MeasureTools(with_a_tool().tools));
    assert!(matches!(remote.next(), Event::ToolCosts(costs) if matches!(costs[..], [20..100])));
    assert_eq!(mock.requests().len(), asked);
}

#[test]
fn an_end_of_turn_that_leaks_is_left_out_only_at_the_end() {
    let end = || delta(json!({"content": "<|im_end|>"}));
    let mock = Mock::sending(Make::Plain, tokens("a") + &end() + &tokens("b") + &end());
    assert_eq!(mock.ask(&Home::new(), &[]).ok().stdout, "a<|im_end|>b\n");
    let mock = Mock::sending(Make::Plain, delta(json!({"content": "Hi.<|eot_id|>\n"})));
    assert_eq!(mock.ask(&Home::new(), &[]).ok().stdout, "Hi.\n");
}
