//! The online softmax, in a form whose result does not depend on where blocks begin and end.
//!
//! Scores are in bits: a weight is 2 to their power. Weights are kept relative to a whole number,
//! so bringing them to another scale is exact.
#![allow(unsafe_code)]

use std::f32::consts::{LN_2, LOG2_E};

use super::job::BLOCK;
use crate::engine::kernels::simd::Simd;

/// A weight this many bits below the highest is dropped, well before it could be subnormal.
const NEGLIGIBLE: f32 = -80.0;
/// Floats after a row's sums, of which two are used. They keep the next row on a cache line.
const TAIL: usize = 16;

/// One query and head, over the cells so far: the weighted sums of the values, then the sum of
/// the weights, and the whole score that both are relative to.
pub struct Sums<'a>(pub &'a mut [f32]);

impl Sums<'_> {
    pub fn len(value_width: usize) -> usize {
        value_width.next_multiple_of(BLOCK) + TAIL
    }

    /// Where the sum of the weights lies in a row of length `len`.
    #[inline(always)]
    pub fn weight_index(len: usize) -> usize {
        len - TAIL
    }

    #[inline(always)]
    pub fn clear(&mut self) {
        self.0.fill(0.0);
        // Finite, so that a masked score less this is not NaN.
        self.0[self.0.len() - 1] = -1e30;
    }

    #[inline(always)]
    fn top(&self) -> f32 {
        self.0[self.0.len() - 1]
    }

    #[inline(always)]
    fn raise_top(&mut self, top: f32) {
        if top > self.top() {
            let factor = power_of_two(self.top() - top);
            for sum in self.0.iter_mut() {
                *sum *= factor;
            }
            self.0[self.0.len() - 1] = top;
        }
    }

    /// Turns the first `LEN` scores into weights, and brings the sums to the same scale.
    #[inline(always)]
    pub fn weigh<S: Simd, const LEN: usize>(
        &mut self,
        s: S,
        scores: &mut [f32; BLOCK],
        biases: &[f32; BLOCK],
        softcap: f32,
    ) {
        let mut registers = [s.splat(0.0); BLOCK / 8];
        let registers = &mut registers[..LEN / S::LANES];
        let mut tops = s.splat(f32::NEG_INFINITY);
        for (at, score) in registers.iter_mut().enumerate() {
            let at = at * S::LANES;
            // SAFETY: each array holds this register.
            let (raw, bias) =
                unsafe { (s.load(scores.as_ptr().add(at)), s.load(biases.as_ptr().add(at))) };
            let capped = if softcap == 0.0 { raw } else { apply_softcap(s, raw, softcap) };
            *score = s.mul_add(bias, s.splat(LOG2_E), capped);
            tops = s.max(*score, tops);
        }
        if s.greater(tops, s.splat(self.top())) != 0 {
            self.raise_top(s.highest(tops).ceil());
        }
        let top = s.splat(self.top());
        for (at, &score) in registers.iter().enumerate() {
            // SAFETY: as above.
            unsafe { s.store(scores.as_mut_ptr().add(at * S::LANES), exp2(s, score, top)) };
        }
    }

    /// Adds the sums of the next segment.
    #[inline(always)]
    pub fn merge(&mut self, other: &[f32]) {
        let (top, sums) = other.split_last().expect("a row ends with its top");
        self.raise_top(*top);
        let factor = power_of_two(top - self.top());
        for (total, sum) in self.0.iter_mut().zip(sums) {
            *total += factor * sum;
        }
    }

    /// Writes the weighted mean, or zeros if every cell was masked.
    #[inline(always)]
    pub fn finish(&mut self, sink: Option<f32>, output: &mut [f32]) {
        let mut weight = 0.0;
        if let Some(sink) = sink {
            self.raise_top((sink * LOG2_E).ceil());
            weight = (sink * LOG2_E - self.top()).exp2();
        }
        weight += self.0[Self::weight_index(self.0.len())];
        let inverse = if weight == 0.0 { 0.0 } else { weight.recip() };
        for (output, sum) in output.iter_mut().zip(self.0.iter()) {
            *output = sum * inverse;
        }
    }
}

/// For a whole `exponent` of 0 or less.
#[inline(always)]
fn power_of_two(exponent: f32) -> f32 {
    if exponent < NEGLIGIBLE { 0.0 } else { f32::from_bits(((exponent + 127.0) as u32) << 23) }
}

/// `2^(x − top)` for a whole `top`, within 4 parts in a million. Its digits depend on `x` alone.
#[inline(always)]
fn exp2<S: Simd>(s: S, x: S::F, top: S::F) -> S::F {
    let whole = s.round(x);
    let (fraction, exponent) = (s.sub(x, whole), s.sub(whole, top));
    let mut series = s.splat(LN_2 * LN_2 * LN_2 * LN_2 * LN_2 / 120.0);
    for term in
        [LN_2 * LN_2 * LN_2 * LN_2 / 24.0, LN_2 * LN_2 * LN_2 / 6.0, LN_2 * LN_2 / 2.0, LN_2, 1.0]
    {
        series = s.mul_add(series, fraction, s.splat(term));
    }
    // Adding 2^23 leaves the biased exponent in the low bits.
    let power = s.shl(s.to_bits(s.add(exponent, s.splat((1 << 23) as f32 + 127.0))), 23);
    s.zero_if_less(exponent, s.splat(NEGLIGIBLE), s.mul(series, s.as_float(power)))
}

/// `softcap × tanh(score / softcap)`, for a score in bits.
#[inline(always)]
fn apply_softcap<S: Simd>(s: S, score: S::F, softcap: f32) -> S::F {
    let (one, doubled) = (s.splat(1.0), s.mul(score, s.splat(2.0 / softcap)));
    let rising = exp2(s, s.min(s.splat(-NEGLIGIBLE), doubled), s.splat(0.0));
    s.mul(s.splat(softcap * LOG2_E), s.div(s.sub(rising, one), s.add(rising, one)))
}
