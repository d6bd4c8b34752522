//! Writes a reply to stdout as it streams: the answer alone, or one JSON event a line.

use std::io::{self, Write};
use std::time::Instant;

use serde::Serialize;

use super::printer::Printer;
use super::sorter::{Hold, SortedToken, Sorter};
use crate::app::App;
use crate::chat::{Message, StopReason, Usage};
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
    fn encode(&self) -> io::Result<String> {
        // JSON escapes the C0 controls, but a terminal acts on the C1 ones too.
        let mut line = String::new();
        for c in serde_json::to_string(self)?.chars() {
            match c.is_control() {
                true => line.push_str(&format!("\\u{:04x}", u32::from(c))),
                false => line.push(c),
            }
        }
        Ok(line + "\n")
    }
}

/// The last line of a failed `--json` run.
pub fn report_failure(message: &str) {
    let line = Line::Error { message }.encode();
    line.and_then(|line| io::stdout().write_all(line.as_bytes())).ok();
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    Plain,
    /// Plain, after the question's own text.
    Echo,
    Json,
}

pub struct Output {
    style: Style,
    printer: Printer,
    sorter: Sorter,
    /// Printed once the question is accepted.
    echo: Option<String>,
    /// Plain text has been printed since the last line feed.
    is_mid_line: bool,
    seed: Option<u64>,
}

impl Output {
    pub fn new(style: Style, printer: Printer) -> Self {
        let sorter = Sorter::new(false, None);
        Self { style, printer, sorter, echo: None, is_mid_line: false, seed: None }
    }

    /// Call it before any event of the reply to `messages`.
    pub fn expect_reply(&mut self, messages: &[Message], raw: bool) {
        let last = messages.last();
        self.sorter = Sorter::new(raw, last);
        self.echo = last.filter(|_| self.style == Style::Echo).map(|last| last.text.clone());
    }

    /// The app knows the seed only while the turn runs.
    pub fn note_seed(&mut self, app: &App) {
        self.seed = self.seed.or(app.seed());
    }

    pub fn show(&mut self, app: &App, event: &TurnEvent) -> io::Result<()> {
        match event {
            TurnEvent::Accepted { usage, .. } => {
                let model = app.model_info().map_or("", |info| &info.name);
                let is_terminal = self.printer.is_terminal();
                self.sorter.begin(event, Hold::choose(model, app.settings().thinking, is_terminal));
                self.report_hidden(usage);
                self.echo.take().map_or(Ok(()), |question| self.print_text(&question))
            }
            TurnEvent::Token { token, text, .. } => {
                let tokens = self.sorter.push(token.odds, text, Instant::now());
                if self.sorter.take_withdrawal() {
                    self.end_line()?;
                    self.tell(
                        "the text so far was the model's reasoning, and its answer follows; \
                         pass --think to leave the reasoning out",
                    );
                }
                self.print_tokens(tokens)
            }
            TurnEvent::Swapped { report, usage, .. } => self.swap(report, usage),
            _ => Ok(()),
        }
    }

    /// Call it while no event comes.
    pub fn poll(&mut self) -> io::Result<()> {
        let tokens = self.sorter.poll(Instant::now());
        self.print_tokens(tokens)
    }

    pub fn tell(&mut self, message: &str) {
        if self.printer.is_terminal() && self.is_mid_line {
            // Otherwise it would land in the middle of a line of the reply.
            self.printer.print_to_stderr("\n".into());
        }
        self.printer.tell(message);
    }

    /// Ends with `text` instead of a reply.
    pub fn finish_with(mut self, text: &str) -> io::Result<()> {
        self.printer.print(text)?;
        self.printer.flush()
    }

    /// Prints the rest of the reply, and its summary unless it failed.
    pub fn finish(mut self, ending: Option<(StopReason, TurnStats)>) -> io::Result<()> {
        let tokens = self.sorter.finish();
        self.print_tokens(tokens)?;
        self.end_line()?;
        match ending {
            Some((stop, stats)) if self.style == Style::Json => self.summarise(stop, &stats)?,
            Some((StopReason::Cancel, _)) | None => {}
            Some(_) if self.sorter.is_reasoning() => self.tell(
                "the reply ended while the model was still thinking; raise -n or pass --no-think",
            ),
            Some(_) => {}
        }
        self.printer.flush()
    }

    fn summarise(&mut self, stop: StopReason, stats: &TurnStats) -> io::Result<()> {
        let line = Line::Done {
            text: self.sorter.answer(),
            stop,
            seed: self.seed,
            prompt_tokens: stats.reused_tokens + stats.evaluated_tokens,
            reused_tokens: stats.reused_tokens,
            evaluated_tokens: stats.evaluated_tokens,
            generated_tokens: stats.generated_tokens,
            swaps: stats.swaps,
            first_token_ms: stats.first_token.map(|time| time.as_micros() as f64 / 1000.0),
            tokens_per_second: stats.tokens_per_second,
        };
        self.printer.print(&line.encode()?)
    }

    fn print_tokens(&mut self, tokens: Vec<SortedToken>) -> io::Result<()> {
        for SortedToken { odds: Odds { id, p }, text, reasoning } in tokens {
            if self.style == Style::Json {
                self.printer.print(&Line::Token { id, text: &text, p, reasoning }.encode()?)?;
            } else if !reasoning && !text.is_empty() {
                self.print_text(&text)?;
            }
        }
        Ok(())
    }

    fn print_text(&mut self, text: &str) -> io::Result<()> {
        self.is_mid_line = !text.ends_with('\n');
        self.printer.print(text)
    }

    fn end_line(&mut self) -> io::Result<()> {
        if self.is_mid_line { self.print_text("\n") } else { Ok(()) }
    }

    fn swap(&mut self, report: &SwapReport, usage: &Usage) -> io::Result<()> {
        let &SwapReport { kept, dropped, reevaluated, shifted, batches, max_batch } = report;
        self.tell(&format!(
            "the window was full: {dropped} tokens swapped out, the first {} and the last {} kept",
            usage.kept,
            usage.used - usage.kept
        ));
        if self.style != Style::Json {
            return Ok(());
        }
        let shifted = (shifted > 0).then_some(shifted);
        let line = Line::Swap { kept, dropped, reevaluated, shifted, batches, max_batch };
        self.printer.print(&line.encode()?)
    }

    fn report_hidden(&mut self, usage: &Usage) {
        let what = match (usage.hidden.len(), usage.clipped.is_some()) {
            (0, false) => return,
            (0, true) => "the start of a message is".to_owned(),
            (1, _) => "1 earlier message is".to_owned(),
            (messages, _) => format!("{messages} earlier messages are"),
        };
        let size = usage.size;
        self.tell(&format!(
            "{what} swapped out of the {size}-token context; raise -c to keep more"
        ));
    }
}
