//! The mask, with the cells in an order that does not depend on where they lie.
//!
//! A sequence's cells are out of order once holes are reused, and ggml knows nothing of positions.
//! So the cells are ranked by a hash of their keys, and all sums go by rank. A query's cells are cut
//! into segments by counting them, so the cuts depend on that query alone.
#![allow(unsafe_code)]

use std::ops::Range;

use xxhash_rust::xxh3::xxh3_64;

use super::job::{BLOCK, Job};
use crate::engine::kernels::simd::{Simd, prefetch};

/// Minus infinity, in 16 bits.
pub const MASKED: u16 = 0xfc00;
const MAX_SEGMENTS: usize = 16;
const SHORTEST_SEGMENT: usize = 512;
/// A segment is this much short of whole blocks, as neighbouring queries' cuts differ a little.
const SLACK: usize = 32;

/// The masks of the graph that is being computed. Its layers share them, so each is sorted once,
/// by the keys of the first layer that has it.
#[derive(Default)]
pub struct Masks {
    /// The last used comes first. A model with sliding windows has two.
    recent: [(Option<usize>, SortedMask); 2],
}

impl Masks {
    pub fn forget(&mut self) {
        self.recent.iter_mut().for_each(|(id, _)| *id = None);
    }

    /// Makes the job's mask the current one.
    #[inline(always)]
    pub fn select<S: Simd>(&mut self, s: S, job: &Job) {
        if self.recent[0].0.is_some_and(|id| id != job.mask_id) {
            self.recent.swap(0, 1);
        }
        let (id, mask) = &mut self.recent[0];
        if id.replace(job.mask_id) != Some(job.mask_id) {
            mask.fill(s, job);
        }
    }

    pub fn current(&self) -> &SortedMask {
        &self.recent[0].1
    }
}

#[derive(Default)]
pub struct SortedMask {
    /// The hash and number of each cell that any query sees, by rank.
    cells: Vec<(u64, usize)>,
    /// For each query, a bias and a bit for each rank, in whole blocks.
    biases: Vec<u16>,
    visible: Vec<u64>,
    blocks: usize,
    queries: Vec<Query>,
}

struct Query {
    /// The rank where each segment starts. The rest are the end.
    edges: [usize; MAX_SEGMENTS + 1],
    segments: usize,
    /// Whether it sees mostly the same cells as the query before it.
    is_like_previous: bool,
}

impl SortedMask {
    #[inline(always)]
    pub fn cell(&self, rank: usize) -> usize {
        self.cells[rank].1
    }

    /// A query's 16-bit floats, by rank.
    #[inline(always)]
    pub fn biases(&self, query: usize) -> &[u16] {
        &self.biases[query * self.blocks * BLOCK..][..self.blocks * BLOCK]
    }

    pub fn is_like_previous(&self, query: usize) -> bool {
        self.queries[query].is_like_previous
    }

    pub fn segment_count(&self, queries: Range<usize>) -> usize {
        self.queries[queries].iter().map(|query| query.segments).max().unwrap_or(0)
    }

    /// The ranks among which a query's segment lies.
    #[inline(always)]
    pub fn span(&self, query: usize, segment: usize) -> Range<usize> {
        let edges = &self.queries[query].edges;
        edges[segment]..edges[segment + 1]
    }

    /// Lists the ranks that are in this segment of any of the queries, in order.
    #[inline(always)]
    pub fn list_ranks(&self, queries: Range<usize>, segment: usize, ranks: &mut Vec<usize>) {
        let spans = queries.clone().map(|query| self.span(query, segment));
        let spans = spans.filter(|span| !span.is_empty());
        let whole = spans.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or_default();
        ranks.clear();
        for block in whole.start / BLOCK..whole.end.div_ceil(BLOCK) {
            let first = block * BLOCK;
            let below = |rank: usize| !u64::MAX.unbounded_shl(rank.saturating_sub(first) as u32);
            let mut bits = 0;
            for query in queries.clone() {
                let span = self.span(query, segment);
                bits |= self.visible_to(query)[block] & below(span.end) & !below(span.start);
            }
            ranks.extend(ones(bits).map(|bit| first + bit));
        }
    }

