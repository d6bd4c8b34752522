//! Measures and wraps text by grapheme. What it hands to the screen holds no control characters.

use std::borrow::Cow;
use std::ops::Range;

use ratatui::buffer::CellWidth;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_segmentation::UnicodeSegmentation;

const TAB_STOP: usize = 4;
const SPACES: &str = "    ";

/// What stands on the screen for `grapheme` when it starts at `column`.
fn cell(grapheme: &str, column: usize) -> Cow<'_, str> {
    match grapheme.as_bytes() {
        [b' '..=b'~'] => grapheme.into(),
        b"\t" => SPACES[column % TAB_STOP..].into(),
        b"\r" => "".into(),
        b"\n" | b"\r\n" => " ".into(),
        _ if grapheme.contains(char::is_control) => "\u{FFFD}".into(),
        // Terminals disagree on whether this selector widens a character, which shifts the row.
        _ if grapheme.contains('\u{FE0F}') => grapheme.replace('\u{FE0F}', "").into(),
        _ => grapheme.into(),
    }
}

fn cell_width(cell: &str) -> usize {
    cell.cell_width().into()
}

/// Like `grapheme_indices`, but runs of ASCII skip the segmentation tables.
fn graphemes(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let rest = &text[at..];
        let grapheme = match rest.as_bytes() {
            [first, second, ..] if first.is_ascii() && second.is_ascii() && *first != b'\r' => {
                &rest[..1]
            }
            _ => rest.graphemes(true).next()?,
        };
        at += grapheme.len();
        Some((at - grapheme.len(), grapheme))
    })
}

/// `text` as it is shown on one row from `column` on, which it advances.
pub fn shown_from(text: &str, column: &mut usize) -> String {
    let mut shown = String::with_capacity(text.len());
    for (_, grapheme) in graphemes(text) {
        let cell = cell(grapheme, *column);
        *column += cell_width(&cell);
        shown.push_str(&cell);
    }
    shown
}

pub fn width(text: &str) -> usize {
    graphemes(text).fold(0, |column, (_, grapheme)| column + cell_width(&cell(grapheme, column)))
}

/// The length of the longest start of `text` that fits `columns`.
pub fn fitting(text: &str, columns: usize) -> usize {
    let mut column = 0;
    let overflow = graphemes(text).find(|(_, grapheme)| {
        column += cell_width(&cell(grapheme, column));
        column > columns
    });
    overflow.map_or(text.len(), |(at, _)| at)
}

/// `text` on one row of at most `columns`, with an ellipsis if it is cut.
pub fn clip(text: &str, columns: usize) -> String {
    if fitting(text, columns) == text.len() {
        return shown_from(text, &mut 0);
    }
    let ellipsis = if columns == 0 { "" } else { "…" };
    shown_from(&text[..fitting(text, columns.saturating_sub(1))], &mut 0) + ellipsis
}

/// `text` on exactly `columns`.
pub fn pad(text: &str, columns: usize) -> String {
    let clipped = clip(text, columns);
    let padding = " ".repeat(columns.saturating_sub(width(&clipped)));
    clipped + &padding
}

/// The bytes of each row, at least one. Line ends are left out, and the spaces at a break stay on
/// the row before it, even past its edge.
pub fn breaks(text: &str, columns: usize) -> Vec<Range<usize>> {
    let mut rows = Vec::new();
    let (mut start, mut column, mut chance, mut after_gap) = (0, 0, 0, false);
    for (at, grapheme) in graphemes(text) {
        if grapheme.ends_with('\n') {
            rows.push(start..at);
            (start, column, after_gap) = (at + grapheme.len(), 0, false);
            continue;
        }
        let blank = matches!(grapheme, " " | "\t");
        let size = cell_width(&cell(grapheme, column));
        // Chinese and Japanese break between characters, but not before closing punctuation.
        let ideograph = size > 1 && !blank;
        if !blank
            && (after_gap || ideograph)
            && !(ideograph && "，。、！？：；）」".contains(grapheme))
        {
            chance = at;
        }
        while !blank && column + size > columns && at > start {
            let end = if chance > start { chance } else { at };
            rows.push(start..end);
            (start, column) = (end, width(&text[end..at]));
        }
        column += size;
        after_gap = blank || ideograph;
    }
    rows.push(start..text.len());
    rows
}

/// The fewest columns at which [`breaks`] keeps every word whole.
pub fn longest_word(text: &str) -> usize {
    let (mut longest, mut word) = (0, 0);
    for (_, grapheme) in graphemes(text) {
        let size = cell_width(&cell(grapheme, 0));
        word =
            if size > 1 || grapheme.starts_with([' ', '\t', '\r', '\n']) { 0 } else { word + size };
        longest = longest.max(word).max(size);
    }
    longest
}

