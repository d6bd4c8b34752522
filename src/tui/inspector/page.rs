//! The inspected reply as rows of coloured tokens. Only the rows near the cursor are ever wrapped.

use std::ops::Range;

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::pieces::Piece;
use crate::chat::Message;
use crate::tui::markdown::{Block, Outline};
use crate::tui::theme::Theme;
use crate::tui::{odds, text};

/// Rows that follow one another, each with its line end.
#[derive(Default)]
pub struct Rows(pub Vec<Range<usize>>);

impl Rows {
    /// The row that holds `byte`, and at least `reach` on each side as far as the text goes.
    pub fn around(
        text: &str,
        outline: &Outline,
        byte: usize,
        columns: usize,
        reach: usize,
    ) -> Self {
        let wrap = |block: &Block| {
            let Range { start, end } = block.bytes;
            let rows = text::breaks(&text[start..end], columns);
            let starts = rows.into_iter().map(|row| start + row.start).filter(|&row| row < end);
            let bounds: Vec<_> = starts.chain([end]).collect();
            bounds.windows(2).map(|pair| pair[0]..pair[1]).collect::<Vec<_>>()
        };
        let blocks = outline.blocks();
        let (before, after) = blocks.split_at(blocks.partition_point(|b| b.bytes.start <= byte));
        let (mut before, mut after) = (before.iter().rev(), after.iter());
        let mut rows = Self(before.next().map(wrap).unwrap_or_default());
        while rows.index_of(byte) < reach
            && let Some(block) = before.next()
        {
            rows.0.splice(0..0, wrap(block));
        }
        while rows.0.len() <= rows.index_of(byte) + reach
            && let Some(block) = after.next()
        {
            rows.0.extend(wrap(block));
        }
        rows
    }

    /// The nearest row, if `byte` is outside them all.
    pub fn index_of(&self, byte: usize) -> usize {
        self.0.partition_point(|row| row.start <= byte).saturating_sub(1)
    }
}

/// The byte shown at `column` of the row, or else its last.
pub fn byte_at(whole: &str, row: &Range<usize>, column: usize) -> usize {
    let byte = row.start + text::fitting(&whole[row.clone()], column);
    whole.floor_char_boundary(byte.min(row.end - 1))
}

pub fn line(message: &Message, row: &Range<usize>, cursor: usize, theme: &Theme) -> Line<'static> {
    let pieces =
        std::iter::successors(Piece::at(message, row.start), |piece| piece.beside(message, true));
    let (mut line, mut column) = (Line::default(), 0);
    for piece in pieces.take_while(|piece| piece.bytes.start < row.end) {
        let part = piece.bytes.start.max(row.start)..piece.bytes.end.min(row.end);
        let part = message.text.get(part).unwrap_or_default().replace('\n', "↵");
        let style = piece.p(message).map_or(typed_style(theme), |p| odds::confidence(p, theme));
        let under_cursor = piece.bytes.contains(&cursor);
        // An underline under the space would join a token to the word before it.
        let word = if under_cursor { &part[..] } else { part.trim_start_matches(' ') };
        line.spans.extend([
            text::shown_from(&part[..part.len() - word.len()], &mut column).into(),
            Span::styled(
                text::shown_from(word, &mut column),
                if under_cursor { style.reversed().not_dim() } else { style },
            ),
        ]);
    }
    line
}

pub fn typed_style(theme: &Theme) -> Style {
    theme.user.italic()
}
