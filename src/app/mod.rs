//! The controller that both front ends drive. It is synchronous and knows no terminal.
//!
//! A front end calls its methods, passes each [`AppEvent`] from the channel to [`App::handle`],
//! calls [`App::tick`] at [`App::next_tick`], and after any of these drains
//! [`App::take_updates`] and reads the state. It ends with [`App::shutdown`].

mod attachment;
mod bench;
mod branches;
mod draft;
mod fetch;
mod model;
mod phase;
mod reply_options;
mod saving;
mod server;
mod sessions;
mod settings;
mod stats;
mod stream;
mod templates;
mod turns;

use std::collections::HashSet;
use std::time::Instant;

use anyhow::Result;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

pub use attachment::attachment;
pub use bench::{Bench, Measurement};
pub use branches::{Comparison, Pick};
pub use draft::split_slash;
pub use model::ModelState;
pub use phase::Phase;
pub use reply_options::{DEFAULT_LIMIT, Limit, ReplyOptions};
pub use sessions::{ExportFormat, SessionEntry};
pub use settings::{Effective, SETTING_NAMES};
pub use stats::{Evaluation, Stats};
pub use templates::OWN_TEMPLATE;
pub use turns::Activity;

use crate::chat::{MessageId, Removed};
use crate::config::{Config, Layer, Paths};
use crate::engine::{Command, Engine, Event, Server, SnapshotOptions, TurnEvent, WindowText};
use crate::models::{Environment, Library, Progress, Resolved};
use crate::store::{Session, SessionId, SessionSettings};

/// Everything that is decided before the app starts.
#[derive(Clone, Debug)]
pub struct Launch {
    pub paths: Paths,
    /// With the engine's flags already applied.
    pub config: Config,
    pub flags: Layer,
    /// Where models are looked for, and whether they may be downloaded.
    pub models: Environment,
    pub reply: ReplyOptions,
    pub start: Start,
    /// Where the engine that is started with this sends its turns, if not to this machine.
    pub server: Option<Server>,
    /// Write nothing about the conversation anywhere.
    pub no_save: bool,
    /// False for a single question: no draft, no work ahead, and no session unless one is named.
    pub interactive: bool,
}

impl Launch {
    /// An interactive start in a new session, with no flags.
    pub fn new(paths: Paths, config: Config) -> Self {
        let (flags, reply) = Default::default();
        Self {
            paths,
            config,
            flags,
            models: Environment::from_process(),
            reply,
            start: Start::New,
            server: None,
            no_save: false,
            interactive: true,
        }
    }
}

/// The session to start in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Start {
    New,
    /// A new one if there is none.
    Latest,
    /// By name or id; created if there is none.
    Named(String),
}

/// A result from the background, for [`App::handle`].
#[derive(Debug)]
#[allow(clippy::large_enum_variant, reason = "the large variant is the common one")]
pub enum AppEvent {
    Engine(Event),
    /// The number tells one fetch from an earlier, cancelled one.
    FetchProgress(u64, Progress),
    Fetched(u64, Result<Resolved, String>),
}

pub type Events = UnboundedReceiver<AppEvent>;

/// Waits for a time such as [`App::next_tick`], or for ever if there is none.
pub async fn sleep_until(time: Option<Instant>) {
    match time {
        Some(time) => tokio::time::sleep_until(time.into()).await,
        None => std::future::pending().await,
    }
}

/// Where an engine sends its events.
pub type EventSink = Box<dyn Fn(Event) + Send + Sync>;

/// What a front end must react to. Texts may hold control characters from files and models.
#[derive(Clone, Debug)]
pub enum Update {
    Notice(String),
    /// One line with the cause and the next step.
    Error(String),
    /// A message was handed back: show [`App::draft`], which now starts with it.
    DraftReturned,
    /// Another session is current: show its transcript, draft and scroll position.
    SessionSwitched,
    /// Already applied to this reply. A `Failed` also comes as an `Error`.
    Turn(MessageId, TurnEvent),
    /// The answer to [`App::describe_window`].
    WindowText(Result<WindowText, String>),
}

pub struct App {
    /// `None` once it has shut down.
    engine: Option<Box<dyn Engine>>,
    sender: UnboundedSender<AppEvent>,
    updates: Vec<Update>,

    paths: Paths,
    config: Config,
    interactive: bool,
    flags: Layer,
    /// What a single question puts back if it fails, since a flag may have been the cause.
    settings_before_flags: Option<SessionSettings>,
    effective: Effective,
    reply_options: ReplyOptions,

    library: Library,
    server: Option<Server>,
    model: model::Slot,

