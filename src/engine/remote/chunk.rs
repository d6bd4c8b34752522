//! One event of a completion. Servers differ in what they leave out, so all is optional.

use serde_json::Value;

use super::calls::CallDelta;
use crate::sampling::ALTERNATIVES;

/// The names under which servers send reasoning. Some send the same text under several.
const REASONING_FIELDS: [&str; 5] =
    ["reasoning_content", "reasoning", "reasoning_text", "thinking", "reasoning_details"];
/// What a message may have beside its content that is not text.
const MEDIA_FIELDS: [&str; 3] = ["audio", "images", "annotations"];

/// A token, or several that the server did not tell apart.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Piece {
    pub text: String,
    pub reasoning: bool,
    pub p: Option<f32>,
    /// Best first.
    pub alternatives: Vec<(String, f32)>,
}

/// The server's own counts.
#[derive(Clone, Copy, Debug, Default)]
pub struct TokenCounts {
    pub prompt: Option<usize>,
    pub cached: Option<usize>,
    pub completion: Option<usize>,
    pub reasoning: Option<usize>,
}

impl TokenCounts {
    pub fn or(self, earlier: Self) -> Self {
        Self {
            prompt: self.prompt.or(earlier.prompt),
            cached: self.cached.or(earlier.cached),
            completion: self.completion.or(earlier.completion),
            reasoning: self.reasoning.or(earlier.reasoning),
        }
    }
}

#[derive(Debug, Default)]
pub struct Chunk {
    pub pieces: Vec<Piece>,
    /// It is among the pieces too.
    pub refusal: String,
    pub tool_calls: Vec<CallDelta>,
    /// The kinds of content that have no text.
    pub unreadable: Vec<String>,
    /// It has the logprobs of a token, whose text may be held back as part of a tool call.
    pub is_scored: bool,
    pub finish_reason: Option<String>,
    pub counts: TokenCounts,
    /// Tokens of the prompt that have been processed, and that need to be.
    pub progress: Option<(usize, usize)>,
}

/// A number of tokens, within what sums can bear.
pub fn count(value: &Value) -> Option<usize> {
    u32::try_from(value.as_u64()?).ok().map(|count| count as usize)
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn is_filled(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        _ => true,
    }
}

impl Chunk {
    /// `field` is `delta` in a stream, and `message` in a whole answer.
    pub fn read(json: &Value, field: &str) -> Self {
        let (choice, usage, progress) =
            (&json["choices"][0], &json["usage"], &json["prompt_progress"]);
        let cached = count(&progress["cache"]);
        let fresh = |name: &str| Some(count(&progress[name])?.saturating_sub(cached?));
        let prompt = count(&usage["prompt_tokens"]).or(count(&progress["total"]));
        let mut chunk = Self {
            finish_reason: choice["finish_reason"]
                .as_str()
                .filter(|reason| !reason.is_empty())
                .map(Into::into),
            counts: TokenCounts {
                prompt: prompt.filter(|&tokens| tokens > 0),
                cached: count(&usage["prompt_tokens_details"]["cached_tokens"]).or(cached),
                completion: count(&usage["completion_tokens"]),
                reasoning: count(&usage["completion_tokens_details"]["reasoning_tokens"]),
            },
            is_scored: is_filled(&choice["logprobs"]["content"]),
            progress: fresh("processed").zip(fresh("total")),
            ..Self::default()
        };
        chunk.add_message(&choice[field], &choice["text"]);
        if let Some(first) = chunk.pieces.first() {
            let (scored, reasoning) = (scored_pieces(&choice["logprobs"]), first.reasoning);
            let tokens = split(&first.text, scored).into_iter();
            chunk.pieces.splice(..1, tokens.map(|piece| Piece { reasoning, ..piece }));
        }
        chunk
    }

    pub fn has_content(&self) -> bool {
        !(self.pieces.is_empty() && self.tool_calls.is_empty() && self.unreadable.is_empty())
    }

    /// `text` is where the endpoint for plain text has its content.
    fn add_message(&mut self, message: &Value, text: &Value) {
        if let Some(thought) = REASONING_FIELDS.iter().map(|f| &message[f]).find(|v| is_filled(v)) {
            self.add_content(thought, true);
        }
        self.add_content(
            if message["content"].is_null() { text } else { &message["content"] },
            false,
        );
        self.add_refusal(&message["refusal"]);
        let calls = items(&message["tool_calls"]).iter().map(|call| (call, &call["function"]));
        let older = Some(&message["function_call"]).filter(|call| is_filled(call));
        let calls = calls.chain(older.map(|call| (call, call)));
        self.tool_calls.extend(calls.map(|(call, function)| CallDelta::read(call, function)));
        let media = MEDIA_FIELDS.into_iter().filter(|&name| is_filled(&message[name]));
        self.unreadable.extend(media.map(String::from));
    }

