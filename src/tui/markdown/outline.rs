//! Cuts a growing text into blocks of bounded size that render on their own.
//!
//! Where a block ends depends only on the text up to the next line, so any chunking of a reply
//! gives the same blocks, and only the last of them ever change.

use std::ops::Range;

use super::fence::{Fence, Nesting, Step};
use super::inline::unclosed_display;
use super::margin::{self, Mark};

/// Past this many bytes a block ends at the next line, or inside a line at the next sentence.
const BLOCK_BYTES: usize = 3000;
/// A table needs its header, and code the highlighter's state, so they are cut less often.
const TABLE_BYTES: usize = 16_000;
const CODE_BYTES: usize = 8000;

/// What counts as markup in a text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Markup {
    #[default]
    None,
    /// Only code fences, as in what a user typed.
    Fences,
    Markdown,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block {
    pub bytes: Range<usize>,
    pub kind: Kind,
    /// A blank row goes above it.
    pub spaced: bool,
    /// It starts inside a line that was too long for the block before.
    pub mid_line: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kind {
    Prose,
    /// Shown as written.
    Plain,
    /// The lines between two fences, or some of them.
    Code {
        fence: Fence,
        first: bool,
        closed: bool,
    },
}

#[derive(Clone, Debug, Default)]
struct Scanner {
    markup: Markup,
    position: usize,
    open: Option<Block>,
    nesting: Nesting,
    /// What will end the display maths of the open block, which blank lines do not.
    maths_closer: Option<&'static str>,
    in_list: bool,
    gap: bool,
    mid_line: bool,
}

#[derive(Debug, Default)]
pub struct Outline {
    blocks: Vec<Block>,
    /// The scanner after the last whole line, and how many blocks it had finished.
    settled: (Scanner, usize),
}

impl Outline {
    pub fn new(markup: Markup) -> Self {
        Self { blocks: Vec::new(), settled: (Scanner { markup, ..Scanner::default() }, 0) }
    }

    pub fn blocks(&self) -> &[Block] {
        &self.blocks
    }

    /// `text` must start with the text of the last call, or else be shorter than it.
    pub fn update(&mut self, text: &str) {
        if text.len() < self.settled.0.position {
            *self = Self::new(self.settled.0.markup);
        }
        let (scanner, finished) = &mut self.settled;
        self.blocks.truncate(*finished);
        while let Some(line) = whole_line(&text[scanner.position..]) {
            scanner.feed(line, &mut self.blocks);
        }
        *finished = self.blocks.len();

        let mut scanner = scanner.clone();
        let rest = &text[scanner.position..];
        // A user's text is whole, so what looks like half a fence is not one.
        let closing = scanner.markup == Markup::Markdown
            && scanner.fence().is_some_and(|fence| fence.is_half_closed_by(rest));
        if !rest.is_empty() && !closing {
            scanner.feed(rest, &mut self.blocks);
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

fn starts_word(text: &str) -> bool {
    text.starts_with(char::is_alphabetic)
}

impl Scanner {
    fn fence(&self) -> Option<&Fence> {
        match &self.open.as_ref()?.kind {
            Kind::Code { fence, .. } => Some(fence),
            _ => None,
        }
    }

    fn feed(&mut self, line: &str, finished: &mut Vec<Block>) {
        let bytes = self.position..self.position + line.len();
        self.position = bytes.end;
        if !self.code_line(line, bytes.clone(), finished) {
            let markup = self.markup;
            match markup {
                Markup::Markdown => self.prose_line(line, bytes, finished),
                Markup::Fences if self.opens_code(line, bytes.clone(), finished) => {}
                _ => self.extend(bytes, Kind::Plain, BLOCK_BYTES, finished),
            }
        }
        self.mid_line = !line.ends_with('\n');
    }

    /// False if the line is not part of fenced code.
    fn code_line(&mut self, line: &str, bytes: Range<usize>, finished: &mut Vec<Block>) -> bool {
        let Some(block) = &mut self.open else { return false };
        let Kind::Code { fence, closed, .. } = &mut block.kind else { return false };
        // A fence that turns out to open nested code must stay in the block that ends before it.
        let may_cut = !self.nesting.is_undecided();
        let step = if self.mid_line { Step::Code } else { self.nesting.step(fence, line) };
        *closed = step != Step::Code;
        // Highlighting starts afresh after a cut, so wait a while for a top-level line.
        let limit = if starts_word(line) { CODE_BYTES } else { 2 * CODE_BYTES };
        match step {
            Step::MayClose => {}
            Step::Closes | Step::Outside => {
                self.gap = self.markup == Markup::Markdown && fence.quotes == 0;
                finished.extend(self.open.take());
            }
            Step::Code if block.bytes.len() < limit || !may_cut => block.bytes.end = bytes.end,
            Step::Code => {
                let kind = Kind::Code { fence: fence.clone(), first: false, closed: false };
                let next = Block { bytes, kind, spaced: false, mid_line: self.mid_line };
                finished.extend(self.open.replace(next));
            }
        }
        step != Step::Outside
    }

    fn opens_code(&mut self, line: &str, bytes: Range<usize>, finished: &mut Vec<Block>) -> bool {
        let (marks, text) = margin::split(line, true);
        let is_markdown = self.markup == Markup::Markdown;
        let only_indented = matches!(marks[..], [] | [Mark::Indent(_)]);
        if self.mid_line || !is_markdown && !only_indented {
            return false;
        }
        let prefix = &line[..line.len() - text.len()];
        let quotes = margin::quotes(&marks);
        let inside = prefix.rsplit("> ").next().unwrap_or_default();
        let indent = inside.chars().filter(|&c| c != '\t').count();
        let Some(fence) = Fence::opened_by(text, quotes, indent) else { return false };
        let is_item = margin::starts_item(&marks);
        if is_item {
            self.extend(
                bytes.start..bytes.start + prefix.len(),
                Kind::Prose,
                BLOCK_BYTES,
                finished,
            );
        }
        finished.extend(self.open.take());
        self.gap |= is_markdown && quotes == 0 && !is_item && !finished.is_empty();
        (self.nesting, self.maths_closer) = (Nesting::default(), None);
        let kind = Kind::Code { fence, first: true, closed: false };
        self.extend(bytes.end..bytes.end, kind, 0, finished);
        true
    }

    fn prose_line(&mut self, line: &str, bytes: Range<usize>, finished: &mut Vec<Block>) {
        if line.trim().is_empty() {
            let is_full =
                self.open.as_ref().is_none_or(|open| bytes.end - open.bytes.start >= BLOCK_BYTES);
            if self.maths_closer.is_none() || is_full {
                finished.extend(self.open.take());
                (self.gap, self.maths_closer) = (!finished.is_empty(), None);
            }
            return;
        }
        let (marks, text) = margin::split(line, true);
        let is_item = margin::starts_item(&marks);
        let in_plain = self.open.as_ref().is_some_and(|open| open.kind == Kind::Plain);
        if is_item && !in_plain || !line.starts_with([' ', '\t']) {
            self.in_list = is_item;
        }
        if self.opens_code(line, bytes.clone(), finished) {
            return;
        }
        let in_prose = self.open.as_ref().is_some_and(|open| open.kind == Kind::Prose);
        if (line.starts_with("    ") || line.starts_with('\t')) && !self.in_list && !in_prose {
            return self.extend(bytes, Kind::Plain, BLOCK_BYTES, finished);
        }
        let limit = match self.maths_closer {
            _ if text.starts_with('|') => TABLE_BYTES,
            Some(_) => 2 * BLOCK_BYTES,
            None => BLOCK_BYTES,
        };
        // Some models start with the space that follows `Assistant:`.
        let is_stray = bytes.start == 0 && line.strip_prefix(' ').is_some_and(starts_word);
        self.extend(bytes.start + usize::from(is_stray)..bytes.end, Kind::Prose, limit, finished);
        self.maths_closer = match self.maths_closer {
            Some(closer) => Some(closer).filter(|closer| !text.contains(closer)),
            None => unclosed_display(text),
        };
    }

    /// Adds `bytes` to the open block, or starts another if that is of another kind or past `limit`.
    fn extend(&mut self, bytes: Range<usize>, kind: Kind, limit: usize, finished: &mut Vec<Block>) {
        finished.extend(self.open.take_if(|open| open.kind != kind || open.bytes.len() >= limit));
        let (end, spaced, mid_line) = (bytes.end, std::mem::take(&mut self.gap), self.mid_line);
        self.open.get_or_insert(Block { bytes, kind, spaced, mid_line }).bytes.end = end;
    }
}
