//! Times nkeep beside its peers wherever a user waits, in one run, on one model.
//!
//! `cargo bench --bench waiting -- MODEL.gguf [ROW ...]`. llama-server, llama-completion and ollama
//! take part if they are on the PATH. `docs/performance.md` describes each row.

mod alone;
mod chats;
mod ours;
mod peers;
#[path = "../../tests/it/support/pty.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod pty;
mod results;
mod rows;
mod serving;
mod stock;
mod stopping;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::Parser;

use chats::Chat;

#[derive(Clone, Debug, Parser)]
pub struct Setup {
    model: PathBuf,
    /// The rows to run; all of them if none is named
    rows: Vec<rows::Row>,
    /// The tokens in each of the two long chats
    #[arg(long, default_value_t = 1950)]
    depth: usize,
    #[arg(long, default_value_t = nkeep::engine::default_threads())]
    threads: usize,
    #[arg(long, default_value_t = 3)]
    repeats: usize,
    /// Prose to make the chats from, instead of the manual
    #[arg(long)]
    text: Option<PathBuf>,
    /// Picks other questions and other sampling seeds
    #[arg(long, default_value_t = 0)]
    seed: usize,
    #[arg(long, default_value = env!("CARGO_BIN_EXE_nkeep"))]
    nkeep: PathBuf,
    /// Another build of nkeep, to time beside this one
    #[arg(long)]
    baseline: Option<PathBuf>,
    /// A draft model, for the `draft` row
    #[arg(long)]
    draft: Option<PathBuf>,
    /// Leave out these contenders, by the start of their names, such as "nkeep ask --no"
    #[arg(long)]
    without: Vec<String>,
    /// Run as the stock contender, with its saved state in this file
    #[arg(long, hide = true)]
    stock: Option<PathBuf>,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

impl Setup {
    /// Room for both chats and one turn, in llama.cpp's own steps.
    fn window(&self) -> usize {
        (2 * self.depth + 512).next_multiple_of(256)
    }

    /// One question for each repeat.
    fn asks<'q>(
        &self,
        chat: &'q Chat,
        questions: &'q [impl AsRef<str>],
        tokens: usize,
    ) -> Vec<Ask<'q>> {
        let seeds = (0..self.repeats).map(|repeat| self.seed * self.repeats + repeat);
        let question = |seed: usize| questions[seed % questions.len()].as_ref();
        seeds.map(|seed| Ask { chat, question: question(seed), tokens, seed }).collect()
    }

    fn includes(&self, contender: &str) -> bool {
        !self.without.iter().any(|start| contender.starts_with(start))
    }
}

/// One question after a chat. Contenders forget it afterwards, so the depth stays the same.
#[derive(Clone, Copy)]
pub struct Ask<'a> {
    chat: &'a Chat,
    question: &'a str,
    tokens: usize,
    seed: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct Timing {
    first_token: Duration,
    tokens_per_second: f64,
}

impl Timing {
    fn of(asked: Instant, tokens: &[Instant]) -> Self {
        let (first, last) = (tokens[0], tokens[tokens.len() - 1]);
        Self {
            first_token: first - asked,
            tokens_per_second: (tokens.len() - 1) as f64 / (last - first).as_secs_f64(),
        }
    }
}

pub trait Contender {
    fn name(&self) -> String;
    fn ask(&mut self, ask: Ask) -> Timing;
    /// Makes `chat` the one that was last used.
    fn warm(&mut self, chat: &Chat) {
        self.ask(Ask { chat, question: "Thanks.", tokens: 1, seed: 0 });
    }
    /// The most memory that it has had so far, in megabytes.
    fn peak_memory(&self) -> Option<f64> {
        None
    }
}

fn peak_memory_of(process: u32) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let kilobytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(kilobytes.trim().trim_end_matches(" kB").parse::<f64>().ok()? / 1024.0)
}

fn main() {
    let mut setup = Setup::parse();
    setup.model = setup.model.canonicalize().expect("the model exists");
    match &setup.stock {
        Some(state) => stock::serve(&setup, state),
        None => rows::run(&setup),
    }
}
