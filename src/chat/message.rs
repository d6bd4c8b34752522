//! One message, and what is recorded about a generated one.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Vocabulary;
use super::attachment::File;
use super::content::{Content, Part, Span, files_in, parts_from};
use super::reasoning::{ReplyFormat, Split};
use crate::sampling::{ALTERNATIVES, Odds, Settings, TokenId};

/// Random, so that two processes can add to one session without agreeing on numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct MessageId(pub i64);

impl MessageId {
    pub fn random() -> Self {
        // 53 bits survive any JSON reader.
        Self(rand::random_range(1..1 << 53))
    }

    /// An id for what is left of this message, which everyone who knows `seed` arrives at.
    pub fn derived(self, seed: u64) -> Self {
        let digest = xxhash_rust::xxh3::xxh3_64_with_seed(&self.0.to_le_bytes(), seed);
        Self((digest >> 11) as i64)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    System,
    User,
    Assistant,
    /// The results of the calls in the reply before it.
    Tool,
}

impl Role {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::System => "system",
            Self::User => "user",
            Self::Assistant => "assistant",
            Self::Tool => "tool",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    pub id: MessageId,
    pub parent: Option<MessageId>,
    pub role: Role,
    /// As typed or generated, reasoning and its markers included. It only ever grows: an edit is
    /// a new message.
    pub text: String,
    /// The files, images, tool calls and tool results in `text`.
    pub spans: Vec<Span>,
    /// Unix milliseconds.
    pub created: i64,
    /// The turn that holds a pinned message survives swaps.
    pub pinned: bool,
    /// This message survives swaps, without the rest of its turn.
    pub pinned_alone: bool,
    /// Of the branch down to and including this message, so it is deleted with any of those.
    pub summary: Option<Summary>,
    /// Present once a model has written any of the message.
    pub reply: Option<Reply>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    /// The model's display name.
    pub model: String,
    /// The [`Vocabulary::id`](super::Vocabulary::id) that gives `tokens` their meaning.
    pub tokenizer: u64,
    pub seed: u64,
    pub preset: Option<String>,
    /// The settings at the first token.
    pub settings: Settings,
    pub changes: Vec<SettingsChange>,
    /// In text order. Text that no record covers was typed.
    pub tokens: Vec<TokenRecord>,
    /// The text of each token id, in a reply from a server. Empty for one from a local model.
    pub pieces: Vec<String>,
    pub cut: Option<Cut>,
    /// `None` while it streams, and after a crash or an error.
    pub stop: Option<StopReason>,
    /// The template opened a reasoning block, so the text starts inside it.
    pub opened_reasoning: bool,
    pub format: ReplyFormat,
    pub reasoning_ms: Option<u64>,
    /// What a server sent as reasoning after the answer had begun, where the text has no place for
    /// it. The model never sees it again.
    pub late_reasoning: String,
    /// What the window held of the messages that had left it.
    pub recalled: Vec<Recalled>,
}

impl Reply {
    /// Records new settings from byte `offset` on. Several changes between two tokens count as one.
    pub fn note_change(&mut self, offset: usize, settings: &Settings) {
        self.changes.pop_if(|last| last.offset == offset);
        if self.changes.last().map_or(&self.settings, |last| &last.settings) != settings {
            self.changes.push(SettingsChange { offset, settings: settings.clone() });
        }
    }

    /// Words that were edited away must not outlive the message that had them.
    fn blank_unused_pieces(&mut self) {
        if self.pieces.is_empty() {
            return;
        }
        let tokens = self.tokens.iter().map(|record| record.token);
        let odds = tokens.flat_map(|token| token.alternatives.into_iter().chain([token.odds]));
        let used: HashSet<_> = odds.map(|odds| odds.id as usize).collect();
        for (_, piece) in self.pieces.iter_mut().enumerate().filter(|(id, _)| !used.contains(id)) {
            piece.clear();
        }
    }

