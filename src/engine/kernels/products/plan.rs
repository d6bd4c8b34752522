//! Cuts a product into tasks: a panel of rows, with columns that share a matrix.
#![allow(unsafe_code)]

use std::ops::Range;

use super::job::Job;
use crate::engine::kernels::team::Thread;

/// The most columns for one pass over the weights. Their sums stay in the L1 or L2 cache.
pub const MAX_COLUMNS: usize = 144;

/// One column of the result.
#[derive(Clone, Copy)]
pub struct Column {
    pub matrix: usize,
    pub input: usize,
    pub output: usize,
}

/// The columns, grouped by the matrix that they are multiplied with.
#[derive(Default)]
pub struct Plan {
    columns: Vec<Column>,
    /// Each is one pass over a matrix.
    passes: Vec<Range<usize>>,
}

impl Plan {
    /// # Safety
    /// The job's sources must have been computed.
    pub unsafe fn fill(&mut self, job: &Job) {
        let Job { weights, inputs, outputs, .. } = job;
        self.columns.clear();
        for outer in 0..outputs.matrices {
            self.columns.extend((0..outputs.rows).map(|inner| Column {
                matrix: match &job.experts {
                    // SAFETY: the caller's promise.
                    Some(experts) => (unsafe { experts.row::<i32>(outer, 0) })[inner] as usize,
                    None => outer * weights.matrices / outputs.matrices,
                },
                // All of a token's experts may share one input.
                input: outer * inputs.rows + inner % inputs.rows,
                output: outer * outputs.rows + inner,
            }));
        }
        self.columns.sort_unstable_by_key(|column| (column.matrix, column.output));
        self.passes.clear();
        let mut start = 0;
        for count in self.columns.chunk_by(|a, b| a.matrix == b.matrix).map(<[_]>::len) {
            let passes = count.div_ceil(MAX_COLUMNS);
            let edge = |pass| start + count * pass / passes;
            self.passes.extend((0..passes).map(|pass| edge(pass)..edge(pass + 1)));
            start += count;
        }
    }

    /// Calls `task` with the rows and columns of each that falls to this thread, and with the
    /// weights that it is likely to need next.
    pub fn run_tasks(
        &self,
        job: &Job,
        height: usize,
        thread: Thread,
        mut task: impl FnMut(Range<usize>, &[Column], *const u8),
    ) {
        let panels = job.weights.rows.div_ceil(height);
        let task_at = |index: usize| {
            (index % panels * height, &self.columns[self.passes[index / panels].clone()])
        };
        thread.run_tasks(self.passes.len() * panels, |index, has_next| {
            let (row, columns) = task_at(index);
            let (next_row, next_columns) = task_at(index + usize::from(has_next));
            let upcoming = job.weights.start(next_row, next_columns[0].matrix);
            task(row..job.weights.rows.min(row + height), columns, upcoming);
        });
    }
}
