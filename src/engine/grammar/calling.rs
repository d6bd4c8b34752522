//! Holds one reply's calls to the schemas of its tools.

use std::sync::Arc;

use anyhow::{Result, bail};
use llguidance::api::TopLevelGrammar;

use super::guided::{self, Guided};
use super::lark::{self, Thought};
use super::{Grammar, Matcher, refuse_each};
use crate::chat::{
    CallFormat, Conversation, Message, Prompter, ReplyFormat, Span, TokenKind, ToolChoice,
    ToolSpec, Vocabulary, read_calls,
};
use crate::sampling::{Mask, TokenId};

pub struct Calling {
    vocabulary: Arc<Vocabulary>,
    format: CallFormat,
    /// What opens and what closes the model's reasoning.
    reasoning: Option<[String; 2]>,
    /// Those that may be called.
    tools: Vec<ToolSpec>,
    /// The calls that began could not be constrained, so that is not tried again.
    gave_up: bool,
}

impl Calling {
    /// Refuses a conversation that demands a call which cannot be made.
    pub fn check(prompter: &Prompter, conversation: &Conversation) -> Result<()> {
        let choice = &conversation.tool_choice;
        match choice {
            ToolChoice::Auto | ToolChoice::None => Ok(()),
            _ if conversation.raw || !prompter.calls_tools() => {
                bail!("this model's chat template has no format for tools; choose another model")
            }
            _ if conversation.tools.iter().any(|tool| choice.allows(tool)) => Ok(()),
            ToolChoice::Named(name) => {
                bail!("no tool is named {name:?}; choose one that is offered")
            }
            ToolChoice::Required => bail!("a call is required, but there is no tool; offer one"),
        }
    }

    /// `None` if a reply in this format makes no calls.
    pub fn new(
        vocabulary: &Arc<Vocabulary>,
        conversation: &Conversation,
        format: &ReplyFormat,
    ) -> Option<Self> {
        let tools = conversation.tools.iter().filter(|tool| conversation.tool_choice.allows(tool));
        let calls = format.calls()?.clone();
        Some(Self {
            format: if conversation.single_call { calls.single() } else { calls },
            vocabulary: vocabulary.clone(),
            reasoning: format.reasoning_markers().map(|markers| markers.map(String::from)),
            tools: tools.cloned().collect(),
            gave_up: false,
        })
    }

    /// For a reply that must go on with calls, once any reasoning has ended.
    pub fn forced_grammar(&self, reply: &Message, may_think: bool) -> Option<Grammar> {
        let thought = match &self.reasoning {
            Some([_, close]) if reply.split_reasoning().closer.is_some() => Thought::Open { close },
            Some([open, close]) if may_think && reply.text.is_empty() => {
                Thought::Optional { open, close }
            }
            _ => Thought::None,
        };
        Some(Grammar(Box::new(Lenient(self.compile(thought)?))))
    }

    /// For the rest of the calls that start with `text`.
    pub fn begun_grammar(&mut self, text: &str) -> Option<Grammar> {
        if std::mem::replace(&mut self.gave_up, true) {
            return None;
        }
        let mut guided = self.compile(Thought::None)?;
        if !guided.accept_text(text) {
            tracing::warn!("a call began in a way that its grammar does not allow");
            return None;
        }
        Some(Grammar(Box::new(Lenient(guided))))
    }

    pub fn occurs_in(&self, text: &str) -> bool {
        let start = self.format.marker().and_then(|marker| text.find(marker));
        start.is_some_and(|start| !self.read(text, start).is_empty())
    }

    /// The whole calls in a reply that has ended, of which the first starts at byte `start`.
    pub fn read(&self, text: &str, start: usize) -> Vec<Span> {
        read_calls(&self.format, &self.tools, text, text.floor_char_boundary(start))
    }

    /// Schemas that are too much for llguidance leave only the names and the syntax constrained.
    fn compile(&self, thought: Thought) -> Option<Guided> {
        let factory = guided::factory_for(&self.vocabulary).ok()?;
        let matcher = [true, false].into_iter().find_map(|typed| {
            let source = lark::calls(&self.format, &self.tools, thought, typed);
            let bytes = source.len();
            let compiled = guided::compile(&factory, TopLevelGrammar::from_lark(source), bytes);
            // The reason could quote a schema.
            compiled.inspect_err(|_| tracing::warn!(typed, "the calls' grammar failed")).ok()
        })?;
        let reasoning =
            self.reasoning.iter().flatten().filter(|_| !matches!(thought, Thought::None));
        let is_needed =
            |text: &str| self.format.needs(text) || reasoning.clone().any(|m| m.contains(text));
        let markers = self.vocabulary.tokens().filter(|&(id, _, kind)| {
            kind == TokenKind::Control && is_needed(&self.vocabulary.text(id))
        });
        Some(Guided::new(matcher, &self.vocabulary, markers.map(|(id, ..)| id).collect()))
    }
}

/// Allows everything once llguidance has given up. The tool still checks its arguments.
struct Lenient(Guided);

impl Matcher for Lenient {
    fn accept(&mut self, token: TokenId) -> bool {
        self.0.accept(token) || self.0.failure().is_some()
    }

    fn failure(&self) -> Option<&str> {
        None
    }
}

impl Mask for Lenient {
    fn allows(&mut self, token: TokenId) -> bool {
        self.0.allows(token) || self.0.failure().is_some()
    }

    fn apply(&mut self, logits: &mut [f32]) {
        refuse_each(self, logits);
    }
}
