//! One attention operation, as plain slices.

use std::sync::atomic::AtomicU32;

use super::block::{Floats, Halves};

/// A row for each token and head. Lengths and strides count `T`s.
#[derive(Clone, Copy)]
pub struct Grid<'a, T> {
    pub data: &'a [T],
    pub width: usize,
    pub tokens: usize,
    pub heads: usize,
    pub token_stride: usize,
    pub head_stride: usize,
}

impl<'a, T> Grid<'a, T> {
    #[inline(always)]
    pub fn row(&self, token: usize, head: usize) -> &'a [T] {
        &self.data[token * self.token_stride + head * self.head_stride..][..self.width]
    }
}

/// For each query and head: `softmax(cap(scale × query · keys) + mask) · values`.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub queries: Grid<'a, Floats>,
    /// Whole blocks. Each head serves a run of the queries' heads.
    pub keys: Grid<'a, Halves>,
    pub values: Grid<'a, Halves>,
    /// A row for each query, across the keys.
    pub mask: Grid<'a, Halves>,
    pub scale: f32,
    /// Where scores level off, or 0 if they do not.
    pub cap: f32,
    /// For each head, a score that takes weight and has no value. It may be empty.
    pub sinks: &'a [f32],
    /// The bits of the results, by query and then head. Each thread writes its own share.
    pub output: &'a [AtomicU32],
}
