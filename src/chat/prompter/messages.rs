//! Readies the parts of a prompt for the template: protects their text, sets their calls and
//! results apart, and leaves anchors for what is put back after rendering.

use std::ops::Range;

use serde_json::{Map, Value as Json};

use super::PromptError;
use crate::chat::calls::Call;
use crate::chat::encoder::Encoder;
use crate::chat::template::{TemplateMessage, marked};
use crate::chat::{
    Content, Conversation, Image, Message, Role, Span, SpanKind, ToolCall, ToolResult,
};
use crate::sampling::TokenId;

/// Templates expect a result for every call.
const NO_RESULT: &str = "This call was not run.";

/// One message of a prompt.
#[derive(Clone)]
pub enum PromptPart<'a> {
    /// The message at this depth, from this byte on.
    Message { depth: usize, skip: usize },
    /// A user's message that is not in the conversation.
    Question(&'a str),
    /// A message as the window wrote or rewrote it.
    Written { role: Role, content: Content },
}

/// What belongs at a place in the rendering.
pub enum Anchor<'a> {
    /// Generated text, whose ids are reused. The place is that of one of the `offsets`.
    Reply {
        message: &'a Message,
        skip: usize,
        offsets: Vec<usize>,
    },
    Image(Vec<TokenId>),
}

/// The text and spans of a part, from byte `start` on.
#[derive(Clone, Copy)]
struct Source<'a> {
    text: &'a str,
    spans: &'a [Span],
    start: usize,
    /// The generated message that this is, and how many bytes of it the window has lost.
    generated: Option<(&'a Message, usize)>,
}

pub struct Messages<'a> {
    encoder: &'a Encoder<'a>,
    conversation: &'a Conversation,
    messages: Vec<TemplateMessage>,
    anchors: Vec<Anchor<'a>>,
    /// The last reply's calls, each with its result once that has come.
    round: Vec<(&'a ToolCall, Option<String>)>,
}

impl<'a> Messages<'a> {
    pub fn build(
        encoder: &'a Encoder<'a>,
        conversation: &'a Conversation,
        parts: &'a [PromptPart],
    ) -> Result<(Vec<TemplateMessage>, Vec<Anchor<'a>>), PromptError> {
        let system = conversation.system.iter();
        let system = system.map(|text| TemplateMessage::new(Role::System, encoder.protect(text)));
        let (messages, anchors, round) = (system.collect(), Vec::new(), Vec::new());
        let mut built = Self { encoder, conversation, messages, anchors, round };
        for part in parts {
            built.add(part)?;
        }
        built.end_round();
        Ok((built.messages, built.anchors))
    }

    fn add(&mut self, part: &'a PromptPart) -> Result<(), PromptError> {
        let written = |text, spans| Source { text, spans, start: 0, generated: None };
        match *part {
            PromptPart::Question(text) => self.add_source(Role::User, written(text, &[])),
            PromptPart::Written { role, ref content } => {
                self.add_source(role, written(content.text(), content.spans()))
            }
            PromptPart::Message { depth, skip } => {
                let message = &*self.conversation.messages[depth];
                let split = message.split_reasoning();
                let source = Source {
                    start: skip.max(message.text.len() - split.answer.len()),
                    generated: (!message.tokens().is_empty()).then_some((message, skip)),
                    ..written(&message.text, &message.spans)
                };
                self.add_source(message.role, source)?;
                if split.reasoning.is_some() && skip == 0 {
                    self.add_reasoning(source, &split.thoughts().collect::<Vec<_>>());
                }
                Ok(())
            }
        }
    }

    fn add_source(&mut self, role: Role, source: Source<'a>) -> Result<(), PromptError> {
        if role == Role::Tool {
            return self.add_results(source);
        }
        self.end_round();
        let mut message = TemplateMessage::new(role, "");
        let mut at = source.start;
        for span in source.spans.iter().filter(|_| role == Role::Assistant) {
            if let SpanKind::ToolCall(call) = &span.kind {
                message.content += &self.text(source, at..span.range.start.max(at))?;
                message.calls.push(self.call(source, &span.range, call));
                self.round.push((call, None));
                at = span.range.end.max(at);
            }
        }
        message.content += &self.text(source, at..source.text.len())?;
        if !message.calls.is_empty() {
            // The template has its own way to set the calls apart.
            message.content.truncate(message.content.trim_end().len());
        }
        self.messages.push(message);
        Ok(())
    }

    /// Templates keep the reasoning that led to a call, so its ids can be reused too.
    fn add_reasoning(&mut self, source: Source<'a>, thoughts: &[&str]) {
        let first = thoughts.first().filter(|_| !self.round.is_empty());
        let offset = first.map(|first| first.as_ptr().addr() - source.text.as_ptr().addr());
        let reasoning =
            self.reply_anchor(source, offset) + &self.encoder.protect(&thoughts.join("\n\n"));
        if let Some(reply) = self.messages.last_mut() {
            reply.reasoning = Some(reasoning);
        }
    }

