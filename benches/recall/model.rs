//! The local engine, one request at a time.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};

use anyhow::{Error, Result, bail};
use nkeep::chat::{Conversation, Usage};
use nkeep::engine::{
    Command, Engine, EngineOptions, Event, LocalEngine, ModelInfo, Prompt, SnapshotOptions, Steer,
    Turn, TurnEvent, WindowText,
};
use nkeep::sampling::{Overrides, Settings};

pub struct Model {
    engine: LocalEngine,
    events: Receiver<Event>,
    pub info: Arc<ModelInfo>,
}

impl Model {
    pub fn load(path: &str, window: usize) -> Result<Self> {
        let (sender, events) = mpsc::channel();
        let engine =
            LocalEngine::start(SnapshotOptions::default(), move |it| drop(sender.send(it)));
        let options = EngineOptions { ctx_size: Some(window), ..EngineOptions::default() };
        engine.send(Command::Load { path: path.into(), options });
        loop {
            match events.recv()? {
                Event::Loaded(info) => return Ok(Self { engine, events, info }),
                Event::LoadFailed(reason) => bail!(reason),
                _ => {}
            }
        }
    }

    pub fn window(&self, conversation: Conversation) -> Result<WindowText> {
        self.engine.send(Command::Describe(Prompt { conversation, ..Prompt::default() }));
        loop {
            if let Event::WindowText(window) = self.events.recv()? {
                return window.map_err(Error::msg);
            }
        }
    }

    /// Adds an empty reply with its window's cut, without evaluating that window.
    pub fn accept(&self, conversation: &mut Conversation) -> Result<()> {
        let prompt = Prompt { conversation: conversation.clone(), ..Prompt::default() };
        let turn = Turn { prompt, ..Turn::default() };
        let stop = Command::Steer(turn.id, Steer::Stop);
        self.engine.send(Command::Generate(turn.into()));
        self.engine.send(stop);
        self.follow(conversation).map(drop)
    }

    /// Adds a reply, and returns the window as it ends. Seed 0 takes the likeliest tokens.
    pub fn reply(&self, conversation: &mut Conversation, limit: usize, seed: u64) -> Result<Usage> {
        let mut layer = Overrides::default();
        if seed == 0 {
            layer.set("temp", "0")?;
        }
        self.engine.send(Command::Generate(Box::new(Turn {
            prompt: Prompt { conversation: conversation.clone(), ..Prompt::default() },
            settings: Settings::layered([&layer]),
            limit: Some(limit),
            seed,
            ..Turn::default()
        })));
        self.follow(conversation)
    }

    fn follow(&self, conversation: &mut Conversation) -> Result<Usage> {
        let tokenizer = self.info.vocabulary.id();
        let (reply, mut last) = (conversation.begin_reply(tokenizer), Usage::default());
        loop {
            let Event::Turn(_, event) = self.events.recv()? else { continue };
            event.apply(reply, tokenizer);
            match event {
                TurnEvent::Accepted { usage, .. } | TurnEvent::Swapped { usage, .. } => {
                    last = usage
                }
                TurnEvent::Token { used, .. } => last.used = used,
                TurnEvent::Done { .. } => return Ok(last),
                TurnEvent::Failed(reason) => bail!(reason),
                _ => {}
            }
        }
    }
}
