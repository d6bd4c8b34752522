//! Writes a reply to stdout as it streams: the answer alone, or one JSON event a line.

use std::io::{self, IsTerminal, Write};
use std::ops::Range;

use serde::Serialize;

use crate::app::{App, Phase};
use crate::chat::{Message, MessageId, StopReason, Usage, printable};
use crate::cli::tell;
use crate::engine::{SwapReport, TurnEvent, TurnStats};
use crate::sampling::{Odds, TokenId};

#[derive(Serialize)]
#[serde(tag = "event", rename_all = "lowercase")]
enum Line<'a> {
    Token {
        id: TokenId,
        text: &'a str,
        p: f32,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        reasoning: bool,
    },
    Swap {
        kept: usize,
        dropped: usize,
        reevaluated: usize,
        #[serde(skip_serializing_if = "Option::is_none")]
        shifted: Option<usize>,
        batches: usize,
        max_batch: usize,
    },
    Done {
        text: &'a str,
        stop: StopReason,
        seed: Option<u64>,
        prompt_tokens: usize,
        reused_tokens: usize,
        evaluated_tokens: usize,
        generated_tokens: usize,
        swaps: usize,
        first_token_ms: Option<f64>,
        tokens_per_second: Option<f64>,
    },
    Error {
        message: &'a str,
    },
}

impl Line<'_> {
    fn print(&self) -> io::Result<()> {
        // JSON escapes the C0 controls, but a terminal acts on the C1 ones too.
        let mut line = String::new();
        for c in serde_json::to_string(self)?.chars() {
            match c.is_control() {
                true => line.push_str(&format!("\\u{:04x}", u32::from(c))),
                false => line.push(c),
            }
        }
        write_now(&(line + "\n"))
    }
}

/// The last line of a failed `--json` run.
pub fn report_failure(message: &str) {
    Line::Error { message }.print().ok();
}

/// A token that has not been printed, and where its text lies in the reply.
struct Held {
    odds: Odds,
    text: String,
    range: Range<usize>,
}

pub struct Output {
    json: bool,
    raw: bool,
    is_terminal: bool,
    phase: Phase,
    /// Tokens that may yet turn out to open a reasoning block.
    held: Vec<Held>,
    answer: String,
    seed: Option<u64>,
}

impl Output {
    pub fn new(json: bool, raw: bool) -> Self {
        let (held, answer, seed) = Default::default();
        let is_terminal = io::stdout().is_terminal();
        Self { json, raw, is_terminal, phase: Phase::Undecided, held, answer, seed }
    }

    /// Call it as each event is applied, before the next.
    pub fn show(&mut self, app: &App, reply: MessageId, event: &TurnEvent) -> io::Result<()> {
        self.seed = self.seed.or(app.seed());
        let Some(reply) = app.session().tree.get(reply) else { return Ok(()) };
        match event {
            TurnEvent::Accepted { usage, .. } => {
                self.phase = Phase::of(reply, self.raw);
                report_hidden(usage.hidden.len(), usage.clipped.is_some(), usage.size);
                Ok(())
            }
            TurnEvent::Token { token, text, .. } => self.token(reply, token.odds, text),
            TurnEvent::Swapped { report, usage, .. } => self.swap(report, usage),
            _ => Ok(()),
        }
    }

    pub fn done(&mut self, stop: StopReason, stats: &TurnStats) -> io::Result<()> {
        self.release(Some(0))?;
        if !self.json {
            if self.answer.is_empty() && matches!(self.phase, Phase::Reasoning { .. }) {
                tell(
                    "the reply ended while the model was still thinking; raise -n or pass --no-think",
                );
            }
            return self.end_line();
        }
        Line::Done {
            text: &self.answer,
            stop,
            seed: self.seed,
            prompt_tokens: stats.reused_tokens + stats.evaluated_tokens,
            reused_tokens: stats.reused_tokens,
            evaluated_tokens: stats.evaluated_tokens,
            generated_tokens: stats.generated_tokens,
            swaps: stats.swaps,
            first_token_ms: stats.first_token.map(|time| time.as_micros() as f64 / 1000.0),
            tokens_per_second: stats.tokens_per_second,
        }
        .print()
    }

    pub fn end_line(&self) -> io::Result<()> {
        let is_open = !self.json && !self.answer.is_empty() && !self.answer.ends_with('\n');
        if is_open { write_now("\n") } else { Ok(()) }
    }

    /// Unchanged, unless a terminal would act on it.
    pub fn print_exactly(&self, text: &str) -> io::Result<()> {
        if self.is_terminal { write_now(&printable(text)) } else { write_now(text) }
    }

    fn token(&mut self, reply: &Message, odds: Odds, text: &str) -> io::Result<()> {
        let end = reply.text.len();
        self.held.push(Held { odds, text: text.to_owned(), range: end - text.len()..end });
        self.phase = self.phase.after(reply, text.len());
        match self.phase {
            Phase::Undecided => Ok(()),
            Phase::Answer { start } => self.release(Some(start)),
            Phase::Reasoning { .. } | Phase::Closed => self.release(None),
        }
    }

    /// Prints the held tokens. Those before byte `answer_start` are reasoning.
    fn release(&mut self, answer_start: Option<usize>) -> io::Result<()> {
        for Held { odds: Odds { id, p }, text, range } in std::mem::take(&mut self.held) {
            let start = answer_start.filter(|&start| range.end > start || range.start >= start);
            // One token can both close the reasoning and begin the answer.
            let text = &text[start.map_or(0, |start| start.saturating_sub(range.start))..];
            let reasoning = start.is_none();
            if !reasoning {
                self.answer.push_str(text);
            }
            if self.json {
                Line::Token { id, text, p, reasoning }.print()?;
            } else if !reasoning {
                self.print_exactly(text)?;
            }
        }
        Ok(())
    }

    fn swap(&self, report: &SwapReport, usage: &Usage) -> io::Result<()> {
        let &SwapReport { kept, dropped, reevaluated, shifted, batches, max_batch } = report;
        if self.is_terminal && !self.json {
            // Otherwise the report would land in the middle of a line of the reply.
            writeln!(io::stderr()).ok();
        }
        tell(&format!(
            "the window was full: {dropped} tokens swapped out, the first {} and the last {} kept",
            usage.kept,
            usage.used - usage.kept
        ));
        if !self.json {
            return Ok(());
        }
        let shifted = (shifted > 0).then_some(shifted);
        Line::Swap { kept, dropped, reevaluated, shifted, batches, max_batch }.print()
    }
}

fn report_hidden(messages: usize, clipped: bool, window: usize) {
    let what = match (messages, clipped) {
        (0, false) => return,
        (0, true) => "the start of a message is".to_owned(),
        (1, _) => "1 earlier message is".to_owned(),
        _ => format!("{messages} earlier messages are"),
    };
    tell(&format!("{what} swapped out of the {window}-token context; raise -c to keep more"));
}

fn write_now(text: &str) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    let written = stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush());
    written
        .map_err(|error| io::Error::new(error.kind(), format!("cannot write to stdout: {error}")))
}
