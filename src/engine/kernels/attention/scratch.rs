//! One thread's buffers, and its pass over the cells of one segment.
#![allow(unsafe_code)]

use std::f32::consts::LOG2_E;
use std::ops::Range;

use super::cells::{Cells, Lookahead};
use super::few;
use super::floats::Floats;
use super::job::{BLOCK, Job};
use super::mask::{MASKED, SortedMask};
use super::matrix::Matrix;
use super::plan::Task;
use super::softmax::Sums;
use crate::engine::kernels::simd::Simd;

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
    ranks: Vec<usize>,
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
        mask: &SortedMask,
        task: &Task,
        segment: usize,
    ) -> &[f32] {
        for sums in self.sums.chunks_mut(Sums::len(job.values.width)) {
            Sums(sums).clear();
        }
        mask.list_ranks(task.queries.clone(), segment, &mut self.ranks);
        self.cells.clear();
        self.cells.extend(self.ranks.iter().map(|&rank| mask.cell(rank)));
        let step = if is_few(job, task) { few::BLOCK_LEN } else { BLOCK };
        let len = self.cells.len();
        let block = |first: usize| first.min(len)..(first + step).min(len);
        for first in (0..len).step_by(step) {
            self.read_mask(s, mask, task, segment, block(first));
            self.locate(job, task, block(first + step));
            self.add_block(s, job, task, block(first));
        }
        &self.sums
    }

    #[inline(always)]
    fn read_mask<S: Simd>(
        &mut self,
        s: S,
        mask: &SortedMask,
        task: &Task,
        segment: usize,
        block: Range<usize>,
    ) {
        let ranks = &self.ranks[block];
        let (lowest, highest) = (ranks[0], ranks[ranks.len() - 1]);
        for (query, biases) in task.queries.clone().zip(self.biases.as_chunks_mut::<BLOCK>().0) {
            let (all, span) = (mask.biases(query), mask.span(query, segment));
            let mut gathered = [MASKED; BLOCK];
            let below = |edge| ranks.partition_point(|&rank| rank < edge);
            let is_inside = span.contains(&lowest) && span.contains(&highest);
            let inside =
                if is_inside { 0..ranks.len() } else { below(span.start)..below(span.end) };
            let halves = if inside.len() == BLOCK && highest - lowest < BLOCK {
                &all[lowest..][..BLOCK]
            } else {
                for (half, &rank) in gathered[inside.clone()].iter_mut().zip(&ranks[inside]) {
                    *half = all[rank];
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

    /// The cells of a run take turns, since memory serves several places at once faster than one.
    #[inline(always)]
    fn locate(&mut self, job: &Job, task: &Task, block: Range<usize>) {
        self.upcoming.clear();
        for cache in [&job.keys, &job.values] {
            let bytes = task.kv_heads.len() * cache.row_bytes;
            for cells in self.cells[block.clone()].chunks(few::BLOCK_LEN) {
                let mut starts = [0; few::BLOCK_LEN];
                for (start, &cell) in starts.iter_mut().zip(cells) {
                    *start = cache.start::<u8>(cell, task.kv_heads.start).addr();
                }
                for offset in (0..bytes).step_by(Lookahead::BYTES) {
                    let starts = starts[..cells.len()].iter();
                    self.upcoming.extend(starts.map(|start| start.wrapping_add(offset)));
                }
            }
        }
    }

    #[inline(always)]
    fn add_block<S: Simd>(&mut self, s: S, job: &Job, task: &Task, block: Range<usize>) {
        let (cells, group) = (&self.cells[block], job.group());
        let (count, sums_len) = (task.queries.len() * group, Sums::len(job.values.width));
        let (mut keys, mut values) = (Cells::new(&job.keys, cells), Cells::new(&job.values, cells));
        let is_few = is_few(job, task);
        let (matrix, scores) = (&mut self.matrix, &mut *self.scores);
        let lookahead = &mut Lookahead::new(&self.upcoming, count);
        let queries = self.queries.chunks(count * job.queries.width);
        let sums = self.sums.chunks_mut(count * sums_len);
        for ((kv_head, queries), sums) in task.kv_heads.clone().zip(queries).zip(sums) {
            keys.select_head(kv_head);
            values.select_head(kv_head);
            if is_few {
                few::multiply::<S, false>(s, &keys, count, queries, scores, lookahead);
            } else {
                matrix.fill::<S, false>(s, &keys, lookahead);
                matrix.multiply::<S, false>(s, count, queries, scores, lookahead);
            }
            let mut rows = sums.chunks_mut(sums_len).zip(scores.as_chunks_mut().0);
            for biases in self.biases.as_chunks().0 {
                for (sums, scores) in rows.by_ref().take(group) {
                    match is_few {
                        true => Sums(sums).weigh::<S, { few::BLOCK_LEN }>(
                            s,
                            scores,
                            biases,
                            job.softcap,
                        ),
                        false => Sums(sums).weigh::<S, BLOCK>(s, scores, biases, job.softcap),
                    }
                }
            }
            if is_few {
                few::multiply::<S, true>(s, &values, count, scores, sums, lookahead);
            } else {
                matrix.fill::<S, true>(s, &values, lookahead);
                matrix.multiply::<S, true>(s, count, scores, sums, lookahead);
            }
        }
    }
}

fn is_few(job: &Job, task: &Task) -> bool {
    few::suits(task.queries.len() * job.group(), job.values.width)
}
