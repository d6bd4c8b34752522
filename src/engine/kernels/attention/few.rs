//! The products for a few rows, straight from the cache. A [`super::matrix::Matrix`] gives the
//! same bits, but is only worth filling for more.
#![allow(unsafe_code)]

use super::cells::{Cells, Lookahead};
use super::job::BLOCK;
use super::softmax::Sums;
use crate::engine::kernels::simd::Simd;

/// Memory sets the pace here, and serves a short block, which is prefetched closely, faster.
pub const BLOCK_LEN: usize = 16;

/// Whether `count` rows can be multiplied here with values of this width.
pub fn suits(count: usize, value_width: usize) -> bool {
    count <= 8 && value_width.is_multiple_of(BLOCK)
}

/// Multiplies each of the `count` rows of `factors` with up to [`BLOCK_LEN`] cells. For keys that sets a row of
/// `results`. For values it adds to a row of [`Sums`], and to its weight.
pub fn multiply<S: Simd, const VALUES: bool>(
    s: S,
    cells: &Cells,
    count: usize,
    factors: &[f32],
    results: &mut [f32],
    lookahead: &mut Lookahead,
) {
    // As many registers across as the rows leave room for.
    let multiply = match (count, S::LANES) {
        (1, _) => multiply_rows::<S, VALUES, 1, 4>,
        (2, _) => multiply_rows::<S, VALUES, 2, 4>,
        (3, _) => multiply_rows::<S, VALUES, 3, 4>,
        (4, 16) => multiply_rows::<S, VALUES, 4, 4>,
        (4, _) => multiply_rows::<S, VALUES, 4, 2>,
        (_, 16) => multiply_rows::<S, VALUES, 8, 2>,
        _ => multiply_rows::<S, VALUES, 8, 1>,
    };
    multiply(s, cells, count, factors, results, lookahead);
}

fn multiply_rows<S: Simd, const VALUES: bool, const R: usize, const W: usize>(
    s: S,
    cells: &Cells,
    count: usize,
    factors: &[f32],
    results: &mut [f32],
    lookahead: &mut Lookahead,
) {
    let (depth, width) = (factors.len() / count, results.len() / count);
    let needed = if VALUES { [BLOCK, Sums::len(cells.width())] } else { [cells.width(), BLOCK] };
    assert!([depth, width] == needed && (!VALUES || suits(count, cells.width())));
    // The last row is repeated to make `R`, and gets the same results each time.
    let rows: [_; R] = std::array::from_fn(|row| row.min(count - 1));
    let (factors, results) = (factors.as_ptr(), results.as_mut_ptr());
    let factors = rows.map(|row| factors.wrapping_add(row * depth));
    let results = rows.map(|row| results.wrapping_add(row * width));
    s.enter(
        #[inline(always)]
        // SAFETY: the rows' lengths were asserted.
        move || unsafe {
            let mut ahead = *lookahead;
            match (VALUES, cells.is_q8_0()) {
                (false, false) => score::<S, false, R>(s, cells, factors, results, &mut ahead),
                (false, true) => score::<S, true, R>(s, cells, factors, results, &mut ahead),
                (true, false) => {
                    add_values::<S, false, R, W>(s, cells, factors, results, &mut ahead)
                }
                (true, true) => add_values::<S, true, R, W>(s, cells, factors, results, &mut ahead),
            }
            *lookahead = ahead;
        },
    );
}

#[inline(always)]
unsafe fn score<S: Simd, const Q8_0: bool, const R: usize>(
    s: S,
    keys: &Cells,
    queries: [*const f32; R],
    scores: [*mut f32; R],
    lookahead: &mut Lookahead,
) {
    // SAFETY: the caller's promise.
    unsafe {
        for part in 0..BLOCK_LEN / S::LANES {
            let mut sums = [s.splat(0.0); R];
            for first in (0..keys.width()).step_by(S::LANES) {
                let square = keys.load_square::<S, Q8_0>(s, part * S::LANES, first);
                for at in 0..S::LANES {
                    for row in 0..R {
                        let factor = s.splat(*queries[row].add(first).add(at));
                        sums[row] = s.mul_add(factor, s.as_float(square[at]), sums[row]);
                    }
                }
                for _ in 0..S::LANES * S::LANES / 64 {
                    lookahead.fetch();
                }
            }
            for row in 0..R {
                s.store(scores[row].add(part * S::LANES), sums[row]);
            }
        }
    }
}

#[inline(always)]
unsafe fn add_values<S: Simd, const Q8_0: bool, const R: usize, const W: usize>(
    s: S,
    values: &Cells,
    weights: [*const f32; R],
    results: [*mut f32; R],
    lookahead: &mut Lookahead,
) {
    // SAFETY: the caller's promise.
    unsafe {
        for first in (0..values.width()).step_by(W * S::LANES) {
            let mut sums = [[s.splat(0.0); W]; R];
            for row in 0..R {
                for at in 0..W {
                    sums[row][at] = s.load(results[row].add(first).add(at * S::LANES));
                }
            }
            for cell in 0..values.len() {
                if cell.is_multiple_of(BLOCK / (W * S::LANES)) {
                    lookahead.fetch();
                }
                for at in 0..W {
                    let numbers =
                        values.load::<S, Q8_0>(s, cell, first.wrapping_add(at * S::LANES));
                    for row in 0..R {
                        let weight = s.splat(*weights[row].add(cell));
                        sums[row][at] = s.mul_add(weight, numbers, sums[row][at]);
                    }
                }
            }
            for row in 0..R {
                for at in 0..W {
                    s.store(results[row].add(first).add(at * S::LANES), sums[row][at]);
                }
            }
        }
        let index = Sums::weight_index(Sums::len(values.width()));
        let mut totals = results.map(|row| *row.add(index));
        for cell in 0..values.len() {
            for row in 0..R {
                totals[row] += *weights[row].add(cell);
            }
        }
        for row in 0..R {
            *results[row].add(index) = totals[row];
        }
    }
}
