//! What every job reads: the loaded model, its settings, and where events go.

use anyhow::Result;

use crate::chat::{Conversation, Planner, Window};
use crate::engine::cache::Goal;
use crate::engine::cells;
use crate::engine::llama::model::{MemoryKind, Model};
use crate::engine::llama::setup::ContextSetup;
use crate::engine::protocol::TurnId;
use crate::engine::thread::Emit;
use crate::engine::vision::Vision;
use crate::sampling::TokenId;

/// What a token is drawn from.
pub struct Observation<'a> {
    pub turn: TurnId,
    pub tokens: &'a [TokenId],
    /// The most tokens that the window holds.
    pub window_size: usize,
    pub logits: &'a [f32],
}

/// Called before each draw, so that tests can check it.
pub type Observer = Box<dyn Fn(Observation) + Send>;

#[derive(Clone, Copy)]
pub struct Runtime<'a> {
    pub model: &'a Model,
    pub vision: &'a Vision<'a>,
    pub planner: Planner<'a>,
    pub setup: &'a ContextSetup,
    pub emit: &'a Emit,
    pub observer: &'a Observer,
}

impl<'a> Runtime<'a> {
    /// To hold these tokens, or as many as cut no image in two.
    pub fn goal(&self, tokens: &'a [TokenId]) -> Goal<'a> {
        let embeddings = Some(self.vision.embeddings());
        Goal { tokens: cells::whole(tokens), embeddings, ..Goal::default() }
    }

    /// Where the KV cache should be able to come back to; nowhere if it can go back anywhere.
    pub fn checkpoints(&self, conversation: &Conversation, window: &Window) -> Result<Vec<usize>> {
        Ok(match self.model.memory_kind() {
            MemoryKind::Plain => Vec::new(),
            _ => self.planner.branch_points(conversation, window)?,
        })
    }
}
