//! Writes the replies to stdout as they stream: the answer alone, or one JSON event a line.

use std::collections::HashSet;
use std::io;
use std::time::Instant;

use super::json::{Line, Passage};
use super::printer::Printer;
use super::sorter::{Hold, SortedToken, Sorter};
use super::totals::Totals;
use crate::app::App;
use crate::chat::{Message, MessageId, Part, Recalled, Role, StopReason, ToolCall, Usage};
use crate::engine::{SwapReport, TurnEvent};
use crate::sampling::Odds;

/// Of a tool's error, on stderr.
const ERROR_CHARS: usize = 300;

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
    totals: Totals,
    /// The answers of all replies so far.
    answer: String,
    /// Where the current reply's starts in it.
    reply_start: usize,
    /// Printed once the question is accepted.
    echo: Option<String>,
    /// Plain text has been printed since the last line feed.
    is_mid_line: bool,
    seed: Option<u64>,
    /// The current reply's passages that have been printed.
    recalled: Vec<Recalled>,
    /// What each round would otherwise say again.
    told: HashSet<String>,
    /// The reply is to match a schema or a grammar.
    is_constrained: bool,
}

impl Output {
    pub fn new(style: Style, printer: Printer, is_constrained: bool) -> Self {
        Self {
            style,
            printer,
            sorter: Sorter::new(false, None),
            totals: Totals::default(),
            answer: String::new(),
            reply_start: 0,
            echo: None,
            is_mid_line: false,
            seed: None,
            recalled: Vec::new(),
            told: HashSet::new(),
            is_constrained,
        }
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
            TurnEvent::Accepted { usage, recalled, .. } => {
                let model = app.model_info().map_or("", |info| &info.name);
                let will_think = app.model_info().is_some_and(|info| info.hides_reasoning_opener);
                let thinking = app.settings().thinking.or(will_think.then_some(true));
                self.sorter.begin(event, Hold::choose(model, thinking, self.printer.is_terminal()));
                self.explain_window(app, usage);
                self.show_recalled(app, recalled)?;
                self.echo.take().map_or(Ok(()), |question| self.print_text(&question))
            }
            TurnEvent::Token { token, text, .. } => {
                let tokens = self.sorter.push(token.odds, text, Instant::now());
                if self.sorter.take_withdrawal() && self.answer.len() > self.reply_start {
                    self.answer.truncate(self.reply_start);
                    self.end_line()?;
                    self.tell(
                        "the text so far was the model's reasoning, and its answer follows; \
                         pass --think to leave the reasoning out",
                    );
                }
                self.print_tokens(tokens)
            }
            TurnEvent::Swapped { report, usage, recalled, .. } => {
                self.swap(report, usage)?;
                self.show_recalled(app, recalled)
            }
            TurnEvent::LateReasoning(text) => {
                self.print_line(&Line::Token { id: 0, text, p: 0.0, reasoning: true })
            }
            TurnEvent::ToolCall(_) => {
                self.sorter.add_call(event);
                Ok(())
            }
            TurnEvent::Done { stop, stats } => {
                self.end_reply()?;
                let calls = self.sorter.calls();
                self.totals.add(*stop, stats, !calls.is_empty());
                calls.iter().try_for_each(|call| self.show_call(app, call))
            }
            _ => Ok(()),
        }
    }

    /// The message that answers the last reply's calls. Another reply may follow.
    pub fn show_results(&mut self, app: &App, id: MessageId) -> io::Result<()> {
        (self.sorter, self.reply_start) = (Sorter::new(false, None), self.answer.len());
        self.recalled.clear();
        for part in app.session().tree.get(id).into_iter().flat_map(|message| message.parts()) {
            let Part::ToolResult(result, text) = part else { continue };
            let (name, is_error) = (&result.name, result.is_error);
            if is_error {
                self.tell(&format!(
                    "{name}: {}",
                    String::from_iter(text.chars().take(ERROR_CHARS))
                ));
            }
            self.print_line(&Line::ToolResult { id: &result.call, name, text, is_error })?;
        }
        Ok(())
    }

    pub fn show_reading(&mut self, done: usize, total: usize) {
        let text = format!("reading part {} of {total}", total.min(done + 1));
        if !self.printer.show_status(&text) {
            self.tell_once(text);
        }
    }

    pub fn show_status(&mut self, text: &str) {
        if !self.is_mid_line {
            self.printer.show_status(text);
        }
    }

    /// Says what the model does not see.
    pub fn explain_window(&mut self, app: &App, usage: &Usage) {
        let size = usage.size;
        let hidden = match (usage.hidden.len(), usage.clipped.is_some()) {
            (0, false) => None,
            (0, true) => Some("the start of a message is".to_owned()),
            (1, _) => Some("1 earlier message is".to_owned()),
            (messages, _) => Some(format!("{messages} earlier messages are")),
        };
        if let Some(what) = hidden {
            self.tell_once(format!(
                "{what} swapped out of the {size}-token context; raise -c to keep more"
            ));
        }
        for &depth in usage.excerpted.iter() {
            let (what, advice) = match app.session().tree.branch().get(depth).map(|m| m.role) {
                Some(Role::Tool) => ("a tool's result", "raise -c to give it more"),
                _ => ("the input", "pass --whole to read all of it in parts, or raise -c"),
            };
            self.tell_once(format!(
                "{what} does not fit the {size}-token window, so the model sees only excerpts; \
                 {advice}"
            ));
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

    fn tell_once(&mut self, message: String) {
        if self.told.insert(message.clone()) {
            self.tell(&message);
        }
    }

    /// Ends with `text` instead of a reply.
    pub fn finish_with(mut self, text: &str) -> io::Result<()> {
        self.printer.print(text)?;
        self.printer.flush()
    }

    /// Prints the rest of a reply that has failed.
    pub fn abandon(mut self) -> io::Result<()> {
        self.end_reply()?;
        self.printer.flush()
    }

    /// Prints the rest of the reply, and the summary of all of them.
    pub fn finish(mut self, was_stopped: bool) -> io::Result<()> {
        self.end_reply()?;
        let (stop, stats) = self.totals.ending(was_stopped);
        let answer = std::mem::take(&mut self.answer);
        self.print_line(&Line::Done {
            text: &answer,
            stop,
            seed: self.seed,
            prompt_tokens: stats.reused_tokens + stats.evaluated_tokens,
            reused_tokens: stats.reused_tokens,
            evaluated_tokens: stats.evaluated_tokens,
            generated_tokens: stats.generated_tokens,
            swaps: stats.swaps,
            first_token_ms: stats.first_token.map(|time| time.as_micros() as f64 / 1000.0),
            tokens_per_second: stats.tokens_per_second,
        })?;
        if self.style != Style::Json && stop != StopReason::Cancel && self.sorter.is_reasoning() {
            self.tell(
                "the reply ended while the model was still thinking; raise -n or pass --no-think",
            );
        }
        if self.is_constrained && stop == StopReason::Limit {
            self.tell("the reply was cut short, so it may not match the schema or grammar");
        }
        self.printer.flush()
    }

    fn end_reply(&mut self) -> io::Result<()> {
        let tokens = self.sorter.finish();
        self.print_tokens(tokens)?;
        self.end_line()
    }

    fn show_call(
        &mut self,
        app: &App,
        ToolCall { id, name, arguments }: &ToolCall,
    ) -> io::Result<()> {
        let toolbox = app.toolbox();
        if let Some(tool) = toolbox.tools().iter().find(|tool| tool.spec.name == *name) {
            let path = tool.path();
            match toolbox.is_allowed(tool, app.permissions()) {
                true => self.tell(&format!("the model calls {path}")),
                false => self.tell_once(format!(
                    "the model asks for {path}; pass --allow-tool {path} to let it run"
                )),
            }
        }
        let arguments = serde_json::from_str(arguments).unwrap_or(arguments.as_str().into());
        self.print_line(&Line::ToolCall { id, name, arguments })
    }

    fn show_recalled(&mut self, app: &App, recalled: &[Recalled]) -> io::Result<()> {
        let new = recalled.iter().filter(|passage| !self.recalled.contains(passage));
        let tree = &app.session().tree;
        let passages =
            Vec::from_iter(new.filter_map(|new| Passage::new(new, tree.get(new.message)?)));
        self.recalled = recalled.to_vec();
        if passages.is_empty() { Ok(()) } else { self.print_line(&Line::Recall { passages }) }
    }

    fn print_tokens(&mut self, tokens: Vec<SortedToken>) -> io::Result<()> {
        for SortedToken { odds: Odds { id, p }, mut text, reasoning } in tokens {
            if !reasoning && !text.is_empty() {
                // What the model said before its calls is a line of its own.
                let follows_words = self.answer.len() == self.reply_start
                    && !self.answer.is_empty()
                    && !self.answer.ends_with('\n');
                match self.style {
                    Style::Json if follows_words => text.insert(0, '\n'),
                    Style::Json => {}
                    _ => self.print_text(&text)?,
                }
                self.answer += &text;
            }
            self.print_line(&Line::Token { id, text: &text, p, reasoning })?;
        }
        Ok(())
    }

    fn print_line(&mut self, line: &Line) -> io::Result<()> {
        if self.style == Style::Json { self.printer.print(&line.encode()?) } else { Ok(()) }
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
        let shifted = (shifted > 0).then_some(shifted);
        self.print_line(&Line::Swap { kept, dropped, reevaluated, shifted, batches, max_batch })
    }
}
