//! Where each view goes, and drawing them in order.

use ratatui::Frame;
use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Position, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::{Focus, Notice, Ui};
use crate::app::{Activity, App};
use crate::chat::Role;
use crate::tui::commands::{Action, SessionAction};
use crate::tui::look::Hint;
use crate::tui::paint::{self, split_bottom, split_left, split_top};
use crate::tui::transcript::Page;
use crate::tui::{panel, sidebar, status, text, welcome};

/// From this width on, the panel is shown without being asked for.
const WIDE: u16 = 110;
/// From this width on, so is the sidebar.
const VERY_WIDE: u16 = 140;
const TALL: u16 = 20;
const MOST_ROWS_OF_A_NOTICE: usize = 4;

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

    /// The modes that change what Enter does, and the draft's cost.
    fn composer_title(&self) -> Line<'static> {
        let (app, theme) = (&self.app, &self.look.theme);
        let modes = [
            (self.editing.is_some(), "editing"),
            (app.settings().raw, "raw"),
            (app.reply_options().endless, "endless"),
            (app.settings().thinking == Some(false), "no thinking"),
        ];
        let modes = modes
            .into_iter()
            .filter(|(on, _)| *on)
            .map(|(_, mode)| Span::styled(mode, theme.changed));
        let measured =
            self.editing.is_none() && app.activity() == Activity::Idle && !self.composer.is_empty();
        let tokens = Some(app.stats().draft_tokens).filter(|&tokens| measured && tokens > 0);
        let cost = tokens.map(|tokens| Span::styled(text::counted(tokens, "token"), theme.muted));
        modes
            .chain(cost)
            .flat_map(|span| [Span::styled(" · ", theme.muted), span])
            .skip(1)
            .collect()
    }

    fn hints(&self) -> Vec<Hint> {
        let busy = self.app.activity() != Activity::Idle || status::is_fetching(&self.app);
        let edited = self.editing.and_then(|id| self.app.session().tree.get(id));
        let own: &[Hint] = match self.focus {
            Focus::Sessions => &[
                (Action::Choose, "open"),
                (Action::Session(SessionAction::Rename(None)), "rename"),
                (Action::Session(SessionAction::Delete(None)), "delete"),
                (Action::Session(SessionAction::Focus), "back"),
                (Action::Session(SessionAction::Search), "search"),
            ],
            Focus::Panel => self.panel_hints(),
            Focus::Inspector | Focus::Compare => self.lab_guide().1,
            Focus::Messages => &[
                (Action::Select, "back"),
                (Action::Regenerate, "retry"),
                (Action::EditMessage, "edit"),
                (Action::Inspect, "inspect"),
                (Action::Copy, "copy"),
                (Action::Pin, "pin"),
                (Action::Fork, "fork"),
                (Action::Delete, "delete"),
                (Action::Continue, "continue"),
                (Action::CopyCode, "copy code"),
            ],
            Focus::Composer => match edited.map(|message| message.role) {
                Some(Role::Assistant) => &[
                    (Action::Send, "continue from here"),
                    (Action::SaveEdit, "only save"),
                    (Action::Stop, "cancel"),
                ],
                Some(_) => &[(Action::Send, "send as a new branch"), (Action::Stop, "cancel")],
                None if self.completion.file().is_some() => &[(Action::Tune, "attach")],
                None if self.completion.is_open() => {
                    &[(Action::Tune, "complete"), (Action::Send, "run")]
                }
                None if busy && self.transcript.shows_thinking() => {
                    &[(Action::AnswerNow, "answer now"), (Action::Tune, "tune")]
                }
                None if busy => &[(Action::Tune, "tune"), (Action::Palette, "commands")],
                None => &[
                    (Action::Tune, "tune"),
                    (Action::Open, "sessions"),
                    (Action::Window, "context"),
                    (Action::Palette, "commands"),
                ],
            },
        };
        // Esc cancels typing first, then stops a reply, and only then goes back.
        let typing = self.panel.is_typing() || self.inspector.is_typing();
        let stop = (busy && !typing).then_some((Action::Stop, "stop"));
        let own = own.iter().filter_map(|&hint| match hint {
            (Action::Stop, _) if stop.is_some() => {
                (self.focus == Focus::Inspector).then_some((Action::Inspect, "back"))
            }
            hint => Some(hint),
        });
        stop.into_iter().chain(own).chain([(Action::Help, "help")]).collect()
    }

    /// The rows between the transcript and the composer.
    fn banner(&self, columns: usize) -> Vec<Line<'static>> {
        let (app, theme) = (&self.app, &self.look.theme);
        let mut lines = Vec::new();
        let mut add = |label: &str, message: &str, style: Style| {
            let message = text::clip(message, columns * MOST_ROWS_OF_A_NOTICE);
            lines.extend(text::wrap(&format!("{label} {message}"), style, columns));
        };
        for notice in &self.notices {
            match notice {
                Notice::Info(message) => add("›", message, theme.accent),
                Notice::Error(message) => add("✗", &with_commands(message), theme.error),
            }
        }
        if let Some(hint) = self.loop_hint() {
            add("!", &hint, theme.changed);
        }
        if let Some(warning) = app.save_warning() {
            add("✗ Not saved yet:", warning, theme.error);
        }
        // An error may be this same problem, met by sending.
        let has_error = self.notices.iter().any(|notice| matches!(notice, Notice::Error(_)));
        if let Some(problem) = app.stats().draft_problem.as_ref().filter(|_| !has_error) {
            add("!", &with_commands(problem), theme.changed);
        }
        if let [first, rest @ ..] = app.queued() {
            let more =
                if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
            add("Queued:", &(text::clip(first, columns.saturating_sub(24)) + &more), theme.muted);
        }
        lines
    }
}

/// Errors from below advise flags, and some of those are commands here.
fn with_commands(error: &str) -> String {
    let names = ["ctx-size", "keep", "raw"].iter();
    names.fold(error.into(), |text, name| text.replace(&format!(" --{name}"), &format!(" /{name}")))
}
