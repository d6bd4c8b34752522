//! The exact tokens that a sequence holds, and which of their cells it shares.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::chat::common_prefix;
use crate::engine::cells;
use crate::sampling::TokenId;

/// A clone stands for the same cells of the KV cache.
#[derive(Clone, Debug, Default)]
pub struct Ledger {
    tokens: Vec<TokenId>,
    /// A number that no other cell ever had, for each token.
    cells: Vec<u64>,
    /// How many of the tokens take no position.
    without_position: usize,
}

impl Ledger {
    pub fn tokens(&self) -> &[TokenId] {
        &self.tokens
    }

    pub fn len(&self) -> usize {
        self.tokens.len()
    }

    pub fn is_empty(&self) -> bool {
        self.tokens.is_empty()
    }

    /// How many of `tokens` it starts with.
    pub fn matching(&self, tokens: &[TokenId]) -> usize {
        common_prefix(&self.tokens, tokens)
    }

    /// `length`, or less if that would cut a piece of an image in two.
    pub fn whole(&self, length: usize) -> usize {
        cells::whole(&self.tokens[..length]).len()
    }

    /// llama.cpp's position for what follows the first `length` tokens, which must be whole.
    pub fn position(&self, length: usize) -> usize {
        length - (self.without_position - cells::without_position(&self.tokens[length..]))
    }

    /// How many cells the two have in common. Only a fork shares any, so they come first.
    pub fn shared_with(&self, other: &Self) -> usize {
        let (mut shared, mut most) = (0, self.len().min(other.len()));
        while shared < most {
            let middle = shared.midpoint(most);
            if self.cells[middle] == other.cells[middle] {
                shared = middle + 1;
            } else {
                most = middle;
            }
        }
        shared
    }

    /// Adds tokens in cells of their own.
    pub fn extend(&mut self, tokens: &[TokenId]) {
        static NEXT_CELL: AtomicU64 = AtomicU64::new(0);
        let count = tokens.len() as u64;
        let first = NEXT_CELL.fetch_add(count, Ordering::Relaxed);
        self.without_position += cells::without_position(tokens);
        self.tokens.extend(tokens);
        self.cells.extend(first..first + count);
    }

    pub fn truncate(&mut self, length: usize) {
        self.remove(length.min(self.len())..self.len());
    }

    pub fn remove(&mut self, range: Range<usize>) {
        self.without_position -= cells::without_position(&self.tokens[range.clone()]);
        self.tokens.drain(range.clone());
        self.cells.drain(range);
    }

    /// The stretch that would have to go for the ledger to go on as `tokens` do, and how many
    /// tokens would match after it.
    pub fn gap(&self, tokens: &[TokenId]) -> Option<(Range<usize>, usize)> {
        /// A shorter match is likely to be chance, and is quick to evaluate anyway.
        const SHORTEST: usize = 8;
        let start = self.matching(tokens);
        let matching = |end| (common_prefix(&self.tokens[end..], &tokens[start..]), end);
        let (moved, end) = (start + 1..self.len()).map(matching).max()?;
        // The last one is decoded again by itself, which a cell of an image cannot be.
        let moved =
            1 + self.tokens[end..end + moved].iter().rposition(|&id| !cells::is_cell(id))?;
        (moved >= SHORTEST && start > 0).then_some((start..end, moved))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_tokens_share_cells_only_through_a_fork() {
        let mut original = Ledger::default();
        original.extend(&[1, 2, 3]);
        let mut fork = original.clone();
        fork.truncate(2);
        fork.extend(&[3]);
        assert_eq!((fork.matching(original.tokens()), fork.shared_with(&original)), (3, 2));
    }
}
