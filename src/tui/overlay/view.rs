//! What every overlay does.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

use crate::app::{App, Update};
use crate::tui::commands::{Action, Call, Scope};
use crate::tui::look::Look;
use crate::tui::transcript::Transcript;

pub enum Outcome {
    Stay,
    Close,
    /// Close, then do this.
    Run(Call),
    /// Stay open, and do this.
    Also(Call),
}

pub trait Overlay {
    /// Where its keys are looked up, first to last.
    fn scopes(&self) -> &'static [Scope] {
        &[Scope::Lists]
    }

    /// Typed or pasted text. False lets a typed character act as a key instead.
    fn type_text(&mut self, _text: &str) -> bool {
        false
    }

    /// Stop and Interrupt close the overlay, and never come here.
    fn act(&mut self, action: Action) -> Outcome;

    /// Runs on the top overlay after every input and event, for one that shows the app's state.
    fn follow(&mut self, _app: &mut App, _transcript: &mut Transcript) {}

    /// The answer to something that it asked of the app.
    fn update(&mut self, _update: &Update) -> Outcome {
        Outcome::Stay
    }

    /// Its room is the composer's, and the conversation stays bright.
    fn replaces_composer(&self) -> bool {
        false
    }

    /// Runs before each `draw`, with the room that it may cover.
    fn layout(&mut self, room: Rect, look: &Look);

    /// Returns where the cursor is.
    fn draw(&self, buffer: &mut Buffer, look: &Look) -> Option<Position>;
}
