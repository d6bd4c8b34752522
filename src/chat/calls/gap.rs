//! The fixed text between two things that a model chooses in a call, such as a name and a key.

use serde::{Deserialize, Serialize};

/// In a pattern, these stand for what differs from call to call.
pub const ID: char = '\u{1}';
pub const NUMBER: char = '\u{2}';
pub const NAME: char = '\u{3}';

/// One or more patterns, of which the template's own comes first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gap(Vec<String>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GapPiece<'a> {
    Text(&'a str),
    Space(&'a str),
    Id,
    Number,
    /// The tool's name, which some formats repeat.
    Name,
}

/// A gap at the start of a text.
#[derive(Clone, Copy)]
pub struct Found<'a> {
    /// Without any white space at its end.
    pub length: usize,
    pub id: Option<&'a str>,
}

pub enum Miss {
    /// More text could still match.
    TooShort,
    Differs,
}

impl Gap {
    pub(super) fn new(patterns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self(patterns.into_iter().map(Into::into).collect())
    }

    pub(super) fn own(&self) -> &str {
        self.0.first().map_or("", String::as_str)
    }

    pub(super) fn patterns(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }

    pub fn alternatives(&self) -> impl Iterator<Item = impl Iterator<Item = GapPiece<'_>>> {
        self.patterns().map(pieces)
    }

    /// The longest alternative that `text` starts with. White space does not count.
    pub(super) fn find<'a>(&self, text: &'a str) -> Result<Found<'a>, Miss> {
        let (mut longest, mut miss) = (None::<Found>, Miss::Differs);
        for pattern in self.patterns() {
            match find(pattern, text) {
                Ok(found) if longest.is_some_and(|other| other.length >= found.length) => {}
                Ok(found) => longest = Some(found),
                Err(Miss::TooShort) => miss = Miss::TooShort,
                Err(Miss::Differs) => {}
            }
        }
        longest.ok_or(miss)
    }
}

fn pieces(mut pattern: &str) -> impl Iterator<Item = GapPiece<'_>> {
    std::iter::from_fn(move || {
        let first = pattern.chars().next()?;
        let is_slot = |c| matches!(c, ID | NUMBER | NAME);
        let ends = |c: char| is_slot(c) || c.is_whitespace() != first.is_whitespace();
        let length = if is_slot(first) { 1 } else { pattern.find(ends).unwrap_or(pattern.len()) };
        let text;
        (text, pattern) = pattern.split_at(length);
        Some(match first {
            ID => GapPiece::Id,
            NUMBER => GapPiece::Number,
            NAME => GapPiece::Name,
            _ if first.is_whitespace() => GapPiece::Space(text),
            _ => GapPiece::Text(text),
        })
    })
}

fn find<'a>(pattern: &str, text: &'a str) -> Result<Found<'a>, Miss> {
    let (mut rest, mut id) = (text, None);
    for wanted in pattern.chars().filter(|c| !c.is_whitespace()) {
        rest = rest.trim_start();
        let next = rest.chars().next().ok_or(Miss::TooShort)?;
        let length = match wanted {
            ID => id.insert(word(rest)).len(),
            NAME => word(rest).len(),
            NUMBER => rest.bytes().take_while(u8::is_ascii_digit).count(),
            _ if next == wanted => next.len_utf8(),
            _ => 0,
        };
        if length == 0 {
            return Err(Miss::Differs);
        }
        rest = &rest[length..];
    }
    Ok(Found { length: text.len() - rest.len(), id })
}

/// The name or id that `text` starts with.
pub fn word(text: &str) -> &str {
    &text[..text.find(|c: char| !c.is_alphanumeric() && !"_-./".contains(c)).unwrap_or(text.len())]
}
