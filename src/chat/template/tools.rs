//! How a template takes tools, calls and results, found by rendering made-up ones.

use serde_json::{Map, Value as Json, json};

use super::message::{Fields, TemplateMessage};
use super::probe::{ANSWER, QUESTION, THOUGHT, first_tag};
use super::python;
use crate::chat::calls::{
    Call, Described, ID_LENGTH, allow_ids, derive_format, id_field, is_short_id, sample_calls,
    sample_tools,
};
use crate::chat::{CallFormat, ReplyFormat, Role, ToolSpec, common_prefix};

const RESULT: &str = "Probe result";
/// These end a turn of calls, in models that end an answer otherwise.
const ENDS_OF_CALLS: [&str; 4] = ["<|call|>", "<|calls|>", "<|eom_id|>", "<|tool_response>"];

/// Renders messages and tools, or gives an empty text. It adds the generation prompt after a
/// question or a result.
pub type Render<'a> = &'a dyn Fn(&[TemplateMessage], &[Json], Fields) -> String;

pub struct ToolUse {
    pub format: CallFormat,
    /// Some templates render calls, and leave it to the system prompt to name the tools.
    pub lists_tools: bool,
    pub shape: Shape,
}

/// The form in which a template takes calls and results. The default is plain text.
#[derive(Clone, Copy, Debug, Default)]
pub struct Shape {
    pub fields: Fields,
    calls: Calls,
    has_tool_role: bool,
    ids: Ids,
    /// It renders only one call of a reply.
    one_call_each: bool,
    /// It refuses a reply that has both text and reasoning beside its calls.
    speaks_or_thinks: bool,
}

#[derive(Clone, Copy, Debug, Default)]
enum Calls {
    #[default]
    Plain,
    InContent(Described),
    Rendered,
}

#[derive(Clone, Copy, Debug, Default)]
enum Ids {
    #[default]
    AsGiven,
    Short,
    /// Kimi's templates print only the id, which must hold the name.
    Named,
}

impl Shape {
    pub fn plain(fields: Fields) -> Self {
        Self { fields, ..Self::default() }
    }

    /// Each reply's results must follow it, in the order of its calls.
    pub fn arrange(self, messages: &[TemplateMessage]) -> Vec<TemplateMessage> {
        let (mut arranged, mut count) = (Vec::new(), 0);
        for round in messages.chunk_by(|_, next| next.role == Role::Tool) {
            let (mut reply, mut results) = (round[0].clone(), round[1..].to_vec());
            for (index, call) in reply.calls.iter_mut().enumerate() {
                call.id = self.id(call, count);
                count += 1;
                if let Some([id, _]) = results.get_mut(index).and_then(|r| r.answers.as_mut()) {
                    id.clone_from(&call.id);
                }
            }
            let mut results = results.into_iter().map(|result| self.result(result));
            let later = match self.one_call_each {
                true => reply.calls.split_off(reply.calls.len().min(1)),
                false => Vec::new(),
            };
            arranged.push(self.reply(reply));
            for call in later {
                arranged.extend(results.next());
                arranged.push(calling(vec![call]));
            }
            arranged.extend(results);
        }
        arranged
    }

    fn id(self, call: &Call, count: usize) -> String {
        match self.ids {
            Ids::Short if !is_short_id(&call.id) => {
                let digest = xxhash_rust::xxh3::xxh3_64(call.id.as_bytes());
                format!("{digest:016x}")[..ID_LENGTH].into()
            }
            Ids::Named => format!("functions.{}:{count}", call.name),
            _ => call.id.clone(),
        }
    }

    fn reply(self, mut reply: TemplateMessage) -> TemplateMessage {
        match self.calls {
            _ if reply.calls.is_empty() => {}
            Calls::Plain => {
                for Call { name, arguments, .. } in std::mem::take(&mut reply.calls) {
                    let arguments = python::dumps(&arguments.into());
                    reply.append(&format!("(Called the tool {name} with {arguments})"));
                }
            }
            Calls::InContent(described) => {
                let line = if reply.content.is_empty() { "" } else { "\n" };
                let markup = described.write(&std::mem::take(&mut reply.calls), python::dumps);
                reply.content.extend([line, &markup]);
            }
            Calls::Rendered if self.speaks_or_thinks && !reply.content.is_empty() => {
                if let Some(thought) = reply.reasoning.take() {
                    reply.content = format!("{thought}\n\n{}", reply.content);
                }
            }
            Calls::Rendered => {}
        }
        reply
    }

    fn result(self, result: TemplateMessage) -> TemplateMessage {
        match &result.answers {
            Some([_, name]) if !self.has_tool_role => {
                let text = format!("(Result of the tool {name})\n{}", result.content);
                TemplateMessage::new(Role::User, text)
            }
            _ => result,
        }
    }
}

fn calling(calls: Vec<Call>) -> TemplateMessage {
    TemplateMessage { calls, ..TemplateMessage::new(Role::Assistant, "") }
}

/// A tool with only the plainest parts of its schema, for a template that fails on the rest.
pub fn simplified(tool: &Json) -> Json {
    let (mut tool, text) = (tool.clone(), |json: &Json| json.as_str().map(str::to_owned));
    let parameters = &mut tool["function"]["parameters"];
    let properties = parameters["properties"].as_object().into_iter().flatten();
    let properties = properties.map(|(name, property)| {
        let kind = text(&property["type"]).unwrap_or("string".into());
        let description = text(&property["description"]).unwrap_or_default();
        (name.clone(), json!({"type": kind, "description": description}))
    });
    let properties: Map<_, _> = properties.collect();
    let required = parameters["required"].as_array().cloned().unwrap_or_default();
    *parameters = json!({"type": "object", "properties": properties, "required": required});
    tool
}

