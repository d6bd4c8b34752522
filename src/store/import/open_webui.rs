//! Open WebUI: a list of chats, each with a `history` of messages by id.

use serde_json::Value;

use super::chat::{Chat, Node, role};
use super::json::{first_of, is_empty, label, list, seconds, spelt, text};
use super::notes::{Loss, Notes};
use crate::chat::Role;

pub(super) fn read(record: &Value, notes: &mut Notes) -> Result<Chat, String> {
    // An early export is the chat alone.
    let data = record.get("chat").unwrap_or(record);
    let mut chat = Chat {
        title: label(first_of([&record["title"], &data["title"]])).into(),
        system: text(first_of([&data["params"]["system"], &data["system"]]))?.into(),
        created: seconds(first_of([&record["created_at"], &data["timestamp"]])),
        updated: seconds(&record["updated_at"]),
        current: spelt(&data["history"]["currentId"]),
        ..Chat::default()
    };
    for (name, value) in data["params"].as_object().into_iter().flatten() {
        if name != "system" && !is_empty(value) {
            notes.add(Loss::Setting, name);
        }
    }
    match data["history"]["messages"].as_object().filter(|messages| !messages.is_empty()) {
        Some(messages) => {
            for (key, message) in messages {
                chat.nodes.push(node(message, key.clone(), spelt(&message["parentId"]), notes)?);
            }
            chat.sort_by_time();
        }
        None if data["messages"].is_null() && data["history"].is_null() => {
            return Err(r#"it has no "history""#.into());
        }
        None => {
            chat.current.clear();
            for message in list(&data["messages"])? {
                chat.push_versions(1, 0, |_, key, parent| node(message, key, parent, notes))?;
            }
        }
    }
    Ok(chat)
}

fn node(message: &Value, key: String, parent: String, notes: &mut Notes) -> Result<Node, String> {
    let role = role(&message["role"])?;
    let mut node = Node::new(key, parent, role, seconds(&message["timestamp"]));
    node.model = label(first_of([&message["modelName"], &message["model"]])).into();
    for file in list(&message["files"])? {
        let name = label(&file["name"]);
        if file["type"] == "image" || label(&file["content_type"]).starts_with("image/") {
            node.image_at(name, label(&file["url"]), notes);
        } else {
            let content = first_of([&file["file"]["data"]["content"], &file["content"]]);
            node.file(name, label(content), notes);
        }
    }
    for (key, what) in [
        ("sources", "cited sources"),
        ("citations", "cited sources"),
        ("error", "error messages"),
        ("originalContent", "replies as they were before an edit"),
        ("merged", "merged replies"),
    ] {
        if !is_empty(&message[key]) {
            notes.add(Loss::Extra, what);
        }
    }
    let (content, output) = (text(&message["content"])?, list(&message["output"])?);
    if role != Role::Assistant {
        node.text(content);
    } else if output.is_empty() || content.contains(DETAILS) {
        add_content(&mut node, content);
    } else {
        add_output(&mut node, output, content, notes)?;
    }
    Ok(node)
}

/// Later versions keep a reply as the items of OpenAI's Responses API, with or without its text in
/// `content` as well.
fn add_output(
    node: &mut Node,
    items: &[Value],
    content: &str,
    notes: &mut Notes,
) -> Result<(), String> {
    let joined = |parts: &Value| match parts {
        Value::Array(parts) => parts.iter().map(|part| spelt(&part["text"])).collect(),
        other => spelt(other),
    };
    let letters = |text: &str| text.split_whitespace().collect::<String>();
    let messages = items.iter().filter(|item| item["type"] == "message");
    let said: String = messages.map(|item| joined(&item["content"])).collect();
    let is_edited = !letters(&said).contains(&letters(content));
    for item in items {
        let id = spelt(first_of([&item["call_id"], &item["id"]]));
        match label(&item["type"]) {
            "message" if is_edited => notes.add(Loss::Extra, "replies as they were before an edit"),
            "message" => node.text(&joined(&item["content"])),
            "reasoning" => {
                node.reasoning(&joined(first_of([&item["content"], &item["summary"]])));
                node.reasoned_for(item["duration"].as_f64());
            }
            "function_call" => node.call(&id, label(&item["name"]), &spelt(&item["arguments"])),
            "function_call_output" => node.result(&id, "", &joined(&item["output"])),
            "open_webui:code_interpreter" => {
                node.call(&id, "code_interpreter", text(&item["code"])?);
                node.result(&id, "code_interpreter", &spelt(&item["output"]));
            }
            other => notes.add(Loss::Unknown, other),
        }
    }
    if is_edited {
        node.text(content);
    }
    Ok(())
}

const DETAILS: &str = "<details type=\"";

/// Reasoning and tool calls stand in the content as HTML. Blocks of other types stay as text.
fn add_content(node: &mut Node, content: &str) {
    let (mut plain_from, mut at) = (0, 0);
    while let Some(start) = content[at..].find(DETAILS).map(|found| at + found) {
        let Some((tag, rest)) = content[start..].split_once('>') else { break };
        let (body, after) = rest.split_once("</details>").unwrap_or((rest, ""));
        at = content.len() - after.len();
        let attribute = |name: &str| {
            let (_, value) = tag.split_once(&format!(" {name}=\"")).unwrap_or_default();
            unescape(value.split('"').next().unwrap_or_default())
        };
        let kind = attribute("type");
        let starts_line = start == 0 || content[..start].ends_with('\n');
        if !starts_line || !matches!(&*kind, "reasoning" | "tool_calls") {
            continue;
        }
        node.text(content[plain_from..start].trim_matches('\n'));
        plain_from = at;
        let body = unescape(body.split_once("</summary>").map_or(body, |(_, body)| body).trim());
        if kind == "reasoning" {
            let unquoted = body
                .lines()
                .map(|line| line.strip_prefix("> ").or(line.strip_prefix('>')).unwrap_or(line));
            node.reasoning(&unquoted.collect::<Vec<_>>().join("\n"));
            node.reasoned_for(attribute("duration").parse().ok());
        } else {
            let from_json = |json: String| serde_json::from_str(&json).unwrap_or(json);
            let (id, name) = (attribute("id"), attribute("name"));
            node.call(&id, &name, &from_json(attribute("arguments")));
            let result = Some(attribute("result")).filter(|result| !result.is_empty());
            node.result(&id, &name, &from_json(result.unwrap_or(body)));
        }
    }
    let rest = &content[plain_from..];
    node.text(if plain_from == 0 { rest } else { rest.trim_start_matches('\n') });
}

/// Undoes Python's `html.escape`.
fn unescape(html: &str) -> String {
    let entities =
        [("&lt;", "<"), ("&gt;", ">"), ("&quot;", "\""), ("&#x27;", "'"), ("&amp;", "&")];
    entities.iter().fold(html.into(), |text: String, (entity, plain)| text.replace(entity, plain))
}
