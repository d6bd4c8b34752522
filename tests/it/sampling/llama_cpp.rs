//! Each stage keeps the tokens that llama.cpp's keeps, with the same probabilities.

use std::collections::BTreeMap;
use std::sync::Arc;

use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::model::params::LlamaModelParams;
use llama_cpp_2::sampling::LlamaSampler;
use llama_cpp_2::token::LlamaToken;
use llama_cpp_2::token::data::LlamaTokenData;
use llama_cpp_2::token::data_array::LlamaTokenDataArray;
use llama_cpp_2::token::logit_bias::LlamaLogitBias;
use nkeep::sampling::{Param, Sampler, Settings, TokenId, VocabFacts};
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use super::{Rng, layer, only, random_logits, sampler, survivors};
use crate::support::{Kind, fixture};

fn model() -> LlamaModel {
    let params = LlamaModelParams::default().with_vocab_only(true);
    LlamaModel::load_from_file(nkeep::engine::init(), fixture(Kind::Plain), &params)
        .expect("the fixture loads")
}

/// The chain that llama.cpp's `common_sampler_init` builds.
fn chain(model: &LlamaModel, settings: &Settings, seed: u32) -> LlamaSampler {
    let get = |param| settings.get(param) as f32;
    let biases = settings.logit_bias.iter();
    let biases: Vec<_> =
        biases.map(|(&id, &bias)| LlamaLogitBias::new(LlamaToken(id as i32), bias)).collect();
    let bias = LlamaSampler::logit_bias(model.n_vocab(), &biases);
    if get(Param::Mirostat) == 2.0 {
        return LlamaSampler::chain_simple([
            bias,
            LlamaSampler::temp(get(Param::Temperature)),
            LlamaSampler::mirostat_v2(seed, get(Param::MirostatTarget), get(Param::MirostatRate)),
        ]);
    }
    let step = |name| match name {
        "penalties" => LlamaSampler::penalties(
            model.n_vocab(),
            get(Param::RepeatLastN) as i32,
            get(Param::RepeatPenalty),
            get(Param::FrequencyPenalty),
            get(Param::PresencePenalty),
        ),
        "dry" => LlamaSampler::dry(
            model,
            get(Param::DryMultiplier),
            get(Param::DryBase),
            get(Param::DryAllowedLength) as i32,
            get(Param::DryLastN) as i32,
            &settings.dry_breakers,
        ),
        "top_n_sigma" if get(Param::TopNSigma) == 0.0 => LlamaSampler::top_n_sigma(0.0),
        // It leaves the tokens that it cuts in the list, where they make typical's entropy NaN.
        "top_n_sigma" => LlamaSampler::chain_simple([
            LlamaSampler::top_n_sigma(get(Param::TopNSigma)),
            LlamaSampler::min_p(1e-30, 0),
        ]),
        "top_k" => LlamaSampler::top_k(get(Param::TopK) as i32),
        "typ_p" => LlamaSampler::typical(get(Param::Typical), 0),
        "top_p" => LlamaSampler::top_p(get(Param::TopP), 0),
        "min_p" => LlamaSampler::min_p(get(Param::MinP), 0),
        "xtc" => LlamaSampler::xtc(get(Param::XtcProbability), get(Param::XtcThreshold), 0, seed),
        "temperature" => LlamaSampler::temp_ext(
            get(Param::Temperature),
            get(Param::DynatempRange),
            get(Param::DynatempExponent),
        ),
        other => panic!("llama.cpp has no sampler {other}"),
    };
    let steps = settings.samplers.names().into_iter().map(step);
    LlamaSampler::chain_simple([bias].into_iter().chain(steps).chain([LlamaSampler::dist(seed)]))
}

fn compare(ours: &mut Sampler, theirs: &mut LlamaSampler, logits: &[f32], case: &str) {
    let data =
        (0..).zip(logits).map(|(id, &logit)| LlamaTokenData::new(LlamaToken(id), logit, 0.0));
    let array = LlamaTokenDataArray::from_iter(data, false).with_sampler(theirs);
    let possible = array.data.iter().filter(|token| token.logit().is_finite());
    let expected: BTreeMap<_, _> = possible.map(|token| (token.id().0 as u32, token.p())).collect();
    let found = survivors(ours, logits);
    assert_eq!(Vec::from_iter(found.keys()), Vec::from_iter(expected.keys()), "{case}");
    for ((id, p), expected) in found.iter().zip(expected.values()) {
        assert!((p - expected).abs() <= 1e-3 * p + 1e-12, "{case}: {id} has {p}, not {expected}");
    }
}

