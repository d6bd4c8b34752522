//! Times a model on this machine, and searches for settings that beat the defaults.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};

use crate::chat::{Conversation, Role};
use crate::config::ENGINE_KEYS;
use crate::engine::{
    CacheKey, Command, Engine, EngineOptions, Event, LocalEngine, ModelInfo, Observation,
    Preparation, Prompt, SnapshotOptions, Turn, TurnEvent, TurnStats, logits_copy_time,
};

const REPLY_TOKENS: usize = 48;
/// The turn that settings are judged by: this many tokens read, and this many written.
const TYPICAL_TURN: (f64, f64) = (100.0, 300.0);
/// A smaller gain may be noise.
const WORTHWHILE: f64 = 1.05;

#[derive(Clone, Debug)]
pub struct Measurement {
    pub model: Arc<ModelInfo>,
    pub load: Duration,
    /// The tokens in the long prompt.
    pub depth: usize,
    /// Tokens a second.
    pub reading: f64,
    pub writing_shallow: f64,
    pub writing_deep: f64,
    /// To the first token of the long conversation, after a turn in another.
    pub switch_back: Duration,
    /// Drawing a token and finding its alternatives, as a share of the time for a token.
    pub sampling_share: f64,
    /// The same for bringing the logits from a GPU.
    pub copying_share: f64,
}

impl Measurement {
    fn turn_seconds(&self) -> f64 {
        let (read, written) = TYPICAL_TURN;
        read / self.reading + written / 2.0 * (1.0 / self.writing_shallow + 1.0 / self.writing_deep)
    }
}

pub struct Bench {
    engine: LocalEngine,
    events: Receiver<Event>,
    /// When the last logits were ready, and the time from there to each token so far.
    sampling: Arc<Mutex<(Instant, Duration)>>,
    model: PathBuf,
    depth: usize,
    runs: usize,
}

impl Bench {
    pub fn new(model: &Path, depth: usize) -> Self {
        let (sender, events) = mpsc::channel();
        let sampling = Arc::new(Mutex::new((Instant::now(), Duration::ZERO)));
        let (at_logits, at_token) = (sampling.clone(), sampling.clone());
        let on_event = move |event: Event| {
            if let (Event::Turn(_, TurnEvent::Token { .. }), Ok(mut clock)) =
                (&event, at_token.lock())
            {
                let spent = clock.0.elapsed();
                clock.1 += spent;
            }
            drop(sender.send(event));
        };
        let on_logits = move |_: Observation| {
            if let Ok(mut clock) = at_logits.lock() {
                clock.0 = Instant::now();
            }
        };
        let snapshots = SnapshotOptions { ram_budget: u64::MAX, ..SnapshotOptions::default() };
        let engine = LocalEngine::observed(snapshots, on_event, Box::new(on_logits));
        Self { engine, events, sampling, model: model.into(), depth, runs: 0 }
    }

    pub fn measure(&mut self, options: &EngineOptions) -> Result<Measurement> {
        let started = Instant::now();
        // Speculative decoding would measure the text, not the machine.
        let options = EngineOptions { speculate: false, ..options.clone() };
        self.engine.send(Command::Load { path: self.model.clone(), options });
        let model =
            self.wait(|event| if let Event::Loaded(info) = event { Some(info) } else { None })?;
        let load = started.elapsed();

        self.runs += 1;
        let (short, long) = (format!("short{}", self.runs), format!("long{}", self.runs));
        let text =
            self.text_of(self.depth.min(model.window.saturating_sub(2 * REPLY_TOKENS)).max(8))?;
        // The first turn pages the weights in and compiles a GPU's kernels.
        self.write(&short, &text[..text.len() / 16], 2)?;
        self.take_sampling_time();
        let shallow = self.write(&short, "Once upon a time", REPLY_TOKENS)?;
        let sampling = self.take_sampling_time().as_secs_f64() / REPLY_TOKENS as f64;
        let deep = self.write(&long, &format!("A{text}"), REPLY_TOKENS)?;
        self.write(&short, "Once upon a time", 1)?;
        let back = self.write(&long, &format!("A{text}"), 1)?;
        [short, long].into_iter().for_each(|key| self.engine.send(Command::Forget(key)));

        let rate = |stats: &TurnStats| stats.tokens_per_second.unwrap_or(f64::NAN);
        let copying = model.uses_gpu.then(|| logits_copy_time(model.vocabulary.size()));
        Ok(Measurement {
            copying_share: copying.flatten().unwrap_or_default().as_secs_f64() * rate(&shallow),
            model,
            load,
            depth: deep.reused_tokens + deep.evaluated_tokens,
            reading: deep.evaluated_tokens as f64
                / deep.first_token.unwrap_or_default().as_secs_f64(),
            writing_shallow: rate(&shallow),
            writing_deep: rate(&deep),
            switch_back: back.first_token.unwrap_or_default(),
            sampling_share: sampling * rate(&shallow),
        })
    }

