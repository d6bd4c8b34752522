//! Turns a request into a turn, and notes the shape that its answer should have.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::error::{ApiError, Result};
use super::fields::{Fields, read as read_field};
use super::options::Options;
use super::{models, sampling, tools};
use crate::app::{GuestModel, Limit};
use crate::chat::{Conversation, Message, Part, Role, ToolChoice};
use crate::engine::{Constraint, Prompt, Turn};
use crate::picture;
use crate::sampling::TOP_ODDS;
use crate::store::Transcript;

const EFFORT: &str = "reasoning_effort";
const THINKING: &str = "enable_thinking";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Endpoint {
    Chat,
    Text,
}

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub endpoint: Endpoint,
    pub streams: bool,
    /// Whether a stream ends with the token counts.
    pub streams_usage: bool,
    /// How many alternatives come with each token's probability, if that is wanted.
    pub logprobs: Option<usize>,
    pub splits_reasoning: bool,
}

#[derive(Default, Deserialize)]
struct StreamOptions {
    include_usage: Option<bool>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum ResponseFormat {
    Text,
    /// llama.cpp takes a schema here too.
    JsonObject {
        schema: Option<Value>,
    },
    JsonSchema {
        json_schema: Option<NamedSchema>,
        schema: Option<Value>,
    },
}

#[derive(Deserialize)]
struct NamedSchema {
    schema: Option<Value>,
}

/// How llama.cpp names the places for reasoning.
#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum ReasoningFormat {
    None,
    #[serde(alias = "deepseek")]
    Auto,
}

pub fn read(
    endpoint: Endpoint,
    mut fields: Fields,
    model: &GuestModel,
    options: &Options,
) -> Result<(Turn, Shape)> {
    models::check_name(&fields.take::<String>("model")?.unwrap_or_default(), model, options)?;
    let shape = shape(endpoint, &mut fields)?;
    let constraint = constraint(&mut fields)?;
    let conversation = match endpoint {
        Endpoint::Chat => chat(&mut fields, constraint.is_some(), model, options)?,
        Endpoint::Text => text(&mut fields, options)?,
    };
    let date = jiff::Timestamp::now().as_millisecond();
    let conversation = Conversation { uncut: true, date, ..conversation };
    let settings = model.sampling.clone().with(&sampling::overrides(&mut fields)?);
    let limit = match options.reply.limit {
        Limit::Tokens(tokens) => Some(tokens),
        Limit::Default | Limit::Unlimited => None,
    };
    let limits = ["max_completion_tokens", "max_tokens", "n_predict"];
    let budgets = ["thinking_budget_tokens", "reasoning_budget_tokens", "reasoning_budget"];
    let turn = Turn {
        prompt: Prompt { conversation, ..Prompt::default() },
        seed: settings.seed.unwrap_or_else(rand::random),
        settings,
        limit: count(&mut fields, &limits, limit)?,
        ignore_eos: fields.take("ignore_eos")?.unwrap_or(false),
        constraint,
        wants_top_odds: shape.logprobs > Some(0),
        reasoning_budget: count(&mut fields, &budgets, options.reply.reasoning_budget)?,
        ..Turn::default()
    };
    if turn.ignore_eos && turn.prompt.conversation.tool_choice.forces_a_call() {
        let why = "a call counts only once the model ends its turn; leave this or tool_choice out";
        return Err(ApiError::invalid("ignore_eos", why));
    }
    fields.refuse_the_rest()?;
    Ok((turn, shape))
}

/// A number of tokens, where -1 is no limit. Of several spellings the first counts.
fn count(fields: &mut Fields, names: &[&str], default: Option<usize>) -> Result<Option<usize>> {
    names.iter().rev().try_fold(default, |count, name| match fields.take::<i64>(name)? {
        None => Ok(count),
        Some(-1) => Ok(None),
        Some(tokens) => usize::try_from(tokens)
            .map(Some)
            .map_err(|_| ApiError::invalid(name, "give a number of tokens, or -1 for no limit")),
    })
}

fn shape(endpoint: Endpoint, fields: &mut Fields) -> Result<Shape> {
    let (name, logprobs) = match endpoint {
        Endpoint::Chat => {
            let (is_on, top) = (fields.take("logprobs")?, fields.take("top_logprobs")?);
            if is_on != Some(true) && top > Some(0) {
                return Err(ApiError::invalid("top_logprobs", "set logprobs to true as well"));
            }
            ("top_logprobs", (is_on == Some(true)).then_some(top.unwrap_or(0)))
        }
        Endpoint::Text => ("logprobs", fields.take("logprobs")?),
    };
    if logprobs > Some(TOP_ODDS) {
        return Err(ApiError::invalid(name, format!("give at most {TOP_ODDS}")));
    }
    let stream_options: StreamOptions = fields.take("stream_options")?.unwrap_or_default();
    let is_inline = fields.take("reasoning_format")? == Some(ReasoningFormat::None);
    Ok(Shape {
        endpoint,
        streams: fields.take("stream")?.unwrap_or(false),
        streams_usage: stream_options.include_usage.unwrap_or(false),
        logprobs,
        splits_reasoning: endpoint == Endpoint::Chat && !is_inline,
    })
}

