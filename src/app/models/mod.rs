//! Which model is loaded, and changing it without losing the one that works.

mod fetch;
mod last_used;
mod routing;
mod slot;
mod source;
mod templates;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};

pub(super) use routing::FirstModel;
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
use crate::store::SessionId;
use fetch::Fetch;
use routing::Routing;
use slot::Slot;
use source::Source;
use templates::Templates;

/// How a `Load` ended.
pub(super) enum LoadOutcome {
    Ready(Loaded),
    Failed { target: Target, reason: String, fallback: Option<Loaded> },
}

pub(super) struct Models {
    pub routing: Routing,
    pub templates: Templates,
    options: EngineOptions,
    sender: EventSender,
    slot: Slot,
    /// Where the last `Load` went.
    server: Option<Server>,
    last_good: Option<Loaded>,
    /// The first local model, which `--mmproj` and `--lora` are for.
    first_local: Option<PathBuf>,
    /// It goes on beside the loaded model.
    fetch: Option<Fetch>,
}

impl Models {
    pub fn new(launch: &Launch, sender: EventSender) -> Self {
        Self {
            routing: Routing::new(launch),
            templates: Templates::new(launch),
            options: launch.config.engine.clone(),
            sender,
            slot: Slot::Absent,
            server: launch.server.clone(),
            last_good: None,
            first_local: None,
            fetch: None,
        }
    }

    pub fn source(&self) -> &Source {
        self.routing.source()
    }

    pub fn library(&self) -> &Library {
        self.source().library()
    }

    pub fn server(&self) -> Option<&Server> {
        self.server.as_ref()
    }

    pub fn abilities(&self) -> Abilities {
        Abilities::of(self.server())
    }

    /// Of the engine's model, whatever is being fetched beside it.
    pub fn state(&self) -> ModelState<'_> {
        self.slot.state()
    }

    /// The spec that is being fetched, for any session, and how far that has got.
    pub fn fetching(&self) -> Option<(&str, Option<&Progress>)> {
        self.fetch.as_ref().map(|fetch| (fetch.spec.as_str(), fetch.progress.as_ref()))
    }

    /// What is loaded or loading.
    pub fn target(&self) -> Option<&Target> {
        self.slot.target()
    }

    pub fn loaded(&self) -> Option<&Loaded> {
        if let Slot::Ready(loaded) = &self.slot { Some(loaded) } else { None }
    }

    pub fn target_for(&self, model: &Resolved, ctx_size: Option<usize>) -> Target {
        let template = self.templates.source_for(&model.spec).map(String::from);
        Target { model: model.clone(), ctx_size, template }
    }

    /// `None` if the model has to be fetched first, which this starts. It ends an earlier fetch for
    /// this session, but not one that another session waits for.
    pub fn choose(&mut self, spec: &ModelSpec, session: SessionId) -> Result<Option<Resolved>> {
        let found = self.source().find(spec)?;
        self.fetch.take_if(|fetch| fetch.session == session);
        if found.is_none() {
            if let Some(Fetch { spec, .. }) = &self.fetch {
                bail!(
                    "{spec} is being fetched for another session; wait for that, or stop it there"
                );
            }
            self.fetch = Some(Fetch::start(spec.clone(), session, self.library(), &self.sender));
        }
        self.allow_retry();
        Ok(found)
    }

    pub fn list(&self, used: impl FnOnce() -> Vec<String> + Send + 'static) {
        let current = self.target().map(|target| target.model.clone());
        fetch::list(self.library(), current, used, &self.sender);
    }

    pub fn search(&self, words: &str) {
        let loaded = self.routing.last_local().map(|model| model.path.clone());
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

    /// The session that waited for the fetch that has ended, unless it was cancelled.
    pub fn end_fetch(&mut self, number: u64) -> Option<SessionId> {
        self.fetch.take_if(|fetch| fetch.number == number).map(|fetch| fetch.session)
    }

    /// Returns the session that waited for it.
    pub fn cancel_fetch(&mut self) -> Option<SessionId> {
        self.fetch.take().map(|fetch| fetch.session)
    }

    /// A model that is loaded or loading stays.
    pub fn note_unavailable(&mut self, reason: String) {
        if self.target().is_none() {
            self.slot = Slot::Failed { reason, target: None };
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
        let server = match self.source().server_of(&model) {
            Ok(server) => server,
            Err(error) => {
                let reason = format!("{error:#}");
                return self.slot = Slot::Failed { reason, target: Some(target) };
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
                if !options.adapters.is_empty() {
                    let spec = &model.spec;
                    outbox.notice(format!("--lora is for the first model, and not for {spec}"));
                }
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
                let loaded = Loaded { target, info };
                (self.slot, self.last_good) = (Slot::Ready(loaded.clone()), Some(loaded.clone()));
                LoadOutcome::Ready(loaded)
            }
            Err(reason) => {
                tracing::warn!(model = target.model.spec, reason, "loading failed");
                self.slot = Slot::Failed { reason: reason.clone(), target: Some(target.clone()) };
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
        (self.slot, self.fetch) = (Slot::Failed { reason, target }, None);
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
