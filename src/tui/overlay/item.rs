//! A row of a list: how it is drawn, and how well it matches a query.

use std::ops::Range;

use nucleo_matcher::pattern::{AtomKind, CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Config, Matcher, Utf32Str};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use crate::app::SessionStatus;
use crate::tui::commands::Call;
use crate::tui::theme::Theme;
use crate::tui::{paint, text};

/// Longer text was pasted to be taken as it is, and matching it would be slow.
const LONGEST_QUERY: usize = 300;
/// A detail wraps beside its label if it has this much room there, and else goes under it.
const NARROWEST_DETAIL: usize = 30;
const INDENT: usize = 4;

#[derive(Clone, Debug)]
pub struct Item {
    pub label: String,
    pub detail: String,
    /// At the right edge, such as a key or a size.
    pub tag: String,
    pub call: Call,
    /// A session's marks.
    pub warm: Option<bool>,
    pub status: SessionStatus,
    /// The bytes of the detail that a search found.
    pub highlight: Range<usize>,
}

impl Item {
    pub fn new(label: impl Into<String>, detail: impl Into<String>, call: Call) -> Self {
        let (label, detail) = (label.into(), detail.into());
        Self {
            label,
            detail,
            tag: String::new(),
            call,
            warm: None,
            status: SessionStatus::Idle,
            highlight: 0..0,
        }
    }

    pub fn tagged(self, tag: impl Into<String>) -> Self {
        Self { tag: tag.into(), ..self }
    }

    /// As many of `items` as fit `area`, one a row, around the selected one.
    pub fn draw_list(
        items: &[&Self],
        selected: Option<usize>,
        buffer: &mut Buffer,
        area: Rect,
        theme: &Theme,
    ) {
        paint::lines(buffer, area, Self::lines(items, selected, area, 1, theme));
    }

    /// The rows for `area`, around the selected item. A long detail wraps onto `most_rows` in all.
    pub fn lines(
        items: &[&Self],
        selected: Option<usize>,
        area: Rect,
        most_rows: usize,
        theme: &Theme,
    ) -> Vec<Line<'static>> {
        let (height, middle) = (usize::from(area.height), selected.unwrap_or(0));
        let top = middle.saturating_sub(height / 2).min(items.len().saturating_sub(height));
        let near = &items[top..items.len().min(top + height)];
        let columns = Columns::new(near, area.width.into());
        let rows = |(index, item): (usize, &&Self)| {
            item.rows(selected == Some(top + index), &columns, most_rows, theme)
        };
        let rows: Vec<_> = near.iter().enumerate().map(rows).collect();
        let taken = |items: &[Vec<Line>]| items.iter().map(Vec::len).sum::<usize>();
        let (middle, mut first) = ((middle - top).min(rows.len()), 0);
        while first < middle && taken(&rows[first..]) > height && {
            taken(&rows[first..middle]) > height.saturating_sub(most_rows - 1) / 2
        } {
            first += 1;
        }
        rows.into_iter().skip(first).flatten().take(height).collect()
    }

    fn rows(
        &self,
        chosen: bool,
        &Columns { all, marks, labels, details, tags }: &Columns,
        most_rows: usize,
        theme: &Theme,
    ) -> Vec<Line<'static>> {
        let (mark, label, rest) = match chosen {
            true => ("› ", theme.selected, Style::new()),
            false => ("  ", Style::new(), theme.muted),
        };
        let fits = text::fitting(&self.detail, details) == self.detail.len();
        let goes_under = !fits && most_rows > 1 && details < NARROWEST_DETAIL;
        let (indent, mut pieces) = match goes_under {
            true => (INDENT, wrapped(&self.detail, all.saturating_sub(INDENT), most_rows - 1)),
            false => (marks + labels + 4, wrapped(&self.detail, details, most_rows)),
        };
        let detail = if goes_under { String::new() } else { pieces.remove(0) };
        let [start, end] =
            [self.highlight.start, self.highlight.end].map(|byte| detail.floor_char_boundary(byte));
        let left = Line::from(vec![
            Span::styled(mark, theme.accent),
            self.warm.map_or(" ".repeat(marks).into(), |warm| paint::warmth(warm, theme)),
            Span::styled(
                text::pad(&self.label, labels + if goes_under { details } else { 0 }),
                label,
            ),
            Span::styled(format!("  {}", &detail[..start]), rest),
            Span::styled(detail[start..end].to_owned(), theme.changed.bold()),
            Span::styled(detail[end..].to_owned(), rest),
        ]);
        let mut right = Line::from(Span::styled(text::clip(&self.tag, tags), rest));
        if self.status != SessionStatus::Idle {
            right.spans.splice(0..0, [paint::session_status(self.status, theme), "  ".into()]);
        }
        let below =
            pieces.iter().map(|piece| Line::from(Span::styled(" ".repeat(indent) + piece, rest)));
        [text::spread(left, right, all)].into_iter().chain(below).collect()
    }
}

