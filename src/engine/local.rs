//! The engine that runs llama.cpp on a thread of this process.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::{Context as _, Result};

use super::inbox::{self, Inbox, Running};
use super::snapshots::Snapshots;
use super::worker::Worker;
use super::{
    Command, Engine, EngineOptions, Event, SnapshotOptions, TurnEvent, fingerprint, setup,
};
use crate::sampling::TokenId;

/// llama.cpp's tokenizers and grammars recurse on their input. Untouched stack costs nothing.
const STACK_BYTES: usize = 64 << 20;
const NO_MODEL: &str = "no model is loaded; choose one with -m or /model";

/// Sees the window and the model's logits before each draw.
pub type Observer = Box<dyn FnMut(&[TokenId], &[f32]) + Send>;

pub struct LocalEngine {
    running: Running,
}

impl LocalEngine {
    pub fn start(
        snapshots: SnapshotOptions,
        on_event: impl Fn(Event) + Send + Sync + 'static,
    ) -> Self {
        Self::observed(snapshots, on_event, Box::new(|_, _| {}))
    }

    pub fn observed(
        snapshots: SnapshotOptions,
        on_event: impl Fn(Event) + Send + Sync + 'static,
        observer: Observer,
    ) -> Self {
        let (outbox, inbox) = inbox::channel();
        let snapshots = Snapshots::new(snapshots);
        let host = Host { inbox, emit: Arc::new(on_event), snapshots, observer, watching: false };
        let thread = std::thread::Builder::new().name("engine".into()).stack_size(STACK_BYTES);
        let thread = thread.spawn(|| host.run()).expect("the system can start a thread");
        Self { running: Running::new(outbox, thread) }
    }
}

impl Engine for LocalEngine {
    fn send(&self, command: Command) {
        self.running.send(command);
    }
}

/// What outlives each model.
pub(super) struct Host {
    pub inbox: Inbox,
    pub emit: Arc<dyn Fn(Event) + Send + Sync>,
    pub snapshots: Snapshots,
    pub observer: Observer,
    /// Whether to send the next token's candidates.
    pub watching: bool,
}

impl Host {
    fn run(mut self) {
        (self.emit)(Event::Warm(self.snapshots.keys()));
        while let Ok(command) = self.inbox.wait(None) {
            match command {
                Command::Load { path, options } => {
                    if let Err(error) = self.serve(path, options) {
                        (self.emit)(Event::LoadFailed(format!("{error:#}")));
                    }
                }
                Command::Generate(turn) => {
                    (self.emit)(Event::Turn(turn.id, TurnEvent::Failed(NO_MODEL.into())))
                }
                Command::Prepare(_) => (self.emit)(Event::Prepared(Err(NO_MODEL.into()))),
                Command::Describe(_) => (self.emit)(Event::WindowText(Err(NO_MODEL.into()))),
                Command::Steer(_, crate::engine::Steer::Watch(on)) => self.watching = on,
                Command::Forget(key) => {
                    self.snapshots.forget(&key);
                    (self.emit)(Event::Warm(self.snapshots.keys()));
                }
                _ => {}
            }
        }
    }

    /// Serves one model until the engine is dropped or other weights are asked for.
    fn serve(&mut self, path: PathBuf, mut options: EngineOptions) -> Result<()> {
        let identify = |path: &PathBuf| {
            fingerprint::of_weights(path)
                .with_context(|| format!("cannot read the model {}", path.display()))
        };
        let weights = identify(&path)?;
        let (emit, closed) = (self.emit.clone(), self.inbox.closed.clone());
        let mut shown = -1.0;
        let (model, placement) = setup::load(&path, &options, move |done| {
            if done >= shown + 0.01 {
                shown = done;
                emit(Event::Loading(done));
            }
            !closed.load(Ordering::Relaxed)
        })?;
        loop {
            Worker::run(self, &model, &placement, weights, &options)?;
            match self.inbox.poll() {
                Some(Command::Load { path, options: next })
                    if identify(&path).is_ok_and(|next| next == weights)
                        && setup::same_weights(&placement, &options, &next) =>
                {
                    options = next;
                }
                Some(other) => break self.inbox.put_back(other),
                None => break,
            }
        }
        Ok(())
    }
}
