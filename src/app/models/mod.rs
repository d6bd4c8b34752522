//! Which model is loaded, and changing it without losing the one that works.

mod fetch;
mod last_used;
mod slot;
mod source;
mod templates;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

pub use slot::ModelState;
pub(super) use slot::{Loaded, Target};
pub use source::{Abilities, LOCAL};
pub use templates::OWN_TEMPLATE;

use super::events::EventSender;
use super::launch::Launch;
use super::outbox::Outbox;
use crate::engine::{Adapter, Command, EngineOptions, ModelInfo, Server};
use crate::models::{Library, ModelSpec, Progress, Resolved, catalogue_entry};
use crate::sampling::Overrides;
use crate::store::{Session, SessionId};
use fetch::Fetch;
use last_used::LastUsed;
use slot::Slot;
use source::Source;
use templates::Templates;

/// The model for the session that nkeep starts in.
pub(super) enum FirstModel {
    None,
    /// The session's own, or one that stands in for it.
    Found(Resolved),
    /// Only a model that the user names in a flag or the config file is ever downloaded.
    Named(String),
}

/// How a `Load` ended.
pub(super) enum LoadOutcome {
    Ready(Loaded),
    Failed { target: Target, reason: String, fallback: Option<Loaded> },
}

pub(super) struct Models {
    source: Source,
    options: EngineOptions,
    templates: Templates,
    last_used: LastUsed,
    /// False under `--no-save`.
    remembers: bool,
    flag: Option<String>,
    configured: Option<String>,
    sender: EventSender,
    slot: Slot,
    /// Where the last `Load` went.
    server: Option<Server>,
    last_good: Option<Loaded>,
    /// The first local model, which `--mmproj` and `--lora` are for.
    first_local: Option<PathBuf>,
    last_local: Option<Resolved>,
    /// The sessions that are on `--server`, which the store does not record.
    on_flag_server: HashMap<SessionId, Resolved>,
    /// It goes on beside the loaded model.
    fetch: Option<Fetch>,
}

impl Models {
    pub fn new(launch: &Launch, sender: EventSender) -> Self {
        let Launch { paths, config, .. } = launch;
        let folders = config.model_folders.clone();
        let library = Library::with_environment(&paths.cache, folders, launch.models.clone());
        Self {
            source: Source::new(library, launch.server.clone(), config.profiles.clone()),
            options: config.engine.clone(),
            templates: Templates::new(paths.chat_templates(), config.engine.chat_template.clone()),
            last_used: LastUsed::new(paths, launch.interactive),
            remembers: !launch.no_save,
            flag: launch.server.as_ref().map_or(launch.flags.model.clone(), |server| {
                let model = launch.flags.model.as_deref().unwrap_or_default();
                Some(Resolved::served(&server.to_string(), model).spec)
            }),
            configured: config.layer.model.clone(),
            sender,
            slot: Slot::Absent,
            server: launch.server.clone(),
            last_good: None,
            first_local: None,
            last_local: None,
            on_flag_server: HashMap::new(),
            fetch: None,
        }
    }

    pub fn library(&self) -> &Library {
        self.source.library()
    }

    pub fn server(&self) -> Option<&Server> {
        self.server.as_ref()
    }

    pub fn abilities(&self) -> Abilities {
        Abilities::of(self.server())
    }

