//! Deals queries, heads and segments into tasks. How it does so changes no sum.

use std::ops::Range;

use super::job::Job;
use super::mask::SortedMask;

/// The most pairs of a query and a head in one task, unless one KV head has more.
const MAX_ROWS: usize = 128;
/// With more queries than this there are tasks enough without one for each segment.
const FEW_QUERIES: usize = 16;
const TASKS_PER_THREAD: usize = 2;

pub struct Task {
    /// Neighbours that see mostly the same cells.
    pub queries: Range<usize>,
    pub kv_heads: Range<usize>,
    pub segments: Range<usize>,
}

#[derive(Default)]
pub struct Plan {
    tiles: Vec<Range<usize>>,
    tasks: Vec<Task>,
    is_split: bool,
}

impl Plan {
    pub fn fill(&mut self, job: &Job, mask: &SortedMask, threads: usize) {
        self.cut_tiles(job, mask, threads);
        self.cut_tasks(job, mask, threads);
    }

    pub fn tasks(&self) -> &[Task] {
        &self.tasks
    }

    /// Whether each task has one segment, and leaves its sums to be merged after a barrier.
    pub fn is_split(&self) -> bool {
        self.is_split
    }

    /// A tile reads each cell once for all of its queries, so those of another sequence start a new one.
    fn cut_tiles(&mut self, job: &Job, mask: &SortedMask, threads: usize) {
        let queries = job.queries.rows;
        let for_all_threads = (queries * job.keys.matrices / (2 * threads)).max(FEW_QUERIES);
        let longest = (MAX_ROWS / job.group()).min(for_all_threads).max(1);
        self.tiles.clear();
        let mut start = 0;
        for query in 1..=queries {
            if query == queries || query - start == longest || !mask.is_like_previous(query) {
                self.tiles.push(start..query);
                start = query;
            }
        }
    }

    fn cut_tasks(&mut self, job: &Job, mask: &SortedMask, threads: usize) {
        let (queries, kv_heads) = (job.queries.rows, job.keys.matrices);
        let is_split = queries <= FEW_QUERIES && mask.segment_count(0..queries) > 1;
        let pieces =
            |tile: &Range<usize>| if is_split { mask.segment_count(tile.clone()) } else { 1 };
        // A cell's heads lie side by side, and memory serves a long run faster than a short one.
        let for_all_threads =
            self.tiles.iter().map(pieces).sum::<usize>() * kv_heads / (TASKS_PER_THREAD * threads);
        self.is_split = is_split;
        self.tasks.clear();
        for tile in &self.tiles {
            let heads = for_all_threads.min(MAX_ROWS / (tile.len() * job.group())).max(1);
            let (runs, segments) = (kv_heads.div_ceil(heads), mask.segment_count(tile.clone()));
            for piece in 0..pieces(tile) {
                self.tasks.extend((0..runs).map(|run| Task {
                    queries: tile.clone(),
                    kv_heads: kv_heads * run / runs..kv_heads * (run + 1) / runs,
                    segments: if is_split { piece..piece + 1 } else { 0..segments },
                }));
            }
        }
    }
}
