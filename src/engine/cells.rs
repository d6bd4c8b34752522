//! The ids that stand for an image's cells among the tokens of a window.
//!
//! An image is one or more *pieces*, such as its tiles, with the model's marker tokens between them.
//! Each cell of a piece has an id above any vocabulary. Its top bits say where the piece ends and
//! whether the cell takes a position, so a ledger or a snapshot needs nothing beside its ids.

use std::ops::Range;

use xxhash_rust::xxh3::{xxh3_64_with_seed, xxh3_128};

use crate::sampling::TokenId;

const CELL: TokenId = 1 << 31;
const ENDS_PIECE: TokenId = 1 << 30;
/// Under M-RoPE a piece takes fewer positions than cells.
const NO_POSITION: TokenId = 1 << 29;

/// The ids of a piece. `content` stands for all that its embeddings depend on.
pub fn of_piece(content: &[u8], cells: usize, positions: usize) -> impl Iterator<Item = TokenId> {
    (0..cells).map(move |index| {
        let hash = xxh3_64_with_seed(content, index as u64) as TokenId % NO_POSITION;
        let end = if index + 1 == cells { ENDS_PIECE } else { 0 };
        CELL | end | if index < positions { 0 } else { NO_POSITION } | hash
    })
}

pub fn is_cell(token: TokenId) -> bool {
    token & CELL != 0
}

fn is_inside_piece(token: TokenId) -> bool {
    token & (CELL | ENDS_PIECE) == CELL
}

/// How many fewer positions than cells these take.
pub fn without_position(tokens: &[TokenId]) -> usize {
    tokens.iter().filter(|&&token| is_cell(token) && token & NO_POSITION != 0).count()
}

/// `tokens` without the start of a piece at their end.
pub fn whole(tokens: &[TokenId]) -> &[TokenId] {
    let end = tokens.iter().rposition(|&token| !is_inside_piece(token));
    &tokens[..end.map_or(0, |last| last + 1)]
}

/// The whole pieces that end after the first `from` tokens.
pub fn pieces(tokens: &[TokenId], from: usize) -> impl Iterator<Item = Range<usize>> {
    let mut at = whole(&tokens[..from.min(tokens.len())]).len();
    std::iter::from_fn(move || {
        let start = at + tokens[at..].iter().position(|&token| is_cell(token))?;
        at = start + 1 + tokens[start..].iter().position(|&token| !is_inside_piece(token))?;
        Some(start..at)
    })
}

/// Names a piece by its ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PieceKey(pub u128);

impl PieceKey {
    pub fn of(cells: &[TokenId]) -> Self {
        Self(xxh3_128(bytemuck::cast_slice(cells)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_are_found_from_their_ids_alone() {
        let mut tokens = vec![7];
        tokens.extend(of_piece(b"a", 6, 3).chain(of_piece(b"b", 2, 2)).chain([8]));
        assert!(pieces(&tokens, 0).eq([1..7, 7..9]));
        assert!(pieces(&tokens, 6).eq([1..7, 7..9]));
        assert_eq!(pieces(&tokens[..8], 7).next(), None);
        let lengths = (0..=10).map(|length| whole(&tokens[..length]).len());
        assert!(lengths.eq([0, 1, 1, 1, 1, 1, 1, 7, 7, 9, 10]));
        assert_eq!(without_position(&tokens), 3);
    }
}
