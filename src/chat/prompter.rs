//! Turns chosen messages into the tokens of a prompt.

use std::ops::Range;

use super::encoder::{Encoder, Passage, Run, Tokenizer};
use super::marked::{self, Unmarked};
use super::message::whole_prefix;
use super::template::{Entry, RenderOptions, Template, TemplateError};
use super::{Conversation, Message, ReplyFormat, Role, Vocabulary, common_prefix, reasoning};
use crate::sampling::TokenId;

#[derive(Debug, thiserror::Error)]
pub enum PromptError {
    #[error(
        "this model has no chat template; continue plain text with --raw, or choose one with \
         --chat-template, --chat-template-file or /template"
    )]
    NoTemplate,
    #[error(transparent)]
    Template(#[from] TemplateError),
    #[error("this model has too many control tokens to index: {0}")]
    Markers(#[from] aho_corasick::BuildError),
    #[error("there is no text to continue; write some first")]
    Empty,
    #[error(
        "the system prompt, pinned turns and kept text take {head}, over half of the {size}-token \
         window; shorten or unpin them, lower --keep (in a chat it keeps whole turns), or raise \
         --ctx-size"
    )]
    HeadTooLong { head: String, size: usize },
    #[error(
        "the message does not fit: the prompt needs {needed}, of which {kept} tokens are kept, and \
         the window holds {size}; shorten the message or raise --ctx-size"
    )]
    MessageTooLong { needed: String, kept: usize, size: usize },
}

/// One message of a prompt.
#[derive(Clone, Copy)]
pub(super) enum Part<'a> {
    /// The message at this depth, from this byte on.
    Message { depth: usize, skip: usize },
    /// A user's message that is not in the conversation.
    Question(&'a str),
}

pub(super) struct Encoded {
    pub tokens: Vec<TokenId>,
    pub opened_reasoning: bool,
    pub format: ReplyFormat,
}

/// A model's template and tokenizer together.
pub struct Prompter<'a> {
    encoder: Encoder<'a>,
    template: Option<Result<Template, TemplateError>>,
}

impl<'a> Prompter<'a> {
    /// A template that does not compile fails only when it is used, so raw mode still works.
    pub fn new(
        tokenizer: &'a dyn Tokenizer,
        template: Option<Result<Template, TemplateError>>,
    ) -> Result<Self, PromptError> {
        let source = template.iter().flatten().next().map_or("", Template::source);
        let encoder = Encoder::new(tokenizer, source)?;
        Ok(Self { encoder, template })
    }

