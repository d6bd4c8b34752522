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
    fn act(&mut self, action: Action) -> Outcome {
        match action {
            Action::Previous => self.top = self.top.saturating_sub(1),
            Action::Next => self.top += 1,
            Action::PageUp => self.top = self.top.saturating_sub(self.page()),
            Action::PageDown => self.top += self.page(),
            Action::Help | Action::Choose => return Outcome::Close,
            _ => {}
        }
        Outcome::Stay
    }

    fn layout(&mut self, room: Rect, look: &Look) {
        self.area = paint::centred(room, paint::overlay_width(room, WIDTH), room.height);
        let columns = usize::from(self.area.width.saturating_sub(4));
        let mut scopes = Scope::ALL;
        scopes.sort_by_key(|&scope| scope != self.first);
        self.lines = scopes.into_iter().flat_map(|scope| section(scope, columns, look)).collect();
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
    let slashes = scope.commands().any(|command| command.argument.is_some());
    let (keys, usage) =
        if slashes { (KEY_COLUMNS, USAGE_COLUMNS) } else { (KEY_COLUMNS + USAGE_COLUMNS, 0) };
    let mut lines = vec![Span::styled(scope.title(), theme.heading).into()];
    for command in scope.commands() {
        let mut lead = vec![
            Span::styled(text::pad(&keymap.all(command.action), keys) + " ", theme.accent),
            Span::styled(text::pad(&command.usage(), usage), theme.muted),
        ];
        for mut line in
            text::wrap(command.help, Style::new(), columns.saturating_sub(keys + usage + 1).max(12))
        {
            let margin = vec![" ".repeat(keys + usage + 1).into()];
            line.spans.splice(0..0, std::mem::replace(&mut lead, margin));
            lines.push(line);
        }
    }
    lines.push(Line::default());
    lines
}
