//! Which model is loaded, and changing it without losing the one that works.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;

use super::fetch::Fetch;
use super::{App, Stats};
use crate::chat::NamedTemplate;
use crate::config::{TEXT_LIMIT, read_text_file};
use crate::engine::{Command, EngineOptions, ModelInfo};
use crate::models::{ModelSpec, Progress, Resolved, catalogue_entry, exceeds_memory};
use crate::private::write_atomically;
use crate::sampling::Overrides;
use crate::store::SessionId;

#[derive(Clone, Copy, Debug)]
pub enum ModelState<'a> {
    /// None was ever chosen: offer the catalogue.
    None,
    Fetching {
        spec: &'a str,
        progress: Option<&'a Progress>,
    },
    Loading {
        spec: &'a str,
        fraction: f32,
    },
    Ready(&'a ModelInfo),
    /// There is no earlier model to go back to.
    Failed {
        spec: &'a str,
        reason: &'a str,
    },
}

#[derive(Clone, Debug, PartialEq)]
struct Target {
    model: Resolved,
    ctx_size: Option<usize>,
    template: Option<String>,
}

#[derive(Default)]
pub(super) struct Slot {
    pub fetch: Option<Fetch>,
    pub fetches_started: u64,
    /// What the engine holds, or will hold once it has answered every `Load`.
    target: Option<Target>,
    unanswered_loads: usize,
    pub fraction: f32,
    /// The last one that loaded.
    good: Option<(Target, Arc<ModelInfo>)>,
    /// A spec, and why it failed.
    failure: Option<(String, String)>,
    /// The session that is to record the target once it has loaded.
    chosen_for: Option<SessionId>,
    /// The model's own layer of sampling settings.
    pub advice: Overrides,
    /// The templates chosen in this run, by spec; `None` is the model's own.
    pub templates: HashMap<String, Option<&'static NamedTemplate>>,
}

