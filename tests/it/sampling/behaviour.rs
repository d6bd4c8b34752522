//! What the sampler promises, case by case.

use std::sync::Arc;

use nkeep::sampling::{
    ALTERNATIVES, HISTORY_CAPACITY, Odds, Param, SampleError, Sampler, Settings, TokenId,
    VocabFacts, inspect, is_looping, loop_remedy,
};
use rand::{RngExt, SeedableRng};

use super::reference::{Reference, softmax};
use super::{Allowed, Rng, layer, only, random_logits, sampler, survivors};

const INF: f32 = f32::INFINITY;

fn run(sampler: &mut Sampler, logits: &[f32], count: usize) -> Vec<TokenId> {
    let next = |_| {
        let token = sampler.sample(logits, None).expect("sound logits");
        sampler.accept(token);
        token
    };
    (0..count).map(next).collect()
}

#[test]
fn a_seed_gives_the_same_tokens_on_every_platform_and_version() {
    let draws = |seed| run(&mut sampler(10, only(""), seed), &[0.0; 10], 12);
    assert_eq!(draws(7), [0, 1, 7, 4, 9, 4, 7, 3, 9, 0, 1, 1]);
    assert_ne!(draws(7), draws(8));
}

#[test]
fn a_change_of_settings_keeps_the_history_and_the_random_stream() {
    let logits = random_logits(50, &mut Rng::seed_from_u64(1));
    for case in ["presence-penalty=2", "mirostat=2 mirostat-ent=1.5 mirostat-lr=0.5"] {
        let straight = run(&mut sampler(50, only(case), 3), &logits, 60);
        let mut tuned = sampler(50, only(case), 3);
        let mut tokens = run(&mut tuned, &logits, 30);
        tuned.set_settings(only("temp=0 repeat-last-n=2"));
        tuned.set_settings(only(case));
        tokens.extend(run(&mut tuned, &logits, 30));
        assert_eq!(tokens, straight);
    }
}

#[test]
fn a_longer_look_back_sees_the_older_tokens() {
    let mut sampler = sampler(3, only("temp=0 presence-penalty=5 repeat-last-n=2"), 0);
    [0, 2, 2].into_iter().for_each(|token| sampler.accept(token));
    assert_eq!(sampler.sample(&[2.0, 1.0, 0.0], None), Ok(0));
    sampler.set_settings(only("temp=0 presence-penalty=5 repeat-last-n=3"));
    assert_eq!(sampler.sample(&[2.0, 1.0, 0.0], None), Ok(1));
}

#[test]
fn control_tokens_are_never_penalised() {
    for case in ["repeat-penalty=2", "frequency-penalty=1", "dry-multiplier=1"] {
        let facts = Arc::new(VocabFacts::new(
            [(&b"a"[..], false), (b"<|end|>", true), (b"b", false)].into_iter(),
        ));
        let mut sampler = Sampler::new(facts, only(case), 0);
        sampler.set_history(&[0, 0, 0, 1, 0, 0, 0]);
        let p = survivors(&mut sampler, &[1.0; 3]);
        assert!(p[&0] < p[&1] && p[&1] == p[&2], "{case}: {p:?}");
    }
}

#[test]
fn a_dry_breaker_is_found_across_tokens() {
    let pieces = ["x", "y", "z", "a#", "#", "#b"];
    let facts = Arc::new(VocabFacts::new(pieces.iter().map(|piece| (piece.as_bytes(), false))));
    let penalty = |breaker: &str| {
        let case = format!("dry-multiplier=1 dry-base=2 dry-sequence-breaker={breaker}");
        let mut sampler = Sampler::new(facts.clone(), only(&case), 0);
        sampler.set_history(&[3, 4, 5, 0, 1, 2, 3, 4, 5, 0, 1]);
        let p = survivors(&mut sampler, &[0.0; 6]);
        (p[&0] / p[&2]).ln().round()
    };
    assert_eq!(penalty("###"), 1.0);
    assert_eq!(penalty("####"), 8.0);
}

#[test]
fn a_token_survives_the_harshest_settings() {
    let mut sampler = sampler(1, Settings::default(), 0);
    sampler.set_history(&vec![0; HISTORY_CAPACITY + 9]);
    for case in [
        "top-p=0 min-p=1 typical=0 top-nsigma=0.001 xtc-probability=1 xtc-threshold=0",
        "dry-multiplier=100 dry-base=100 dry-penalty-last-n=32768 frequency-penalty=10",
        "mirostat=2 mirostat-ent=0 temp=1e-320",
    ] {
        sampler.set_settings(only(case));
        assert_eq!(sampler.sample(&[-3.0], None), Ok(0), "{case}");
        assert!(sampler.sample(&[-3.0, 1e30, -INF, -1e30], None).is_ok_and(|id| id != 2), "{case}");
    }
}

#[test]
fn greedy_is_the_lowest_best_id_after_bias_penalties_and_grammar() {
    for greedy in ["temp=0 dynatemp-range=1 typical=0.1", "top-k=1 temp=2"] {
        let case = format!("{greedy} xtc-probability=1 logit-bias=0-9 presence-penalty=9");
        let mut sampler = sampler(6, only(&case), 0);
        sampler.accept(1);
        let logits = [5.0, 4.0, 3.0, 1.0, 2.0, 2.0];
        assert_eq!(sampler.sample(&logits, None), Ok(2));
        assert_eq!(sampler.sample(&logits, Some(&mut Allowed::new([0, 1, 3, 4, 5]))), Ok(4));
    }
}

