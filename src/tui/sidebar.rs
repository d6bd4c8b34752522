//! The list of sessions beside the conversation.

use anyhow::Result;
use crossterm::event::{MouseButton, MouseEventKind};
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::commands::{Action, Scope, SessionAction};
use super::look::Hint;
use super::paint;
use super::pane::{Pane, Response, WHEEL_ROWS};
use super::shared::{Focus, Shared};
use super::status::session_label;
use super::text::{self, grouped};
use crate::app::App;
use crate::store::SessionId;

const WIDTH: u16 = 29;
const TITLE_ROWS: u16 = 1;
/// From this width on, the sidebar is shown without being asked for, as it then takes no room
/// from the conversation.
const VERY_WIDE: u16 = 200;

#[derive(Default)]
pub struct Sidebar {
    /// Newest first. Reading them waits until a frame has been drawn.
    sessions: Vec<(SessionId, String)>,
    /// The current session and its length, and the revision of the list, when they were read.
    read_for: Option<(SessionId, usize, u64)>,
    failed: bool,
    /// `None` while the keys go elsewhere.
    selected: Option<usize>,
    top: usize,
    /// `None` shows the sidebar if the screen is wide enough.
    wanted: Option<bool>,
    area: Rect,
}

fn state(app: &App) -> Option<(SessionId, usize, u64)> {
    Some((app.session().id, app.session().tree.len(), app.sessions_revision()))
}

fn open(id: SessionId) -> Response {
    Action::Session(SessionAction::OpenAt(id, None)).into()
}

impl Sidebar {
    pub fn is_shown(&self) -> bool {
        self.area.width > 0
    }

    pub fn show(&mut self, wanted: bool) {
        self.wanted = Some(wanted);
    }

    pub fn is_stale(&self, app: &App) -> bool {
        self.is_shown() && self.read_for != state(app)
    }

    /// The selection stays on its session, which a background reply may have moved.
    pub fn read(&mut self, app: &mut App) {
        let (stored, selected, current) =
            (app.sessions().list(), self.selected(), app.session().id);
        self.failed = stored.is_err();
        let summaries = stored.into_iter().flatten().map(|entry| entry.summary);
        self.sessions = summaries.map(|summary| (summary.id, summary.label().into())).collect();
        let row = self.row_of(current).unwrap_or_else(|| {
            self.sessions.insert(0, (current, String::new()));
            0
        });
        if self.read_for.is_none_or(|(before, ..)| before != current) {
            self.reveal(row);
        }
        self.read_for = state(app);
        self.selected = selected.and_then(|id| self.row_of(id)).or(self.selected);
        self.step(0);
    }

    fn row_of(&self, session: SessionId) -> Option<usize> {
        self.sessions.iter().position(|(id, _)| *id == session)
    }

    pub fn toggle_focus(&mut self, shared: &mut Shared) {
        shared.toggle_focus(Focus::Sessions);
        if shared.focus == Focus::Sessions {
            self.read(&mut shared.app);
            self.selected = self.row_of(shared.app.session().id);
        }
    }

    pub fn selected(&self) -> Option<SessionId> {
        Some(self.sessions.get(self.selected?)?.0)
    }

    fn step(&mut self, rows: isize) {
        let last = self.sessions.len().saturating_sub(1);
        self.selected = self.selected.map(|row| row.saturating_add_signed(rows).min(last));
    }

    fn scroll(&mut self, rows: isize) {
        self.top = self.top.saturating_add_signed(rows);
        self.step(rows);
    }

    fn list(&self) -> Rect {
        paint::split_top(self.area, TITLE_ROWS).1
    }

    fn session_at(&self, position: Position) -> Option<SessionId> {
        let row = self.list().contains(position).then(|| position.y - self.list().y)?;
        Some(self.sessions.get(self.top + usize::from(row))?.0)
    }

    /// Takes its columns from the left of `room`, and returns the rest.
    pub fn layout(&mut self, room: Rect, focus: Focus) -> Rect {
        let is_shown = focus == Focus::Sessions || self.wanted.unwrap_or(room.width >= VERY_WIDE);
        let (area, rest) = paint::split_left(room, if is_shown { WIDTH } else { 0 });
        self.area = area;
        if let Some(row) = self.selected {
            self.reveal(row);
        }
        self.top = self.top.min(self.sessions.len().saturating_sub(self.list().height.into()));
        rest
    }

    fn reveal(&mut self, row: usize) {
        self.top = self.top.max((row + 1).saturating_sub(self.list().height.into())).min(row);
    }
}

impl Pane for Sidebar {
    fn scopes(&self) -> &'static [Scope] {
        &[Scope::Sessions, Scope::Lists]
    }

    fn hints(&self, _: &Shared) -> &'static [Hint] {
        &[
            (Action::Choose, "open"),
            (Action::Stop, "back"),
            (Action::Session(SessionAction::Rename(None)), "rename"),
            (Action::Session(SessionAction::Delete(None)), "delete"),
            (Action::Session(SessionAction::Search), "search"),
        ]
    }

    fn guide(&self, _: &Shared) -> &'static str {
        "● is warm: its KV cache is at hand"
    }

    fn blur(&mut self) {
        self.selected = None;
    }

    fn act(&mut self, action: Action, _: &mut Shared) -> Result<Response> {
        match action.scrolled_rows(self.list().height.into()) {
            Some(rows) => self.step(rows),
            None if action == Action::Choose => {
                return Ok(self.selected().map_or(Response::Done, open));
            }
            None => return Ok(Response::Ignored),
        }
        Ok(Response::Done)
    }

    fn mouse(&mut self, kind: MouseEventKind, at: Position, _: &mut Shared) -> Result<Response> {
        match (kind, self.session_at(at)) {
            _ if !self.area.contains(at) => return Ok(Response::Ignored),
            (MouseEventKind::ScrollUp, _) => self.scroll(-WHEEL_ROWS),
            (MouseEventKind::ScrollDown, _) => self.scroll(WHEEL_ROWS),
            (MouseEventKind::Down(MouseButton::Left), Some(id)) => return Ok(open(id)),
            _ => {}
        }
        Ok(Response::Done)
    }

    fn draw(&self, buffer: &mut Buffer, Shared { app, look, .. }: &Shared) -> Option<Position> {
        let theme = &look.theme;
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
            let label = if current { &session_label(app) } else { label };
            let (mark, style) = match self.selected == Some(row) {
                true => ("›", theme.selected),
                false if current => (" ", theme.heading),
                false => (" ", if focused { Style::new() } else { theme.muted }),
            };
            let status = paint::session_status(app.session_status(*id), theme);
            let label = text::pad(label, columns.saturating_sub(3 + status.width()));
            Line::from(vec![
                Span::styled(mark, theme.accent),
                paint::warmth(app.is_warm(*id), theme),
                Span::styled(label, style),
                status,
            ])
        });
        let title = text::spread(title.into(), count.into(), columns);
        paint::lines(buffer, body, std::iter::once(title).chain(rows));
        None
    }
}
