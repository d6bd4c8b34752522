//! Finds out how a template's model marks its replies, by rendering made-up conversations.

use crate::chat::ReplyFormat;
use crate::chat::reasoning::markers::{ANSWERS, Markers, REASONING};

pub const QUESTION: &str = "Probe question";
pub const THOUGHT: &str = "Probe thought";
pub const ANSWER: &str = "Probe answer";
const LONGEST_MARKER: usize = 100;

/// Reasoning markers that count only where the template spells them.
static OTHER_REASONING: [Markers; 4] = [
    // gpt-oss
    Markers::fixed("<|channel|>analysis<|message|>", "<|end|>"),
    // Apriel
    Markers::fixed("Here are my reasoning steps:", "[BEGIN FINAL RESPONSE]"),
    // Granite 3.2
    Markers::fixed("Here is my thought process:", "Here is my response:"),
    // Solar Open
    Markers::fixed("<|think|>", "<|end|>"),
];

/// Answer markers that a template may only describe, each with the text that shows it does.
static OTHER_ANSWERS: [(&str, Markers); 3] = [
    ("<response></response>", Markers::fixed("<response>", "</response>")),
    ("</answer>", Markers::fixed("<answer>", "</answer>")),
    ("[END FINAL RESPONSE]", Markers::fixed("[BEGIN FINAL RESPONSE]", "[END FINAL RESPONSE]")),
];

/// A template and what it renders. A rendering that failed is empty.
pub struct Renderings<'a> {
    pub source: &'a str,
    /// A question and the generation prompt, with thinking on.
    pub asked: &'a str,
    /// The same with thinking off.
    pub asked_not_to_think: &'a str,
    /// The question and [`ANSWER`].
    pub answered: &'a str,
    /// The question, [`THOUGHT`] and [`ANSWER`].
    pub reasoned: &'a str,
}

impl Renderings<'_> {
    pub fn reply_format(&self) -> ReplyFormat {
        let rendered = self.rendered_reasoning();
        let reasoning = rendered.clone().or_else(|| self.mentioned_reasoning());
        let after_reasoning = rendered.and_then(|style| {
            let (_, rest) = self.reasoned.split_once(THOUGHT)?;
            wrapper(rest.trim_start().strip_prefix(&*style.close)?)
        });
        let mut answers: Vec<_> =
            self.direct_answer(reasoning.as_ref()).into_iter().chain(after_reasoning).collect();
        answers.dedup();
        if answers.is_empty() {
            let described = OTHER_ANSWERS.iter().map(|(sign, markers)| (*sign, markers));
            let mut known =
                ANSWERS.iter().map(|markers| (markers.opener(), markers)).chain(described);
            answers
                .extend(known.find(|(sign, _)| self.source.contains(sign)).map(|(_, m)| m.clone()));
        }
        ReplyFormat::new(reasoning, answers)
    }

    /// The markers that the template puts around a message's reasoning.
    fn rendered_reasoning(&self) -> Option<Markers> {
        let (before, rest) = self.reasoned.split_once(THOUGHT)?;
        let (before, between) = (before.trim_end(), rest.split_once(ANSWER)?.0.trim());
        let fits = |style: &&Markers| {
            before.ends_with(style.opener()) && between.starts_with(&*style.close)
        };
        if let Some(style) = REASONING.iter().chain(&OTHER_REASONING).find(fits) {
            return Some(style.clone());
        }
        let open = match before.strip_prefix(self.asked) {
            Some(open) if !open.is_empty() => open,
            // The generation prompt opens the block, unless this is only the turn's own header.
            _ => last_tag(before).filter(|tag| {
                self.answered
                    .split_once(ANSWER)
                    .is_none_or(|(start, _)| !start.trim_end().ends_with(tag))
                    || between.starts_with(&format!("</{}", &tag[1..]))
            })?,
        };
        let close = first_tag(between).unwrap_or(between);
        (is_marker(open) && is_marker(close)).then(|| Markers::new(open, close))
    }

    /// Markers that the template spells, though it renders no reasoning.
    fn mentioned_reasoning(&self) -> Option<Markers> {
        let source = self.source;
        let known =
            REASONING.iter().find(|s| source.contains(s.opener()) || source.contains(&*s.close));
        let other = || {
            OTHER_REASONING.iter().find(|s| {
                source.contains(&*s.close) && (!s.are_control() || source.contains(s.opener()))
            })
        };
        known.or_else(other).cloned().or_else(|| {
            let mut closers =
                source.match_indices("</").filter_map(|(at, _)| first_tag(&source[at..]));
            let close = closers.find(|close| self.closes_reasoning(close))?;
            Some(Markers::new(&close.replacen('/', "", 1), close))
        })
    }

    fn closes_reasoning(&self, tag: &str) -> bool {
        let name = tag.to_lowercase();
        let is_switched = |prompt: &str| prompt.trim_end().ends_with(tag);
        let words = ["think>", "thinking>", "thought>", "thoughts>", "reason>", "reasoning>"];
        words.iter().any(|word| name.ends_with(word))
            || is_switched(self.asked_not_to_think) && !is_switched(self.asked)
    }

    /// The markers around an answer that no reasoning precedes.
    fn direct_answer(&self, reasoning: Option<&Markers>) -> Option<Markers> {
        let mut header = self.asked;
        if let Some(style) = reasoning {
            for marker in [&*style.close, style.opener()] {
                header = header.trim_end().strip_suffix(marker).unwrap_or(header);
            }
        }
        let mut rest = self.answered.strip_prefix(header).filter(|_| !header.is_empty())?;
        if let Some(style) = reasoning {
            for marker in [style.opener(), &*style.close] {
                rest = rest.trim_start().strip_prefix(marker).unwrap_or(rest);
            }
        }
        wrapper(rest).filter(Markers::are_control)
    }
}

/// What `text` has before and after [`ANSWER`], if it has a tag before.
fn wrapper(text: &str) -> Option<Markers> {
    let (open, after) = text.split_once(ANSWER)?;
    let open = open.trim_start_matches('\n').trim_end();
    if let Some(known) = ANSWERS.iter().find(|known| known.open == open) {
        return Some(known.clone());
    }
    let close = first_tag(after.trim_start()).unwrap_or_default();
    (is_marker(open) && last_tag(open).is_some()).then(|| Markers::new(open, close))
}

fn is_marker(text: &str) -> bool {
    !text.trim().is_empty() && text.len() <= LONGEST_MARKER
}

const BRACKETS: [(char, char); 2] = [('<', '>'), ('[', ']')];

/// The `<tag>` or `[TAG]` that `text` starts with.
pub fn first_tag(text: &str) -> Option<&str> {
    let (_, end) = BRACKETS.iter().find(|(start, _)| text.starts_with(*start))?;
    Some(&text[..=text[..text.floor_char_boundary(LONGEST_MARKER)].find(*end)?])
}

pub fn last_tag(text: &str) -> Option<&str> {
    let (start, _) = BRACKETS.iter().find(|(_, end)| text.ends_with(*end))?;
    Some(&text[text.rfind(*start)?..])
}
