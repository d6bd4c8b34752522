//! Conversations as OpenAI's chat API writes them: an array of `{"role", "content"}`.

use std::collections::BTreeSet;
use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::{self, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::error::ImportError;
use super::json::is_empty;
use super::open_calls::OpenCalls;
use crate::chat::{self, Image, Message, Role, Span, SpanKind, ToolCall, ToolResult};
use crate::picture;
use crate::store::Session;

/// One branch and its system prompt.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Transcript {
    pub system: Option<String>,
    /// Each is the parent of the next.
    pub messages: Vec<Message>,
}

impl Transcript {
    /// Reads the `messages` of a request, which may be a system prompt alone.
    pub fn from_openai(messages: Value) -> Result<Self, ImportError> {
        let messages = serde_json::from_value(messages);
        read(messages.map_err(|error| ImportError::new(error, "correct it"))?, None)
    }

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
struct RequestBody {
    messages: Vec<Incoming>,
    /// Where Anthropic's and ollama's requests put the system prompt.
    system: Option<Content>,
    #[serde(flatten)]
    others: serde_json::Map<String, Value>,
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
    tool_calls: Option<Vec<Value>>,
    tool_call_id: Option<String>,
    /// In base64, as ollama has them.
    images: Option<Vec<String>>,
    #[serde(flatten)]
    others: serde_json::Map<String, Value>,
}

/// Keys that hold something which would be lost.
const REFUSED: [(&str, &[&str]); 3] = [
    ("tool calls in another form than tool_calls", &["function_call", "toolCalls"]),
    ("attachments", &["attachments", "experimental_attachments", "files", "extra", "audio"]),
    ("branches", &["parent", "parentId", "parent_id", "parentMessageId", "children", "swipes"]),
];
const IMAGE_NAME: &str = "image";

/// A string, or a list of parts, whose texts are joined by line breaks.
#[derive(Default)]
struct Content(chat::Content);

#[derive(Deserialize)]
#[serde(expecting = r#"a part with a "type" and a "text""#)]
struct Part {
    #[serde(rename = "type", default)]
    kind: String,
    #[serde(alias = "refusal")]
    text: Option<String>,
    #[serde(default)]
    image_url: Value,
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
        f.write_str("a string or a list of text parts and images")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Content, E> {
        Ok(Content(text.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut parts: A) -> Result<Content, A::Error> {
        let (mut text, mut spans, mut follows_text) = (String::new(), Vec::new(), false);
        while let Some(part) = parts.next_element::<Part>()? {
            let is_text = part.text.is_some();
            match &part.text {
                Some(more) => text.extend([if follows_text { "\n" } else { "" }, more]),
                None => {
                    let kind = SpanKind::Image(part.image().map_err(de::Error::custom)?);
                    spans.push(Span { range: text.len()..text.len(), kind });
                }
            }
            follows_text = is_text && !text.is_empty();
        }
        Ok(Content(chat::Content::with_spans(text, spans)))
    }
}

impl Part {
    fn image(&self) -> Result<Image, String> {
        let kind = &self.kind;
        let url = self.image_url.as_str().or(self.image_url["url"].as_str());
        let url = url.ok_or_else(|| format!("the {kind:?} part has neither text nor an image"))?;
        Image::from_data_url(IMAGE_NAME, url).ok_or_else(|| {
            format!("the {kind:?} part is not a base64 data: URL, and nkeep fetches no other")
        })
    }
}

impl Incoming {
    /// The errors complete "message 3 …".
    fn role(&self) -> Result<Role, String> {
        match self.role.trim().to_lowercase().as_str() {
            "system" | "developer" => Ok(Role::System),
            "user" => Ok(Role::User),
            "assistant" => Ok(Role::Assistant),
            "tool" => Ok(Role::Tool),
            _ => Err(format!("has the role {:?}, not system, user, assistant or tool", self.role)),
        }
    }

    /// The keys that hold something which `into_parts` passes over.
    fn unread(&self) -> impl Iterator<Item = &str> {
        let is = |role| self.role() == Ok(role);
        let is_read = move |key: &str, value: &Value| match key {
            // The call names the tool.
            "name" | "tool_name" => is(Role::Tool),
            "reasoning" => is(Role::Assistant) && value.is_string(),
            _ => false,
        };
        let others = self.others.iter().filter(move |(key, it)| !is_empty(it) && !is_read(key, it));
        let holds = |text: &Option<Content>| text.as_ref().is_some_and(|text| !text.0.is_empty());
        let misplaced = [
            (holds(&self.reasoning_content) && !is(Role::Assistant)).then_some("reasoning_content"),
            (holds(&self.refusal) && self.content.is_some()).then_some("refusal"),
        ];
        others.map(|(key, _)| key.as_str()).chain(misplaced.into_iter().flatten())
    }

    fn into_parts(self, open: &mut OpenCalls) -> Result<(Role, chat::Content), String> {
        let role = self.role()?;
        let holds = |key: &&str| self.others.get(*key).is_some_and(|value| !is_empty(value));
        if let Some((what, _)) = REFUSED.iter().find(|(_, keys)| keys.iter().any(holds)) {
            return Err(format!("has {what}, which nkeep does not read in this format"));
        }
        let calls: Option<Vec<_>> = self.tool_calls.iter().flatten().map(read_call).collect();
        let calls = calls.filter(|calls| calls.is_empty() || role == Role::Assistant);
        let calls = calls.ok_or("has tool calls that lack a name, or are not the assistant's")?;
        let given = self.content.or(self.refusal).or((!calls.is_empty()).then(Content::default));
        let Content(given) = given.ok_or(r#"has no "content""#)?;

        let mut content = chat::Content::default();
        let reasoning = self.others.get("reasoning").and_then(Value::as_str);
        let reasoning = self.reasoning_content.as_ref().map(|it| it.0.text()).or(reasoning);
        if let Some(text) = reasoning.filter(|text| role == Role::Assistant && !text.is_empty()) {
            content.push(chat::Part::Reasoning(text));
        }
        if role == Role::Tool {
            let result = answered(self.tool_call_id.as_deref(), open)?;
            content.push(chat::Part::ToolResult(&result, given.text()));
        }
        let is_left =
            |part: &chat::Part| role != Role::Tool || matches!(part, chat::Part::Image(_));
        given.parts().filter(is_left).for_each(|part| content.push(part));
        for text in self.images.iter().flatten() {
            let bytes = BASE64_STANDARD.decode(text).map_err(|_| "has images not in base64")?;
            let media_type = picture::media_type(&bytes).unwrap_or("application/octet-stream");
            content.push_image(Image::new(IMAGE_NAME, media_type, bytes));
        }
        calls.iter().for_each(|call| content.push(chat::Part::ToolCall(call)));
        if role == Role::Assistant {
            *open = OpenCalls::new(calls);
        }
        Ok((role, content))
    }
}

fn read_call(call: &Value) -> Option<ToolCall> {
    let function = &call["function"];
    let arguments = match &function["arguments"] {
        Value::String(text) if !text.trim().is_empty() => text.clone(),
        Value::String(_) | Value::Null => "{}".into(),
        object => object.to_string(),
    };
    let id = call["id"].as_str().unwrap_or_default().into();
    Some(ToolCall { id, name: function["name"].as_str()?.into(), arguments })
}

fn answered(id: Option<&str>, open: &mut OpenCalls) -> Result<ToolResult, &'static str> {
    let call = open.take(id);
    let call = call.ok_or(r#"has the role "tool", but answers no call of the reply before it"#)?;
    Ok(ToolResult { call: call.id, name: call.name, is_error: false })
}

/// A setting that is `false` turns something off.
pub(super) fn is_set(value: &Value) -> bool {
    value.is_boolean() || !is_empty(value)
}

/// Reads a bare array, or a request that holds one. Also gives the keys that it passed over.
pub(super) fn parse(json: &str) -> Result<(Transcript, Vec<String>), ImportError> {
    let request = if json.trim_start().starts_with('[') {
        RequestBody {
            messages: serde_json::from_str(json)?,
            system: None,
            others: Default::default(),
        }
    } else {
        serde_json::from_str(json)?
    };
    // `ask` always streams.
    let settings = request.others.iter().filter(|(key, value)| *key != "stream" && is_set(value));
    let keys = BTreeSet::from_iter(request.messages.iter().flat_map(Incoming::unread));
    let keys = keys.into_iter().map(|key| format!("a message's {key}"));
    let unread = settings.map(|(key, _)| key.clone()).chain(keys).collect();
    let transcript = read(request.messages, request.system.map(|system| system.0.text().into()))?;
    if transcript.messages.is_empty() {
        return Err(ImportError::new("it has no user or assistant message", "add one"));
    }
    Ok((transcript, unread))
}

/// Leading system messages become the prompt, and the results for one reply become one message.
fn read(incoming: Vec<Incoming>, mut system: Option<String>) -> Result<Transcript, ImportError> {
    let (mut contents, mut open) = (Vec::<(Role, chat::Content)>::new(), OpenCalls::default());
    for (incoming, number) in incoming.into_iter().zip(1..) {
        let (role, content) = incoming.into_parts(&mut open).map_err(|why| {
            ImportError::new(format!("message {number} {why}"), "correct it or remove it")
        })?;
        match (role, contents.last_mut(), &mut system) {
            (Role::System, None, _) if !content.spans().is_empty() => {
                let cause = format!("message {number} is a system prompt with an image");
                return Err(ImportError::new(cause, "move the image to a user's message"));
            }
            (Role::System, None, None) => system = Some(content.text().into()),
            (Role::System, None, Some(system)) => system.extend(["\n\n", content.text()]),
            (Role::Tool, Some((Role::Tool, results)), _) => {
                content.parts().for_each(|part| results.push(part));
            }
            _ => contents.push((role, content)),
        }
    }
    let mut messages: Vec<Message> = Vec::new();
    for (role, content) in contents {
        messages.push(Message::new(messages.last().map(|parent| parent.id), role, content));
    }
    Ok(Transcript { system, messages })
}
