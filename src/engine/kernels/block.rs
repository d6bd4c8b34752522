//! The arithmetic for one block of cached tokens, in AVX2 registers. All sums are 32-bit.
//!
//! Closures are avoided here: one that is passed to `std` is not inlined across target features.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::job::Grid;
use crate::sampling::exp2;

pub const BLOCK: usize = 64;
/// Two registers of floats, or one of halves.
pub const LANES: usize = 16;
/// Their sums take 12 of the 16 registers.
pub const ROWS: usize = 6;

pub type Floats = [f32; LANES];
pub type Halves = [u16; LANES];
pub type Scores = [Floats; BLOCK / LANES];

/// A matrix in the order that [`Self::multiply`] reads it: 16 columns at a time, from the top down.
#[derive(Default)]
pub struct Panels {
    data: Vec<__m256i>,
    height: usize,
    /// An address to fetch from, as far as the matrix is long, while it is multiplied.
    upcoming: usize,
}

impl Panels {
    /// A row for each token of the block.
    #[target_feature(enable = "avx2,fma,f16c")]
    pub fn fill(&mut self, cache: &Grid<Halves>, first: usize, head: usize) {
        self.reshape(BLOCK, cache.width);
        for token in 0..BLOCK {
            let panels = self.data.as_chunks_mut::<BLOCK>().0;
            for (panel, &part) in panels.iter_mut().zip(cache.row(first + token, head)) {
                panel[token] = cast(part);
            }
        }
    }

    /// A column for each token of the block.
    #[target_feature(enable = "avx2,fma,f16c")]
    pub fn fill_transposed(&mut self, cache: &Grid<Halves>, first: usize, head: usize) {
        self.reshape(cache.width * LANES, BLOCK / LANES);
        for (panel, first) in self.data.chunks_exact_mut(self.height).zip((first..).step_by(LANES))
        {
            let mut rows = [&[][..]; LANES];
            for (token, row) in rows.iter_mut().enumerate() {
                *row = bytemuck::cast_slice::<_, [u16; 8]>(cache.row(first + token, head));
            }
            for (at, eight) in panel.as_chunks_mut::<8>().0.iter_mut().enumerate() {
                // Each half of a register holds an 8×8 square; three riffles transpose it.
                let mut square = [_mm256_setzero_si256(); 8];
                for (token, row) in square.iter_mut().enumerate() {
                    *row = _mm256_set_m128i(cast(rows[token + 8][at]), cast(rows[token][at]));
                }
                for _ in 0..3 {
                    let before = square;
                    for (row, pair) in square.as_chunks_mut().0.iter_mut().enumerate() {
                        let (a, b) = (before[row], before[row + 4]);
                        *pair = [_mm256_unpacklo_epi16(a, b), _mm256_unpackhi_epi16(a, b)];
                    }
                }
                *eight = square;
            }
        }
    }

    fn reshape(&mut self, height: usize, panels: usize) {
        self.height = height;
        self.data.resize(height * panels, bytemuck::Zeroable::zeroed());
    }

    /// Has [`Self::multiply`] fetch `head`'s share of the block that starts at token `first`. A
    /// token's heads lie side by side, and memory serves a run faster than one head's own rows.
    pub fn look_ahead(&mut self, cache: &Grid<Halves>, first: usize, head: usize) {
        let start = first * cache.token_stride + head * self.data.len();
        let next = cache.data.get(start).map(|next| next.as_ptr().addr());
        self.upcoming = next.unwrap_or(self.data.as_ptr().addr());
    }

