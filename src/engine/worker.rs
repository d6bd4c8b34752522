//! Serves commands with one model and one context, and keeps track of whose memory that holds.

use std::sync::Arc;
use std::sync::mpsc::RecvTimeoutError;
use std::time::Duration;

use anyhow::Result;

use super::ahead::Ahead;
use super::context::Context;
use super::local::Host;
use super::memory::{Goal, Memory};
use super::model::{MemoryKind, Model};
use super::setup::{self, ContextSetup, Placement};
use super::{
    CacheKey, Command, EngineOptions, Event, Prompt, SwapMode, WindowText, fingerprint, turn,
};
use crate::chat::{Conversation, Planner, Window, common_prefix};
use crate::sampling::TokenId;

/// How long the engine must be idle before it stores a snapshot unasked.
const QUIET_SPELL: Duration = Duration::from_secs(20);
/// A snapshot that lacks no more tokens than this is not worth replacing.
const FEW_TOKENS: usize = 8;

pub struct Worker<'a> {
    pub host: &'a mut Host,
    pub model: &'a Model,
    pub planner: Planner<'a>,
    pub setup: ContextSetup,
    pub memory: Memory<'a>,
    /// Where an unsent draft starts in the ledger, if it holds one.
    pub draft_start: Option<usize>,
    fingerprint: u128,
    owner: Option<CacheKey>,
    /// The tokens of the owner's snapshot.
    stored: Vec<TokenId>,
}

