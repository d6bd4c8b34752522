//! The controller, the store and llama.cpp together, under the two oracles: the logits are those
//! of a fresh evaluation, and the window's tokens spell the conversation.

mod checked;
mod counts;
mod render;
mod traces;
mod walker;

use render::Template;
use walker::Walker;

use crate::support::{Kind, number_from_env};

/// `NKEEP_WALK_STEPS` and `NKEEP_WALK_SEED` set the length and course of each walk. The seed fixes
/// the user's choices; when the engine hears of them is left to chance.
fn walk(kind: Kind) {
    let (steps, seed) =
        (number_from_env("NKEEP_WALK_STEPS", 40), number_from_env("NKEEP_WALK_SEED", 1));
    for template in Template::ALL {
        let mut walker = Walker::new(kind, template, seed * 16 + kind as u64 * 2 + template as u64);
        walker.remember();
        walker.crowd();
        for step in 0..steps {
            println!("-- {kind:?}, {template:?}, step {step}");
            walker.step();
        }
        walker.forget();
        let tally = &walker.tally;
        println!("{kind:?}, {template:?}: {steps} steps, {tally:?}");
        assert!(tally.most_at_once >= 3, "no replies ran together");
        assert!(tally.logit_checks as u64 >= steps && tally.swaps > 0, "too little was tried");
        assert!(tally.in_snapshots > 0, "no snapshot was checked");
    }
}

#[test]
fn plain_memory_survives_a_random_walk() {
    walk(Kind::Plain);
}

#[test]
fn sliding_memory_survives_a_random_walk() {
    walk(Kind::Sliding);
}

#[test]
fn recurrent_memory_survives_a_random_walk() {
    walk(Kind::Recurrent);
}

#[test]
fn hybrid_memory_survives_a_random_walk() {
    walk(Kind::Hybrid);
}

#[test]
fn long_rope_survives_a_random_walk() {
    walk(Kind::LongRope);
}
