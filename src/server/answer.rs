//! A reply as OpenAI's JSON: whole, or in the chunks of a stream.

use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::reply::{Delta, Ending, ScoredToken};
use super::request::{Endpoint, Shape};
use crate::app::GuestModel;
use crate::chat::{Vocabulary, openai_call};
use crate::sampling::Odds;

/// OpenAI's value for a token that is as good as impossible.
const LOWEST_LOGPROB: f64 = -9999.0;

pub struct Answer {
    shape: Shape,
    vocabulary: Arc<Vocabulary>,
    /// The fields that every chunk repeats.
    head: Value,
    calls_sent: usize,
    characters_sent: usize,
}

impl Answer {
    pub fn new(shape: Shape, model: &GuestModel, name: String) -> Self {
        let (prefix, object) = match (shape.endpoint, shape.streams) {
            (Endpoint::Chat, true) => ("chatcmpl", "chat.completion.chunk"),
            (Endpoint::Chat, false) => ("chatcmpl", "chat.completion"),
            (Endpoint::Text, _) => ("cmpl", "text_completion"),
        };
        let head = json!({
            "id": format!("{prefix}-{:032x}", rand::random::<u128>()),
            "object": object,
            "created": jiff::Timestamp::now().as_second(),
            "model": name,
            "system_fingerprint": concat!("nkeep-", env!("CARGO_PKG_VERSION")),
        });
        let vocabulary = model.info.vocabulary.clone();
        Self { shape, vocabulary, head, calls_sent: 0, characters_sent: 0 }
    }

    pub fn whole(&mut self, reply: &Delta) -> Value {
        let mut message = self.message(reply);
        message["role"] = "assistant".into();
        let has_only_calls = reply.content.is_empty() && !reply.calls.is_empty();
        message["content"] = json!((!has_only_calls).then_some(&reply.content));
        let mut whole = self.with_choice(message, reply, reply.ending);
        whole["usage"] = reply.ending.map(usage).into();
        whole
    }

    /// What a stream starts with.
    pub fn opening(&mut self) -> Option<Value> {
        let role = json!({"role": "assistant", "content": ""});
        (self.shape.endpoint == Endpoint::Chat)
            .then(|| self.with_choice(role, &Delta::default(), None))
    }

    pub fn chunks(&mut self, delta: &Delta) -> Vec<Value> {
        let mut chunks = Vec::new();
        if delta.has_text_or_calls() || !delta.tokens.is_empty() {
            let message = self.message(delta);
            chunks.push(self.with_choice(message, delta, None));
        }
        if let Some(ending) = delta.ending {
            chunks.push(self.with_choice(json!({}), &Delta::default(), Some(ending)));
            if self.shape.streams_usage {
                let mut last = self.head.clone();
                (last["choices"], last["usage"]) = (json!([]), usage(ending));
                chunks.push(last);
            }
        }
        chunks
    }

    fn message(&mut self, delta: &Delta) -> Value {
        let mut message = json!({});
        for (name, text) in [("reasoning_content", &delta.reasoning), ("content", &delta.content)] {
            if !text.is_empty() {
                message[name] = text.as_str().into();
            }
        }
        let mut calls: Vec<_> = delta.calls.iter().map(openai_call).collect();
        for call in calls.iter_mut().filter(|_| self.shape.streams) {
            call["index"] = self.calls_sent.into();
            self.calls_sent += 1;
        }
        if !calls.is_empty() {
            message["tool_calls"] = calls.into();
        }
        message
    }

    fn with_choice(&mut self, message: Value, delta: &Delta, ending: Option<Ending>) -> Value {
        let (name, content) = match (self.shape.endpoint, self.shape.streams) {
            (Endpoint::Chat, true) => ("delta", message),
            (Endpoint::Chat, false) => ("message", message),
            (Endpoint::Text, _) => ("text", delta.content.as_str().into()),
        };
        let wanted =
            self.shape.logprobs.filter(|_| !self.shape.streams || !delta.tokens.is_empty());
        let logprobs = wanted.map(|_| match self.shape.endpoint {
            Endpoint::Chat => self.chat_logprobs(&delta.tokens),
            Endpoint::Text => self.text_logprobs(&delta.tokens),
        });
        let reason = ending.map(|ending| ending.reason);
        let mut object = self.head.clone();
        object["choices"] =
            json!([{"index": 0, name: content, "logprobs": logprobs, "finish_reason": reason}]);
        object
    }

    fn chat_logprobs(&self, tokens: &[ScoredToken]) -> Value {
        let entry = |odds: Odds| {
            let (text, bytes) = (self.vocabulary.text(odds.id), self.vocabulary.piece(odds.id));
            json!({"token": text, "logprob": logprob(odds), "bytes": bytes})
        };
        let with_alternatives = |token: &ScoredToken| {
            let mut own = entry(token.odds);
            own["top_logprobs"] = token.likeliest.iter().copied().map(entry).collect();
            own
        };
        json!({"content": Value::from_iter(tokens.iter().map(with_alternatives))})
    }

    fn text_logprobs(&mut self, tokens: &[ScoredToken]) -> Value {
        let (mut texts, mut own, mut others, mut offsets) = (vec![], vec![], vec![], vec![]);
        for token in tokens {
            let text = self.vocabulary.text(token.odds.id);
            offsets.push(self.characters_sent);
            self.characters_sent += text.chars().count();
            texts.push(text);
            own.push(logprob(token.odds));
            let entry = |odds: Odds| (self.vocabulary.text(odds.id).into(), logprob(odds).into());
            others.push(Map::from_iter(token.likeliest.iter().copied().map(entry)));
        }
        json!({"tokens": texts, "token_logprobs": own, "top_logprobs": others, "text_offset": offsets})
    }
}

fn logprob(odds: Odds) -> f64 {
    f64::from(odds.p).ln().max(LOWEST_LOGPROB)
}

fn usage(Ending { prompt_tokens, stats, .. }: Ending) -> Value {
    json!({
        "prompt_tokens": prompt_tokens,
        "completion_tokens": stats.generated_tokens,
        "total_tokens": prompt_tokens + stats.generated_tokens,
        "prompt_tokens_details": {"cached_tokens": stats.reused_tokens},
    })
}
