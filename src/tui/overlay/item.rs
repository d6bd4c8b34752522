//! A row of a list: how it is drawn, and how well it matches a query.

use std::ops::Range;

use nucleo_matcher::pattern::{AtomKind, CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Config, Matcher, Utf32Str};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use crate::tui::commands::Call;
use crate::tui::theme::Theme;
use crate::tui::{paint, text};

/// Longer text was pasted to be taken as it is, and matching it would be slow.
const LONGEST_QUERY: usize = 300;

#[derive(Clone, Debug)]
pub struct Item {
    pub label: String,
    pub detail: String,
    /// At the right edge, such as a key or a size.
    pub tag: String,
    pub call: Call,
    /// A session's mark.
    pub warm: Option<bool>,
    /// The bytes of the detail that a search found.
    pub highlight: Range<usize>,
}

impl Item {
    pub fn new(label: impl Into<String>, detail: impl Into<String>, call: Call) -> Self {
        let (label, detail) = (label.into(), detail.into());
        Self { label, detail, tag: String::new(), call, warm: None, highlight: 0..0 }
    }

    pub fn tagged(self, tag: impl Into<String>) -> Self {
        Self { tag: tag.into(), ..self }
    }

    /// As many of `items` as fit `area`, around the selected one.
    pub fn draw_list(
        items: &[&Self],
        selected: Option<usize>,
        buffer: &mut Buffer,
        area: Rect,
        theme: &Theme,
    ) {
        let (columns, height) = (usize::from(area.width), usize::from(area.height));
        let top = selected
            .unwrap_or(0)
            .saturating_sub(height / 2)
            .min(items.len().saturating_sub(height));
        let shown = || items.iter().enumerate().skip(top).take(height);
        let widest =
            |field: fn(&Self) -> &str| shown().map(|(_, item)| text::width(field(item))).max();
        let tags = widest(|item| &item.tag).unwrap_or(0).min(columns / 3);
        let marks = 2 * usize::from(shown().any(|(_, item)| item.warm.is_some()));
        let room = columns.saturating_sub(tags + 4 + marks);
        let share = if widest(|item| &item.detail) > Some(0) { room * 2 / 3 } else { room };
        let labels = widest(|item| &item.label).unwrap_or(0).min(share);
        let lines = shown().map(|(index, item)| {
            let chosen = selected == Some(index);
            let (mark, label, rest) = match chosen {
                true => ("› ", theme.selected, Style::new()),
                false => ("  ", Style::new(), theme.muted),
            };
            let detail = text::clip(&item.detail, room.saturating_sub(labels + 1));
            let [start, end] = [item.highlight.start, item.highlight.end]
                .map(|byte| detail.floor_char_boundary(byte));
            let left = Line::from(vec![
                Span::styled(mark, theme.accent),
                item.warm.map_or(" ".repeat(marks).into(), |warm| paint::warmth(warm, theme)),
                Span::styled(text::pad(&item.label, labels), label),
                Span::styled(format!("  {}", &detail[..start]), rest),
                Span::styled(detail[start..end].to_owned(), theme.changed.bold()),
                Span::styled(detail[end..].to_owned(), rest),
            ]);
            text::spread(left, Span::styled(text::clip(&item.tag, tags), rest).into(), columns)
        });
        paint::lines(buffer, area, lines);
    }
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
