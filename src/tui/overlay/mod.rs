//! Views that open over the conversation. They form a stack, and the top one gets the input.

mod help;
pub mod lists;
mod picker;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

pub use help::Help;
pub use picker::{Item, Picker, rank};

use super::commands::{Action, Call, Scope};
use super::look::Look;

pub enum Outcome {
    Stay,
    Close,
    /// Close, then do this.
    Run(Call),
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

    /// Runs before each `draw`, with the room that it may cover.
    fn layout(&mut self, room: Rect, look: &Look);

    /// Returns where the cursor is.
    fn draw(&self, buffer: &mut Buffer, look: &Look) -> Option<Position>;
}
