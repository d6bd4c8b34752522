//! A fresh evaluation of any tokens, to hold the engine's memory against.

use std::num::NonZeroU32;
use std::path::Path;
use std::sync::{Arc, Mutex};

use llama_cpp_2::context::LlamaContext;
use llama_cpp_2::context::params::LlamaContextParams;
use llama_cpp_2::llama_batch::LlamaBatch;
use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::model::params::LlamaModelParams;
use llama_cpp_2::mtmd::{MtmdBitmap, MtmdContext, MtmdContextParams, MtmdInputText};
use llama_cpp_2::token::LlamaToken;
use nkeep::chat::Image;
use nkeep::engine::{self, Observation, Observer, TurnId};
use nkeep::sampling::TokenId;

/// Above what another batch split does to a logit of the fixtures, and below what one wrong token
/// does. GPUs and Arm processors add in half precision.
pub fn tolerance() -> f32 {
    if cfg!(target_arch = "aarch64") || engine::init().supports_gpu_offload() { 0.08 } else { 0.02 }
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

    fn context(&self, draw: &Draw) -> LlamaContext<'_> {
        let mut params = LlamaContextParams::default()
            // A LongRoPE model chooses its rotation by this.
            .with_n_ctx(NonZeroU32::new(draw.window_size as u32))
            .with_n_batch(draw.window.len().max(32) as u32)
            .with_n_threads(1)
            .with_n_threads_batch(1);
        if !engine::init().supports_gpu_offload() {
            params =
                params.with_flash_attention_policy(llama_cpp_sys_2::LLAMA_FLASH_ATTN_TYPE_DISABLED);
        }
        self.0.new_context(engine::init(), params).unwrap()
    }

    /// The largest difference in any logit from a new context that is given the whole window.
    pub fn distance(&self, draw: &Draw) -> f32 {
        distance(draw, &decode(&mut self.context(draw), &draw.window, 0))
    }

    /// The same under an adapter.
    pub fn distance_under(&mut self, draw: &Draw, adapter: &Path, scale: f32) -> f32 {
        let mut adapter = self.0.lora_adapter_init(adapter).unwrap();
        let mut context = self.context(draw);
        context.lora_adapter_set(&mut adapter, scale).unwrap();
        distance(draw, &decode(&mut context, &draw.window, 0))
    }

    /// The same for a window that holds the last of `images`, each as one piece, which mtmd's own
    /// helper evaluates.
    pub fn distance_with(&self, draw: &Draw, projector: &Path, images: &[Image]) -> f32 {
        let params = MtmdContextParams { n_threads: 1, ..MtmdContextParams::default() };
        let mut mtmd =
            MtmdContext::init_from_file(projector.to_str().unwrap(), &self.0, &params).unwrap();
        let is_cell = |&token: &TokenId| token >= self.0.n_vocab() as TokenId;
        let runs = Vec::from_iter(draw.window.chunk_by(|a, b| is_cell(a) == is_cell(b)));
        let mut images = images[images.len() - runs.len() / 2..].iter();
        let (mut context, mut position, mut text) = (self.context(draw), 0, runs[0]);
        for [cells, following] in runs[1..].as_chunks().0 {
            let pixels = nkeep::picture::decode(images.next().unwrap().bytes()).unwrap();
            let bitmap =
                MtmdBitmap::from_image_data(pixels.width(), pixels.height(), &pixels).unwrap();
            let marker = llama_cpp_2::mtmd::mtmd_default_marker().into();
            let input = MtmdInputText { text: marker, add_special: false, parse_special: false };
            let chunks = mtmd.tokenize(input, &[&bitmap]).unwrap();
            // The helper evaluates the markers around the image too.
            let [before, piece, after] = [0, 1, 2].map(|at| chunks.get(at).unwrap().n_tokens());
            assert_eq!(piece, cells.len(), "an image was cut");
            decode(&mut context, &text[..text.len() - before], position);
            position += (text.len() - before) as i32;
            position =
                chunks.eval_chunks(&mut mtmd, &mut context, position, 0, 512, false).unwrap();
            text = &following[after..];
        }
        let logits = decode(&mut context, text, position);
        distance(draw, &logits)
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

/// The logits after `tokens`, which start at `position`.
fn decode(context: &mut LlamaContext, tokens: &[TokenId], position: i32) -> Vec<f32> {
    let mut batch = LlamaBatch::new(tokens.len(), 1);
    for (index, &token) in tokens.iter().enumerate() {
        let is_last = index + 1 == tokens.len();
        batch.add(LlamaToken(token as i32), position + index as i32, &[0], is_last).unwrap();
    }
    context.decode(&mut batch).unwrap();
    context.get_logits_ith(tokens.len() as i32 - 1).into()
}

fn distance(draw: &Draw, fresh: &[f32]) -> f32 {
    fresh.iter().zip(&draw.logits).map(|(a, b)| (a - b).abs()).max_by(f32::total_cmp).unwrap()
}
