//! Views that open over the conversation. They form a stack, and the top one gets the input.

mod confirm;
mod field;
mod find;
mod help;
mod item;
pub mod lists;
mod picker;
mod sessions;
mod window;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

pub use confirm::Confirm;
pub use field::Field;
pub use find::Find;
pub use help::Help;
pub use item::{Item, rank};
pub use picker::Picker;
pub use sessions::Sessions;
pub use window::Window;

use super::commands::{Action, Call, Scope};
use super::look::Look;
use super::transcript::Transcript;
use crate::app::App;
use crate::engine::WindowText;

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

    /// The answer to [`App::describe_window`].
    fn show_window(&mut self, _window: &Result<WindowText, String>) {}

    /// Its room is the composer's, and the conversation stays bright.
    fn replaces_composer(&self) -> bool {
        false
    }

    /// Runs before each `draw`, with the room that it may cover.
    fn layout(&mut self, room: Rect, look: &Look);

    /// Returns where the cursor is.
    fn draw(&self, buffer: &mut Buffer, look: &Look) -> Option<Position>;
}
