//! The list of sessions beside the conversation.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::paint;
use super::text::{self, grouped};
use super::theme::Theme;
use crate::app::App;
use crate::store::SessionId;

pub const WIDTH: u16 = 29;
const TITLE_ROWS: u16 = 1;

#[derive(Default)]
pub struct Sidebar {
    /// Newest first. Reading them waits until a frame has been drawn.
    sessions: Vec<(SessionId, String)>,
    /// The current session and its length when they were read.
    read_for: Option<(SessionId, usize)>,
    failed: bool,
    /// `None` while the keys go elsewhere.
    selected: Option<usize>,
    top: usize,
    area: Rect,
}

fn state(app: &App) -> Option<(SessionId, usize)> {
    Some((app.session().id, app.session().tree.len()))
}

impl Sidebar {
    pub fn is_shown(&self) -> bool {
        self.area.width > 0
    }

    pub fn is_stale(&self, app: &App) -> bool {
        self.is_shown() && self.read_for != state(app)
    }

    pub fn mark_stale(&mut self) {
        self.read_for = None;
    }

    pub fn read(&mut self, app: &mut App) {
        let stored = app.sessions();
        self.failed = stored.is_err();
        let summaries = stored.into_iter().flatten().map(|entry| entry.summary);
        self.sessions = summaries.map(|summary| (summary.id, summary.label().into())).collect();
        let current = self.row_of_current(app).unwrap_or_else(|| {
            self.sessions.insert(0, (app.session().id, String::new()));
            0
        });
        self.reveal(current);
        self.read_for = state(app);
        self.step(0);
    }

    fn row_of_current(&self, app: &App) -> Option<usize> {
        self.sessions.iter().position(|(id, _)| *id == app.session().id)
    }

    pub fn focus(&mut self, app: &mut App) {
        self.read(app);
        self.selected = self.row_of_current(app);
        self.step(0);
    }

    pub fn blur(&mut self) {
        self.selected = None;
    }

    pub fn selected(&self) -> Option<SessionId> {
        Some(self.sessions.get(self.selected?)?.0)
    }

    pub fn step(&mut self, rows: isize) {
        let last = self.sessions.len().saturating_sub(1);
        self.selected = self.selected.map(|row| row.saturating_add_signed(rows).min(last));
    }

    pub fn scroll(&mut self, rows: isize) {
        self.top = self.top.saturating_add_signed(rows);
        self.step(rows);
    }

    pub fn page(&self) -> isize {
        self.list().height as isize
    }

    fn list(&self) -> Rect {
        paint::split_top(self.area, TITLE_ROWS).1
    }

    pub fn contains(&self, position: Position) -> bool {
        self.area.contains(position)
    }

    pub fn session_at(&self, position: Position) -> Option<SessionId> {
        let row = self.list().contains(position).then(|| position.y - self.list().y)?;
        Some(self.sessions.get(self.top + usize::from(row))?.0)
    }

    pub fn layout(&mut self, area: Rect) {
        self.area = area;
        if let Some(row) = self.selected {
            self.reveal(row);
        }
        self.top = self.top.min(self.sessions.len().saturating_sub(self.list().height.into()));
    }

    fn reveal(&mut self, row: usize) {
        self.top = self.top.max((row + 1).saturating_sub(self.list().height.into())).min(row);
    }

    pub fn draw(&self, buffer: &mut Buffer, app: &App, theme: &Theme) {
        // A blank column keeps the rule apart from the marks in the transcript's gutter.
        let (body, edge) = paint::split_left(self.area, self.area.width.saturating_sub(2));
        let focused = self.selected.is_some();
        let rule = Line::from(Span::styled("│", if focused { theme.accent } else { theme.muted }));
        paint::lines(buffer, edge, std::iter::repeat(&rule));

        let columns = usize::from(body.width.saturating_sub(1));
        let count = match self.sessions.len() {
            _ if self.failed => Span::styled("unreadable", theme.error),
            0 | 1 => Span::default(),
            count => Span::styled(grouped(count), theme.muted),
        };
        let title = Span::styled(" Sessions", if focused { theme.selected } else { theme.heading });
        let rows = self.sessions.iter().enumerate().skip(self.top).map(|(row, (id, label))| {
            let current = *id == app.session().id;
            let label = if current { &app.session().label() } else { label };
            let (mark, style) = match self.selected == Some(row) {
                true => ("›", theme.selected),
                false if current => (" ", theme.heading),
                false => (" ", if focused { Style::new() } else { theme.muted }),
            };
            Line::from(vec![
                Span::styled(mark, theme.accent),
                paint::warmth(app.is_warm(*id), theme),
                Span::styled(text::clip(label, columns.saturating_sub(3)), style),
            ])
        });
        let title = text::spread(title.into(), count.into(), columns);
        paint::lines(buffer, body, std::iter::once(title).chain(rows));
    }
}
