//! Sorts a streaming reply's tokens into reasoning, answer and calls, holding back those in doubt.

use std::ops::Range;
use std::time::{Duration, Instant};

use crate::chat::stream::{Phase, Splitter};
use crate::chat::{Message, Role, Span, SpanKind, ToolCall};
use crate::engine::TurnEvent;
use crate::sampling::Odds;

/// Models whose templates open the reasoning, so that a server which does not parse replies sends
/// only the closing tag.
const CLOSE_ALONE: [&str; 8] =
    ["think", "reason", "-r1", "qwq", "qwen3.5", "minimax-m", "glm-4.7", "glm-5"];
/// For any other model, text waits this long for a closing tag, or until it pauses this long.
const BRIEF_HOLD: Duration = Duration::from_secs(1);
const PAUSE: Duration = Duration::from_millis(250);
/// More than any model reasons.
const MOST_HELD_TOKENS: usize = 1 << 17;

/// How long to hold text that a closing tag alone may yet turn into reasoning. What is printed
/// cannot be taken back, and what is held does not stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hold {
    Never,
    Briefly,
    ToTheEnd,
}

impl Hold {
    pub fn choose(model: &str, thinking: Option<bool>, is_terminal: bool) -> Self {
        let model = model.to_lowercase();
        match thinking.unwrap_or(CLOSE_ALONE.iter().any(|family| model.contains(family))) {
            true => Self::ToTheEnd,
            // A person can tell the answer from what came before it.
            false if is_terminal => Self::Never,
            false => Self::Briefly,
        }
    }
}

pub struct SortedToken {
    pub odds: Odds,
    pub text: String,
    pub reasoning: bool,
}

pub struct Sorter {
    /// The text and format of the reply, up to the last event.
    reply: Message,
    splitter: Splitter,
    calls: Vec<ToolCall>,
    hold: Hold,
    /// Each with the place of its text in the reply.
    held: Vec<(Odds, Range<usize>)>,
    first_and_last_held: Option<(Instant, Instant)>,
    /// A closing tag has shown that the answer so far was none.
    is_withdrawn: bool,
}

impl Sorter {
    /// `last` is the last message that was sent, which the model continues if it is its own.
    pub fn new(raw: bool, last: Option<&Message>) -> Self {
        let continued = last.filter(|last| last.role == Role::Assistant).cloned();
        let reply = continued.unwrap_or_else(|| Message::new(None, Role::Assistant, ""));
        Self {
            splitter: Splitter::new(reply.text.len(), raw),
            reply,
            calls: Vec::new(),
            hold: Hold::Never,
            held: Vec::new(),
            first_and_last_held: None,
            is_withdrawn: false,
        }
    }

    pub fn begin(&mut self, accepted: &TurnEvent, hold: Hold) {
        accepted.apply(&mut self.reply, 0);
        self.splitter.advance(&self.reply);
        let is_in_doubt =
            self.reply.text.is_empty() && self.reply.split_reasoning().may_close_alone;
        self.hold = if is_in_doubt { hold } else { Hold::Never };
    }

    pub fn add_call(&mut self, event: &TurnEvent) {
        if let TurnEvent::ToolCall(Span { kind: SpanKind::ToolCall(call), .. }) = event {
            self.calls.push(call.clone());
            event.apply(&mut self.reply, 0);
        }
    }

    /// Those that this turn wrote.
    pub fn calls(&self) -> Vec<ToolCall> {
        self.calls.clone()
    }

    pub fn is_reasoning(&self) -> bool {
        matches!(self.splitter.phase(), Phase::Reasoning { .. })
    }

    /// Whether text that was handed out as the answer has just turned out to be reasoning.
    pub fn take_withdrawal(&mut self) -> bool {
        std::mem::take(&mut self.is_withdrawn)
    }

    /// Returns the tokens that are no longer in doubt.
    pub fn push(&mut self, odds: Odds, text: &str, now: Instant) -> Vec<SortedToken> {
        let (before, start) = (self.splitter.phase(), self.reply.text.len());
        self.reply.text.push_str(text);
        self.held.push((odds, start..self.reply.text.len()));
        self.splitter.advance(&self.reply);
        self.is_withdrawn =
            matches!(before, Phase::Answer { .. }) && self.splitter.phase() != before;
        let (first, _) = self.first_and_last_held.unwrap_or((now, now));
        self.first_and_last_held = Some((first, now));
        self.poll(now)
    }

