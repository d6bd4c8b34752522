//! Sorts a streaming reply's tokens into reasoning and answer, holding back those in doubt.

use std::ops::Range;
use std::time::{Duration, Instant};

use crate::app::Phase;
use crate::chat::{Message, Role};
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
    raw: bool,
    /// The text and format of the reply, up to the last event.
    reply: Message,
    phase: Phase,
    hold: Hold,
    /// Each with the place of its text in the reply.
    held: Vec<(Odds, Range<usize>)>,
    first_and_last_held: Option<(Instant, Instant)>,
    /// What of the reply has been handed out as its answer.
    answer: Range<usize>,
    /// A closing tag has shown that it was not.
    is_withdrawn: bool,
}

impl Sorter {
    /// `last` is the last message that was sent, which the model continues if it is its own.
    pub fn new(raw: bool, last: Option<&Message>) -> Self {
        let continued = last.filter(|last| last.role == Role::Assistant).cloned();
        Self {
            raw,
            reply: continued.unwrap_or_else(|| Message::new(None, Role::Assistant, "")),
            phase: Phase::Undecided,
            hold: Hold::Never,
            held: Vec::new(),
            first_and_last_held: None,
            answer: 0..0,
            is_withdrawn: false,
        }
    }

    pub fn begin(&mut self, accepted: &TurnEvent, hold: Hold) {
        accepted.apply(&mut self.reply, 0);
        self.phase = Phase::of(&self.reply, self.raw);
        let is_in_doubt =
            self.reply.text.is_empty() && self.reply.split_reasoning().may_close_alone;
        self.hold = if is_in_doubt { hold } else { Hold::Never };
    }

    pub fn answer(&self) -> &str {
        &self.reply.text[self.answer.clone()]
    }

    pub fn is_reasoning(&self) -> bool {
        matches!(self.phase, Phase::Reasoning { .. })
    }

    /// Whether text that was handed out as the answer has just turned out to be reasoning.
    pub fn take_withdrawal(&mut self) -> bool {
        std::mem::take(&mut self.is_withdrawn)
    }

    /// Returns the tokens that are no longer in doubt.
    pub fn push(&mut self, odds: Odds, text: &str, now: Instant) -> Vec<SortedToken> {
        let (before, start) = (self.phase, self.reply.text.len());
        self.reply.text.push_str(text);
        self.held.push((odds, start..self.reply.text.len()));
        self.phase = self.phase.after(&self.reply, text.len());
        if matches!(before, Phase::Answer { .. }) && self.phase != before {
            self.is_withdrawn = !std::mem::take(&mut self.answer).is_empty();
        }
        let (first, _) = self.first_and_last_held.unwrap_or((now, now));
        self.first_and_last_held = Some((first, now));
        self.poll(now)
    }

    /// The same, as time passes without a token.
    pub fn poll(&mut self, now: Instant) -> Vec<SortedToken> {
        match self.phase {
            Phase::Undecided => Vec::new(),
            Phase::Answer { start } => match self.keeps_holding(start, now) {
                true => Vec::new(),
                false => self.release(Some(start)),
            },
            _ => self.release(None),
        }
    }

    /// The reply has ended, so what is in doubt is its answer.
    pub fn finish(&mut self) -> Vec<SortedToken> {
        self.release(match self.phase {
            Phase::Answer { start } => Some(start),
            _ => Some(self.reply.text.len() - self.reply.split_reasoning().answer.len()),
        })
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

    /// Tokens before byte `answer_start` are reasoning.
    fn release(&mut self, answer_start: Option<usize>) -> Vec<SortedToken> {
        let sort = |(odds, range): (Odds, Range<usize>)| {
            let start = answer_start.filter(|&start| range.end > start || range.start >= start);
            // One token can both close the reasoning and begin the answer.
            let range = range.start.max(start.unwrap_or(0))..range.end;
            if start.is_some() {
                let from = if self.answer.is_empty() { range.start } else { self.answer.start };
                self.answer = from..range.end;
            }
            SortedToken {
                odds,
                text: self.reply.text[range].to_owned(),
                reasoning: start.is_none(),
            }
        };
        std::mem::take(&mut self.held).into_iter().map(sort).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chat::{ReplyFormat, Usage};

    /// The answer text that comes out of these tokens, which are `gap` apart, and the final answer.
    fn sort(hold: Hold, gap: Duration, tokens: &str) -> (String, String) {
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
        (printed.collect(), sorter.answer().into())
    }

    #[test]
    fn a_closing_tag_alone_is_waited_for_as_long_as_the_hold_says() {
        let (tokens, slow) = ("Two.|\n|</think>|\n\n|Four.", PAUSE * 2);
        let clean = ("Four.".to_owned(), "Four.".to_owned());
        assert_eq!(sort(Hold::Briefly, PAUSE / 2, tokens), clean);
        assert_eq!(sort(Hold::ToTheEnd, slow, tokens), clean);
        assert_eq!(sort(Hold::Briefly, slow, tokens), ("Two.\nFour.".into(), "Four.".into()));
        assert_eq!(sort(Hold::ToTheEnd, slow, "Fo|ur."), clean);
    }

    #[test]
    fn only_a_model_that_is_expected_to_think_is_waited_for_to_the_end() {
        assert_eq!(Hold::choose("DeepSeek-R1-Distill", None, true), Hold::ToTheEnd);
        assert_eq!(Hold::choose("Qwen3.5-9B", Some(false), false), Hold::Briefly);
        assert_eq!(Hold::choose("gemma-3", None, true), Hold::Never);
    }
}
