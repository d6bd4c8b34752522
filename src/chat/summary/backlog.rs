//! Turns that left the window before any summary covered them.
//!
//! A summary is usually made from the window, which would pass these over. So all that follows the
//! last summary is read as a transcript, in parts, and each part's summary goes into the next.

use std::collections::VecDeque;
use std::sync::Arc;

use super::{REQUEST, REQUEST_TOKENS, SummaryRequest};
use crate::chat::estimate::{most_tokens, start_within};
use crate::chat::source::Source;
use crate::chat::{Conversation, Message, MessageId, Role, Summary, Usage};

/// In tokens. A part of this size is not halved again.
const SMALLEST_PART: usize = 16;

pub struct SummaryBacklog {
    /// Without messages.
    blank: Conversation,
    /// Of all that comes before `unread`.
    summary: Option<Summary>,
    unread: VecDeque<Arc<Message>>,
    /// The bytes of the first one's transcript that have been read.
    offset: usize,
    /// The most tokens in the next part, by estimate.
    room: usize,
    window: usize,
}

struct Part {
    text: String,
    /// How many messages end in it.
    messages: usize,
    /// Where it leaves the next one.
    offset: usize,
}

impl SummaryBacklog {
    /// `None` if the window of the `request`, which is filled as `usage`, leaves nothing out that
    /// its summary does not cover.
    pub fn of(request: &SummaryRequest, usage: &Usage) -> Option<Self> {
        let lost = usage.hidden.last().copied().max(usage.clipped.map(|(depth, _)| depth))?;
        if usage.summary.is_some_and(|(covers, _)| covers >= lost) {
            return None;
        }
        let Conversation { messages, template_kwargs, thinking, date, .. } = &request.conversation;
        let last = messages.iter().rposition(|message| message.id == request.covers)?;
        let summarised = messages[..last].iter().rposition(|message| message.summary.is_some());
        Some(Self {
            blank: Conversation {
                template_kwargs: template_kwargs.clone(),
                thinking: *thinking,
                date: *date,
                ..Conversation::default()
            },
            summary: summarised.and_then(|depth| messages[depth].summary.clone()),
            unread: messages[summarised.map_or(0, |depth| depth + 1)..=last].to_vec().into(),
            offset: 0,
            room: usual_room(usage.size),
            window: usage.size,
        })
    }

    /// How many messages are left.
    pub fn unread(&self) -> usize {
        self.unread.len()
    }

    /// Asks for a summary down to the end of the next part.
    pub fn question(&self) -> Conversation {
        let before = self.summary.as_ref().map_or(String::new(), |summary| {
            format!("Summary of a conversation so far:\n{}\n\nIt goes on:\n\n", summary.text)
        });
        let mut conversation = self.blank.clone();
        let part = self.next_part().text;
        conversation.push(Role::User, format!("{before}{}\n\n{REQUEST}", part.trim_end()));
        conversation
    }

    /// Takes in the answer to [`Self::question`]. Returns the message to store it on, unless the
    /// part ended inside one.
    pub fn advance(&mut self, summary: Summary) -> Option<MessageId> {
        let Part { messages, offset, .. } = self.next_part();
        (self.summary, self.offset, self.room) = (Some(summary), offset, usual_room(self.window));
        self.unread.drain(..messages).next_back().map(|message| message.id)
    }

    /// Halves the next part, when it took more tokens than was estimated. False if that cannot help.
    pub fn shrink(&mut self) -> bool {
        let helps = self.room > SMALLEST_PART;
        if helps {
            self.room /= 2;
        }
        helps
    }

    /// Whole messages, or else as much of the first as fits.
    fn next_part(&self) -> Part {
        let mut part = Part { text: String::new(), messages: 0, offset: self.offset };
        let mut room = self.room;
        for message in &self.unread {
            let transcript = self.transcript(message);
            let rest = &transcript[part.offset..];
            let fitting = start_within(rest, room);
            if fitting.len() < rest.len() {
                if part.messages == 0 {
                    (part.text, part.offset) = (fitting.into(), part.offset + fitting.len());
                }
                break;
            }
            part.text += rest;
            (part.messages, part.offset) = (part.messages + 1, 0);
            room = room.saturating_sub(most_tokens(rest) + 1);
        }
        part
    }

    /// Its own words in full, but of its documents only half a window, or one attached book would
    /// take hours.
    fn transcript(&self, message: &Message) -> String {
        let mut text = String::from(match message.role {
            Role::System => "System:",
            Role::User => "User:",
            Role::Assistant => "Assistant:",
            Role::Tool => "Tool:",
        });
        let mut room = self.window / 2;
        for source in Source::all_in(message) {
            if !source.is_document() {
                text += &format!("\n{}", source.text.trim());
            } else if room > 0 {
                let start = start_within(source.text, room);
                let name = source.cite(0..start.len()).unwrap_or_default();
                let quote = format!("\n[{name}]\n{start}");
                room = room.saturating_sub(most_tokens(&quote) + 1);
                text += &quote;
            }
        }
        text + "\n\n"
    }
}

/// The summary before a part and the new one take an eighth of the window each.
fn usual_room(window: usize) -> usize {
    (window * 3 / 4).saturating_sub(2 * REQUEST_TOKENS).max(window / 8)
}
