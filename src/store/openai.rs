//! Writes a conversation as OpenAI's chat API has it: an array of `{"role", "content"}`.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::Session;
use crate::chat::{self, Message, Role, SpanKind, openai_messages};

/// The session's system prompt and current branch.
pub fn to_messages_json(session: &Session) -> String {
    let system = session.settings.system.as_deref().filter(|system| !system.is_empty());
    let system = system.map(|content| json!({"role": Role::System, "content": content}));
    let branch = session.tree.branch().iter().flat_map(|message| outgoing(message));
    format!("{:#}\n", system.into_iter().chain(branch).collect::<Value>())
}

/// Images go in a key of their own, so that `content` is always a string.
fn outgoing(message: &Message) -> Vec<Value> {
    let split = message.split_reasoning();
    let (mut spans, mut images) = (Vec::new(), Vec::new());
    for span in &message.spans {
        match &span.kind {
            SpanKind::Image(image) => images.push(BASE64_STANDARD.encode(image.bytes())),
            _ => spans.push(span.clone()),
        }
    }
    let content = chat::Content::with_spans(message.text.clone(), spans);
    let mut objects = openai_messages(message.role, &content, content.len() - split.answer.len());
    if let Some(reasoning) = message.all_reasoning() {
        objects[0]["reasoning_content"] = reasoning.into();
    }
    if !images.is_empty() {
        objects[0]["images"] = images.into();
    }
    objects
}
