//! The keys or values of a block of cells as floats, and their product with many rows of factors.
//!
//! Each lane sums over the depth in order, so a result does not depend on the other rows or columns.
#![allow(unsafe_code)]

use super::cells::{Cells, Lookahead};
use super::floats::Floats;
use super::job::BLOCK;
use super::softmax::Sums;
use crate::engine::kernels::simd::{Simd, transpose};

/// Stored as panels of [`BLOCK`] columns, each from the top down.
#[derive(Default)]
pub struct Matrix {
    floats: Floats,
    depth: usize,
    panels: usize,
}

impl Matrix {
    /// Keys get a column for each cell. Values get a row, and past their width it is not written.
    pub fn fill<S: Simd, const VALUES: bool>(
        &mut self,
        s: S,
        cells: &Cells,
        lookahead: &mut Lookahead,
    ) {
        (self.depth, self.panels) =
            if VALUES { (cells.len(), cells.width().div_ceil(BLOCK)) } else { (cells.width(), 1) };
        self.floats.resize(self.depth * self.panels * BLOCK);
        let floats = self.floats.as_mut_ptr();
        s.enter(
            #[inline(always)]
            // SAFETY: the matrix has room for them.
            move || unsafe {
                let mut ahead = *lookahead;
                match (VALUES, cells.is_q8_0()) {
                    (false, false) => copy_transposed::<S, false>(s, cells, floats, &mut ahead),
                    (false, true) => copy_transposed::<S, true>(s, cells, floats, &mut ahead),
                    (true, false) => copy::<S, false>(s, cells, floats, &mut ahead),
                    (true, true) => copy::<S, true>(s, cells, floats, &mut ahead),
                }
                *lookahead = ahead;
            },
        );
    }

    /// Multiplies each of the `count` rows of `factors` with this matrix. For keys that sets a
    /// row of `results`. For values it adds to a row of [`Sums`], and to its weight.
    pub fn multiply<S: Simd, const VALUES: bool>(
        &self,
        s: S,
        count: usize,
        factors: &[f32],
        results: &mut [f32],
        lookahead: &mut Lookahead,
    ) {
        const MOST: usize = 6;
        let strides = [factors.len() / count, results.len() / count];
        assert!(strides[0] >= self.depth && strides[1] >= self.panels * BLOCK);
        let mut row = 0;
        while row < count {
            // Two runs of four are faster than a run of six and one of two.
            let left = count - row;
            let rows = if left < 2 * MOST { left.div_ceil(left.div_ceil(MOST)) } else { MOST };
            let (factors, results) =
                (&factors[row * strides[0]..], &mut results[row * strides[1]..]);
            let (factors, results) = (factors.as_ptr(), results.as_mut_ptr());
            // As many registers across as the rows leave room for.
            let multiply = match (rows, S::LANES) {
                (1, 16) => Self::multiply_rows::<S, VALUES, 1, 4>,
                (2, _) => Self::multiply_rows::<S, VALUES, 2, 4>,
                (3, _) => Self::multiply_rows::<S, VALUES, 3, 4>,
                (4, 16) => Self::multiply_rows::<S, VALUES, 4, 4>,
                (5, 16) => Self::multiply_rows::<S, VALUES, 5, 4>,
                (_, 16) => Self::multiply_rows::<S, VALUES, MOST, 4>,
                (1, _) => Self::multiply_rows::<S, VALUES, 1, 8>,
                (4, _) => Self::multiply_rows::<S, VALUES, 4, 2>,
                (5, _) => Self::multiply_rows::<S, VALUES, 5, 2>,
                _ => Self::multiply_rows::<S, VALUES, MOST, 2>,
            };
            // SAFETY: the slices have these rows, whose lengths were asserted.
            unsafe { multiply(self, s, factors, results, strides, lookahead) };
            row += rows;
        }
        if VALUES {
            s.enter(
                #[inline(always)]
                || add_weights(s, factors.as_chunks().0, results, strides[1]),
            );
        }
    }

    unsafe fn multiply_rows<S: Simd, const VALUES: bool, const R: usize, const W: usize>(
        &self,
        s: S,
        factors: *const f32,
        results: *mut f32,
        strides: [usize; 2],
        lookahead: &mut Lookahead,
    ) {
        s.enter(
            #[inline(always)]
            // SAFETY: the caller's promise of `R` rows.
            move || unsafe {
                let (mut factor_rows, mut result_rows) = ([factors; R], [results; R]);
                for row in 0..R {
                    factor_rows[row] = factors.add(row * strides[0]);
                    result_rows[row] = results.add(row * strides[1]);
                }
                let mut ahead = *lookahead;
                for run in 0..self.panels * BLOCK / (W * S::LANES) {
                    let column = run * W * S::LANES;
                    let strip = Strip {
                        start: self
                            .floats
                            .as_ptr()
                            .add(column / BLOCK * BLOCK * self.depth + column % BLOCK),
                        depth: self.depth,
                        column,
                        factors: factor_rows,
                        results: result_rows,
                    };
                    strip.multiply::<S, VALUES, W>(s, &mut ahead);
                }
                *lookahead = ahead;
            },
        );
    }
}