pub struct Probe<'a> {
    render: Render<'a>,
    tools: Vec<Json>,
    reply_format: &'a ReplyFormat,
    eos_token: &'a str,
}

impl<'a> Probe<'a> {
    pub fn new(render: Render<'a>, reply_format: &'a ReplyFormat, eos_token: &'a str) -> Self {
        let tools = sample_tools().iter().map(ToolSpec::to_json).collect();
        Self { render, tools, reply_format, eos_token }
    }

    /// `None` if the template has no format that can be read back.
    pub fn tool_use(&self, fields: Fields) -> Option<ToolUse> {
        let [first, second] = sample_calls();
        let prompt = self.after_question(Shape::plain(fields), &[]);
        let lists_tools = prompt.contains(&first.name);
        let (mut shape, mut format) = match self.rendering_shape(fields) {
            Some(mut shape) => {
                let answered =
                    self.after_question(shape, &[TemplateMessage::new(Role::Assistant, ANSWER)]);
                let write = |calls: &[Call]| self.markup(shape, &answered, calls);
                let format = derive_format(&write)?;
                let both = write(&[first.clone(), second.clone()]);
                shape.one_call_each = both.is_none_or(|markup| !markup.contains(&second.name));
                (shape, format)
            }
            None => {
                let described = Described::by(&prompt).filter(|_| lists_tools)?;
                let format = derive_format(&|calls| Some(described.write(calls, python::dumps)))?;
                (Shape { calls: Calls::InContent(described), ..Shape::plain(fields) }, format)
            }
        };

        let history = |shape, id: &str, reply: TemplateMessage| {
            let calls = vec![Call { id: id.into(), ..first.clone() }];
            let result = TemplateMessage::result(id, &first.name, RESULT);
            self.after_question(shape, &[TemplateMessage { calls, ..reply }, result])
        };
        let round = |shape, id: &str, reply| history(shape, id, reply).contains(RESULT);
        let silent = || calling(Vec::new());
        shape.has_tool_role = round(Shape { has_tool_role: true, ..shape }, &first.id, silent());
        if !round(shape, "call_1", silent()) {
            shape.ids = Ids::Short;
        }
        // Apriel's templates give only earlier calls an id, and the model may copy those.
        if history(shape, &first.id, silent()).contains(&format!("}}{}", id_field(&first.id))) {
            allow_ids(&mut format);
        }
        let mut both = TemplateMessage::new(Role::Assistant, ANSWER);
        both.reasoning = Some(THOUGHT.into());
        shape.speaks_or_thinks = !round(shape, &first.id, both);
        Some(ToolUse { format, lists_tools, shape })
    }

    fn after_question(&self, shape: Shape, messages: &[TemplateMessage]) -> String {
        let messages = [&[TemplateMessage::new(Role::User, QUESTION)], messages].concat();
        (self.render)(&shape.arrange(&messages), &self.tools, shape.fields)
    }

    /// The shape in which the template renders a call, if there is one.
    fn rendering_shape(&self, fields: Fields) -> Option<Shape> {
        let [call, _] = sample_calls();
        let length = |shape: Shape| {
            let text = self.after_question(shape, &[calling(vec![call.clone()])]);
            let (_, reply) = text.rsplit_once(QUESTION)?;
            let has_arguments = call.arguments.keys().all(|key| reply.contains(key));
            (has_arguments && reply.contains(&call.name)).then_some(reply.len())
        };
        let mut attempts =
            [(Ids::AsGiven, false), (Ids::AsGiven, true), (Ids::Named, false)].into_iter();
        attempts.find_map(|(ids, arguments_as_text)| {
            // Given an empty string, DeepSeek's templates add an empty reply, or skip the calls.
            let shapes = [false, true].map(|null_content| {
                let fields = Fields { null_content, arguments_as_text, ..fields };
                Shape { calls: Calls::Rendered, ids, ..Shape::plain(fields) }
            });
            let lengths = shapes.into_iter().filter_map(|shape| Some((length(shape)?, shape)));
            lengths.min_by_key(|(length, _)| *length).map(|(_, shape)| shape)
        })
    }

    /// What the model would write for `calls`: their rendering, less the turn's header, an empty
    /// reasoning block and the end of the turn. `answered` has an answer in their place.
    fn markup(&self, shape: Shape, answered: &str, calls: &[Call]) -> Option<String> {
        let called = self.after_question(shape, &[calling(calls.to_vec())]);
        let (_, called) = called.rsplit_once(QUESTION)?;
        let (header, footer) = answered.rsplit_once(QUESTION)?.1.split_once(ANSWER)?;

        let shared = common_prefix(header.as_bytes(), called.as_bytes());
        let shared = &called[..called.floor_char_boundary(shared)];
        let inside_tag = shared.rfind('<').filter(|&at| !shared[at..].contains('>'));
        // Muse addresses an answer as it does a call.
        let start = inside_tag.unwrap_or(shared.trim_end_matches("to=").len());
        let mut markup = called[start..].trim_start();
        let reasoning = self.reply_format.own();
        for marker in [reasoning.opener(), &reasoning.close] {
            markup = markup.strip_prefix(marker).unwrap_or(markup).trim_start();
        }

        let footer = footer.trim();
        let ends = [footer, self.eos_token].into_iter().chain(ENDS_OF_CALLS);
        let ends = ends.chain(footer.char_indices().filter_map(|(at, _)| first_tag(&footer[at..])));
        let end = ends.filter(|end| !end.is_empty()).filter_map(|end| markup.find(end)).min();
        Some(markup[..end.unwrap_or(markup.len())].trim_end().into())
    }
}
