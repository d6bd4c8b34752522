//! Shares a job among llama.cpp's threads.
//!
//! Each thread takes every n-th block of the cache, so the cache is read once and the work is even
//! whatever the number of heads. Their sums are then merged in a fixed order, so results repeat.

use std::f32::consts::LOG2_E;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{PoisonError, RwLock};

use super::block::{self, BLOCK, Floats, LANES, Panels, ROWS, Scores, Softmax};
use super::job::Job;
use crate::sampling::exp2;

/// The queries in one pass over the cache. It bounds each thread's sums.
const TILE: usize = 32;
const SPINS_BEFORE_YIELDING: usize = 2000;

pub struct Team {
    shares: Vec<RwLock<Share>>,
    /// The threads that wait for the others.
    arrivals: AtomicUsize,
    meetings: AtomicUsize,
}

impl Team {
    pub fn new(most_threads: usize) -> Self {
        let shares = (0..most_threads).map(|_| RwLock::default()).collect();
        Self { shares, arrivals: AtomicUsize::new(0), meetings: AtomicUsize::new(0) }
    }

    /// Each of `threads` threads must call this at once, and all must return before the next job.
    #[target_feature(enable = "avx2,fma,f16c")]
    pub fn work(&self, job: &Job, thread: usize, threads: usize) {
        for first in (0..job.queries.tokens).step_by(TILE) {
            let tile = first..job.queries.tokens.min(first + TILE);
            if first > 0 {
                self.meet(threads);
            }
            let mut share = self.shares[thread].write().unwrap_or_else(PoisonError::into_inner);
            share.attend(job, tile.clone(), thread, threads);
            drop(share);
            self.meet(threads);
            self.merge(job, tile, thread, threads);
        }
    }

    /// Waits for the other threads. They come within microseconds, too soon to sleep for.
    fn meet(&self, threads: usize) {
        let meeting = self.meetings.load(Ordering::Acquire);
        if self.arrivals.fetch_add(1, Ordering::AcqRel) + 1 == threads {
            self.arrivals.store(0, Ordering::Relaxed);
            self.meetings.fetch_add(1, Ordering::Release);
        }
        for spins in (0..).take_while(|_| self.meetings.load(Ordering::Acquire) == meeting) {
            if spins < SPINS_BEFORE_YIELDING {
                std::hint::spin_loop()
            } else {
                std::thread::yield_now()
            }
        }
    }

    #[target_feature(enable = "avx2,fma,f16c")]
    fn merge(&self, job: &Job, tile: Range<usize>, thread: usize, threads: usize) {
        let shares = self.shares[..threads].iter();
        let shares: Vec<_> =
            shares.map(|share| share.read().unwrap_or_else(PoisonError::into_inner)).collect();
        let (rows, width) = (tile.len() * job.queries.heads, job.values.width);
        let mut total = vec![0.0; width * LANES];
        for row in rows * thread / threads..rows * (thread + 1) / threads {
            let (query, head) = place(job, &tile, row);
            let sink = job.sinks.get(head).map_or(f32::NEG_INFINITY, |sink| sink * LOG2_E);
            let top = shares.iter().map(|share| share.softmax[row].top).fold(sink, f32::max);
            let mut weight = exp2(sink - top);
            total.fill(0.0);
            for share in &shares {
                let shrink = exp2(share.softmax[row].top - top);
                weight += shrink * share.softmax[row].sum.iter().sum::<f32>();
                let sums = share.sums[row * width..][..width].as_flattened();
                total.iter_mut().zip(sums).for_each(|(total, sum)| *total += shrink * sum);
            }
            let output = &job.output[(query * job.queries.heads + head) * total.len()..];
            for (output, total) in output.iter().zip(&total) {
                output.store((total * weight.recip()).to_bits(), Ordering::Relaxed);
            }
        }
    }
}

/// The query and head of a row. The rows that share a head of the cache follow one another.
fn place(job: &Job, tile: &Range<usize>, row: usize) -> (usize, usize) {
    let group = job.queries.heads / job.keys.heads;
    let (run, member) = (row / group, row % group);
    (tile.start + run % tile.len(), run / tile.len() * group + member)
}

