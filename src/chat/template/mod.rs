//! Renders a model's Jinja chat template as the transformers library would, and knows how the
//! model marks its replies.

mod jinja;
pub(super) mod marked;
mod named;
mod probe;
mod sandbox;
#[cfg(test)]
mod tests;

use minijinja::{Error, Value};
use serde_json::{Map, Value as Json};

use super::{Message, ReplyFormat, Role};
use jinja::Program;
pub use named::{NAMED_TEMPLATES, NamedTemplate};
use probe::Renderings;
use sandbox::{Size, exceeded_limit};

const SOURCE_BYTES: usize = 256 << 10;

/// A variable that turns reasoning on and off.
struct Switch {
    name: &'static str,
    /// Its values for off and on, if they are not `false` and `true`.
    words: Option<[&'static str; 2]>,
}

/// The first is the usual one. The others are set only for a template that ignores it.
static SWITCHES: [Switch; 4] = [
    Switch { name: "enable_thinking", words: None },
    // DeepSeek V3.1, Granite 3
    Switch { name: "thinking", words: None },
    // Cohere
    Switch { name: "reasoning", words: None },
    // MiniMax M3
    Switch { name: "thinking_mode", words: Some(["disabled", "enabled"]) },
];

/// A message as the template sees it.
#[derive(Clone, Debug)]
pub struct TemplateMessage {
    pub role: Role,
    pub content: String,
    pub reasoning: Option<String>,
}

impl TemplateMessage {
    pub fn new(role: Role, content: impl Into<String>) -> Self {
        Self { role, content: content.into(), reasoning: None }
    }

    fn value(&self, content_in_parts: bool) -> Value {
        let mut content = Value::from(self.content.as_str());
        if content_in_parts {
            content = vec![Value::from_pairs([("type", "text".into()), ("text", content)])].into();
        }
        let mut fields = vec![("role", self.role.as_str().into()), ("content", content)];
        if let Some(reasoning) = &self.reasoning {
            // Templates disagree on the name.
            let reasoning = Value::from(reasoning.as_str());
            fields.extend(
                ["reasoning_content", "thinking", "reasoning"]
                    .map(|name| (name, reasoning.clone())),
            );
        }
        Value::from_pairs(fields)
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct RenderOptions<'a> {
    pub generation_prompt: bool,
    pub thinking: Option<bool>,
    /// More variables.
    pub kwargs: Option<&'a Map<String, Json>>,
    /// Unix milliseconds.
    pub date: i64,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("the chat template failed: {0}; pass another with --chat-template-file, or use --raw")]
pub struct TemplateError(String);

impl From<Error> for TemplateError {
    fn from(error: Error) -> Self {
        Self(
            exceeded_limit(&error).map_or_else(|| error.to_string().replace('\n', " "), Into::into),
        )
    }
}

pub struct Template {
    program: Program,
    source: String,
    /// `bos_token` and `eos_token`.
    tokens: [Value; 2],
    has_system_role: bool,
    /// It reads `content` only as a list of typed parts, as some for images do.
    content_in_parts: bool,
    switch: Option<&'static Switch>,
    format: ReplyFormat,
    opens_reasoning: bool,
    /// Its prompt ends with an empty reasoning block.
    skips_reasoning: bool,
}

impl Template {
    pub fn new(source: &str, bos_token: &str, eos_token: &str) -> Result<Self, TemplateError> {
        if source.len() > SOURCE_BYTES {
            return Err(TemplateError(format!(
                "it is over the limit of {} KiB",
                SOURCE_BYTES >> 10
            )));
        }
        let mut template = Self {
            program: Program::compile(source)?,
            source: source.to_owned(),
            tokens: [bos_token, eos_token].map(Value::from),
            has_system_role: true,
            content_in_parts: false,
            switch: None,
            format: ReplyFormat::default(),
            opens_reasoning: false,
            skips_reasoning: false,
        };
        template.probe()?;
        let switch = template.switch.map(|switch| switch.name);
        tracing::debug!(?template.format, switch, template.opens_reasoning, "read the chat template");
        Ok(template)
    }

