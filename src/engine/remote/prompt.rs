//! What of a conversation goes into a request.

use serde_json::{Value, json};

use super::markers::Markers;
use crate::chat::{Conversation, Message, ReplyFormat, Role, Usage};

pub const THINK: &str = "<think>";
pub const END_THINK: &str = "</think>";

/// The bytes that the window has lost of the message at `depth`.
fn skipped(usage: &Usage, depth: usize) -> usize {
    usage.clipped.filter(|&(clipped, _)| clipped == depth).map_or(0, |(_, skip)| skip)
}

/// The messages in the window, without their reasoning and with roles that alternate. The open
/// reply is among them if `with_reply`.
pub fn messages(
    conversation: &Conversation,
    usage: &Usage,
    markers: &Markers,
    with_reply: bool,
) -> Value {
    let is_hidden = |depth: usize| usage.hidden.binary_search(&depth).is_ok();
    let mut texts = Vec::from_iter(conversation.system.as_deref().map(|text| (Role::System, text)));
    for (depth, message) in conversation.messages.iter().enumerate().filter(|m| !is_hidden(m.0)) {
        if message.role == Role::Assistant && depth > 0 && is_hidden(depth - 1) {
            // Its question did not fit beside it.
            texts.push((Role::User, "…"));
        }
        let answer = message.text.len() - message.split_reasoning().answer.len();
        // A server takes a tool's result only after a call that it was offered.
        let role = if message.role == Role::Tool { Role::User } else { message.role };
        texts.push((role, &message.text[answer.max(skipped(usage, depth))..]));
    }
    if !with_reply {
        texts.pop();
    }
    texts.retain(|(role, text)| *role == Role::User || !text.is_empty());
    let merged = texts.chunk_by(|a, b| a.0 == b.0).map(|run| {
        let content = run.iter().map(|(_, text)| *text).collect::<Vec<_>>().join("\n\n");
        json!({"role": run[0].0.as_str(), "content": markers.defuse(&content)})
    });
    merged.collect()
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
