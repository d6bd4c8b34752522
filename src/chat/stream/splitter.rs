//! Tells a streaming reply's answer from the tool calls that follow it.

use super::{Phase, partial_suffix};
use crate::chat::{CallFormat, Message, SpanKind};

/// Follows one turn's reply. Its cost for each token does not grow with the reply.
#[derive(Clone, Debug)]
pub struct Splitter {
    raw: bool,
    /// No call starts before this byte.
    written: usize,
    /// The length of the reply at the last `advance`.
    seen: Option<usize>,
    phase: Phase,
    prose_end: usize,
    calls_start: Option<usize>,
}

impl Splitter {
    /// `written` is the length of the reply before this turn.
    pub fn new(written: usize, raw: bool) -> Self {
        let phase = Phase::Undecided;
        Self { raw, written, seen: None, phase, prose_end: 0, calls_start: None }
    }

    /// Takes in what `reply` has gained. The first call must follow the turn's `Accepted`.
    pub fn advance(&mut self, reply: &Message) {
        let (text, before) = (&reply.text, self.phase);
        self.phase = match self.seen.replace(text.len()) {
            Some(seen) if seen <= text.len() => self.phase.after(reply, text.len() - seen),
            _ => Phase::of(reply, self.raw),
        };
        if self.phase != before || self.prose_end > text.len() {
            (self.prose_end, self.calls_start) = (0, None);
        }
        match (self.format(reply), self.phase) {
            (Some(_), Phase::Answer { .. }) if self.calls_start.is_some() => {}
            (Some(format), Phase::Answer { start }) => self.look_for_calls(format, text, start),
            (Some(_), Phase::Undecided) => {
                self.prose_end = text.len() - reply.split_reasoning().answer.len();
            }
            _ => self.prose_end = text.len(),
        }
    }

    fn format<'a>(&self, reply: &'a Message) -> Option<&'a CallFormat> {
        reply.reply.as_ref().filter(|_| !self.raw)?.format.calls()
    }

    fn look_for_calls(&mut self, format: &CallFormat, text: &str, answer: usize) {
        let from = text.floor_char_boundary(answer.max(self.written).max(self.prose_end));
        let rest = &text[from..];
        let (prose, is_call) = match format.marker() {
            Some(marker) => match rest.find(marker) {
                Some(at) => (at, true),
                None => (rest.len() - partial_suffix(rest, marker), false),
            },
            None if from > answer => (rest.len(), false),
            None => match format.leads(rest) {
                Some(false) => (rest.len(), false),
                leads => (0, leads.is_some()),
            },
        };
        self.calls_start = is_call.then_some(from + prose);
        // White space before a call belongs to the call.
        self.prose_end = from + rest[..prose].trim_end().len();
    }

    pub fn phase(&self) -> Phase {
        self.phase
    }

    /// The text before this byte is sure not to be part of a call.
    pub fn prose_end(&self) -> usize {
        self.prose_end
    }

    /// The byte at which the first call starts, once that is sure.
    pub fn calls_start(&self) -> Option<usize> {
        self.calls_start
    }

    /// The tool that the first call names, once the name is whole.
    pub fn call_name<'a>(&self, reply: &'a Message) -> Option<&'a str> {
        self.format(reply)?.first_name(reply.text.get(self.calls_start?..)?)
    }

    /// After the turn: the text from [`Self::prose_end`] on that turned out to be no call.
    pub fn rest(&self, reply: &Message) -> String {
        let (mut rest, mut at) = (String::new(), self.prose_end);
        let calls = reply.spans.iter().filter(|span| matches!(span.kind, SpanKind::ToolCall(_)));
        for span in calls.filter(|span| span.range.start >= self.prose_end) {
            let between = reply.text.get(at..span.range.start);
            rest.extend(between.filter(|text| !text.trim().is_empty()));
            at = span.range.end;
        }
        rest + reply.text.get(at..).unwrap_or_default()
    }
}
