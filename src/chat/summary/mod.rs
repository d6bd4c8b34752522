//! The running summary: when one is due, and the conversation that asks for it.

mod backlog;

pub use backlog::SummaryBacklog;

use super::{Conversation, Message, MessageId, Role, Summary, ToolChoice, Usage};

const REQUEST: &str = "Write a short summary of everything above, from the very beginning. Keep \
    every name, and who or what it is, and keep the facts, numbers and decisions. Write only the \
    summary.";
/// About the tokens of the request and its markers.
const REQUEST_TOKENS: usize = 64;
/// In a large window a longer summary would take more time than it is worth.
const LONGEST: usize = 512;

/// A turn that writes a summary. It adds one question to the window that is in the KV cache.
#[derive(Clone, Debug)]
pub struct SummaryRequest {
    /// It ends with the question. It wants no room reserved.
    pub conversation: Conversation,
    /// The message to store the summary on.
    pub covers: MessageId,
    /// In tokens.
    pub limit: usize,
}

impl SummaryRequest {
    /// After the reply that left the window as `usage`, if the next swap could drop turns that no
    /// summary covers. That swap may come while the user reads, so a summary is written early.
    pub fn due(conversation: &Conversation, usage: &Usage) -> Option<Self> {
        let newest_first = conversation.messages.iter().rev();
        let uncovered = newest_first.take_while(|message| message.summary.is_none());
        let is_due = usage.used >= usage.size / 2
            && uncovered.map(|message| tokens_of(message)).sum::<usize>() >= usage.size / 3;
        Self::now(conversation, usage).filter(|_| is_due)
    }

    /// `None` if there is no reply to summarise, or no use for a summary.
    pub fn now(conversation: &Conversation, usage: &Usage) -> Option<Self> {
        let Conversation { messages, raw, .. } = conversation;
        let ends_turn = |depth: usize| {
            messages[depth].role == Role::Assistant
                && messages.get(depth + 1).is_none_or(|next| next.role == Role::User)
        };
        let last = (0..messages.len()).rfind(|&depth| ends_turn(depth))?;
        if *raw || !conversation.recalls() {
            return None;
        }
        // An eighth holds its heading too.
        let limit = (usage.size / 8).saturating_sub(12).clamp(8, LONGEST);

        // In a full window the request would swap out the very turns that it is for. It then leaves
        // out the newest, which the swap keeps.
        let mut lacking = (usage.used + REQUEST_TOKENS + limit).saturating_sub(usage.size);
        let (mut depth, mut left_out) = (last, 0);
        while depth > 0 && messages[depth].summary.is_none() && (lacking > 0 || !ends_turn(depth)) {
            left_out += tokens_of(&messages[depth]);
            lacking = lacking.saturating_sub(tokens_of(&messages[depth]));
            depth -= 1;
        }
        let can_leave_out =
            ends_turn(depth) && messages[depth].summary.is_none() && left_out <= usage.size / 3;
        let covered = if can_leave_out { depth } else { last };

        let mut conversation =
            Conversation { is_aside: true, tool_choice: ToolChoice::None, ..conversation.clone() };
        conversation.messages.truncate(covered + 1);
        conversation.push(Role::User, REQUEST);
        Some(Self { conversation, covers: messages[covered].id, limit })
    }
}

impl Summary {
    /// The answer in `reply`, without a last sentence that its limit broke off.
    pub fn written(reply: &Message) -> Option<Self> {
        let text = reply.split_reasoning().answer.trim();
        let is_broken_off =
            reply.reply.as_ref().is_some_and(|it| it.stop == Some(super::StopReason::Limit));
        let end = text.rmatch_indices(['.', '!', '?', '。', '\n']).next().filter(|_| is_broken_off);
        let text = end.map_or(text, |(at, mark)| text[..at + mark.len()].trim_end());
        (!text.is_empty()).then(|| Self { text: text.into(), edited: false })
    }
}

/// About how many it takes in later windows.
fn tokens_of(message: &Message) -> usize {
    let answer = message.split_reasoning().answer;
    let start = message.text.len() - answer.len();
    let records = message.tokens();
    let generated = records.len() - records.partition_point(|it| it.range().start < start);
    generated.max(answer.len() / 4)
}
