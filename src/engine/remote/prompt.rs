//! What of a conversation goes into a request.

use serde_json::{Value, json};

use super::chunk::items;
use super::markers::Markers;
use crate::chat::{
    Content, Conversation, Message, Part, ReplyFormat, Role, Span, SpanKind, ToolChoice, ToolSpec,
    Usage, Window, openai_messages,
};

pub const THINK: &str = "<think>";
pub const END_THINK: &str = "</think>";
pub const REASONING: &str = "reasoning_content";
/// A server refuses a call that has no result, as after a crash.
const NO_RESULT: &str = "The tool was not run.";

/// The bytes that the window has lost of the message at `depth`.
fn skipped(usage: &Usage, depth: usize) -> usize {
    usage.clipped.filter(|&(clipped, _)| clipped == depth).map_or(0, |(_, skip)| skip)
}

/// The messages in the window, with roles that alternate and without old reasoning. The open
/// reply is among them if `with_reply`.
pub fn messages(
    conversation: &Conversation,
    window: &Window,
    sees: bool,
    markers: &Markers,
    with_reply: bool,
) -> Value {
    let mut contents = window.messages(conversation);
    if !sees {
        contents.iter_mut().for_each(|(_, content)| name_images(content));
    }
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
    let mut messages = well_paired(runs, markers);
    add_reasoning_of_calls(&mut messages, conversation);
    markers.defuse_json(messages.into())
}

/// An earlier image must not keep a model that cannot see from going on with the chat.
fn name_images(content: &mut Content) {
    let (mut text, mut spans) = std::mem::take(content).into_text_and_spans();
    for index in (0..spans.len()).rev() {
        let SpanKind::Image(image) = &spans[index].kind else { continue };
        let name = format!("[image: {}]", image.name);
        text.insert_str(spans.remove(index).range.start, &name);
        for Span { range, .. } in &mut spans[index..] {
            *range = range.start + name.len()..range.end + name.len();
        }
    }
    *content = Content::with_spans(text, spans);
}

/// Templates show the model what led to its calls until the user's next message.
fn add_reasoning_of_calls(messages: &mut [Value], conversation: &Conversation) {
    let mut sent = messages.iter_mut().rev();
    for reply in conversation.messages.iter().rev().take_while(|it| it.role != Role::User) {
        let first_call = reply.parts().find_map(|part| match part {
            Part::ToolCall(call) => Some(call),
            _ => None,
        });
        if let Some(call) = first_call
            && let Some(message) = sent.find(|it| it["tool_calls"][0]["id"] == *call.id)
            && let Some(reasoning) = reply.split_reasoning().reasoning
        {
            message[REASONING] = reasoning.into();
        }
    }
}

/// Returns whether the request had any.
pub fn remove_reasoning(body: &mut Value) -> bool {
    let messages = body.get_mut("messages").and_then(Value::as_array_mut).into_iter().flatten();
    messages.filter_map(|message| message.as_object_mut()?.remove(REASONING)).count() > 0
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

pub fn add_tools(body: &mut Value, conversation: &Conversation, markers: &Markers) {
    if conversation.tools.is_empty() {
        return;
    }
    // llama-server knows no choice by name, so a named tool is the only one offered.
    let is_offered = |spec: &&ToolSpec| match &conversation.tool_choice {
        ToolChoice::Named(name) => spec.name == *name,
        _ => true,
    };
    let tools = conversation.tools.iter().filter(is_offered).map(ToolSpec::to_json);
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
