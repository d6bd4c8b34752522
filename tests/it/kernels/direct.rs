//! llama.cpp with or without the hook, and no engine around it.
//!
//! This file stands alone, so that the perplexity example can include it by path.
#![allow(unsafe_code, clippy::undocumented_unsafe_blocks)]

use std::ffi::CString;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use llama_cpp_sys_2 as sys;
use nkeep::engine::kernels::{self, Hook, Scope};

#[derive(Clone, Copy)]
pub struct Token {
    pub id: i32,
    pub position: usize,
    pub sequence: i32,
}

pub struct Direct {
    model: *mut sys::llama_model,
    context: *mut sys::llama_context,
    pub hook: Option<Arc<Hook>>,
}

impl Direct {
    /// Two sequences share its 512 cells. Without the kernels, it has llama.cpp's defaults.
    pub fn new(model: &Path, with_kernels: bool, threads: usize) -> Result<Self> {
        nkeep::engine::init();
        unsafe {
            let mut weights = sys::llama_model_default_params();
            (weights.use_extra_bufts, weights.n_gpu_layers) = (!with_kernels, 0);
            let loaded = sys::llama_model_load_from_file(
                CString::new(model.as_os_str().as_encoded_bytes())?.as_ptr(),
                weights,
            );
            ensure!(!loaded.is_null(), "cannot load {}", model.display());
            let mut params = sys::llama_context_default_params();
            (params.n_ctx, params.n_seq_max, params.kv_unified) = (512, 2, true);
            (params.n_threads, params.n_threads_batch) = (threads as i32, threads as i32);
            let scope = Scope { products: with_kernels, attention: with_kernels };
            let hook = kernels::install(&mut params, scope);
            let context = sys::llama_init_from_model(loaded, params);
            ensure!(!context.is_null(), "cannot make a context");
            Ok(Self { model: loaded, context, hook })
        }
    }

    pub fn tokenize(&self, text: &str) -> Vec<i32> {
        let mut ids = vec![0; text.len() + 2];
        let count = unsafe {
            let (vocabulary, room) = (sys::llama_model_get_vocab(self.model), ids.len() as i32);
            sys::llama_tokenize(
                vocabulary,
                text.as_ptr().cast(),
                text.len() as i32,
                ids.as_mut_ptr(),
                room,
                true,
                false,
            )
        };
        ids.truncate(count.max(0) as usize);
        ids
    }

    /// The logits after each token. A token at position 0 starts its sequence anew.
    pub fn decode(&mut self, tokens: &[Token]) -> Result<Vec<&[f32]>> {
        unsafe {
            let mut batch = sys::llama_batch_init(tokens.len() as i32, 0, 1);
            batch.n_tokens = tokens.len() as i32;
            for (at, token) in tokens.iter().enumerate() {
                if token.position == 0 {
                    sys::llama_memory_seq_rm(
                        sys::llama_get_memory(self.context),
                        token.sequence,
                        -1,
                        -1,
                    );
                }
                (*batch.token.add(at), *batch.pos.add(at)) = (token.id, token.position as i32);
                (*batch.n_seq_id.add(at), **batch.seq_id.add(at)) = (1, token.sequence);
                *batch.logits.add(at) = 1;
            }
            let status = sys::llama_decode(self.context, batch);
            sys::llama_batch_free(batch);
            ensure!(status == 0, "the model failed to run");
            let len = sys::llama_vocab_n_tokens(sys::llama_model_get_vocab(self.model)) as usize;
            let row =
                |at| std::slice::from_raw_parts(sys::llama_get_logits_ith(self.context, at), len);
            Ok((0..tokens.len() as i32).map(row).collect())
        }
    }
}

impl Drop for Direct {
    fn drop(&mut self) {
        unsafe {
            sys::llama_free(self.context);
            sys::llama_model_free(self.model);
        }
    }
}

/// `ids` from the start of a sequence.
pub fn in_sequence(sequence: i32, ids: &[i32]) -> Vec<Token> {
    ids.iter().enumerate().map(|(position, &id)| Token { id, position, sequence }).collect()
}