    pub fn state(&self) -> ModelState<'_> {
        match &self.fetch {
            Some(Fetch { spec, progress, .. }) => {
                ModelState::Fetching { spec, progress: progress.as_ref() }
            }
            None => self.slot.state(),
        }
    }

    /// What is loaded or loading.
    pub fn target(&self) -> Option<&Target> {
        self.slot.target()
    }

    pub fn loaded(&self) -> Option<&Loaded> {
        if let Slot::Ready(loaded) = &self.slot { Some(loaded) } else { None }
    }

    pub fn target_for(&self, model: &Resolved, ctx_size: Option<usize>) -> Target {
        let template = self.template_source(&model.spec).map(String::from);
        Target { model: model.clone(), ctx_size, template }
    }

    pub fn first(&self, session: &Session, outbox: &mut Outbox) -> FirstModel {
        if let Some(spec) = &self.flag {
            return FirstModel::Named(spec.clone());
        }
        let found = self.of_session(session, outbox);
        match (found.or_else(|| self.find(self.configured.as_ref()?)), &self.configured) {
            (Some(model), _) => FirstModel::Found(model),
            (None, Some(spec)) => FirstModel::Named(spec.clone()),
            (None, None) => self.find_last_used(outbox).map_or(FirstModel::None, FirstModel::Found),
        }
    }

    /// The model that the session has stored, if it is at hand.
    pub fn of_session(&self, session: &Session, outbox: &mut Outbox) -> Option<Resolved> {
        if let Some(model) = self.on_flag_server.get(&session.id) {
            return Some(model.clone());
        }
        let spec = session.model.as_ref()?;
        let loaded = self.target().map(|target| &target.model).filter(|model| model.spec == *spec);
        let found = loaded.cloned().or_else(|| self.find(spec));
        if found.is_none() {
            let is_served = Resolved::split_served(spec).is_some();
            let why =
                if is_served { "lacks its profile or its key" } else { "is not on this machine" };
            outbox.notice(format!(
                "this session's model, {spec}, {why}, so another stands in; \
                 /model changes it for good"
            ));
        }
        found
    }

    /// For a session whose own model is missing, or that has none, when the user comes to it from
    /// one on `left`. It goes to a server only if this run's flags named that server.
    pub fn stand_in(&self, session: &Session, left: Option<&Resolved>) -> Option<Resolved> {
        let flags_server =
            self.flag.as_deref().and_then(Resolved::split_served).map(|(name, _)| name);
        let may_follow = |left: &&Resolved| {
            left.server().is_none() || (session.model.is_none() && left.server() == flags_server)
        };
        let remembered = || {
            let mut specs = self.configured.clone().into_iter().chain(self.last_used.read());
            specs.find_map(|spec| self.find(&spec).filter(|model| model.server().is_none()))
        };
        left.filter(may_follow).or(self.last_local.as_ref()).cloned().or_else(remembered)
    }

    /// Makes `model` the session's own.
    pub fn record(&mut self, model: &Resolved, session: &mut Session) {
        if self.source.outlasts_run(model) {
            self.on_flag_server.remove(&session.id);
            session.model = Some(model.spec.clone());
        } else {
            self.on_flag_server.insert(session.id, model.clone());
        }
    }

    fn find_last_used(&self, outbox: &mut Outbox) -> Option<Resolved> {
        let spec = self.last_used.read()?;
        let found = self.find(&spec);
        if found.is_none() {
            outbox.notice(format!("{spec}, the model last used, is not on this machine"));
        }
        found
    }

    fn find(&self, spec: &str) -> Option<Resolved> {
        self.source.find(&ModelSpec::parse(spec).ok()?).ok()?
    }

    /// What the user means by `typed` in a session that is on `current`.
    pub fn interpret(&self, typed: &str, current: Option<&Resolved>) -> Result<String> {
        Ok(self.source.interpret(typed, current)?.to_string())
    }

    /// A model that needs no download.
    pub fn at_hand(&self, spec: &str) -> Result<Resolved> {
        let found = self.source.find(&ModelSpec::parse(spec)?)?;
        found.with_context(|| format!("{spec} is not on this machine; get it with /model first"))
    }

    /// `None` if the model has to be fetched first, which this starts.
    pub fn choose(&mut self, spec: &str, session: SessionId) -> Result<Option<Resolved>> {
        let spec = ModelSpec::parse(spec)?;
        let found = self.source.find(&spec)?;
        self.allow_retry();
        let start = || Fetch::start(spec, session, self.source.library(), &self.sender);
        self.fetch = found.is_none().then(start);
        Ok(found)
    }

    pub fn list(&self, used: impl FnOnce() -> Vec<String> + Send + 'static) {
        let current = self.target().map(|target| target.model.clone());
        fetch::list(self.library(), current, used, &self.sender);
    }

    pub fn search(&self, words: &str) {
        let loaded = self.last_local.as_ref().map(|model| model.path.clone());
        fetch::search(self.library(), words.into(), loaded, &self.sender);
    }

    pub fn is_fetching_for(&self, session: SessionId) -> bool {
        self.fetch.as_ref().is_some_and(|fetch| fetch.session == session)
    }

    pub fn on_fetch_progress(&mut self, number: u64, progress: Progress) {
        if let Some(fetch) = self.fetch.as_mut().filter(|fetch| fetch.number == number) {
            fetch.progress = Some(progress);
        }
    }

    /// The spec and the session of the fetch that has ended, unless it was cancelled.
    pub fn end_fetch(&mut self, number: u64) -> Option<(String, SessionId)> {
        let fetch = self.fetch.take_if(|fetch| fetch.number == number)?;
        Some((fetch.spec.clone(), fetch.session))
    }

    /// Returns the session that waited for it.
    pub fn cancel_fetch(&mut self) -> Option<SessionId> {
        self.fetch.take().map(|fetch| fetch.session)
    }

    /// A model that is loaded or loading stays.
    pub fn note_unavailable(&mut self, spec: String, reason: String) {
        if self.target().is_none() {
            self.slot = Slot::Failed { spec, reason, target: None };
        }
    }

    /// Whether loading this would change anything. What has just failed is not tried again.
    pub fn needs_load(&self, wanted: &Target) -> bool {
        match &self.slot {
            Slot::Failed { target, .. } => target.as_ref() != Some(wanted),
            slot => slot.target() != Some(wanted),
        }
    }

    pub fn allow_retry(&mut self) {
        if matches!(self.slot, Slot::Failed { .. }) {
            self.slot = Slot::Absent;
        }
    }

    /// This ends every turn. While another engine is still loading, it waits to be called again.
    pub fn load(&mut self, target: Target, outbox: &mut Outbox) {
        let Target { model, ctx_size, template } = target.clone();
        let server = match self.source.server_of(&model) {
            Ok(server) => server,
            Err(error) => {
                let reason = format!("{error:#}");
                return self.slot = Slot::Failed { spec: model.spec, reason, target: Some(target) };
            }
        };
        if matches!(self.slot, Slot::Loading { .. }) && server != self.server {
            return;
        }
        tracing::info!(model = model.spec, ?ctx_size, "loading");
        self.server.clone_from(&server);
        let mut options =
            EngineOptions { server, ctx_size, chat_template: template, ..self.options.clone() };
        if options.server.is_none() {
            fetch::warn_if_too_big(model.path.clone(), &self.sender);
            if *self.first_local.get_or_insert_with(|| model.path.clone()) != model.path {
                (options.projector, options.adapters) = (None, Vec::new());
            }
            options.projector = options.projector.or_else(|| self.library().projector(&model.path));
        }
        outbox.command(Command::Load { path: model.path, options });
        self.slot.begin_loading(target);
    }

    pub fn adapters(&self) -> &[Adapter] {
        let are_loaded = self.loaded().is_some_and(|loaded| !loaded.info.adapters.is_empty());
        if are_loaded { &self.options.adapters } else { &[] }
    }

    /// The scale also holds for later loads.
    pub fn scale_adapter(&mut self, index: usize, scale: f32, outbox: &mut Outbox) -> Result<()> {
        ensure!(index < self.adapters().len(), "there is no such adapter; load one with --lora");
        ensure!(scale.is_finite(), "an adapter's scale is a number, such as 0.5");
        self.options.adapters[index].scale = scale;
        outbox.command(Command::ScaleAdapters(self.adapters().iter().map(|it| it.scale).collect()));
        Ok(())
    }

    pub fn on_load_progress(&mut self, done: f32) {
        if let Slot::Loading { fraction, .. } = &mut self.slot {
            *fraction = done;
        }
    }

    /// `None` if a later `Load` is still to be answered.
    pub fn on_load_answer(
        &mut self,
        answer: Result<Arc<ModelInfo>, String>,
    ) -> Option<LoadOutcome> {
        let target = self.slot.count_answer()?;
        Some(match answer {
            Ok(info) => {
                if self.server.is_none() {
                    self.last_local = Some(target.model.clone());
                }
                let loaded = Loaded { target, info };
                (self.slot, self.last_good) = (Slot::Ready(loaded.clone()), Some(loaded.clone()));
                LoadOutcome::Ready(loaded)
            }
            Err(reason) => {
                tracing::warn!(model = target.model.spec, reason, "loading failed");
                let spec = target.model.spec.clone();
                self.slot =
                    Slot::Failed { spec, reason: reason.clone(), target: Some(target.clone()) };
                // A failure must not send a session to a server that another one chose.
                let is_elsewhere = |name: &str| Some(name) != target.model.server();
                self.last_good.take_if(|good| {
                    good.target == target || good.target.model.server().is_some_and(is_elsewhere)
                });
                LoadOutcome::Failed { target, reason, fallback: self.last_good.clone() }
            }
        })
    }

    pub fn on_crash(&mut self, reason: String) {
        let target = self.target().cloned();
        let spec = target.as_ref().map(|target| target.model.spec.clone()).unwrap_or_default();
        (self.slot, self.fetch) = (Slot::Failed { spec, reason, target }, None);
    }

    /// Makes this the model that a later run starts with.
    pub fn remember(&self, model: &Resolved) {
        if self.remembers && model.server().is_none() {
            self.last_used.remember(&model.spec, self.flag.is_some());
        }
    }

    pub fn template_name(&self, spec: &str) -> Option<&'static str> {
        self.templates.name_for(spec)
    }

    pub fn template_source(&self, spec: &str) -> Option<&str> {
        self.templates.source_for(spec)
    }

    pub fn choose_template(&mut self, spec: &str, name: &str) -> Result<()> {
        let takes_templates = self.abilities().takes_templates;
        ensure!(takes_templates, "the server applies its own template; change it there");
        self.templates.choose(spec, name)
    }

    pub fn remember_template(&self, spec: &str) -> Result<()> {
        if self.remembers { self.templates.remember(spec) } else { Ok(()) }
    }
}

/// The model's own layer of sampling settings.
pub(super) fn recommended_sampling(Loaded { target, info }: &Loaded) -> Overrides {
    let mut sampling = info.sampling.clone();
    for (name, value) in catalogue_entry(&target.model.spec).into_iter().flat_map(|e| e.sampling) {
        let set = sampling.set(&name, &value.to_string());
        debug_assert!(set.is_ok(), "the catalogue has a bad value for {name}");
    }
    sampling
}
