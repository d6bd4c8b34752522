//! Drives an engine as the controller does.

use std::cell::Cell;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use nkeep::chat::{Content, Conversation, Role, StopReason};
use nkeep::engine::{
    CacheKey, Command, Constraint, Engine, EngineOptions, Event, LocalEngine, ModelInfo,
    Preparation, Prompt, SnapshotOptions, SwapReport, Turn, TurnEvent, TurnId, TurnStats,
};
use nkeep::sampling::{Overrides, Settings};

use crate::support::{Draw, Draws, Oracle};

pub struct Rig {
    engine: LocalEngine,
    events: Receiver<Event>,
    draws: Draws,
    encodings: Cell<usize>,
    pub oracle: Oracle,
    pub info: Arc<ModelInfo>,
}

#[derive(Debug)]
pub struct Outcome {
    pub stop: StopReason,
    pub stats: TurnStats,
    pub swaps: Vec<SwapReport>,
    pub draws: Vec<Draw>,
}

pub fn options(window: usize) -> EngineOptions {
    EngineOptions {
        ctx_size: Some(window),
        batch_size: Some(32),
        threads: Some(1),
        ..EngineOptions::default()
    }
}

/// Snapshots on disk alone.
pub fn stored_in(dir: &Path) -> SnapshotOptions {
    SnapshotOptions { dir: Some(dir.into()), disk_budget: 1 << 30, ..SnapshotOptions::default() }
}

pub fn settings(values: &[(&str, &str)]) -> Settings {
    let mut layer = Overrides::default();
    values.iter().for_each(|(name, value)| layer.set(name, value).unwrap());
    Settings::layered([&layer])
}

pub fn asking(question: &str) -> Conversation {
    let mut conversation = Conversation::default();
    conversation.push(Role::User, question);
    conversation
}

/// Exactly `tokens` tokens, all printable ASCII, so that no reply ends inside a character.
pub fn turn(tokens: usize) -> Turn {
    let constraint = Some(Constraint::Gbnf("root ::= [!-~]*".into()));
    Turn { limit: Some(tokens), ignore_eos: true, seed: 7, constraint, ..Turn::default() }
}

pub fn turn_in(session: &str, tokens: usize) -> Turn {
    let cache = Some(CacheKey { name: session.into(), persistent: true, erasures: 0 });
    Turn { prompt: Prompt { cache, ..Prompt::default() }, ..turn(tokens) }
}

impl Rig {
    pub fn new(model: &Path, options: EngineOptions) -> Self {
        Self::load(model, options, SnapshotOptions::default()).unwrap()
    }

    pub fn load(
        model: &Path,
        options: EngineOptions,
        snapshots: SnapshotOptions,
    ) -> Result<Self, String> {
        let (sender, events) = mpsc::channel();
        let draws = Draws::default();
        let engine = LocalEngine::observed(
            snapshots,
            move |event| drop(sender.send(event)),
            draws.observer(),
        );
        engine.send(Command::Load { path: model.into(), options });
        loop {
            match next(&events) {
                Event::Loaded(info) => {
                    let (encodings, oracle) = (Cell::new(0), Oracle::new(model));
                    return Ok(Self { engine, events, draws, encodings, oracle, info });
                }
                Event::LoadFailed(reason) => return Err(reason),
                _ => {}
            }
        }
    }

    pub fn send(&self, command: Command) {
        self.engine.send(command);
    }

    pub fn next(&self) -> Event {
        let event = next(&self.events);
        if matches!(event, Event::Encoding { done, total } if done == total) {
            self.encodings.set(self.encodings.get() + 1);
        }
        event
    }

    /// How many spells of encoding images have ended, among the events so far.
    pub fn encodings(&self) -> usize {
        self.encodings.get()
    }

    /// Types `draft`, and returns once the engine has evaluated what it can of it.
    pub fn type_ahead(
        &self,
        turn: &Turn,
        conversation: &Conversation,
        draft: impl Into<Content>,
    ) -> usize {
        let prompt = Prompt { conversation: conversation.clone(), ..turn.prompt.clone() };
        self.send(Command::Prepare(Preparation { prompt, draft: draft.into(), evaluate: true }));
        self.await_idle()
    }

    /// Returns the draft's length in tokens.
    pub fn await_idle(&self) -> usize {
        let mut draft_tokens = 0;
        loop {
            match self.next() {
                Event::Prepared(prepared) => draft_tokens = prepared.unwrap().draft_tokens,
                Event::Idle => return draft_tokens,
                _ => {}
            }
        }
    }

