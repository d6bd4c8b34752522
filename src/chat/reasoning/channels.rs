//! Replies made of several messages, each with a header: gpt-oss's Harmony format and its kin.
//!
//! `<|channel|>analysis<|message|>…<|end|><|start|>assistant<|channel|>final<|message|>…`
//!
//! Every message before the final one, or before a call, counts as reasoning.

use super::{Split, without_partial};
use crate::chat::CallFormat;

pub const BODY: &str = "<|message|>";
const CHANNEL: &str = "<|channel|>";
const START: &str = "<|start|>";
const RECIPIENT: &str = "to=";
pub const OPENERS: [&str; 2] = [CHANNEL, "<|start|>assistant"];
pub const TOKENS: [&str; 5] = [BODY, CHANNEL, START, "<|end|>", "<|constrain|>"];
const LONGEST_HEADER: usize = 200;

struct Dialect {
    end: &'static str,
    /// Leads from inside a message to the answer.
    closer: &'static str,
}

const HARMONY: Dialect =
    Dialect { end: "<|end|>", closer: "<|end|><|start|>assistant<|channel|>final<|message|>" };
/// Muse has no channels, and addresses its reasoning to itself.
const MUSE: Dialect =
    Dialect { end: "<|eom|>", closer: "<|eom|><|start|>assistant to=user<|message|>" };

enum Header {
    Reasoning(&'static Dialect),
    /// A remark to the user, which is the answer if nothing follows it.
    Commentary,
    Final,
}

impl Header {
    fn read(header: &str) -> Self {
        // The last channel counts, as gpt-oss sometimes writes a stray one first.
        match header.rsplit_once(CHANNEL).map(|(_, channel)| channel.trim_start()) {
            Some(channel) if channel.starts_with("final") => Self::Final,
            Some(channel) if channel.starts_with("commentary") && !header.contains(RECIPIENT) => {
                Self::Commentary
            }
            Some(_) => Self::Reasoning(&HARMONY),
            None if header.contains(RECIPIENT) && !header.contains("to=user") => {
                Self::Reasoning(&MUSE)
            }
            None => Self::Final,
        }
    }
}

pub fn has_opener(text: &str) -> bool {
    OPENERS.iter().any(|opener| text.trim_start().starts_with(opener))
}

/// The token that ends a reply which starts so. A server that sends the headers may send it too.
pub fn end_of_turn(start: &str) -> Option<&'static str> {
    has_opener(start).then_some("<|return|>")
}

/// `closer` without the part of the next header that says whom the message is for.
pub fn before_header(closer: &str) -> &str {
    closer.split_inclusive(OPENERS[1]).next().unwrap_or(closer)
}

/// Whether `text` starts with a header, or is too short to tell.
pub fn may_be_header(text: &str) -> bool {
    let starts = [CHANNEL, START, BODY, RECIPIENT];
    starts.iter().any(|start| text.starts_with(start) || start.starts_with(text))
}

/// Splits a reply that starts with a header, or inside the message that `opened` is the header of.
pub fn split<'a>(text: &'a str, opened: Option<&str>, calls: Option<&CallFormat>) -> Split<'a> {
    let mut header = opened.map(Header::read);
    let mut at = 0;
    let mut thoughts: Option<(usize, usize)> = None;
    loop {
        let so_far = |answer: &'a str| Split {
            reasoning: thoughts.map(|(start, end)| text[start..end].trim()),
            has_headers: true,
            ..Split::plain(if thoughts.is_some() { answer.trim_start() } else { answer })
        };
        let rest = &text[at..];
        let dialect = match header.take() {
            Some(Header::Final) => return Split { terminator: Some(HARMONY.end), ..so_far(rest) },
            Some(Header::Commentary) if !rest.contains(HARMONY.end) => {
                return Split { undecided: true, ..so_far(rest) };
            }
            Some(Header::Commentary) => &HARMONY,
            Some(Header::Reasoning(dialect)) => dialect,
            None if calls.is_some_and(|calls| calls.leads(rest) == Some(true)) => {
                return so_far(rest);
            }
            None if !may_be_header(rest.trim_start()) => return so_far(rest),
            None => match rest[..rest.floor_char_boundary(LONGEST_HEADER)].find(BODY) {
                Some(length) => {
                    header = Some(Header::read(&rest[..length]));
                    at += length + BODY.len();
                    continue;
                }
                None if rest.len() >= LONGEST_HEADER => return so_far(rest),
                None if thoughts.is_some() => return so_far(""),
                None => return Split { undecided: true, ..so_far(rest) },
            },
        };
        let start = thoughts.map_or(at, |(start, _)| start);
        let Some(length) = rest.find(dialect.end) else {
            let end = at + without_partial(rest, [dialect.end]).len();
            let reasoning = Some(text[start..end].trim());
            return Split { reasoning, closer: Some(dialect.closer), ..so_far("") };
        };
        thoughts = Some((start, at + length));
        at += length + dialect.end.len();
    }
}

/// The body of the first message in `reasoning`, and what follows the next header.
pub fn first_body(reasoning: &str) -> (&str, Option<&str>) {
    let end = [HARMONY.end, MUSE.end].iter().filter_map(|end| reasoning.find(end)).min();
    match end.and_then(|end| Some((end, reasoning[end..].split_once(BODY)?.1))) {
        Some((end, rest)) => (&reasoning[..end], Some(rest)),
        None => (reasoning, None),
    }
}
