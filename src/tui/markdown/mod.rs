//! Markdown that renders as it streams, one block at a time. `docs/rendering.md` has the rules.

mod code;
mod fence;
mod inline;
mod margin;
mod maths;
mod outline;
mod prose;
mod table;

use std::rc::Rc;

use ratatui::style::Style;

pub use code::Syntaxes;
use outline::Kind;
pub use outline::{Block, Markup, Outline};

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
            let grew = |old: &Block| {
                old.bytes.start == block.bytes.start && old.bytes.end <= block.bytes.end
            };
            self.code.take_if(|_| !self.block.as_ref().is_some_and(grew));
            self.rows = Rc::new(self.render(&text[block.bytes.clone()], block, canvas));
            self.block = Some(block.clone());
        }
        self.rows.clone()
    }

    fn render(&mut self, text: &str, block: &Block, canvas: Canvas) -> Vec<Rc<Row>> {
        let Canvas { columns, theme, syntaxes } = canvas;
        let mut rows = Vec::from_iter(block.spaced.then(Rc::default));
        match &block.kind {
            Kind::Plain => {
                let text = Styled::new(text.strip_suffix('\n').unwrap_or(text), Style::new());
                rows.extend(text.wrap(columns).into_iter().map(Rc::new));
            }
            Kind::Prose => {
                let elements = prose::read(text, block.mid_line, theme);
                rows.extend(elements.iter().flat_map(|it| it.rows(columns, theme)).map(Rc::new));
            }
            Kind::Code { fence, first, closed } => {
                let listing = self.code.get_or_insert_with(|| {
                    code::Listing::new(fence, block.mid_line, columns, theme, syntaxes)
                });
                rows.extend(first.then(|| listing.top(theme)).into_iter().flatten());
                rows.extend(listing.rows(text, theme, syntaxes));
                rows.extend(closed.then(|| listing.bottom(text.len(), theme)));
            }
        }
        rows
    }
}

fn outline(text: &str, markup: Markup) -> Outline {
    let mut outline = Outline::new(markup);
    outline.update(text);
    outline
}

/// The language and source of each fenced code block, as the screen shows them.
pub fn code_blocks(text: &str, markup: Markup) -> Vec<(String, String)> {
    let mut found: Vec<(String, String)> = Vec::new();
    for block in outline(text, markup).blocks() {
        let Kind::Code { fence, first, .. } = &block.kind else { continue };
        let lines = text[block.bytes.clone()].split_inclusive('\n').enumerate();
        let source: String = lines
            .map(|(index, line)| if index == 0 && block.mid_line { line } else { fence.code(line) })
            .collect();
        match found.last_mut() {
            Some((_, earlier)) if !first => earlier.push_str(&source),
            _ => found.push((fence.language().into(), source)),
        }
    }
    found
}

/// Calls `visit` with each stretch of `text` as the screen shows it before wrapping, and with the
/// byte that its sources count from.
pub fn visit_shown(text: &str, markup: Markup, mut visit: impl FnMut(&Styled, usize)) {
    for block in outline(text, markup).blocks() {
        let (source, start) = (&text[block.bytes.clone()], block.bytes.start);
        if let Kind::Code { fence, first: true, .. } = &block.kind {
            let mut info = Styled::default();
            info.push(&fence.info, Style::new(), 0);
            visit(&info, start);
        }
        if block.kind == Kind::Prose {
            let elements = prose::read(source, block.mid_line, &Theme::UNSTYLED).into_iter();
            elements.flat_map(prose::Element::into_texts).for_each(|shown| visit(&shown, start));
        } else {
            visit(&Styled::new(source, Style::new()), start);
        }
    }
}

#[cfg(test)]
mod tests;
