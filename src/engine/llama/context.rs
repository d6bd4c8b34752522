//! A llama.cpp context with a unified KV cache, behind calls that cannot abort the process.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, AtomicUsize, Ordering};

use anyhow::{Result, anyhow, ensure};
use llama_cpp_2::context::session::LlamaStateSeqFlags;
use llama_cpp_sys_2 as sys;

use super::adapters::Lora;
use super::backend;
use super::model::Model;
use super::projector::Piece;
use super::setup::{Capacity, ContextSetup};
use crate::engine::kernels;
use crate::sampling::TokenId;

/// What `llama_decode` returns when the abort callback stopped it.
const ABORTED: i32 = 2;
/// As the end of a range of positions, the end of the sequence.
const END: i32 = -1;

/// What a batch gives way to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Abort {
    Never,
    /// A command that may make it useless.
    ForUrgent,
    /// Also a command that brings the user's own work.
    ForWork,
}

/// Lets another thread abort a batch, which on a CPU can take seconds.
#[derive(Debug, Default)]
pub struct AbortFlag {
    /// For each `Abort`, the commands in the queue that such a batch gives way to.
    waiting: [AtomicUsize; 3],
    /// The `Abort` of the batch in progress.
    armed: AtomicU8,
}

impl AbortFlag {
    /// For a command that aborts batches of this kind, and those that give way to more.
    pub fn raise(&self, kind: Abort) {
        for count in &self.waiting[kind as usize..] {
            count.fetch_add(1, Ordering::Relaxed);
        }
    }

    /// Once for each `raise`.
    pub fn lower(&self, kind: Abort) {
        for count in &self.waiting[kind as usize..] {
            count.fetch_sub(1, Ordering::Relaxed);
        }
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
    /// For cells of an image, that of their piece's start.
    pub position: usize,
    pub tokens: &'a [TokenId],
    /// How many of the last tokens get logits.
    pub outputs: usize,
    /// What the tokens stand for, if they are an image's cells. They then need a batch of their own.
    pub image: Option<ImageCells<'a>>,
}

#[derive(Clone, Copy)]
pub struct ImageCells<'a> {
    pub piece: &'a Piece,
    /// The embeddings of the whole piece.
    pub rows: &'a [f32],
    /// The piece's cells before these.
    pub skipped: usize,
}

#[derive(Clone, Copy)]
pub enum Extent {
    Whole,
    /// Only the part of the cache that cannot rewind.
    Checkpoint,
}

impl Extent {
    fn flags(self) -> sys::llama_state_seq_flags {
        match self {
            Self::Whole => 0,
            Self::Checkpoint => LlamaStateSeqFlags::PARTIAL_ONLY.bits(),
        }
    }
}

/// It calls llama.cpp directly, since the bindings' context cannot change its threads.
pub struct Context<'m> {
    llama: NonNull<sys::llama_context>,
    model: &'m Model,
    setup: ContextSetup,
    capacity: Capacity,
    /// llama.cpp points at these, so they are dropped after the context.
    abort: Arc<AbortFlag>,
    hook: Option<Arc<kernels::Hook>>,
    adapters: Vec<(&'m Lora<'m>, f32)>,
}

impl<'m> Context<'m> {
    pub fn new(
        model: &'m Model,
        setup: &ContextSetup,
        capacity: Capacity,
        abort: Arc<AbortFlag>,
    ) -> Result<Self> {
        #[cfg(unix)]
        super::lazy_pages::install();
        let mut params = setup.params(capacity);
        let raw = super::setup::raw_params(&mut params);
        raw.abort_callback = Some(should_abort);
        raw.abort_callback_data = Arc::as_ptr(&abort).cast_mut().cast();
        let hook = kernels::install(raw, setup.kernels);
        // SAFETY: the model outlives the context, and so does all that the parameters point at.
        let init = || unsafe { sys::llama_init_from_model(model.raw().cast_mut(), *raw) };
        let llama = backend::with_reason(|| NonNull::new(init()).ok_or("llama.cpp gave no reason"));
        let llama = llama.map_err(|reason| {
            let cells = capacity.cells;
            anyhow!("cannot make room for {cells} tokens: {reason}; check the cache settings, or lower --ctx-size or /ctx-size")
        })?;
        tracing::info!(capacity.cells, capacity.sequences, "made a KV cache");
        // SAFETY: a getter on a live context.
        let cells = unsafe { sys::llama_n_ctx(llama.as_ptr()) } as usize;
        let capacity = Capacity { cells, ..capacity };
        Ok(Self { llama, model, setup: setup.clone(), capacity, abort, hook, adapters: Vec::new() })
    }