    /// Learns what the template does from made-up conversations.
    fn probe(&mut self) -> Result<(), Error> {
        let question = TemplateMessage::new(Role::User, probe::QUESTION);
        let asked = std::slice::from_ref(&question);
        if !self.attempt(asked, None)?.contains(probe::QUESTION) {
            self.content_in_parts = true;
            self.content_in_parts = self.attempt(asked, None)?.contains(probe::QUESTION);
        }

        let system = TemplateMessage::new(Role::System, "system probe");
        // Some templates refuse a system message, and others drop it without a word.
        self.has_system_role =
            self.attempt(&[system, question.clone()], None)?.contains("system probe");

        for switch in SWITCHES.iter().filter(|switch| self.source.contains(switch.name)) {
            self.switch = Some(switch);
            let (on, off) = (self.attempt(asked, Some(true))?, self.attempt(asked, Some(false))?);
            if on != off && !on.is_empty() && !off.is_empty() {
                break;
            }
            self.switch = None;
        }

        let answer = TemplateMessage::new(Role::Assistant, probe::ANSWER);
        let thought = TemplateMessage { reasoning: Some(probe::THOUGHT.into()), ..answer.clone() };
        let renderings = Renderings {
            source: &self.source,
            asked: &self.attempt(asked, Some(true))?,
            asked_not_to_think: &self.attempt(asked, Some(false))?,
            answered: &self.attempt(&[question.clone(), answer], Some(true))?,
            reasoned: &self.attempt(&[question.clone(), thought], Some(true))?,
        };
        self.format = renderings.reply_format();
        let prompt = self.attempt(asked, None)?;
        self.opens_reasoning = self.format.is_opened_by(&prompt);
        let own = self.format.own();
        let before_closer = prompt.trim_end().strip_suffix(&*own.close);
        self.skips_reasoning = before_closer.is_some_and(|text| self.format.is_opened_by(text));
        Ok(())
    }

