//! The panes: which of them has the keys, and where each goes on the screen.

use std::sync::Arc;

use anyhow::{Context, Result};
use crossterm::event::MouseEventKind;
use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Position, Rect};
use ratatui::text::Line;

use crate::app::App;
use crate::chat::Message;
use crate::tui::approval::Question;
use crate::tui::commands::Action;
use crate::tui::compare::Compare;
use crate::tui::inspector::Inspector;
use crate::tui::look::Hint;
use crate::tui::messages::Messages;
use crate::tui::paint::{self, split_bottom, split_top};
use crate::tui::pane::{Pane, Response, WHEEL_ROWS};
use crate::tui::panel::Panel;
use crate::tui::shared::{Focus, Shared};
use crate::tui::sidebar::Sidebar;
use crate::tui::status;
use crate::tui::writer::Writer;

/// From this height on, a row of air is left above and below the transcript.
const TALL: u16 = 20;
/// With less room than this above the notices, an overlay covers them.
const FEWEST_OVERLAY_ROWS: u16 = 15;

#[derive(Default)]
pub struct Panes {
    pub writer: Writer,
    pub messages: Messages,
    pub panel: Panel,
    pub sidebar: Sidebar,
    pub inspector: Inspector,
    pub compare: Compare,
    pub question: Option<Question>,
    header: Rect,
    footer: Rect,
    notices: (Rect, Vec<Line<'static>>),
}

impl Panes {
    pub fn get(&self, pane: Focus) -> &dyn Pane {
        match pane {
            Focus::Composer => &self.writer,
            Focus::Messages => &self.messages,
            Focus::Panel => &self.panel,
            Focus::Sessions => &self.sidebar,
            Focus::Inspector => &self.inspector,
            Focus::Compare => &self.compare,
        }
    }

    pub fn get_mut(&mut self, pane: Focus) -> &mut dyn Pane {
        match pane {
            Focus::Composer => &mut self.writer,
            Focus::Messages => &mut self.messages,
            Focus::Panel => &mut self.panel,
            Focus::Sessions => &mut self.sidebar,
            Focus::Inspector => &mut self.inspector,
            Focus::Compare => &mut self.compare,
        }
    }

    /// Those above the composer. The conversation, or what stands in its place, comes last.
    fn upper(focus: Focus) -> [Focus; 3] {
        let main = if focus.covers_transcript() { focus } else { Focus::Messages };
        [Focus::Panel, Focus::Sessions, main]
    }

    /// The selected or inspected message, or else the latest that `suits`, or else the latest.
    pub fn target(
        &self,
        shared: &Shared,
        suits: impl Fn(&Message) -> bool,
    ) -> Result<Arc<Message>> {
        let tree = &shared.app.session().tree;
        let selected = self.get(shared.focus).subject().and_then(|id| tree.get(id));
        let latest =
            || tree.branch().iter().rfind(|message| suits(message)).or(tree.branch().last());
        selected.or_else(latest).cloned().context("there is no message yet; send one first")
    }

    /// Leaves a pane whose subject is gone, and tells the others that they have no focus.
    pub fn follow_focus(&mut self, shared: &mut Shared) {
        match shared.focus {
            Focus::Messages => self.messages.follow(shared),
            Focus::Inspector if !self.inspector.has_reply(&shared.app) => {
                shared.focus = Focus::Composer
            }
            Focus::Compare if shared.app.comparison().is_none() => shared.focus = Focus::Composer,
            _ => {}
        }
        for pane in Focus::ALL.into_iter().filter(|&pane| pane != shared.focus) {
            self.get_mut(pane).blur();
        }
    }

    /// Shows the call that waits for approval, if one does. True if it is new.
    pub fn follow_question(&mut self, app: &App) -> bool {
        let approval = app.approval();
        let is_other = self.question.as_ref().map(Question::id) != approval.map(|it| it.id);
        if is_other {
            self.question = approval.map(Question::new);
        }
        is_other && approval.is_some()
    }

