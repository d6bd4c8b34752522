//! One event of a streamed completion. Servers differ in what they leave out, so all is optional.

use serde_json::Value;

use crate::sampling::ALTERNATIVES;

/// A token, or several that the server did not tell apart.
#[derive(Debug, Default, PartialEq)]
pub struct Piece {
    pub text: String,
    pub reasoning: bool,
    pub p: Option<f32>,
    /// Best first.
    pub alternatives: Vec<(String, f32)>,
}

#[derive(Debug, Default)]
pub struct Chunk {
    pub pieces: Vec<Piece>,
    pub finish_reason: Option<String>,
    pub prompt_tokens: Option<usize>,
    pub cached_tokens: Option<usize>,
    pub completion_tokens: Option<usize>,
    /// Tokens of the prompt that have been evaluated, and that need to be.
    pub progress: Option<(usize, usize)>,
}

/// A number of tokens, within what sums can bear.
pub fn count(value: &Value) -> Option<usize> {
    u32::try_from(value.as_u64()?).ok().map(|count| count as usize)
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

impl Chunk {
    pub fn read(json: &Value) -> Self {
        let (choice, usage, progress) =
            (&json["choices"][0], &json["usage"], &json["prompt_progress"]);
        let delta = &choice["delta"];
        let thought = delta["reasoning_content"].as_str().or(delta["reasoning"].as_str());
        let answer = delta["content"].as_str().or(choice["text"].as_str());
        let mut scored = scored_pieces(&choice["logprobs"]);
        let mut pieces = Vec::new();
        for (text, reasoning) in [(thought, true), (answer, false)] {
            if let Some(text) = text.filter(|text| !text.is_empty()) {
                let split = split(text, std::mem::take(&mut scored));
                pieces.extend(split.into_iter().map(|piece| Piece { reasoning, ..piece }));
            }
        }
        let cached = count(&progress["cache"]);
        let fresh = |name: &str| Some(count(&progress[name])?.saturating_sub(cached?));
        Self {
            pieces,
            finish_reason: choice["finish_reason"]
                .as_str()
                .filter(|r| !r.is_empty())
                .map(Into::into),
            prompt_tokens: count(&usage["prompt_tokens"]).or(count(&progress["total"])),
            cached_tokens: count(&usage["prompt_tokens_details"]["cached_tokens"]).or(cached),
            completion_tokens: count(&usage["completion_tokens"]),
            progress: fresh("processed").zip(fresh("total")),
        }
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
            Chunk::read(&json!({"choices": [{"text": "ab", "logprobs": logprobs}]})).pieces;
        assert_eq!(pieces[0].alternatives, [("a".into(), 1.0), ("x".into(), 0.0)]);
        assert_eq!(pieces[1], Piece { text: "b".into(), ..Piece::default() });
    }
}