/// The columns of a matrix whose results for `R` rows fit in the registers.
struct Strip<const R: usize> {
    start: *const f32,
    depth: usize,
    column: usize,
    factors: [*const f32; R],
    results: [*mut f32; R],
}

impl<const R: usize> Strip<R> {
    #[inline(always)]
    unsafe fn multiply<S: Simd, const ADDS: bool, const W: usize>(
        &self,
        s: S,

        lookahead: &mut Lookahead,
    ) {
        // SAFETY: the rows reach past this strip and its depth.
        unsafe {
            let mut sums = [[s.splat(0.0); W]; R];
            for row in 0..R {
                for at in 0..if ADDS { W } else { 0 } {
                    sums[row][at] = s.load(self.results[row].add(self.column).add(at * S::LANES));
                }
            }
            let mut line = self.start;
            for step in 0..self.depth {
                if step % 2 == 0 {
                    lookahead.step();
                }
                let mut numbers = [s.splat(0.0); W];
                for at in 0..W {
                    numbers[at] = s.load(line.add(at * S::LANES));
                }
                for row in 0..R {
                    let factor = s.splat(*self.factors[row].add(step));
                    for at in 0..W {
                        sums[row][at] = s.mul_add(factor, numbers[at], sums[row][at]);
                    }
                }
                line = line.wrapping_add(BLOCK);
            }
            for row in 0..R {
                for at in 0..W {
                    s.store(self.results[row].add(self.column).add(at * S::LANES), sums[row][at]);
                }
            }
        }
    }
}

#[inline(always)]
unsafe fn copy_transposed<S: Simd, const Q8_0: bool>(
    s: S,
    keys: &Cells,
    floats: *mut f32,
    lookahead: &mut Lookahead,
) {
    for cell in (0..BLOCK).step_by(S::LANES) {
        for first in (0..keys.width()).step_by(S::LANES) {
            // SAFETY: the caller's promise.
            unsafe {
                let (square, corner) =
                    (keys.load_square::<S, Q8_0>(s, cell, first), floats.add(first * BLOCK + cell));
                for at in 0..S::LANES {
                    s.store(corner.add(at * BLOCK), s.as_float(square[at]));
                }
            }
            lookahead.step();
        }
    }
}

#[inline(always)]
unsafe fn copy<S: Simd, const Q8_0: bool>(
    s: S,
    values: &Cells,
    floats: *mut f32,
    lookahead: &mut Lookahead,
) {
    for cell in 0..values.len() {
        let mut line = floats.wrapping_add(cell * BLOCK);
        for first in (0..values.width()).step_by(BLOCK) {
            for at in 0..BLOCK / S::LANES {
                let number = first | (at * S::LANES);
                if number < values.width() {
                    // SAFETY: the caller's promise.
                    unsafe {
                        s.store(line.add(at * S::LANES), values.load::<S, Q8_0>(s, cell, number))
                    };
                }
            }
            line = line.wrapping_add(values.len() * BLOCK);
        }
        if cell % 2 == 0 {
            lookahead.step();
        }
    }
}

/// Adds each row's weights to its sum of them, one after another, with a row in each lane.
#[inline(always)]
fn add_weights<S: Simd>(s: S, weights: &[[f32; BLOCK]], sums: &mut [f32], len: usize) {
    let index = Sums::weight_index(len);
    for (weights, sums) in weights.chunks(S::LANES).zip(sums.chunks_mut(S::LANES * len)) {
        let mut totals = [0.0; 16];
        for row in 0..weights.len() {
            totals[row] = sums[row * len + index];
        }
        // SAFETY: each array holds these registers.
        unsafe {
            let mut total = s.load(totals.as_ptr());
            for first in (0..BLOCK).step_by(S::LANES) {
                let mut square = [s.splat_int(0); 16];
                for row in 0..S::LANES {
                    square[row] =
                        s.to_bits(s.load(weights[row.min(weights.len() - 1)].as_ptr().add(first)));
                }
                transpose(s, &mut square);
                for at in 0..S::LANES {
                    total = s.add(total, s.as_float(square[at]));
                }
            }
            s.store(totals.as_mut_ptr(), total);
        }
        for row in 0..weights.len() {
            sums[row * len + index] = totals[row];
        }
    }
}
