//! Tables, squeezed to the width by wrapping their widest columns.

use pulldown_cmark::Alignment;
use ratatui::text::{Line, Span};

use crate::tui::text::{self, Row, Styled};
use crate::tui::theme::Theme;

const GAP: &str = "  ";
const NARROWEST_COLUMN: usize = 4;

pub(super) struct Table {
    alignments: Vec<Alignment>,
    /// Row by row, the header first.
    cells: Vec<Styled>,
}

impl Table {
    pub fn new(alignments: Vec<Alignment>) -> Self {
        Self { alignments, cells: Vec::new() }
    }

    pub fn push(&mut self, cell: Styled) {
        self.cells.push(cell);
    }

    pub fn render(&self, columns: usize, theme: &Theme) -> Vec<Row> {
        let records = self.cells.chunks(self.alignments.len().max(1));
        let Some(widths) = self.widths(columns) else {
            // Too many columns to stand side by side: one cell under another loses nothing.
            let stacked = |record: &[Styled]| {
                let rows: Vec<Row> = record.iter().flat_map(|cell| cell.wrap(columns)).collect();
                let gap = Row { source: rows.last().map_or(0, |row| row.source), ..Row::default() };
                rows.into_iter().chain([gap])
            };
            return records.flat_map(stacked).collect();
        };
        let mut rows = Vec::new();
        for (index, record) in records.enumerate() {
            let cells: Vec<_> = record.iter().zip(&widths).map(|(cell, &w)| cell.wrap(w)).collect();
            let source = cells[0][0].source;
            for row in 0..cells.iter().map(Vec::len).max().unwrap_or(0) {
                rows.push(Row { line: self.join(&cells, row, &widths), source });
            }
            if index == 0 {
                let rules: Vec<_> = widths.iter().map(|&width| "─".repeat(width)).collect();
                rows.push(Row { line: Span::styled(rules.join(GAP), theme.muted).into(), source });
            }
        }
        rows
    }

    fn widths(&self, columns: usize) -> Option<Vec<usize>> {
        let count = self.alignments.len().max(1);
        let room = columns.checked_sub(GAP.len() * (count - 1))?;
        let mut widths = vec![1; count];
        for (index, cell) in self.cells.iter().enumerate() {
            widths[index % count] = text::width(cell.text()).max(widths[index % count]);
        }
        let fits = |cap: &usize| widths.iter().map(|width| width.min(cap)).sum::<usize>() <= room;
        let cap = (NARROWEST_COLUMN..=room).rev().find(fits)?;
        Some(widths.iter().map(|&width| width.min(cap)).collect())
    }

    fn join(&self, cells: &[Vec<Row>], row: usize, widths: &[usize]) -> Line<'static> {
        let mut line = Line::default();
        let mut owed = 0;
        for ((cell, width), alignment) in cells.iter().zip(widths).zip(&self.alignments) {
            let content = cell.get(row).map(|row| row.line.clone()).unwrap_or_default();
            let spare = width.saturating_sub(content.width());
            let before = match alignment {
                Alignment::Right => spare,
                Alignment::Center => spare / 2,
                Alignment::Left | Alignment::None => 0,
            };
            line.push_span(" ".repeat(owed + before));
            line.spans.extend(content.spans);
            owed = spare - before + GAP.len();
        }
        line
    }
}
