//! Follows a guest's turn, and sorts what it writes into reasoning, content and tool calls.

use std::collections::VecDeque;

use axum::http::StatusCode;

use super::error::{ApiError, Result};
use super::request::Shape;
use crate::app::{GuestError, GuestHandle, GuestModel, GuestTurn};
use crate::chat::stream::{Phase, Splitter};
use crate::chat::{Message, Part, Role, SpanKind, StopReason, ToolCall};
use crate::engine::{Turn, TurnEvent, TurnStats};
use crate::sampling::{Odds, TOP_ODDS};

/// What a reply has gained.
#[derive(Default)]
pub struct Delta {
    pub reasoning: String,
    pub content: String,
    pub calls: Vec<ToolCall>,
    /// Only if logprobs are wanted.
    pub tokens: Vec<ScoredToken>,
    pub ending: Option<Ending>,
}

pub struct ScoredToken {
    pub odds: Odds,
    /// As many as the request wants, best first.
    pub likeliest: Vec<Odds>,
}

#[derive(Clone, Copy)]
pub struct Ending {
    /// OpenAI's `finish_reason`.
    pub reason: &'static str,
    pub prompt_tokens: usize,
    pub stats: TurnStats,
}

impl Delta {
    pub fn append(&mut self, later: Self) {
        self.reasoning += &later.reasoning;
        self.content += &later.content;
        self.calls.extend(later.calls);
        self.tokens.extend(later.tokens);
        self.ending = later.ending;
    }

    pub fn has_text_or_calls(&self) -> bool {
        !(self.reasoning.is_empty() && self.content.is_empty() && self.calls.is_empty())
    }
}

pub struct Reply {
    /// `None` once it has ended.
    turn: Option<GuestTurn>,
    shape: Shape,
    tokenizer: u64,
    prompt_tokens: usize,
    /// The engine decodes them only after it has accepted the prompt, and may find one damaged.
    has_unread_images: bool,
    message: Message,
    splitter: Splitter,
    /// Bytes of the message's text, and of its thoughts, that the client has.
    text_sent: usize,
    reasoning_sent: usize,
    calls: Vec<ToolCall>,
    /// For the tokens to come.
    top_odds: VecDeque<[Odds; TOP_ODDS]>,
    /// The newest tokens, if they have no text: the start of a character, or a stop string.
    textless: Vec<ScoredToken>,
}

impl Reply {
    /// Returns once the engine has accepted the prompt.
    pub async fn start(
        guests: &GuestHandle,
        model: &GuestModel,
        turn: Turn,
        shape: Shape,
    ) -> Result<Self> {
        let conversation = &turn.prompt.conversation;
        let parts = || conversation.messages.iter().flat_map(|message| message.parts());
        let has_unread_images = parts().any(|part| matches!(part, Part::Image(_)));
        let continued = conversation.open_reply().cloned();
        let mut message = continued.unwrap_or_else(|| Message::new(None, Role::Assistant, ""));
        let mut splitter = Splitter::new(message.text.len(), conversation.raw);
        let tokenizer = model.info.vocabulary.id();
        let mut turn = guests.start(model, turn)?;
        let prompt_tokens = loop {
            let event = turn.next().await?;
            event.apply(&mut message, tokenizer);
            match event {
                TurnEvent::Accepted { usage, .. } => break usage.used,
                TurnEvent::Failed(reason) => return Err(ApiError::refused(reason)),
                _ => {}
            }
        };
        splitter.advance(&message);
        Ok(Self {
            turn: Some(turn),
            shape,
            tokenizer,
            prompt_tokens,
            has_unread_images,
            text_sent: message.text.len(),
            reasoning_sent: thoughts(&message).len(),
            message,
            splitter,
            calls: Vec::new(),
            top_odds: VecDeque::new(),
            textless: Vec::new(),
        })
    }

