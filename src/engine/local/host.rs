//! Loads models, and runs a scheduler for each context.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};

use super::inbox::Inbox;
use super::runtime::{Observer, Runtime};
use super::scheduler::Scheduler;
use super::speculation::{DraftModel, DraftWeights};
use crate::chat::Planner;
use crate::engine::cache::{KvCache, Snapshots, fingerprint_weights};
use crate::engine::llama::adapters::Lora;
use crate::engine::llama::model::Model;
use crate::engine::llama::placement::{Placement, same_weights};
use crate::engine::llama::setup::{self, ContextSetup};
use crate::engine::options::{Adapter, EngineOptions, SnapshotOptions};
use crate::engine::protocol::{Command, Event, TurnEvent};
use crate::engine::thread::Emit;
use crate::engine::vision::Vision;

const NO_MODEL: &str = "no model is loaded; choose one with -m or /model";

/// What outlives each model.
pub struct Host {
    inbox: Inbox,
    emit: Emit,
    snapshots: Snapshots,
    observer: Observer,
}

impl Host {
    pub fn new(inbox: Inbox, emit: Emit, snapshots: SnapshotOptions, observer: Observer) -> Self {
        Self { inbox, emit, snapshots: Snapshots::new(snapshots), observer }
    }

    pub fn run(mut self) {
        (self.emit)(Event::Warm(self.snapshots.keys()));
        let mut next = None;
        while let Some(command) = next.take().or_else(|| self.inbox.next(None).ok()) {
            let answer = match command {
                Command::Load { path, options } => match self.serve_model(path, options) {
                    Ok(load) => {
                        next = load;
                        continue;
                    }
                    Err(error) => {
                        tracing::warn!("cannot load the model: {error:#}");
                        Event::LoadFailed(format!("{error:#}"))
                    }
                },
                Command::Generate(turn) => Event::Turn(turn.id, TurnEvent::Failed(NO_MODEL.into())),
                Command::Prepare(_) => Event::Prepared(Err(NO_MODEL.into())),
                Command::Describe(_) => Event::WindowText(Err(NO_MODEL.into())),
                Command::Forget(key) => {
                    self.snapshots.forget(&key);
                    Event::Warm(self.snapshots.keys())
                }
                Command::MeasureTools(_) => Event::ToolCosts(Vec::new()),
                Command::Draft(_)
                | Command::Steer(..)
                | Command::ScaleAdapters(_)
                | Command::StopEncoding => continue,
            };
            (self.emit)(answer);
        }
    }

    /// Returns the `Load` that asks for other weights, or `None` when the engine is dropped.
    fn serve_model(
        &mut self,
        path: PathBuf,
        mut options: EngineOptions,
    ) -> Result<Option<Command>> {
        let identify = |path: &Path| {
            fingerprint_weights(path)
                .with_context(|| format!("cannot read the model {}", path.display()))
        };
        let weights = identify(&path)?;
        let mut shown = -1.0;
        let (model, placement) = setup::load(&path, &options, |done| {
            if done >= shown + 0.01 {
                shown = done;
                (self.emit)(Event::Loading(done));
            }
            !self.inbox.signals.is_closed()
        })?;
        loop {
            match self.serve_context(&model, &placement, weights, &options)? {
                Some(Command::Load { path, options: next })
                    if identify(&path).is_ok_and(|next| next == weights)
                        && same_weights(&placement, &options, &next) =>
                {
                    options = next;
                }
                other => return Ok(other),
            }
        }
    }

    fn serve_context(
        &mut self,
        model: &Model,
        placement: &Placement,
        weights: u128,
        options: &EngineOptions,
    ) -> Result<Option<Command>> {
        let setup = ContextSetup::new(model, placement, options)?;
        tracing::info!(architecture = model.architecture(), ?setup, "loaded a model");
        let snapshots = self.snapshots.options().clone();
        let vision = Vision::new(model, &setup, options.projector.as_deref(), snapshots);
        let prompter = model.prompter(&vision, options.chat_template.as_deref())?;
        let adapters = load_adapters(model, options)?;
        let draft_path = options.draft_model.as_deref().filter(|_| options.speculate);
        let draft_weights =
            draft_path.map(|path| DraftWeights::load(path, model, options)).transpose()?;
        let draft_model = draft_weights.as_ref().map(DraftModel::new).transpose()?;
        let abort = &self.inbox.signals.abort;
        let mut cache =
            KvCache::new(model, weights, &adapters, &setup, &mut self.snapshots, abort)?;
        cache.scale_adapters(&Vec::from_iter(options.adapters.iter().map(|adapter| adapter.scale)));
        let mut info = setup::describe(model, placement, &setup, &prompter);
        (info.sees, info.adapters) = (vision.blindness().is_none(), options.adapters.clone());
        info.notices.extend(vision.blindness().filter(|_| options.projector.is_some()).cloned());
        (self.emit)(Event::Loaded(Arc::new(info)));
        let runtime = Runtime {
            model,
            vision: &vision,
            planner: Planner { prompter: &prompter, size: setup.window },
            setup: &setup,
            emit: &self.emit,
            observer: &self.observer,
        };
        Ok(Scheduler::new(runtime, cache, draft_model).run(&self.inbox))
    }
}

/// Each with its file's fingerprint.
fn load_adapters<'m>(model: &'m Model, options: &EngineOptions) -> Result<Vec<(Lora<'m>, u128)>> {
    let load = |Adapter { path, scale }: &Adapter| {
        ensure!(scale.is_finite(), "the scale of {} is {scale}; give a number", path.display());
        Ok((Lora::load(path, model)?, fingerprint_weights(path)?))
    };
    options.adapters.iter().map(load).collect()
}
