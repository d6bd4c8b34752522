//! Seeded input for the parsers' tests.

use std::ops::Range;

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

pub fn rng() -> Xoshiro256PlusPlus {
    Xoshiro256PlusPlus::seed_from_u64(1)
}

/// `NKEEP_FUZZ=100` makes it a hundred times as many.
pub fn rounds(usual: usize) -> Range<usize> {
    0..usual * std::env::var("NKEEP_FUZZ").map_or(1, |scale| scale.parse().expect("a number"))
}

/// Up to `most` of the pieces, joined.
pub fn text(rng: &mut Xoshiro256PlusPlus, pieces: &[&str], most: usize) -> String {
    (0..rng.random_range(0..=most)).filter_map(|_| pieces.choose(rng).copied()).collect()
}

/// `whole` with a few bytes changed, stretches dropped, or numbers made huge.
pub fn damaged(rng: &mut Xoshiro256PlusPlus, whole: &[u8]) -> Vec<u8> {
    let mut bytes = whole.to_vec();
    for _ in 0..rng.random_range(1..4) {
        let start = rng.random_range(0..bytes.len());
        let stretch = start..bytes.len().min(start + rng.random_range(1..=8));
        match rng.random_range(0..4) {
            0 => bytes[start] = rng.random(),
            1 => bytes[start] = rng.random_range(0..16),
            2 => bytes[stretch].fill(0xff),
            _ => drop(bytes.drain(stretch)),
        }
    }
    bytes
}
