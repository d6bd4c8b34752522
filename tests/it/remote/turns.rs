//! Several turns at once, through the engine's protocol.

use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use nkeep::chat::{Role, StopReason};
use nkeep::engine::{
    Command, Engine, EngineOptions, Event, Preparation, Prompt, RemoteEngine, Server, Steer, Turn,
    TurnEvent, TurnId,
};

use super::mock::{Answer, Make, Mock, refuse, reply, tokens};
use crate::support::binary::wait_until;

fn load() -> Command {
    Command::Load { path: "".into(), options: EngineOptions::default() }
}

fn start(mock: &Mock) -> (RemoteEngine, Receiver<Event>) {
    let (sender, events) = mpsc::channel();
    let server = Server::new(&mock.url, None).unwrap();
    let engine = RemoteEngine::start(server, move |event| drop(sender.send(event)));
    engine.send(load());
    (engine, events)
}

fn prompt(question: &str) -> Prompt {
    let mut prompt = Prompt::default();
    prompt.conversation.push(Role::User, question);
    prompt
}

fn generate(id: TurnId) -> Command {
    Command::Generate(Box::new(Turn { id, prompt: prompt(&id.to_string()), ..Turn::default() }))
}

#[track_caller]
fn next<T>(events: &Receiver<Event>, wanted: impl Fn(Event) -> Option<T>) -> T {
    let mut all = std::iter::from_fn(|| events.recv_timeout(Duration::from_secs(60)).ok());
    all.find_map(wanted).expect("the event comes")
}

fn token(event: Event) -> Option<(TurnId, String)> {
    match event {
        Event::Turn(id, TurnEvent::Token { text, .. }) => Some((id, text)),
        _ => None,
    }
}

fn done(event: Event) -> Option<(TurnId, StopReason)> {
    match event {
        Event::Turn(id, TurnEvent::Done { stop, .. }) => Some((id, stop)),
        _ => None,
    }
}

#[test]
fn turns_run_together_and_each_is_steered_alone() {
    // It repeats the question and waits, and ends a reply that it is asked to continue.
    let mock = Mock::new(Make::Llama, |_, body| match body["messages"][1].is_null() {
        true => Answer::Hold(tokens(body["messages"][0]["content"].as_str().unwrap())),
        false => reply("end"),
    });
    let (engine, events) = start(&mock);
    (1..=4).for_each(|id| engine.send(generate(id)));
    let mut first: Vec<_> = (0..4).map(|_| next(&events, token)).collect();
    first.sort();
    assert_eq!(first, [1, 2, 3, 4].map(|id| (id, id.to_string())));

    engine.send(Command::Prepare(Preparation::default()));
    engine.send(Command::Draft("A draft of some words".into()));
    next(&events, |e| matches!(e, Event::Prepared(Ok(p)) if p.draft_tokens > 2).then_some(()));
    engine.send(Command::Describe(prompt("Shown")));
    let is_shown = |e| matches!(e, Event::WindowText(Ok(window)) if window.text.contains("Shown"));
    next(&events, |event| is_shown(event).then_some(()));

    engine.send(Command::Steer(2, Steer::Stop));
    assert_eq!(next(&events, done), (2, StopReason::Cancel));
    engine.send(Command::Steer(3, Steer::Pause));
    wait_until(|| mock.hang_ups() == 2);
    engine.send(Command::Steer(3, Steer::Resume));
    assert_eq!(next(&events, token), (3, "end".into()));
    assert_eq!(next(&events, done), (3, StopReason::Eos));
    assert_eq!((mock.hang_ups(), mock.completions().len()), (2, 5));

    engine.send(load());
    let mut last = [next(&events, done), next(&events, done)];
    last.sort_by_key(|(id, _)| *id);
    assert_eq!(last, [(1, StopReason::Cancel), (4, StopReason::Cancel)]);
    next(&events, |event| matches!(event, Event::Loaded(_)).then_some(()));
}

#[test]
fn a_429_is_a_refusal() {
    let (engine, events) = start(&Mock::new(Make::Llama, |_, _| refuse(429, "Slow down")));
    engine.send(generate(1));
    let first = next(&events, |event| matches!(event, Event::Turn(..)).then_some(event));
    assert!(matches!(first, Event::Turn(1, TurnEvent::Failed(why)) if why.contains("Slow down")));
}
