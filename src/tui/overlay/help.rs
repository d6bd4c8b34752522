//! Every key and command, from the table.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};

use super::{Outcome, Overlay};
use crate::tui::commands::{Action, Scope};
use crate::tui::look::Look;
use crate::tui::{paint, text};

const WIDTH: u16 = 104;
const USAGE_COLUMNS: usize = 21;
const KEY_COLUMNS: usize = 18;
const MAC_NOTE: &str = "Option is Alt only if the terminal is set so. In place of any Alt key, type \
    the command or press the other key beside it.";

pub struct Help {
    first: Scope,
    top: usize,
    area: Rect,
    lines: Vec<Line<'static>>,
}

impl Help {
    pub fn starting_with(first: Scope) -> Self {
        Self { first, top: 0, area: Rect::ZERO, lines: Vec::new() }
    }

    fn page(&self) -> usize {
        self.area.height.saturating_sub(2).into()
    }
}

impl Overlay for Help {
    fn scopes(&self) -> &'static [Scope] {
        &[Scope::Lists, Scope::Writing]
    }

    fn act(&mut self, action: Action) -> Outcome {
        self.top = self.top.saturating_add_signed(action.scrolled_rows(self.page()).unwrap_or(0));
        if matches!(action, Action::Help | Action::Choose) { Outcome::Close } else { Outcome::Stay }
    }

    fn layout(&mut self, room: Rect, look: &Look) {
        self.area = paint::centred(room, paint::overlay_width(room, WIDTH), room.height);
        let columns = usize::from(self.area.width.saturating_sub(4));
        let mut scopes = Scope::ALL;
        scopes.sort_by_key(|&scope| scope != self.first);
        self.lines.clear();
        if look.keymap.is_mac {
            self.lines = text::wrap(MAC_NOTE, look.theme.muted, columns.max(2));
            self.lines.push(Line::default());
        }
        self.lines.extend(scopes.into_iter().flat_map(|scope| section(scope, columns, look)));
        self.lines.pop();
        self.top = self.top.min(self.lines.len().saturating_sub(self.page()));
    }

    fn draw(&self, buffer: &mut Buffer, look: &Look) -> Option<Position> {
        let hints = [(Action::Stop, "close"), (Action::PageDown, "more")];
        let hints = look.hints(&hints, self.area.width.saturating_sub(6).into());
        let inside = paint::frame(
            buffer,
            self.area,
            look.theme.accent,
            "Keys and commands".bold().into(),
            hints,
        );
        paint::lines(buffer, inside, &self.lines[self.top..]);
        None
    }
}

fn section(scope: Scope, columns: usize, Look { theme, keymap, .. }: &Look) -> Vec<Line<'static>> {
    let indent = KEY_COLUMNS + 1 + USAGE_COLUMNS;
    let mut lines = vec![Span::styled(scope.title(), theme.heading).into()];
    for command in scope.commands() {
        let (keys, usage) = (keymap.all(command.action), command.usage());
        // Without a slash form, the keys have its column too.
        let key_columns = if usage.is_empty() { indent - 1 } else { KEY_COLUMNS };
        let keys = text::breaks(&keys, key_columns).into_iter().map(|row| keys[row].trim_end());
        let keys: Vec<_> = keys.collect();
        let help = text::wrap(command.help, Style::new(), columns.saturating_sub(indent).max(12));
        for row in 0..keys.len().max(help.len()) {
            let usage = if row == 0 { &usage } else { "" };
            let mut line = Line::from(vec![
                Span::styled(
                    text::pad(keys.get(row).unwrap_or(&""), key_columns) + " ",
                    theme.accent,
                ),
                Span::styled(text::pad(usage, indent - 1 - key_columns), theme.muted),
            ]);
            line.spans.extend(help.get(row).into_iter().flat_map(|help| help.spans.clone()));
            lines.push(line);
        }
    }
    lines.push(Line::default());
    lines
}
