//! Finds text in the branch, and marks it on screen.

use std::ops::Range;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::Transcript;
use crate::chat::{MessageId, Tree, attachment};
use crate::tui::text;
use crate::tui::theme::Theme;

/// A message, and a byte of its text.
pub type Place = (MessageId, usize);

/// Where `query` stands in `text`, in any letter case.
pub fn matches<'a>(text: &'a str, query: &'a str) -> impl Iterator<Item = Range<usize>> + 'a {
    let same = |a: char, b: char| match a.is_ascii() && b.is_ascii() {
        true => a.eq_ignore_ascii_case(&b),
        false => a.to_lowercase().eq(b.to_lowercase()),
    };
    let mut end = 0;
    text.char_indices().filter_map(move |(start, _)| {
        let mut rest = text[start..].chars();
        let found = start >= end
            && !query.is_empty()
            && query.chars().all(|wanted| rest.next().is_some_and(|c| same(c, wanted)));
        found.then(|| {
            end = text.len() - rest.as_str().len();
            start..end
        })
    })
}

impl Transcript {
    /// Scrolls to the place, unfolds what hides it, and marks `query` wherever it shows.
    pub fn show_match(&mut self, tree: &Tree, (id, byte): Place, query: &str) {
        let Some(message) = tree.get(id) else { return };
        let (_, unfolded) = attachment::split(message.split_reasoning().answer);
        self.options.reasoning |= byte < message.text.len() - unfolded.len();
        self.scroll_to(id, byte);
        self.scroll_rows(-(self.area.height as isize / 3));
        self.found = Some(((id, byte), query.into()));
    }

    pub fn clear_match(&mut self) {
        self.found = None;
    }

    pub(super) fn draw_matches(&self, buffer: &mut Buffer, body: Rect, theme: &Theme) {
        let Some(((id, byte), query)) = &self.found else { return };
        let current = self.shown.iter().rposition(|shown| {
            shown.message == *id && shown.offset.is_some_and(|start| start <= *byte)
        });
        for (index, (y, shown)) in (body.top()..body.bottom()).zip(&self.shown).enumerate() {
            let line = shown.row.line.to_string();
            let is_current = current == Some(index);
            let style = if is_current { theme.changed } else { theme.muted }.reversed();
            for found in matches(&line, query).filter(|_| shown.offset.is_some()) {
                let x = body.x + text::width(&line[..found.start]) as u16;
                let cells = Rect::new(x, y, text::width(&line[found]) as u16, 1);
                buffer.set_style(cells.intersection(body), style);
            }
            if is_current {
                buffer.set_string(self.area.x, y, "▶", theme.changed);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_ignore_case_and_do_not_overlap() {
        let found = |text: &'static str, query| -> Vec<_> {
            matches(text, query).map(|bytes| &text[bytes]).collect()
        };
        assert_eq!(found("İ Été, éTÉ", "été"), ["Été", "éTÉ"]);
        assert_eq!(found("aaa", "aa"), ["aa"]);
        assert_eq!(found("东京a.*b", "京a.*"), ["京a.*"]);
        assert!(found("text", "").is_empty());
    }
}
