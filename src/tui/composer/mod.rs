//! A box to write in: a draft, its history and its wrapping.

mod chip;
mod draft;
mod folded;

use std::ops::Range;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::style::Style;

pub use draft::{ClaimId, Draft, Motion};
use folded::Folded;

use super::paint;
use super::text::{self, Styled};
use super::theme::Theme;
use crate::chat::Content;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edit {
    Go(Motion),
    Delete(Motion),
    /// A row up, or from the top row to an earlier message.
    Up,
    Down,
    NewLine,
    Yank,
    Undo,
    Redo,
}

impl Edit {
    pub fn keeps_to_one_line(self) -> bool {
        !matches!(self, Self::Up | Self::Down | Self::NewLine)
    }
}

#[derive(Debug, Default)]
pub struct Composer {
    pub draft: Draft,
    /// Sent and cleared drafts, oldest first.
    history: Vec<Folded>,
    /// The entry on show, and the draft that it displaced.
    browsing: Option<(usize, Folded)>,
    columns: usize,
}

impl Composer {
    pub fn is_empty(&self) -> bool {
        self.draft.shown().is_empty()
    }

    /// Puts messages from earlier runs, newest first, before this run's.
    pub fn recall(&mut self, earlier: impl DoubleEndedIterator<Item = Content>) {
        let this_run: Vec<_> = self.history.iter().map(Folded::content).collect();
        let earlier = earlier.rev().filter(|message| !this_run.contains(message));
        self.history.splice(0..0, earlier.map(|message| self.draft.fold(&message)));
    }

    /// Replaces the draft with one from elsewhere, such as another session's.
    pub fn show(&mut self, message: &Content) {
        if let Some((_, displaced)) = self.browsing.take() {
            self.remember(displaced);
        }
        let folded = self.draft.fold(message);
        self.draft.restore(&folded);
    }

    fn remember(&mut self, text: Folded) {
        if !text.shown().trim().is_empty() && self.history.last() != Some(&text) {
            self.history.push(text);
        }
    }

    /// Up, or undo, brings the text back.
    pub fn clear(&mut self) {
        let text = self.draft.folded().clone();
        self.show(&Content::default());
        self.remember(text);
    }

    pub fn edit(&mut self, edit: Edit) {
        match edit {
            Edit::Go(motion) => self.draft.go(motion),
            Edit::Delete(motion) => self.draft.delete(motion),
            Edit::Up => self.step(-1),
            Edit::Down => self.step(1),
            Edit::NewLine => self.draft.type_char('\n'),
            Edit::Yank => self.draft.yank(),
            Edit::Undo => self.draft.undo(),
            Edit::Redo => self.draft.redo(),
        }
    }

    fn step(&mut self, direction: isize) {
        let rows = self.rows();
        let (row, column) = self.cursor(&rows);
        match row.checked_add_signed(direction).and_then(|row| rows.get(row)) {
            Some(row) => {
                let content = self.draft.shown()[row.clone()].trim_end();
                self.draft.place(row.start + text::fitting(content, column));
            }
            None => self.browse(direction),
        }
    }

    fn browse(&mut self, direction: isize) {
        let current = self.browsing.as_ref().map_or(self.history.len(), |(index, _)| *index);
        let Some(index) = current.checked_add_signed(direction) else { return };
        match (self.history.get(index), self.browsing.take()) {
            (Some(entry), browsing) => {
                let displaced =
                    browsing.map_or_else(|| self.draft.folded().clone(), |(_, text)| text);
                self.browsing = Some((index, displaced));
                self.draft.restore(entry);
            }
            (None, Some((_, displaced))) => self.draft.restore(&displaced),
            (None, None) => {}
        }
    }

    /// Wraps the draft to `columns`, and returns how many rows it takes.
    pub fn layout(&mut self, columns: usize) -> usize {
        // One column stays free for the cursor.
        self.columns = columns.saturating_sub(1).max(2);
        self.rows().len()
    }

    fn rows(&self) -> Vec<Range<usize>> {
        text::breaks(self.draft.shown(), self.columns)
    }

    fn cursor(&self, rows: &[Range<usize>]) -> (usize, usize) {
        let cursor = self.draft.cursor();
        let row = rows.partition_point(|row| row.start <= cursor) - 1;
        (row, text::width(&self.draft.shown()[rows[row].start..cursor]))
    }

    /// Returns where the cursor is.
    pub fn draw(&self, buffer: &mut Buffer, area: Rect, theme: &Theme) -> Option<Position> {
        let shown = self.draft.shown();
        let (mut styled, mut at) = (Styled::default(), 0);
        for label in self.draft.folded().labels() {
            styled.push(&shown[at..label.start], Style::new(), at);
            styled.push(&shown[label.clone()], theme.accent, label.start);
            at = label.end;
        }
        styled.push(&shown[at..], Style::new(), at);

        let rows = self.rows();
        let (row, column) = self.cursor(&rows);
        let top = (row + 1).saturating_sub(area.height.into());
        paint::lines(buffer, area, rows[top..].iter().map(|row| styled.row(row.clone()).line));
        let x = area.x + column.min(area.width.checked_sub(1)?.into()) as u16;
        Some(Position::new(x, area.y + row.checked_sub(top)? as u16))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn history_is_reached_from_the_top_row_and_gives_the_draft_back() {
        let mut composer = Composer::default();
        composer.layout(8);
        composer.draft.set("sent");
        composer.clear();
        composer.draft.set("two rows here");
        let mut after = |edit| {
            composer.edit(edit);
            composer.draft.text()
        };
        let seen = [Edit::Up, Edit::Up, Edit::Up, Edit::Up, Edit::Down].map(&mut after);
        assert_eq!(seen, ["two rows here", "two rows here", "sent", "sent", "two rows here"]);
    }
}
