//! The keys or values of a block of cells as floats, and their product with rows of factors.
//!
//! Each lane sums over the depth in order, so a result does not depend on the other rows or columns.
#![allow(unsafe_code)]

use llama_cpp_sys_2 as sys;

use super::floats::Floats;
use super::job::BLOCK;
use super::softmax::Sums;
use crate::engine::kernels::simd::{CACHE_LINE, Simd, prefetch, transpose};
use crate::engine::kernels::tensor::Rows;

/// Addresses to prefetch, a few at a time, so that memory is busy while the arithmetic runs.
#[derive(Clone, Copy)]
pub struct Lookahead<'a>(pub &'a [usize]);

impl Lookahead<'_> {
    /// The bytes at each address.
    pub const STEP: usize = 2 * CACHE_LINE;

    #[inline(always)]
    fn step(&mut self) {
        if let Some(&address) = self.0.split_off_first() {
            let line = std::ptr::without_provenance::<u8>(address);
            prefetch(line);
            prefetch(line.wrapping_add(CACHE_LINE));
        }
    }
}

/// A register of numbers from a row of the cache, starting at number `at`.
///
/// # Safety
/// The row must hold them.
#[inline(always)]
unsafe fn load<S: Simd, const Q8_0: bool>(s: S, row: *const u8, at: usize) -> S::F {
    // SAFETY: the caller's promise. A block of Q8_0 is a 16-bit scale and 32 bytes.
    unsafe {
        if Q8_0 {
            let block = row.add((at / 32).wrapping_mul(34));
            let numbers = s.convert(s.load_bytes(block.add(2 + at % 32).cast()));
            s.mul(numbers, s.splat_half(block.cast::<u16>().read()))
        } else {
            s.load_halves(row.cast::<u16>().add(at))
        }
    }
}

/// Stored as panels of [`BLOCK`] columns, each from the top down.
#[derive(Default)]
pub struct Matrix {
    floats: Floats,
    depth: usize,
    panels: usize,
}

impl Matrix {
    /// A column for each cell. The last is repeated to fill the block.
    #[inline(always)]
    pub fn fill_with_keys<S: Simd>(
        &mut self,
        s: S,
        keys: &Rows,
        cells: &[usize],
        head: usize,
        lookahead: &mut Lookahead,
    ) {
        let mut rows = [std::ptr::null::<u8>(); BLOCK];
        for (at, row) in rows.iter_mut().enumerate() {
            *row = keys.start(cells[at.min(cells.len() - 1)], head);
        }
        let (width, floats) = (keys.width, self.reshape(keys.width, 1));
        // SAFETY: each row has `width` numbers of its type, and the matrix has room for them.
        unsafe {
            match keys.kind {
                sys::GGML_TYPE_Q8_0 => {
                    copy_transposed::<S, true>(s, &rows, width, floats, lookahead)
                }
                _ => copy_transposed::<S, false>(s, &rows, width, floats, lookahead),
            }
        }
    }

    /// A row for each cell. Columns past the values' width hold what they held before.
    #[inline(always)]
    pub fn fill_with_values<S: Simd>(
        &mut self,
        s: S,
        values: &Rows,
        cells: &[usize],
        head: usize,
        lookahead: &mut Lookahead,
    ) {
        let floats = self.reshape(cells.len(), values.width.div_ceil(BLOCK));
        // SAFETY: the matrix has room for them.
        unsafe {
            match values.kind {
                sys::GGML_TYPE_Q8_0 => copy::<S, true>(s, values, cells, head, floats, lookahead),
                _ => copy::<S, false>(s, values, cells, head, floats, lookahead),
            }
        }
    }

    #[inline(always)]
    fn reshape(&mut self, depth: usize, panels: usize) -> *mut f32 {
        (self.depth, self.panels) = (depth, panels);
        self.floats.resize(depth * panels * BLOCK);
        self.floats.as_mut_ptr()
    }

