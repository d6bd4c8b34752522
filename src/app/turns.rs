//! Starting and stopping replies.
//!
//! The engine has one turn at a time, and keeps it until its last event, also after a stop: the
//! next prompt must include the tokens that were still on their way.

use anyhow::{Result, bail, ensure};

use super::stream::Running;
use super::{App, ModelState};
use crate::chat::{Message, MessageId, Role};
use crate::engine::{Command, Steer, Turn, TurnId};
use crate::sampling::TokenId;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    Idle,
    /// A reply is due, but the model is not ready for it yet.
    Waiting,
    /// The prompt is being evaluated, or tokens are coming.
    Writing,
    Paused,
}

/// A reply to write. Its message is already in the tree.
#[derive(Clone, Debug)]
pub(super) struct Request {
    pub reply: MessageId,
    /// The first message that was added for it, which a refusal removes.
    pub added: Option<MessageId>,
    /// Where the branch ended before.
    pub previous_leaf: Option<MessageId>,
    /// What a refusal hands back.
    pub typed: Option<String>,
    pub first_token: Option<TokenId>,
    /// Instead of the session's, for a comparison.
    pub preset: Option<String>,
    pub new_seed: bool,
}

impl Request {
    pub fn continuing(reply: MessageId) -> Self {
        let (added, previous_leaf, typed, first_token, preset) = Default::default();
        Self { reply, added, previous_leaf, typed, first_token, preset, new_seed: false }
    }
}

#[derive(Default)]
pub(super) struct Turns {
    pub running: Option<Running>,
    /// Always in the current session.
    pub waiting: Option<Request>,
    last_id: TurnId,
    /// The next reply waits before its first token.
    hold_next: bool,
    watched: bool,
}

impl Turns {
    pub fn is_idle(&self) -> bool {
        self.running.is_none() && self.waiting.is_none()
    }

    /// The running turn, unless it was stopped.
    fn live(&self) -> Option<&Running> {
        self.running.as_ref().filter(|turn| !turn.stopped)
    }
}

impl App {
    pub fn activity(&self) -> Activity {
        match self.turns.live() {
            Some(turn) if turn.paused => Activity::Paused,
            Some(_) => Activity::Writing,
            None if self.turns.waiting.is_some() => Activity::Waiting,
            None => Activity::Idle,
        }
    }

    /// The reply that is being written or waited for. It may still be empty.
    pub fn active_reply(&self) -> Option<MessageId> {
        let live = self.turns.live().map(|turn| &turn.request);
        live.or(self.turns.waiting.as_ref()).map(|request| request.reply)
    }

    /// The engine still owes the last event of a turn, if only of a stopped one.
    pub fn has_open_turn(&self) -> bool {
        self.turns.running.is_some()
    }

    /// Sends a message, or queues it during a reply, and clears the draft. An error changes nothing.
    pub fn send(&mut self, text: &str) -> Result<()> {
        ensure!(!text.trim().is_empty(), "type a message first");
        self.check_model()?;
        self.draft.clear();
        self.queued.push(text.to_owned());
        if self.activity() == Activity::Idle {
            self.send_next_queued();
        } else {
            self.save_now();
        }
        Ok(())
    }

    /// Adds these to the branch and answers the last, or continues it if it is the model's.
    pub fn send_messages(&mut self, messages: Vec<Message>) -> Result<()> {
        ensure!(!messages.is_empty(), "there is no message to answer");
        self.make_way()?;
        self.append_and_answer(messages, None);
        Ok(())
    }

    /// Stops the reply, or the whole comparison. A queued message is sent next.
    pub fn stop(&mut self) {
        self.stop_replies();
        self.advance();
    }

    /// Between replies, holds the next one before its first token.
    pub fn pause(&mut self) {
        self.turns.hold_next = self.turns.live().is_none();
        self.steer(Steer::Pause, true);
    }

    pub fn is_paused(&self) -> bool {
        self.turns.hold_next || self.activity() == Activity::Paused
    }

    /// Writes one token, pausing first if need be.
    pub fn step(&mut self) {
        if self.activity() == Activity::Writing {
            self.pause();
        }
        self.steer(Steer::Step, true);
    }

    pub fn resume(&mut self) {
        self.turns.hold_next = false;
        self.steer(Steer::Resume, false);
    }

    /// Cuts the reasoning short.
    pub fn answer_now(&mut self) {
        if self.turns.live().is_some() {
            self.steer_running(Steer::AnswerNow);
        }
    }

    /// Whether [`Stats::candidates`](super::Stats::candidates) is filled.
    pub fn watch_candidates(&mut self, watch: bool) {
        if std::mem::replace(&mut self.turns.watched, watch) != watch {
            self.steer_running(Steer::Watch(watch));
            self.stats.candidates.clear();
        }
    }

    fn steer(&mut self, steer: Steer, paused: bool) {
        if let Some(turn) = self.turns.running.as_mut().filter(|turn| !turn.stopped) {
            turn.paused = paused;
            self.stats.restart_rate();
            self.steer_running(steer);
        }
    }

    fn steer_running(&self, steer: Steer) {
        if self.turns.running.is_some() {
            self.command(Command::Steer(self.turns.last_id, steer));
        }
    }

    pub(super) fn tune(&self) {
        if let Some(turn) = self.turns.live().filter(|turn| turn.request.preset.is_none()) {
            debug_assert_eq!(turn.session, self.session.id);
            self.steer_running(Steer::Tune(self.effective.sampling.clone()));
        }
    }

