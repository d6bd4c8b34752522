//! nkeep's sampler against llama.cpp's chain, on logits recorded from a real model.
//!
//! `cargo bench --bench sampling -- MODEL.gguf`, or set `NKEEP_BENCH_MODEL`.

use std::hint::black_box;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use llama_cpp_2::context::params::LlamaContextParams;
use llama_cpp_2::llama_backend::LlamaBackend;
use llama_cpp_2::llama_batch::LlamaBatch;
use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::model::params::LlamaModelParams;
use llama_cpp_2::sampling::LlamaSampler;
use llama_cpp_2::token::LlamaToken;
use llama_cpp_2::token::data::LlamaTokenData;
use llama_cpp_2::token::data_array::LlamaTokenDataArray;
use nkeep::sampling::{Overrides, Param, Sampler, Settings, TokenId, VocabFacts, inspect};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

const PROMPT: &str = "The old lighthouse keeper opened his journal and began to write:";
const TOKENS: usize = 96;
const ROUNDS: usize = 5;
/// The vocabularies of SmolLM2, Qwen3 and Gemma 3.
const WIDTHS: [usize; 3] = [49_152, 151_936, 262_144];
const TARGET_RATIO: f64 = 10.0;
const PANEL_ROWS: usize = 10;

/// The logits at one position, and the token that came next.
struct Frame {
    logits: Vec<f32>,
    token: TokenId,
}

fn main() -> Result<()> {
    let argument = std::env::args().skip(1).find(|argument| !argument.starts_with('-'));
    let path = argument
        .or(std::env::var("NKEEP_BENCH_MODEL").ok())
        .context("name a model: cargo bench --bench sampling -- MODEL.gguf")?;
    let (recorded, decode) = record(&path)?;
    let own_width = recorded[0].logits.len();
    let mut widths = vec![own_width];
    widths.extend(WIDTHS.into_iter().filter(|&width| width > own_width));

    println!("{TOKENS} tokens of {path}; µs a token, median of {ROUNDS} rounds\n");
    println!("| Logits | Top-k | llama.cpp | nkeep | Ratio |\n|---|---|---|---|---|");
    let mut lowest = f64::INFINITY;
    for &width in &widths {
        let frames = widen(&recorded, width);
        for top_k in [40.0, 0.0] {
            let settings = settings(top_k)?;
            let (theirs, ours) = (time_llama_cpp(&frames, &settings), time_ours(&frames, settings));
            lowest = lowest.min(theirs / ours);
            let top_k = if top_k == 0.0 { "off".into() } else { top_k.to_string() };
            println!("| {width} | {top_k} | {theirs:.0} | {ours:.1} | {:.1}× |", theirs / ours);
        }
    }
    println!("\nLowest ratio: {lowest:.1}×, against a target of {TARGET_RATIO}×");

    let token = micros(decode);
    println!("\nDecoding a token takes {token:.0} µs. A wider vocabulary would add to that.\n");
    println!("| Logits | inspect | Of a token | explain | Of a token |\n|---|---|---|---|---|");
    for &width in &widths {
        let frames = widen(&recorded, width);
        let inspecting = time(&frames, |logits, token| _ = black_box(inspect(logits, token)));
        let mut sampler = sampler(width, settings(40.0)?);
        let explaining = time(&frames, |logits, token| {
            _ = black_box(sampler.explain(logits, None, PANEL_ROWS));
            sampler.accept(token);
        });
        let columns = |time: f64| format!("{time:.0} | {:.2}%", 100.0 * time / token);
        println!("| {width} | {} | {} |", columns(inspecting), columns(explaining));
    }
    Ok(())
}

/// The defaults, with the penalties on.
fn settings(top_k: f64) -> Result<Settings> {
    let mut layer = Overrides::default();
    layer.set_value(Param::TopK, top_k)?;
    layer.set_value(Param::RepeatPenalty, 1.1)?;
    layer.set_value(Param::FrequencyPenalty, 0.1)?;
    layer.set_value(Param::PresencePenalty, 0.1)?;
    Ok(Settings::layered([&layer]))
}

fn sampler(width: usize, settings: Settings) -> Sampler {
    let facts = VocabFacts::new(std::iter::repeat_n((&b"word"[..], false), width));
    Sampler::new(Arc::new(facts), settings, 1)
}