    pub fn mouse(
        &mut self,
        kind: MouseEventKind,
        at: Position,
        shared: &mut Shared,
    ) -> Result<Response> {
        let rows = match kind {
            MouseEventKind::ScrollUp => -WHEEL_ROWS,
            MouseEventKind::ScrollDown => WHEEL_ROWS,
            _ => 0,
        };
        let question = self.question.as_mut().filter(|question| question.contains(at));
        if question.and_then(|question| question.scroll(rows)).is_some() {
            return Ok(Response::Done);
        }
        for pane in Self::upper(shared.focus) {
            match self.get_mut(pane).mouse(kind, at, shared)? {
                Response::Ignored => {}
                response => return Ok(response),
            }
        }
        Ok(Response::Ignored)
    }

    /// Returns the room that an overlay may cover.
    pub fn layout(&mut self, screen: Rect, shared: &mut Shared) -> Rect {
        let padded = |area: Rect| area.inner(Margin::new(1, 0));
        let (rest, footer) = split_bottom(screen, 1);
        let above = self.writer.layout(rest, (screen.height / 3).max(1));
        let columns = screen.width.saturating_sub(4).into();
        let lines =
            shared.notices.lines(&shared.app, &shared.look, columns, self.writer.reads_whole());
        let (rest, notices) = split_bottom(above, lines.len() as u16);
        let air = u16::from(screen.height >= TALL);
        let (header, body) = split_top(rest, 1 + air);
        (self.header, self.footer) = (padded(header), padded(footer));
        self.notices = (padded(padded(notices)), lines);

        let has_arrows = shared.focus == Focus::Composer && self.writer.is_empty();
        let is_covered = !shared.overlays.is_empty();
        let (body, blank) = match &mut self.question {
            Some(question) => (question.layout(body, has_arrows, is_covered), Rect::ZERO),
            None => split_bottom(body, air),
        };
        let body = self.sidebar.layout(body, shared.focus);
        let transcript = self.panel.layout(body, shared);
        self.messages.layout(transcript, blank.height, shared);
        self.inspector.layout(body, shared);
        self.compare.layout(body, shared);
        let (guide, hints) = (self.get(shared.focus).guide(shared), self.hints(shared));
        self.writer.set_guidance(guide, hints);
        // An overlay over part of a notice would leave half a sentence.
        let spares_notices = rest.height >= FEWEST_OVERLAY_ROWS;
        if air == 0 { screen } else { split_top(if spares_notices { rest } else { above }, 1).1 }
    }

    /// The focused pane's, between those that hold everywhere.
    fn hints(&self, shared: &Shared) -> Vec<Hint> {
        let pane = self.get(shared.focus);
        // Esc cancels typing first, then stops a reply, and only then goes back.
        let only_goes_back = shared.focus == Focus::Sessions && self.question.is_none();
        let is_taken = only_goes_back || self.question.is_some();
        let key = if is_taken { Action::Interrupt } else { Action::Stop };
        let stop = (shared.is_busy() && !pane.is_typing()).then_some((key, "stop"));
        let is_thinking = shared.focus == Focus::Composer && self.messages.shows_thinking();
        let answer = is_thinking.then_some((Action::AnswerNow, "answer now"));
        let own = pane.hints(shared).iter().copied();
        let own =
            own.filter(|(action, _)| stop.is_none() || only_goes_back || *action != Action::Stop);
        stop.into_iter().chain(answer).chain(own).chain([(Action::Help, "help")]).collect()
    }

    /// Returns where the cursor is.
    pub fn draw(&self, buffer: &mut Buffer, shared: &Shared) -> Option<Position> {
        let (app, theme) = (&shared.app, &shared.look.theme);
        paint::lines(buffer, self.header, [status::header(app, self.header.width.into(), theme)]);
        paint::lines(buffer, self.footer, [status::footer(shared, self.footer.width.into())]);
        paint::lines(buffer, self.notices.0, &self.notices.1);
        self.question.iter().for_each(|question| question.draw(buffer, &shared.look));
        let panes = Self::upper(shared.focus).into_iter().chain([Focus::Composer]);
        let cursor =
            panes.fold(None, |cursor, pane| self.get(pane).draw(buffer, shared).or(cursor));
        if shared.overlays.is_empty() && !shared.focus.covers_transcript() {
            self.messages.draw_graphics(buffer);
        }
        cursor
    }
}