    pub fn reply(&self, conversation: &mut Conversation, turn: Turn) -> Outcome {
        self.steer(conversation, turn, |_| {}).unwrap()
    }

    /// Runs a turn, and shows `react` each of its events.
    pub fn steer(
        &self,
        conversation: &mut Conversation,
        mut turn: Turn,
        mut react: impl FnMut(&TurnEvent),
    ) -> Result<Outcome, String> {
        turn.prompt.conversation = conversation.clone();
        let own = turn.id;
        self.send(Command::Generate(Box::new(turn)));
        let reply = conversation.begin_reply(self.info.vocabulary.id());
        let mut swaps = Vec::new();
        loop {
            let Event::Turn(id, event) = self.next() else { continue };
            if id != own {
                continue;
            }
            react(&event);
            event.apply(reply, self.info.vocabulary.id());
            match event {
                TurnEvent::Swapped { report, .. } => swaps.push(report),
                TurnEvent::Done { stop, stats } => {
                    return Ok(Outcome { stop, stats, swaps, draws: self.draws.take() });
                }
                TurnEvent::Failed(reason) => return Err(reason),
                _ => {}
            }
        }
    }

    /// Runs the turns together, numbered from 0, and shows `react` each of their events. The
    /// draws after every swap, and the first and last, are checked against the oracle.
    pub fn together(
        &self,
        turns: Vec<(&mut Conversation, Turn)>,
        mut react: impl FnMut(TurnId, &TurnEvent),
    ) -> Vec<Outcome> {
        let mut replies = Vec::new();
        for (id, (conversation, mut turn)) in (0..).zip(turns) {
            turn.prompt.conversation = conversation.clone();
            self.send(Command::Generate(Box::new(Turn { id, ..turn })));
            replies.push((conversation.begin_reply(self.info.vocabulary.id()), Vec::new(), None));
        }
        while replies.iter().any(|(.., end)| end.is_none()) {
            let Event::Turn(id, event) = self.next() else { continue };
            let (reply, swaps, end) = &mut replies[id as usize];
            react(id, &event);
            event.apply(reply, self.info.vocabulary.id());
            match event {
                TurnEvent::Swapped { report, .. } => swaps.push(report),
                TurnEvent::Done { stop, stats } => *end = Some((stop, stats)),
                TurnEvent::Failed(reason) => panic!("turn {id} failed: {reason}"),
                _ => {}
            }
        }
        let draws = self.draws.take();
        let outcome = |(id, (_, swaps, end)): (TurnId, (_, _, Option<_>))| {
            let draws: Vec<_> = draws.iter().filter(|draw| draw.turn == id).cloned().collect();
            let swapped =
                draws.windows(2).filter(|pair| pair[1].window.len() <= pair[0].window.len());
            let checked = swapped.map(|pair| &pair[1]).chain(draws.first()).chain(draws.last());
            checked.for_each(|draw| self.oracle.check(draw, &self.info.name));
            let (stop, stats) = end.unwrap();
            Outcome { stop, stats, swaps, draws }
        };
        (0..).zip(replies).map(outcome).collect()
    }

    /// Waits for a turn that was sent by hand, and returns the draws since the last look.
    pub fn await_end(&self, turn: TurnId) -> Vec<Draw> {
        while !matches!(self.next(), Event::Turn(id, TurnEvent::Done { .. }) if id == turn) {}
        self.draws.take()
    }

    /// `reply`, checking the first and last draws against the oracle.
    #[track_caller]
    pub fn checked_reply(&self, conversation: &mut Conversation, turn: Turn) -> Outcome {
        let outcome = self.reply(conversation, turn);
        self.oracle.check(outcome.draws.first().unwrap(), &self.info.name);
        self.oracle.check(outcome.draws.last().unwrap(), &self.info.name);
        outcome
    }
}

fn next(events: &Receiver<Event>) -> Event {
    events.recv_timeout(Duration::from_secs(120)).expect("the engine answers")
}

/// The fixtures' tokens for a question after a reply: the reply's last token, which was left
/// unevaluated, and the template's text with a space after each marker.
pub fn new_turn_tokens(question: &str) -> usize {
    let markers = 4;
    1 + markers
        + " \n".len()
        + " user\n".len()
        + question.len()
        + " \n".len()
        + " assistant\n".len()
}