    /// Tries one setting at a time on top of the best so far, and returns the `[engine]` values
    /// that won. `report` is told each try and its speed against the best.
    pub fn tune(
        &mut self,
        mut options: EngineOptions,
        mut best: Measurement,
        mut report: impl FnMut(&str, &str, f64),
    ) -> Result<Vec<(&'static str, String)>> {
        let mut chosen = Vec::new();
        for (name, value) in candidates(&best.model) {
            let mut trial = options.clone();
            let set = ENGINE_KEYS
                .iter()
                .find(|key| key.name == name)
                .map(|key| (key.set)(&mut trial, &value));
            ensure!(set == Some(Ok(())), "{name} = {value} is not a setting");
            // A setting that this device or model refuses simply loses.
            let Ok(mut measured) = self.measure(&trial) else { continue };
            if best.turn_seconds() / measured.turn_seconds() > WORTHWHILE {
                // The machine may only have become less busy, so measure both again.
                (best, measured) = (self.measure(&options)?, self.measure(&trial)?);
            }
            let gain = best.turn_seconds() / measured.turn_seconds();
            report(name, &value, gain);
            if gain > WORTHWHILE {
                (options, best) = (trial, measured);
                chosen.retain(|&(earlier, _)| earlier != name);
                chosen.push((name, value));
            }
        }
        Ok(chosen)
    }

    /// Text of about `tokens` tokens for this model.
    fn text_of(&self, tokens: usize) -> Result<String> {
        const SENTENCE: &str = " The river ran past the mill, and the town slept.";
        let preparation =
            Preparation { prompt: raw_prompt("", "A"), draft: SENTENCE.into(), evaluate: false };
        self.engine.send(Command::Prepare(preparation));
        let prepared = self
            .wait(|event| if let Event::Prepared(result) = event { Some(result) } else { None })?;
        let each =
            prepared.map_err(|refusal| anyhow::Error::msg(refusal.reason))?.draft_tokens.max(1);
        Ok(SENTENCE.repeat((tokens / each).max(1)))
    }

    fn write(&self, key: &str, text: &str, tokens: usize) -> Result<TurnStats> {
        let turn = Turn {
            prompt: raw_prompt(key, text),
            limit: Some(tokens),
            ignore_eos: true,
            ..Turn::default()
        };
        self.engine.send(Command::Generate(Box::new(turn)));
        self.wait(|event| match event {
            Event::Turn(_, TurnEvent::Done { stats, .. }) => Some(stats),
            _ => None,
        })
    }

    fn wait<T>(&self, pick: impl Fn(Event) -> Option<T>) -> Result<T> {
        loop {
            match self.events.recv()? {
                Event::LoadFailed(reason) | Event::Turn(_, TurnEvent::Failed(reason)) => {
                    bail!(reason)
                }
                event => {
                    if let Some(picked) = pick(event) {
                        return Ok(picked);
                    }
                }
            }
        }
    }

    fn take_sampling_time(&self) -> Duration {
        self.sampling.lock().map(|mut clock| std::mem::take(&mut clock.1)).unwrap_or_default()
    }
}

fn raw_prompt(key: &str, text: &str) -> Prompt {
    let mut conversation = Conversation { raw: true, ..Conversation::default() };
    conversation.push(Role::User, text);
    Prompt {
        conversation,
        cache: Some(CacheKey { name: key.into(), persistent: false, erasures: 0 }),
        reserve: 0,
    }
}

/// Only settings that leave the results exact.
fn candidates(model: &ModelInfo) -> Vec<(&'static str, String)> {
    let mut threads = vec![model.threads / 2, model.threads * 3 / 4, num_cpus::get()];
    threads.dedup();
    threads.retain(|&count| count > 0 && count != model.threads);
    let each = |name, values: &[usize]| {
        values.iter().map(|value| (name, value.to_string())).collect::<Vec<_>>()
    };
    let attention = ["on", "off"].map(|value| ("flash-attn", value.to_owned())).to_vec();
    [
        attention,
        each("threads", &threads),
        each("threads-batch", &threads),
        each("batch-size", &[64, 256, 2048]),
    ]
    .concat()
}
