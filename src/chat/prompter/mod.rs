//! Turns chosen messages into the tokens of a prompt.

mod error;
mod messages;

use std::ops::Range;

use super::encoder::{Encoder, Passage, Run, Tokenizer};
use super::message::whole_prefix;
use super::template::marked::{self, Unmarked};
use super::template::{RenderOptions, Template, TemplateError};
use super::{CallFormat, Conversation, Message, ReplyFormat, ToolSpec, Vocabulary, common_prefix};
use crate::sampling::TokenId;
pub use error::PromptError;
pub use messages::PromptPart;
use messages::{Anchor, Messages};

/// Stands for an image in a prompt's text, as it does in llama.cpp.
const IMAGE: &str = "<__media__>";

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

    pub fn calls_tools(&self) -> bool {
        self.call_format().is_some()
    }

    pub fn call_format(&self) -> Option<&CallFormat> {
        self.template().ok()?.call_format()
    }

    /// The format of the calls that the reply to `conversation` may make.
    fn allowed_calls(&self, conversation: &Conversation) -> Option<&CallFormat> {
        let may_call = conversation.tools.iter().any(|tool| conversation.tool_choice.allows(tool));
        may_call.then(|| self.call_format())?
    }

    /// The tokens that each tool adds to a prompt. The words that introduce them all do not count.
    pub fn tool_costs(&self, tools: &[ToolSpec]) -> Vec<usize> {
        let length = |tool: &ToolSpec, copies| {
            let tools = vec![tool.clone(); copies].into();
            let conversation = Conversation { tools, ..Conversation::default() };
            let encoded = self.encode_chat(&conversation, &[PromptPart::Question("?")], true);
            encoded.map_or(0, |encoded| encoded.tokens.len())
        };
        tools.iter().map(|tool| length(tool, 2).saturating_sub(length(tool, 1))).collect()
    }

    /// A sentence for each thing in `conversation` that the model or its template cannot honour.
    pub fn ignored_options(&self, conversation: &Conversation) -> Vec<String> {
        let Some(template) = self.template().ok().filter(|_| !conversation.raw) else {
            return Vec::new();
        };
        let mut notes =
            template.ignored_options(conversation.wants_thinking(), &conversation.template_kwargs);
        if !conversation.tools.is_empty() {
            notes.extend(template.tools_note().map(String::from));
        }
        let newest = conversation.messages.iter().flat_map(|m| messages::images(m)).next_back();
        if newest.is_some_and(|image| {
            !messages::must_be_seen(conversation, image)
                && self.encoder.tokenizer().image(image).is_err()
        }) {
            notes.push(
                "this model cannot see this chat's images, so it gets only their names".into(),
            );
        }
        notes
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
        let (Unmarked { text: mut prompt, anchors: places, .. }, anchors) =
            self.render(conversation, &parts, true)?;
        for &(number, at) in places.iter().rev() {
            if let Some(Anchor::Image(_)) = anchors.get(number) {
                prompt.insert_str(at, IMAGE);
            }
        }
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
        let (Unmarked { mut text, literal, anchors: places }, anchors) =
            self.render(conversation, parts, generation_prompt)?;
        if generation_prompt {
            text.extend(self.template()?.missing_header(&text, conversation.wants_thinking()));
        }
        let runs = self.runs(&text, &places, &anchors);
        let is_literal = |at| literal.binary_search(&at).is_ok();
        let passage = Passage { text: &text, is_literal: &is_literal, runs, opening: true };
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
                .with_calls(self.allowed_calls(conversation)),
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

    fn render<'p>(
        &'p self,
        conversation: &'p Conversation,
        parts: &'p [PromptPart],
        generation_prompt: bool,
    ) -> Result<(Unmarked, Vec<Anchor<'p>>), PromptError> {
        let template = self.template()?;
        let (messages, anchors) = Messages::build(&self.encoder, conversation, parts)?;
        let tools =
            conversation.tools.iter().map(|tool| self.encoder.protect_json(&tool.to_json()));
        let options = RenderOptions {
            generation_prompt,
            thinking: conversation.wants_thinking(),
            kwargs: Some(&self.encoder.protect_object(&conversation.template_kwargs)),
            tools: &tools.collect::<Vec<_>>(),
            date: conversation.date,
        };
        let mut prompt = marked::unmark(&template.render(&messages, options)?);
        if generation_prompt {
            let (reply, may_call) = (conversation.open_reply(), self.allowed_calls(conversation));
            prompt.text +=
                &template.bridge(&prompt.text, reply, options.thinking, may_call.is_some());
        }
        Ok((prompt, anchors))
    }

    /// The tokens that belong at these places in a rendering, in order.
    fn runs(&self, rendered: &str, places: &[(usize, usize)], anchors: &[Anchor]) -> Vec<Run> {
        let (mut images, mut runs) = (Vec::new(), Vec::new());
        for &(number, at) in places {
            match anchors.get(number) {
                Some(Anchor::Image(tokens)) => {
                    images.push(Run { range: at..at, tokens: tokens.clone() })
                }
                Some(Anchor::Reply { message, skip, offsets }) => {
                    let around =
                        |&offset| (offset, unchanged(message, *skip, offset, rendered, at));
                    let longest = offsets.iter().map(around).max_by_key(|(_, range)| range.len());
                    if let Some((offset, range)) = longest {
                        let origin = at - (offset - range.start);
                        runs.extend(self.encoder.runs(message, range, origin));
                    }
                }
                None => {}
            }
        }
        let covers = |run: &Run, at| run.range.start < at && at < run.range.end;
        runs.retain(|run| !images.iter().any(|image| covers(run, image.range.start)));
        images.append(&mut runs);
        images.sort_by_key(|run| run.range.start);
        images
    }
}

/// The bytes of `message` around `offset` that stand unchanged around `at` in the rendering.
fn unchanged(
    message: &Message,
    skip: usize,
    offset: usize,
    rendered: &str,
    at: usize,
) -> Range<usize> {
    let (text, rendered) = (message.text.as_bytes(), rendered.as_bytes());
    let earlier = text[skip..offset].iter().rev().zip(rendered[..at].iter().rev());
    let before = earlier.take_while(|(a, b)| a == b).count();
    offset - before..offset + common_prefix(&text[offset..], &rendered[at..])
}
