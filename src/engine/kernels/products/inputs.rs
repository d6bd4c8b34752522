//! Rounds a column to signed bytes, in blocks as long as the weights' own, as ggml does.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use bytemuck::cast;

use super::formats::{Format, STRIPS, offset};
use crate::engine::kernels::simd::{Simd, highest_of_eight};

/// A block whose numbers are all below this counts as zero, so that its scale has an inverse.
const TINY: f32 = 1e-30;

/// The part of a column that meets the weights in one step.
#[derive(Clone, Copy)]
#[repr(C, align(32))]
pub struct Input {
    /// Four bytes each, from -127 to 127.
    pub quads: [[i32; 8]; STRIPS],
    /// For each group, its sum times minus the weights' offset. If the weights have mins, the bits
    /// of minus its sum as a float.
    pub corrections: [[i32; 2]; STRIPS],
    /// For each block.
    pub scales: [f32; STRIPS],
}

impl Default for Input {
    fn default() -> Self {
        Self { quads: [[0; _]; _], corrections: [[0; _]; _], scales: [0.0; _] }
    }
}

impl Input {
    /// `numbers` are whole blocks, up to a step's depth.
    #[inline(always)]
    pub fn quantize<S: Simd, F: Format>(&mut self, _: S, numbers: &[f32]) {
        for (block, numbers) in numbers.chunks_exact(F::BLOCK).enumerate() {
            // SAFETY: every `Simd` has AVX2.
            let top = unsafe { highest_magnitude(numbers) };
            self.scales[block] = top / 127.0;
            let inverse = if top < TINY { 0.0 } else { 127.0 / top };
            for (numbers, strip) in numbers.as_chunks().0.iter().zip(block * F::BLOCK / 32..) {
                // SAFETY: as above.
                let (quads, [first, second]) = unsafe { round(numbers, inverse) };
                let sums = if F::GROUP == 32 { [first + second, 0] } else { [first, second] };
                self.quads[strip] = quads;
                self.corrections[strip] = sums.map(correction::<S, F>);
            }
        }
    }
}

#[inline(always)]
fn correction<S: Simd, F: Format>(sum: i32) -> i32 {
    if F::HAS_MINS { cast(-sum as f32) } else { -sum * i32::from(offset::<S, F>()) }
}

#[inline]
#[target_feature(enable = "avx2")]
fn highest_magnitude(numbers: &[f32]) -> f32 {
    // As integers, magnitudes keep their order and NaN is the highest.
    let mut tops = _mm256_setzero_si256();
    for &eight in numbers.as_chunks::<8>().0 {
        tops = _mm256_max_epi32(tops, _mm256_and_si256(cast(eight), _mm256_set1_epi32(i32::MAX)));
    }
    let tops = _mm256_castsi256_ps(tops);
    let has_nan = _mm256_movemask_ps(_mm256_cmp_ps::<_CMP_UNORD_Q>(tops, tops)) != 0;
    if has_nan { f32::NAN } else { highest_of_eight(tops) }
}

/// The bytes, and the sum of each 16.
#[inline]
#[target_feature(enable = "avx2")]
fn round(numbers: &[f32; 32], factor: f32) -> ([i32; 8], [i32; 2]) {
    let mut whole = [_mm256_setzero_si256(); 4];
    for (whole, &eight) in whole.iter_mut().zip(numbers.as_chunks::<8>().0) {
        *whole = _mm256_cvtps_epi32(_mm256_mul_ps(cast(eight), _mm256_set1_ps(factor)));
    }
    let [a, b, c, d] = whole;
    let bytes = _mm256_packs_epi16(_mm256_packs_epi32(a, b), _mm256_packs_epi32(c, d));
    let bytes = _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
    let unsigned = _mm256_xor_si256(bytes, _mm256_set1_epi8(i8::MIN));
    let eights = _mm256_sad_epu8(unsigned, _mm256_setzero_si256());
    let sums: [i32; 8] = cast(_mm256_add_epi32(eights, _mm256_bsrli_epi128::<8>(eights)));
    (cast(bytes), [sums[0] - 16 * 128, sums[4] - 16 * 128])
}
