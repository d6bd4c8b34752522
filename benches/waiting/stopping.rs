//! How long the engine takes to be free again after a stop, at each stage of a turn.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use nkeep::chat::{Conversation, Role};
use nkeep::engine::{
    Command, Engine, EngineOptions, Event, LocalEngine, Prompt, SnapshotOptions, Steer, Turn,
    TurnEvent,
};

use crate::Setup;

/// Well inside the batch or token that the stage has started.
const INTO_STAGE: Duration = Duration::from_millis(5);

pub fn engine_free_after_stop(setup: &Setup, text: &str) -> [(&'static str, Duration); 3] {
    let (sender, events) = mpsc::channel();
    let engine =
        LocalEngine::start(SnapshotOptions::default(), move |event| drop(sender.send(event)));
    let options = EngineOptions {
        ctx_size: Some(text.len().max(256)),
        // With no room for a standby, so that there is a swap to wait for.
        cache_budget: Some(0),
        threads: Some(setup.threads),
        ..EngineOptions::default()
    };
    engine.send(Command::Load { path: setup.model.clone(), options });
    let mut conversation = Conversation { raw: true, ..Conversation::default() };
    conversation.push(Role::User, &text[..text.len() * 3 / 4]);

    let stop_at = |stage: fn(&TurnEvent) -> bool| {
        let prompt = Prompt { conversation: conversation.clone(), ..Prompt::default() };
        engine.send(Command::Generate(Box::new(Turn {
            prompt,
            ignore_eos: true,
            ..Turn::default()
        })));
        let mut turn = events
            .iter()
            .filter_map(|event| if let Event::Turn(_, event) = event { Some(event) } else { None });
        turn.find(stage);
        std::thread::sleep(INTO_STAGE);
        let pressed = Instant::now();
        engine.send(Command::Steer(0, Steer::Stop));
        turn.find(|event| matches!(event, TurnEvent::Done { .. }));
        pressed.elapsed()
    };
    [
        ("reading", stop_at(|event| matches!(event, TurnEvent::Evaluating { .. }))),
        ("writing", stop_at(|event| matches!(event, TurnEvent::Token { .. }))),
        ("swapping", stop_at(|event| matches!(event, TurnEvent::Evaluating { swap: true, .. }))),
    ]
}
