//! Which model is loaded, and changing it without losing the one that works.

mod fetch;
mod last_used;
mod slot;
mod source;
mod templates;

use std::sync::Arc;

use anyhow::{Result, ensure};

pub use slot::ModelState;
pub(super) use slot::{Loaded, Target};
pub use source::Abilities;
pub use templates::OWN_TEMPLATE;

use super::events::EventSender;
use super::launch::Launch;
use super::outbox::Outbox;
use crate::engine::{Command, EngineOptions, ModelInfo, Server};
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
    last_good: Option<Loaded>,
    /// It goes on beside the loaded model.
    fetch: Option<Fetch>,
}

impl Models {
    pub fn new(launch: &Launch, sender: EventSender) -> Self {
        let Launch { paths, config, .. } = launch;
        let folders = config.model_folders.clone();
        let library = Library::with_environment(&paths.cache, folders, launch.models.clone());
        Self {
            source: Source::new(library, launch.server.clone()),
            options: config.engine.clone(),
            templates: Templates::new(paths.chat_templates(), config.engine.chat_template.clone()),
            last_used: LastUsed::new(paths, launch.interactive),
            remembers: !launch.no_save,
            flag: launch.flags.model.clone(),
            configured: config.layer.model.clone(),
            sender,
            slot: Slot::Absent,
            last_good: None,
            fetch: None,
        }
    }

    pub fn library(&self) -> &Library {
        self.source.library()
    }

    pub fn server(&self) -> Option<&Server> {
        self.source.server()
    }

    pub fn abilities(&self) -> Abilities {
        self.source.abilities()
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
        // The config file names a local model, so it does not count for a server.
        if let Some(model) = self.source.served(self.flag.as_deref().unwrap_or_default()) {
            return FirstModel::Found(model);
        }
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
        let spec = session.model.as_ref().filter(|_| self.abilities().lists_models)?;
        let loaded = self.target().map(|target| &target.model).filter(|model| model.spec == *spec);
        let found = loaded.cloned().or_else(|| self.find(spec));
        if found.is_none() {
            outbox.notice(format!(
                "this session's model, {spec}, is not on this machine, so another stands in; \
                 /model changes it for good"
            ));
        }
        found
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
        self.source.find(&ModelSpec::parse(spec).ok()?)
    }

    /// `None` if the model has to be fetched first, which this starts.
    pub fn choose(&mut self, spec: &str, session: SessionId) -> Result<Option<Resolved>> {
        let spec = ModelSpec::parse(spec)?;
        let found = self.source.find(&spec);
        self.allow_retry();
        let start = || Fetch::start(spec, session, self.source.library(), &self.sender);
        self.fetch = found.is_none().then(start);
        Ok(found)
    }

    pub fn list(&self, used: impl FnOnce() -> Vec<String> + Send + 'static) {
        let current = self.target().map(|target| target.model.clone());
        fetch::list(self.library(), current, used, &self.sender);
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

    /// This ends every turn.
    pub fn load(&mut self, target: Target, outbox: &mut Outbox) {
        let Target { model, ctx_size, template } = target.clone();
        tracing::info!(model = model.spec, ?ctx_size, "loading");
        if self.abilities().lists_models {
            fetch::warn_if_too_big(model.path.clone(), &self.sender);
        }
        let projector =
            self.options.projector.clone().or_else(|| self.library().projector(&model.path));
        let options =
            EngineOptions { ctx_size, chat_template: template, projector, ..self.options.clone() };
        outbox.command(Command::Load { path: model.path, options });
        self.slot.begin_loading(target);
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
                let loaded = Loaded { target, info };
                (self.slot, self.last_good) = (Slot::Ready(loaded.clone()), Some(loaded.clone()));
                LoadOutcome::Ready(loaded)
            }
            Err(reason) => {
                tracing::warn!(model = target.model.spec, reason, "loading failed");
                let spec = target.model.spec.clone();
                self.slot =
                    Slot::Failed { spec, reason: reason.clone(), target: Some(target.clone()) };
                self.last_good.take_if(|good| good.target == target);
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
        if self.remembers && self.abilities().lists_models {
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
