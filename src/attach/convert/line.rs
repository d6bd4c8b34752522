//! A line of a PDF page as possible code: where it starts, after any line number, and in what font.

use std::ops::Range;

const KEYWORDS: [&str; 17] = [
    "def",
    "class",
    "async",
    "if",
    "elif",
    "else",
    "for",
    "while",
    "try",
    "except",
    "finally",
    "with",
    "match",
    "case",
    "function",
    "procedure",
    "until",
];

/// Where a visible ASCII character starts along its line, how wide it is, and its font's size.
#[derive(Clone, Copy)]
pub struct Cell {
    pub start: f64,
    pub width: f64,
    pub size: f64,
}

impl Cell {
    /// A digit of the prose can be as wide as the letters of smaller code.
    pub fn has_font_of(self, other: Self) -> bool {
        self.is_as_wide_as(other) && (self.size - other.size).abs() < 0.01 * self.size
    }

    fn is_as_wide_as(self, other: Self) -> bool {
        (self.width - other.width).abs() < 0.01 * self.width
    }

    pub fn columns_from(self, other: Self) -> f64 {
        (self.start - other.start) / self.width
    }
}

/// A line's text, to its end.
pub struct Stretch {
    pub first: Cell,
    pub cells: usize,
    /// Its characters are all as wide.
    pub is_even: bool,
    pub opens_block: bool,
    /// The white space before it, in the page's text.
    pub space: Range<usize>,
    /// A line number stands before that.
    pub is_numbered: bool,
}

impl Stretch {
    fn new(text: &str, cells: &[Cell], space: Range<usize>, is_numbered: bool) -> Option<Self> {
        let first = *cells.first().filter(|_| text.starts_with(|c: char| c.is_ascii_graphic()))?;
        let is_even = cells.iter().all(|cell| cell.is_as_wide_as(first));
        let opens_block = opens_block(text);
        Some(Self { first, cells: cells.len(), is_even, opens_block, space, is_numbered })
    }
}

pub struct Line {
    whole: Option<Stretch>,
    /// The number that it starts with, and what follows that.
    number: Option<u32>,
    rest: Option<Stretch>,
}

impl Line {
    /// `space` is where any spaces that were typed before `text` are, in the page's text.
    pub fn new(text: &str, cells: &[Cell], space: Range<usize>) -> Self {
        let (label, rest) = text.split_once([' ', '\t']).unwrap_or((text, ""));
        let (number, rest) = (label.trim_end_matches(':').parse().ok(), rest.trim_start());
        let gap = space.end + label.len()..space.end + text.len() - rest.len();
        let rest = number.and_then(|_| Stretch::new(rest, cells.get(label.len()..)?, gap, true));
        Self { whole: Stretch::new(text, cells, space, false), number, rest }
    }

    /// Line `at` without its number, if that counts on from a neighbour's or has a font of its own.
    pub fn code(lines: &[Self], at: usize) -> Option<&Stretch> {
        let line = &lines[at];
        let counts_on = |pair: &[Self]| {
            pair[0].number.zip(pair[1].number).is_some_and(|(a, b)| b.checked_sub(a) == Some(1))
        };
        let is_even = |stretch: &Option<Stretch>| stretch.as_ref().is_some_and(|it| it.is_even);
        let is_numbered =
            lines[at.saturating_sub(1)..].windows(2).take(2.min(at + 1)).any(counts_on)
                || (is_even(&line.rest) && !is_even(&line.whole));
        if is_numbered { line.rest.as_ref() } else { line.whole.as_ref() }
    }
}

/// As in C, Python, a shell or pseudocode.
fn opens_block(text: &str) -> bool {
    let first_word = text.split(|c: char| !c.is_ascii_alphabetic()).next().unwrap_or_default();
    let ends_head = text.ends_with([':', ')']) || text.ends_with(" do") || text.ends_with(" then");
    text.ends_with('{')
        || ["else", "repeat", "do"].contains(&text)
        || (ends_head && KEYWORDS.contains(&first_word))
}
