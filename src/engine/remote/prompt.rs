//! What of a conversation goes into a request.

use serde_json::{Value, json};

use super::chunk::items;
use super::markers::Markers;
use crate::chat::{
    Content, Conversation, Message, ReplyFormat, Role, ToolChoice, ToolSpec, Usage, Window,
    openai_messages,
};

pub const THINK: &str = "<think>";
pub const END_THINK: &str = "</think>";
/// A server refuses a call that has no result, as after a crash.
const NO_RESULT: &str = "The tool was not run.";

/// The bytes that the window has lost of the message at `depth`.
fn skipped(usage: &Usage, depth: usize) -> usize {
    usage.clipped.filter(|&(clipped, _)| clipped == depth).map_or(0, |(_, skip)| skip)
}

/// The messages in the window, without their reasoning and with roles that alternate. The open
/// reply is among them if `with_reply`.
pub fn messages(
    conversation: &Conversation,
    window: &Window,
    markers: &Markers,
    with_reply: bool,
) -> Value {
    let mut contents = window.messages(conversation);
    if let Some(reply) = conversation.open_reply().filter(|_| with_reply) {
        let answer = reply.text.len() - reply.split_reasoning().answer.len();
        let start = answer.max(skipped(&window.usage, conversation.messages.len() - 1));
        contents.push((Role::Assistant, reply.text[start..].into()));
    }
    contents.retain(|(role, content)| *role == Role::User || !content.is_empty());
    let runs = contents.chunk_by(|a, b| a.0 == b.0).flat_map(|run| {
        let content = Content::paragraphs(run.iter().map(|(_, it)| it));
        openai_messages(run[0].0, &content.with_portable_images(), 0)
    });
    markers.defuse_json(well_paired(runs, markers).into())
}

/// Servers take a result only straight after its call, and an image only from the user.
fn well_paired(messages: impl Iterator<Item = Value>, markers: &Markers) -> Vec<Value> {
    let (mut paired, mut open, mut images) = (Vec::new(), Vec::new(), Vec::new());
    for mut message in messages.map(Some).chain([None]) {
        if let Some(mut result) = message.take_if(|it| open.contains(&it["tool_call_id"])) {
            open.retain(|id| *id != result["tool_call_id"]);
            if let Value::Array(parts) = &result["content"] {
                images.extend(parts.iter().filter(|part| part["text"].is_null()).cloned());
                let text: String = parts.iter().filter_map(|part| part["text"].as_str()).collect();
                result["content"] = text.into();
            }
            paired.push(result);
            continue;
        }
        let stand_in = |id| json!({"role": Role::Tool, "tool_call_id": id, "content": NO_RESULT});
        paired.extend(open.drain(..).map(stand_in));
        if !images.is_empty() {
            paired.push(json!({"role": Role::User, "content": std::mem::take(&mut images)}));
        }
        let Some(mut message) = message else { break };
        if message["role"] == "tool" {
            message = json!({"role": Role::User, "content": message["content"].take()});
        }
        open.extend(items(&message["tool_calls"]).iter().map(|call| call["id"].clone()));
        let calls = message.get_mut("tool_calls").and_then(Value::as_array_mut);
        for call in calls.into_iter().flatten() {
            mend_arguments(&mut call["function"]["arguments"], markers);
        }
        paired.push(message);
    }
    paired
}

/// A server parses them for its template, and fails the request if they are not an object.
fn mend_arguments(arguments: &mut Value, markers: &Markers) {
    let parsed = serde_json::from_str(arguments.as_str().unwrap_or_default());
    let object = parsed.ok().filter(Value::is_object).unwrap_or(json!({}));
    *arguments = markers.defuse_json(object).to_string().into();
}

pub fn tool(spec: &ToolSpec) -> Value {
    let ToolSpec { name, description, parameters } = spec;
    let function = json!({"name": name, "description": description, "parameters": parameters});
    json!({"type": "function", "function": function})
}

pub fn add_tools(body: &mut Value, conversation: &Conversation, markers: &Markers) {
    if conversation.tools.is_empty() {
        return;
    }
    // llama-server knows no choice by name, so a named tool is the only one offered.
    let is_offered = |spec: &&ToolSpec| match &conversation.tool_choice {
        ToolChoice::Named(name) => spec.name == *name,
        _ => true,
    };
    let tools = conversation.tools.iter().filter(is_offered).map(tool);
    body["tools"] = markers.defuse_json(tools.collect());
    match conversation.tool_choice {
        ToolChoice::Auto => {}
        ToolChoice::None => body["tool_choice"] = "none".into(),
        ToolChoice::Required | ToolChoice::Named(_) => body["tool_choice"] = "required".into(),
    }
}

/// Where the reply's reasoning starts, if it is marked with `THINK`.
pub fn thought_start(reply: &Message) -> Option<usize> {
    match reply.text.trim_start().strip_prefix(THINK) {
        Some(thought) => Some(reply.text.len() - thought.trim_start().len()),
        None => reply.reply.as_ref()?.opened_reasoning.then_some(0),
    }
}

/// The server's rendering of the earlier messages, followed by a reply that has reasoning.
pub fn with_reasoning(
    mut rendered: String,
    conversation: &Conversation,
    usage: &Usage,
    markers: &Markers,
) -> String {
    let depth = conversation.messages.len() - 1;
    let (reply, skip) = (&conversation.messages[depth], skipped(usage, depth));
    if !ReplyFormat::default().is_opened_by(&rendered) {
        rendered += &format!("{THINK}\n");
    }
    let (text, start) = (&reply.text, thought_start(reply).unwrap_or(0));
    let close = text[start..].find(END_THINK).map(|at| start + at);
    let end = close.unwrap_or(text.len());
    rendered += &markers.defuse(&text[skip.clamp(start, end)..end]);
    if let Some(close) = close {
        rendered += END_THINK;
        rendered += &markers.defuse(&text[skip.max(close + END_THINK.len())..]);
    }
    rendered
}
