//! Four clients at once, each with a prompt that no cache holds.

use std::num::NonZeroU32;
use std::path::Path;
use std::time::Instant;

use llama_cpp_2::context::params::LlamaContextParams;
use llama_cpp_2::llama_batch::LlamaBatch;
use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::model::params::LlamaModelParams;
use serde_json::{Value, json};

use crate::chats::{Chats, STORIES};
use crate::peers::Server;
use crate::results::{Results, Unit};
use crate::{Contender, Setup, stock};

const CLIENTS: usize = 4;
const PROMPT_TOKENS: usize = 1000;
const REPLY_TOKENS: usize = 128;
/// For one prompt and its reply.
const WINDOW: usize = 1280;

/// Replies' tokens a second, from the first request to the last answer.
pub fn run(setup: &Setup, scratch: &Path) -> Results {
    let setup = Setup { depth: PROMPT_TOKENS, ..setup.clone() };
    let chat = Chats::new(&setup).first;
    let servers = [
        Some(Server::nkeep(&setup, scratch, WINDOW)),
        Server::llama_with_slots(&setup, CLIENTS, WINDOW),
    ];
    let model = LlamaModelParams::default();
    let model = LlamaModel::load_from_file(nkeep::engine::init(), &setup.model, &model)
        .expect("the model loads");
    let mut results = Results::new(Unit::TokensPerSecond);
    for repeat in 0..setup.repeats {
        let prompt = |client: usize| {
            let mut messages = chat.messages(STORIES[client]);
            messages[0]["content"] = format!("{client}{repeat}: be helpful.").into();
            messages
        };
        let prompts: Vec<_> = (0..CLIENTS).map(prompt).collect();
        let mut time = |name: &str, work: &dyn Fn() -> usize| {
            let started = Instant::now();
            results.add(name, work() as f64 / started.elapsed().as_secs_f64());
        };
        let request = |messages| json!({"messages": messages, "max_tokens": REPLY_TOKENS, "ignore_eos": true});
        for server in servers.iter().flatten().filter(|server| setup.includes(&server.name())) {
            time(&server.name(), &|| server.ask_together(prompts.iter().map(request).collect()));
        }
        if setup.includes("stock") {
            time("stock's batches", &|| stock_batches(&setup, &model, &prompts));
        }
    }
    results
}

/// The least that a server on the vendored llama.cpp would take: the prompts, and then one batch
/// for each token of all replies, with no sampling and no HTTP.
fn stock_batches(setup: &Setup, model: &LlamaModel, prompts: &[Value]) -> usize {
    let params = LlamaContextParams::default()
        .with_n_ctx(NonZeroU32::new((CLIENTS * WINDOW) as u32))
        .with_n_seq_max(CLIENTS as u32)
        .with_n_threads(setup.threads as i32)
        .with_n_threads_batch(setup.threads as i32);
    let mut context = model.new_context(nkeep::engine::init(), params).expect("the context fits");
    let mut batch = LlamaBatch::new(WINDOW, 1);
    let prompts: Vec<_> = prompts.iter().map(|messages| stock::tokenize(model, messages)).collect();
    for (prompt, client) in prompts.iter().zip(0..) {
        batch.clear();
        batch.add_sequence(prompt, client, false).expect("room in the batch");
        context.decode(&mut batch).expect("the model runs");
    }
    for step in 0..REPLY_TOKENS - 1 {
        batch.clear();
        for (prompt, client) in prompts.iter().zip(0..) {
            let position = (prompt.len() + step) as i32;
            batch.add(prompt[step], position, &[client], true).expect("room in the batch");
        }
        context.decode(&mut batch).expect("the model runs");
    }
    CLIENTS * REPLY_TOKENS
}
