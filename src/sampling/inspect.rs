//! The model's own probabilities at one position, recorded for every token of a reply.

use super::field::TokenLogit;
use super::kernel::{self, BLOCK};
use super::{ALTERNATIVES, Odds, TokenId};

/// The odds of the chosen token, and of the likeliest in order. Places that no possible token
/// fills, and logits that make no sense, get a probability of zero.
pub fn inspect(logits: &[f32], chosen: TokenId) -> (Odds, [Odds; ALTERNATIVES]) {
    inspect_top(logits, chosen)
}

/// The same with any number of the likeliest.
pub fn inspect_top<const N: usize>(logits: &[f32], chosen: TokenId) -> (Odds, [Odds; N]) {
    let (whole, rest) = kernel::split(logits);
    let blocks = || whole.iter().chain([&rest]);

    let mut best = [TokenLogit { logit: f32::NEG_INFINITY, id: 0 }; N];
    for (index, block) in blocks().enumerate() {
        if kernel::peak(block) <= best[N - 1].logit {
            continue;
        }
        for (id, &logit) in ((index * BLOCK) as TokenId..).zip(block) {
            if logit > best[N - 1].logit {
                let place = best.partition_point(|entry| entry.logit >= logit);
                best[place..].rotate_right(1);
                best[place] = TokenLogit { logit, id };
            }
        }
    }

    let top = best[0].logit;
    let mass: f64 = blocks().map(|block| kernel::mass(block, top, 1.0)).sum();
    let odds = |entry: TokenLogit| {
        let p = (entry.weight(top, 1.0) / mass) as f32;
        Odds { id: entry.id, p: if p.is_finite() { p } else { 0.0 } }
    };
    let logit = logits.get(chosen as usize).copied().unwrap_or(f32::NEG_INFINITY);
    (odds(TokenLogit { logit, id: chosen }), best.map(odds))
}
