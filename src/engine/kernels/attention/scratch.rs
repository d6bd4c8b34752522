//! One thread's buffers, and its pass over the cells of one segment.
#![allow(unsafe_code)]

use std::f32::consts::LOG2_E;

use super::block::{Lookahead, Matrix};
use super::floats::Floats;
use super::job::{BLOCK, Job};
use super::plan::{Plan, Task};
use super::softmax::Sums;
use crate::engine::kernels::simd::Simd;

/// Minus infinity, in 16 bits.
const MASKED: u16 = 0xfc00;

/// The query and head of each of a task's rows. Those that share a KV head follow one another.
pub fn rows(job: &Job, task: &Task) -> impl Iterator<Item = (usize, usize)> {
    let group = job.group();
    task.kv_heads.clone().flat_map(move |kv_head| {
        let heads = kv_head * group..(kv_head + 1) * group;
        task.queries.clone().flat_map(move |query| heads.clone().map(move |head| (query, head)))
    })
}

#[derive(Default)]
pub struct ThreadScratch {
    /// For each row of the task.
    queries: Floats,
    sums: Floats,
    /// Those that the task's queries see in the segment.
    cells: Vec<usize>,
    /// For each query, across the block.
    biases: Floats,
    /// For each row of one KV head, across the block.
    scores: Floats,
    matrix: Matrix,
    /// Where the next block lies.
    upcoming: Vec<usize>,
}

impl ThreadScratch {
    #[inline(always)]
    pub fn start(&mut self, job: &Job, task: &Task) {
        let rows_each = task.queries.len() * job.group();
        let count = rows_each * task.kv_heads.len();
        self.queries.resize(count * job.queries.width);
        self.sums.resize(count * Sums::len(job.values.width));
        self.biases.resize(task.queries.len() * BLOCK);
        self.scores.resize(rows_each * BLOCK);
        let factor = job.scale * LOG2_E;
        for (row, (query, head)) in self.queries.chunks_mut(job.queries.width).zip(rows(job, task))
        {
            for (scaled, number) in row.iter_mut().zip(job.query(query, head)) {
                *scaled = number * factor;
            }
        }
    }

    /// Returns the [`Sums`] of each row of the task that was started, over one segment.
    #[inline(always)]
    pub fn attend<S: Simd>(
        &mut self,
        s: S,
        job: &Job,
        plan: &Plan,
        task: &Task,
        segment: usize,
    ) -> &[f32] {
        for sums in self.sums.chunks_mut(Sums::len(job.values.width)) {
            Sums(sums).clear();
        }
        plan.list_cells(task.queries.clone(), segment, &mut self.cells);
        for first in (0..self.cells.len()).step_by(BLOCK) {
            self.read_mask(s, job, plan, task, segment, first);
            self.locate(job, task, first + BLOCK);
            self.add_block(s, job, task, first);
        }
        &self.sums
    }

    #[inline(always)]
    fn read_mask<S: Simd>(
        &mut self,
        s: S,
        job: &Job,
        plan: &Plan,
        task: &Task,
        segment: usize,
        first: usize,
    ) {
        let cells = block_at(&self.cells, first);
        let (lowest, highest) = (cells[0], cells[cells.len() - 1]);
        for (query, biases) in task.queries.clone().zip(self.biases.as_chunks_mut::<BLOCK>().0) {
            let (mask, span) = (job.mask_of(query), plan.span(query, segment));
            let mut gathered = [MASKED; BLOCK];
            let is_inside = span.contains(&lowest) && span.contains(&highest);
            let halves = if is_inside && cells.len() == BLOCK && highest - lowest < BLOCK {
                &mask[lowest..][..BLOCK]
            } else {
                for (half, cell) in gathered.iter_mut().zip(cells) {
                    *half = if span.contains(cell) { mask[*cell] } else { MASKED };
                }
                &gathered
            };
            for at in (0..BLOCK).step_by(S::LANES) {
                // SAFETY: both blocks hold this register.
                unsafe {
                    s.store(biases.as_mut_ptr().add(at), s.load_halves(halves.as_ptr().add(at)))
                };
            }
        }
    }

    #[inline(always)]
    fn locate(&mut self, job: &Job, task: &Task, first: usize) {
        self.upcoming.clear();
        for cache in [&job.keys, &job.values] {
            let steps = (task.kv_heads.len() * cache.row_bytes).div_ceil(Lookahead::STEP);
            for &cell in block_at(&self.cells, first) {
                let start = cache.start::<u8>(cell, task.kv_heads.start).addr();
                self.upcoming.extend(
                    (0..steps).map(|step| start.wrapping_add(step.wrapping_mul(Lookahead::STEP))),
                );
            }
        }
    }

    #[inline(always)]
    fn add_block<S: Simd>(&mut self, s: S, job: &Job, task: &Task, first: usize) {
        let (cells, group) = (block_at(&self.cells, first), job.group());
        let (count, sums_len) = (task.queries.len() * group, Sums::len(job.values.width));
        let (matrix, scores) = (&mut self.matrix, &mut *self.scores);
        let lookahead = &mut Lookahead(&self.upcoming);
        let queries = self.queries.chunks(count * job.queries.width);
        let sums = self.sums.chunks_mut(count * sums_len);
        for ((kv_head, queries), sums) in task.kv_heads.clone().zip(queries).zip(sums) {
            matrix.fill_with_keys(s, &job.keys, cells, kv_head, lookahead);
            matrix.multiply::<S, false>(s, count, queries, scores, lookahead);
            let mut rows = sums.chunks_mut(sums_len).zip(scores.as_chunks_mut().0);
            for biases in self.biases.as_chunks().0 {
                for (sums, scores) in rows.by_ref().take(group) {
                    Sums(sums).weigh(s, scores, biases, job.softcap);
                }
            }
            matrix.fill_with_values(s, &job.values, cells, kv_head, lookahead);
            matrix.multiply::<S, true>(s, count, scores, sums, lookahead);
        }
    }
}

#[inline(always)]
fn block_at(cells: &[usize], first: usize) -> &[usize] {
    &cells[first.min(cells.len())..(first + BLOCK).min(cells.len())]
}
