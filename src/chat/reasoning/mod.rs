//! Tells a reply's reasoning from its answer.

mod channels;
pub(super) mod markers;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

use super::CallFormat;
pub use channels::end_of_turn;
use markers::{ANSWERS, Markers, REASONING, THINK};

/// How a template has its model mark the parts of a reply. The markers of well-known families are
/// recognised under every format, the default one too.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReplyFormat {
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning: Option<Markers>,
    /// Around the answer: first where it comes at once, last where it follows reasoning.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    answers: Vec<Markers>,
    /// The prompt may have opened a reasoning block without our knowing.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    unseen_prompt: bool,
    /// Only if the reply may call tools.
    #[serde(skip_serializing_if = "Option::is_none")]
    calls: Option<Box<CallFormat>>,
}

/// A reply so far, without its markers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Split<'a> {
    /// Trimmed. `None` if the reply has no reasoning block. To show it, use [`Self::thoughts`].
    pub reasoning: Option<&'a str>,
    /// Always a suffix of the text; empty while the model is still reasoning.
    pub answer: &'a str,
    /// The marker that would end the reasoning, while the block is open.
    pub closer: Option<&'a str>,
    /// The marker that would end the answer. An engine ends the reply there, and leaves it out.
    pub terminator: Option<&'a str>,
    /// The text could still grow into a marker, so `answer` may yet be withdrawn.
    pub undecided: bool,
    /// A closing marker could still come, and show that `answer` was reasoning.
    pub may_close_alone: bool,
    has_headers: bool,
}

impl<'a> Split<'a> {
    pub(super) fn plain(answer: &'a str) -> Self {
        Self { answer, ..Self::default() }
    }

    /// As much of `closer` as still leaves the model the choice between an answer and a call.
    pub fn closer_before_calls(&self) -> Option<&'a str> {
        self.closer.map(channels::before_header)
    }

    /// The stretches of reasoning, trimmed and without the headers that gpt-oss puts between them.
    pub fn thoughts(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let (mut rest, has_headers) = (self.reasoning, self.has_headers);
        let bodies = std::iter::from_fn(move || {
            let body;
            (body, rest) = if has_headers { channels::first_body(rest?) } else { (rest?, None) };
            Some(body.trim())
        });
        bodies.filter(|body| !body.is_empty())
    }
}

impl ReplyFormat {
    pub(super) fn new(reasoning: Option<Markers>, answers: Vec<Markers>) -> Self {
        Self { reasoning, answers, ..Self::default() }
    }

    pub(super) fn with_calls(&self, calls: Option<&CallFormat>) -> Self {
        Self { calls: calls.cloned().map(Box::new), ..self.clone() }
    }

    pub fn calls(&self) -> Option<&CallFormat> {
        self.calls.as_deref()
    }

    /// What opens and what closes the template's reasoning, if it has any.
    pub fn reasoning_markers(&self) -> Option<[&str; 2]> {
        self.reasoning.as_ref().map(|markers| [markers.opener(), &markers.close])
    }

