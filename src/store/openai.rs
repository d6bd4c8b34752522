//! Conversations as OpenAI's chat API writes them: an array of `{"role", "content"}`.

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::{self, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use super::import::is_empty;
use super::{ImportError, Session};
use crate::chat::{self, Message, Role};

/// One branch and its system prompt.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Transcript {
    pub system: Option<String>,
    /// Each is the parent of the next.
    pub messages: Vec<Message>,
}

impl Transcript {
    pub fn into_session(self) -> Session {
        let mut session = Session::new(None);
        session.settings.system = self.system;
        for message in self.messages {
            session.tree.add(message);
        }
        session
    }
}

#[derive(Deserialize)]
struct Request {
    messages: Vec<Incoming>,
    /// Where Anthropic's and ollama's requests put the system prompt.
    system: Option<Content>,
}

#[derive(Deserialize)]
#[serde(expecting = r#"a message with a "role" and a "content""#)]
struct Incoming {
    #[serde(alias = "Role")]
    role: String,
    #[serde(alias = "Content")]
    content: Option<Content>,
    #[serde(alias = "thinking")]
    reasoning_content: Option<Content>,
    refusal: Option<Content>,
    #[serde(flatten)]
    others: serde_json::Map<String, Value>,
}

/// Keys that hold something which a plain list of texts would lose.
const REFUSED: [(&str, &[&str]); 4] = [
    ("tool calls", &["tool_calls", "function_call", "toolCalls"]),
    ("images", &["images"]),
    ("attachments", &["attachments", "experimental_attachments", "files", "extra", "audio"]),
    ("branches", &["parent", "parentId", "parent_id", "parentMessageId", "children", "swipes"]),
];

/// A string, or a list of text parts, which are joined by line breaks.
struct Content(String);

#[derive(Deserialize)]
#[serde(expecting = r#"a part with a "type" and a "text""#)]
struct Part {
    #[serde(rename = "type", default)]
    kind: String,
    #[serde(alias = "refusal")]
    text: Option<String>,
}

impl<'de> Deserialize<'de> for Content {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ContentVisitor)
    }
}

struct ContentVisitor;

impl<'de> Visitor<'de> for ContentVisitor {
    type Value = Content;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a string or a list of text parts")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Content, E> {
        Ok(Content(text.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut parts: A) -> Result<Content, A::Error> {
        let mut joined = String::new();
        while let Some(Part { kind, text }) = parts.next_element()? {
            let not_text = || {
                de::Error::custom(format!("the {kind:?} part has no text, so it must be removed,"))
            };
            joined.extend([if joined.is_empty() { "" } else { "\n" }, &text.ok_or_else(not_text)?]);
        }
        Ok(Content(joined))
    }
}

impl Incoming {
    /// The error completes "message 3 …".
    fn into_parts(self) -> Result<(Role, String), String> {
        let role = match self.role.trim().to_lowercase().as_str() {
            "system" | "developer" => Role::System,
            "user" => Role::User,
            "assistant" => Role::Assistant,
            _ => {
                return Err(format!("has the role {:?}, not system, user or assistant", self.role));
            }
        };
        let holds = |key: &&str| self.others.get(*key).is_some_and(|value| !is_empty(value));
        if let Some((what, _)) = REFUSED.iter().find(|(_, keys)| keys.iter().any(holds)) {
            return Err(format!("has {what}, and in this format nkeep reads only a list of texts"));
        }
        let reasoning = self.others.get("reasoning").and_then(Value::as_str);
        let Content(text) = self.content.or(self.refusal).ok_or(r#"has no "content""#)?;
        let reasoning = self.reasoning_content.as_ref().map(|Content(text)| &**text).or(reasoning);
        let reasoning = reasoning.filter(|text| role == Role::Assistant && !text.is_empty());
        let parts = reasoning.map(chat::Part::Reasoning).into_iter();
        let content: chat::Content = parts.chain([chat::Part::Text(&text)]).collect();
        Ok((role, content.into_text_and_spans().0))
    }
}

/// Reads a bare array, or a request that holds one. Leading system messages become the prompt.
pub(super) fn parse(json: &str) -> Result<Transcript, ImportError> {
    let request = if json.trim_start().starts_with('[') {
        Request { messages: serde_json::from_str(json)?, system: None }
    } else {
        serde_json::from_str(json)?
    };
    let mut system = request.system.map(|Content(text)| text);
    let mut messages: Vec<Message> = Vec::new();
    for (incoming, number) in request.messages.into_iter().zip(1..) {
        let (role, text) = incoming.into_parts().map_err(|why| {
            ImportError::new(format!("message {number} {why}"), "correct it or remove it")
        })?;
        match (role, messages.last(), &mut system) {
            (Role::System, None, None) => system = Some(text),
            (Role::System, None, Some(system)) => system.extend(["\n\n", &text]),
            (_, parent, _) => messages.push(Message::new(parent.map(|m| m.id), role, text)),
        }
    }
    if messages.is_empty() {
        return Err(ImportError::new("it has no user or assistant message", "add one"));
    }
    Ok(Transcript { system, messages })
}

/// The session's system prompt and current branch.
pub fn to_messages_json(session: &Session) -> String {
    let system = session.settings.system.as_deref().filter(|system| !system.is_empty());
    let system = system.map(|content| json!({"role": Role::System, "content": content}));
    let branch = session.tree.branch().iter().map(|message| outgoing(message));
    format!("{:#}\n", system.into_iter().chain(branch).collect::<Value>())
}

fn outgoing(message: &Message) -> Value {
    let split = message.split_reasoning();
    let mut object = json!({"role": message.role, "content": split.answer});
    if let Some(reasoning) = split.reasoning {
        object["reasoning_content"] = reasoning.into();
    }
    let (mut calls, mut images) = (Vec::new(), Vec::new());
    for part in message.parts() {
        match part {
            chat::Part::ToolCall(call) => {
                let function = json!({"name": call.name, "arguments": call.arguments});
                calls.push(json!({"id": call.id, "type": "function", "function": function}));
            }
            chat::Part::ToolResult(result, _) => object["tool_call_id"] = json!(result.call),
            chat::Part::Image(image) => images.push(json!(BASE64_STANDARD.encode(image.bytes()))),
            _ => {}
        }
    }
    for (key, list) in [("tool_calls", calls), ("images", images)] {
        if !list.is_empty() {
            object[key] = list.into();
        }
    }
    object
}
