//! The markup inside a paragraph or a table's cell.
//!
//! CommonMark takes `3*4*5` for emphasis and `C:\_x` for an escape, and models mean neither. Here a
//! character is markup only where a person would read it so, and in doubt it is shown.

mod context;
mod emphasis;
mod formulas;
mod scan;
mod token;

use std::ops::Range;

use ratatui::style::Style;

use super::maths::Formula;
use crate::tui::text::Styled;
use crate::tui::theme::Theme;
use context::{Context, ends_line, starts_line};
pub use formulas::{ends_in_label, unclosed_display};
pub use scan::footnote_label;
use token::{Effect, Kind, Token};

/// What takes whole rows.
pub enum Piece {
    Line(Styled),
    /// Display maths, and where its source starts.
    Formula(Formula, usize),
}

/// The lines and display maths of a paragraph that starts at `source`. The indentation of each
/// line after the first is left to the caller.
pub fn paragraph(text: &str, source: usize, style: Style, theme: &Theme) -> Vec<Piece> {
    write(text, source, Context::Paragraph, style, theme)
}

pub fn cell(text: &str, source: usize, theme: &Theme) -> Styled {
    let mut cell = Styled::default();
    cell.push("", Style::new(), source);
    for (index, piece) in write(text, source, Context::Cell, Style::new(), theme).iter().enumerate()
    {
        if let Piece::Line(line) = piece {
            cell.push(if index > 0 { "\n" } else { "" }, Style::new(), line.source_of(0));
            cell.append(line, Style::new());
        }
    }
    cell
}

/// The code and maths of a table's row, where a `|` does not end the cell.
pub fn verbatim(row: &str) -> Vec<Range<usize>> {
    let is_verbatim = |token: &Token| matches!(token.kind, Kind::Code(_) | Kind::Maths { .. });
    let tokens = scan::tokens(row, Context::Cell).into_iter();
    tokens.filter(is_verbatim).map(|token| token.bytes).collect()
}

struct Writer {
    context: Context,
    source: usize,
    pieces: Vec<Piece>,
    line: Styled,
    /// Spaces are skipped until the line has text.
    after_break: bool,
    /// The last piece is display maths, and nothing has been written since.
    after_formula: bool,
}

impl Writer {
    fn push(&mut self, text: &str, style: Style, at: usize) {
        let shown = if self.after_break { text.trim_start_matches([' ', '\t']) } else { text };
        let at = self.source + at + text.len() - shown.len();
        match self.context {
            Context::Cell => self.line.push(&shown.replace(r"\|", "|"), style, at),
            Context::Paragraph => self.line.push(shown, style, at),
        }
        self.after_break &= shown.is_empty();
        self.after_formula &= shown.trim().is_empty();
    }

    /// Text that may hold line ends.
    fn push_lines(&mut self, text: &str, style: Style, mut at: usize) {
        for line in text.split_inclusive('\n') {
            self.push(line.trim_end_matches(['\n', '\r']), style, at);
            at += line.len();
            if line.ends_with('\n') {
                self.end_line(at);
            }
        }
    }

    /// The next line starts at `next`.
    fn end_line(&mut self, next: usize) {
        let line = std::mem::take(&mut self.line);
        if !std::mem::take(&mut self.after_formula) {
            self.pieces.push(Piece::Line(line));
        }
        self.line.push("", Style::new(), self.source + next);
        self.after_break = true;
    }

    fn push_formula(&mut self, formula: Formula, bytes: Range<usize>) {
        self.after_formula = self.line.text().trim().is_empty();
        self.end_line(bytes.end);
        self.pieces.push(Piece::Formula(formula, self.source + bytes.start));
        self.after_formula = true;
    }
}

fn write(text: &str, source: usize, context: Context, base: Style, theme: &Theme) -> Vec<Piece> {
    let mut writer = Writer {
        context,
        source,
        pieces: Vec::new(),
        line: Styled::default(),
        after_break: false,
        after_formula: false,
    };
    writer.push("", base, 0);
    // How many spans of each effect are open.
    let mut open = [0usize; Effect::ALL.len()];
    for Token { bytes, kind } in emphasis::pair(text, scan::tokens(text, context)) {
        let effects = Effect::ALL.into_iter().filter(|&effect| open[effect as usize] > 0);
        let style = effects.fold(base, |style, effect| match effect {
            Effect::Italic => style.italic(),
            Effect::Bold => style.bold(),
            Effect::Struck => style.crossed_out(),
            Effect::Link => style.patch(theme.link),
        });
        let (written, at) = (&text[bytes.clone()], bytes.start);
        match kind {
            Kind::Text | Kind::Marks => writer.push_lines(written, style, at),
            Kind::Hidden => {}
            Kind::Open(effect) => open[effect as usize] += 1,
            Kind::Close(effect) => open[effect as usize] -= 1,
            Kind::Code(inner) => {
                writer.push(&text[inner.clone()], style.patch(theme.code), inner.start)
            }
            Kind::Url => writer.push(written, style.patch(theme.link), at),
            Kind::Address => writer.push(&format!(" {written}"), style.patch(theme.muted), at - 1),
            Kind::Footnote => writer.push(&written.replace('^', ""), style.patch(theme.accent), at),
            Kind::Break => writer.end_line(bytes.end),
            Kind::Maths { latex, display } => {
                let own_lines = display && context == Context::Paragraph && starts_line(text, at)
                    || written.contains('\n');
                match formulas::render(&text[latex], context) {
                    Some(formula) if own_lines && ends_line(text, bytes.end) => {
                        writer.push_formula(formula, bytes)
                    }
                    Some(formula) => writer.push(&formula.linear.replace('\n', "; "), style, at),
                    None => writer.push_lines(written, style, at),
                }
            }
        }
    }
    writer.end_line(text.len());
    writer.pieces
}
