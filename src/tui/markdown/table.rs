//! Tables: squeezed to the width by wrapping their widest columns, or else shown as records.

use std::ops::Range;

use ratatui::layout::Alignment;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::inline;
use crate::tui::text::{self, Row, Styled};
use crate::tui::theme::Theme;

const GAP: &str = "  ";
/// Text that is wrapped to fewer columns is hard to read.
const NARROWEST_COLUMN: usize = 8;
/// A longer heading is shown whole only once, above the records.
const LONGEST_LABEL: usize = 60;

/// The alignment of each column, if `line` is the one under a table's header.
pub fn alignments(line: &str) -> Option<Vec<Alignment>> {
    let alignment = |cell: &str| {
        let (cell, dashes) = (cell.trim(), cell.trim().trim_matches(':'));
        let is_rule = !dashes.is_empty() && dashes.bytes().all(|byte| byte == b'-');
        is_rule.then(|| match (cell.starts_with(':'), cell.ends_with(':')) {
            (true, true) => Alignment::Center,
            (false, true) => Alignment::Right,
            _ => Alignment::Left,
        })
    };
    line.contains('|').then(|| line.trim().trim_matches('|').split('|').map(alignment).collect())?
}

/// The bytes of each cell. A row that seems to have more than `count` has a `|` in its text, so
/// its last cell takes what is left over.
fn cells(row: &str, count: usize) -> Vec<Range<usize>> {
    let row = row.trim_end();
    let is_edge = row.len() > 1 && row.ends_with('|') && !row.ends_with(r"\|");
    let (start, end) = (usize::from(row.starts_with('|')), row.len() - usize::from(is_edge));
    let all: Vec<_> = (start..end)
        .filter(|&at| row.as_bytes()[at] == b'|' && !row[..at].ends_with('\\'))
        .collect();
    let verbatim = inline::verbatim(row);
    let is_outside = |at: &usize| {
        let next = verbatim.get(verbatim.partition_point(|span| span.end <= *at));
        next.is_none_or(|span| !span.contains(at))
    };
    let outside: Vec<_> = all.iter().copied().filter(is_outside).collect();
    let is_spaced = |at: &usize| row[..*at].ends_with(' ') && row[at + 1..].starts_with(' ');
    let spaced: Vec<_> = outside.iter().copied().filter(is_spaced).collect();
    let fitting = [&outside, &all, &spaced].into_iter().find(|pipes| pipes.len() + 1 == count);
    let pipes = fitting.unwrap_or(&outside).iter().copied().take(count - 1);
    let starts = [start].into_iter().chain(pipes.clone().map(|pipe| pipe + 1));
    starts.zip(pipes.chain([end])).map(|(start, end)| start..end).collect()
}

pub struct Table {
    alignments: Vec<Alignment>,
    header: Vec<Styled>,
    /// None is longer than the header.
    body: Vec<Vec<Styled>>,
}

impl Table {
    /// Each row comes with where it starts in the block, and the header is the first.
    pub fn new(rows: &[(&str, usize)], alignments: Vec<Alignment>, theme: &Theme) -> Self {
        let read = |&(row, source): &(&str, usize), count, style| -> Vec<Styled> {
            let cell = |bytes: Range<usize>| {
                let (mut cell, text) = (Styled::default(), row[bytes.clone()].trim_start());
                let source = source + bytes.end - text.len();
                cell.append(&inline::cell(text.trim_end(), source, theme), style);
                cell
            };
            cells(row, count).into_iter().map(cell).collect()
        };
        // Models miscount the dashes more often than the headings.
        let headings = cells(rows[0].0, usize::MAX).len();
        let fits = cells(rows[0].0, alignments.len())
            .iter()
            .all(|cell| !rows[0].0[cell.clone()].contains(" | "));
        let count = if fits { alignments.len() } else { headings };
        let header = read(&rows[0], count, Style::new().bold());
        let body = rows[1..].iter().map(|row| read(row, header.len(), Style::new())).collect();
        Self { alignments, header, body }
    }

    pub fn into_cells(self) -> impl Iterator<Item = Styled> {
        self.header.into_iter().chain(self.body.into_iter().flatten())
    }

    pub fn rows(&self, columns: usize, theme: &Theme) -> Vec<Row> {
        match self.widths(columns) {
            Some(widths) => self.grid(&widths, theme),
            None => self.records(columns, theme),
        }
    }

