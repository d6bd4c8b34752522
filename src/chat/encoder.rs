//! Text to tokens, such that only a template's markers become control tokens and generated text
//! keeps the ids that it was generated as.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Range;

use aho_corasick::{AhoCorasick, Input, MatchKind};
use serde_json::{Map, Value as Json};
use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::message::whole_prefix;
use super::template::marked;
use super::{Image, Message, TokenKind, Vocabulary};
use crate::sampling::TokenId;

/// The cache is emptied when it holds this many tokens.
const CACHED_TOKENS: usize = 1 << 20;

/// What the engine provides.
pub trait Tokenizer {
    fn vocabulary(&self) -> &Vocabulary;
    /// Without BOS and without matching control tokens. SentencePiece puts a space first.
    fn tokenize(&self, text: &str) -> Vec<TokenId>;
    /// The token that must start every prompt, if the model uses one.
    fn bos(&self) -> Option<TokenId>;
    /// Whether white space after this marker belongs to it.
    fn absorbs_space(&self, marker: TokenId) -> bool;
    /// The model's markers for an image, and one id outside the vocabulary for each of its cells.
    fn image(&self, _: &Image) -> Result<Vec<TokenId>, String> {
        Err("this model cannot see images; choose one that can, or remove the image".into())
    }
}

/// Generated tokens, and the bytes of some text that they spell. An image's tokens spell none.
pub struct Run {
    pub range: Range<usize>,
    pub tokens: Vec<TokenId>,
}

/// Text to encode.
pub struct Passage<'a> {
    pub text: &'a str,
    /// Whether a marker at this offset is only text.
    pub is_literal: &'a dyn Fn(usize) -> bool,
    /// In order.
    pub runs: Vec<Run>,
    /// It starts a prompt, rather than carrying on from earlier text.
    pub opening: bool,
}

pub struct Encoder<'a> {
    tokenizer: &'a dyn Tokenizer,
    markers: AhoCorasick,
    marker_ids: Vec<TokenId>,
    /// The texts of the markers, in order.
    sorted_markers: Vec<&'a str>,
    /// How a line feed is tokenized, if the tokenizer puts a space before all text.
    spaced_newline: Option<Vec<TokenId>>,
    cache: RefCell<Cache>,
}

/// The same messages are tokenized again at every keystroke and every probe for a cut.
#[derive(Default)]
struct Cache {
    by_digest: HashMap<u128, Vec<TokenId>>,
    tokens: usize,
}

impl<'a> Encoder<'a> {
    /// Markers are the control tokens, and the added tokens that `template` mentions. Other added
    /// tokens, such as runs of spaces, are ordinary vocabulary.
    pub fn new(
        tokenizer: &'a dyn Tokenizer,
        template: &str,
    ) -> Result<Self, aho_corasick::BuildError> {
        let vocabulary = tokenizer.vocabulary();
        let (marker_ids, mut pieces): (Vec<_>, Vec<_>) = vocabulary
            .tokens()
            .filter_map(|(id, piece, kind)| {
                let text = (kind != TokenKind::Text).then(|| str::from_utf8(piece).ok())??;
                let is_marker = match kind {
                    TokenKind::Added => text.trim().chars().count() > 1 && template.contains(text),
                    _ => !text.trim().is_empty(),
                };
                is_marker.then_some((id, text))
            })
            .unzip();
        let markers =
            AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(&pieces)?;
        pieces.sort_unstable();
        let newline = tokenizer.tokenize("\n");
        let spaced_newline = vocabulary.spell(&newline).starts_with(' ').then_some(newline);
        Ok(Self {
            tokenizer,
            markers,
            marker_ids,
            sorted_markers: pieces,
            spaced_newline,
            cache: RefCell::default(),
        })
    }