    /// The text of a token that is recorded here, unless that takes a model which is not `loaded`.
    pub fn token_text<'a>(
        &'a self,
        id: TokenId,
        loaded: Option<&'a Vocabulary>,
    ) -> Option<Cow<'a, str>> {
        if self.pieces.is_empty() {
            return Some(loaded.filter(|vocabulary| vocabulary.id() == self.tokenizer)?.text(id));
        }
        Some(self.pieces.get(id as usize)?.into())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summary {
    pub text: String,
    /// The user has changed it.
    pub edited: bool,
}

/// A passage of an earlier message. It is a reference and never a copy, so that deleting the
/// message deletes the passage.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Recalled {
    pub message: MessageId,
    pub start: usize,
    pub end: usize,
    /// The byte of the reply from which it was in the window; 0 unless a swap recalled it.
    pub offset: usize,
}

/// The settings that apply from byte `offset` of the text on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SettingsChange {
    pub offset: usize,
    pub settings: Settings,
}

/// A generated token.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Token {
    pub odds: Odds,
    /// The likeliest tokens at this position, best first. They may include this one.
    pub alternatives: [Odds; ALTERNATIVES],
    /// False if the text falls short of the token: it ends inside a character, or a stop string
    /// cut it.
    pub whole: bool,
}

/// A generated token and the bytes it added to the text, which may be none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TokenRecord {
    pub token: Token,
    pub start: u32,
    pub end: u32,
}

impl TokenRecord {
    pub fn range(&self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// Where the live part of the window starts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cut {
    /// The depth in the branch of the first message after the gap.
    pub message: usize,
    /// Bytes dropped from the start of the last reply in the turn of `message`; in raw mode, from
    /// that message itself.
    pub skip: usize,
    /// A digest of the window size, head and model that the cut was made for.
    pub basis: u64,
    /// The depth of the reply that it was made for, and that reply's length then. What was recalled
    /// before that has left the window.
    #[serde(default)]
    pub reply: usize,
    #[serde(default)]
    pub offset: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum StopReason {
    Eos,
    Limit,
    Stop,
    Cancel,
}

impl Message {
    pub fn new(parent: Option<MessageId>, role: Role, content: impl Into<Content>) -> Self {
        let (text, spans) = content.into().into_text_and_spans();
        Self {
            id: MessageId::random(),
            parent,
            role,
            text,
            spans,
            created: jiff::Timestamp::now().as_millisecond(),
            pinned: false,
            pinned_alone: false,
            summary: None,
            reply: None,
        }
    }

    /// A copy of the text and its spans.
    pub fn content(&self) -> Content {
        Content::with_spans(self.text.clone(), self.spans.clone())
    }

    /// The same without reasoning, from byte `skip` on. A call that starts before that stays whole.
    pub(super) fn answer_from(&self, skip: usize) -> Content {
        let start = skip.max(self.text.len() - self.split_reasoning().answer.len());
        let shifted = |Span { range, kind }: &Span| Span {
            range: range.start.saturating_sub(start)..range.end.saturating_sub(start),
            kind: kind.clone(),
        };
        Content::with_spans(self.text[start..].into(), self.spans.iter().map(shifted).collect())
    }

    /// Alone, or with its turn.
    pub fn is_pinned(&self) -> bool {
        self.pinned || self.pinned_alone
    }

    /// Any reasoning, without its markers, and then the rest in order.
    pub fn parts(&self) -> impl Iterator<Item = Part<'_>> {
        let split = self.split_reasoning();
        let rest = parts_from(self.text.len() - split.answer.len(), &self.text, &self.spans);
        split.thoughts().map(Part::Reasoning).chain(rest)
    }

    pub fn files(&self) -> impl Iterator<Item = File<'_>> {
        files_in(&self.text, &self.spans)
    }

    pub fn is_empty(&self) -> bool {
        self.text.is_empty() && self.spans.is_empty()
    }

    pub fn tokens(&self) -> &[TokenRecord] {
        self.reply.as_ref().map_or(&[], |reply| &reply.tokens)
    }