    /// Whatever stands between two results, such as an image, goes with the first.
    fn add_results(&mut self, source: Source<'a>) -> Result<(), PromptError> {
        let results =
            source.spans.iter().enumerate().filter_map(|(index, span)| match &span.kind {
                SpanKind::ToolResult(result) => Some((index, span.range.start, result)),
                _ => None,
            });
        let results: Vec<_> = results.collect();
        let (mut first_span, mut at) = (0, source.start);
        for index in 0..results.len().max(1) {
            let (end_span, end) = match results.get(index + 1) {
                Some(&(span, start, _)) => (span, start.max(at)),
                None => (source.spans.len(), source.text.len()),
            };
            let own = Source { spans: &source.spans[first_span..end_span], ..source };
            let text = self.text(own, at..end)?;
            self.add_result(results.get(index).map(|&(.., result)| result), text);
            (first_span, at) = (end_span, end);
        }
        Ok(())
    }

    fn add_result(&mut self, result: Option<&ToolResult>, text: String) {
        let waiting = |has_id: bool| {
            self.round.iter().position(|(call, answer)| {
                answer.is_none() && (!has_id || result.is_some_and(|result| result.call == call.id))
            })
        };
        let is_anonymous = result.is_none_or(|result| result.call.is_empty());
        match waiting(!is_anonymous) {
            Some(index) => self.round[index].1 = Some(text),
            // Templates refuse a result that answers no call they were shown.
            None => {
                self.end_round();
                self.messages.push(TemplateMessage::new(Role::User, text));
            }
        }
    }

    fn end_round(&mut self) {
        for (call, text) in std::mem::take(&mut self.round) {
            let [id, name] = [&call.id, &call.name].map(|text| self.encoder.protect(text));
            self.messages.push(TemplateMessage::result(
                &id,
                &name,
                text.unwrap_or(NO_RESULT.into()),
            ));
        }
    }

    fn call(&mut self, source: Source<'a>, range: &Range<usize>, call: &ToolCall) -> Call {
        // A short name may also occur in the markup before it.
        let markup = source.text.get(range.clone()).unwrap_or_default();
        let offsets = markup.match_indices(&call.name).take(4).map(|(at, _)| range.start + at);
        let name = self.reply_anchor(source, offsets) + &self.encoder.protect(&call.name);
        let arguments = match serde_json::from_str(&call.arguments) {
            Ok(Json::Object(arguments)) => arguments,
            _ if call.arguments.trim().is_empty() => Map::new(),
            _ => Map::from_iter([("arguments".into(), call.arguments.as_str().into())]),
        };
        let arguments = self.encoder.protect_object(&arguments);
        Call { id: self.encoder.protect(&call.id), name, arguments }
    }

    /// This stretch of `source`, with the images that stand in it.
    fn text(&mut self, source: Source<'a>, range: Range<usize>) -> Result<String, PromptError> {
        let stretch = source.text.get(range.clone()).unwrap_or_default();
        // At the first visible character, where it does not change what `trim` does.
        let mut at = range.start + stretch.len() - stretch.trim_start().len();
        let mut text = String::new();
        if source.generated.is_some() && at < range.end {
            text = source.text[range.start..at].to_owned() + &self.reply_anchor(source, [at]);
        } else {
            at = range.start;
        }
        for span in source.spans {
            if let SpanKind::Image(image) = &span.kind
                && (at..=range.end).contains(&span.range.start)
            {
                text += &self.encoder.protect(&source.text[at..span.range.start]);
                text += &self.image(image)?;
                at = span.range.start;
            }
        }
        Ok(text + &self.encoder.protect(source.text.get(at..range.end).unwrap_or_default()))
    }

    /// An earlier image must not keep a model that cannot see from going on with the chat.
    fn image(&mut self, image: &Image) -> Result<String, PromptError> {
        match self.encoder.tokenizer().image(image) {
            Ok(tokens) => Ok(self.anchor(Anchor::Image(tokens))),
            Err(reason) if must_be_seen(self.conversation, image) => {
                Err(PromptError::Image(reason))
            }
            Err(_) => Ok(self.encoder.protect(&format!("[image: {}]", image.name))),
        }
    }

    fn reply_anchor(
        &mut self,
        source: Source<'a>,
        offsets: impl IntoIterator<Item = usize>,
    ) -> String {
        let Some((message, skip)) = source.generated else { return String::new() };
        let offsets: Vec<_> = offsets.into_iter().filter(|&offset| offset >= skip).collect();
        if offsets.is_empty() {
            return String::new();
        }
        self.anchor(Anchor::Reply { message, skip, offsets })
    }

    fn anchor(&mut self, anchor: Anchor<'a>) -> String {
        self.anchors.push(anchor);
        marked::anchor(self.anchors.len() - 1)
    }
}

pub fn images(message: &Message) -> impl DoubleEndedIterator<Item = &Image> {
    message.spans.iter().filter_map(|span| match &span.kind {
        SpanKind::Image(image) => Some(image),
        _ => None,
    })
}

pub fn must_be_seen(conversation: &Conversation, image: &Image) -> bool {
    let question = conversation.messages.iter().rfind(|message| message.role == Role::User);
    conversation.uncut
        || question.is_some_and(|asked| images(asked).any(|own| own.digest() == image.digest()))
}