    pub fn capacity(&self) -> Capacity {
        self.capacity
    }

    /// Replaces this with an empty context. After a failure it has next to no capacity.
    pub fn resize(&mut self, capacity: Capacity) -> Result<()> {
        // By way of a small one, so that two large caches are never in memory together.
        for capacity in [Capacity { cells: 1, sequences: 1 }, capacity] {
            let mut new = Self::new(self.model, &self.setup, capacity, self.abort.clone())?;
            new.set_adapters(self.adapters.clone());
            *self = new;
        }
        Ok(())
    }

    /// Each with its scale. What the cache holds was evaluated under the old ones.
    pub fn set_adapters(&mut self, adapters: Vec<(&'m Lora<'m>, f32)>) {
        let (mut raw, mut scales): (Vec<_>, Vec<_>) =
            adapters.iter().map(|&(adapter, scale)| (adapter.raw(), scale)).unzip();
        let llama = self.llama.as_ptr();
        // SAFETY: llama.cpp copies both lists, and the adapters outlive the context.
        unsafe {
            sys::llama_set_adapters_lora(llama, raw.as_mut_ptr(), raw.len(), scales.as_mut_ptr())
        };
        self.adapters = adapters;
    }

    /// Whether a token gets the same logits, bit for bit, in any batch and on any threads.
    pub fn is_batch_invariant(&self) -> bool {
        self.hook.as_ref().is_some_and(|hook| hook.covers_graph())
    }

    pub fn set_threads(&mut self, threads: usize) {
        // SAFETY: a setter on a live context.
        unsafe { sys::llama_set_n_threads(self.llama.as_ptr(), threads as i32, threads as i32) }
    }

    /// Returns false if the batch was aborted.
    pub fn decode(&mut self, spans: &[Span], abort: Abort) -> Result<bool> {
        let (mut tokens, mut positions, mut ids, mut outputs) = (vec![], vec![], vec![], vec![]);
        for span in spans {
            for (index, &token) in span.tokens.iter().enumerate() {
                tokens.push(token as i32);
                positions.push((span.position + index) as i32);
                ids.push(span.sequence.raw());
                outputs.push(i8::from(index + span.outputs >= span.tokens.len()));
            }
        }
        let mut id_counts = vec![1; ids.len()];
        let mut id_lists: Vec<_> = ids.iter_mut().map(std::ptr::from_mut).collect();
        let mut batch = sys::llama_batch {
            n_tokens: tokens.len() as i32,
            token: tokens.as_mut_ptr(),
            embd: std::ptr::null_mut(),
            pos: positions.as_mut_ptr(),
            n_seq_id: id_counts.as_mut_ptr(),
            seq_id: id_lists.as_mut_ptr(),
            logits: outputs.as_mut_ptr(),
        };
        let mut is_causal = true;
        if let [Span { image: Some(ImageCells { piece, rows, skipped }), position, .. }] = *spans {
            let (cells, width) = (skipped..skipped + tokens.len(), self.model.input_width());
            is_causal = piece.is_causal();
            ensure!(cells.len() <= self.setup.largest_batch, "an image is too large for one batch");
            batch.token = std::ptr::null_mut();
            batch.embd = rows[cells.start * width..cells.end * width].as_ptr().cast_mut();
            positions = piece.batch_positions(position, cells);
            batch.pos = positions.as_mut_ptr();
        }
        self.abort.armed.store(abort as u8, Ordering::Relaxed);
        // SAFETY: each array has an entry for each token, and outlives the call, which only reads.
        let decode = || unsafe {
            sys::llama_set_causal_attn(self.llama.as_ptr(), is_causal);
            sys::llama_decode(self.llama.as_ptr(), batch)
        };
        let finished = backend::with_reason(|| match decode() {
            0 => Ok(true),
            ABORTED => Ok(false),
            status => Err(format!("llama.cpp returned {status}")),
        });
        self.abort.armed.store(Abort::Never as u8, Ordering::Relaxed);
        finished.map_err(|reason| {
            anyhow!(
                "the model failed to run: {reason}; lower --batch-size, --ctx-size or /ctx-size"
            )
        })
    }

