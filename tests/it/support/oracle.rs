//! A fresh evaluation of any tokens, to hold the engine's memory against.

use std::num::NonZeroU32;
use std::path::Path;
use std::sync::{Arc, Mutex};

use llama_cpp_2::context::params::LlamaContextParams;
use llama_cpp_2::llama_batch::LlamaBatch;
use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::model::params::LlamaModelParams;
use llama_cpp_2::token::LlamaToken;
use nkeep::engine::{self, Observation, Observer, TurnId};
use nkeep::sampling::TokenId;

/// Above what another batch split does to a logit of the fixtures, and below what one wrong token
/// does. GPUs add in half precision.
pub fn tolerance() -> f32 {
    if engine::init().supports_gpu_offload() { 0.08 } else { 0.02 }
}

/// The window and the logits at one draw.
#[derive(Clone, Debug)]
pub struct Draw {
    pub turn: TurnId,
    pub window_size: usize,
    pub window: Vec<TokenId>,
    pub logits: Vec<f32>,
}

/// Collects an engine's draws.
#[derive(Clone, Default)]
pub struct Draws(Arc<Mutex<Vec<Draw>>>);

impl Draws {
    pub fn observer(&self) -> Observer {
        let draws = self.0.clone();
        Box::new(move |Observation { turn, tokens, window_size, logits }| {
            let draw = Draw { turn, window_size, window: tokens.into(), logits: logits.into() };
            draws.lock().unwrap().push(draw)
        })
    }

    pub fn take(&self) -> Vec<Draw> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

pub struct Oracle(LlamaModel);

impl Oracle {
    pub fn new(path: &Path) -> Self {
        Self(
            LlamaModel::load_from_file(engine::init(), path, &LlamaModelParams::default()).unwrap(),
        )
    }

    /// The largest difference in any logit from a new context that is given the whole window.
    pub fn distance(&self, draw: &Draw) -> f32 {
        let length = draw.window.len();
        let mut params = LlamaContextParams::default()
            // A LongRoPE model chooses its rotation by this.
            .with_n_ctx(NonZeroU32::new(draw.window_size as u32))
            .with_n_batch(length.max(32) as u32)
            .with_n_threads(1)
            .with_n_threads_batch(1);
        if !engine::init().supports_gpu_offload() {
            params =
                params.with_flash_attention_policy(llama_cpp_sys_2::LLAMA_FLASH_ATTN_TYPE_DISABLED);
        }
        let mut context = self.0.new_context(engine::init(), params).unwrap();
        let tokens: Vec<_> = draw.window.iter().map(|&id| LlamaToken(id as i32)).collect();
        let mut batch = LlamaBatch::new(length, 1);
        batch.add_sequence(&tokens, 0, false).unwrap();
        context.decode(&mut batch).unwrap();
        let fresh = context.get_logits_ith(length as i32 - 1);
        fresh.iter().zip(&draw.logits).map(|(a, b)| (a - b).abs()).max_by(f32::total_cmp).unwrap()
    }

    #[track_caller]
    pub fn check(&self, draw: &Draw, what: &str) {
        let distance = self.distance(draw);
        assert!(
            distance < tolerance(),
            "{what}: a logit is off by {distance} after {} tokens",
            draw.window.len()
        );
    }
}
