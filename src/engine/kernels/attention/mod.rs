//! Flash attention over the cells that the mask leaves visible.
//!
//! llama.cpp's own takes one query head and one cell at a time unless the batch is large, which
//! deep in a window costs more than the rest of the model. Here the heads and queries that share
//! cells are multiplied with them together, and other sequences' cells are never read.
#![allow(unsafe_code)]
// Indices say more than zipped iterators in the arithmetic of these kernels.
#![allow(clippy::needless_range_loop)]

mod cells;
mod few;
mod floats;
mod job;
mod mask;
mod matrix;
mod plan;
mod scratch;
mod softmax;
#[cfg(test)]
mod tests;

use std::ops::Range;

use self::floats::Floats;
pub use self::job::{Job, WIDTH_STEP};
use self::mask::Masks;
use self::plan::{Plan, Task};
use self::scratch::{ThreadScratch, rows};
use self::softmax::Sums;
use super::simd::{InstructionSet, Simd};
use super::team::{Padded, Shared, SharedArray, Thread};

#[derive(Default)]
pub struct Attention {
    masks: Shared<Masks>,
    plan: Shared<Plan>,
    /// For each thread, with room for the merged sums of a task's rows.
    scratch: SharedArray<Padded<(ThreadScratch, Floats)>>,
    /// If the plan is split, the sums for each segment, query and head.
    partial_sums: SharedArray<f32>,
}

impl Attention {
    /// Must be called between one computation of a graph and the next.
    ///
    /// # Safety
    /// No job may be running.
    pub unsafe fn forget_masks(&self) {
        // SAFETY: the caller's promise.
        unsafe { self.masks.write() }.forget();
    }

    /// # Safety
    /// The job's sources must have been computed. All of the team's threads must call this, and
    /// return before the next job starts.
    pub unsafe fn run(&self, instruction_set: InstructionSet, job: &Job, thread: Thread) {
        // SAFETY: the caller's promise.
        unsafe {
            match instruction_set {
                InstructionSet::Avx512Vnni(s) => self.compute(s, job, thread),
                InstructionSet::AvxVnni(s) => self.compute(s.without_vnni(), job, thread),
                InstructionSet::Avx2(s) => self.compute(s, job, thread),
            }
        }
    }

    unsafe fn compute<S: Simd>(&self, s: S, job: &Job, thread: Thread) {
        // SAFETY: one thread prepares before the first barrier. After it the masks and the plan are only read,
        // each thread has its own scratch, and each task its own rows of the partial sums and of
        // the outputs. The partial sums are read after the second barrier.
        unsafe {
            if thread.index == 0 {
                self.prepare(s, job, thread.threads);
            }
            thread.barrier();
            let plan = self.plan.read();
            let (scratch, totals) = &mut self.scratch.write(thread.index..thread.index + 1)[0].0;
            thread.run_tasks(plan.tasks().len(), |task, _| {
                s.enter(
                    #[inline(always)]
                    || self.run_task(s, job, &plan.tasks()[task], scratch, totals),
                )
            });
            if plan.is_split() {
                thread.barrier();
                s.enter(
                    #[inline(always)]
                    || self.merge_partial_sums(job, thread, totals),
                );
            }
        }
    }

    unsafe fn prepare<S: Simd>(&self, s: S, job: &Job, threads: usize) {
        // SAFETY: the other threads wait at the barrier.
        unsafe {
            let (masks, plan) = (self.masks.write(), self.plan.write());
            s.enter(
                #[inline(always)]
                || masks.select(s, job),
            );
            plan.fill(job, masks.current(), threads);
            self.scratch.reserve(threads);
            if plan.is_split() {
                let segments = masks.current().segment_count(0..job.queries.rows);
                self.partial_sums.reserve(place(job, segments, 0, 0).start);
            }
        }
    }

    #[inline(always)]
    unsafe fn run_task<S: Simd>(
        &self,
        s: S,
        job: &Job,
        task: &Task,
        scratch: &mut ThreadScratch,
        totals: &mut Floats,
    ) {
        // SAFETY: see `compute`.
        let (mask, plan) = unsafe { (self.masks.read().current(), self.plan.read()) };
        let len = Sums::len(job.values.width);
        scratch.start(job, task);
        totals.resize(task.queries.len() * task.kv_heads.len() * job.group() * len);
        for total in totals.chunks_mut(len) {
            Sums(total).clear();
        }
        for segment in task.segments.clone() {
            let sums = scratch.attend(s, job, mask, task, segment);
            for (total, sums) in totals.chunks_mut(len).zip(sums.chunks(len)) {
                Sums(total).merge(sums);
            }
        }
        for (total, (query, head)) in totals.chunks_mut(len).zip(rows(job, task)) {
            // SAFETY: see `compute`.
            unsafe {
                if plan.is_split() {
                    let place = place(job, task.segments.start, query, head);
                    self.partial_sums.write(place).copy_from_slice(total);
                } else {
                    finish(job, Sums(total), query, head);
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn merge_partial_sums(&self, job: &Job, thread: Thread, total: &mut Floats) {
        let heads = job.queries.matrices;
        total.resize(Sums::len(job.values.width));
        for row in thread.share(job.queries.rows * heads) {
            let (query, head, mut total) = (row / heads, row % heads, Sums(total));
            total.clear();
            // SAFETY: see `compute`.
            unsafe {
                for segment in 0..self.masks.read().current().segment_count(query..query + 1) {
                    total.merge(self.partial_sums.read(place(job, segment, query, head)));
                }
                finish(job, total, query, head);
            }
        }
    }
}

/// Where a row's sums for one segment lie in the partial sums.
fn place(job: &Job, segment: usize, query: usize, head: usize) -> Range<usize> {
    let row = (segment * job.queries.rows + query) * job.queries.matrices + head;
    let len = Sums::len(job.values.width);
    row * len..(row + 1) * len
}

/// # Safety
/// No other thread may write this row of the outputs.
#[inline(always)]
unsafe fn finish(job: &Job, mut total: Sums, query: usize, head: usize) {
    // SAFETY: the caller's promise.
    let output = unsafe {
        std::slice::from_raw_parts_mut(job.outputs.start(head, query), job.outputs.width)
    };
    total.finish(job.sink(head), output);
}
