//! Reads the mask, and cuts the attention into tasks.
//!
//! The cells that a query sees are cut into segments by counting them, so the cuts depend on that
//! query alone. How queries, heads and segments are dealt into tasks does not change any sum.
#![allow(unsafe_code)]

use std::ops::Range;

use super::job::{BLOCK, Job};
use crate::engine::kernels::simd::Simd;

const MAX_SEGMENTS: usize = 16;
const SHORTEST_SEGMENT: usize = 512;
/// The most pairs of a query and a head in one task, unless one KV head has more.
const MAX_ROWS: usize = 128;
/// With more queries than this there are tasks enough without one for each segment.
const FEW_QUERIES: usize = 16;
const TASKS_PER_THREAD: usize = 4;

pub struct Task {
    /// Neighbours that see mostly the same cells.
    pub queries: Range<usize>,
    pub kv_heads: Range<usize>,
    pub segments: Range<usize>,
}

#[derive(Clone, Copy)]
struct Segments {
    /// The cell where each starts. The rest are the end of the cache.
    edges: [usize; MAX_SEGMENTS + 1],
    count: usize,
}

#[derive(Default)]
pub struct Plan {
    /// For each query, a bit for each cell.
    visible: Vec<u64>,
    words: usize,
    segments: Vec<Segments>,
    tiles: Vec<Range<usize>>,
    tasks: Vec<Task>,
    is_split: bool,
}

impl Plan {
    #[inline(always)]
    pub fn fill<S: Simd>(&mut self, s: S, job: &Job, threads: usize) {
        self.words = job.keys.rows / BLOCK;
        self.visible.clear();
        self.segments.clear();
        for query in 0..job.queries.rows {
            for halves in job.mask_of(query).as_chunks::<BLOCK>().0 {
                let mut word = 0;
                for part in 0..BLOCK / S::LANES {
                    // SAFETY: the block holds this register.
                    let biases = unsafe { s.load_halves(halves.as_ptr().add(part * S::LANES)) };
                    word |= s.greater(biases, s.splat(f32::NEG_INFINITY)) << (part * S::LANES);
                }
                self.visible.push(word);
            }
            self.segments.push(cut_segments(self.visible_to(query)));
        }
        self.cut_tiles(job, threads);
        self.cut_tasks(job, threads);
    }

    pub fn tasks(&self) -> &[Task] {
        &self.tasks
    }

    /// Whether each task has one segment, and leaves its sums to be merged after a barrier.
    pub fn is_split(&self) -> bool {
        self.is_split
    }

    pub fn segment_count(&self, queries: Range<usize>) -> usize {
        self.segments[queries].iter().map(|segments| segments.count).max().unwrap_or(0)
    }

    /// The stretch of the cache in which a query's segment lies.
    #[inline(always)]
    pub fn span(&self, query: usize, segment: usize) -> Range<usize> {
        let edges = &self.segments[query].edges;
        edges[segment]..edges[segment + 1]
    }

    /// Lists the cells that are in this segment of any of the queries, in order.
    #[inline(always)]
    pub fn list_cells(&self, queries: Range<usize>, segment: usize, cells: &mut Vec<usize>) {
        let spans = queries.clone().map(|query| self.span(query, segment));
        let whole = spans
            .filter(|span| !span.is_empty())
            .reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
        let whole = whole.unwrap_or_default();
        cells.clear();
        for word in whole.start / BLOCK..whole.end.div_ceil(BLOCK) {
            let first = word * BLOCK;
            let below = |cell: usize| !u64::MAX.unbounded_shl(cell.saturating_sub(first) as u32);
            let mut bits = 0;
            for query in queries.clone() {
                let span = self.span(query, segment);
                bits |= self.visible_to(query)[word] & below(span.end) & !below(span.start);
            }
            while bits != 0 {
                cells.push(first + bits.trailing_zeros() as usize);
                bits &= bits - 1;
            }
        }
    }

    #[inline(always)]
    fn visible_to(&self, query: usize) -> &[u64] {
        &self.visible[query * self.words..][..self.words]
    }

    /// A tile reads each cell once for all of its queries, so those of another sequence start a new one.
    #[inline(always)]
    fn cut_tiles(&mut self, job: &Job, threads: usize) {
        let queries = job.queries.rows;
        let for_all_threads = (queries * job.keys.matrices / (2 * threads)).max(FEW_QUERIES);
        let longest = (MAX_ROWS / job.group()).min(for_all_threads).max(1);
        self.tiles.clear();
        let mut start = 0;
        for query in 1..=queries {
            if query == queries || query - start == longest || !self.see_alike(query - 1, query) {
                self.tiles.push(start..query);
                start = query;
            }
        }
    }

    #[inline(always)]
    fn see_alike(&self, a: usize, b: usize) -> bool {
        let (mut both, mut either) = (0, 0);
        for (a, b) in self.visible_to(a).iter().zip(self.visible_to(b)) {
            both += (a & b).count_ones();
            either += (a | b).count_ones();
        }
        2 * both >= either
    }

    fn cut_tasks(&mut self, job: &Job, threads: usize) {
        let (queries, kv_heads) = (job.queries.rows, job.keys.matrices);
        self.is_split = queries <= FEW_QUERIES && self.segment_count(0..queries) > 1;
        let pieces = |plan: &Self, tile: &Range<usize>| {
            if plan.is_split { plan.segment_count(tile.clone()) } else { 1 }
        };
        let all_pieces: usize = self.tiles.iter().map(|tile| pieces(self, tile)).sum();
        // A cell's heads lie side by side, and memory serves a long run faster than a short one.
        let for_all_threads = all_pieces * kv_heads / (TASKS_PER_THREAD * threads);
        self.tasks.clear();
        for tile in &self.tiles {
            let heads = for_all_threads.min(MAX_ROWS / (tile.len() * job.group())).max(1);
            let (runs, segments) = (kv_heads.div_ceil(heads), self.segment_count(tile.clone()));
            for piece in 0..pieces(self, tile) {
                self.tasks.extend((0..runs).map(|run| Task {
                    queries: tile.clone(),
                    kv_heads: kv_heads * run / runs..kv_heads * (run + 1) / runs,
                    segments: if self.is_split { piece..piece + 1 } else { 0..segments },
                }));
            }
        }
    }
}

#[inline(always)]
fn cut_segments(visible: &[u64]) -> Segments {
    let mut total = 0;
    for word in visible {
        total += word.count_ones() as usize;
    }
    let length = total.div_ceil(MAX_SEGMENTS).next_power_of_two().max(SHORTEST_SEGMENT);
    let mut segments = Segments { edges: [visible.len() * BLOCK; _], count: 0 };
    let mut before = 0;
    for (index, &word) in visible.iter().enumerate() {
        let (ones, skipped) = (word.count_ones() as usize, segments.count * length - before);
        if skipped < ones {
            let rest = (0..skipped).fold(word, |bits, _| bits & (bits - 1));
            segments.edges[segments.count] = index * BLOCK + rest.trailing_zeros() as usize;
            segments.count += 1;
        }
        before += ones;
    }
    segments
}