    /// The logits after the token at `index` of the last batch; none unless that asked for them.
    pub fn logits(&self, index: usize) -> &[f32] {
        // SAFETY: a row has one logit for each token, and stands until the next `&mut self` call.
        unsafe {
            let row = NonNull::new(sys::llama_get_logits_ith(self.llama.as_ptr(), index as i32));
            let size = self.model.vocabulary.size();
            row.map_or(&[], |row| std::slice::from_raw_parts(row.as_ptr(), size))
        }
    }

    fn memory(&self) -> sys::llama_memory_t {
        // SAFETY: a getter on a live context.
        unsafe { sys::llama_get_memory(self.llama.as_ptr()) }
    }

    /// Whether llama.cpp agreed to forget positions `from..to`. It always agrees to forget all.
    pub fn remove(&mut self, sequence: SequenceId, from: usize, to: Option<usize>) -> bool {
        let to = to.map_or(END, |to| to as i32);
        // SAFETY: the memory is live, and llama.cpp takes any range.
        unsafe { sys::llama_memory_seq_rm(self.memory(), sequence.raw(), from as i32, to) }
    }

    /// Lets `copy`, which must be empty, use the cells of `original`. No data moves.
    pub fn share(&mut self, original: SequenceId, copy: SequenceId) {
        // SAFETY: the memory is live, and both sequences lie in its one stream.
        unsafe { sys::llama_memory_seq_cp(self.memory(), original.raw(), copy.raw(), 0, END) }
    }

    /// Moves the positions from `from` on back by `distance`. Only for `Model::can_shift`.
    pub fn shift_back(&mut self, sequence: SequenceId, from: usize, distance: usize) {
        let (from, delta) = (from as i32, -(distance as i32));
        // SAFETY: the memory is live, and llama.cpp takes any range.
        unsafe { sys::llama_memory_seq_add(self.memory(), sequence.raw(), from, END, delta) }
    }

    /// The oldest position that every layer still holds.
    pub fn oldest_position(&self, sequence: SequenceId) -> Option<usize> {
        // SAFETY: a getter on the live memory.
        usize::try_from(unsafe { sys::llama_memory_seq_pos_min(self.memory(), sequence.raw()) })
            .ok()
    }

    pub fn state_size(&self, sequence: SequenceId, extent: Extent) -> usize {
        // SAFETY: a getter on a live context.
        unsafe {
            sys::llama_state_seq_get_size_ext(self.llama.as_ptr(), sequence.raw(), extent.flags())
        }
    }

    /// `out` must be `state_size` long.
    pub fn save_state(&self, sequence: SequenceId, extent: Extent, out: &mut [u8]) -> Result<()> {
        let (llama, id, flags) = (self.llama.as_ptr(), sequence.raw(), extent.flags());
        // SAFETY: llama.cpp writes no more than the slice's length.
        let written = unsafe {
            sys::llama_state_seq_get_data_ext(llama, out.as_mut_ptr(), out.len(), id, flags)
        };
        ensure!(written == out.len(), "llama.cpp could not save the model's state");
        Ok(())
    }

    /// `state` must come from `save_state` on the same model and cache settings. After a failure
    /// the sequence must be cleared.
    pub fn load_state(&mut self, sequence: SequenceId, extent: Extent, state: &[u8]) -> bool {
        let (llama, id, flags) = (self.llama.as_ptr(), sequence.raw(), extent.flags());
        // SAFETY: llama.cpp reads no more than the slice's length.
        unsafe {
            sys::llama_state_seq_set_data_ext(llama, state.as_ptr(), state.len(), id, flags) > 0
        }
    }
}

impl Drop for Context<'_> {
    fn drop(&mut self) {
        // SAFETY: it is live, and is not used again.
        unsafe { sys::llama_free(self.llama.as_ptr()) }
    }
}

unsafe extern "C" fn should_abort(flag: *mut c_void) -> bool {
    // SAFETY: the `Context` that owns the llama.cpp context keeps the flag alive.
    let flag = unsafe { &*flag.cast::<AbortFlag>() };
    flag.waiting[usize::from(flag.armed.load(Ordering::Relaxed))].load(Ordering::Relaxed) > 0
}
