//! The list that opens over the composer while a slash command or an `@path` is typed.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Line;

use super::commands::{Action, Call, Command, Keymap};
use super::overlay::{Item, lists, rank};
use super::paint;
use super::theme::Theme;
use crate::app::split_slash;

const MOST_ROWS: usize = 8;

#[derive(Default)]
pub struct Completion {
    /// The draft that the items were found for.
    draft: String,
    items: Vec<Item>,
    /// `None` leaves Enter to run the draft as typed.
    selected: Option<usize>,
}

impl Completion {
    /// `arguments` gives the values that a command's argument can start with.
    pub fn update(
        &mut self,
        draft: &str,
        keymap: &Keymap,
        arguments: impl FnOnce(Action) -> Vec<Item>,
    ) {
        let Some((name, rest)) = split_slash(draft).filter(|_| !draft.contains('\n')) else {
            *self = Self::default();
            return;
        };
        if self.draft == draft {
            return;
        }
        let items = if rest.is_empty() {
            let typed = draft.to_lowercase();
            let mut items = lists::commands(keymap);
            items.retain(|item| item.label.starts_with(&typed));
            items.sort_by_key(|item| item.label.split(' ').next() != Some(&typed));
            items
        } else {
            let command = Command::slashed().find(|command| command.name == name);
            let items = command.map(|command| arguments(command.action)).unwrap_or_default();
            rank(&items, rest.trim(), false).into_iter().map(|index| items[index].clone()).collect()
        };
        *self = Self { draft: draft.into(), selected: rest.is_empty().then_some(0), items };
    }

    /// Lists `items` for something other than a command, unless it already does for `typed`.
    pub fn offer(&mut self, typed: &str, items: impl FnOnce() -> Vec<Item>) {
        if self.draft != typed {
            *self = Self { draft: typed.into(), items: items(), selected: None };
        }
    }

    /// Keeps the first `kept` items, and lists those of `more` that are new after them.
    pub fn extend(&mut self, kept: usize, more: impl IntoIterator<Item = Item>) {
        let chosen = self.selected.and_then(|index| self.items.get(index)).map(|i| i.label.clone());
        self.items.truncate(kept);
        for item in more {
            if self.items.iter().all(|listed| listed.label != item.label) {
                self.items.push(item);
            }
        }
        self.selected = self.items.iter().position(|item| Some(&item.label) == chosen.as_ref());
    }

    /// The path that Tab takes, while files are listed.
    pub fn file(&self) -> Option<String> {
        let call = &self.items.get(self.selected.unwrap_or(0))?.call;
        (call.action == Action::Attach).then(|| call.argument.clone())
    }

    pub fn is_open(&self) -> bool {
        !self.items.is_empty()
    }

    /// Until the draft changes.
    pub fn close(&mut self) {
        self.items.clear();
    }

    pub fn step(&mut self, down: bool) {
        let count = self.items.len().max(1);
        self.selected = Some(match self.selected {
            Some(index) if down => (index + 1) % count,
            Some(index) => (index + count - 1) % count,
            None if down => 0,
            None => count - 1,
        });
    }

    /// What Enter runs in place of the draft.
    pub fn chosen(&self) -> Option<Call> {
        Some(self.items.get(self.selected?)?.call.clone())
    }

    /// The draft after Tab.
    pub fn completed(&self) -> Option<String> {
        Some(self.items.get(self.selected.unwrap_or(0))?.call.as_draft())
    }

    /// At the bottom of `area`.
    pub fn draw(&self, buffer: &mut Buffer, area: Rect, theme: &Theme) {
        if self.is_open() {
            let (_, area) = paint::split_bottom(area, self.items.len().min(MOST_ROWS) as u16 + 2);
            let inside = paint::frame(buffer, area, theme.muted, Line::default(), Line::default());
            Item::draw_list(
                &self.items.iter().collect::<Vec<_>>(),
                self.selected,
                buffer,
                inside,
                theme,
            );
        }
    }
}