    /// Empty if the template refuses these messages. Only running into a limit is an error.
    fn attempt(
        &self,
        messages: &[TemplateMessage],
        thinking: Option<bool>,
    ) -> Result<String, Error> {
        let generation_prompt = messages.last().is_some_and(|last| last.role == Role::User);
        let options = RenderOptions { generation_prompt, thinking, ..RenderOptions::default() };
        match self.run(messages, options) {
            Err(error) if exceeded_limit(&error).is_none() => Ok(String::new()),
            rendered => rendered,
        }
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    pub fn reply_format(&self) -> &ReplyFormat {
        &self.format
    }

    /// Whether the prompt leaves the model inside a reasoning block, unless thinking is turned off.
    pub fn opens_reasoning(&self) -> bool {
        self.opens_reasoning
    }

    /// A sentence for each option that this template cannot honour.
    pub fn ignored_options(
        &self,
        thinking: Option<bool>,
        kwargs: &Map<String, Json>,
    ) -> Vec<String> {
        let words = || self.source.split(|c: char| !c.is_alphanumeric() && c != '_');
        let is_read =
            |name: &str| variable_names(name).any(|name| words().any(|word| word == name));
        let unread = kwargs.keys().filter(|name| *name != SWITCHES[0].name && !is_read(name));
        let mut notes: Vec<_> = unread
            .map(|name| {
                format!("this model's chat template has no `{name}`, so that has no effect")
            })
            .collect();
        let can_skip = self.opens_reasoning
            || self.skips_reasoning
            || self.format.answer_opener(false).is_some();
        notes.extend(match thinking.filter(|_| self.switch.is_none()) {
            Some(false) if self.format.has_reasoning() && !can_skip => Some(
                "this model's chat template cannot turn thinking off, so any reasoning is cut \
                 short as it starts"
                    .into(),
            ),
            Some(true) if !self.format.has_reasoning() || self.skips_reasoning => {
                Some("this model's chat template cannot turn thinking on".into())
            }
            _ => None,
        });
        notes
    }

    /// What must follow `prompt` to lead into `reply`. A reply that began inside a reasoning block,
    /// or outside one, goes on so under any template; a new one is kept out if `thinking` is off.
    pub fn bridge(&self, prompt: &str, reply: Option<&Message>, thinking: Option<bool>) -> String {
        let split = reply.map(Message::split_reasoning);
        let is_answer = match split {
            Some(split) if split.reasoning.is_some() => false,
            Some(split) if !split.undecided => true,
            _ => thinking == Some(false),
        };
        let is_unmarked = reply.zip(split).is_none_or(|(reply, split)| split.answer == reply.text);
        let answer_opener = |after_reasoning| {
            let opener = self.format.answer_opener(after_reasoning).filter(|_| is_unmarked);
            opener.filter(|opener| !prompt.trim_end().ends_with(opener)).unwrap_or_default()
        };
        let markers = self.format.own();
        let (open, close) = (&markers.open, &markers.close);
        // Models write their tags on lines of their own, but not their control tokens.
        let line = if markers.are_control() { "" } else { "\n" };
        match self.format.is_opened_by(prompt) {
            true if is_answer => format!("{line}{close}{line}{line}{}", answer_opener(true)),
            false if reply.is_some_and(Message::opened_reasoning) => format!("{open}{line}"),
            false if is_answer => answer_opener(false).into(),
            _ => String::new(),
        }
    }

    pub fn render(
        &self,
        messages: &[TemplateMessage],
        options: RenderOptions,
    ) -> Result<String, TemplateError> {
        if self.has_system_role || messages.iter().all(|message| message.role != Role::System) {
            match self.run(messages, options) {
                // After a limit, other messages would not help, and would take as long again.
                Err(error) if exceeded_limit(&error).is_none() => {}
                rendered => return Ok(rendered?),
            }
        }
        let mut messages = self.alternating(messages);
        match self.run(&messages, options) {
            Err(error) if exceeded_limit(&error).is_none() => {
                // Some templates refuse a reply that has no reasoning.
                for reply in messages.iter_mut().filter(|message| message.role == Role::Assistant) {
                    reply.reasoning.get_or_insert_default();
                }
                Ok(self.run(&messages, options).map_err(|_| error)?)
            }
            rendered => Ok(rendered?),
        }
    }

    /// The same text in the shape that the strictest templates demand: at most one system message,
    /// and then user and assistant in turn, with no reply empty.
    fn alternating(&self, messages: &[TemplateMessage]) -> Vec<TemplateMessage> {
        let mut merged: Vec<TemplateMessage> = Vec::new();
        for message in messages {
            let opening = merged.iter().all(|earlier| earlier.role == Role::System);
            let role = match message.role {
                Role::System if !(opening && self.has_system_role) => Role::User,
                role => role,
            };
            if opening && role == Role::Assistant {
                merged.push(TemplateMessage::new(Role::User, "…"));
            }
            match merged.last_mut() {
                Some(last) if last.role == role => {
                    last.content.push_str("\n\n");
                    last.content.push_str(&message.content);
                }
                _ => merged.push(TemplateMessage { role, ..message.clone() }),
            }
        }
        // A reply that was stopped while it reasoned has no answer.
        let is_empty = |message: &&mut TemplateMessage| {
            message.role == Role::Assistant && message.content.trim().is_empty()
        };
        merged.iter_mut().filter(is_empty).for_each(|reply| reply.content = "…".into());
        merged
    }

    fn run(&self, messages: &[TemplateMessage], options: RenderOptions) -> Result<String, Error> {
        let [bos_token, eos_token] = self.tokens.clone();
        // Of two with one name, the later counts.
        let mut variables = vec![
            ("bos_token", bos_token),
            ("eos_token", eos_token),
            ("tools", Value::from(())),
            ("documents", Value::from(())),
            ("strftime_now", jinja::strftime_now(options.date)),
        ];
        let mut bytes = 0;
        for (name, json) in options.kwargs.into_iter().flatten() {
            variables.extend(variable_names(name).map(|name| (name, jinja::value(json))));
            bytes += json.to_string().len();
        }
        if let Some(thinking) = options.thinking {
            for switch in SWITCHES[..1].iter().chain(self.switch) {
                let word = switch.words.map(|words| words[usize::from(thinking)]);
                variables.push((switch.name, word.map_or(thinking.into(), Value::from)));
            }
        }
        variables.push(("add_generation_prompt", options.generation_prompt.into()));
        variables.push((
            "messages",
            messages.iter().map(|message| message.value(self.content_in_parts)).collect(),
        ));

        for message in messages {
            bytes += message.content.len() + message.reasoning.as_ref().map_or(0, String::len);
        }
        self.program.run(Value::from_pairs(variables), Size { messages: messages.len(), bytes })
    }
}

/// The variables that a keyword argument sets. Muse has its own name for the effort.
fn variable_names(name: &str) -> impl Iterator<Item = &str> {
    [name].into_iter().chain((name == "reasoning_effort").then_some("reasoning_strength"))
}
