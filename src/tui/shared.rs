//! What every pane and command works with, beside its own state.

use super::look::Look;
use super::notices::Notices;
use super::overlay::{Overlay, Overlays};
use super::text::counted;
use crate::app::{Activity, App, ModelState, SessionStatus};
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
    /// The last key would have quit, but for the replies in the background.
    pub warned_of_quitting: bool,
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
            warned_of_quitting: false,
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

    /// For keys that are easy to press once too often: replies out of sight take a second press.
    pub fn quit_or_warn(&mut self) {
        let app = &self.app;
        let others = app.open_sessions().skip(1).map(|session| app.session_status(session.id));
        let is_replying =
            |status: &_| !matches!(status, SessionStatus::Idle | SessionStatus::Unread);
        let replying = others.filter(is_replying).count();
        if replying == 0 || self.warned_of_quitting {
            return self.effects.push(Effect::Quit);
        }
        self.warned_of_quitting = true;
        let sessions = counted(replying, "other session");
        self.inform(format!("Quitting stops the reply in {sessions}; press again to quit"));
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
