//! Follows a streaming reply from its reasoning to its answer, without rereading it for each token.

use crate::chat::Message;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// The text could still grow into a marker that opens reasoning.
    Undecided,
    Reasoning {
        closer: &'static str,
    },
    /// Past the markers, but with no answer yet.
    Closed,
    /// The answer starts at this byte.
    Answer {
        start: usize,
    },
}

impl Phase {
    pub fn of(reply: &Message, raw: bool) -> Self {
        let parts = reply.split_reasoning();
        match parts.closer {
            _ if raw => Self::Answer { start: 0 },
            _ if parts.undecided => Self::Undecided,
            Some(closer) => Self::Reasoning { closer },
            None if parts.answer.is_empty() => Self::Closed,
            None => Self::Answer { start: reply.text.len() - parts.answer.len() },
        }
    }

    /// The phase now that `reply` has grown by `added` bytes.
    pub fn after(self, reply: &Message, added: usize) -> Self {
        let end_holds = |closer: &str| {
            let from = reply.text.len().saturating_sub(added + closer.len());
            reply.text[reply.text.floor_char_boundary(from)..].contains(closer)
        };
        match self {
            Self::Answer { .. } => self,
            Self::Reasoning { closer } if !end_holds(closer) => self,
            _ => Self::of(reply, false),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chat::Role;

    #[test]
    fn following_a_reply_agrees_with_reading_it_whole() {
        for text in
            ["<think>é, é</think>\n\nYes </think>", " <thing>", "<|channel|>final<|message|>A"]
        {
            let mut reply = Message::new(None, Role::Assistant, "");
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
