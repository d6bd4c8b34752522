//! Where each view goes, and drawing them in order.

use ratatui::Frame;
use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Position, Rect};
use ratatui::text::{Line, Span};

use super::{Focus, Ui};
use crate::app::{Activity, App};
use crate::tui::paint::{self, split_bottom, split_left, split_top};
use crate::tui::transcript::Page;
use crate::tui::{panel, sidebar, status, welcome};

/// From this width on, the panel is shown without being asked for.
const WIDE: u16 = 110;
/// From this width on, so is the sidebar.
const VERY_WIDE: u16 = 140;
const TALL: u16 = 20;

#[derive(Default)]
pub(super) struct Areas {
    header: Rect,
    transcript: Rect,
    panel: Rect,
    banner: Rect,
    banner_lines: Vec<Line<'static>>,
    composer: Rect,
    status: Rect,
}

impl Areas {
    pub fn shows_panel(&self) -> bool {
        self.panel.width > 0
    }
}

fn page(app: &App) -> Page<'_> {
    Page {
        tree: &app.session().tree,
        usage: app.stats().usage.as_ref(),
        writing: app.active_reply(),
        system: app.settings().system.as_deref(),
        raw: app.settings().raw,
    }
}

impl Ui {
    pub fn render(&mut self, frame: &mut Frame) {
        let screen = frame.area();
        self.layout(screen);
        if let Some(cursor) = self.draw(frame.buffer_mut()).filter(|&at| screen.contains(at)) {
            frame.set_cursor_position(cursor);
        }
    }

    fn layout(&mut self, screen: Rect) {
        let padded = |area: Rect| area.inner(Margin::new(1, 0));
        let (rest, status) = split_bottom(screen, 1);
        let rows = self.composer.layout(screen.width.saturating_sub(4).into());
        let (rest, composer) =
            split_bottom(rest, rows.min((screen.height / 3).max(1).into()) as u16 + 2);
        let banner_lines = self.banner(screen.width.saturating_sub(4).into());
        let (rest, banner) = split_bottom(rest, banner_lines.len() as u16);
        // A tall screen can spare a row of air above and below the transcript.
        let air = u16::from(screen.height >= TALL);
        let (header, body) = split_top(rest, 1 + air);
        let (body, _) = split_bottom(body, air);
        let overlay_room = if air == 0 { screen } else { split_top(rest.union(banner), 1).1 };

        let focused = self.focus == Focus::Panel;
        let shows_sidebar = self.focus == Focus::Sessions
            || self.sidebar_wanted.unwrap_or(screen.width >= VERY_WIDE);
        let (sidebar, body) = split_left(body, if shows_sidebar { sidebar::WIDTH } else { 0 });
        self.sidebar.layout(sidebar);
        let shows_panel =
            focused || !self.in_lab() && self.panel_wanted.unwrap_or(body.width >= WIDE);
        let panel_width = if shows_panel { panel::width(body.width) } else { 0 };
        let (left, panel) = split_left(body, body.width.saturating_sub(panel_width + 1));
        let panel = Rect { width: panel.width.saturating_sub(1), ..panel };
        let transcript = Rect { width: left.width.saturating_sub(1), ..left };

        self.transcript.layout(page(&self.app), transcript, &self.look.theme);
        self.app.set_scroll(self.transcript.position());
        for overlay in &mut self.overlays {
            let room = if overlay.replaces_composer() { composer } else { overlay_room };
            overlay.layout(room, &self.look);
        }
        self.panel.layout(self.app.settings(), panel, focused);
        self.app.watch_candidates(self.panel.shows_bars());
        self.layout_lab(body);
        let (header, status, banner) = (padded(header), padded(status), padded(padded(banner)));
        self.areas = Areas { header, transcript, panel, banner, banner_lines, composer, status };
    }

    /// Returns where the cursor is.
    fn draw(&self, buffer: &mut Buffer) -> Option<Position> {
        let (areas, theme) = (&self.areas, &self.look.theme);
        paint::lines(
            buffer,
            areas.header,
            [status::header(&self.app, areas.header.width.into(), theme)],
        );
        paint::lines(
            buffer,
            areas.status,
            [status::footer(&self.app, areas.status.width.into(), theme)],
        );
        paint::lines(buffer, areas.banner, &areas.banner_lines);
        if self.app.session().tree.is_empty() {
            welcome::draw(buffer, areas.transcript, &self.look);
        }
        self.sidebar.draw(buffer, &self.app, theme);
        let in_field = if self.in_lab() {
            self.draw_lab(buffer)
        } else {
            self.transcript.draw(buffer, theme);
            self.panel.draw(buffer, self.app.settings(), self.bars(), theme)
        };
        let mut cursor = self.draw_composer(buffer).or(in_field);
        if self.focus == Focus::Composer {
            let (above, _) = split_top(buffer.area, areas.composer.y);
            self.completion.draw(buffer, above, theme);
        }
        for overlay in &self.overlays {
            if !overlay.replaces_composer() {
                buffer.set_style(buffer.area, theme.muted);
            }
            cursor = overlay.draw(buffer, &self.look);
        }
        cursor
    }

    fn draw_composer(&self, buffer: &mut Buffer) -> Option<Position> {
        let (area, theme) = (self.areas.composer, &self.look.theme);
        let focused = self.focus == Focus::Composer;
        let hints = self.look.hints(&self.hints(), area.width.saturating_sub(6).into());
        let inside = paint::frame(buffer, area, theme.muted, self.composer_title(), hints);
        let cursor = self.composer.draw(buffer, inside, theme);
        if self.composer.is_empty() {
            let invitation = match self.app.activity() {
                _ if self.focus == Focus::Panel => {
                    "Up and Down choose a setting; Left and Right move it"
                }
                _ if self.in_lab() => self.lab_guide().0,
                _ if self.focus == Focus::Messages => {
                    "Up and Down select; Left and Right change version"
                }
                _ if self.focus == Focus::Sessions => "● is warm: the model has it in memory",
                Activity::Idle if self.app.settings().raw => "Text to continue, or / for commands",
                Activity::Idle => "Message, or / for commands",
                _ => "Write the next message, or /set to steer this reply",
            };
            paint::lines(buffer, inside, [Line::from(Span::styled(invitation, theme.muted))]);
        }
        cursor.filter(|_| focused)
    }
}