    /// The text split into reasoning and answer. Only a model's messages have reasoning.
    pub fn split_reasoning(&self) -> Split<'_> {
        if self.role != Role::Assistant {
            return Split::plain(&self.text);
        }
        let format = self.reply.as_ref().map_or(ReplyFormat::well_known(), |reply| &reply.format);
        format.split(&self.text, self.opened_reasoning())
    }

    /// The reasoning at the start, and then any that came late.
    pub fn all_reasoning(&self) -> Option<String> {
        let late = self.reply.as_ref().map(|reply| reply.late_reasoning.trim());
        let parts = [self.split_reasoning().reasoning, late.filter(|late| !late.is_empty())];
        let parts = Vec::from_iter(parts.into_iter().flatten());
        (!parts.is_empty()).then(|| parts.join("\n\n"))
    }

    pub(super) fn opened_reasoning(&self) -> bool {
        self.reply.as_ref().is_some_and(|reply| reply.opened_reasoning)
    }

    /// Readies the message to be written or continued under `tokenizer`, dropping the records
    /// that generation cannot build on.
    pub fn begin_reply(&mut self, tokenizer: u64) -> &mut Reply {
        let reply = self.reply.get_or_insert_default();
        if reply.tokenizer != tokenizer {
            reply.tokens.clear();
            reply.pieces.clear();
            reply.tokenizer = tokenizer;
        }
        reply.tokens.truncate(whole_prefix(&reply.tokens));
        reply.stop = None;
        reply
    }

    pub fn push_token(&mut self, token: Token, text: &str) {
        let start = self.text.len() as u32;
        self.text.push_str(text);
        let end = self.text.len() as u32;
        let record = TokenRecord { token, start, end };
        self.reply.get_or_insert_default().tokens.push(record);
    }

    /// A new sibling that holds `content`, keeping the records of the start that they share.
    pub fn edited(&self, content: impl Into<Content>) -> Self {
        let mut sibling = Self::new(self.parent, self.role, content);
        let shared = super::common_prefix(self.text.as_bytes(), sibling.text.as_bytes());
        (sibling.pinned, sibling.pinned_alone) = (self.pinned, self.pinned_alone);
        sibling.reply = self.reply.clone().map(|mut reply| {
            let inside = reply.tokens.partition_point(|r| r.range().end <= shared);
            reply.tokens.truncate(whole_prefix(&reply.tokens[..inside]));
            reply.changes.retain(|change| change.offset <= shared);
            reply.recalled.retain(|passage| passage.offset <= shared);
            reply.blank_unused_pieces();
            // The cut may lie past the end of the new text.
            Reply { cut: None, stop: None, late_reasoning: String::new(), ..reply }
        });
        sibling
    }

    /// Makes this the message that holds only what came after its first `bytes`.
    pub(super) fn drop_start(&mut self, bytes: usize) {
        let bytes = self.text.ceil_char_boundary(bytes);
        self.text.drain(..bytes);
        let later = self.spans.iter().filter(|span| span.range.start > bytes);
        self.spans = later.map(|span| span.moved_to(span.range.start - bytes)).collect();
        self.summary = None;
        // The token records and a server's pieces would spell the start.
        self.reply =
            self.reply.take().map(|Reply { model, seed, preset, settings, stop, .. }| Reply {
                model,
                seed,
                preset,
                settings,
                stop,
                ..Reply::default()
            });
    }

    /// Points each recalled passage at its message's new id, and drops it if there is none.
    pub(super) fn relink_recalled(&mut self, new_id: impl Fn(MessageId) -> Option<MessageId>) {
        if let Some(reply) = &mut self.reply {
            reply.recalled.retain_mut(|passage| {
                new_id(passage.message).map(|id| passage.message = id).is_some()
            });
        }
    }
}

/// How many of `records` remain without the trailing ones that the text falls short of.
pub(super) fn whole_prefix(records: &[TokenRecord]) -> usize {
    records.iter().rposition(|r| r.token.whole).map_or(0, |last| last + 1)
}
