//! The transcript as a pane: scrolling it, and selecting a message in it.

use anyhow::Result;
use crossterm::event::{MouseButton, MouseEventKind};
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::style::Stylize;
use ratatui::text::Line;

use super::commands::{Action, Scope};
use super::look::Hint;
use super::pane::{Pane, Response, WHEEL_ROWS};
use super::shared::{Focus, Shared};
use super::transcript::{Page, Thumbnails, Transcript, passages};
use super::{paint, welcome};
use crate::chat::MessageId;

#[derive(Default)]
pub struct Messages {
    transcript: Transcript,
    area: Rect,
    /// The row for the sign that there is more below.
    last_row: Rect,
}

impl Messages {
    pub fn transcript(&mut self) -> &mut Transcript {
        &mut self.transcript
    }

    pub fn thumbnails(&self) -> &Thumbnails {
        &self.transcript.thumbnails
    }

    pub fn draw_graphics(&self, buffer: &mut Buffer) {
        self.transcript.draw_graphics(buffer);
    }

    pub fn shows_thinking(&self) -> bool {
        self.transcript.shows_thinking()
    }

    /// `None` goes back to the composer.
    pub fn select(&mut self, message: Option<MessageId>, shared: &mut Shared) {
        shared.focus = if message.is_some() { Focus::Messages } else { Focus::Composer };
        self.transcript.select(message);
    }

    /// Moves the selection, if there is one, to what took the selected message's place.
    pub fn reselect(&mut self, message: Option<MessageId>, shared: &mut Shared) {
        if matches!(shared.focus, Focus::Messages | Focus::Inspector) {
            self.select(message, shared);
        }
    }

    /// Moves a selection that has left the branch to the branch's end.
    pub fn follow(&mut self, shared: &mut Shared) {
        let tree = &shared.app.session().tree;
        if self.transcript.selected.is_some_and(|id| tree.depth(id).is_none()) {
            self.select(tree.leaf(), shared);
        }
    }

    fn step(&mut self, step: isize, shared: &Shared) {
        let tree = &shared.app.session().tree;
        let depth = self.subject().and_then(|id| tree.depth(id)?.checked_add_signed(step));
        if let Some(message) = depth.and_then(|depth| tree.branch().get(depth)) {
            self.transcript.select(Some(message.id));
        }
    }

    /// `air` is the number of blank rows under `area`, where a sign covers no text.
    pub fn layout(&mut self, area: Rect, air: u16, Shared { app, look, .. }: &mut Shared) {
        self.area = area;
        self.last_row = paint::split_bottom(Rect { height: area.height + air, ..area }, 1).1;
        let page = Page {
            tree: &app.session().tree,
            usage: app.stats().usage.as_ref(),
            writing: app
                .session()
                .tree
                .leaf()
                .filter(|&leaf| app.is_writing(leaf))
                .or(app.active_reply()),
            summarised: app.session().tree.summary().map(|(id, _)| id),
            system: app.settings().system.as_deref(),
            raw: app.settings().raw,
        };
        self.transcript.layout(page, area, &look.theme);
        app.set_scroll(self.transcript.position());
    }
}

impl Pane for Messages {
    fn scopes(&self) -> &'static [Scope] {
        &[Scope::Messages, Scope::Lists]
    }

    fn hints(&self, _: &Shared) -> &'static [Hint] {
        &[
            (Action::Select, "back"),
            (Action::Regenerate, "retry"),
            (Action::EditMessage, "edit"),
            (Action::Inspect, "inspect"),
            (Action::Copy, "copy"),
            (Action::Pin, "pin"),
            (Action::Fork, "fork"),
            (Action::Delete, "delete"),
            (Action::Correct, "correct"),
            (Action::TakeOut, "take out"),
            (Action::Recalled(None), "recalled"),
            (Action::Continue, "continue"),
            (Action::CopyCode, "copy code"),
            (Action::SaveCode, "save code"),
        ]
    }

    fn guide(&self, _: &Shared) -> &'static str {
        "Up and Down select; Left and Right change version"
    }

    fn subject(&self) -> Option<MessageId> {
        self.transcript.selected
    }

    fn blur(&mut self) {
        self.transcript.selected = None;
    }

    fn act(&mut self, action: Action, shared: &mut Shared) -> Result<Response> {
        match action {
            Action::PageUp => self.transcript.scroll_pages(-1),
            Action::PageDown => self.transcript.scroll_pages(1),
            Action::Top => self.transcript.scroll_to_start(),
            Action::Bottom => self.transcript.follow_end(),
            Action::Previous => self.step(-1, shared),
            Action::Next => self.step(1, shared),
            Action::Choose => shared.focus = Focus::Composer,
            _ => return Ok(Response::Ignored),
        }
        Ok(Response::Done)
    }

    fn mouse(
        &mut self,
        kind: MouseEventKind,
        at: Position,
        shared: &mut Shared,
    ) -> Result<Response> {
        match kind {
            MouseEventKind::ScrollUp => self.transcript.scroll_rows(-WHEEL_ROWS),
            MouseEventKind::ScrollDown => self.transcript.scroll_rows(WHEEL_ROWS),
            MouseEventKind::Down(MouseButton::Left)
                if let Some(id) = self.transcript.label_at(at) =>
            {
                let tree = &shared.app.session().tree;
                let recalled = tree.get(id).is_some_and(|reply| !passages(reply, tree).is_empty());
                return Ok(if recalled {
                    Action::Recalled(Some(id))
                } else {
                    Action::ShowReasoning
                }
                .into());
            }
            // A click never starts a selection: letters would turn into commands unannounced.
            MouseEventKind::Down(MouseButton::Left) if shared.focus == Focus::Messages => {
                self.transcript.selected = self.transcript.message_at(at).or(self.subject());
            }
            _ => return Ok(Response::Ignored),
        }
        Ok(Response::Done)
    }

    fn draw(&self, buffer: &mut Buffer, shared: &Shared) -> Option<Position> {
        if shared.app.session().tree.is_empty() {
            welcome::draw(buffer, self.area, &shared.look);
        }
        self.transcript.draw(buffer, &shared.look.theme);
        if self.transcript.has_more_below() {
            let sign = Line::from(" ↓ more ".reversed()).patch_style(shared.look.theme.muted);
            let left = self.last_row.width.saturating_sub(sign.width() as u16);
            paint::lines(buffer, paint::split_left(self.last_row, left).1, [sign]);
        }
        None
    }
}
