//! The one model that the engine holds, and the states that it goes through.

use std::sync::Arc;

use crate::engine::ModelInfo;
use crate::models::{Progress, Resolved};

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
    /// Another model is in the engine, for the replies of other sessions.
    Queued {
        spec: &'a str,
    },
    Ready(&'a ModelInfo),
    /// There is no earlier model to go back to.
    Failed {
        reason: &'a str,
    },
}

/// All that a `Load` fixes. Sessions can write at the same time only if theirs are equal.
#[derive(Clone, Debug, PartialEq)]
pub(in crate::app) struct Target {
    pub model: Resolved,
    pub ctx_size: Option<usize>,
    pub template: Option<String>,
}

#[derive(Clone)]
pub(in crate::app) struct Loaded {
    pub target: Target,
    pub info: Arc<ModelInfo>,
}

pub(super) enum Slot {
    Absent,
    /// Only the answer to the last of the `unanswered` loads counts.
    Loading {
        target: Target,
        unanswered: usize,
        fraction: f32,
    },
    Ready(Loaded),
    /// There is no `target` if the file could not be fetched.
    Failed {
        reason: String,
        target: Option<Target>,
    },
}

impl Slot {
    pub fn state(&self) -> ModelState<'_> {
        match self {
            Self::Absent => ModelState::None,
            Self::Loading { target, fraction, .. } => {
                ModelState::Loading { spec: &target.model.spec, fraction: *fraction }
            }
            Self::Ready(loaded) => ModelState::Ready(&loaded.info),
            Self::Failed { reason, .. } => ModelState::Failed { reason },
        }
    }

    /// What is loaded or loading.
    pub fn target(&self) -> Option<&Target> {
        match self {
            Self::Loading { target, .. } | Self::Ready(Loaded { target, .. }) => Some(target),
            Self::Absent | Self::Failed { .. } => None,
        }
    }

    pub fn begin_loading(&mut self, target: Target) {
        let earlier = if let Self::Loading { unanswered, .. } = self { *unanswered } else { 0 };
        *self = Self::Loading { target, unanswered: earlier + 1, fraction: 0.0 };
    }

    /// Counts one answer to a `Load`, and returns the target if it was the last.
    pub fn count_answer(&mut self) -> Option<Target> {
        let Self::Loading { target, unanswered, .. } = self else { return None };
        *unanswered -= 1;
        (*unanswered == 0).then(|| target.clone())
    }
}