    /// `None` if the columns cannot stand side by side without breaking a word.
    fn widths(&self, columns: usize) -> Option<Vec<usize>> {
        let room = columns.checked_sub(GAP.len() * (self.header.len() - 1))?;
        // The least and the most that each column can use.
        let mut needs = vec![(1, 1); self.header.len()];
        for record in [&self.header].into_iter().chain(&self.body) {
            for (cell, (least, most)) in record.iter().zip(&mut needs) {
                *most = cell.text().lines().map(text::width).fold(*most, usize::max);
                *least =
                    text::longest_word(cell.text()).max(*least).max(NARROWEST_COLUMN.min(*most));
            }
        }
        let capped = |cap: usize| needs.iter().map(move |&(least, most)| most.min(cap).max(least));
        let cap = (1..=room).rev().find(|&cap| capped(cap).sum::<usize>() <= room)?;
        Some(capped(cap).collect())
    }

    fn grid(&self, widths: &[usize], theme: &Theme) -> Vec<Row> {
        let mut rows = Vec::new();
        for (index, record) in [&self.header].into_iter().chain(&self.body).enumerate() {
            let cells: Vec<_> = record.iter().zip(widths).map(|(cell, &w)| cell.wrap(w)).collect();
            let source = cells[0][0].source;
            for row in 0..cells.iter().map(Vec::len).max().unwrap_or(0) {
                rows.push(Row { line: self.join(&cells, row, widths), source });
            }
            if index == 0 {
                let rules: Vec<_> = widths.iter().map(|&width| "─".repeat(width)).collect();
                rows.push(Row { line: Span::styled(rules.join(GAP), theme.muted).into(), source });
            }
        }
        rows
    }

    fn join(&self, cells: &[Vec<Row>], row: usize, widths: &[usize]) -> Line<'static> {
        let mut line = Line::default();
        let mut owed = 0;
        for (index, (cell, width)) in cells.iter().zip(widths).enumerate() {
            let content = cell.get(row).map(|row| row.line.clone()).unwrap_or_default();
            let spare = width.saturating_sub(content.width());
            let before = match self.alignments.get(index) {
                Some(Alignment::Right) => spare,
                Some(Alignment::Center) => spare / 2,
                Some(Alignment::Left) | None => 0,
            };
            line.push_span(" ".repeat(owed + before));
            line.spans.extend(content.spans);
            owed = spare - before + GAP.len();
        }
        line
    }

    /// One row after another, with each cell after its heading.
    fn records(&self, columns: usize, theme: &Theme) -> Vec<Row> {
        let label = |heading: &Styled| text::clip(heading.text(), LONGEST_LABEL);
        let labels: Vec<_> = self.header.iter().map(label).collect();
        let widest = labels.iter().map(|label| text::width(label) + GAP.len()).max().unwrap_or(0);
        let cells = self.body.iter().flatten();
        let longest_word = cells.map(|cell| text::longest_word(cell.text())).max().unwrap_or(0);
        let beside = widest <= columns / 2 && widest + longest_word <= columns;

        let mut rows = Vec::new();
        let labels_tell_all = self.body.iter().any(|record| record.len() == labels.len())
            && self.header.iter().all(|heading| text::width(heading.text()) <= LONGEST_LABEL);
        if !labels_tell_all {
            rows.extend(self.header.iter().flat_map(|heading| heading.wrap(columns)));
        }
        for record in &self.body {
            if !rows.is_empty() {
                let rule = Span::styled("─".repeat(columns.min(NARROWEST_COLUMN)), theme.muted);
                rows.push(Row { line: rule.into(), source: record[0].source_of(0) });
            }
            for (cell, label) in record.iter().zip(&labels) {
                if beside {
                    let labels = [&**label].into_iter().chain(std::iter::repeat(""));
                    let lines = cell.wrap(columns - widest).into_iter().zip(labels);
                    let padded =
                        |label| Span::styled(text::pad(label, widest), Style::new().bold());
                    rows.extend(lines.map(|(row, label)| row.prefixed([padded(label)])));
                } else {
                    let (mut field, source) = (Styled::default(), cell.source_of(0));
                    if !label.is_empty() {
                        field.push(&format!("{label}: "), Style::new().bold(), source);
                    }
                    field.append(cell, Style::new());
                    rows.extend(field.wrap(columns).into_iter().map(|row| Row { source, ..row }));
                }
            }
        }
        rows
    }
}
