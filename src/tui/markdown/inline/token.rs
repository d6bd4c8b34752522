//! The pieces that a paragraph is cut into.

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Italic,
    Bold,
    Struck,
    Link,
}

impl Effect {
    pub const ALL: [Self; 4] = [Self::Italic, Self::Bold, Self::Struck, Self::Link];
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kind {
    Text,
    Hidden,
    /// A run of `*`, `\*`, `_` or `~`, which is text unless it finds its pair.
    Marks,
    Open(Effect),
    Close(Effect),
    /// The bytes between the backticks.
    Code(Range<usize>),
    Maths {
        latex: Range<usize>,
        display: bool,
    },
    Url,
    /// A link's target, with its parentheses.
    Address,
    Footnote,
    /// `<br>`.
    Break,
}

#[derive(Clone, Debug)]
pub struct Token {
    pub bytes: Range<usize>,
    pub kind: Kind,
}
