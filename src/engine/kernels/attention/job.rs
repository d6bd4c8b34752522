//! One `FLASH_ATTN_EXT` node.
#![allow(unsafe_code)]

use llama_cpp_sys_2 as sys;

use crate::engine::kernels::tensor::{Rows, Tensor, sources};

/// The cells of the KV cache that are multiplied at a time.
pub const BLOCK: usize = 64;
/// The widths of keys and values must be multiples of this.
pub const WIDTH_STEP: usize = 16;

/// For each query and head: `softmax(softcap(scale × query · keys) + mask) · values`.
pub struct Job {
    /// A matrix for each head, with a row for each token.
    pub queries: Rows,
    /// A matrix for each KV head, with a row for each cell. Each serves a run of the queries' heads.
    pub keys: Rows,
    pub values: Rows,
    /// A row for each query, across the cells.
    pub mask: Rows,
    /// The same for the nodes of one graph that have the same mask.
    pub mask_id: usize,
    /// For each head, a score that takes weight and has no value.
    pub sinks: Option<Rows>,
    /// A matrix for each query, with a row for each head.
    pub outputs: Rows,
    pub scale: f32,
    /// 0 if there is none.
    pub softcap: f32,
}

impl Job {
    /// `None` for what is left to ggml: other types, odd sizes, several streams, and ALiBi.
    ///
    /// # Safety
    /// The node must be part of a live graph.
    pub unsafe fn of(node: &Tensor, [scale, alibi, softcap]: [f32; 3]) -> Option<Self> {
        // SAFETY: the caller's promise.
        let [queries, keys, values, mask, sinks] = unsafe { sources(node) }?;
        let cache = |tensor: Option<&Tensor>| {
            Rows::of(tensor?).filter(|cache| {
                matches!(cache.kind, sys::GGML_TYPE_F16 | sys::GGML_TYPE_Q8_0)
                    && cache.width.is_multiple_of(WIDTH_STEP)
                    && cache.rows.is_multiple_of(BLOCK)
            })
        };
        let job = Self {
            queries: Rows::of(queries?)?.holding(sys::GGML_TYPE_F32)?,
            keys: cache(keys)?,
            values: cache(values)?,
            mask: Rows::of(mask?)?.holding(sys::GGML_TYPE_F16)?,
            mask_id: node.src[3].addr(),
            sinks: match sinks {
                Some(sinks) => Some(Rows::of(sinks)?.holding(sys::GGML_TYPE_F32)?),
                None => None,
            },
            outputs: Rows::of(node)?.holding(sys::GGML_TYPE_F32)?,
            scale,
            softcap,
        };
        let Self { keys, values, mask, .. } = &job;
        let is_plain = alibi == 0.0
            && (mask.width, mask.matrices) == (keys.rows, 1)
            && (values.rows, values.matrices) == (keys.rows, keys.matrices);
        is_plain.then_some(job)
    }

    /// The heads of the queries for each KV head.
    pub fn group(&self) -> usize {
        self.queries.matrices / self.keys.matrices
    }

    /// A query's 16-bit floats, to add to its scores.
    #[inline(always)]
    pub fn mask_of(&self, query: usize) -> &[u16] {
        // SAFETY: a job is only used while its node is computed, when the sources are only read.
        unsafe { self.mask.row(query, 0) }
    }

    /// The bytes of a cell's key for the first KV head.
    pub fn first_key(&self, cell: usize) -> &[u8] {
        // SAFETY: as for `mask_of`.
        unsafe { std::slice::from_raw_parts(self.keys.start(cell, 0), self.keys.row_bytes) }
    }

    pub fn query(&self, query: usize, head: usize) -> &[f32] {
        // SAFETY: as for `mask_of`.
        unsafe { self.queries.row(query, head) }
    }

    pub fn sink(&self, head: usize) -> Option<f32> {
        // SAFETY: as for `mask_of`.
        self.sinks.map(|sinks| unsafe { sinks.row::<f32>(0, 0)[head] })
    }
}