/// Lets the model write, and returns its logits and the median time that it took for a token.
fn record(path: &str) -> Result<(Vec<Frame>, Duration)> {
    ensure!(std::path::Path::new(path).is_file(), "{path} is not a file");
    let mut backend = LlamaBackend::init()?;
    backend.void_logs();
    let model = LlamaModel::load_from_file(&backend, path, &LlamaModelParams::default())?;
    let params =
        LlamaContextParams::default().with_n_threads(nkeep::engine::default_threads() as i32);
    let mut context = model.new_context(&backend, params)?;
    let mut sampler = sampler(model.n_vocab() as usize, settings(40.0)?);
    let vocab = model.vocab();
    let ends = vocab.tokens().filter(|&token| vocab.is_eog(token));
    sampler.set_banned(ends.map(|token| token.0 as TokenId).collect());

    let mut next = vocab.tokenize(PROMPT.as_bytes(), true, false);
    let (mut frames, mut times) = (Vec::new(), Vec::new());
    for _ in 0..TOKENS {
        let start = Instant::now();
        context.decode(&mut LlamaBatch::get_one(&next)?)?;
        context.synchronize();
        times.push(start.elapsed());
        let logits = context.get_logits().to_vec();
        let token = sampler.sample(&logits, None)?;
        sampler.accept(token);
        next = vec![LlamaToken(token as i32)];
        frames.push(Frame { logits, token });
    }
    Ok((frames, median(times)))
}

/// A larger vocabulary has the same common tokens and more rare ones. So each added logit is drawn
/// from the same position's own, outside its top tenth, with a little noise to avoid ties.
fn widen(frames: &[Frame], width: usize) -> Vec<Frame> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    let widened = frames.iter().map(|frame| {
        let (mut logits, mut ranked) = (frame.logits.clone(), frame.logits.clone());
        let (rare, ..) = ranked.select_nth_unstable_by(logits.len() * 9 / 10, f32::total_cmp);
        logits.resize_with(width, || {
            rare.choose(&mut rng).map_or(0.0, |logit| logit + rng.random_range(-0.05..0.05))
        });
        Frame { logits, token: frame.token }
    });
    widened.collect()
}

fn time_ours(frames: &[Frame], settings: Settings) -> f64 {
    let mut sampler = sampler(frames[0].logits.len(), settings);
    time(frames, |logits, token| {
        _ = black_box(sampler.sample(logits, None));
        sampler.accept(token);
    })
}

/// As `common_sampler_sample` does: refill a reused candidate array, then apply the chain. The
/// samplers that are off by default do nothing there, and are left out.
fn time_llama_cpp(frames: &[Frame], settings: &Settings) -> f64 {
    let get = |param| settings.get(param) as f32;
    let mut chain = LlamaSampler::chain_simple([
        LlamaSampler::penalties(
            frames[0].logits.len() as i32,
            get(Param::RepeatLastN) as i32,
            get(Param::RepeatPenalty),
            get(Param::FrequencyPenalty),
            get(Param::PresencePenalty),
        ),
        LlamaSampler::top_k(get(Param::TopK) as i32),
        LlamaSampler::top_p(get(Param::TopP), 0),
        LlamaSampler::min_p(get(Param::MinP), 0),
        LlamaSampler::temp(get(Param::Temperature)),
        LlamaSampler::dist(1),
    ]);
    let mut array = LlamaTokenDataArray::new(Vec::new(), false);
    time(frames, |logits, token| {
        let entry = |(id, &logit)| LlamaTokenData::new(LlamaToken(id as i32), logit, 0.0);
        array.data.clear();
        array.data.extend(logits.iter().enumerate().map(entry));
        (array.sorted, array.selected) = (false, None);
        array.apply_sampler(&mut chain);
        black_box(array.selected_token());
        chain.accept(LlamaToken(token as i32));
    })
}

/// Microseconds a frame. Each is first written to one buffer, as decoding would leave it.
fn time(frames: &[Frame], mut work: impl FnMut(&[f32], TokenId)) -> f64 {
    let mut buffer = Vec::new();
    let rounds = (0..ROUNDS).map(|_| {
        let times = frames.iter().map(|frame| {
            buffer.clone_from(&frame.logits);
            let start = Instant::now();
            work(black_box(&buffer), frame.token);
            start.elapsed()
        });
        times.sum()
    });
    micros(median(rounds.collect())) / frames.len() as f64
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}

fn micros(time: Duration) -> f64 {
    time.as_secs_f64() * 1e6
}