#[test]
fn the_vocabulary_is_masked_only_after_a_refusal() {
    let mut sampler = sampler(3, only("temp=0"), 0);
    let mut grammar = Allowed::new([1, 2]);
    assert_eq!(sampler.sample(&[0.0, 2.0, 1.0], Some(&mut grammar)), Ok(1));
    assert_eq!(grammar.applied, 0);
    assert_eq!(sampler.sample(&[3.0, 1.0, 2.0], Some(&mut grammar)), Ok(2));
    assert_eq!(grammar.applied, 1);
}

#[test]
fn broken_logits_are_an_error() {
    let with = |index: usize, value| {
        let mut logits = vec![0.5; 300];
        logits[index] = value;
        logits
    };
    let broken =
        [with(0, f32::NAN), with(77, f32::NAN), with(299, f32::NAN), with(5, INF), vec![-INF; 300]];
    for case in ["", "temp=0", "top-k=40", "mirostat=2", "logit-bias=77-inf logit-bias=5-inf"] {
        let mut sampler = sampler(300, only(case), 0);
        for logits in broken.iter().chain(&[vec![INF; 300], vec![f32::NAN; 300], vec![]]) {
            assert_eq!(sampler.sample(logits, None), Err(SampleError::BrokenLogits));
            assert_eq!(sampler.explain(logits, None, 5), Err(SampleError::BrokenLogits));
            let (chosen, likeliest) = inspect(logits, 1);
            assert!(likeliest.iter().chain([&chosen]).all(|odds| odds.p.is_finite()));
        }
    }
}

#[test]
fn having_no_token_left_names_the_cause() {
    let mut sampler = sampler(2, only("logit-bias=0-inf logit-bias=1+50"), 0);
    let stuck = sampler.sample(&[0.0; 2], Some(&mut Allowed::new([0])));
    assert_eq!(stuck, Err(SampleError::GrammarStuck));
    sampler.set_banned(vec![1]);
    assert_eq!(sampler.sample(&[0.0; 2], None), Err(SampleError::NothingLeft));
}

#[test]
fn ids_out_of_range_are_ignored() {
    let settings =
        only("temp=0 logit-bias=2+9 logit-bias=4294967295+9 dry-multiplier=1 repeat-penalty=2");
    assert!(settings.check_vocabulary(2).unwrap_err().to_string().contains("0 to 1"));
    assert_eq!(only("logit-bias=1+1").check_vocabulary(2), Ok(()));
    let mut sampler = sampler(2, settings, 0);
    sampler.set_banned(vec![2, TokenId::MAX]);
    sampler.set_history(&[2, TokenId::MAX].repeat(50));
    sampler.accept(2);
    assert_eq!(sampler.sample(&[0.0, 1.0], None), Ok(1));
}

#[test]
fn inspect_gives_the_models_own_probabilities() {
    for size in [ALTERNATIVES, 128, 1000, 49_152] {
        let mut logits = random_logits(size, &mut Rng::seed_from_u64(size as u64));
        (logits[1], logits[size - 1]) = (9.5, 9.5);
        let ranked = Reference::new(0).rank(&logits);
        let p = softmax(&ranked, 1.0);
        let (chosen, likeliest) = inspect(&logits, ranked[size / 2].0);
        for (rank, odds) in likeliest.into_iter().enumerate().chain([(size / 2, chosen)]) {
            assert_eq!(odds.id, ranked[rank].0);
            assert!((f64::from(odds.p) / p[rank] - 1.0).abs() < 1e-4);
        }
    }
    let (chosen, likeliest) = inspect(&[-INF, 3.0], 9);
    assert_eq!((chosen, likeliest[0]), (Odds { id: 9, p: 0.0 }, Odds { id: 1, p: 1.0 }));
    assert_eq!(likeliest[1].p, 0.0);
}

#[test]
fn loops_are_told_from_ordinary_repeats() {
    let mut rng = Rng::seed_from_u64(6);
    let mut prose =
        |count| -> Vec<TokenId> { (0..count).map(|_| rng.random_range(0..500)).collect() };
    assert!(!is_looping(&[]) && !is_looping(&prose(2000)));
    for (period, enough) in [(1, 48), (6, 8), (20, 3), (256, 3)] {
        let (start, passage) = (prose(100), prose(period));
        let looped = [start.clone(), passage.repeat(enough)].concat();
        assert!(is_looping(&looped));
        assert!(!is_looping(&[start, passage.repeat(enough - 1)].concat()));
        assert!(!is_looping(&[looped, prose(2)].concat()));
    }
}

#[test]
fn the_remedy_breaks_a_loop_and_grows_when_asked_again() {
    let stuck = Settings::layered([&layer("temp=0 mirostat=2")]);
    let mut sampler = sampler(4, stuck.clone(), 0);
    let logits = [9.0, 1.0, 0.5, 0.0];
    let mut tokens = run(&mut sampler, &logits, 60);
    assert!(is_looping(&tokens));
    let cured = stuck.clone().with(&loop_remedy(&stuck));
    sampler.set_settings(cured.clone());
    tokens.extend(run(&mut sampler, &logits, 1));
    assert!(!is_looping(&tokens));
    assert!(loop_remedy(&cured).get(Param::DryMultiplier) > Some(cured.get(Param::DryMultiplier)));
}