    pub fn vocabulary(&self) -> &'a Vocabulary {
        self.encoder.tokenizer().vocabulary()
    }

    pub fn has_template(&self) -> bool {
        self.template.is_some()
    }

    /// The whole conversation as the template renders it, with the reply so far.
    pub fn text(&self, conversation: &Conversation) -> Result<String, PromptError> {
        let messages = &conversation.messages;
        if conversation.raw {
            return Ok(messages.iter().map(|message| message.text.as_str()).collect());
        }
        let reply = conversation.open_reply();
        let depths = 0..messages.len() - usize::from(reply.is_some());
        let parts: Vec<_> = depths.map(|depth| Part::Message { depth, skip: 0 }).collect();
        let prompt = self.render(conversation, &parts, true)?.text;
        Ok(prompt + reply.map_or("", |reply| &reply.text))
    }

    /// Up to `count` of the newest tokens of the messages, whatever the window holds.
    pub fn recent_tokens(&self, conversation: &Conversation, count: usize) -> Vec<TokenId> {
        let mut recent = Vec::new();
        for message in conversation.messages.iter().rev() {
            if recent.len() >= count {
                break;
            }
            let records = message.tokens();
            let from = match records.len().checked_sub(count) {
                Some(older) => records[older].range().start,
                None => message
                    .text
                    .len()
                    .saturating_sub(count.saturating_mul(self.vocabulary().longest_piece())),
            };
            let mut tokens = Vec::new();
            let range = message.text.floor_char_boundary(from)..message.text.len();
            self.encode_span(message, range, &|_| true, false, &mut tokens);
            recent.extend(tokens.iter().rev());
        }
        recent.truncate(count);
        recent.reverse();
        recent
    }

    /// The tokens of text that nkeep itself adds to a reply, markers and all.
    pub fn trusted_tokens(&self, text: &str) -> Vec<TokenId> {
        let mut tokens = Vec::new();
        let passage = Passage { text, is_literal: &|_| false, runs: Vec::new(), opening: false };
        self.encoder.encode(&passage, &mut tokens);
        tokens
    }

    pub(super) fn bos(&self) -> Option<TokenId> {
        self.encoder.tokenizer().bos()
    }

    /// The system prompt and `parts` through the template, with one BOS if the model uses one.
    pub(super) fn encode_chat(
        &self,
        conversation: &Conversation,
        parts: &[Part],
        generation_prompt: bool,
    ) -> Result<Encoded, PromptError> {
        let Unmarked { text, literal, anchors } =
            self.render(conversation, parts, generation_prompt)?;
        let runs = anchors.iter().flat_map(|&(depth, at)| {
            let skip = parts.iter().find_map(|part| match *part {
                Part::Message { depth: d, skip } if d == depth => Some(skip),
                _ => None,
            });
            skip.map_or(Vec::new(), |skip| {
                self.runs_at(&conversation.messages[depth], skip, &text, at)
            })
        });
        let is_literal = |at| literal.binary_search(&at).is_ok();
        let passage =
            Passage { text: &text, is_literal: &is_literal, runs: runs.collect(), opening: true };
        let mut tokens = Vec::new();
        self.encoder.encode(&passage, &mut tokens);
        if let Some(bos) = self.bos().filter(|bos| tokens.first() != Some(bos)) {
            tokens.insert(0, bos);
        }
        Ok(Encoded {
            tokens,
            opened_reasoning: reasoning::is_opened_by(&text),
            format: ReplyFormat::default(),
        })
    }

    /// Appends the reply being written, from byte `skip` on. The markers around its reasoning are
    /// never skipped, so that the model knows whether it is thinking or answering.
    pub(super) fn encode_reply(&self, reply: &Message, skip: usize, out: &mut Vec<TokenId>) {
        let parts = reply.split_reasoning();
        let answer = reply.text.len() - parts.answer.len();
        let thought = parts.reasoning.map_or(answer..answer, |text| {
            let start = text.as_ptr().addr() - reply.text.as_ptr().addr();
            start..start + text.len()
        });
        let is_literal = |at| thought.contains(&at) || at >= answer;
        let mut from = 0;
        for content in [thought.clone(), answer..reply.text.len()] {
            if skip > content.start && !content.is_empty() {
                self.encode_span(reply, from..content.start, &is_literal, false, out);
                from = skip.min(content.end);
            }
        }
        self.encode_rest(reply, from, &is_literal, false, out);
    }

    /// Appends the reply being written from byte `from` on, with the tokens of a character that
    /// it has not finished.
    pub(super) fn encode_rest(
        &self,
        message: &Message,
        from: usize,
        is_literal: &dyn Fn(usize) -> bool,
        opening: bool,
        out: &mut Vec<TokenId>,
    ) {
        let records = message.tokens();
        let unfinished = &records[whole_prefix(records)..];
        let end = unfinished.first().map_or(message.text.len(), |record| record.range().start);
        self.encode_span(message, from.min(end)..end, is_literal, opening, out);
        out.extend(unfinished.iter().map(|record| record.token.odds.id));
    }

    pub(super) fn encode_span(
        &self,
        message: &Message,
        range: Range<usize>,
        is_literal: &dyn Fn(usize) -> bool,
        opening: bool,
        out: &mut Vec<TokenId>,
    ) {
        let passage = Passage {
            text: &message.text[range.clone()],
            is_literal: &|at| is_literal(range.start + at),
            runs: self.encoder.runs(message, range.clone(), 0),
            opening,
        };
        self.encoder.encode(&passage, out);
    }

    fn render(
        &self,
        conversation: &Conversation,
        parts: &[Part],
        generation_prompt: bool,
    ) -> Result<Unmarked, PromptError> {
        let template = self.template.as_ref().ok_or(PromptError::NoTemplate)?;
        let template = template.as_ref().map_err(Clone::clone)?;
        let system =
            conversation.system.iter().map(|text| Entry::new(Role::System, self.protect(text)));
        let entries: Vec<_> =
            system.chain(parts.iter().map(|&part| self.entry(conversation, part))).collect();
        let options = RenderOptions {
            generation_prompt,
            thinking: conversation.thinking,
            date: conversation.date,
        };
        let mut prompt = marked::unmark(&template.render(&entries, options)?);
        if generation_prompt {
            let reply = conversation.open_reply();
            prompt.text += reasoning::bridge(&prompt.text, reply, conversation.thinking);
        }
        Ok(prompt)
    }

    fn entry(&self, conversation: &Conversation, part: Part) -> Entry {
        let (depth, skip) = match part {
            Part::Message { depth, skip } => (depth, skip),
            Part::Question(text) => return Entry::new(Role::User, self.protect(text)),
        };
        let message = &conversation.messages[depth];
        let (start, anchor) = answer_offsets(message, skip);
        let mut content = message.text[start..anchor].to_owned();
        if anchor < message.text.len() && !message.tokens().is_empty() {
            content += &marked::anchor(depth);
        }
        content += &self.protect(&message.text[anchor..]);
        let reasoning = message.split_reasoning().reasoning.filter(|_| skip == 0);
        Entry { role: message.role, content, reasoning: reasoning.map(|text| self.protect(text)) }
    }

    fn protect(&self, text: &str) -> String {
        marked::protect(text, &self.encoder.marker_offsets(text))
    }

    /// The generated tokens of as much of `message` as stands unchanged around its anchor.
    fn runs_at(&self, message: &Message, skip: usize, rendered: &str, at: usize) -> Vec<Run> {
        let (_, anchor) = answer_offsets(message, skip);
        let (text, rendered) = (message.text.as_bytes(), rendered.as_bytes());
        let earlier = text[skip..anchor].iter().rev().zip(rendered[..at].iter().rev());
        let before = earlier.take_while(|(a, b)| a == b).count();
        let after = common_prefix(&text[anchor..], &rendered[at..]);
        self.encoder.runs(message, anchor - before..anchor + after, at - before)
    }
}

/// Where the answer starts once `skip` bytes are gone, and where its first visible character is.
fn answer_offsets(message: &Message, skip: usize) -> (usize, usize) {
    let start = skip.max(message.text.len() - message.split_reasoning().answer.len());
    (start, message.text.len() - message.text[start..].trim_start().len())
}
