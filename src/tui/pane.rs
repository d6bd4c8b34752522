//! What the parts of the screen have in common. One of them has the focus, and gets the keys.

use anyhow::Result;
use crossterm::event::MouseEventKind;
use ratatui::buffer::Buffer;
use ratatui::layout::Position;

use super::commands::{Action, Call, Scope};
use super::look::Hint;
use super::shared::Shared;
use crate::chat::MessageId;

pub const WHEEL_ROWS: isize = 3;

pub enum Response {
    /// It is for another pane, or for the screen as a whole.
    Ignored,
    Done,
    /// The rest is another pane's to do.
    Then(Call),
    /// A command from the composer, and its text, which goes back there if the command fails.
    Typed(Call, String),
}

impl From<Action> for Response {
    fn from(action: Action) -> Self {
        Self::Then(action.into())
    }
}

pub trait Pane {
    /// Where its keys are looked up, first to last.
    fn scopes(&self) -> &'static [Scope];

    /// The keys that matter most now, shown under the composer.
    fn hints(&self, shared: &Shared) -> &'static [Hint];

    /// What stands in the empty composer.
    fn guide(&self, shared: &Shared) -> &'static str;

    /// The message that commands such as `/copy` act on.
    fn subject(&self) -> Option<MessageId> {
        None
    }

    /// Typed or pasted text for a value. False lets a typed character act as a key instead.
    fn type_text(&mut self, _text: &str) -> bool {
        false
    }

    /// A value is being typed, so Esc cancels that before anything else.
    fn is_typing(&self) -> bool {
        false
    }

    fn cancel_typing(&mut self) {}

    /// Runs after every input and update while another pane has the focus.
    fn blur(&mut self) {
        self.cancel_typing();
    }

    /// The pane with the focus is offered each action first.
    fn act(&mut self, action: Action, shared: &mut Shared) -> Result<Response>;

    /// Each pane on screen is offered the event until one takes it.
    fn mouse(&mut self, _: MouseEventKind, _: Position, _: &mut Shared) -> Result<Response> {
        Ok(Response::Ignored)
    }

    /// Returns where the cursor is.
    fn draw(&self, buffer: &mut Buffer, shared: &Shared) -> Option<Position>;
}
