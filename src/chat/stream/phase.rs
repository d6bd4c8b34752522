//! Follows a streaming reply from its reasoning to its answer, without rereading it for each token.

use crate::chat::Message;

/// The last characters of the markers that can end reasoning, but for a template's own closer.
const MARKER_ENDS: [char; 3] = ['>', ']', '▷'];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// The text could still grow into a marker.
    Undecided,
    Reasoning {
        /// The last character of the marker that closes it.
        until: char,
    },
    /// Past the markers, but with no answer yet.
    Closed,
    /// The answer starts at this byte.
    Answer { start: usize },
}

impl Phase {
    pub fn of(reply: &Message, raw: bool) -> Self {
        let split = reply.split_reasoning();
        match split.closer.and_then(|closer| closer.chars().last()) {
            _ if raw => Self::Answer { start: 0 },
            _ if split.undecided => Self::Undecided,
            Some(until) => Self::Reasoning { until },
            None if split.answer.is_empty() => Self::Closed,
            None => Self::Answer { start: reply.text.len() - split.answer.len() },
        }
    }

    /// The phase now that `reply` has grown by `added` bytes.
    pub fn after(self, reply: &Message, added: usize) -> Self {
        let new =
            &reply.text[reply.text.floor_char_boundary(reply.text.len().saturating_sub(added))..];
        let may_end_marker = new.contains(MARKER_ENDS);
        let from_server = reply.reply.as_ref().is_some_and(|r| r.format.may_close_alone());
        match self {
            Self::Answer { start: 0 } if may_end_marker && from_server => Self::of(reply, false),
            Self::Answer { .. } => self,
            Self::Reasoning { until } if !may_end_marker && !new.contains(until) => self,
            _ => Self::of(reply, false),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chat::{ReplyFormat, Role};

    #[test]
    fn following_a_reply_agrees_with_reading_it_whole() {
        for text in [
            "<think>é, é</think>\n\nYes </think>",
            " <thing>",
            "<|channel|>final<|message|>A",
            "<|channel|>analysis<|message|>a<|end|><|channel|>commentary<|message|>b<|end|>c",
            "<|START_THINKING|>a<|END_THINKING|><|START_TEXT|>b",
            "a◁/think▷ b",
        ] {
            let mut reply = Message::new(None, Role::Assistant, "");
            reply.begin_reply(0).format = ReplyFormat::unknown();
            let mut phase = Phase::of(&reply, false);
            for c in text.chars() {
                reply.text.push(c);
                phase = phase.after(&reply, c.len_utf8());
                assert_eq!(phase, Phase::of(&reply, false), "{:?}", reply.text);
            }
            assert!(matches!(phase, Phase::Answer { .. }));
        }
    }
}