impl App {
    pub fn model(&self) -> ModelState<'_> {
        let slot = &self.model;
        if let Some(fetch) = &slot.fetch {
            return ModelState::Fetching { spec: &fetch.spec, progress: fetch.progress.as_ref() };
        }
        match (&slot.target, &slot.good, &slot.failure) {
            (Some(target), ..) if slot.unanswered_loads > 0 => {
                ModelState::Loading { spec: &target.model.spec, fraction: slot.fraction }
            }
            (Some(_), Some((_, info)), _) => ModelState::Ready(info),
            (.., Some((spec, reason))) => ModelState::Failed { spec, reason },
            _ => ModelState::None,
        }
    }

    /// Only when it is ready.
    pub fn model_info(&self) -> Option<&ModelInfo> {
        match self.model() {
            ModelState::Ready(info) => Some(info),
            _ => None,
        }
    }

    /// The model that is loaded or loading.
    pub fn model_file(&self) -> Option<&Resolved> {
        self.model.target.as_ref().map(|target| &target.model)
    }

    /// Changes model, downloading it if need be, and keeps the conversation.
    pub fn choose_model(&mut self, spec: &str) -> Result<()> {
        let spec = ModelSpec::parse(spec)?;
        if self.server.is_some() {
            self.load(super::server::model_named(spec.as_str()));
            return Ok(());
        }
        self.abandon_fetch();
        match self.library.find_local(&spec) {
            Some(model) => self.load_chosen(model),
            None => self.start_fetch(spec),
        }
        Ok(())
    }

    pub(super) fn load_chosen(&mut self, model: Resolved) {
        self.load(model);
        self.model.chosen_for = Some(self.session.id);
        if self.model.unanswered_loads == 0 {
            self.on_model_ready();
        }
    }

    /// Only a model that the user names in a flag or the config file is ever downloaded.
    pub(super) fn load_first_model(&mut self) {
        if let Some(model) = self.first_server_model() {
            return self.load(model);
        }
        let mut named = self.flags.model.clone();
        if named.is_none() {
            if let Some(model) = self.find_session_model() {
                return self.load(model);
            }
            named = self.config.layer.model.clone();
            let default = named.as_deref().and_then(|spec| ModelSpec::parse(spec).ok());
            // It only stands in for the session's own, so it does not count as chosen.
            if let Some(model) = default.and_then(|spec| self.library.find_local(&spec)) {
                return self.load(model);
            }
        }
        if let Some(spec) = named {
            if let Err(error) = self.choose_model(&spec) {
                self.on_model_failed(spec, error.to_string());
            }
        } else if let Some(model) = self.find_last_model() {
            self.load(model);
        }
    }

    /// After a switch. A session without a model of its own uses the one that is loaded.
    pub(super) fn load_session_model(&mut self) {
        if let Some(model) = self.find_session_model().or_else(|| self.model_file().cloned()) {
            self.load(model);
        }
    }

    /// A model that failed gets another try, since the size may have been the cause.
    pub(super) fn resize_window(&mut self) {
        let failed = || {
            let (spec, _) = self.model.failure.as_ref()?;
            self.library.find_local(&ModelSpec::parse(spec).ok()?)
        };
        if let Some(model) =
            self.model_file().cloned().or_else(|| self.first_server_model()).or_else(failed)
        {
            self.load(model);
        }
    }

    fn find_session_model(&mut self) -> Option<Resolved> {
        let spec = self.session.model.clone().filter(|_| self.server.is_none())?;
        let loaded = self.model_file().filter(|model| model.spec == spec).cloned();
        let missing = format!(
            "this session's model, {spec}, is not on this machine, so another stands in; /model changes it for good"
        );
        loaded.or_else(|| self.find_local(&spec, missing))
    }

    fn find_last_model(&mut self) -> Option<Resolved> {
        let spec = self.last_model()?;
        self.find_local(&spec, format!("{spec}, the model last used, is not on this machine"))
    }

    fn find_local(&mut self, spec: &str, missing: String) -> Option<Resolved> {
        let found = self.library.find_local(&ModelSpec::parse(spec).ok()?);
        if found.is_none() {
            self.notice(missing);
        }
        found
    }

    fn load(&mut self, model: Resolved) {
        let template = self.template_source(&model.spec).map(String::from);
        let target = Target { model, ctx_size: self.effective.ctx_size, template };
        if self.model.target.as_ref() != Some(&target) {
            self.send_load(target);
        }
    }

    fn send_load(&mut self, target: Target) {
        self.stop_running_turn();
        let options = EngineOptions {
            ctx_size: target.ctx_size,
            chat_template: target.template.clone(),
            ..self.config.engine.clone()
        };
        self.warn_if_too_big(&target.model);
        self.command(Command::Load { path: target.model.path.clone(), options });
        if self.model_file() != Some(&target.model) {
            self.model.chosen_for = None;
            self.comparison = None;
            self.stats = Stats::default();
        }
        self.model.target = Some(target);
        self.model.unanswered_loads += 1;
        self.model.fraction = 0.0;
        self.stats.usage = None;
    }

    /// The weights are mapped, so such a model does load, and then crawls.
    fn warn_if_too_big(&mut self, model: &Resolved) {
        let size = model.path.metadata().map_or(0, |file| file.len());
        if self.server.is_none() && exceeds_memory(size) {
            self.notice(format!(
                "The model is {}, more than this machine's memory, so it will be very slow; \
                 choose a smaller model or quantisation",
                indicatif::DecimalBytes(size)
            ));
        }
    }

    pub(super) fn on_load_answer(&mut self, answer: Result<Arc<ModelInfo>, String>) {
        self.model.unanswered_loads = self.model.unanswered_loads.saturating_sub(1);
        let is_last = self.model.unanswered_loads == 0;
        let Some(target) = self.model.target.clone().filter(|_| is_last) else { return };
        match answer {
            Ok(info) => {
                self.updates.extend(info.notices.iter().cloned().map(super::Update::Notice));
                self.model.advice = advice(&target.model.spec, &info);
                self.model.good = Some((target, info));
                self.model.failure = None;
                self.on_model_ready();
            }
            Err(reason) => {
                self.model.target = None;
                self.on_model_failed(target.model.spec.clone(), reason);
                self.go_back_from(&target);
            }
        }
    }

    fn on_model_ready(&mut self) {
        if self.model.chosen_for.take() == Some(self.session.id) {
            self.record_model();
            if !self.session.tree.is_empty() {
                self.save_soon();
            }
        }
        self.resolve_settings();
        self.advance();
        // Last, so that the first token does not wait for the disk.
        self.remember_model();
    }

    /// A message that waited for this model is handed back, not answered by another.
    pub(super) fn on_model_failed(&mut self, spec: String, reason: String) {
        self.error(&reason);
        self.model.failure = Some((spec, reason));
        self.withdraw_waiting();
    }

    fn go_back_from(&mut self, failed: &Target) {
        let Some((good, info)) = self.model.good.take().filter(|(good, _)| good != failed) else {
            return;
        };
        if good.model == failed.model {
            // The size was at fault, and the session must not ask for it again.
            let mut layer = self.session_layer();
            layer.ctx_size = good.ctx_size.or(self.config.layer.ctx_size.map(|_| 0));
            self.store_layer(layer);
        }
        self.notice(format!("Going back to {} with a window of {}", info.name, info.window));
        self.model.good = Some((good.clone(), info));
        self.send_load(good);
    }

    /// A session whose model is missing, as on an unplugged disk, keeps it for when it is back.
    pub(super) fn record_first_model(&mut self) {
        if self.session.model.is_none() {
            self.record_model();
        }
    }

    fn record_model(&mut self) {
        if let (Some(target), None) = (&self.model.target, &self.server) {
            self.session.model = Some(target.model.spec.clone());
        }
    }

    fn last_model(&self) -> Option<String> {
        read_text_file(&self.paths.last_model(), TEXT_LIMIT).ok()
    }

    fn remember_model(&mut self) {
        let (Some(Resolved { spec, .. }), None) = (self.model_file(), &self.server) else { return };
        if !self.saver.is_no_save() && self.last_model().as_ref() != Some(spec) {
            // Only a convenience; a folder that cannot be written shows when a session is saved.
            write_atomically(&self.paths.last_model(), spec).ok();
        }
    }
}

fn advice(spec: &str, info: &ModelInfo) -> Overrides {
    let mut advice = info.sampling.clone();
    for (name, value) in catalogue_entry(spec).into_iter().flat_map(|entry| entry.sampling) {
        let set = advice.set(&name, &value.to_string());
        debug_assert!(set.is_ok(), "the catalogue has a bad value for {name}");
    }
    advice
}