impl Worker<'_> {
    /// Returns when the engine is dropped, or with a `Load` as the next command.
    pub fn run(
        host: &mut Host,
        model: &Model,
        placement: &Placement,
        weights: u128,
        options: &EngineOptions,
    ) -> Result<()> {
        let setup = ContextSetup::new(model, placement, options)?;
        let prompter = model.prompter(options.chat_template.as_deref())?;
        let context = Context::new(model, &setup, setup.first_capacity, host.inbox.brake.clone())?;
        let info = setup::describe(model, placement, &setup, prompter.has_template());
        let mut worker = Worker {
            host,
            model,
            planner: Planner { prompter: &prompter, size: setup.window },
            fingerprint: fingerprint::of_context(weights, model, &setup),
            setup,
            memory: Memory::new(context, model.memory_kind()),
            draft_start: None,
            owner: None,
            stored: Vec::new(),
        };
        worker.emit(Event::Loaded(Arc::new(info)));
        worker.serve();
        worker.store();
        Ok(())
    }

    fn serve(&mut self) {
        let mut ahead: Option<Ahead> = None;
        loop {
            let patience = match &ahead {
                Some(ahead) => Some(ahead.delay()),
                // Storing would throw the draft's evaluation away.
                None => (self.is_unsaved() && self.draft_start.is_none()).then_some(QUIET_SPELL),
            };
            match self.host.inbox.wait(patience) {
                Ok(Command::Prepare(preparation)) => {
                    let overtaken =
                        |next: &Command| matches!(next, Command::Prepare(_) | Command::Generate(_));
                    if !self.host.inbox.waiting().any(overtaken) {
                        ahead = Ahead::plan(self, preparation);
                    }
                }
                Ok(Command::Generate(request)) => {
                    ahead = None;
                    turn::run(self, *request);
                }
                Ok(Command::Steer(_, crate::engine::Steer::Stop)) => ahead = None,
                Ok(forget @ Command::Forget(_)) => {
                    // Work ahead would claim the memory again for the text that is to be forgotten.
                    ahead = None;
                    self.answer(forget);
                }
                Ok(load @ Command::Load { .. }) => return self.host.inbox.put_back(load),
                Ok(other) => self.answer(other),
                Err(RecvTimeoutError::Timeout) => match ahead.take() {
                    Some(work) => ahead = work.advance(self),
                    None => self.store(),
                },
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    /// Handles the commands that mean the same during a turn and between turns.
    pub fn answer(&mut self, command: Command) {
        match command {
            Command::Steer(_, crate::engine::Steer::Watch(on)) => self.host.watching = on,
            Command::Describe(prompt) => {
                let text = self.window_text(prompt).map_err(|error| error.to_string());
                self.emit(Event::WindowText(text));
            }
            Command::Forget(name) => {
                self.owner.take_if(|owner| owner.name == name);
                self.host.snapshots.forget(&name);
                self.report_warm();
            }
            _ => {}
        }
    }

    pub fn emit(&self, event: Event) {
        (self.host.emit)(event);
    }

    fn window_text(&self, Prompt { mut conversation, reserve, .. }: Prompt) -> Result<WindowText> {
        conversation.begin_reply(self.model.vocabulary.id());
        let spell = |tokens: &[TokenId]| self.model.vocabulary.spell(tokens);
        Ok(WindowText::new(self.planner, &conversation, reserve, spell)?)
    }

    /// Where the memory should be able to come back to; nowhere if it can go back anywhere.
    pub fn checkpoints(&self, conversation: &Conversation, window: &Window) -> Result<Vec<usize>> {
        Ok(match self.memory.kind() {
            MemoryKind::Plain => Vec::new(),
            _ => self.planner.branch_points(conversation, window)?,
        })
    }

    pub fn goal<'g>(&self, window: &'g Window, checkpoints: &'g [usize]) -> Goal<'g> {
        Goal {
            tokens: &window.tokens,
            logits: true,
            guess: &[],
            checkpoints,
            batch: self.setup.batch,
            shift: window.is_swapped() && self.setup.swap == SwapMode::Shift,
        }
    }

    /// Hands the memory to `key`: stores it for its last owner, and restores the new one's
    /// snapshot if that has more of `tokens`.
    pub fn claim(&mut self, key: Option<&CacheKey>, tokens: &[TokenId]) {
        if self.owner.as_ref() == key {
            return;
        }
        // Fetched first, so that storing the other cannot evict it.
        let snapshot = key.and_then(|key| self.host.snapshots.get(key, self.fingerprint));
        self.store();
        self.owner = key.cloned();
        self.draft_start = None;
        self.stored.clear();
        if let Some(snapshot) =
            snapshot.filter(|snapshot| snapshot.tokens().len() <= self.setup.window)
        {
            self.stored.extend(snapshot.tokens());
            if self.memory.reusable_from(&snapshot, tokens) > self.memory.reusable(tokens) {
                self.memory.restore(&snapshot);
            }
        }
        // The last owner's text must not end up in this one's snapshot.
        if self.memory.ledger() != self.stored {
            self.memory.rewind(common_prefix(self.memory.ledger(), tokens));
        }
        self.report_warm();
    }

    fn is_unsaved(&self) -> bool {
        let ledger = self.memory.ledger();
        let settled = &ledger[..self.draft_start.unwrap_or(usize::MAX).min(ledger.len())];
        let covered =
            settled.strip_prefix(&self.stored[..]).is_some_and(|rest| rest.len() <= FEW_TOKENS);
        !covered
            && !settled.is_empty()
            && self.owner.as_ref().is_some_and(|key| self.host.snapshots.accepts(key))
    }

    fn store(&mut self) {
        if let Some(key) = self.owner.as_ref().filter(|_| self.is_unsaved()) {
            if let Some(length) = self.draft_start.take() {
                self.memory.rewind(length);
            }
            // Noted even on failure, which would otherwise be retried at every quiet spell.
            self.stored = self.memory.ledger().to_vec();
            if let Ok(snapshot) = self.memory.snapshot(self.fingerprint) {
                self.host.snapshots.put(key, snapshot);
            }
        }
    }

    fn report_warm(&self) {
        let mut keys = self.host.snapshots.keys();
        keys.extend(self.owner.iter().map(|owner| owner.name.clone()));
        keys.sort();
        keys.dedup();
        self.emit(Event::Warm(keys));
    }
}