    /// Content is text, a typed part, or a list of either. Parts may nest.
    fn add_content(&mut self, content: &Value, reasoning: bool) {
        match content {
            _ if !is_filled(content) => {}
            Value::String(text) => {
                self.pieces.push(Piece { text: text.clone(), reasoning, ..Piece::default() })
            }
            Value::Array(parts) => parts.iter().for_each(|part| self.add_content(part, reasoning)),
            part if part["type"] == "refusal" => self.add_refusal(&part["refusal"]),
            part => {
                let kind = part["type"].as_str().unwrap_or("untyped");
                let is_thought = kind.contains("thinking") || kind.contains("reasoning");
                let names = ["text", "thinking", "reasoning", "summary", "content"];
                match names.iter().map(|name| &part[name]).find(|inside| !inside.is_null()) {
                    Some(inside) => self.add_content(inside, reasoning || is_thought),
                    // A signature, or reasoning that is encrypted for the server's own use.
                    None if is_thought => {}
                    None => self.unreadable.push(format!("a part of type {kind}")),
                }
            }
        }
    }

    fn add_refusal(&mut self, refusal: &Value) {
        self.refusal += refusal.as_str().unwrap_or_default();
        self.add_content(refusal, false);
    }
}

/// The text is the truth: tokens that do not spell it become one piece.
fn split(text: &str, scored: Vec<Piece>) -> Vec<Piece> {
    if scored.iter().map(|piece| piece.text.as_str()).collect::<String>() == text {
        return scored;
    }
    let p = scored.iter().filter_map(|piece| piece.p).reduce(|a, b| a * b);
    vec![Piece { text: text.to_owned(), p, ..Piece::default() }]
}

fn scored_pieces(logprobs: &Value) -> Vec<Piece> {
    let modern = items(&logprobs["content"]).iter().map(|entry| {
        let top = items(&entry["top_logprobs"]).iter();
        piece(&entry["token"], &entry["logprob"], top.map(|t| (t["token"].as_str(), &t["logprob"])))
    });
    // The older form, which vLLM keeps for plain completions.
    let older = items(&logprobs["tokens"]).iter().enumerate().map(|(index, token)| {
        let top = logprobs["top_logprobs"][index].as_object().into_iter().flatten();
        piece(token, &logprobs["token_logprobs"][index], top.map(|(t, p)| (Some(t.as_str()), p)))
    });
    modern.chain(older).collect()
}

fn piece<'a>(
    token: &Value,
    logprob: &Value,
    top: impl Iterator<Item = (Option<&'a str>, &'a Value)>,
) -> Piece {
    let probability = |logprob: &Value| Some(logprob.as_f64()?.min(0.0).exp() as f32);
    // The end of the turn and parts of characters have no text to go on from.
    let is_text = |text: &&str| !text.is_empty() && !text.contains(char::REPLACEMENT_CHARACTER);
    let mut alternatives: Vec<_> = top
        .filter_map(|(text, logprob)| {
            Some((text.filter(is_text)?.to_owned(), probability(logprob)?))
        })
        .collect();
    alternatives.sort_by(|a, b| b.1.total_cmp(&a.1));
    alternatives.truncate(ALTERNATIVES);
    let text = token.as_str().unwrap_or_default().to_owned();
    Piece { text, reasoning: false, p: probability(logprob), alternatives }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_older_form_of_logprobs_is_read_and_sorted() {
        let logprobs = json!({
            "tokens": ["a", "b"],
            "token_logprobs": [0.0, null],
            "top_logprobs": [{"x": -1000.0, "": -1.0, "a": 0.0}, null],
        });
        let pieces =
            Chunk::read(&json!({"choices": [{"text": "ab", "logprobs": logprobs}]}), "delta")
                .pieces;
        assert_eq!(pieces[0].alternatives, [("a".into(), 1.0), ("x".into(), 0.0)]);
        assert_eq!(pieces[1], Piece { text: "b".into(), ..Piece::default() });
    }
}