    /// Multiplies each of the `count` rows of `factors` with this matrix. For keys that sets a
    /// row of `results`. For values it adds to a row of [`Sums`], and to its weight.
    #[inline(always)]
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
        assert!(
            strides[0] >= self.depth && strides[1] >= self.panels * BLOCK + usize::from(VALUES)
        );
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
                    if VALUES && run == 0 {
                        let weight = Some(Sums::weight_index(strides[1]));
                        strip.multiply::<S, VALUES, W>(s, weight, &mut ahead);
                    } else {
                        strip.multiply::<S, VALUES, W>(s, None, &mut ahead);
                    }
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
    /// Also adds each row's factors to its result number `weight`.
    #[inline(always)]
    unsafe fn multiply<S: Simd, const ADDS: bool, const W: usize>(
        &self,
        s: S,
        weight: Option<usize>,
        lookahead: &mut Lookahead,
    ) {
        // SAFETY: the rows reach past this strip and its depth.
        unsafe {
            let (mut sums, mut weights) = ([[s.splat(0.0); W]; R], [s.splat(0.0); R]);
            for row in 0..R {
                for at in 0..if ADDS { W } else { 0 } {
                    sums[row][at] = s.load(self.results[row].add(self.column).add(at * S::LANES));
                }
                if let Some(weight) = weight {
                    weights[row] = s.splat(*self.results[row].add(weight));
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
                    if weight.is_some() {
                        weights[row] = s.add(weights[row], factor);
                    }
                }
                line = line.wrapping_add(BLOCK);
            }
            for row in 0..R {
                for at in 0..W {
                    s.store(self.results[row].add(self.column).add(at * S::LANES), sums[row][at]);
                }
                if let Some(weight) = weight {
                    *self.results[row].add(weight) = s.first(weights[row]);
                }
            }
        }
    }
}

#[inline(always)]
unsafe fn copy_transposed<S: Simd, const Q8_0: bool>(
    s: S,
    rows: &[*const u8; BLOCK],
    width: usize,
    floats: *mut f32,
    lookahead: &mut Lookahead,
) {
    s.enter(
        #[inline(always)]
        // SAFETY: the caller's promise.
        move || unsafe {
            let mut ahead = *lookahead;
            for (part, rows) in rows.chunks_exact(S::LANES).enumerate() {
                for first in (0..width).step_by(S::LANES) {
                    let mut square = [s.splat_int(0); 16];
                    for at in 0..S::LANES {
                        square[at] = s.to_bits(load::<S, Q8_0>(s, rows[at], first));
                    }
                    transpose(s, &mut square);
                    let corner = floats.add(first * BLOCK + part * S::LANES);
                    for at in 0..S::LANES {
                        s.store(corner.add(at * BLOCK), s.as_float(square[at]));
                    }
                    for _ in 0..S::LANES / 8 {
                        ahead.step();
                    }
                }
            }
            *lookahead = ahead;
        },
    );
}

#[inline(always)]
unsafe fn copy<S: Simd, const Q8_0: bool>(
    s: S,
    values: &Rows,
    cells: &[usize],
    head: usize,
    floats: *mut f32,
    lookahead: &mut Lookahead,
) {
    s.enter(
        #[inline(always)]
        // SAFETY: the caller's promise.
        move || unsafe {
            let (values, mut ahead) = (*values, *lookahead);
            for (index, &cell) in cells.iter().enumerate() {
                let row = values.start(cell, head);
                let mut line = floats.add(index * BLOCK);
                for first in (0..values.width).step_by(BLOCK) {
                    for at in 0..BLOCK / S::LANES {
                        let number = first | (at * S::LANES);
                        if number < values.width {
                            s.store(line.add(at * S::LANES), load::<S, Q8_0>(s, row, number));
                        }
                    }
                    line = line.wrapping_add(cells.len() * BLOCK);
                    if index % 2 == 0 {
                        ahead.step();
                    }
                }
            }
            *lookahead = ahead;
        },
    );
}