    fn check_model(&mut self) -> Result<()> {
        if self.server.is_some() && matches!(self.model(), ModelState::Failed { .. }) {
            // It may have come up since.
            self.load_first_model();
        }
        match self.model() {
            ModelState::Failed { reason, .. } => bail!("no model is loaded: {reason}"),
            _ => Ok(()),
        }
    }

    /// Before asking for a reply other than by sending a message.
    pub(super) fn make_way(&mut self) -> Result<()> {
        self.check_model()?;
        self.stop_replies();
        Ok(())
    }

    /// Before leaving the branch or the session, which the queued messages were meant for.
    pub(super) fn stop_everything(&mut self) {
        self.stop_replies();
        self.unqueue();
    }

    fn stop_replies(&mut self) {
        if let Some(request) = self.turns.waiting.take() {
            self.drop_if_empty(self.session.id, &request);
        }
        self.stop_running_turn();
    }

    pub(super) fn stop_running_turn(&mut self) {
        if let Some(turn) = self.turns.running.as_mut().filter(|turn| !turn.stopped) {
            turn.stopped = true;
            self.stats.end_turn();
            self.steer_running(Steer::Stop);
        }
    }

    fn send_next_queued(&mut self) {
        let text = self.queued.remove(0);
        self.append_and_answer(vec![Message::new(None, Role::User, &text)], Some(text));
    }

    fn append_and_answer(&mut self, messages: Vec<Message>, typed: Option<String>) {
        self.refresh_session();
        self.answer_under(self.session.tree.leaf(), messages, typed);
    }

    /// Adds a chain of messages, commits it, and asks for the reply to it.
    pub(super) fn answer_under(
        &mut self,
        mut parent: Option<MessageId>,
        messages: Vec<Message>,
        typed: Option<String>,
    ) {
        self.settle_settings();
        if self.model_info().is_some() {
            self.record_first_model();
        }
        let previous_leaf = self.session.tree.leaf();
        let mut added = None;
        let mut last_role = Role::User;
        for message in messages {
            last_role = message.role;
            parent = Some(self.session.tree.add(Message { parent, ..message }));
            added = added.or(parent);
        }
        self.save_now();
        let reply = match parent {
            Some(last) if last_role == Role::Assistant => last,
            _ => self.add_empty_reply(parent),
        };
        self.request(Request { added, previous_leaf, typed, ..Request::continuing(reply) });
    }

    pub(super) fn add_empty_reply(&mut self, parent: Option<MessageId>) -> MessageId {
        self.session.tree.add(Message::new(parent, Role::Assistant, ""))
    }

    pub(super) fn request(&mut self, request: Request) {
        if request.preset.is_none() {
            self.comparison = None;
        }
        self.turns.waiting = Some(request);
        self.advance();
    }

    /// Gives the engine its next piece of work, if it is free for one.
    pub(super) fn advance(&mut self) {
        if self.turns.running.is_some() {
            return;
        }
        if self.turns.waiting.is_none() && !self.queued.is_empty() {
            return self.send_next_queued();
        }
        if self.model_info().is_some() {
            match self.turns.waiting.take() {
                Some(request) => self.generate(request),
                None => self.prepare(),
            }
        }
    }

    fn generate(&mut self, request: Request) {
        self.settle_settings();
        self.record_first_model();
        let settings = match &request.preset {
            Some(preset) => self.sampling_with(&self.layer_with_preset(preset)),
            None => self.effective.sampling.clone(),
        };
        // Short enough to type, and for llama.cpp's own tools to take.
        let drawn = u64::from(rand::random_range(0..u32::MAX));
        let seed = settings.seed.filter(|_| !request.new_seed).unwrap_or(drawn);
        let mut messages: Vec<_> = self.session.tree.ancestry(request.reply).cloned().collect();
        messages.reverse();

        self.turns.last_id += 1;
        let options = &self.reply_options;
        let turn = Turn {
            id: self.turns.last_id,
            prompt: self.prompt(messages),
            settings,
            seed,
            limit: options.token_limit(),
            ignore_eos: options.ignore_eos || options.endless,
            endless: options.endless,
            constraint: options.constraint.clone(),
            reasoning_budget: options.reasoning_budget,
            foreground: true,
            watch: self.turns.watched,
            first_token: request.first_token,
            paused: std::mem::take(&mut self.turns.hold_next),
        };
        self.turns.running = Running::new(self, &turn, request);
        self.command(Command::Generate(Box::new(turn)));
    }

    /// The seed of the reply being written.
    pub fn seed(&self) -> Option<u64> {
        self.turns.running.as_ref().map(|turn| turn.seed)
    }

    /// No model will answer the waiting messages.
    pub(super) fn withdraw_waiting(&mut self) {
        self.unqueue();
        if let Some(request) = self.turns.waiting.take() {
            self.withdraw(&request);
        }
    }

    /// Undoes a request in the current session, and hands back what was typed for it.
    pub(super) fn withdraw(&mut self, request: &Request) {
        let Some(added) = request.added else { return };
        self.session.tree.remove(added);
        if let Some(leaf) = request.previous_leaf {
            self.session.tree.select(leaf);
        }
        if let Some(typed) = &request.typed {
            self.hand_back(typed);
        }
        if let Some(settings) = self.settings_before_flags.take() {
            self.session.settings = settings;
        }
        self.save_now();
    }
}
