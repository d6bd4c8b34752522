//! Work done while the user reads and types: restoring, swapping early and evaluating the draft.

use std::time::Duration;

use anyhow::Result;

use super::memory::Goal;
use super::model::MemoryKind;
use super::worker::Worker;
use super::{CacheKey, Event, Preparation, Prepared};
use crate::chat::{Role, Window};
use crate::sampling::HISTORY_CAPACITY;

/// A pause this long suggests that the draft is finished.
const PAUSE: Duration = Duration::from_millis(350);

/// Room made in advance, so that most replies never wait for the context to grow.
const REPLY_ROOM: usize = 200;

pub struct Ahead {
    cache: Option<CacheKey>,
    /// The prompt as if the draft had been sent.
    window: Window,
    checkpoints: Vec<usize>,
    /// The tokens before the draft, and those that more typing will not change.
    history: usize,
    settled: usize,
    /// When to evaluate the rest too, so that Enter has nothing left to wait for.
    finish_after: Option<Duration>,
    finishing: bool,
}

impl Ahead {
    /// Answers with `Prepared`, and returns the work if any is wanted.
    pub fn plan(worker: &Worker, preparation: Preparation) -> Option<Self> {
        let evaluate = preparation.evaluate;
        let (prepared, ahead) = match Self::measure(worker, preparation) {
            Ok((prepared, ahead)) => (Ok(prepared), Some(ahead)),
            Err(error) => (Err(error.to_string()), None),
        };
        worker.emit(Event::Prepared(prepared));
        ahead.filter(|_| evaluate)
    }

    fn measure(
        worker: &Worker,
        Preparation { prompt, draft, evaluate }: Preparation,
    ) -> Result<(Prepared, Self)> {
        let Worker { planner, model, .. } = worker;
        let mut conversation = prompt.conversation;
        // An empty session may never be saved, and nothing would remove its snapshot.
        let cache = prompt.cache.filter(|_| !conversation.messages.is_empty());
        conversation.push(Role::User, &draft);
        conversation.begin_reply(model.vocabulary.id());
        let window = planner.plan(&conversation, prompt.reserve)?;

        let last_word = draft.trim_end().trim_end_matches(char::is_alphanumeric).trim_end().len();
        // Scripts without spaces have no last word to wait for.
        let last_word = last_word.max(draft.floor_char_boundary(draft.len().saturating_sub(24)));
        let history = planner.settled(&conversation, &window, 0)?;
        let settled = planner.settled(&conversation, &window, last_word)?.max(history);
        let typed = planner.settled(&conversation, &window, draft.len())?;
        let prepared =
            Prepared { usage: window.usage.clone(), draft_tokens: typed.saturating_sub(history) };

        let mut checkpoints = Vec::new();
        if evaluate {
            checkpoints = worker.checkpoints(&conversation, &window)?;
            // Fills the tokenizer's cache for the penalty history.
            planner.prompter.recent_tokens(&conversation, HISTORY_CAPACITY);
        }
        // The rest is evaluated on a guess, so only where a wrong one is cheap to take back.
        let may_finish = !draft.trim().is_empty() && worker.memory.kind() != MemoryKind::Recurrent;
        let delay = if draft.ends_with(['.', '?', '!', '。', '？', '！']) {
            Duration::ZERO
        } else {
            PAUSE
        };
        let finish_after = may_finish.then_some(delay);
        Ok((
            prepared,
            Self { cache, window, checkpoints, history, settled, finish_after, finishing: false },
        ))
    }

    /// How long no command must come before the next step.
    pub fn delay(&self) -> Duration {
        self.finish_after.filter(|_| self.finishing).unwrap_or_default()
    }

    /// Works until a command comes, and returns what is left. Errors wait for the turn itself.
    pub fn advance(self, worker: &mut Worker) -> Option<Self> {
        worker.claim(self.cache.as_ref(), &self.window.tokens);
        if !self.finishing {
            worker.memory.reserve(self.window.tokens.len() + REPLY_ROOM).ok()?;
        }
        let length = if self.finishing { self.window.tokens.len() } else { self.settled };
        let goal = Goal {
            tokens: &self.window.tokens[..length],
            logits: self.finishing,
            batch: worker.setup.idle_batch,
            ..worker.goal(&self.window, &self.checkpoints)
        };
        let inbox = &mut worker.host.inbox;
        let work = worker.memory.hold(goal, &mut |_, _| inbox.waiting().next().is_none()).ok()?;
        if length > self.history || worker.draft_start.is_some() {
            worker.draft_start =
                (worker.memory.ledger().len() > self.history).then_some(self.history);
        }
        if !work.finished {
            return Some(self);
        }
        if self.finishing || self.finish_after.is_none() {
            worker.emit(Event::Idle);
            return None;
        }
        Some(Self { finishing: true, ..self })
    }
}
