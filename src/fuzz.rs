//! Seeded input for the parsers' tests. The integration tests include this file by its path.

use std::ops::Range;

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use serde_json::{Value, json};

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

/// `whole` with one value left out, or replaced by an odd one or by another of its own.
pub fn damaged_json(rng: &mut Xoshiro256PlusPlus, whole: &Value) -> Value {
    let mut places = Vec::new();
    pointers(whole, String::new(), &mut places);
    let odd = json!([
        null,
        true,
        -1,
        0,
        4,
        23,
        0.5,
        1e39,
        i64::MAX,
        i64::MIN,
        u64::MAX,
        "",
        "é\u{1b}\n",
        [],
        {}
    ]);
    let [place, other] = [(); 2].map(|()| &places[rng.random_range(0..places.len())]);
    let (mut damaged, (parent, key)) = (whole.clone(), place.rsplit_once('/').unwrap_or_default());
    let replacement = match (rng.random_range(0..4), damaged.pointer_mut(parent)) {
        (0, Some(Value::Object(fields))) => {
            fields.shift_remove(key);
            return damaged;
        }
        (1, _) => whole.pointer(other),
        _ => odd.as_array().and_then(|odd| odd.choose(rng)),
    };
    *damaged.pointer_mut(place).expect("a place") = replacement.expect("a value").clone();
    damaged
}

fn pointers(value: &Value, own: String, all: &mut Vec<String>) {
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        pointers(item, format!("{own}/{index}"), all);
    }
    for (key, item) in value.as_object().into_iter().flatten() {
        pointers(item, format!("{own}/{}", key.replace('~', "~0").replace('/', "~1")), all);
    }
    all.push(own);
}
