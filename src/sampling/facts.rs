//! What the sampler needs to know about a model's tokens.

use super::TokenId;

pub struct VocabFacts {
    bytes: Vec<u8>,
    /// Token `i` is `bytes[bounds[i]..bounds[i + 1]]`.
    bounds: Vec<usize>,
    exempt: Vec<bool>,
}

impl VocabFacts {
    /// Takes each token's bytes, and whether it is a control or end-of-turn token, in order of id.
    pub fn new<'a>(pieces: impl Iterator<Item = (&'a [u8], bool)>) -> Self {
        let mut facts = Self { bytes: Vec::new(), bounds: vec![0], exempt: Vec::new() };
        for (piece, exempt) in pieces {
            facts.bytes.extend_from_slice(piece);
            facts.bounds.push(facts.bytes.len());
            facts.exempt.push(exempt);
        }
        facts
    }

    pub fn size(&self) -> usize {
        self.exempt.len()
    }

    pub(super) fn can_penalise(&self, token: TokenId) -> bool {
        self.exempt.get(token as usize) == Some(&false)
    }

    /// Empty for an id that is out of range.
    pub(super) fn piece(&self, token: TokenId) -> &[u8] {
        let end = self.bounds.get(token as usize + 1);
        end.map_or(&[], |&end| &self.bytes[self.bounds[token as usize]..end])
    }
}
