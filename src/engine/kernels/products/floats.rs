//! Products with weights that are not quantised, such as the router of a mixture of experts.
//!
//! These are no faster than ggml's. They are here because its order of summing depends on the batch.
#![allow(unsafe_code)]

use std::ops::Range;

use super::job::Job;
use super::plan::Column;
use crate::engine::kernels::simd::Simd;

/// The weights' width must be a multiple of this.
pub const WIDTH_STEP: usize = 16;
const ROWS_AT_ONCE: usize = 4;

pub trait Float: Copy {
    /// # Safety
    /// There must be a number at `at` for each lane.
    unsafe fn load<S: Simd>(s: S, at: *const Self) -> S::F;
}

impl Float for f32 {
    #[inline(always)]
    unsafe fn load<S: Simd>(s: S, at: *const Self) -> S::F {
        // SAFETY: the caller's promise.
        unsafe { s.load(at) }
    }
}

impl Float for half::f16 {
    #[inline(always)]
    unsafe fn load<S: Simd>(s: S, at: *const Self) -> S::F {
        // SAFETY: the caller's promise.
        unsafe { s.load_halves(at.cast()) }
    }
}

impl Float for half::bf16 {
    #[inline(always)]
    unsafe fn load<S: Simd>(s: S, at: *const Self) -> S::F {
        // SAFETY: the caller's promise.
        s.as_float(s.shl(unsafe { s.load_shorts(at.cast()) }, 16))
    }
}

/// # Safety
/// The job's weights must be `T`s, and no other thread may write these rows of these columns.
pub unsafe fn multiply<S: Simd, T: Float>(s: S, job: &Job, rows: Range<usize>, columns: &[Column]) {
    for columns in columns.chunks(if S::LANES == 16 { 4 } else { 3 }) {
        let multiply = match columns.len() {
            1 => multiply_columns::<S, T, 1>,
            2 => multiply_columns::<S, T, 2>,
            3 => multiply_columns::<S, T, 3>,
            _ => multiply_columns::<S, T, 4>,
        };
        // SAFETY: the caller's promise.
        unsafe { multiply(s, job, rows.clone(), columns) };
    }
}

unsafe fn multiply_columns<S: Simd, T: Float, const N: usize>(
    s: S,
    job: &Job,
    rows: Range<usize>,
    columns: &[Column],
) {
    let inputs: [_; N] = std::array::from_fn(|at| job.input(columns[at].input));
    for first in rows.clone().step_by(ROWS_AT_ONCE) {
        // The last row is repeated to fill the registers.
        let rows: [_; ROWS_AT_ONCE] = std::array::from_fn(|at| (first + at).min(rows.end - 1));
        let weights = rows.map(|row| job.weights.start::<T>(row, columns[0].matrix));
        s.enter(
            #[inline(always)]
            // SAFETY: the caller's promise, and all rows have the weights' width.
            move || unsafe {
                let mut sums = [[s.splat(0.0); N]; ROWS_AT_ONCE];
                for at in (0..job.weights.width).step_by(S::LANES) {
                    for row in 0..ROWS_AT_ONCE {
                        let weights = T::load(s, weights[row].add(at));
                        for column in 0..N {
                            let inputs = s.load(inputs[column].add(at));
                            sums[row][column] = s.mul_add(weights, inputs, sums[row][column]);
                        }
                    }
                }
                for column in 0..N {
                    let output = job.output(columns[column].output);
                    for row in 0..ROWS_AT_ONCE {
                        *output.add(rows[row]) = s.sum(sums[row][column]);
                    }
                }
            },
        );
    }
}