    pub fn tokenizer(&self) -> &'a dyn Tokenizer {
        self.tokenizer
    }

    /// `text` with marks that keep it from becoming control tokens once it is rendered.
    pub fn protect(&self, text: &str) -> String {
        let find =
            |from: usize| self.markers.find(Input::new(text).range(from..)).map(|m| m.start());
        let mut offsets: Vec<_> = std::iter::successors(find(0), |&at| find(at + 1)).collect();
        // What the template puts after the text, such as `>`, could complete a marker.
        let ends = text.char_indices().rev().take(self.markers.max_pattern_len());
        let ends = ends.filter(|&(_, c)| c.is_ascii_punctuation()).map(|(at, _)| at);
        offsets.extend(ends.filter(|&at| self.starts_a_marker(&text[at..])));
        offsets.sort_unstable();
        offsets.dedup();
        marked::protect(text, &offsets)
    }

    pub fn protect_object(&self, fields: &Map<String, Json>) -> Map<String, Json> {
        fields.iter().map(|(key, field)| (self.protect(key), self.protect_json(field))).collect()
    }

    pub fn protect_json(&self, json: &Json) -> Json {
        match json {
            Json::String(text) => self.protect(text).into(),
            Json::Array(items) => items.iter().map(|item| self.protect_json(item)).collect(),
            Json::Object(fields) => self.protect_object(fields).into(),
            _ => json.clone(),
        }
    }

    fn starts_a_marker(&self, text: &str) -> bool {
        let next = self.sorted_markers.partition_point(|marker| *marker < text);
        self.sorted_markers.get(next).is_some_and(|marker| marker.starts_with(text))
    }

    /// The generated tokens of `message` that lie within `range` and really spell their text.
    /// Their ranges are moved so that `range` starts at `origin`.
    pub fn runs(&self, message: &Message, range: Range<usize>, origin: usize) -> Vec<Run> {
        let vocabulary = self.tokenizer.vocabulary();
        if message.reply.as_ref().is_none_or(|reply| reply.tokenizer != vocabulary.id()) {
            return Vec::new();
        }
        let records = message.tokens();
        let records = &records[..records.partition_point(|r| r.range().end <= range.end)];
        let records = &records[..whole_prefix(records)];
        let first = (records.partition_point(|r| r.range().start < range.start)..records.len())
            .find(|&i| i == 0 || records[i - 1].token.whole)
            .unwrap_or(records.len());
        records[first..]
            .chunk_by(|a, b| a.end == b.start)
            .filter_map(|run| {
                let (start, end) = (run.first()?.range().start, run.last()?.range().end);
                let tokens: Vec<_> = run.iter().map(|record| record.token.odds.id).collect();
                let genuine = tokens.iter().all(|&id| (id as usize) < vocabulary.size())
                    && message.text.get(start..end)? == vocabulary.spell(&tokens);
                let range = start - range.start + origin..end - range.start + origin;
                (genuine && !range.is_empty()).then_some(Run { range, tokens })
            })
            .collect()
    }

    pub fn encode(&self, passage: &Passage, out: &mut Vec<TokenId>) {
        let (mut at, mut opening) = (0, passage.opening);
        for run in &passage.runs {
            // A template may print a message twice, or two replies may match the same bytes.
            if run.range.start >= at {
                self.encode_between_runs(passage, at..run.range.start, opening, out);
                out.extend(&run.tokens);
                // llama.cpp tokenizes the text after an image afresh.
                (at, opening) = (run.range.end, run.range.is_empty());
            }
        }
        self.encode_between_runs(passage, at..passage.text.len(), opening, out);
    }

    fn encode_between_runs(
        &self,
        passage: &Passage,
        range: Range<usize>,
        mut opening: bool,
        out: &mut Vec<TokenId>,
    ) {
        let text = passage.text;
        let mut at = range.start;
        while let Some(found) = self.markers.find(Input::new(text).range(at..range.end)) {
            if (passage.is_literal)(found.start()) {
                // Breaking the text inside the marker keeps the tokenizer from matching it.
                let inside = text.ceil_char_boundary(found.start() + 1);
                self.encode_plain(&text[at..inside], opening, out);
                (at, opening) = (inside, false);
                continue;
            }
            let marker = self.marker_ids[found.pattern()];
            self.encode_plain(&text[at..found.start()], opening, out);
            out.push(marker);
            (at, opening) = (found.end(), true);
            if self.tokenizer.absorbs_space(marker) {
                at = range.end - text[at..range.end].trim_ascii_start().len();
            }
        }
        self.encode_plain(&text[at..range.end], opening, out);
    }

    fn encode_plain(&self, text: &str, opening: bool, out: &mut Vec<TokenId>) {
        if text.is_empty() {
            return;
        }
        let Cache { by_digest, tokens: cached } = &mut *self.cache.borrow_mut();
        if *cached > CACHED_TOKENS {
            by_digest.clear();
            *cached = 0;
        }
        let digest = xxh3_128_with_seed(text.as_bytes(), opening.into());
        out.extend_from_slice(by_digest.entry(digest).or_insert_with(|| {
            let tokens = self.tokenize(text, opening);
            *cached += tokens.len();
            tokens
        }));
    }

    fn tokenize(&self, text: &str, opening: bool) -> Vec<TokenId> {
        // A line feed takes the unwanted space, and is then taken off.
        if !opening
            && let Some(newline) = &self.spaced_newline
            && let Some(tokens) =
                self.tokenizer.tokenize(&format!("\n{text}")).strip_prefix(&newline[..])
        {
            return tokens.to_vec();
        }
        self.tokenizer.tokenize(text)
    }
}
