//! `explain` tells the truth about `sample`, and `sample` draws with those chances.

use nkeep::sampling::{Mask, Stage};
use rand::SeedableRng;

use super::{Allowed, Rng, only, random_logits, sampler};

fn logits_of(p: &[f32]) -> Vec<f32> {
    p.iter().map(|p| p.ln()).collect()
}

/// Pearson's test at the 0.1% level, by Wilson and Hilferty's approximation.
fn assert_drawn_as(expected: &[f64], mut draw: impl FnMut() -> u32, case: &str) {
    const DRAWS: usize = 20_000;
    let mut counts = vec![0.0; expected.len()];
    (0..DRAWS).for_each(|_| counts[draw() as usize] += 1.0);
    let (mut statistic, mut freedom) = (0.0, -1.0);
    for (count, p) in counts.into_iter().zip(expected) {
        let mean = p * DRAWS as f64;
        if mean == 0.0 {
            assert_eq!(count, 0.0, "{case}");
        } else {
            statistic += (count - mean).powi(2) / mean;
            freedom += 1.0;
        }
    }
    let spread: f64 = 2.0 / (9.0 * freedom);
    let limit = freedom * (1.0 - spread + 3.09 * spread.sqrt()).powi(3);
    assert!(statistic < limit, "{case}: chi-squared is {statistic}, over {limit}");
}

#[test]
fn draws_follow_the_tempered_distribution() {
    let p = [0.05, 0.4, 0.0, 0.25, 0.02, 0.18, 0.1];
    let logits = logits_of(&p);
    for temperature in [0.6, 1.0, 1.8] {
        let weights = p.map(|p| f64::from(p).powf(1.0 / temperature));
        let expected = weights.map(|weight| weight / weights.iter().sum::<f64>());
        let case = format!("temp={temperature}");
        let mut sampler = sampler(p.len(), only(&case), 1);
        assert_drawn_as(&expected, || sampler.sample(&logits, None).unwrap(), &case);
    }
}

#[test]
fn draws_follow_the_explained_chances() {
    let logits = logits_of(&[0.05, 0.35, 0.03, 0.25, 0.02, 0.18, 0.12]);
    for (case, allowed) in [
        ("top-p=0.92 temp=0.7", 0..7),
        ("xtc-probability=0.4 xtc-threshold=0.15 dynatemp-range=0.5", 0..7),
        ("top-k=3 xtc-probability=0.5 xtc-threshold=0.3", 2..7),
    ] {
        let mut grammar = Allowed::new(allowed);
        let mut sampler = sampler(7, only(case), 2);
        let mut expected = [0.0; 7];
        for candidate in sampler.explain(&logits, Some(&mut grammar), 7).unwrap() {
            expected[candidate.id as usize] = candidate.sampled_p.into();
            assert_eq!(candidate.cut.is_some(), candidate.sampled_p == 0.0, "{case}");
        }
        assert!((expected.iter().sum::<f64>() - 1.0).abs() < 1e-6);
        assert_drawn_as(&expected, || sampler.sample(&logits, Some(&mut grammar)).unwrap(), case);
    }
}

#[test]
fn each_cut_names_the_first_stage_that_made_it() {
    use Stage::*;
    let p = [0.4, 0.3, 0.15, 0.1, 0.05];
    let logits = logits_of(&p);
    let cuts = |case: &str, mask: Option<&mut dyn Mask>| -> Vec<_> {
        let candidates = sampler(5, only(case), 0).explain(&logits, mask, 5).unwrap();
        assert!(candidates.iter().zip(p).all(|(found, p)| (found.model_p - p).abs() < 1e-4));
        candidates.iter().filter_map(|candidate| Some((candidate.id, candidate.cut?))).collect()
    };
    assert_eq!(cuts("top-k=4 top-p=0.8 min-p=0.5", None), [(2, MinP), (3, TopP), (4, TopK)]);
    assert_eq!(cuts("top-p=0.9 min-p=0.5", None), [(2, MinP), (3, MinP), (4, TopP)]);
    assert_eq!(cuts("top-nsigma=2 top-k=3", None), [(3, TopK), (4, TopNSigma)]);
    assert_eq!(cuts("typical=0.5", None), [(2, Typical), (3, Typical), (4, Typical)]);
    assert_eq!(cuts("xtc-probability=1 xtc-threshold=0.2", None), [(0, Xtc)]);
    assert_eq!(cuts("xtc-probability=0.9 xtc-threshold=0.2", None), []);
    assert_eq!(cuts("mirostat=2 mirostat-ent=2", None), [(4, Mirostat)]);
    assert_eq!(
        cuts("temp=0 logit-bias=0-inf", Some(&mut Allowed::new([0, 2, 3]))),
        [(0, Banned), (1, Grammar), (3, Temperature), (4, Grammar)]
    );
}

#[test]
fn a_strong_survivor_is_listed_after_the_likeliest() {
    let logits = logits_of(&[0.001, 0.5, 0.3, 0.195, 0.004]);
    let candidates = sampler(5, only("logit-bias=0+9"), 0).explain(&logits, None, 2).unwrap();
    assert_eq!(candidates.iter().map(|candidate| candidate.id).collect::<Vec<_>>(), [1, 2, 0]);
    assert!(candidates[2].model_p < 0.002 && candidates[2].sampled_p > 0.8);
}

#[test]
fn explaining_changes_no_later_token() {
    for case in ["xtc-probability=0.5 repeat-penalty=1.3 dry-multiplier=1", "mirostat=2"] {
        let (mut watched, mut alone) = (sampler(200, only(case), 4), sampler(200, only(case), 4));
        let mut rng = Rng::seed_from_u64(8);
        for _ in 0..50 {
            let logits = random_logits(200, &mut rng);
            watched.explain(&logits, Some(&mut Allowed::new(0..50)), 8).unwrap();
            let token = alone.sample(&logits, None).unwrap();
            assert_eq!(watched.sample(&logits, None), Ok(token));
            watched.accept(token);
            alone.accept(token);
        }
    }
}
