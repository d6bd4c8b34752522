//! The inspector: one reply coloured by confidence, which can branch at any token.

mod choices;
mod cursor;
mod page;
mod pieces;

use anyhow::{Context, Error, Result, ensure};
use crossterm::event::{MouseButton, MouseEventKind};
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

use choices::Subject;
use cursor::{Branch, TokenCursor};

use super::commands::{Action, Scope};
use super::look::Hint;
use super::pane::{Pane, Response};
use super::shared::{Focus, Shared};
use crate::app::App;
use crate::chat::{Message, MessageId, Role};

#[derive(Default)]
pub struct Inspector {
    cursor: TokenCursor,
}

impl Inspector {
    /// `reading` is the first byte of the message that the transcript shows.
    pub fn open(&mut self, message: &Message, reading: usize, shared: &mut Shared) -> Result<()> {
        ensure!(message.role == Role::Assistant, "only a model's reply has odds; select one");
        ensure!(!message.text.is_empty(), "this reply has no text to inspect yet");
        ensure!(
            !message.tokens().is_empty(),
            "this reply has no odds, as it was typed or imported; /edit changes it"
        );
        self.cursor.open(message, reading);
        shared.focus = Focus::Inspector;
        Ok(())
    }

    pub fn has_reply(&self, app: &App) -> bool {
        self.inspected(app).is_some()
    }

    fn inspected<'a>(&self, app: &'a App) -> Option<Subject<'a>> {
        let message = app.session().tree.get(self.cursor.message()?)?;
        Some(Subject { message, vocabulary: app.model_info().map(|info| &*info.vocabulary) })
    }

    pub fn layout(&mut self, area: Rect, shared: &Shared) {
        self.cursor.place(area);
        if let (Focus::Inspector, Some(subject)) = (shared.focus, self.inspected(&shared.app)) {
            self.cursor.scroll_to_cursor(subject.message);
        }
    }
}

impl Pane for Inspector {
    fn scopes(&self) -> &'static [Scope] {
        &[Scope::Lab, Scope::Lists, Scope::Writing]
    }

    fn hints(&self, shared: &Shared) -> &'static [Hint] {
        const DOUBT: Hint = (Action::Doubt(1), "next doubt");
        const OWN: Hint = (Action::Choose, "type your own");
        match self.is_typing() {
            true => &[(Action::Choose, "continue from here"), (Action::Stop, "cancel")],
            false if shared.is_busy() => &[DOUBT, OWN, (Action::WatchReply, "back")],
            false => &[DOUBT, OWN, (Action::Stop, "back")],
        }
    }

    fn guide(&self, _: &Shared) -> &'static str {
        match self.is_typing() {
            true => "Type your own text beside the alternatives",
            false => "Arrows move over the tokens; 1 to 5 take an alternative",
        }
    }

    fn subject(&self) -> Option<MessageId> {
        self.cursor.message()
    }

    fn type_text(&mut self, text: &str) -> bool {
        self.cursor.type_text(text)
    }

    fn is_typing(&self) -> bool {
        self.cursor.is_typing()
    }

    fn cancel_typing(&mut self) {
        self.cursor.cancel_typing();
    }

    fn act(&mut self, action: Action, Shared { app, .. }: &mut Shared) -> Result<Response> {
        if !action.is_navigation() {
            return Ok(Response::Ignored);
        }
        let subject = self.inspected(app).context("that reply is gone")?;
        let id = subject.message.id;
        match self.cursor.act(action, subject).map_err(Error::msg)? {
            Some(Branch::AtToken(index, pick)) => app.replies().branch_at_token(id, index, pick)?,
            Some(Branch::Text(text)) => app.replies().edit(id, text, true)?,
            None => return Ok(Response::Done),
        }
        if let Some(branch) = app.session().tree.leaf() {
            self.cursor.follow(branch);
        }
        Ok(Action::WatchReply.into())
    }

    fn mouse(
        &mut self,
        kind: MouseEventKind,
        at: Position,
        shared: &mut Shared,
    ) -> Result<Response> {
        let action = match (kind, self.inspected(&shared.app)) {
            (MouseEventKind::ScrollUp, _) => Some(Action::Previous),
            (MouseEventKind::ScrollDown, _) => Some(Action::Next),
            (MouseEventKind::Down(MouseButton::Left), Some(subject)) => {
                self.cursor.click(at, subject.message)
            }
            _ => None,
        };
        Ok(action.map_or(Response::Done, Response::from))
    }

    fn draw(&self, buffer: &mut Buffer, shared: &Shared) -> Option<Position> {
        self.cursor.draw(buffer, self.inspected(&shared.app)?, &shared.look.theme)
    }
}