    /// The same, as time passes without a token.
    pub fn poll(&mut self, now: Instant) -> Vec<SortedToken> {
        let prose_end = self.splitter.prose_end();
        match self.splitter.phase() {
            Phase::Undecided => Vec::new(),
            Phase::Answer { start } => match self.keeps_holding(start, now) {
                true => Vec::new(),
                false => self.release(Some(start), prose_end),
            },
            _ => self.release(None, prose_end),
        }
    }

    /// The reply has ended, so what is in doubt is its answer. The tokens of calls lose their text.
    pub fn finish(&mut self) -> Vec<SortedToken> {
        let start = match self.splitter.phase() {
            Phase::Answer { start } => start,
            _ => self.reply.text.len() - self.reply.split_reasoning().answer.len(),
        };
        let prose_end = self.splitter.prose_end();
        let ranges = Vec::from_iter(self.held.iter().map(|(_, range)| range.clone()));
        let mut tokens = self.release(Some(start), usize::MAX);
        if !self.calls.is_empty() {
            for (token, range) in tokens.iter_mut().zip(ranges) {
                let markup = range.end.saturating_sub(prose_end);
                token.text.truncate(token.text.len().saturating_sub(markup));
            }
            if let Some(last) = tokens.last_mut() {
                last.text += &self.splitter.rest(&self.reply);
            }
        }
        tokens
    }

    fn keeps_holding(&mut self, answer_start: usize, now: Instant) -> bool {
        let Some((first, last)) = self.first_and_last_held else { return true };
        let is_patient = match self.hold {
            Hold::Never => false,
            Hold::Briefly => now < first + BRIEF_HOLD && now < last + PAUSE,
            Hold::ToTheEnd => true,
        };
        let holds = is_patient && answer_start == 0 && self.held.len() < MOST_HELD_TOKENS;
        if !holds {
            self.hold = Hold::Never;
        }
        holds
    }

    /// The tokens up to byte `end`. Those before `answer_start` are reasoning.
    fn release(&mut self, answer_start: Option<usize>, end: usize) -> Vec<SortedToken> {
        let sort = |(odds, range): (Odds, Range<usize>)| {
            let start = answer_start.filter(|&start| range.end > start || range.start >= start);
            // One token can both close the reasoning and begin the answer.
            let range = range.start.max(start.unwrap_or(0))..range.end;
            SortedToken {
                odds,
                text: self.reply.text[range].to_owned(),
                reasoning: start.is_none(),
            }
        };
        let count = self.held.partition_point(|(_, range)| range.end <= end);
        self.held.drain(..count).map(sort).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chat::{ReplyFormat, Usage};

    /// The answer text that comes out of these tokens, which are `gap` apart.
    fn sort(hold: Hold, gap: Duration, tokens: &str) -> String {
        let mut sorter = Sorter::new(false, None);
        let (usage, format) = (Usage::default(), ReplyFormat::unknown());
        sorter.begin(
            &TurnEvent::Accepted {
                usage,
                cut: None,
                opened_reasoning: false,
                format,
                recalled: Vec::new(),
            },
            hold,
        );
        let (mut now, mut sorted) = (Instant::now(), Vec::new());
        for text in tokens.split('|') {
            sorted.extend(sorter.push(Odds::default(), text, now));
            now += gap;
            sorted.extend(sorter.poll(now));
        }
        sorted.extend(sorter.finish());
        let printed = sorted.into_iter().filter(|token| !token.reasoning).map(|token| token.text);
        printed.collect()
    }

    #[test]
    fn a_closing_tag_alone_is_waited_for_as_long_as_the_hold_says() {
        let (tokens, slow) = ("Two.|\n|</think>|\n\n|Four.", PAUSE * 2);
        let clean = "Four.";
        assert_eq!(sort(Hold::Briefly, PAUSE / 2, tokens), clean);
        assert_eq!(sort(Hold::ToTheEnd, slow, tokens), clean);
        assert_eq!(sort(Hold::Briefly, slow, tokens), "Two.\nFour.");
        assert_eq!(sort(Hold::ToTheEnd, slow, "Fo|ur."), clean);
    }

    #[test]
    fn only_a_model_that_is_expected_to_think_is_waited_for_to_the_end() {
        assert_eq!(Hold::choose("DeepSeek-R1-Distill", None, true), Hold::ToTheEnd);
        assert_eq!(Hold::choose("Qwen3.5-9B", Some(false), false), Hold::Briefly);
        assert_eq!(Hold::choose("gemma-3", None, true), Hold::Never);
    }
}
