//! The state of the whole screen, and how input and the app's updates change it.

mod arguments;
mod attaching;
mod burst;
mod command_line;
mod guidance;
mod input;
mod lab;
mod messages;
mod models;
mod perform;
mod screen;
mod sessions;
mod tuning;
mod writing;

use std::time::Instant;

use anyhow::Result;

use super::commands::Scope;
use super::compare::Compare;
use super::completion::Completion;
use super::composer::Composer;
use super::inspector::Inspector;
use super::look::Look;
use super::overlay::Overlay;
use super::panel::Panel;
use super::sidebar::Sidebar;
use super::theme::Colours;
use super::transcript::Transcript;
use crate::app::{Activity, App, AppEvent, ModelState, Update};
use crate::chat::MessageId;
use crate::engine::Event;

const MOST_NOTICES: usize = 3;

/// What only the owner of the terminal can do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect {
    Quit,
    Suspend,
    Repaint,
    Mouse(bool),
    Copy(String),
    /// Open the user's editor on this text, and answer with [`Ui::edited`].
    Edit(String),
}

/// The view that gets the keys while no overlay is open.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Focus {
    Composer,
    Messages,
    Panel,
    Sessions,
    Inspector,
    Compare,
}

impl Focus {
    /// The keys that are particular to it.
    fn scope(self) -> Scope {
        match self {
            Self::Composer => Scope::Anywhere,
            Self::Messages => Scope::Messages,
            Self::Panel => Scope::Panel,
            Self::Sessions => Scope::Sessions,
            Self::Inspector | Self::Compare => Scope::Lab,
        }
    }
}

/// Shown above the composer until the user's next command.
#[derive(Debug)]
enum Notice {
    Info(String),
    Error(String),
}

pub struct Ui {
    app: App,
    look: Look,
    colours: Colours,
    effects: Vec<Effect>,

    focus: Focus,
    transcript: Transcript,
    composer: Composer,
    completion: Completion,
    panel: Panel,
    sidebar: Sidebar,
    inspector: Inspector,
    compare: Compare,
    overlays: Vec<Box<dyn Overlay>>,
    notices: Vec<Notice>,
    areas: screen::Areas,

    /// The message whose text is in the composer. The app keeps the draft meanwhile.
    editing: Option<MessageId>,
    /// `None` shows the panel if the screen is wide enough.
    panel_wanted: Option<bool>,
    sidebar_wanted: Option<bool>,
    mouse: bool,
    /// A model that the user chose is on its way, so its failure leads back to the list.
    choosing_model: bool,
    history_loaded: bool,
}

impl Ui {
    /// Fails on a theme or a key binding in the config file that does not exist.
    pub fn new(app: App, colours: Colours) -> Result<Self> {
        let look = Look::new(app.config(), &app.paths().config_file, colours)?;
        let mut ui = Self {
            mouse: app.config().ui.mouse,
            app,
            look,
            colours,
            effects: Vec::new(),
            focus: Focus::Composer,
            transcript: Transcript::default(),
            composer: Composer::default(),
            completion: Completion::default(),
            panel: Panel::default(),
            sidebar: Sidebar::default(),
            inspector: Inspector::default(),
            compare: Compare::default(),
            overlays: Vec::new(),
            notices: Vec::new(),
            areas: screen::Areas::default(),
            editing: None,
            panel_wanted: None,
            sidebar_wanted: None,
            choosing_model: false,
            history_loaded: false,
        };
        ui.enter_session();
        ui.take_updates();
        ui.offer_models_if_none();
        Ok(ui)
    }

    pub fn app(&self) -> &App {
        &self.app
    }

    pub fn into_app(self) -> App {
        self.app
    }

    pub fn handle(&mut self, event: AppEvent) {
        let loaded = matches!(event, AppEvent::Engine(Event::Loaded(_)));
        self.app.handle(event);
        self.take_updates();
        // A list that opened under someone's fingers would take their keys.
        if loaded && self.composer.is_empty() && self.overlays.is_empty() {
            self.offer_templates_if_needed();
        }
    }

    /// When [`Self::tick`] is next needed; `None` while there is nothing to do.
    pub fn next_tick(&self) -> Option<Instant> {
        self.sidebar.is_stale(&self.app).then(Instant::now).or(self.app.next_tick())
    }

    pub fn tick(&mut self, now: Instant) {
        self.app.tick(now);
        if self.sidebar.is_stale(&self.app) {
            self.sidebar.read(&mut self.app);
        }
        self.take_updates();
    }

    pub fn take_effects(&mut self) -> Vec<Effect> {
        std::mem::take(&mut self.effects)
    }

    /// Tokens are coming, and the first of them has been seen.
    pub fn is_streaming(&self) -> bool {
        self.app.activity() == Activity::Writing && self.app.stats().first_token.is_some()
    }

    fn take_updates(&mut self) {
        for update in self.app.take_updates() {
            match update {
                Update::Notice(text) => self.inform(text),
                Update::Error(reason) => self.on_error(reason),
                Update::DraftReturned => self.show_app_draft(),
                Update::SessionSwitched => self.enter_session(),
                Update::WindowText(window) => {
                    self.overlays.iter_mut().for_each(|overlay| overlay.show_window(&window))
                }
                _ => {}
            }
        }
        if let Some(overlay) = self.overlays.last_mut() {
            overlay.follow(&mut self.app, &mut self.transcript);
        }
        self.leave_empty_lab();
        self.choosing_model &= self.app.model_info().is_none();
        let tree = &self.app.session().tree;
        if self.transcript.selected.is_some_and(|id| tree.depth(id).is_none()) {
            self.select(tree.leaf());
        }
    }

    fn on_error(&mut self, reason: String) {
        if std::mem::take(&mut self.choosing_model)
            || matches!(self.app.model(), ModelState::Failed { .. })
        {
            self.offer_models(Some(reason));
        } else {
            self.notify(Notice::Error(reason));
        }
    }

    fn enter_session(&mut self) {
        let session = self.app.session();
        self.transcript.open(&session.tree, session.scroll);
        self.show_app_draft();
        self.set_focus(Focus::Composer);
    }

    fn set_focus(&mut self, focus: Focus) {
        self.focus = focus;
        self.panel.cancel_typing();
        if focus != Focus::Sessions {
            self.sidebar.blur();
        }
        self.inspector.cancel_typing();
        if focus != Focus::Messages {
            self.transcript.selected = None;
        }
    }

    fn open(&mut self, overlay: impl Overlay + 'static) {
        self.overlays.push(Box::new(overlay));
    }

    fn inform(&mut self, text: impl Into<String>) {
        self.notify(Notice::Info(text.into()));
    }

    fn notify(&mut self, notice: Notice) {
        if self.notices.len() == MOST_NOTICES {
            self.notices.remove(0);
        }
        self.notices.push(notice);
    }
}