    saver: saving::Saver,
    session: Session,
    /// Sessions that were left, but are unsaved or still receive a stopped reply.
    parked: Vec<Session>,
    warm: HashSet<String>,
    draft: String,
    unsent_edit: String,
    /// Messages sent during a reply, oldest first.
    queued: Vec<String>,
    /// The branches that can be brought back, oldest first.
    deleted: Vec<(SessionId, Removed)>,

    turns: turns::Turns,
    comparison: Option<Comparison>,
    stats: Stats,
}

impl App {
    /// Opens the session and starts loading its model; it does not wait for the model.
    pub fn start(
        launch: Launch,
        start_engine: impl FnOnce(SnapshotOptions, EventSink) -> Box<dyn Engine>,
    ) -> Result<(Self, Events)> {
        let Launch { paths, config, flags, models, reply, start, server, no_save, interactive } =
            launch;
        let has_session = interactive || start != Start::New;
        let snapshots = SnapshotOptions {
            dir: has_session.then(|| paths.snapshots()),
            ram_budget: config.snapshot_ram,
            disk_budget: config.snapshot_disk,
            guard: None,
        };
        let (sender, events) = unbounded_channel();
        let from_engine = sender.clone();
        // Sending fails only once the front end has gone.
        let sink = move |event| drop(from_engine.send(AppEvent::Engine(event)));
        let engine = start_engine(snapshots, Box::new(sink));

        let policy = saving::Policy::new(has_session, no_save);
        let mut saver = saving::Saver::new(paths.data.clone(), policy, interactive);
        let session = saver.first_session(&start)?;
        saver.provisional = !interactive && !session.is_stored();
        let mut app = Self {
            engine: Some(engine),
            sender,
            updates: Vec::new(),
            library: Library::with_environment(&paths.cache, config.model_folders.clone(), models),
            server,
            paths,
            config,
            interactive,
            flags,
            settings_before_flags: (!interactive).then(|| session.settings.clone()),
            effective: Effective::default(),
            reply_options: reply,
            model: model::Slot::default(),
            saver,
            draft: session.draft.text().into(),
            session,
            parked: Vec::new(),
            warm: HashSet::new(),
            unsent_edit: String::new(),
            queued: Vec::new(),
            deleted: Vec::new(),
            turns: turns::Turns::default(),
            comparison: None,
            stats: Stats::default(),
        };
        app.adopt_flags();
        app.load_first_model();
        Ok((app, events))
    }

    pub fn handle(&mut self, event: AppEvent) {
        match event {
            AppEvent::Engine(Event::Idle) => {}
            AppEvent::Engine(Event::Crashed(reason)) => self.error(reason),
            AppEvent::Engine(Event::Notice(text)) => self.notice(text),
            AppEvent::FetchProgress(fetch, progress) => self.on_fetch_progress(fetch, progress),
            AppEvent::Fetched(fetch, result) => self.on_fetched(fetch, result),
            AppEvent::Engine(Event::Loading(fraction)) => self.model.fraction = fraction,
            AppEvent::Engine(Event::Loaded(info)) => self.on_load_answer(Ok(info)),
            AppEvent::Engine(Event::LoadFailed(reason)) => self.on_load_answer(Err(reason)),
            AppEvent::Engine(Event::Prepared(result)) => self.on_prepared(result),
            AppEvent::Engine(Event::WindowText(text)) => {
                self.updates.push(Update::WindowText(text))
            }
            AppEvent::Engine(Event::Warm(keys)) => self.warm = keys.into_iter().collect(),
            AppEvent::Engine(Event::Turn(id, event)) => self.on_turn_event(id, event),
        }
    }

    pub fn take_updates(&mut self) -> Vec<Update> {
        std::mem::take(&mut self.updates)
    }

    /// Stops all work, waits for the engine and saves. The error names what could not be saved.
    pub fn shutdown(mut self, mut events: Events) -> Result<()> {
        self.abandon_fetch();
        self.stop_everything();
        // Saved before the wait too, in case the process is killed during it.
        self.save_if_touched();
        drop(self.engine.take());
        while let Ok(event) = events.try_recv() {
            if let AppEvent::Engine(Event::Turn(id, event)) = event {
                self.on_turn_event(id, event);
            }
        }
        self.save_for_exit()
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    pub fn paths(&self) -> &Paths {
        &self.paths
    }

    pub fn library(&self) -> &Library {
        &self.library
    }

    /// The transcript is `session().tree.branch()`. Read the draft from [`Self::draft`].
    pub fn session(&self) -> &Session {
        &self.session
    }

    pub fn stats(&self) -> &Stats {
        &self.stats
    }

    fn command(&self, command: Command) {
        if let Some(engine) = &self.engine {
            engine.send(command);
        }
    }

    fn notice(&mut self, text: impl Into<String>) {
        self.updates.push(Update::Notice(text.into()));
    }

    fn error(&mut self, text: impl Into<String>) {
        self.updates.push(Update::Error(text.into()));
    }
}
