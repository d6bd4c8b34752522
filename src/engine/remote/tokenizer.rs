//! Stands in for the server's tokenizer, so that the window can be planned without asking it.

use std::cell::RefCell;
use std::collections::HashMap;

use super::markers::Markers;
use crate::chat::{Image, TokenKind, Tokenizer, Vocabulary};
use crate::sampling::TokenId;

/// How far the server's counts can move the estimate.
pub const SCALES: (f64, f64) = (0.25, 8.0);
/// More than any piece has at the lowest scale.
const LONGEST_PIECE: usize = 32;
/// Models take from 64 to several thousand tokens for an image.
const IMAGE_TOKENS: usize = 768;
const IMAGE_TEXT: &str = "[image]";

/// Each marker is a token. All other ids are made up as text is seen.
pub fn vocabulary(markers: &Markers) -> Vocabulary {
    let longest = " ".repeat(LONGEST_PIECE);
    let markers = markers.iter().map(|marker| (marker, TokenKind::Control));
    Vocabulary::new(markers.chain([(longest.as_str(), TokenKind::Text)]))
}

/// The share of a token that a character usually takes.
pub fn cost(c: char) -> f64 {
    match c {
        'a'..='z' | 'A'..='Z' => 0.21,
        ' ' => 0.15,
        _ => [0.8, 0.4, 1.0, 2.5][c.len_utf8() - 1],
    }
}

/// Numbers texts in the order in which they are first seen.
#[derive(Default)]
pub struct Numbering {
    texts: Vec<String>,
    numbers: HashMap<String, TokenId>,
}

impl Numbering {
    pub fn of(texts: &[String]) -> Self {
        Self { texts: texts.to_vec(), numbers: texts.iter().cloned().zip(0..).collect() }
    }

    pub fn texts(&self) -> &[String] {
        &self.texts
    }

    pub fn number(&mut self, text: &str) -> TokenId {
        self.numbers.get(text).copied().unwrap_or_else(|| {
            let number = self.texts.len() as TokenId;
            self.numbers.insert(text.to_owned(), number);
            self.texts.push(text.to_owned());
            number
        })
    }
}

/// Cuts text into about as many pieces as the server has tokens for it.
pub struct StandInTokenizer<'a> {
    vocabulary: &'a Vocabulary,
    scale: f64,
    window: usize,
    pieces: RefCell<Numbering>,
}

impl<'a> StandInTokenizer<'a> {
    pub fn new(vocabulary: &'a Vocabulary, scale: f64, window: usize) -> Self {
        Self { vocabulary, scale, window, pieces: RefCell::default() }
    }

    pub fn spell(&self, tokens: &[TokenId]) -> String {
        let pieces = self.pieces.borrow();
        let text = |&id: &TokenId| match (id as usize).checked_sub(self.vocabulary.size()) {
            Some(index) => pieces.texts[index].as_str().into(),
            None => self.vocabulary.text(id),
        };
        tokens.iter().map(text).collect()
    }
}

impl Tokenizer for StandInTokenizer<'_> {
    fn vocabulary(&self) -> &Vocabulary {
        self.vocabulary
    }

    fn tokenize(&self, text: &str) -> Vec<TokenId> {
        let mut pieces = self.pieces.borrow_mut();
        let mut id = |piece| self.vocabulary.size() as TokenId + pieces.number(piece);
        let (mut tokens, mut start, mut owed) = (Vec::new(), 0, 0.0);
        for (at, c) in text.char_indices() {
            owed += cost(c) * self.scale;
            // A character that takes several tokens is followed by empty pieces.
            while owed >= 1.0 {
                let end = at + c.len_utf8();
                tokens.push(id(&text[start..end]));
                (start, owed) = (end, owed - 1.0);
            }
        }
        tokens.extend((start < text.len()).then(|| id(&text[start..])));
        tokens
    }

    fn image(&self, _: &Image) -> Result<Vec<TokenId>, String> {
        // A guess must not refuse what the server may well have room for.
        let count = IMAGE_TOKENS.min(self.window / 8) as f64 * self.scale;
        let mut tokens = self.tokenize(IMAGE_TEXT);
        let blank = self.vocabulary.size() as TokenId + self.pieces.borrow_mut().number("");
        tokens.resize(tokens.len().max(count as usize), blank);
        Ok(tokens)
    }

    fn bos(&self) -> Option<TokenId> {
        None
    }

    fn absorbs_space(&self, _: TokenId) -> bool {
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_spell_their_text_at_every_scale() {
        let vocabulary = vocabulary(&Markers::new(&[]));
        let text = format!("Hello, é語😀 12{}x\n", " ".repeat(200));
        let counts = [SCALES.0, 1.0, SCALES.1].map(|scale| {
            let tokenizer = StandInTokenizer::new(&vocabulary, scale, 0);
            let tokens = tokenizer.tokenize(&text);
            assert_eq!(tokenizer.spell(&tokens), text);
            assert!(tokens.iter().all(|&id| tokenizer.spell(&[id]).len() <= LONGEST_PIECE));
            tokens.len()
        });
        assert!(counts.is_sorted_by(|a, b| a < b));
    }
}
