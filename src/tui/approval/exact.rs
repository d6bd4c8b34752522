//! A tool call as text in which every character can be seen.

use std::ops::Range;

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use crate::tui::text::{self, Styled};
use crate::tui::theme::Theme;

pub struct ExactText {
    text: Styled,
    /// Where the tool's name ends.
    name: usize,
    rows: Vec<Range<usize>>,
    columns: usize,
}

/// Rust escapes what is not printable and what joins the character before. These are blank letters.
fn is_invisible(c: char) -> bool {
    let is_blank = matches!(c, '\u{115F}' | '\u{1160}' | '\u{2800}' | '\u{3164}' | '\u{FFA0}');
    let is_escaped = c.escape_debug().len() > 1 && !c.is_alphabetic();
    is_blank || (is_escaped && !c.is_ascii_punctuation())
}

impl ExactText {
    pub fn new(name: &str, arguments: &str) -> Self {
        let mut text = Styled::default();
        push(&mut text, name, Style::new().bold());
        let name = text.text().len();
        for line in arguments.split('\n') {
            text.push("\n", Style::new(), 0);
            push(&mut text, line, Style::new());
        }
        Self { text, name, rows: Vec::new(), columns: 0 }
    }

    /// Not at words, which would hide the spaces there. The `\n` in a string also ends its row.
    pub fn wrap(&mut self, columns: usize) {
        let columns = columns.max(2);
        if std::mem::replace(&mut self.columns, columns) == columns {
            return;
        }
        self.rows.clear();
        let mut start = 0;
        for line in self.text.text().split('\n') {
            for mut rest in line.split_inclusive("\\n") {
                while let Some(first) = rest.chars().next() {
                    let length = text::fitting(rest, columns).max(first.len_utf8());
                    self.rows.push(start..start + length);
                    (start, rest) = (start + length, &rest[length..]);
                }
            }
            start += 1;
        }
    }

    pub fn rows(&self) -> usize {
        self.rows.len()
    }

    /// The tool's `description` fills the row that ends its name.
    pub fn line(&self, index: usize, description: &str, theme: &Theme) -> Line<'static> {
        let mut line = self.text.row(self.rows[index].clone()).line;
        let room = self.columns.saturating_sub(line.width() + 2);
        if self.rows[index].end == self.name && room > 0 {
            line.push_span(Span::styled(
                format!("  {}", text::clip(description, room)),
                theme.muted,
            ));
        }
        line
    }
}

fn push(shown: &mut Styled, text: &str, style: Style) {
    for piece in text.split_inclusive(is_invisible) {
        let last = piece.chars().next_back().filter(|&c| is_invisible(c));
        shown.push(&piece[..piece.len() - last.map_or(0, char::len_utf8)], style, 0);
        if let Some(invisible) = last {
            shown.push(&invisible.escape_unicode().to_string(), style.reversed(), 0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_hides() {
        let arguments =
            "{\n\"a\u{200b}é\u{202e}\u{e0041}\u{a0}\u{9b}\u{3164}\": \"x\\ny      z字\"\n}";
        let mut call = ExactText::new("files/\nread", arguments);
        call.wrap(9);
        let rows = (0..call.rows()).map(|row| call.line(row, "", &Theme::UNSTYLED).to_string());
        let rows: Vec<_> = rows.collect();
        assert!(rows.iter().all(|row| text::width(row) <= 9), "{rows:?}");
        let escaped = r"a\u{200b}é\u{202e}\u{e0041}\u{a0}\u{9b}\u{3164}";
        let whole = format!(r#"files/\u{{a}}read  {{"{escaped}": "x\ny      z字"}}"#);
        assert_eq!(rows.concat(), whole);
    }
}