    /// Adds `R` rows of `factors` times this matrix to `R` rows of `sums`.
    #[inline(never)]
    #[target_feature(enable = "avx2,fma,f16c")]
    pub fn multiply<const R: usize>(&self, factors: &[Floats], sums: &mut [Floats]) {
        let (height, width) = (self.height, self.data.len() / self.height);
        let mut rows = [&[][..]; R];
        for (index, row) in rows.iter_mut().enumerate() {
            *row = &factors.as_flattened()[index * height..][..height];
        }
        let mut upcoming = std::ptr::without_provenance::<Halves>(self.upcoming);
        for column in 0..width {
            let panel = &self.data[column * height..][..height];
            let mut held = [[_mm256_setzero_ps(); 2]; R];
            for (row, held) in held.iter_mut().enumerate() {
                *held = cast(sums[row * width + column]);
            }
            for (at, &halves) in panel.iter().enumerate() {
                _mm_prefetch::<_MM_HINT_T1>(upcoming.wrapping_add(at).cast());
                let [left, right] = widen(cast(halves));
                for (held, row) in held.iter_mut().zip(rows) {
                    let factor = _mm256_set1_ps(row[at]);
                    held[0] = _mm256_fmadd_ps(factor, left, held[0]);
                    held[1] = _mm256_fmadd_ps(factor, right, held[1]);
                }
            }
            for (row, held) in held.into_iter().enumerate() {
                sums[row * width + column] = cast(held);
            }
            upcoming = upcoming.wrapping_add(height);
        }
    }
}

/// One query's softmax over the tokens so far. Scores are in bits: a weight is 2 to their power.
#[derive(Clone, Copy)]
pub struct Softmax {
    pub top: f32,
    /// Of the weights, which are relative to `top`.
    pub sum: Floats,
}

impl Softmax {
    /// Finite, so that a masked score less this is not NaN.
    pub const EMPTY: Self = Self { top: -1e30, sum: [0.0; LANES] };

    /// Turns `scores` into weights, and brings the `sums` of earlier ones to the same scale.
    #[inline(never)]
    #[target_feature(enable = "avx2,fma,f16c")]
    pub fn take(&mut self, scores: &mut Scores, mask: &Scores, sums: &mut [Floats]) {
        for (score, bias) in scores.as_flattened_mut().iter_mut().zip(mask.as_flattened()) {
            *score += bias;
        }
        let top = highest(scores);
        if top > self.top {
            let shrink = exp2(self.top - top);
            for sums in [&mut self.sum, sums.as_flattened_mut()] {
                for sum in sums {
                    *sum *= shrink;
                }
            }
            self.top = top;
        }
        for score in scores.as_flattened_mut() {
            *score = exp2(*score - self.top);
        }
        for weights in scores {
            for (sum, weight) in self.sum.iter_mut().zip(weights) {
                *sum += *weight;
            }
        }
    }
}

/// False if every token is masked.
#[target_feature(enable = "avx2,fma,f16c")]
pub fn read_mask(halves: &[Halves], mask: &mut Scores) -> bool {
    for (mask, &halves) in mask.iter_mut().zip(halves) {
        *mask = cast(widen(halves));
        for bias in mask {
            *bias *= std::f32::consts::LOG2_E;
        }
    }
    highest(mask) > f32::NEG_INFINITY
}

#[inline]
#[target_feature(enable = "avx2,fma,f16c")]
fn highest(scores: &Scores) -> f32 {
    let mut tops = _mm256_set1_ps(f32::NEG_INFINITY);
    for &eight in scores.as_flattened().as_chunks::<8>().0 {
        tops = _mm256_max_ps(cast(eight), tops);
    }
    tops = _mm256_max_ps(tops, _mm256_permute2f128_ps::<1>(tops, tops));
    tops = _mm256_max_ps(tops, _mm256_permute_ps::<0b11_10>(tops));
    _mm256_cvtss_f32(_mm256_max_ps(tops, _mm256_permute_ps::<1>(tops)))
}

#[inline]
#[target_feature(enable = "avx2,fma,f16c")]
fn widen(halves: Halves) -> [__m256; 2] {
    let [left, right] = cast(halves);
    [_mm256_cvtph_ps(left), _mm256_cvtph_ps(right)]
}
