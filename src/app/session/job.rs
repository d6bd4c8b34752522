//! A turn whose reply is for nkeep itself: a title, a summary, or notes on part of a document.

use crate::app::services::Services;
use crate::chat::{Conversation, Message, PromptError, Role, StopReason, ToolChoice};
use crate::engine::{CacheKey, Command, Prompt, Steer, Turn, TurnEvent, TurnId};
use crate::sampling::{Overrides, Param, Settings};

/// A job should report facts, however creative the session's own sampling is.
const TEMPERATURE: f64 = 0.3;

pub(super) enum Urgency {
    /// It forks this session's KV cache, and gives way to every reply.
    Idle(Option<CacheKey>),
    /// The user is waiting for it.
    Awaited,
}

pub(super) struct Job {
    id: TurnId,
    reply: Message,
    /// The most tokens that it may write.
    limit: usize,
}

impl Job {
    pub fn start(
        mut conversation: Conversation,
        limit: usize,
        urgency: Urgency,
        with: &mut Services,
    ) -> Self {
        conversation.tool_choice = ToolChoice::None;
        let mut sampling = Overrides::default();
        sampling.set_value(Param::Temperature, TEMPERATURE).expect("the value is in range");
        let (idle, cache) = match urgency {
            Urgency::Idle(cache) => (true, cache),
            Urgency::Awaited => (false, None),
        };
        // Turning thinking off would change some system prompts, and so lose the cached prefix.
        let reasoning_budget = with.models.abilities().runs_idle_jobs.then_some(0);
        if reasoning_budget.is_none() {
            conversation.thinking = Some(false);
        }
        let id = with.outbox.next_turn_id();
        tracing::debug!(turn = id, idle, "starting a job");
        with.outbox.command(Command::Generate(Box::new(Turn {
            id,
            prompt: Prompt { conversation, cache, reserve: 0 },
            settings: Settings::default().with(&sampling),
            limit: Some(limit),
            reasoning_budget,
            idle,
            ..Turn::default()
        })));
        Self { id, reply: Message::new(None, Role::Assistant, ""), limit }
    }

    pub fn is(&self, turn: TurnId) -> bool {
        self.id == turn
    }

    /// Whether the event says that the prompt leaves the reply too little of the window.
    pub fn overflows(&self, event: &TurnEvent) -> bool {
        match event {
            TurnEvent::Accepted { usage, .. } => usage.used > usage.size.saturating_sub(self.limit),
            TurnEvent::Failed(reason) => PromptError::says_too_long(reason),
            _ => false,
        }
    }

    /// After the last event: the reply, or why there is none.
    pub fn follow(&mut self, event: &TurnEvent) -> Option<Result<Message, String>> {
        event.apply(&mut self.reply, 0);
        match event {
            TurnEvent::Done { stop: StopReason::Cancel, .. } => {
                Some(Err("the model was replaced meanwhile; try again".into()))
            }
            TurnEvent::Done { .. } => Some(Ok(self.reply.clone())),
            TurnEvent::Failed(reason) => Some(Err(reason.clone())),
            _ => None,
        }
    }

    /// Nothing waits for its last events.
    pub fn cancel(self, with: &mut Services) {
        with.outbox.command(Command::Steer(self.id, Steer::Stop));
    }
}
