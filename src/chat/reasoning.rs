//! Tells a reply's reasoning from its answer.

use serde::{Deserialize, Serialize};

use super::Message;

/// How a template has its model mark the parts of a reply.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReplyFormat {}

/// One way that models mark reasoning.
struct Style {
    open: &'static str,
    close: &'static str,
}

/// The style that templates open on the model's behalf.
const THINK: Style = Style { open: "<think>", close: "</think>" };

const STYLES: [Style; 4] = [
    THINK,
    // Mistral
    Style { open: "[THINK]", close: "[/THINK]" },
    // Gemma 4
    Style { open: "<|channel>thought", close: "<channel|>" },
    // gpt-oss
    Style {
        open: "<|channel|>analysis<|message|>",
        close: "<|end|><|start|>assistant<|channel|>final<|message|>",
    },
];

/// How gpt-oss starts an answer that it did not think about.
const DIRECT_ANSWER: &str = "<|channel|>final<|message|>";

/// A reply so far, without its markers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parts<'a> {
    /// Trimmed. `None` if the reply has no reasoning block.
    pub reasoning: Option<&'a str>,
    /// Always a suffix of the text; empty while the model is still reasoning.
    pub answer: &'a str,
    /// The marker that would end the reasoning, while the block is open.
    pub closer: Option<&'static str>,
    /// The text could still grow into an opening marker, so `answer` may yet be withdrawn.
    pub undecided: bool,
}

impl<'a> Parts<'a> {
    pub(super) fn plain(answer: &'a str) -> Self {
        Self { reasoning: None, answer, closer: None, undecided: false }
    }
}

/// Splits `text`; `opened` says that it starts inside a block. Only a block at the very start
/// counts, so an answer may talk about the markers.
pub fn split(text: &str, opened: bool) -> Parts<'_> {
    let start = text.trim_start();
    let block = STYLES
        .iter()
        .find_map(|style| Some((style, start.strip_prefix(style.open)?)))
        .or(opened.then_some((&THINK, start)));
    let Some((style, inside)) = block else {
        if let Some(answer) = start.strip_prefix(DIRECT_ANSWER) {
            return Parts::plain(answer);
        }
        let mut openers = STYLES.iter().map(|style| style.open).chain([DIRECT_ANSWER]);
        let undecided = openers.any(|open| open.starts_with(start));
        return Parts { undecided, ..Parts::plain(text) };
    };
    let (reasoning, answer, closer) = match inside.split_once(style.close) {
        Some((reasoning, answer)) => (reasoning, answer.trim_start(), None),
        None => {
            let settled = inside.len() - partial_suffix(inside, style.close);
            (&inside[..settled], "", Some(style.close))
        }
    };
    Parts { reasoning: Some(reasoning.trim()), answer, closer, undecided: false }
}

/// Whether some style of reasoning is marked with this token.
pub fn needs(token: &str) -> bool {
    STYLES.iter().any(|style| style.open.contains(token) || style.close.contains(token))
}

/// Whether a rendered prompt leaves the model inside a reasoning block.
pub fn is_opened_by(prompt: &str) -> bool {
    prompt.trim_end().ends_with(THINK.open)
}

/// What must follow `prompt` to lead into `reply`. A reply that began inside a reasoning block,
/// or outside one, goes on so under any template; a new one is kept out if `thinking` is off.
pub(super) fn bridge(
    prompt: &str,
    reply: Option<&Message>,
    thinking: Option<bool>,
) -> &'static str {
    let began_inside = reply.is_some_and(Message::opened_reasoning);
    let is_answer = match reply.map(Message::split_reasoning) {
        Some(parts) if !parts.undecided => parts.reasoning.is_none(),
        _ => thinking == Some(false),
    };
    match is_opened_by(prompt) {
        true if is_answer => "\n</think>\n\n",
        false if began_inside => "<think>\n",
        _ => "",
    }
}

/// The length of the longest end of `text` that is the start of `marker`.
pub fn partial_suffix(text: &str, marker: &str) -> usize {
    (1..=marker.len().min(text.len()))
        .rev()
        .find(|&len| text.as_bytes().ends_with(&marker.as_bytes()[..len]))
        .unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fuzz;

    const REPLIES: [(&str, bool); 6] = [
        ("<think>\nhm é\n</think>\n\nYes <think>", false),
        ("hm é\n</think>\n\nYes <think>", true),
        ("<think>hm é</think>Yes <think>", true),
        ("[THINK]hm é[/THINK]Yes <think>", false),
        ("<|channel>thought\nhm é<channel|>Yes <think>", false),
        (
            "<|channel|>analysis<|message|>hm é<|end|><|start|>assistant<|channel|>final<|message|>Yes <think>",
            false,
        ),
    ];

    #[test]
    fn every_style_splits_alike() {
        for (text, opened) in REPLIES {
            let parts = split(text, opened);
            assert_eq!((parts.reasoning, parts.answer), (Some("hm é"), "Yes <think>"), "{text}");
            assert_eq!(parts.closer, None);
        }
    }

    #[test]
    fn a_streaming_answer_only_grows() {
        for (text, opened) in REPLIES {
            for (end, _) in text.char_indices() {
                let parts = split(&text[..end], opened);
                assert!(parts.undecided || "Yes <think>".starts_with(parts.answer), "{parts:?}");
            }
        }
    }

    #[test]
    fn plain_text_is_all_answer() {
        assert_eq!(split(" a <think> b", false), Parts::plain(" a <think> b"));
        assert_eq!(split("<|channel|>final<|message|>Hi", false), Parts::plain("Hi"));
    }

    #[test]
    fn nothing_that_was_shown_is_taken_back_whatever_the_markers() {
        let markers = STYLES.iter().flat_map(|style| [style.open, style.close]);
        let mut pieces = vec![DIRECT_ANSWER, " ", "\n", "é", "a", "<", "\u{3000}"];
        pieces.extend(markers.flat_map(|marker| [marker, &marker[..4], &marker[4..]]));
        let mut rng = fuzz::rng();
        for round in fuzz::rounds(500) {
            let (text, opened) = (fuzz::text(&mut rng, &pieces, 6), round % 2 == 0);
            let whole = split(&text, opened);
            for (end, _) in text.char_indices() {
                let early = split(&text[..end], opened);
                assert!(text[..end].ends_with(early.answer), "{text:?} at {end}");
                assert!(
                    early.undecided || whole.answer.starts_with(early.answer),
                    "{text:?} at {end}"
                );
                if early.closer.is_none() && early.reasoning.is_some() {
                    assert_eq!(early.reasoning, whole.reasoning, "{text:?} at {end}");
                }
            }
        }
    }
}
