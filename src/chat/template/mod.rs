//! Renders a model's Jinja chat template as the transformers library would, and knows how the
//! model marks its replies.

mod jinja;
pub(super) mod marked;
mod message;
mod named;
mod probe;
mod python;
mod sandbox;
#[cfg(test)]
mod tests;
mod tools;

use std::sync::OnceLock;

use minijinja::{Error, Value};
use serde_json::{Map, Value as Json};

use super::{CallFormat, Message, ReplyFormat, Role};
use jinja::Program;
use message::Fields;
pub use message::TemplateMessage;
pub use named::{NAMED_TEMPLATES, NamedTemplate};
use probe::Renderings;
use sandbox::{Size, exceeded_limit};
use tools::{Shape, ToolUse};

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

#[derive(Clone, Copy, Debug, Default)]
pub struct RenderOptions<'a> {
    pub generation_prompt: bool,
    pub thinking: Option<bool>,
    /// More variables.
    pub kwargs: Option<&'a Map<String, Json>>,
    /// In OpenAI's shape.
    pub tools: &'a [Json],
    /// Unix milliseconds.
    pub date: i64,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error(
    "the chat template failed: {0}; pass another with --chat-template-file, or use --raw or /raw"
)]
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
    fields: Fields,
    switch: Option<&'static Switch>,
    format: ReplyFormat,
    opens_reasoning: bool,
    /// Its prompt ends with an empty reasoning block.
    skips_reasoning: bool,
    /// What follows an answer.
    end_of_turn: String,
    /// Found when it is first needed, since that takes a dozen renderings.
    tool_use: OnceLock<Option<ToolUse>>,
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
            fields: Fields::default(),
            switch: None,
            format: ReplyFormat::default(),
            opens_reasoning: false,
            skips_reasoning: false,
            end_of_turn: String::new(),
            tool_use: OnceLock::new(),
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
            self.fields.content_in_parts = true;
            self.fields.content_in_parts = self.attempt(asked, None)?.contains(probe::QUESTION);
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
        let end_of_turn =
            renderings.answered.split_once(probe::ANSWER).unwrap_or_default().1.into();
        (self.format, self.end_of_turn) = (renderings.reply_format(), end_of_turn);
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
        match self.run(messages, options, self.fields) {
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

    fn tool_use(&self) -> Option<&ToolUse> {
        let probe = || {
            // A template that runs into a limit once is not given the time again.
            let gave_up = std::cell::Cell::new(!self.source.contains("tool"));
            let render = |messages: &[TemplateMessage], tools: &[Json], fields| {
                let generation_prompt =
                    messages.last().is_some_and(|last| last.role != Role::Assistant);
                let options =
                    RenderOptions { generation_prompt, tools, ..RenderOptions::default() };
                let rendered =
                    (!gave_up.get()).then(|| self.run_leniently(messages, options, fields));
                let note = |error: &Error| gave_up.set(exceeded_limit(error).is_some());
                rendered.and_then(|text| text.inspect_err(note).ok()).unwrap_or_default()
            };
            let eos_token = self.tokens[1].as_str().unwrap_or_default();
            let found = tools::Probe::new(&render, &self.format, eos_token).tool_use(self.fields);
            let learnt = found.as_ref().map(|found| (&found.format, found.shape));
            tracing::debug!(?learnt, "read the chat template's tool format");
            found
        };
        self.tool_use.get_or_init(probe).as_ref()
    }

    pub fn call_format(&self) -> Option<&CallFormat> {
        self.tool_use().map(|tool_use| &tool_use.format)
    }

    /// What to tell a user who offers tools, if the model will not learn of them.
    pub fn tools_note(&self) -> Option<&'static str> {
        match self.tool_use() {
            None => Some("this model's chat template has no format for tools, so it gets none"),
            Some(tool_use) if !tool_use.lists_tools => Some(
                "this model's chat template does not list tools; describe them in the system prompt",
            ),
            Some(_) => None,
        }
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

    /// The start of a reply, if `prompt` has closed the turn without opening one. Gemma 4's
    /// template does that after the results of a reply that has words beside its calls.
    pub fn missing_header(&self, prompt: &str, thinking: Option<bool>) -> Option<String> {
        let end = Some(&self.end_of_turn).filter(|end| !end.trim().is_empty())?;
        prompt.strip_suffix(end)?;
        let asked = self.attempt(&[TemplateMessage::new(Role::User, probe::QUESTION)], thinking);
        Some(asked.ok()?.split_once(probe::QUESTION)?.1.strip_prefix(end)?.into())
    }

    /// What must follow `prompt` to lead into `reply`. A reply that began inside a reasoning block,
    /// or outside one, goes on so under any template; a new one is kept out if `thinking` is off.
    /// One that `may_call` a tool is not led into an answer.
    pub fn bridge(
        &self,
        prompt: &str,
        reply: Option<&Message>,
        thinking: Option<bool>,
        may_call: bool,
    ) -> String {
        let split = reply.map(Message::split_reasoning);
        let is_answer = match split {
            Some(split) if split.reasoning.is_some() => false,
            Some(split) if !split.undecided => true,
            _ => thinking == Some(false),
        };
        let is_unmarked = match reply.zip(split).filter(|(reply, _)| !reply.text.is_empty()) {
            Some((reply, split)) => {
                let calls = reply.reply.as_ref().and_then(|reply| reply.format.calls());
                split.answer == reply.text
                    && calls.is_none_or(|calls| calls.leads(&reply.text) == Some(false))
            }
            None => !may_call,
        };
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

    /// The results of a reply's calls must follow it, in their order.
    pub fn render(
        &self,
        messages: &[TemplateMessage],
        options: RenderOptions,
    ) -> Result<String, TemplateError> {
        if options.tools.is_empty() && messages.iter().all(|message| message.calls.is_empty()) {
            return Ok(self.run_leniently(messages, options, self.fields)?);
        }
        let attempt = |shape: Shape, tools: &[Json]| {
            let options = RenderOptions { tools, ..options };
            self.run_leniently(&shape.arrange(messages), options, shape.fields)
        };
        let plain = Shape::plain(self.fields);
        let Some(tool_use) = self.tool_use() else { return Ok(attempt(plain, &[])?) };
        let error = match attempt(tool_use.shape, options.tools) {
            Err(error) if exceeded_limit(&error).is_none() => error,
            rendered => return Ok(rendered?),
        };
        // Templates fail on some schemas, and on some arguments.
        tracing::debug!("the chat template failed on the tools or calls; simplifying them");
        let simple: Vec<_> = options.tools.iter().map(tools::simplified).collect();
        let rendered = attempt(tool_use.shape, &simple).or_else(|_| attempt(plain, &simple));
        Ok(rendered.map_err(|_| error)?)
    }

    /// Gives a template that refuses the messages the same text in a stricter shape.
    fn run_leniently(
        &self,
        messages: &[TemplateMessage],
        options: RenderOptions,
        fields: Fields,
    ) -> Result<String, Error> {
        if self.has_system_role || messages.iter().all(|message| message.role != Role::System) {
            match self.run(messages, options, fields) {
                // After a limit, other messages would not help, and would take as long again.
                Err(error) if exceeded_limit(&error).is_none() => {}
                rendered => return rendered,
            }
        }
        let mut messages = message::alternating(messages, self.has_system_role);
        match self.run(&messages, options, fields) {
            Err(error) if exceeded_limit(&error).is_none() => {
                // Some templates refuse a reply that has no reasoning.
                for reply in messages.iter_mut().filter(|message| message.role == Role::Assistant) {
                    reply.reasoning.get_or_insert_default();
                }
                self.run(&messages, options, fields).map_err(|_| error)
            }
            rendered => rendered,
        }
    }

    fn run(
        &self,
        messages: &[TemplateMessage],
        options: RenderOptions,
        fields: Fields,
    ) -> Result<String, Error> {
        let [bos_token, eos_token] = self.tokens.clone();
        // Of two with one name, the later counts.
        let mut variables = vec![
            ("bos_token", bos_token),
            ("eos_token", eos_token),
            ("tools", Value::from(())),
            ("documents", Value::from(())),
            ("strftime_now", jinja::strftime_now(options.date)),
        ];
        let mut bytes: usize = options.tools.iter().map(|tool| tool.to_string().len()).sum();
        if !options.tools.is_empty() {
            variables.push(("tools", options.tools.iter().map(python::from_json).collect()));
        }
        for (name, json) in options.kwargs.into_iter().flatten() {
            variables.extend(variable_names(name).map(|name| (name, python::from_json(json))));
            bytes += json.to_string().len();
        }
        if let Some(thinking) = options.thinking {
            for switch in SWITCHES[..1].iter().chain(self.switch) {
                let word = switch.words.map(|words| words[usize::from(thinking)]);
                variables.push((switch.name, word.map_or(thinking.into(), Value::from)));
            }
        }
        variables.push(("add_generation_prompt", options.generation_prompt.into()));
        variables
            .push(("messages", messages.iter().map(|message| message.value(fields)).collect()));

        bytes += messages.iter().map(TemplateMessage::bytes).sum::<usize>();
        // A tool takes a template as many steps as a message does.
        let size = Size { messages: messages.len() + options.tools.len(), bytes };
        self.program.run(Value::from_pairs(variables), size)
    }
}

/// The variables that a keyword argument sets. Muse has its own name for the effort.
fn variable_names(name: &str) -> impl Iterator<Item = &str> {
    [name].into_iter().chain((name == "reasoning_effort").then_some("reasoning_strength"))
}
