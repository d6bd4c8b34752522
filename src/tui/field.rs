//! A short text that is typed in place, such as a setting's value.

use ratatui::text::Span;

use super::commands::Action;
use super::composer::{Draft, Edit};
use super::theme::Theme;
use super::{odds, text};

/// The cursor stays at its end.
#[derive(Default)]
pub struct Field(Draft);

impl Field {
    pub fn new(start: &str) -> Self {
        let mut field = Self::default();
        field.insert(start);
        field
    }

    pub fn text(&self) -> &str {
        self.0.shown()
    }

    pub fn insert(&mut self, typed: &str) {
        let end = self.text().len();
        self.0.replace(end..end, typed);
    }

    pub fn act(&mut self, action: Action) {
        match action {
            Action::Edit(Edit::Delete(motion)) => self.0.delete(motion),
            Action::Edit(Edit::NewLine) => self.insert("\n"),
            _ => {}
        }
    }

    /// As much of its end as leaves room for the cursor.
    pub fn span(&self, columns: usize, theme: &Theme) -> Span<'static> {
        let typed = self.text();
        let end = &typed[typed.floor_char_boundary(typed.len().saturating_sub(4 * columns))..];
        let shown = odds::visible(end);
        let hidden = text::fitting(&shown, (text::width(&shown) + 1).saturating_sub(columns));
        Span::styled(text::shown_from(&shown[hidden..], &mut 0), theme.accent)
    }
}
