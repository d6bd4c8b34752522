//! The fast sampler gives the reference's token and leaves the reference's random state.

use nkeep::sampling::{Mask, Overrides, Param, Settings};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::reference::{Reference, softmax};
use super::{Allowed, Rng, only, random_logits, sampler, survivors};

fn tied_logits(size: usize, rng: &mut Rng) -> Vec<f32> {
    let levels = [-4.0, -1.5, -0.0, 0.0, 0.5, 2.0];
    (0..size).map(|_| levels[rng.random_range(0..levels.len())]).collect()
}

/// One sampler goes through every setting, so its scratch buffers are always stale.
fn check_grid(size: usize, draws: usize, make_logits: fn(usize, &mut Rng) -> Vec<f32>) {
    let logits = make_logits(size, &mut Rng::seed_from_u64(size as u64));
    let (mut fast, mut plain) = (sampler(size, Settings::default(), 7), Reference::new(7));
    let ranked = plain.rank(&logits);
    for temperature in [0.0, 0.01, 0.7, 1.0, 1.5] {
        for top_k in [0, 1, 30, 64, 128, size + 5] {
            for top_p in [0.01, 0.9, 0.95, 1.0] {
                let case = format!("temp={temperature} top-k={top_k} top-p={top_p}");
                plain.settings = only(&case);
                fast.set_settings(only(&case));
                let survivors = plain.filter(ranked.clone());
                for _ in 0..draws {
                    let expected = plain.draw(survivors.clone());
                    assert_eq!(fast.sample(&logits, None), Ok(expected), "{size} logits, {case}");
                    assert_eq!(fast.rng(), &plain.rng, "{size} logits, {case}");
                }
            }
        }
    }
}

#[test]
fn grid_of_small_vocabularies() {
    for size in [1, 17, 65, 257, 4096, 4097] {
        check_grid(size, 4, random_logits);
        check_grid(size, 4, tied_logits);
    }
}

#[test]
fn grid_of_152_000_random_logits() {
    check_grid(152_000, 2, random_logits);
}

#[test]
fn grid_of_152_000_tied_logits() {
    check_grid(152_000, 2, tied_logits);
}

fn random_settings(size: usize, rng: &mut Rng) -> Settings {
    let mut layer = Overrides::default();
    for param in Param::ALL {
        let value = match (rng.random_range(0..3), param.spec().off) {
            (0, _) => param.at_slider_position(rng.random::<f64>().powi(2)),
            (1, Some(off)) => off,
            _ => continue,
        };
        layer.set_value(param, value).expect("the slider stays in range");
    }
    for bias in ["+4", "-1.5", "-inf"] {
        let token = rng.random_range(1..size + 9);
        layer.set("logit-bias", &format!("{token}{bias}")).expect("a valid bias");
    }
    Settings::layered([&layer])
}

#[test]
fn random_walk_over_every_stage_with_live_changes_rewinds_and_a_grammar() {
    let mut rng = Rng::seed_from_u64(3);
    for size in [5, 130, 700] {
        let (mut fast, mut plain) = (sampler(size, Settings::default(), 9), Reference::new(9));
        for step in 0..400 {
            plain.settings = random_settings(size, &mut rng);
            fast.set_settings(plain.settings.clone());
            if step % 10 == 0 {
                plain.history.truncate(rng.random_range(0..60));
                fast.set_history(&plain.history);
            }
            let mut logits = random_logits(size, &mut rng);
            // Favouring a few tokens makes repeats for the penalties to find.
            logits[..4].iter_mut().for_each(|logit| *logit = *logit / 3.0 + 7.0);
            let mut grammar = Allowed::new((0..size as u32).step_by(2));
            let constrained = rng.random_bool(0.3) && plain.settings.get(Param::Mirostat) == 0.0;
            for _ in 0..2 {
                let mut expected = plain.sample(&logits);
                if constrained && !grammar.allows(expected) {
                    let mut masked = logits.clone();
                    grammar.apply(&mut masked);
                    expected = plain.sample(&masked);
                }
                let token = fast.sample(&logits, constrained.then_some(&mut grammar));
                assert_eq!(token, Ok(expected), "{:?}", plain.settings);
                assert_eq!(fast.rng(), &plain.rng);
                let token = *[expected, 0, 1].choose(&mut rng).unwrap();
                fast.accept(token);
                plain.history.push(token);
            }
        }
    }
}

#[test]
fn top_p_at_a_boundary_and_one_float_either_side() {
    for (size, kept) in [(4, 2), (10, 7), (10, 9), (1000, 250)] {
        let boundary = kept as f64 / size as f64;
        // One impossible token lets top-k be on without removing anything.
        let logits = [vec![1.25; size], vec![f32::NEG_INFINITY]].concat();
        let cases =
            [(boundary.next_down(), kept), (boundary, kept), (boundary.next_up(), kept + 1)];
        for (top_p, expected) in cases {
            for top_k in [0, size] {
                let settings = only(&format!("top-p={top_p} top-k={top_k}"));
                let found = survivors(&mut sampler(size + 1, settings, 0), &logits);
                assert!(found.into_keys().eq(0..expected), "top-p {top_p}, top-k {top_k}");
            }
        }
    }
}

#[test]
fn top_p_is_exact_where_the_vectorised_sum_is_too_rough_to_tell() {
    let logits = random_logits(3000, &mut Rng::seed_from_u64(5));
    let p = softmax(&Reference::new(0).rank(&logits), 1.0);
    for kept in [1, 7, 64, 65, 400] {
        let boundary: f64 = p[..kept].iter().sum();
        for (top_p, expected) in [(boundary - 1e-11, kept), (boundary + 1e-11, kept + 1)] {
            let mut sampler = sampler(logits.len(), only(&format!("top-p={top_p}")), 0);
            assert_eq!(survivors(&mut sampler, &logits).len(), expected);
        }
    }
}
