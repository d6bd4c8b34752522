//! Passages as the model reads them.

use std::ops::Range;
use std::sync::Arc;

use crate::chat::source::Source;
use crate::chat::{Message, Role};

const EARLIER: &str = "Earlier in this conversation:";
const EXCERPTS: &str = "Excerpts, not the whole text:";
/// Stands where text was left out.
pub const GAP: &str = "[…]";

/// Bytes of the message at `depth`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Quote {
    pub depth: usize,
    pub range: Range<usize>,
}

impl Quote {
    pub fn contains(&self, other: &Self) -> bool {
        self.depth == other.depth
            && self.range.start <= other.range.start
            && other.range.end <= self.range.end
    }
}

/// Each under its speaker, or under its file and place. Raw text has neither, and reads as an
/// abridged copy of itself.
pub fn write_quotes(messages: &[Arc<Message>], quotes: &[Quote], raw: bool) -> String {
    let (mut text, mut last_heading) = (String::new(), None);
    for Quote { depth, range } in quotes {
        let message = &messages[*depth];
        let words = &message.text[range.clone()];
        let place = Source::at(message, range.start).and_then(|source| {
            source.cite(range.start.checked_sub(source.start)?..range.end - source.start)
        });
        let heading = if place.is_some() { EXCERPTS } else { EARLIER };
        if !raw && last_heading.replace(heading) != Some(heading) {
            text += &format!("{}{heading}", if text.is_empty() { "" } else { "\n\n" });
        }
        text += &match place {
            _ if raw => format!("\n{GAP}\n{words}"),
            Some(place) => format!("\n\n[{place}]\n{words}"),
            None => format!("\n{}: {words}", speaker(message.role)),
        };
    }
    text
}

fn speaker(role: Role) -> &'static str {
    match role {
        Role::System => "System",
        Role::User => "User",
        Role::Assistant => "Assistant",
        Role::Tool => "Tool",
    }
}
