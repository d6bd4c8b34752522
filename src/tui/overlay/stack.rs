//! The open overlays. The top one gets the input.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

use super::view::{Outcome, Overlay};
use crate::app::Update;
use crate::tui::look::Look;

#[derive(Default)]
pub struct Overlays(Vec<Box<dyn Overlay>>);

impl Overlays {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn open(&mut self, overlay: impl Overlay + 'static) {
        self.0.push(Box::new(overlay));
    }

    pub fn top(&mut self) -> Option<&mut Box<dyn Overlay>> {
        self.0.last_mut()
    }

    pub fn close_top(&mut self) {
        self.0.pop();
    }

    pub fn close_all(&mut self) {
        self.0.clear();
    }

    /// Tells them all, and returns what the top one makes of it.
    pub fn update(&mut self, update: &Update) -> Outcome {
        self.0.iter_mut().fold(Outcome::Stay, |_, overlay| overlay.update(update))
    }

    pub fn layout(&mut self, room: Rect, composer: Rect, look: &Look) {
        for overlay in &mut self.0 {
            overlay.layout(if overlay.replaces_composer() { composer } else { room }, look);
        }
    }

    /// Returns where the cursor is, given where it is without them.
    pub fn draw(
        &self,
        buffer: &mut Buffer,
        look: &Look,
        cursor: Option<Position>,
    ) -> Option<Position> {
        self.0.iter().fold(cursor, |_, overlay| {
            if !overlay.replaces_composer() {
                buffer.set_style(buffer.area, look.theme.muted);
            }
            overlay.draw(buffer, look)
        })
    }
}
