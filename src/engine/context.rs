//! A llama.cpp context with one sequence, behind calls that cannot abort the process.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use anyhow::{Result, anyhow, ensure};
use llama_cpp_2::DecodeError;
use llama_cpp_2::context::LlamaContext;
use llama_cpp_2::context::params::LlamaContextParams;
use llama_cpp_2::context::session::LlamaStateSeqFlags;
use llama_cpp_2::llama_batch::LlamaBatch;
use llama_cpp_2::token::LlamaToken;
use llama_cpp_sys_2 as sys;

use super::backend;
use super::kernels::Hook;
use super::model::Model;
use super::setup::ContextSetup;
use crate::sampling::TokenId;

const SEQUENCE: i32 = 0;
/// What `llama_decode` returns when the abort callback stopped it.
const ABORTED: i32 = 2;

/// Lets another thread break off a batch, which on a CPU can take seconds.
#[derive(Debug, Default)]
pub struct Brake {
    /// Commands in the queue that should not wait for the batch.
    pub urgent: AtomicUsize,
    armed: AtomicBool,
}

#[derive(Clone, Copy)]
pub enum Extent {
    Whole,
    /// Only the part of the memory that cannot rewind.
    Checkpoint,
}

impl Extent {
    fn flags(self) -> LlamaStateSeqFlags {
        match self {
            Self::Whole => LlamaStateSeqFlags::empty(),
            Self::Checkpoint => LlamaStateSeqFlags::PARTIAL_ONLY,
        }
    }
}

pub struct Context<'m> {
    llama: LlamaContext<'m>,
    batch: LlamaBatch<'static>,
    model: &'m Model,
    setup: ContextSetup,
    /// llama.cpp points at these, so they are declared, and dropped, after the context.
    brake: Arc<Brake>,
    _attention: Option<Arc<Hook>>,
}

impl<'m> Context<'m> {
    /// With room for `capacity` tokens.
    pub fn new(
        model: &'m Model,
        setup: &ContextSetup,
        capacity: usize,
        brake: Arc<Brake>,
    ) -> Result<Self> {
        let mut params = setup.params(capacity);
        const { assert!(size_of::<LlamaContextParams>() == size_of::<sys::llama_context_params>()) };
        // SAFETY: the wrapper has no setter for callbacks. Its one field is this struct, and
        // has the wrapper's size, so it lies at offset 0.
        let raw =
            unsafe { &mut *std::ptr::from_mut(&mut params).cast::<sys::llama_context_params>() };
        raw.abort_callback = Some(should_abort);
        raw.abort_callback_data = Arc::as_ptr(&brake).cast_mut().cast();
        let _attention = super::kernels::install(raw, setup.kernels);
        let llama = backend::with_reason(|| model.llama.new_context(backend::init(), params)).map_err(|reason| {
            anyhow!(
                "cannot make room for {} tokens: {reason}; lower --ctx-size or check the cache settings",
                capacity
            )
        })?;
        let batch = LlamaBatch::new(llama.n_batch() as usize, 1);
        Ok(Self { llama, batch, model, setup: setup.clone(), brake, _attention })
    }

    pub fn has_room_for(&self, length: usize) -> bool {
        length.min(self.setup.window) <= self.capacity()
    }

    fn capacity(&self) -> usize {
        self.llama.n_ctx() as usize
    }

    /// Replaces this with an empty context that has room for `needed` tokens and for more to come.
    pub fn grow(&mut self, needed: usize) -> Result<()> {
        let capacity = (needed + needed / 8).max(2 * self.capacity()).min(self.setup.window);
        let with_capacity =
            |old: &Self, capacity| Self::new(old.model, &old.setup, capacity, old.brake.clone());
        if self.capacity() > 2 * self.setup.first_capacity {
            // By way of a small one, so that two large caches are never in memory together.
            *self = with_capacity(self, self.setup.first_capacity)?;
        }
        *self = with_capacity(self, capacity)?;
        Ok(())
    }

    /// Evaluates `tokens` from `position` on, with logits for the last `outputs` of them. Returns
    /// false if it was `interruptible` and the brake stopped it.
    pub fn decode(
        &mut self,
        tokens: &[TokenId],
        position: usize,
        outputs: usize,
        interruptible: bool,
    ) -> Result<bool> {
        self.batch.clear();
        for (index, &token) in tokens.iter().enumerate() {
            let wanted = index + outputs >= tokens.len();
            self.batch.add(
                LlamaToken(token as i32),
                (position + index) as i32,
                &[SEQUENCE],
                wanted,
            )?;
        }
        self.brake.armed.store(interruptible, Ordering::Relaxed);
        let finished = backend::with_reason(|| match self.llama.decode(&mut self.batch) {
            Err(DecodeError::Unknown(ABORTED)) => Ok(false),
            result => result.map(|()| true),
        });
        self.brake.armed.store(false, Ordering::Relaxed);
        finished.map_err(|reason| {
            anyhow!("the model failed to run: {reason}; try a smaller --ctx-size or --batch-size")
        })
    }

    /// The logits after the token at `index` of the last batch, which must have asked for them.
    pub fn logits(&self, index: usize) -> &[f32] {
        self.llama.get_logits_ith(index as i32)
    }

    pub fn clear(&mut self) {
        // Unlike clearing the cache, this does not write to all of its memory.
        if !self.remove(0, None) {
            self.llama.clear_kv_cache();
        }
    }

    /// Whether llama.cpp agreed to forget positions `from..to`.
    pub fn remove(&mut self, from: usize, to: Option<usize>) -> bool {
        let removed = self.llama.clear_kv_cache_seq(
            Some(SEQUENCE as u32),
            Some(from as u32),
            to.map(|to| to as u32),
        );
        removed == Ok(true)
    }

    /// Moves the positions from `from` on back by `distance`. Only for `Model::can_shift`.
    pub fn shift_back(&mut self, from: usize, distance: usize) -> Result<()> {
        Ok(self.llama.kv_cache_seq_add(SEQUENCE, Some(from as u32), None, -(distance as i32))?)
    }

    /// The oldest position that every layer still holds.
    pub fn oldest_position(&self) -> Option<usize> {
        usize::try_from(self.llama.kv_cache_seq_pos_min(SEQUENCE)).ok()
    }

    pub fn state_size(&self, extent: Extent) -> usize {
        self.llama.state_seq_get_size_ext(SEQUENCE, extent.flags())
    }

    pub fn save_state(&self, extent: Extent, out: &mut [u8]) -> Result<()> {
        ensure!(
            out.len() == self.state_size(extent),
            "the buffer does not match the model's state"
        );
        // SAFETY: `out` has the size that llama.cpp asked for.
        let written = unsafe {
            self.llama.state_seq_get_data_ext(out.as_mut_ptr(), SEQUENCE, extent.flags())
        };
        ensure!(written == out.len(), "llama.cpp could not save the model's state");
        Ok(())
    }

    /// `state` must come from `save_state` on the same model and cache settings. After a failure
    /// the memory must be cleared.
    pub fn load_state(&mut self, extent: Extent, state: &[u8]) -> bool {
        // SAFETY: llama.cpp reads no more than the slice's length.
        unsafe { self.llama.state_seq_set_data_ext(state, SEQUENCE, extent.flags()) }
    }
}

unsafe extern "C" fn should_abort(brake: *mut c_void) -> bool {
    // SAFETY: the `Context` that owns the llama.cpp context keeps the brake alive.
    let brake = unsafe { &*brake.cast::<Brake>() };
    brake.armed.load(Ordering::Relaxed) && brake.urgent.load(Ordering::Relaxed) > 0
}
