//! Conversations as OpenAI's chat API writes them: an array of `{"role", "content"}`.

use std::fmt;

use serde::de::{self, IgnoredAny, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use super::{ImportError, Session};
use crate::chat::{Message, Role};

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
    tool_calls: Option<Vec<IgnoredAny>>,
    images: Option<Vec<IgnoredAny>>,
}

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
        for (what, list) in [("tool calls", self.tool_calls), ("images", self.images)] {
            if list.is_some_and(|list| !list.is_empty()) {
                return Err(format!("has {what}, and nkeep reads only text"));
            }
        }
        let Content(text) = self.content.or(self.refusal).ok_or(r#"has no "content""#)?;
        Ok(match self.reasoning_content {
            Some(Content(reasoning)) if role == Role::Assistant && !reasoning.is_empty() => {
                (role, format!("<think>\n{reasoning}\n</think>\n\n{text}"))
            }
            _ => (role, text),
        })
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

#[derive(Serialize)]
struct Outgoing<'a> {
    role: Role,
    content: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_content: Option<&'a str>,
}

/// The session's system prompt and current branch.
pub fn to_messages_json(session: &Session) -> String {
    let system = session.settings.system.as_deref().filter(|system| !system.is_empty());
    let system =
        system.map(|content| Outgoing { role: Role::System, content, reasoning_content: None });
    let branch = session.tree.branch().iter().map(|message| {
        let parts = message.split_reasoning();
        Outgoing { role: message.role, content: parts.answer, reasoning_content: parts.reasoning }
    });
    let messages: Vec<_> = system.into_iter().chain(branch).collect();
    serde_json::to_string_pretty(&messages).expect("every key is a string") + "\n"
}