    #[inline(always)]
    fn visible_to(&self, query: usize) -> &[u64] {
        &self.visible[query * self.blocks..][..self.blocks]
    }

    #[inline(always)]
    fn fill<S: Simd>(&mut self, s: S, job: &Job) {
        self.sort_cells(s, job);
        self.blocks = self.cells.len().div_ceil(BLOCK);
        self.biases.clear();
        for mask in (0..job.queries.rows).map(|query| job.mask_of(query)) {
            self.biases.extend(self.cells.iter().map(|&(_, cell)| mask[cell]));
            self.biases.resize(self.biases.len().next_multiple_of(BLOCK), MASKED);
        }
        self.visible.clear();
        for biases in self.biases.as_chunks().0 {
            self.visible.push(unmasked(s, biases));
        }
        self.queries.clear();
        for query in 0..job.queries.rows {
            let previous = self.visible_to(query.saturating_sub(1));
            self.queries.push(Query::new(self.visible_to(query), previous));
        }
    }

    #[inline(always)]
    fn sort_cells<S: Simd>(&mut self, s: S, job: &Job) {
        self.cells.clear();
        // As much as the cache could need, so that a growing reply does not allocate.
        self.cells.reserve(job.keys.rows);
        for block in 0..job.keys.rows / BLOCK {
            let mut bits = 0;
            for query in 0..job.queries.rows {
                bits |= unmasked(s, &job.mask_of(query).as_chunks().0[block]);
            }
            let cells = ones(bits).map(|bit| block * BLOCK + bit);
            cells.clone().for_each(|cell| prefetch(job.first_key(cell).as_ptr()));
            self.cells.extend(cells.map(|cell| (xxh3_64(job.first_key(cell)), cell)));
        }
        self.cells.sort_unstable();
    }
}

impl Query {
    #[inline(always)]
    fn new(visible: &[u64], previous: &[u64]) -> Self {
        let (mut total, mut both, mut either) = (0, 0, 0);
        for (own, other) in visible.iter().zip(previous) {
            total += own.count_ones() as usize;
            both += (own & other).count_ones();
            either += (own | other).count_ones();
        }
        let length =
            (total.div_ceil(MAX_SEGMENTS) + SLACK).next_power_of_two().max(SHORTEST_SEGMENT)
                - SLACK;
        let (mut edges, mut segments, mut before) = ([visible.len() * BLOCK; _], 0, 0);
        for (block, &bits) in visible.iter().enumerate() {
            let (count, skipped) = (bits.count_ones() as usize, segments * length - before);
            if skipped < count {
                edges[segments] = block * BLOCK + ones(bits).nth(skipped).unwrap_or_default();
                segments += 1;
            }
            before += count;
        }
        Self { edges, segments, is_like_previous: 2 * both >= either }
    }
}

/// A bit for each bias that is above minus infinity.
#[inline(always)]
fn unmasked<S: Simd>(s: S, biases: &[u16; BLOCK]) -> u64 {
    let mut bits = 0;
    for at in (0..BLOCK).step_by(S::LANES) {
        // SAFETY: the block holds this register.
        let biases = unsafe { s.load_halves(biases.as_ptr().add(at)) };
        bits |= s.greater(biases, s.splat(f32::NEG_INFINITY)) << at;
    }
    bits
}

/// The numbers of the bits that are set, from the lowest.
#[inline(always)]
fn ones(mut bits: u64) -> impl Iterator<Item = usize> + Clone {
    (0..bits.count_ones()).map(move |_| {
        let lowest = bits.trailing_zeros() as usize;
        bits &= bits - 1;
        lowest
    })
}