#[test]
fn every_stage_alone_and_together() {
    let model = model();
    let size = model.n_vocab() as usize;
    let mut rng = Rng::seed_from_u64(11);
    let alone = [
        "temp=0",
        "temp=0.4",
        "temp=1.7",
        "top-k=1",
        "top-k=2",
        "top-k=200",
        "top-p=0",
        "top-p=0.5",
        "top-p=0.95",
        "min-p=0.02",
        "min-p=1",
        "typical=0.2",
        "typical=0.9",
        "top-nsigma=0.5",
        "top-nsigma=2",
        "xtc-probability=1 xtc-threshold=0.04",
        "xtc-probability=1 xtc-threshold=0.6",
        "dynatemp-range=0.5",
        "dynatemp-range=1.5 dynatemp-exp=2",
        "repeat-penalty=1.4",
        "repeat-penalty=0.8 repeat-last-n=7",
        "repeat-penalty=1.4 repeat-last-n=0",
        "frequency-penalty=0.7",
        "presence-penalty=1.5 repeat-last-n=500",
        "logit-bias=9+6.5 logit-bias=200-2 logit-bias=17-inf",
        "mirostat=2 temp=0.7 mirostat-ent=3 top-k=2 repeat-penalty=2",
    ];
    let everything = "logit-bias=9+3 repeat-penalty=1.2 frequency-penalty=0.2 presence-penalty=0.3 \
        dry-multiplier=0.8 dry-allowed-length=1 top-nsigma=2 typical=0.9 xtc-probability=1 \
        dynatemp-range=0.4";
    let together =
        ["", "top-k=0", everything].map(|case| (case, Settings::layered([&layer(case)])));
    for (case, settings) in alone.map(|case| (case, only(case))).into_iter().chain(together) {
        for _ in 0..8 {
            let history: Vec<TokenId> = (0..100).map(|_| rng.random_range(5..12)).collect();
            let mut ours = sampler(size, settings.clone(), 0);
            ours.set_history(&history);
            let mut theirs = chain(&model, &settings, 0);
            theirs.accept_many(history.iter().map(|&id| LlamaToken(id as i32)));
            compare(&mut ours, &mut theirs, &random_logits(size, &mut rng), case);
        }
    }
}

#[test]
fn any_choice_of_samplers_in_any_order() {
    let model = model();
    let size = model.n_vocab() as usize;
    let mut rng = Rng::seed_from_u64(5);
    let values = "temp=1.6 top-k=60 top-p=0.9 min-p=0.02 typical=0.9 top-nsigma=2.5 \
        logit-bias=9+3 repeat-penalty=1.3 presence-penalty=0.4 dry-multiplier=0.8 \
        dry-allowed-length=1 xtc-probability=1";
    for round in 0..300 {
        let mut names = Settings::default().samplers.names();
        if round % 5 > 0 {
            names.shuffle(&mut rng);
        }
        names.retain(|_| rng.random_bool(0.7));
        let dynamic = if round % 3 == 0 { "dynatemp-range=0.4" } else { "" };
        let case = format!("{values} {dynamic} samplers={}", names.join(";"));
        let settings = Settings::layered([&layer(&case)]);
        let history: Vec<TokenId> = (0..100).map(|_| rng.random_range(5..12)).collect();
        let mut logits = random_logits(size, &mut rng);
        // The penalised tokens must outlast the filters, or a late penalty would not show.
        logits[5..12].iter_mut().for_each(|logit| *logit = rng.random_range(4.0..8.0));
        let mut ours = sampler(size, settings.clone(), 0);
        ours.set_history(&history);
        let mut theirs = chain(&model, &settings, 0);
        theirs.accept_many(history.iter().map(|&id| LlamaToken(id as i32)));
        compare(&mut ours, &mut theirs, &logits, &case);
    }
}

#[test]
fn dry_along_a_text_with_breakers() {
    const TEXT: &str = "the cat sat on the cat sat on the mat: the cat sat\nthe cat *sat* on \
        ababababababab the cat sat on the mat: the cat";
    let model = model();
    let vocab = model.vocab();
    let pieces: Vec<_> = vocab.tokens().map(|id| vocab.token_to_piece(id, true, None)).collect();
    let facts = Arc::new(VocabFacts::new(pieces.iter().map(|piece| (&piece[..], false))));
    let logits = random_logits(pieces.len(), &mut Rng::seed_from_u64(2));
    for case in [
        "dry-multiplier=0.8",
        "dry-multiplier=0.3 dry-base=1.2 dry-allowed-length=4 dry-penalty-last-n=500",
        "dry-multiplier=2 dry-base=1 dry-allowed-length=0 dry-penalty-last-n=9",
        "dry-multiplier=1 dry-base=1.1 dry-sequence-breaker=none",
        "dry-multiplier=1 dry-base=1.1 dry-sequence-breaker=s dry-sequence-breaker=b",
    ] {
        let mut ours = Sampler::new(facts.clone(), only(case), 0);
        let mut theirs = chain(&model, &only(case), 0);
        for token in vocab.tokenize(TEXT.as_bytes(), false, false) {
            ours.accept(token.0 as TokenId);
            theirs.accept(token);
            compare(&mut ours, &mut theirs, &logits, case);
        }
    }
}

#[test]
fn mirostat_moves_its_limit_alike() {
    let model = model();
    let size = model.n_vocab() as usize;
    let settings = only("mirostat=2 mirostat-ent=2 mirostat-lr=0.5");
    let mut rng = Rng::seed_from_u64(4);
    for seed in 0..20 {
        let mut ours = sampler(size, settings.clone(), 0);
        let mut theirs = chain(&model, &settings, seed);
        // The generators differ, but among tied survivors any draw is equally surprising.
        for _ in 0..5 {
            let mut logits = vec![-40.0; size];
            logits[..rng.random_range(1..7)].fill(0.0);
            compare(&mut ours, &mut theirs, &logits, "mirostat on ties");
            ours.sample(&logits, None).unwrap();
        }
        compare(&mut ours, &mut theirs, &random_logits(size, &mut rng), "mirostat after ties");
    }
}