fn text(fields: &mut Fields, options: &Options) -> Result<Conversation> {
    let prompt = match fields.require("prompt")? {
        Value::Array(mut list) if list.len() == 1 => list.remove(0),
        prompt => prompt,
    };
    let Value::String(prompt) = prompt else {
        return Err(ApiError::unsupported("prompt", "give one string in each request"));
    };
    let parse_special = fields.take("parse_special")?.unwrap_or(options.parse_special);
    let mut conversation = Conversation { raw: true, parse_special, ..Conversation::default() };
    conversation.push(Role::User, prompt);
    Ok(conversation)
}

fn chat(
    fields: &mut Fields,
    is_constrained: bool,
    model: &GuestModel,
    options: &Options,
) -> Result<Conversation> {
    let messages: Vec<Value> = fields.require("messages")?;
    if messages.is_empty() {
        return Err(ApiError::invalid("messages", "it is empty; add a message"));
    }
    let Transcript { system, messages } = Transcript::from_openai(messages.into())
        .map_err(|why| ApiError::invalid("messages", why))?;
    check_images(&messages, model)?;
    let (tools, tool_choice) = tools::read(fields, &model.info)?;
    let single_call = fields.take("parallel_tool_calls")? == Some(false)
        || matches!(tool_choice, ToolChoice::Named(_));
    let mut conversation = Conversation {
        single_call,
        system: system.filter(|text| !text.is_empty()),
        messages: messages.into_iter().map(Arc::new).collect(),
        tools: tools.into(),
        tool_choice,
        ..Conversation::default()
    };
    let asks_to_reason = choose_reasoning(fields, &mut conversation, options)?;
    if is_constrained && asks_to_reason {
        let why = "the model cannot reason before a reply that must match this; set \
                   reasoning_effort to \"none\", or leave one of the two out";
        return Err(ApiError::invalid("response_format", why));
    }
    choose_reply(fields, &mut conversation)?;
    Ok(conversation)
}

fn check_images(messages: &[Message], model: &GuestModel) -> Result<()> {
    messages.iter().flat_map(Message::parts).try_for_each(|part| match part {
        Part::Image(_) if !model.info.sees => Err(ApiError::invalid(
            "messages",
            "this model cannot see images; leave them out, or serve one that can",
        )),
        Part::Image(image) => picture::dimensions(image.bytes())
            .map(drop)
            .map_err(|why| ApiError::invalid("messages", why)),
        _ => Ok(()),
    })
}

/// Returns whether the request itself asks for reasoning.
fn choose_reasoning(
    fields: &mut Fields,
    conversation: &mut Conversation,
    options: &Options,
) -> Result<bool> {
    let mut kwargs: Map<String, Value> = fields.take("chat_template_kwargs")?.unwrap_or_default();
    let switch = kwargs.get(THINKING).map(|on| read_field(THINKING, on.clone())).transpose()?;
    conversation.thinking = switch.or(options.thinking);
    match fields.take::<String>(EFFORT)? {
        Some(effort) if effort == "none" => conversation.thinking = Some(false),
        Some(effort) => drop(kwargs.insert(EFFORT.into(), effort.into())),
        None => {}
    }
    let asks = switch == Some(true) || kwargs.contains_key(EFFORT);
    conversation.template_kwargs = options.reply.template_kwargs.clone();
    conversation.template_kwargs.append(&mut kwargs);
    Ok(asks && conversation.thinking != Some(false))
}

/// A last message from the assistant is continued, unless the request asks for a new one.
fn choose_reply(fields: &mut Fields, conversation: &mut Conversation) -> Result<()> {
    const CONTINUE: &str = "continue_final_message";
    let adds = fields.take::<bool>("add_generation_prompt")?;
    let continues = fields.take::<bool>(CONTINUE)?.or(adds.map(|adds| !adds));
    let can_continue = conversation.open_reply().is_some_and(|last| last.spans.is_empty());
    if continues == Some(true) && !can_continue {
        return Err(ApiError::invalid(CONTINUE, "end the messages with the assistant's text"));
    }
    if continues == Some(false) || !can_continue {
        conversation.push(Role::Assistant, "");
    }
    Ok(())
}

fn constraint(fields: &mut Fields) -> Result<Option<Constraint>> {
    // The empty schema stands for any object.
    let schema = match fields.take("response_format")? {
        None | Some(ResponseFormat::Text) => None,
        Some(ResponseFormat::JsonObject { schema }) => Some(schema.unwrap_or(Map::new().into())),
        Some(ResponseFormat::JsonSchema { json_schema, schema }) => {
            let schema = json_schema.and_then(|named| named.schema).or(schema);
            let missing = || ApiError::invalid("response_format", "add json_schema.schema");
            Some(schema.ok_or_else(missing)?)
        }
    };
    let schemas = schema.into_iter().chain(fields.take_json("json_schema"));
    let grammar = fields.take::<String>("grammar")?.filter(|grammar| !grammar.is_empty());
    let schemas = schemas.map(|schema| Constraint::JsonSchema(schema.to_string()));
    let mut given = schemas.chain(grammar.map(Constraint::Gbnf));
    match (given.next(), given.next()) {
        (constraint, None) => Ok(constraint),
        _ => Err(ApiError::invalid(
            "response_format",
            "give only one of this, json_schema and grammar",
        )),
    }
}
