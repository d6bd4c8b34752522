//! A model's tokens as plain data.

use std::borrow::Cow;
use std::fmt;

use crate::sampling::TokenId;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TokenKind {
    Text,
    /// Added by the model's makers and matched whole, like some role and reasoning markers.
    Added,
    Control,
    /// A control token that ends the reply.
    End,
}

pub struct Vocabulary {
    bytes: Vec<u8>,
    /// Token `i` is `bytes[bounds[i]..bounds[i + 1]]`.
    bounds: Vec<usize>,
    kinds: Vec<TokenKind>,
    longest: usize,
    id: u64,
}

impl Vocabulary {
    pub fn new<P: AsRef<[u8]>>(tokens: impl IntoIterator<Item = (P, TokenKind)>) -> Self {
        let (mut bytes, mut bounds, mut kinds, mut longest) = (Vec::new(), vec![0], Vec::new(), 1);
        let mut digest = xxhash_rust::xxh3::Xxh3Default::new();
        for (piece, kind) in tokens {
            let piece = piece.as_ref();
            bytes.extend_from_slice(piece);
            bounds.push(bytes.len());
            kinds.push(kind);
            longest = longest.max(piece.len());
            digest.update(&(piece.len() as u32).to_le_bytes());
        }
        digest.update(&bytes);
        // 53 bits survive any JSON reader.
        Self { bytes, bounds, kinds, longest, id: digest.digest() >> 11 }
    }

    /// Equal for models whose token ids mean the same text.
    pub fn id(&self) -> u64 {
        self.id
    }

    pub fn size(&self) -> usize {
        self.kinds.len()
    }

    /// The most bytes that one token stands for.
    pub fn longest_piece(&self) -> usize {
        self.longest
    }

    /// Empty for an id that is out of range.
    pub fn piece(&self, token: TokenId) -> &[u8] {
        match self.bounds.get(token as usize..token as usize + 2) {
            Some(&[start, end]) => &self.bytes[start..end],
            _ => &[],
        }
    }

    /// The piece for display; part of a character shows as U+FFFD.
    pub fn text(&self, token: TokenId) -> Cow<'_, str> {
        String::from_utf8_lossy(self.piece(token))
    }

    /// An id that is out of range, such as that of an image's cell, is no text.
    pub fn kind(&self, token: TokenId) -> TokenKind {
        self.kinds.get(token as usize).copied().unwrap_or(TokenKind::Control)
    }

    pub fn tokens(&self) -> impl Iterator<Item = (TokenId, &[u8], TokenKind)> {
        (0..).zip(&self.kinds).map(|(id, &kind)| (id, self.piece(id), kind))
    }

    pub fn spell(&self, tokens: &[TokenId]) -> String {
        let bytes: Vec<u8> = tokens.iter().flat_map(|&t| self.piece(t)).copied().collect();
        String::from_utf8_lossy(&bytes).into_owned()
    }
}

impl fmt::Debug for Vocabulary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Vocabulary({} tokens)", self.size())
    }
}