    /// `None` after the ending, or an error.
    pub async fn next(&mut self) -> Option<Result<Delta>> {
        let event = self.turn.as_mut()?.next().await;
        let delta = event.map_err(ApiError::from).and_then(|event| self.follow(event));
        if !delta.as_ref().is_ok_and(|delta| delta.ending.is_none()) {
            self.turn = None;
        }
        Some(delta)
    }

    fn follow(&mut self, event: TurnEvent) -> Result<Delta> {
        event.apply(&mut self.message, self.tokenizer);
        match event {
            TurnEvent::TopOdds(odds) => {
                self.top_odds.push_back(*odds);
                Ok(Delta::default())
            }
            TurnEvent::Token { token, text, .. } => {
                self.has_unread_images = false;
                let tokens = self.score(token.odds, &text);
                let was_answering = self.answer_start().is_some();
                self.splitter.advance(&self.message);
                let reasoning = if was_answering { String::new() } else { self.new_reasoning() };
                let content = self.answer_start().map(|start| self.new_prose(start));
                let content = content.unwrap_or_default();
                Ok(Delta { reasoning, content, tokens, ..Delta::default() })
            }
            TurnEvent::ToolCall(span) => {
                if let SpanKind::ToolCall(call) = span.kind {
                    self.calls.push(call);
                }
                Ok(Delta::default())
            }
            TurnEvent::Done { stop: StopReason::Cancel, .. } => Err(GuestError::CutOff.into()),
            TurnEvent::Done { stop, stats } => Ok(self.end(stop, stats)),
            TurnEvent::Failed(reason) if self.has_unread_images => Err(ApiError::refused(reason)),
            TurnEvent::Failed(reason) => {
                Err(ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, "reply_failed", reason))
            }
            _ => Ok(Delta::default()),
        }
    }

    /// The tokens that are now known to be part of the reply.
    fn score(&mut self, odds: Odds, text: &str) -> Vec<ScoredToken> {
        let Some(top) = self.shape.logprobs else { return Vec::new() };
        let likeliest = self.top_odds.pop_front().into_iter().flatten().take(top);
        let likeliest = likeliest.filter(|odds| odds.p > 0.0).collect();
        self.textless.push(ScoredToken { odds, likeliest });
        if text.is_empty() { Vec::new() } else { std::mem::take(&mut self.textless) }
    }

    /// What was still in doubt counts as content now.
    fn end(&mut self, stop: StopReason, stats: TurnStats) -> Delta {
        let after_markers = self.message.text.len() - self.message.split_reasoning().answer.len();
        let start = self.answer_start().unwrap_or(after_markers);
        let content = self.new_prose(start) + &self.splitter.rest(&self.message);
        let calls = std::mem::take(&mut self.calls);
        let reason = match stop {
            _ if !calls.is_empty() => "tool_calls",
            StopReason::Limit => "length",
            _ => "stop",
        };
        let ending = Some(Ending { reason, prompt_tokens: self.prompt_tokens, stats });
        let tokens = self.textless.drain(..).filter(|_| stop == StopReason::Limit).collect();
        Delta { reasoning: self.new_reasoning(), content, calls, tokens, ending }
    }

    fn answer_start(&self) -> Option<usize> {
        match self.splitter.phase() {
            _ if !self.shape.splits_reasoning => Some(0),
            Phase::Answer { start } => Some(start),
            _ => None,
        }
    }

    fn new_prose(&mut self, answer_start: usize) -> String {
        let start = self.text_sent.max(answer_start);
        self.text_sent = self.splitter.prose_end().max(start);
        self.message.text[start..self.text_sent].to_owned()
    }

    fn new_reasoning(&mut self) -> String {
        if !self.shape.splits_reasoning {
            return String::new();
        }
        let new = thoughts(&self.message).get(self.reasoning_sent..).unwrap_or_default().to_owned();
        self.reasoning_sent += new.len();
        new
    }
}

fn thoughts(message: &Message) -> String {
    message.split_reasoning().thoughts().collect::<Vec<_>>().join("\n\n")
}
