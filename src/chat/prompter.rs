//! Turns chosen messages into the tokens of a prompt.

use std::ops::Range;

use serde_json::Value as Json;

use super::encoder::{Encoder, Passage, Run, Tokenizer};
use super::message::whole_prefix;
use super::template::marked::{self, Unmarked};
use super::template::{RenderOptions, Template, TemplateError, TemplateMessage};
use super::{Content, Conversation, Message, ReplyFormat, Role, Vocabulary, common_prefix};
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
#[derive(Clone)]
pub enum PromptPart<'a> {
    /// The message at this depth, from this byte on.
    Message { depth: usize, skip: usize },
    /// A user's message that is not in the conversation.
    Question(&'a str),
    /// A message as the window wrote or rewrote it.
    Written { role: Role, content: Content },
    /// Joins the system prompt.
    System(String),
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

    /// A sentence for each option of `conversation` that the template cannot honour.
    pub fn ignored_options(&self, conversation: &Conversation) -> Vec<String> {
        let template = self.template().ok().filter(|_| !conversation.raw);
        template.map_or(Vec::new(), |template| {
            template.ignored_options(conversation.wants_thinking(), &conversation.template_kwargs)
        })
    }

    fn template(&self) -> Result<&Template, PromptError> {
        let template = self.template.as_ref().ok_or(PromptError::NoTemplate)?;
        Ok(template.as_ref().map_err(Clone::clone)?)
    }

    /// The whole conversation as the template renders it, with the reply so far.
    pub fn text(&self, conversation: &Conversation) -> Result<String, PromptError> {
        let messages = &conversation.messages;
        if conversation.raw {
            return Ok(messages.iter().map(|message| message.text.as_str()).collect());
        }
        let reply = conversation.open_reply();
        let depths = 0..messages.len() - usize::from(reply.is_some());
        let parts: Vec<_> = depths.map(|depth| PromptPart::Message { depth, skip: 0 }).collect();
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

    pub(super) fn count_tokens(&self, text: &str) -> usize {
        self.encoder.tokenizer().tokenize(text).len()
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
        parts: &[PromptPart],
        generation_prompt: bool,
    ) -> Result<Encoded, PromptError> {
        let Unmarked { text, literal, anchors } =
            self.render(conversation, parts, generation_prompt)?;
        let runs = anchors.iter().flat_map(|&(depth, at)| {
            let skip = parts.iter().find_map(|part| match *part {
                PromptPart::Message { depth: d, skip } if d == depth => Some(skip),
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
        let format = self.template()?.reply_format();
        // A reply that is under way keeps the markers that it began with.
        let begun = conversation.open_reply().filter(|reply| !reply.tokens().is_empty());
        let kept = begun.and_then(|message| Some(&message.reply.as_ref()?.format));
        Ok(Encoded {
            tokens,
            opened_reasoning: format.is_opened_by(&text),
            format: kept
                .filter(|kept| kept.has_reasoning() || kept.may_close_alone())
                .unwrap_or(format)
                .clone(),
        })
    }

    /// Appends the reply being written, from byte `skip` on. The markers around its reasoning are
    /// never skipped, so that the model knows whether it is thinking or answering.
    pub(super) fn encode_reply(&self, reply: &Message, skip: usize, out: &mut Vec<TokenId>) {
        let split = reply.split_reasoning();
        let range = |text: &str| {
            let start = text.as_ptr().addr() - reply.text.as_ptr().addr();
            start..start + text.len()
        };
        let answer = reply.text.len() - split.answer.len()..reply.text.len();
        let contents: Vec<_> = split.thoughts().map(range).chain([answer]).collect();
        let is_literal = |at| contents.iter().any(|content| content.contains(&at));
        let mut from = 0;
        for content in &contents {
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
        parts: &[PromptPart],
        generation_prompt: bool,
    ) -> Result<Unmarked, PromptError> {
        let template = self.template()?;
        let system = conversation
            .system
            .iter()
            .map(|text| TemplateMessage::new(Role::System, self.protect(text)));
        let messages: Vec<_> = system
            .chain(parts.iter().map(|part| self.template_message(conversation, part)))
            .collect();
        let mut kwargs = conversation.template_kwargs.clone();
        kwargs.values_mut().for_each(|json| self.protect_strings(json));
        let options = RenderOptions {
            generation_prompt,
            thinking: conversation.wants_thinking(),
            kwargs: Some(&kwargs),
            date: conversation.date,
        };
        let mut prompt = marked::unmark(&template.render(&messages, options)?);
        if generation_prompt {
            let reply = conversation.open_reply();
            prompt.text += &template.bridge(&prompt.text, reply, options.thinking);
        }
        Ok(prompt)
    }

    fn template_message(&self, conversation: &Conversation, part: &PromptPart) -> TemplateMessage {
        let (depth, skip) = match *part {
            PromptPart::Message { depth, skip } => (depth, skip),
            PromptPart::Question(text) => {
                return TemplateMessage::new(Role::User, self.protect(text));
            }
            PromptPart::Written { role, ref content } => {
                return TemplateMessage::new(role, self.protect(content.text()));
            }
            PromptPart::System(ref text) => {
                return TemplateMessage::new(Role::System, self.protect(text));
            }
        };
        let message = &conversation.messages[depth];
        let (start, anchor) = answer_offsets(message, skip);
        let mut content = message.text[start..anchor].to_owned();
        if anchor < message.text.len() && !message.tokens().is_empty() {
            content += &marked::anchor(depth);
        }
        content += &self.protect(&message.text[anchor..]);
        let split = message.split_reasoning();
        let thoughts = || self.protect(&split.thoughts().collect::<Vec<_>>().join("\n\n"));
        let reasoning = (split.reasoning.is_some() && skip == 0).then(thoughts);
        // Templates refuse a tool's result that answers no call they were shown.
        let role = if message.role == Role::Tool { Role::User } else { message.role };
        TemplateMessage { role, content, reasoning }
    }

    fn protect_strings(&self, json: &mut Json) {
        match json {
            Json::String(text) => *text = self.protect(text),
            Json::Array(items) => items.iter_mut().for_each(|item| self.protect_strings(item)),
            Json::Object(fields) => {
                fields.values_mut().for_each(|field| self.protect_strings(field))
            }
            _ => {}
        }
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
