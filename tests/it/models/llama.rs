//! Asks llama.cpp directly what a GGUF means.

use std::num::NonZeroU32;
use std::path::Path;

use llama_cpp_2::context::params::LlamaContextParams;
use llama_cpp_2::llama_batch::LlamaBatch;
use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::model::params::LlamaModelParams;
use llama_cpp_2::token::LlamaToken;

pub fn load(path: &Path) -> LlamaModel {
    let params = LlamaModelParams::default().with_n_gpu_layers(0);
    LlamaModel::load_from_file(nkeep::engine::init(), path, &params).unwrap()
}

pub fn tokenize(model: &LlamaModel, text: &str) -> Vec<i32> {
    model.vocab().tokenize(text.as_bytes(), true, true).iter().map(|token| token.0).collect()
}

/// The logits after each of the tokens.
pub fn logits(model: &LlamaModel, tokens: &[i32]) -> Vec<Vec<f32>> {
    let params = LlamaContextParams::default().with_n_ctx(NonZeroU32::new(256));
    let params = params.with_n_threads(1).with_n_threads_batch(1);
    let mut context = model.new_context(nkeep::engine::init(), params).unwrap();
    let tokens: Vec<_> = tokens.iter().copied().map(LlamaToken).collect();
    let mut batch = LlamaBatch::new(tokens.len(), 1);
    batch.add_sequence(&tokens, 0, true).unwrap();
    context.decode(&mut batch).unwrap();
    (0..).zip(&tokens).map(|(at, _)| context.get_logits_ith(at).to_vec()).collect()
}