/// The widths that the items in view share.
struct Columns {
    all: usize,
    marks: usize,
    labels: usize,
    details: usize,
    tags: usize,
}

impl Columns {
    fn new(items: &[&Item], all: usize) -> Self {
        let width = |field: &str| text::width(&field[..text::fitting(field, all)]);
        let widest = |field: fn(&Item) -> &str| items.iter().map(|item| width(field(item))).max();
        let tags = widest(|item| &item.tag).unwrap_or(0).min(all / 3);
        let marks = 2 * usize::from(items.iter().any(|item| item.warm.is_some()));
        let has_status = items.iter().any(|item| item.status != SessionStatus::Idle);
        let room =
            all.saturating_sub(tags + 4 + marks + usize::from(has_status) * " writing  ".len());
        // A tag is left out unless a space is free before it.
        let has_details = widest(|item| &item.detail) > Some(0);
        let share = if has_details { room * 2 / 3 } else { room.saturating_sub(1) };
        let labels = widest(|item| &item.label).unwrap_or(0).min(share);
        Self { all, marks, labels, details: room.saturating_sub(labels + 1), tags }
    }
}

/// At least one row and at most `most_rows`, of which only the last may be cut.
fn wrapped(detail: &str, columns: usize, most_rows: usize) -> Vec<String> {
    let start = &detail[..text::fitting(detail, (columns + 1) * most_rows)];
    let rows = text::breaks(start, columns.max(2));
    let last = rows.len().min(most_rows) - 1;
    let whole = rows[..last].iter().map(|row| detail[row.clone()].trim_end());
    whole.chain([&detail[rows[last].start..]]).map(|row| text::clip(row, columns)).collect()
}

/// The indices of the items that match `query`, best first. A match in the label beats one in the
/// detail.
pub fn rank(items: &[Item], query: &str, with_details: bool) -> Vec<usize> {
    if query.len() > LONGEST_QUERY {
        return Vec::new();
    }
    let pattern = Pattern::new(query, CaseMatching::Ignore, Normalization::Smart, AtomKind::Fuzzy);
    let (mut matcher, mut scratch) = (Matcher::new(Config::DEFAULT), Vec::new());
    let mut score = |text: &str| pattern.score(Utf32Str::new(text, &mut scratch), &mut matcher);
    let scores = items
        .iter()
        .map(|item| (score(&item.label), with_details.then(|| score(&item.detail)).flatten()));
    let mut found: Vec<_> =
        scores.enumerate().filter(|(_, score)| *score != (None, None)).collect();
    found.sort_by_key(|&(index, (label, detail))| {
        let is_exact = items[index].label.eq_ignore_ascii_case(query);
        std::cmp::Reverse((is_exact, label, detail.filter(|_| label.is_none())))
    });
    found.into_iter().map(|(index, _)| index).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tui::commands::Action;
    use crate::tui::look::Look;

    #[test]
    fn a_long_label_leaves_room_for_the_tag() {
        let item = Item::new("label ".repeat(20), "", Action::Help.into()).tagged("2 GB");
        let lines = Item::lines(&[&item], None, Rect::new(0, 0, 40, 1), 1, &Look::default().theme);
        assert!(lines[0].to_string().ends_with(" 2 GB"), "{}", lines[0]);
    }
}
