//! Rectangles of text that are put beside and under one another.

use pulldown_latex::event::ColumnAlignment;

use super::glyphs;
use crate::tui::text;

/// At least one row, and all of them `width` columns wide.
#[derive(Clone, Debug)]
pub struct Tile {
    rows: Vec<String>,
    width: usize,
    /// The row that lines up with the text on either side.
    baseline: usize,
}

impl From<&str> for Tile {
    fn from(text: &str) -> Self {
        Self { rows: vec![text.into()], width: text::width(text), baseline: 0 }
    }
}

impl Tile {
    pub fn width(&self) -> usize {
        self.width
    }

    pub fn height(&self) -> usize {
        self.rows.len()
    }

    /// The text, if it takes one row.
    pub fn line(&self) -> Option<&str> {
        (self.height() == 1).then(|| &*self.rows[0])
    }

    pub fn into_rows(self) -> Vec<String> {
        self.rows.iter().map(|row| row.trim_end().into()).collect()
    }

    pub fn then(mut self, next: impl Into<Tile>) -> Self {
        let next = next.into();
        let above = next.baseline.saturating_sub(self.baseline);
        let height =
            (self.height() + above).max(self.baseline + above + next.height() - next.baseline);
        if height > self.height() {
            let blank = " ".repeat(self.width);
            self.rows.splice(0..0, vec![blank.clone(); above]);
            self.rows.resize(height, blank);
        }
        self.baseline += above;
        let blank = " ".repeat(next.width);
        for (index, row) in self.rows.iter_mut().enumerate() {
            let beside = (index + next.baseline).checked_sub(self.baseline);
            *row += beside.and_then(|index| next.rows.get(index)).unwrap_or(&blank);
        }
        self.width += next.width;
        self
    }

    pub fn aligned(self, width: usize, alignment: ColumnAlignment) -> Self {
        let spare = width.saturating_sub(self.width);
        let before = match alignment {
            ColumnAlignment::Left => 0,
            ColumnAlignment::Center => spare / 2,
            ColumnAlignment::Right => spare,
        };
        Self::from(&*" ".repeat(before)).then(self).then(&*" ".repeat(spare - before))
    }

    pub fn stack(tiles: Vec<Tile>) -> Self {
        let Some(width) = tiles.iter().map(Tile::width).max() else { return "".into() };
        let tiles = tiles.into_iter().map(|tile| tile.aligned(width, ColumnAlignment::Left));
        let rows: Vec<_> = tiles.flat_map(|tile| tile.rows).collect();
        Self { baseline: (rows.len() - 1) / 2, rows, width }
    }

    /// Between brackets that are as tall as it is.
    pub fn fenced(self, open: Option<char>, close: Option<char>) -> Self {
        let (height, baseline) = (self.height(), self.baseline);
        let bracket = |bracket: Option<char>| {
            let Some(bracket) = bracket else { return "".into() };
            let piece = |row| Self::from(&*glyphs::bracket_piece(bracket, row, height).to_string());
            Self { baseline, ..Self::stack((0..height).map(piece).collect()) }
        };
        let gap = |bracket: Option<char>| if height > 1 && bracket.is_some() { " " } else { "" };
        bracket(open).then(gap(open)).then(self).then(gap(close)).then(bracket(close))
    }

    pub fn in_parentheses(self) -> Self {
        self.fenced(Some('('), Some(')'))
    }

    pub fn in_box(self) -> Self {
        let rule = "─".repeat(self.width + 2);
        let inside = self.rows.iter().map(|row| format!("│ {row} │"));
        let rows = [format!("┌{rule}┐")].into_iter().chain(inside).chain([format!("└{rule}┘")]);
        Self { rows: rows.collect(), width: self.width + 4, baseline: self.baseline + 1 }
    }

    /// With `text` to the right of the top row, as for the power of a matrix.
    pub fn with_corner(self, text: &str) -> Self {
        let baseline = self.baseline;
        Self { baseline, ..Self { baseline: 0, ..self }.then(text) }
    }
}
