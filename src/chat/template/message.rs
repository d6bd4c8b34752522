//! Messages as a template is given them.

use minijinja::Value;
use serde_json::Value as Json;

use super::python;
use crate::chat::Role;
use crate::chat::calls::Call;

#[derive(Clone, Debug)]
pub struct TemplateMessage {
    pub role: Role,
    pub content: String,
    pub reasoning: Option<String>,
    pub(in crate::chat) calls: Vec<Call>,
    /// For a tool's result, the id and the name of its call.
    pub answers: Option<[String; 2]>,
}

/// How a template wants the fields of a message.
#[derive(Clone, Copy, Debug, Default)]
pub struct Fields {
    /// It reads `content` only as a list of typed parts, as some for images do.
    pub content_in_parts: bool,
    /// Beside calls, no content is none and not an empty string.
    pub null_content: bool,
    pub arguments_as_text: bool,
}

impl TemplateMessage {
    pub fn new(role: Role, content: impl Into<String>) -> Self {
        Self { role, content: content.into(), reasoning: None, calls: Vec::new(), answers: None }
    }

    pub fn result(id: &str, name: &str, content: impl Into<String>) -> Self {
        Self { answers: Some([id.into(), name.into()]), ..Self::new(Role::Tool, content) }
    }

    /// Adds `text` after a blank line.
    pub fn append(&mut self, text: &str) {
        if !self.content.is_empty() {
            self.content.push_str("\n\n");
        }
        self.content.push_str(text);
    }

    pub(super) fn bytes(&self) -> usize {
        let call =
            |call: &Call| call.name.len() + Json::from(call.arguments.clone()).to_string().len();
        self.content.len()
            + self.reasoning.as_ref().map_or(0, String::len)
            + self.calls.iter().map(call).sum::<usize>()
    }

    pub(super) fn value(&self, wanted: Fields) -> Value {
        let mut content = Value::from(self.content.as_str());
        if wanted.null_content && self.content.is_empty() && !self.calls.is_empty() {
            content = Value::from(());
        } else if wanted.content_in_parts {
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
        if !self.calls.is_empty() {
            fields.push((
                "tool_calls",
                self.calls.iter().map(|call| call_value(call, wanted)).collect(),
            ));
        }
        if let Some([id, name]) = &self.answers {
            fields.extend([("tool_call_id", id.as_str().into()), ("name", name.as_str().into())]);
        }
        Value::from_pairs(fields)
    }
}

fn call_value(call: &Call, wanted: Fields) -> Value {
    let mut arguments = Json::Object(call.arguments.clone());
    if wanted.arguments_as_text {
        arguments = python::dumps(&arguments).into();
    }
    let function = serde_json::json!({"name": call.name, "arguments": arguments});
    python::from_json(&serde_json::json!({"id": call.id, "type": "function", "function": function}))
}

/// The same text in the shape that the strictest templates demand: at most one system message,
/// and then user and assistant in turn, with no reply empty. Calls and results stay as they are.
pub fn alternating(messages: &[TemplateMessage], has_system_role: bool) -> Vec<TemplateMessage> {
    let mut merged: Vec<TemplateMessage> = Vec::new();
    for message in messages {
        let opening = merged.iter().all(|earlier| earlier.role == Role::System);
        let role = match message.role {
            Role::System if !(opening && has_system_role) => Role::User,
            role => role,
        };
        if opening && role == Role::Assistant {
            merged.push(TemplateMessage::new(Role::User, "…"));
        }
        if role == Role::User && merged.last().is_some_and(|last| last.role == Role::Tool) {
            merged.push(TemplateMessage::new(Role::Assistant, ""));
        }
        match merged.last_mut() {
            Some(last) if last.role == role && role != Role::Tool => {
                last.append(&message.content);
                last.calls.extend_from_slice(&message.calls);
            }
            _ => merged.push(TemplateMessage { role, ..message.clone() }),
        }
    }
    // A reply that was stopped while it reasoned has no answer.
    let is_empty = |reply: &&mut TemplateMessage| {
        reply.role == Role::Assistant && reply.content.trim().is_empty() && reply.calls.is_empty()
    };
    merged.iter_mut().filter(is_empty).for_each(|reply| reply.content = "…".into());
    merged
}
