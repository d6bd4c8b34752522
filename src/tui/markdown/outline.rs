//! Cuts a growing text into blocks of bounded size that render on their own.
//!
//! Where a block ends depends only on the text before that point, so any chunking of a reply gives
//! the same blocks, and only the last of them ever change.

use std::ops::Range;

/// Past this many bytes a block ends at the next line, or inside a line at the next sentence.
const BLOCK_BYTES: usize = 3000;
/// A table needs its header, and code the highlighter's state, so they are cut less often.
const TABLE_BYTES: usize = 16_000;
const CODE_BYTES: usize = 8000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block {
    pub bytes: Range<usize>,
    pub kind: Kind,
    /// Columns by which a list item around the block indents it.
    pub indent: usize,
    /// A blank row goes above it.
    pub spaced: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kind {
    Prose,
    /// Shown as written.
    Plain,
    /// The lines between two fences, or some of them.
    Code {
        language: String,
        first: bool,
        closed: bool,
    },
}

#[derive(Clone, Debug, Default)]
struct Scanner {
    position: usize,
    open: Option<Block>,
    /// The character and length of the fence that opened the code.
    fence: Option<(char, usize)>,
    in_list: bool,
    gap: bool,
}

#[derive(Debug, Default)]
pub struct Outline {
    plain: bool,
    blocks: Vec<Block>,
    /// The scanner after the last whole line, and how many blocks it had finished.
    settled: (Scanner, usize),
}

impl Outline {
    /// A `plain` outline sees no Markdown.
    pub fn new(plain: bool) -> Self {
        Self { plain, ..Self::default() }
    }

    pub fn blocks(&self) -> &[Block] {
        &self.blocks
    }

    /// `text` must start with the text of the last call, or else be shorter than it.
    pub fn update(&mut self, text: &str) {
        if text.len() < self.settled.0.position {
            *self = Self::new(self.plain);
        }
        let (scanner, finished) = &mut self.settled;
        self.blocks.truncate(*finished);
        while let Some(line) = whole_line(&text[scanner.position..]) {
            scanner.feed(line, self.plain, &mut self.blocks);
        }
        *finished = self.blocks.len();

        let mut scanner = scanner.clone();
        let rest = &text[scanner.position..];
        // Half of a closing fence would flash up as a line of code.
        let closing = scanner.fence.is_some_and(|(mark, length)| {
            rest.trim().len() < length && rest.trim().chars().all(|c| c == mark)
        });
        if !rest.is_empty() && !closing {
            scanner.feed(rest, self.plain, &mut self.blocks);
        }
        self.blocks.extend(scanner.open);
    }
}

/// The first line of `text` with its end, or the first part of an overlong one.
fn whole_line(text: &str) -> Option<&str> {
    let limit = text.floor_char_boundary(2 * BLOCK_BYTES);
    if let Some(end) = text[..limit].find('\n') {
        return Some(&text[..=end]);
    }
    if limit == text.len() {
        return None;
    }
    let from = text.floor_char_boundary(BLOCK_BYTES);
    let after = |mark: &str| Some(from + text[from..limit].find(mark)? + mark.len());
    Some(&text[..[". ", "。", " "].into_iter().find_map(after).unwrap_or(limit)])
}

impl Scanner {
    fn feed(&mut self, line: &str, plain: bool, finished: &mut Vec<Block>) {
        let bytes = self.position..self.position + line.len();
        self.position = bytes.end;
        match self.fence {
            _ if plain => {
                finished.extend(self.open.take_if(|block| block.bytes.len() >= BLOCK_BYTES));
                self.extend(bytes, Kind::Plain, 0);
            }
            Some(fence) => self.code_line(line, bytes, fence, finished),
            None => self.prose_line(line, bytes, finished),
        }
    }

    fn code_line(
        &mut self,
        line: &str,
        bytes: Range<usize>,
        (mark, length): (char, usize),
        finished: &mut Vec<Block>,
    ) {
        let Some(block) = &mut self.open else { return };
        let Kind::Code { language, closed, .. } = &mut block.kind else { return };
        let content = line.trim();
        let indent = line.len() - line.trim_start_matches(' ').len();
        if content.len() >= length
            && content.chars().all(|c| c == mark)
            && indent < block.indent + 4
        {
            *closed = true;
            (self.fence, self.gap) = (None, true);
            finished.extend(self.open.take());
            return;
        }
        // Highlighting starts afresh after a cut, so wait a while for a top-level line.
        let limit = if line.starts_with(char::is_alphabetic) { CODE_BYTES } else { 2 * CODE_BYTES };
        if block.bytes.len() < limit {
            block.bytes.end = bytes.end;
            return;
        }
        let kind = Kind::Code { language: language.clone(), first: false, closed: false };
        let next = Block { bytes, kind, indent: block.indent, spaced: false };
        finished.extend(self.open.replace(next));
    }

    fn prose_line(&mut self, line: &str, bytes: Range<usize>, finished: &mut Vec<Block>) {
        if line.trim().is_empty() {
            finished.extend(self.open.take());
            self.gap = !finished.is_empty();
            return;
        }
        let content = line.trim_start_matches(' ');
        let indent = line.len() - content.len();
        if indent == 0 || starts_item(content) && indent < 4 {
            self.in_list = starts_item(content);
        }
        if let Some((fence, language)) = opening_fence(content) {
            finished.extend(self.open.take());
            (self.fence, self.gap) = (Some(fence), !finished.is_empty());
            let kind = Kind::Code { language: language.into(), first: true, closed: false };
            return self.extend(bytes.end..bytes.end, kind, indent);
        }
        let limit = if content.starts_with('|') { TABLE_BYTES } else { BLOCK_BYTES };
        finished
            .extend(self.open.take_if(|open| indent < open.indent || open.bytes.len() >= limit));
        self.extend(bytes, Kind::Prose, if self.in_list { indent } else { 0 });
    }

    fn extend(&mut self, bytes: Range<usize>, kind: Kind, indent: usize) {
        let (end, spaced) = (bytes.end, std::mem::take(&mut self.gap));
        self.open.get_or_insert(Block { bytes, kind, indent, spaced }).bytes.end = end;
    }
}

fn starts_item(content: &str) -> bool {
    let after_number = content.trim_start_matches(|c: char| c.is_ascii_digit());
    let marks: &[char] =
        if after_number.len() < content.len() { &['.', ')'] } else { &['-', '*', '+'] };
    after_number.strip_prefix(marks).is_some_and(|rest| rest.starts_with(' '))
}

fn opening_fence(content: &str) -> Option<((char, usize), &str)> {
    let mark = content.chars().next().filter(|c| matches!(c, '`' | '~'))?;
    let info = content.trim_start_matches(mark);
    let length = content.len() - info.len();
    let language = info.trim().split([' ', ',', '{']).next().unwrap_or_default();
    (length >= 3 && !info.contains('`')).then_some(((mark, length), language))
}
