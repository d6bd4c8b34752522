//! What every pane and command works with, beside its own state.

use super::look::Look;
use super::notices::Notices;
use super::overlay::{Overlay, Overlays};
use crate::app::{Activity, App, ModelState};
use crate::server::Serving;

/// What only the owner of the terminal can do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect {
    Quit,
    /// Quit, and report this fault.
    Fail(String),
    Suspend,
    Repaint,
    Bell,
    Mouse(bool),
    /// A thumbnail is about to be made: say how the terminal shows images.
    Graphics,
    Copy(String),
    /// Open the user's editor on this text, and answer with `Ui::edited`.
    Edit(String),
}

/// The pane that gets the keys while no overlay is open.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Focus {
    Composer,
    Messages,
    Panel,
    Sessions,
    Inspector,
    Compare,
}

impl Focus {
    pub const ALL: [Self; 6] = [
        Self::Composer,
        Self::Messages,
        Self::Panel,
        Self::Sessions,
        Self::Inspector,
        Self::Compare,
    ];

    pub fn covers_transcript(self) -> bool {
        matches!(self, Self::Inspector | Self::Compare)
    }
}

pub struct Shared {
    pub app: App,
    pub look: Look,
    pub focus: Focus,
    pub notices: Notices,
    pub overlays: Overlays,
    pub effects: Vec<Effect>,
    pub serving: Option<Serving>,
    /// The summary that is being written is one that the user asked for.
    pub is_compacting: bool,
}

impl Shared {
    pub fn new(app: App, look: Look) -> Self {
        let (notices, overlays, effects) = Default::default();
        Self {
            app,
            look,
            focus: Focus::Composer,
            notices,
            overlays,
            effects,
            serving: None,
            is_compacting: false,
        }
    }

    pub fn inform(&mut self, text: impl Into<String>) {
        self.notices.inform(text.into());
    }

    pub fn open(&mut self, overlay: impl Overlay + 'static) {
        self.overlays.open(overlay);
    }

    /// Moves to `pane`, or back to the composer from it.
    pub fn toggle_focus(&mut self, pane: Focus) {
        self.focus = if self.focus == pane { Focus::Composer } else { pane };
    }

    pub fn is_fetching(&self) -> bool {
        matches!(self.app.model(), ModelState::Fetching { .. })
    }

    /// There is a reply, a `/compact`, an encoding or a download for Esc to stop.
    pub fn is_busy(&self) -> bool {
        let has_job = self.is_compacting || self.app.stats().encoding.is_some();
        self.app.activity() != Activity::Idle || has_job || self.is_fetching()
    }
}
