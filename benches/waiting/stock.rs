//! A bare llama-cpp-2 loop with llama.cpp's default settings and sampler chain, which reuses the
//! start that a prompt shares with the last one, and keeps the state of each chat that it leaves.
//! It runs in a process of its own.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Lines, Write};
use std::num::NonZeroU32;
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Instant;

use llama_cpp_2::context::params::LlamaContextParams;
use llama_cpp_2::context::session::LlamaStateSeqFlags;
use llama_cpp_2::llama_batch::LlamaBatch;
use llama_cpp_2::model::params::LlamaModelParams;
use llama_cpp_2::model::{LlamaChatMessage, LlamaModel};
use llama_cpp_2::sampling::LlamaSampler;
use llama_cpp_2::token::LlamaToken;
use llama_cpp_2::token::logit_bias::LlamaLogitBias;
use serde_json::{Value, json};

use crate::{Ask, Contender, Setup, Timing};

pub struct Stock {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Stock {
    /// It starts from the state in this file, if there is one.
    pub fn start(state: &Path) -> Self {
        let mut command = Command::new(std::env::current_exe().expect("this program has a path"));
        command
            .args(std::env::args_os().skip(1))
            .arg("--stock")
            .arg(state)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut child = command.spawn().expect("the stock loop starts");
        let mut lines = BufReader::new(child.stdout.take().expect("a pipe")).lines();
        lines.next();
        Self { child, lines }
    }

    /// Has it write its state to the file.
    pub fn save(&mut self) {
        writeln!(self.child.stdin.as_mut().expect("a pipe")).expect("the stock loop runs");
        self.lines.next();
    }
}

impl Drop for Stock {
    fn drop(&mut self) {
        // It ends with its input.
        drop(self.child.wait());
    }
}

impl Contender for Stock {
    fn name(&self) -> String {
        "stock".into()
    }

    fn ask(&mut self, Ask { chat, question, tokens, seed }: Ask) -> Timing {
        let asked = Instant::now();
        let input = self.child.stdin.as_mut().expect("a pipe");
        writeln!(input, "{}", json!([chat.messages(question), tokens, seed, chat.name]))
            .expect("the stock loop runs");
        Timing::of(
            asked,
            &self.lines.by_ref().take(tokens).map(|_| Instant::now()).collect::<Vec<_>>(),
        )
    }

    fn peak_memory(&self) -> Option<f64> {
        crate::peak_memory_of(self.child.id())
    }
}

pub fn render(model: &LlamaModel, messages: &Value) -> String {
    let field = |message: &Value, name| message[name].as_str().expect("text").to_owned();
    let message = |m| LlamaChatMessage::new(field(m, "role"), field(m, "content")).expect("no NUL");
    let messages: Vec<_> = messages.as_array().expect("an array").iter().map(message).collect();
    let template = model.chat_template(None).expect("the model has a template");
    model.apply_chat_template(&template, &messages, true).expect("llama.cpp knows the template")
}

pub fn tokenize(model: &LlamaModel, messages: &Value) -> Vec<LlamaToken> {
    model.vocab().tokenize(render(model, messages).as_bytes(), true, true)
}

/// Prints a line when it is ready, and then one for each token.
pub fn serve(setup: &Setup, state: &Path) {
    let backend = nkeep::engine::init();
    let model = LlamaModel::load_from_file(backend, &setup.model, &LlamaModelParams::default())
        .expect("the model loads");
    let params = LlamaContextParams::default()
        .with_n_ctx(NonZeroU32::new(setup.window() as u32))
        .with_n_threads(setup.threads as i32)
        .with_n_threads_batch(setup.threads as i32);
    let mut context = model.new_context(backend, params).expect("the context fits");
    let batch_size = context.n_batch() as usize;
    let mut batch = LlamaBatch::new(batch_size, 1);
    let vocab = model.vocab();
    let no_end: Vec<_> = vocab
        .tokens()
        .filter(|&t| vocab.is_eog(t))
        .map(|t| LlamaLogitBias::new(t, f32::NEG_INFINITY))
        .collect();
    let mut held = context.state_seq_load_file(state, 0, setup.window()).unwrap_or_default().0;
    let (mut current, mut left) = (None, HashMap::new());
    println!();
    for line in std::io::stdin().lines().map_while(Result::ok) {
        if line.is_empty() {
            context.state_seq_save_file(state, 0, &held).expect("the state can be saved");
            println!();
            continue;
        }
        let (messages, tokens, seed, chat): (Value, usize, u32, String) =
            serde_json::from_str(&line).expect("a request");
        if let Some(before) = current.replace(chat.clone()).filter(|before| *before != chat) {
            let saved = context.state_seq_get(0, LlamaStateSeqFlags::empty()).expect("a state");
            left.insert(before, (held.clone(), saved));
            if let Some((tokens, saved)) = left.remove(&chat) {
                context.state_seq_set(&saved, 0).expect("the state loads");
                held = tokens;
            }
        }
        let mut sampler = LlamaSampler::chain_simple([
            LlamaSampler::logit_bias(model.n_vocab(), &no_end),
            LlamaSampler::top_k(40),
            LlamaSampler::top_p(0.95, 1),
            LlamaSampler::min_p(0.05, 1),
            LlamaSampler::temp(0.8),
            LlamaSampler::dist(seed),
        ]);
        let prompt = tokenize(&model, &messages);
        let shared = nkeep::chat::common_prefix(&held, &prompt).min(prompt.len() - 1);
        held.truncate(shared);
        context.clear_kv_cache_seq(Some(0), Some(shared as u32), None).expect("a position");
        let mut pending = prompt[shared..].to_vec();
        for _ in 0..tokens {
            for chunk in pending.chunks(batch_size) {
                batch.clear();
                for (index, &token) in chunk.iter().enumerate() {
                    batch
                        .add(token, held.len() as i32, &[0], index + 1 == chunk.len())
                        .expect("room in the batch");
                    held.push(token);
                }
                context.decode(&mut batch).expect("the model runs");
            }
            let token = sampler.sample(&context, batch.n_tokens() - 1);
            println!("{:?}", String::from_utf8_lossy(&vocab.token_to_piece(token, true, None)));
            pending = vec![token];
        }
    }
}