/// One row of the screen.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Row {
    pub line: Line<'static>,
    /// About where the row starts in the text that it was made from.
    pub source: usize,
}

impl Row {
    pub fn prefixed(mut self, prefix: impl IntoIterator<Item = Span<'static>>) -> Self {
        self.line.spans.splice(0..0, prefix);
        self
    }
}

/// Styled text that has not been wrapped yet.
#[derive(Clone, Debug, Default)]
pub struct Styled {
    text: String,
    runs: Vec<Run>,
}

#[derive(Clone, Debug)]
struct Run {
    bytes: Range<usize>,
    style: Style,
    source: usize,
}

impl Styled {
    pub fn new(text: &str, style: Style) -> Self {
        let mut styled = Self::default();
        styled.push(text, style, 0);
        styled
    }

    pub fn push(&mut self, text: &str, style: Style, source: usize) {
        let start = self.text.len();
        self.text.push_str(text);
        self.runs.push(Run { bytes: start..self.text.len(), style, source });
    }

    pub fn append(&mut self, other: &Self, style: Style) {
        for run in &other.runs {
            self.push(&other.text[run.bytes.clone()], style.patch(run.style), run.source);
        }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// About where this byte is in the text that this was made from.
    pub fn source_of(&self, byte: usize) -> usize {
        let run = self.runs.get(self.runs.partition_point(|run| run.bytes.end <= byte));
        run.or(self.runs.last()).map_or(0, |run| run.source + byte - run.bytes.start)
    }

    pub fn wrap(&self, columns: usize) -> Vec<Row> {
        let trimmed = |row: Range<usize>| row.start..row.start + self.text[row].trim_end().len();
        breaks(&self.text, columns).into_iter().map(|row| self.row(trimmed(row))).collect()
    }

    pub fn row(&self, bytes: Range<usize>) -> Row {
        let runs = &self.runs[self.runs.partition_point(|run| run.bytes.end <= bytes.start)..];
        let mut column = 0;
        let spans = runs.iter().take_while(|run| run.bytes.start < bytes.end).map(|run| {
            let part = run.bytes.start.max(bytes.start)..run.bytes.end.min(bytes.end);
            Span::styled(shown_from(&self.text[part], &mut column), run.style)
        });
        Row { line: spans.collect(), source: self.source_of(bytes.start) }
    }
}

/// `text` in one style, wrapped.
pub fn wrap(text: &str, style: Style, columns: usize) -> Vec<Line<'static>> {
    Styled::new(text, style).wrap(columns).into_iter().map(|row| row.line).collect()
}

/// `left`, and `right` at the far edge if both fit.
pub fn spread(mut left: Line<'static>, right: Line<'static>, columns: usize) -> Line<'static> {
    if let Some(gap @ 1..) = columns.checked_sub(left.width() + right.width()) {
        left.push_span(" ".repeat(gap));
        left.spans.extend(right.spans);
    }
    left
}

/// `1234567` as `1,234,567`.
pub fn grouped(number: usize) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

/// `1 token`, `2,048 tokens`.
pub fn counted(number: usize, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}

pub fn duration(time: std::time::Duration) -> String {
    match time.as_millis() {
        0 => "<1 ms".into(),
        millis @ 1..1000 => format!("{millis} ms"),
        _ => format!("{:.1} s", time.as_secs_f32()),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn rows(text: &str, columns: usize) -> Vec<String> {
        wrap(text, Style::new(), columns).iter().map(Line::to_string).collect()
    }

    #[test]
    fn words_break_at_spaces_and_long_ones_anywhere() {
        assert_eq!(
            rows("one two three\r\n\nabcdefghij", 7),
            ["one two", "three", "", "abcdefg", "hij"]
        );
    }

    #[test]
    fn wide_characters_marks_and_tabs_line_up() {
        assert_eq!(rows("你好世界。再见", 8), ["你好世", "界。再见"]);
        assert_eq!(rows("e\u{301}\tx\n你\tx\n👩‍👩‍👧\tx", 9), ["e\u{301}   x", "你  x", "👩‍👩‍👧  x"]);
    }

    #[test]
    fn clipping_counts_columns() {
        assert_eq!([clip("你好世界", 6), clip("abc", 3), clip("abc", 0)], ["你好…", "abc", ""]);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn rows_fit_lose_nothing_and_hold_no_escapes(
            text in "[ab \t\n\r\x1b\x07\u{9b}你。😀]{0,60}",
            columns in 2..20usize,
        ) {
            let rows = rows(&text, columns);
            for row in &rows {
                prop_assert!(width(row) <= columns && !row.contains(char::is_control), "{row:?}");
            }
            let letters = |text: &str| text.replace(|c: char| !c.is_alphabetic(), "");
            prop_assert_eq!(letters(&rows.concat()), letters(&text));
        }
    }
}
