//! What stands before a line's text: indentation, quote marks and list markers.

use ratatui::style::Style;
use ratatui::text::Span;

use super::inline::footnote_label;
use crate::tui::text::{self, Row, Styled};
use crate::tui::theme::Theme;

/// Any further marks on a line are text.
const MOST_MARKS: usize = 16;
pub const QUOTE_BAR: &str = "▎ ";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark<'a> {
    Indent(&'a str),
    Quote,
    /// `-`, `*`, `+`, `3.` or `3)`.
    Item(&'a str),
    /// The label of `[^1]:`.
    Footnote(&'a str),
}

/// The marks that `line` starts with, and its text. `in_quote` says that the line above is quoted.
pub fn split(line: &str, in_quote: bool) -> (Vec<Mark<'_>>, &str) {
    let (mut marks, mut rest) = (Vec::new(), line);
    while marks.len() < MOST_MARKS
        && let Some((mark, after)) = first_mark(rest, in_quote)
    {
        marks.push(mark);
        rest = after;
    }
    (marks, rest)
}

fn first_mark(text: &str, in_quote: bool) -> Option<(Mark<'_>, &str)> {
    let content = text.trim_start_matches([' ', '\t']);
    if content.len() < text.len() {
        return Some((Mark::Indent(&text[..text.len() - content.len()]), content));
    }
    if let Some(rest) = text.strip_prefix('>') {
        // Not `>= 5`, `> 90%` or Python's `>>>`.
        let quoted = rest.trim_start();
        let compares = quoted.starts_with(|c: char| c.is_ascii_digit()) && item(quoted).is_none();
        let is_mark = rest.starts_with("> ") || quoted.len() < rest.len() || rest.is_empty();
        return (is_mark && (in_quote || !compares))
            .then(|| (Mark::Quote, rest.strip_prefix(' ').unwrap_or(rest)));
    }
    if let Some(label) = footnote_label(text) {
        return Some((Mark::Footnote(label), text[label.len() + 3..].strip_prefix(": ")?));
    }
    item(text).map(|(marker, rest)| (Mark::Item(marker), rest))
}

fn item(text: &str) -> Option<(&str, &str)> {
    let digits = text.bytes().take(9).take_while(u8::is_ascii_digit).count();
    let marks: &[char] = if digits > 0 { &['.', ')'] } else { &['-', '*', '+'] };
    let rest = text[digits..].strip_prefix(marks)?.strip_prefix([' ', '\t'])?;
    // Not the fields of a crontab.
    let repeats = text.starts_with('*') && (rest.starts_with("* ") || rest.contains(" * *"));
    (!is_rule(text) && !repeats).then(|| (&text[..=digits], rest))
}

pub fn is_rule(text: &str) -> bool {
    let text = text.trim_end();
    let repeats = |mark| text.len() >= 3 && text.trim_start_matches(mark).is_empty();
    matches!(text, "* * *" | "- - -") || ['-', '*', '_'].into_iter().any(repeats)
}

pub fn quotes(marks: &[Mark]) -> usize {
    marks.iter().filter(|&&mark| mark == Mark::Quote).count()
}

pub fn starts_item(marks: &[Mark]) -> bool {
    marks.iter().any(|mark| matches!(mark, Mark::Item(_) | Mark::Footnote(_)))
}

/// `line` without its first `quotes` quote marks, if it has that many.
pub fn unquoted(line: &str, quotes: usize) -> Option<&str> {
    (0..quotes).try_fold(line, |line, _| {
        let rest = line.trim_start_matches(' ').strip_prefix('>')?;
        Some(rest.strip_prefix(' ').unwrap_or(rest))
    })
}

/// What is drawn before the first row of a text, and before the others.
#[derive(Clone, Default)]
pub struct Margin {
    first: Vec<Span<'static>>,
    rest: Vec<Span<'static>>,
}

impl Margin {
    /// With `bullets`, a `-` or `*` is drawn as one. `bar` is the style of the quote marks.
    pub fn new(marks: &[Mark], bullets: bool, bar: Style, theme: &Theme) -> Self {
        let mut margin = Self::default();
        for mark in marks {
            let accented = |text| Span::styled(text, theme.accent);
            let first = match *mark {
                Mark::Indent(spaces) => Span::raw(" ".repeat(text::width(spaces))),
                Mark::Quote => Span::styled(QUOTE_BAR, bar),
                Mark::Item("-" | "*") if bullets => accented("• ".into()),
                Mark::Item(marker) => accented(format!("{marker} ")),
                Mark::Footnote(label) if label.parse::<u16>().is_ok() => {
                    accented(format!("[{label}] "))
                }
                Mark::Footnote(label) => accented(format!("[^{label}]: ")),
            };
            let blank = Span::raw(" ".repeat(first.width()));
            margin.rest.push(if *mark == Mark::Quote { first.clone() } else { blank });
            margin.first.push(first);
        }
        margin
    }

    /// For text that goes on under this one.
    pub fn continued(&self) -> Self {
        Self { first: self.rest.clone(), rest: self.rest.clone() }
    }

    /// The marks of the first row as text, without their indentation.
    pub fn as_text(&self, source: usize) -> Styled {
        let mut marks = Styled::default();
        for span in self.first.iter().filter(|span| !span.content.trim().is_empty()) {
            marks.push(&span.content, span.style, source);
        }
        marks
    }

    /// Puts the margin before the rows that `fill` makes for the remaining columns. A margin that
    /// leaves too few of them stands on rows of its own.
    pub fn around(&self, columns: usize, fill: impl FnOnce(usize) -> Vec<Row>) -> Vec<Row> {
        let width: usize = self.rest.iter().map(Span::width).sum();
        if width > columns * 2 / 3 || width + 2 > columns {
            let rows = fill(columns);
            let source = rows.first().map_or(0, |row| row.source);
            let marks = self.as_text(source);
            let above = if marks.text().is_empty() { Vec::new() } else { marks.wrap(columns) };
            return above.into_iter().map(|row| Row { source, ..row }).chain(rows).collect();
        }
        let prefixes = [&self.first].into_iter().chain(std::iter::repeat(&self.rest));
        let rows = fill(columns - width).into_iter().zip(prefixes);
        rows.map(|(row, prefix)| row.prefixed(prefix.iter().cloned())).collect()
    }
}
