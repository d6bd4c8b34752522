//! Markdown that renders as it streams, one block at a time.

mod code;
mod outline;
mod prose;
mod table;

use std::rc::Rc;

use ratatui::style::Style;
use ratatui::text::Span;

pub use code::Syntaxes;
pub use outline::{Block, Kind, Outline};

use super::text::{Row, Styled};
use super::theme::Theme;

/// What rendering depends on, besides the text.
#[derive(Clone, Copy)]
pub struct Canvas<'a> {
    pub columns: usize,
    pub theme: &'a Theme,
    pub syntaxes: &'a Syntaxes,
}

/// The rows of one block, kept until it grows. Their sources count from the block's start.
#[derive(Default)]
pub struct Rendered {
    block: Option<Block>,
    rows: Rc<Vec<Rc<Row>>>,
    code: Option<code::Listing>,
}

impl Rendered {
    /// `canvas` must be the same in every call.
    pub fn rows(&mut self, text: &str, block: &Block, canvas: Canvas) -> Rc<Vec<Rc<Row>>> {
        if self.block.as_ref() != Some(block) {
            if self.block.as_ref().is_none_or(|old| old.bytes.start != block.bytes.start) {
                self.code = None;
            }
            self.rows = Rc::new(self.render(&text[block.bytes.clone()], block, canvas));
            self.block = Some(block.clone());
        }
        self.rows.clone()
    }

    fn render(&mut self, text: &str, block: &Block, canvas: Canvas) -> Vec<Rc<Row>> {
        let margin = Span::raw(" ".repeat(block.indent.min(canvas.columns / 2)));
        let canvas = Canvas { columns: canvas.columns - margin.width(), ..canvas };
        let place = |row: Row| Rc::new(row.prefixed([margin.clone()]));
        let mut rows = Vec::from_iter(block.spaced.then(Rc::default));
        match &block.kind {
            Kind::Plain => {
                let text = text.strip_suffix('\n').unwrap_or(text);
                rows.extend(
                    Styled::new(text, Style::new()).wrap(canvas.columns).into_iter().map(place),
                );
            }
            Kind::Prose => {
                rows.extend(
                    prose::render(&dedent(text, block.indent), canvas).into_iter().map(place),
                );
            }
            Kind::Code { language, first, closed } => {
                let frame = |line: String, source| {
                    place(Row { line: Span::styled(line, canvas.theme.muted).into(), source })
                };
                if *first {
                    rows.push(frame(format!("╭─ {}", super::text::clip(language, 24)), 0));
                }
                let listing = self.code.get_or_insert_with(|| code::Listing::new(language, canvas));
                rows.extend(listing.rows(text, block.indent, canvas, &place));
                if *closed {
                    rows.push(frame("╰─".into(), text.len()));
                }
            }
        }
        rows
    }
}

/// `text` with up to `indent` spaces taken off each line.
fn dedent(text: &str, indent: usize) -> String {
    let spaces = |line: &str| line.bytes().take(indent).take_while(|&byte| byte == b' ').count();
    text.split_inclusive('\n').map(|line| &line[spaces(line)..]).collect()
}

/// The language and source of each fenced code block.
pub fn code_blocks(text: &str) -> Vec<(String, String)> {
    let mut outline = Outline::new(false);
    outline.update(text);
    let mut found: Vec<(String, String)> = Vec::new();
    for block in outline.blocks() {
        let Kind::Code { language, first, .. } = &block.kind else { continue };
        let source = dedent(&text[block.bytes.clone()], block.indent);
        match found.last_mut() {
            Some((_, earlier)) if !first => earlier.push_str(&source),
            _ => found.push((language.clone(), source)),
        }
    }
    found
}

#[cfg(test)]
mod tests;
