//! A llama.cpp context with a unified KV cache, behind calls that cannot abort the process.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use anyhow::{Result, anyhow, ensure};
use llama_cpp_2::DecodeError;
use llama_cpp_2::context::LlamaContext;
use llama_cpp_2::context::session::LlamaStateSeqFlags;
use llama_cpp_2::llama_batch::LlamaBatch;
use llama_cpp_2::token::LlamaToken;

use super::model::Model;
use super::setup::{Capacity, ContextSetup};
use super::{backend, kernels};
use crate::sampling::TokenId;

/// What `llama_decode` returns when the abort callback stopped it.
const ABORTED: i32 = 2;

/// Lets another thread abort a batch, which on a CPU can take seconds.
#[derive(Debug, Default)]
pub struct AbortFlag {
    /// Commands in the queue that should not wait for the batch.
    urgent: AtomicUsize,
    armed: AtomicBool,
}

impl AbortFlag {
    pub fn raise(&self) {
        self.urgent.fetch_add(1, Ordering::Relaxed);
    }

    /// Once for each `raise`.
    pub fn lower(&self) {
        self.urgent.fetch_sub(1, Ordering::Relaxed);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SequenceId(pub usize);

impl SequenceId {
    fn raw(self) -> i32 {
        self.0 as i32
    }
}

/// One sequence's share of a batch.
pub struct Span<'a> {
    pub sequence: SequenceId,
    pub position: usize,
    pub tokens: &'a [TokenId],
    /// How many of the last tokens get logits.
    pub outputs: usize,
}

#[derive(Clone, Copy)]
pub enum Extent {
    Whole,
    /// Only the part of the cache that cannot rewind.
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
    capacity: Capacity,
    /// llama.cpp points at these, so they are declared, and dropped, after the context.
    abort: Arc<AbortFlag>,
    _hook: Option<Arc<kernels::Hook>>,
}

impl<'m> Context<'m> {
    pub fn new(
        model: &'m Model,
        setup: &ContextSetup,
        capacity: Capacity,
        abort: Arc<AbortFlag>,
    ) -> Result<Self> {
        let mut params = setup.params(capacity);
        let raw = super::setup::raw_params(&mut params);
        raw.abort_callback = Some(should_abort);
        raw.abort_callback_data = Arc::as_ptr(&abort).cast_mut().cast();
        let _hook = kernels::install(raw, setup.kernels);
        let llama = backend::with_reason(|| model.llama.new_context(backend::init(), params)).map_err(|reason| {
            anyhow!(
                "cannot make room for {} tokens: {reason}; lower --ctx-size or check the cache settings",
                capacity.cells
            )
        })?;
        tracing::info!(capacity.cells, capacity.sequences, "made a KV cache");
        let batch = LlamaBatch::new(llama.n_batch() as usize, 1);
        let capacity = Capacity { cells: llama.n_ctx() as usize, ..capacity };
        Ok(Self { llama, batch, model, setup: setup.clone(), capacity, abort, _hook })
    }

    pub fn capacity(&self) -> Capacity {
        self.capacity
    }

    /// Replaces this with an empty context. After a failure it has next to no capacity.
    pub fn resize(&mut self, capacity: Capacity) -> Result<()> {
        // By way of a small one, so that two large caches are never in memory together.
        for capacity in [Capacity { cells: 1, sequences: 1 }, capacity] {
            *self = Self::new(self.model, &self.setup, capacity, self.abort.clone())?;
        }
        Ok(())
    }

    /// Returns false if the batch was `abortable` and was aborted.
    pub fn decode(&mut self, spans: &[Span], abortable: bool) -> Result<bool> {
        self.batch.clear();
        for span in spans {
            for (index, &token) in span.tokens.iter().enumerate() {
                let (token, position) = (LlamaToken(token as i32), (span.position + index) as i32);
                let has_logits = index + span.outputs >= span.tokens.len();
                self.batch.add(token, position, &[span.sequence.raw()], has_logits)?;
            }
        }
        self.abort.armed.store(abortable, Ordering::Relaxed);
        let finished = backend::with_reason(|| match self.llama.decode(&mut self.batch) {
            Err(DecodeError::Unknown(ABORTED)) => Ok(false),
            result => result.map(|()| true),
        });
        self.abort.armed.store(false, Ordering::Relaxed);
        finished.map_err(|reason| {
            anyhow!("the model failed to run: {reason}; try a smaller --ctx-size or --batch-size")
        })
    }

    /// The logits after the token at `index` of the last batch, which must have asked for them.
    pub fn logits(&self, index: usize) -> &[f32] {
        self.llama.get_logits_ith(index as i32)
    }

    /// Whether llama.cpp agreed to forget positions `from..to`. It always agrees to forget all.
    pub fn remove(&mut self, sequence: SequenceId, from: usize, to: Option<usize>) -> bool {
        let (from, to) = (Some(from as u32), to.map(|to| to as u32));
        self.llama.clear_kv_cache_seq(Some(sequence.0 as u32), from, to) == Ok(true)
    }

    /// Lets `copy`, which must be empty, use the cells of `original`. No data moves.
    pub fn share(&mut self, original: SequenceId, copy: SequenceId) -> bool {
        self.llama.kv_cache_seq_cp(original.raw(), copy.raw(), None, None).is_ok()
    }

    /// Moves the positions from `from` on back by `distance`. Only for `Model::can_shift`.
    pub fn shift_back(&mut self, sequence: SequenceId, from: usize, distance: usize) -> Result<()> {
        let (from, delta) = (Some(from as u32), -(distance as i32));
        Ok(self.llama.kv_cache_seq_add(sequence.raw(), from, None, delta)?)
    }

    /// The oldest position that every layer still holds.
    pub fn oldest_position(&self, sequence: SequenceId) -> Option<usize> {
        usize::try_from(self.llama.kv_cache_seq_pos_min(sequence.raw())).ok()
    }

    pub fn state_size(&self, sequence: SequenceId, extent: Extent) -> usize {
        self.llama.state_seq_get_size_ext(sequence.raw(), extent.flags())
    }

    pub fn save_state(&self, sequence: SequenceId, extent: Extent, out: &mut [u8]) -> Result<()> {
        ensure!(
            out.len() == self.state_size(sequence, extent),
            "the buffer does not match the model's state"
        );
        // SAFETY: `out` has the size that llama.cpp asked for.
        let written = unsafe {
            self.llama.state_seq_get_data_ext(out.as_mut_ptr(), sequence.raw(), extent.flags())
        };
        ensure!(written == out.len(), "llama.cpp could not save the model's state");
        Ok(())
    }

    /// `state` must come from `save_state` on the same model and cache settings. After a failure
    /// the sequence must be cleared.
    pub fn load_state(&mut self, sequence: SequenceId, extent: Extent, state: &[u8]) -> bool {
        // SAFETY: llama.cpp reads no more than the slice's length.
        unsafe { self.llama.state_seq_set_data_ext(state, sequence.raw(), extent.flags()) }
    }
}

unsafe extern "C" fn should_abort(flag: *mut c_void) -> bool {
    // SAFETY: the `Context` that owns the llama.cpp context keeps the flag alive.
    let flag = unsafe { &*flag.cast::<AbortFlag>() };
    flag.armed.load(Ordering::Relaxed) && flag.urgent.load(Ordering::Relaxed) > 0
}
