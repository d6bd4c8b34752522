//! What the engine is told about a session.

use std::sync::Arc;

use crate::app::reply_options::ReplyOptions;
use crate::app::settings::Effective;
use crate::chat::{Conversation, Message, Role};
use crate::engine::Turn;

/// The next exchange is expected to be as long as the mean of this many replies, plus a question.
const RECENT_REPLIES: usize = 3;
const QUESTION_TOKENS: usize = 100;
const BYTES_PER_TOKEN: usize = 4;

pub(super) fn conversation(
    messages: Vec<Arc<Message>>,
    settings: &Effective,
    options: &ReplyOptions,
    date: i64,
) -> Conversation {
    Conversation {
        system: settings.system.clone(),
        messages,
        raw: settings.raw,
        keep: settings.keep,
        // A constraint covers the whole reply, so the engine leaves no place to think.
        thinking: options.constraint.as_ref().map_or(settings.thinking, |_| Some(false)),
        template_kwargs: options.template_kwargs.clone(),
        date,
    }
}

/// A turn with only the bounds filled in.
pub(super) fn bounded_turn(options: &ReplyOptions) -> Turn {
    Turn {
        limit: options.token_limit(),
        ignore_eos: options.ignore_eos || options.endless,
        endless: options.endless,
        constraint: options.constraint.clone(),
        reasoning_budget: options.reasoning_budget,
        ..Turn::default()
    }
}

/// In tokens. Sending a message does not change it, so the prefill and the turn agree.
pub(super) fn expected_exchange(branch: &[Arc<Message>]) -> usize {
    let replies = branch.iter().rev().filter(|m| m.role == Role::Assistant && !m.text.is_empty());
    let lengths = replies.take(RECENT_REPLIES).map(|reply| match reply.tokens().len() {
        0 => reply.text.len() / BYTES_PER_TOKEN,
        tokens => tokens,
    });
    let (count, sum) = lengths.fold((0, 0), |(count, sum), length| (count + 1, sum + length));
    QUESTION_TOKENS + sum / count.max(1)
}