/// One thread's part, with an entry or a row for each query and head of the tile.
#[derive(Default)]
// Neighbours' locks must not share a cache line.
#[repr(align(128))]
struct Share {
    queries: Vec<Floats>,
    softmax: Vec<Softmax>,
    sums: Vec<Floats>,
    /// For each query of the tile, across the present block.
    masks: Vec<Scores>,
    /// Which of them each row has.
    mask_of: Vec<usize>,
    /// Those of the present block and head.
    keys: Panels,
    values: Panels,
}

impl Share {
    #[target_feature(enable = "avx2,fma,f16c")]
    fn attend(&mut self, job: &Job, tile: Range<usize>, thread: usize, threads: usize) {
        self.reset(job, &tile);
        let rows_each = self.softmax.len() / job.keys.heads;
        for first in (thread * BLOCK..job.keys.tokens).step_by(threads * BLOCK) {
            let mut is_visible = false;
            for (query, mask) in tile.clone().zip(&mut self.masks) {
                let halves = &job.mask.row(query, 0)[first / LANES..];
                is_visible |= block::read_mask(halves, mask);
            }
            for head in (0..job.keys.heads).filter(|_| is_visible) {
                self.keys.fill_transposed(&job.keys, first, head);
                self.values.fill(&job.values, first, head);
                self.keys.look_ahead(&job.keys, first + threads * BLOCK, head);
                self.values.look_ahead(&job.values, first + threads * BLOCK, head);
                let end = (head + 1) * rows_each;
                for row in (head * rows_each..end).step_by(ROWS) {
                    match end - row {
                        1 => self.add_block::<1>(job, row),
                        2 => self.add_block::<2>(job, row),
                        3 => self.add_block::<3>(job, row),
                        4 => self.add_block::<4>(job, row),
                        5 => self.add_block::<5>(job, row),
                        _ => self.add_block::<ROWS>(job, row),
                    }
                }
            }
        }
    }

    #[target_feature(enable = "avx2,fma,f16c")]
    fn reset(&mut self, job: &Job, tile: &Range<usize>) {
        let rows = tile.len() * job.queries.heads;
        self.queries.clear();
        self.mask_of.clear();
        for (query, head) in (0..rows).map(|row| place(job, tile, row)) {
            self.queries.extend_from_slice(job.queries.row(query, head));
            self.mask_of.push(query - tile.start);
        }
        for value in self.queries.as_flattened_mut() {
            *value *= job.scale * LOG2_E;
        }
        self.softmax.clear();
        self.softmax.resize(rows, Softmax::EMPTY);
        self.sums.clear();
        self.sums.resize(rows * job.values.width, Floats::default());
        self.masks.resize(tile.len(), Scores::default());
    }

    #[target_feature(enable = "avx2,fma,f16c")]
    fn add_block<const R: usize>(&mut self, job: &Job, first: usize) {
        let mut scores = [Scores::default(); R];
        let queries = &self.queries[first * job.queries.width..];
        self.keys.multiply::<R>(queries, scores.as_flattened_mut());
        if job.cap != 0.0 {
            let scores = scores.as_flattened_mut().as_flattened_mut();
            scores.iter_mut().for_each(|score| *score = level_off(*score, job.cap));
        }
        let width = job.values.width;
        for (row, scores) in (first..).zip(&mut scores) {
            let sums = &mut self.sums[row * width..][..width];
            self.softmax[row].take(scores, &self.masks[self.mask_of[row]], sums);
        }
        self.values.multiply::<R>(scores.as_flattened(), &mut self.sums[first * width..]);
    }
}

/// `cap × tanh(score / cap)`, for a score in bits.
#[inline(always)]
fn level_off(score: f32, cap: f32) -> f32 {
    let falling = exp2(score.abs() * (-2.0 / cap));
    (cap * LOG2_E * (1.0 - falling) / (1.0 + falling)).copysign(score)
}