    /// The default format, for a message that has none.
    pub fn well_known() -> &'static Self {
        static DEFAULT: ReplyFormat =
            ReplyFormat { reasoning: None, answers: Vec::new(), unseen_prompt: false, calls: None };
        &DEFAULT
    }

    /// For a server's reply. Its template may have opened a reasoning block, which only the
    /// closing marker then shows.
    pub fn unknown() -> Self {
        Self { unseen_prompt: true, ..Self::default() }
    }

    /// Whether a closing marker alone makes reasoning of what came before it.
    pub fn may_close_alone(&self) -> bool {
        self.unseen_prompt
    }

    /// Splits `text`; `opened` says that it starts inside a block. Only a block at the very start
    /// counts, so an answer may talk about the markers.
    pub fn split<'a>(&'a self, text: &'a str, opened: bool) -> Split<'a> {
        let start = text.trim_start();
        let own = self.own();
        let is_channelled = own.open.ends_with(channels::BODY);
        if channels::has_opener(start) {
            return channels::split(text, None, self.calls());
        }
        if is_channelled && (opened || channels::may_be_header(start)) {
            return channels::split(text, opened.then_some(&own.open), self.calls());
        }
        let block =
            self.styles().find_map(|style| Some((style, start.strip_prefix(style.opener())?)));
        let split = match block.or(opened.then_some((own, start))) {
            Some((style, inside)) => self.split_block(style, inside),
            None => self.split_unopened(text),
        };
        if split.terminator.is_some() || split.undecided || split.answer.is_empty() {
            return split;
        }
        // The prompt may have opened the answer.
        let wrapper = self.answers.first().filter(|wrapper| wrapper.are_control());
        let end = if is_channelled { Some(&*own.close) } else { wrapper.and_then(Markers::closer) };
        Split { terminator: end, ..split }
    }

    /// Whether a reply needs this control token to mark its parts.
    pub fn needs(&self, token: &str) -> bool {
        let reasoning = self.styles().flat_map(|style| [&*style.open, &*style.close]);
        let answers = self.wrappers().map(Markers::opener);
        reasoning.chain(answers).chain(channels::TOKENS).any(|marker| marker.contains(token))
    }

    /// Whether a rendered prompt leaves the model inside a reasoning block.
    pub fn is_opened_by(&self, prompt: &str) -> bool {
        prompt.trim_end().ends_with(self.own().opener())
    }

    /// The template's reasoning markers, or else the commonest.
    pub(super) fn own(&self) -> &Markers {
        self.reasoning.as_ref().unwrap_or(&THINK)
    }

    pub(super) fn has_reasoning(&self) -> bool {
        self.reasoning.is_some()
    }

    /// The control tokens that start an answer, if the template has any.
    pub(super) fn answer_opener(&self, after_reasoning: bool) -> Option<&str> {
        let wrapper = if after_reasoning { self.answers.last() } else { self.answers.first() };
        wrapper.filter(|wrapper| wrapper.are_control()).map(|wrapper| &*wrapper.open)
    }

    fn styles(&self) -> impl Iterator<Item = &Markers> {
        self.reasoning.iter().chain(&REASONING)
    }

    fn wrappers(&self) -> impl Iterator<Item = &Markers> {
        self.answers.iter().chain(&ANSWERS)
    }

    fn split_block<'a>(&'a self, style: &'a Markers, inside: &'a str) -> Split<'a> {
        let closed = inside.find(&*style.close).map(|at| (at, at + style.close.len()));
        // A model may go straight to its answer without closing the block.
        let openers = self
            .answers
            .iter()
            .filter(|w| w.are_control() || w.open == style.close)
            .map(Markers::opener);
        let skipped = openers.clone().filter_map(|opener| inside.find(opener)).map(|at| (at, at));
        let Some((end, answer)) = skipped.chain(closed).min() else {
            let reasoning = without_partial(inside, openers.chain([&*style.close])).trim();
            return Split {
                reasoning: Some(reasoning),
                closer: Some(&style.close),
                ..Split::default()
            };
        };
        let answer = self.unwrap_answer(inside[answer..].trim_start(), true);
        Split { reasoning: Some(inside[..end].trim()), ..answer }
    }

    fn split_unopened<'a>(&'a self, text: &'a str) -> Split<'a> {
        let start = text.trim_start();
        // MiniMax M3 starts with the closing marker when it does not think.
        let bare_closer = self.reasoning.as_ref().map(|style| &*style.close);
        if let Some(answer) = bare_closer.and_then(|closer| start.strip_prefix(closer)) {
            return self.unwrap_answer(answer.trim_start(), false);
        }
        let split = self.unwrap_answer(text, false);
        let may_close_alone = self.unseen_prompt && split.answer.len() == text.len();
        if may_close_alone && let Some((end, closer)) = lone_closer(text) {
            let answer = self.unwrap_answer(text[end + closer.len()..].trim_start(), true);
            return Split { reasoning: Some(text[..end].trim()), ..answer };
        }
        let mut starts =
            self.styles().map(Markers::opener).chain(channels::OPENERS).chain(bare_closer);
        let undecided = split.undecided || starts.any(|marker| marker.starts_with(start));
        Split { undecided, may_close_alone, ..split }
    }

    /// A wrapper in plain text, such as `<response>`, could be an answer's own XML. It only counts
    /// after reasoning.
    fn unwrap_answer<'a>(&'a self, text: &'a str, after_reasoning: bool) -> Split<'a> {
        let start = text.trim_start();
        let wrappers = || self.wrappers().filter(|w| after_reasoning || w.are_control());
        if let Some((wrapper, answer)) =
            wrappers().find_map(|w| Some((w, start.strip_prefix(w.opener())?)))
        {
            return Split { terminator: wrapper.closer(), ..Split::plain(answer.trim_start()) };
        }
        Split {
            undecided: !start.is_empty() && wrappers().any(|w| w.opener().starts_with(start)),
            ..Split::plain(text)
        }
    }
}

/// The first closing marker that has no opening one before it and is not being talked about.
fn lone_closer(text: &str) -> Option<(usize, &'static str)> {
    let mut in_code = false;
    for (at, found) in text.match_indices(['<', '[', '◁', '`']) {
        let (before, rest) = text.split_at(at);
        if found == "`" {
            in_code ^= rest.starts_with("```") && !before.ends_with('`');
        } else if let Some(style) = REASONING.iter().find(|style| rest.starts_with(&*style.close))
            && !in_code
            && !leads_into_a_mention(before)
        {
            return (!before.contains(style.opener())).then_some((at, &*style.close));
        }
    }
    None
}

/// Whether `before` stops inside a sentence, a quotation or emphasis.
fn leads_into_a_mention(before: &str) -> bool {
    const LONGEST_LINE: usize = 1000;
    let recent = &before[before.floor_char_boundary(before.len().saturating_sub(LONGEST_LINE))..];
    let line = recent.rsplit('\n').next().unwrap_or_default();
    match line.chars().last() {
        Some(' ') => line.trim_end().ends_with(|c| !".!?。！？".contains(c)),
        Some('“' | '‘' | '「' | '(') => true,
        Some(mark @ ('`' | '"' | '\'' | '*')) if !line.ends_with("```") => {
            let inside = line.trim_end_matches(mark);
            let earlier_marks = inside.split(|c| c != mark).filter(|run| !run.is_empty()).count();
            earlier_marks % 2 == 0 || inside.ends_with(' ')
        }
        _ => false,
    }
}

/// `text` without an end that could grow into one of `markers`.
fn without_partial<'a, 'm>(text: &'a str, markers: impl IntoIterator<Item = &'m str>) -> &'a str {
    let partial = markers.into_iter().map(|marker| partial_suffix(text, marker)).max();
    &text[..text.len() - partial.unwrap_or(0)]
}

/// The length of the longest end of `text` that is the start of `marker`.
pub fn partial_suffix(text: &str, marker: &str) -> usize {
    (1..=marker.len().min(text.len()))
        .rev()
        .find(|&len| text.as_bytes().ends_with(&marker.as_bytes()[..len]))
        .unwrap_or(0)
}
