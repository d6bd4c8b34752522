//! A reply as the stretches that the cursor stops on, found by binary search.

use std::ops::Range;

use crate::chat::Message;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Piece {
    pub bytes: Range<usize>,
    /// The index of its first token; `None` for text that no token covers.
    pub token: Option<usize>,
}

impl Piece {
    /// Tokens that share a character are one piece, because a branch cannot start between them.
    pub fn at(message: &Message, byte: usize) -> Option<Self> {
        let (tokens, length) = (message.tokens(), message.text.len());
        if byte >= length {
            return None;
        }
        let index = tokens.partition_point(|record| record.range().end <= byte);
        let next_start = tokens.get(index).map_or(length, |record| record.range().start);
        if byte < next_start {
            let start = index.checked_sub(1).map_or(0, |before| tokens[before].range().end);
            return Some(Self { bytes: start..next_start, token: None });
        }
        let joins_next = |index: usize| {
            let (record, next) = (tokens[index], tokens.get(index + 1));
            !record.token.whole && next.is_some_and(|next| next.start == record.end)
        };
        let first = (0..index).rfind(|&before| !joins_next(before)).map_or(0, |before| before + 1);
        let last = (index..tokens.len()).find(|&index| !joins_next(index))?;
        let bytes = tokens[first].range().start..tokens[last].range().end;
        Some(Self { bytes, token: Some(first) })
    }

    pub fn beside(&self, message: &Message, forward: bool) -> Option<Self> {
        Self::at(message, if forward { self.bytes.end } else { self.bytes.start.checked_sub(1)? })
    }

    /// The model's probability for it.
    pub fn p(&self, message: &Message) -> Option<f32> {
        self.token.map(|index| message.tokens()[index].token.odds.p)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chat::{Role, Token};

    #[test]
    fn split_characters_join_and_typed_text_stands_alone() {
        let mut reply = Message::new(None, Role::Assistant, "So");
        for (text, whole) in [(" ", false), ("", false), ("你", true), ("", true), ("!", true)] {
            reply.push_token(Token { whole, ..Token::default() }, text);
        }
        reply.text.push_str(" Bye");
        let walk = |from, forward| {
            let pieces =
                std::iter::successors(Piece::at(&reply, from), |at| at.beside(&reply, forward));
            pieces.map(|piece| (&reply.text[piece.bytes], piece.token)).collect::<Vec<_>>()
        };
        let mut expected = [("So", None), (" 你", Some(0)), ("!", Some(4)), (" Bye", None)];
        assert_eq!(walk(0, true), expected);
        expected.reverse();
        assert_eq!(walk(reply.text.len() - 1, false), expected);
    }
}
