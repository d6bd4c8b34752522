//! llama.cpp's web UI: `{"conv", "messages"}`, or JSON Lines with a record for each of those.

use serde_json::Value;

use super::chat::{Chat, Node, role};
use super::json::{first_of, is_empty, label, list, milliseconds, spelt, text};
use super::notes::{Loss, Notes};
use crate::chat::Role;

/// Some versions kept the reasoning in the content, between these.
const REASONING: [&str; 2] = ["<<<reasoning_content_start>>>", "<<<reasoning_content_end>>>"];

/// Adds one record, which in JSON Lines may belong to the last of `chats`.
pub(super) fn read(record: &Value, chats: &mut Vec<Chat>, notes: &mut Notes) -> Result<(), String> {
    match label(&record["type"]) {
        "session" => chats.push(header(record, notes)),
        "message" => {
            let chat = chats.last_mut().ok_or("a message comes before any session")?;
            chat.nodes.push(node(&record["message"], notes)?);
        }
        _ if record["conv"].is_object() => {
            let mut chat = header(&record["conv"], notes);
            for message in list(&record["messages"])? {
                chat.nodes.push(node(message, notes)?);
            }
            chats.push(chat);
        }
        "" => return Err("it is neither a conversation nor a message".into()),
        other => notes.add(Loss::Unknown, other),
    }
    Ok(())
}

fn header(conv: &Value, notes: &mut Notes) -> Chat {
    for setting in ["thinkingEnabled", "reasoningEffort", "mcpServerOverrides"] {
        if !is_empty(&conv[setting]) {
            notes.add(Loss::Setting, setting);
        }
    }
    Chat {
        title: label(&conv["name"]).into(),
        updated: milliseconds(&conv["lastModified"]),
        current: spelt(&conv["currNode"]),
        ..Chat::default()
    }
}

fn node(message: &Value, notes: &mut Notes) -> Result<Node, String> {
    let (role, time) = (role(&message["role"])?, milliseconds(&message["timestamp"]));
    let mut node = Node::new(spelt(&message["id"]), spelt(&message["parent"]), role, time);
    node.model = label(&message["model"]).into();
    node.reasoning(text(first_of([&message["reasoningContent"], &message["thinking"]]))?);
    for extra in list(&message["extra"])? {
        attach(&mut node, extra, notes)?;
    }
    let content = text(&message["content"])?;
    match role {
        Role::Tool => node.result(&spelt(&message["toolCallId"]), "", content),
        Role::Assistant => {
            let mut stretches = content.split(REASONING[0]);
            node.text(stretches.next().unwrap_or_default());
            for stretch in stretches {
                let (reasoning, answer) = stretch.split_once(REASONING[1]).unwrap_or((stretch, ""));
                node.reasoning(reasoning);
                node.text(answer);
            }
        }
        _ => node.text(content),
    }
    // The JSON export has the list inside a string.
    let calls = match &message["toolCalls"] {
        Value::String(json) if json.is_empty() => Value::Null,
        Value::String(json) => serde_json::from_str(json).unwrap_or_else(|_| json.as_str().into()),
        calls => calls.clone(),
    };
    for call in list(&calls)? {
        let function = &call["function"];
        node.call(&spelt(&call["id"]), label(&function["name"]), &spelt(&function["arguments"]));
    }
    Ok(node)
}

fn attach(node: &mut Node, extra: &Value, notes: &mut Notes) -> Result<(), String> {
    let name = label(&extra["name"]);
    if !is_empty(&extra["base64Data"]) {
        notes.add(Loss::Media, name);
    }
    for url in list(&extra["images"])?.iter().chain(extra.get("base64Url")) {
        node.image_at(name, label(url), notes);
    }
    match text(&extra["content"])? {
        "" if !is_empty(first_of([&extra["base64Data"], &extra["base64Url"]])) => {}
        content => node.file(name, content, notes),
    }
    Ok(())
}
