//! The two loops that touch every logit, shaped so that the compiler vectorises them.

use std::f32::consts::{LN_2, LOG2_E};

pub const BLOCK: usize = 128;
const LANES: usize = 16;

/// A bound on the relative error of a sum of [`mass`] over a vocabulary.
pub const MASS_ERROR: f64 = 2e-5;

pub type Block = [f32; BLOCK];

/// The whole blocks, and the rest padded with impossible tokens.
pub fn split(logits: &[f32]) -> (&[Block], Block) {
    let (whole, rest) = logits.as_chunks();
    let mut last = [f32::NEG_INFINITY; BLOCK];
    last[..rest.len()].copy_from_slice(rest);
    (whole, last)
}

/// One instruction, unlike `f32::max`. A NaN on the right wins.
#[inline(always)]
fn larger(a: f32, b: f32) -> f32 {
    if a > b { a } else { b }
}

/// The largest logit, or infinity if any is NaN.
#[inline(never)]
pub fn peak(block: &Block) -> f32 {
    let mut peaks = [f32::NEG_INFINITY; LANES];
    for row in block.as_chunks::<LANES>().0 {
        for lane in 0..LANES {
            peaks[lane] = larger(peaks[lane], row[lane]);
        }
    }
    let (front, back) = block.split_at(BLOCK / 2);
    let broken = front.iter().zip(back).fold(false, |any, (a, b)| any | a.is_nan() | b.is_nan());
    if broken { f32::INFINITY } else { fold(peaks, larger) }
}

/// The sum of `exp((logit - top) * scale)`, where no logit is above `top`.
#[inline(never)]
pub fn mass(block: &Block, top: f32, scale: f32) -> f64 {
    let scale = scale * LOG2_E;
    let mut sums = [0.0; LANES];
    for row in block.as_chunks::<LANES>().0 {
        for lane in 0..LANES {
            sums[lane] += exp2((row[lane] - top) * scale);
        }
    }
    f64::from(fold(sums, |a, b| a + b))
}

#[inline(always)]
fn fold(lanes: [f32; LANES], join: impl Fn(f32, f32) -> f32) -> f32 {
    // Seen through, this reduction makes the compiler shuffle lanes throughout the loop before it.
    let lanes = std::hint::black_box(lanes);
    let half: [f32; 8] = std::array::from_fn(|i| join(lanes[i], lanes[i + 8]));
    let quarter: [f32; 4] = std::array::from_fn(|i| join(half[i], half[i + 4]));
    join(join(quarter[0], quarter[2]), join(quarter[1], quarter[3]))
}

/// For `x <= 0`, within 4 parts in a million. It bottoms out at 2^-100, clear of slow subnormals.
#[inline(always)]
pub fn exp2(x: f32) -> f32 {
    // Adding this rounds to a whole number, and leaves that number in the low bits.
    const ROUND: f32 = 1.5 * (1 << 23) as f32;
    const C2: f32 = LN_2 * LN_2 / 2.0;
    const C3: f32 = C2 * LN_2 / 3.0;
    const C4: f32 = C3 * LN_2 / 4.0;
    const C5: f32 = C4 * LN_2 / 5.0;
    let x = larger(x, -100.0);
    let rounded = x + ROUND;
    let f = x - (rounded - ROUND);
    let square = f * f;
    let series = (1.0 + f * LN_2) + square * ((C2 + f * C3) + square * (C4 + f * C5));
    f32::from_bits(series.to_bits().wrapping_add(rounded.to_bits() << 23))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mass_stays_well_within_its_stated_error() {
        for step in 0..4000 {
            let logit = 7.3 - step as f32 * 0.01;
            let exact = BLOCK as f64 * (f64::from(logit) - f64::from(7.3f32)).exp();
            let error = (mass(&[logit; BLOCK], 7.3, 1.0) / exact - 1.0).abs();
            assert!(error < MASS_ERROR / 2.0, "{error} at {logit}");
        }
    }

    #[test]
    fn peak_sees_every_position() {
        for index in 0..BLOCK {
            for (value, expected) in [(2.0, 2.0), (f32::NAN, f32::INFINITY)] {
                let mut block = [-1.0; BLOCK];
                block[index] = value;
                assert_eq!(peak(&block), expected);
            }
        }
    }
}
