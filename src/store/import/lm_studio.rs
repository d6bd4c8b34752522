//! LM Studio's `*.conversation.json`: one list of messages, each with its `versions`.

use serde_json::Value;

use super::chat::{Chat, Node, role};
use super::json::{first_of, is_empty, label, list, milliseconds, number, spelt, text};
use super::notes::{Loss, Notes};

pub(super) fn read(record: &Value, notes: &mut Notes) -> Result<Chat, String> {
    let mut chat = Chat {
        title: label(&record["name"]).into(),
        system: text(&record["systemPrompt"])?.into(),
        draft: text(&record["clientInput"])?.into(),
        created: milliseconds(&record["createdAt"]),
        updated: milliseconds(&record["userLastMessagedAt"])
            .max(milliseconds(&record["assistantLastMessagedAt"])),
        ..Chat::default()
    };
    for field in list(&record["perChatPredictionConfig"]["fields"])? {
        match label(&field["key"]) {
            "llm.prediction.systemPrompt" if is_empty(&field["value"]) => {}
            "llm.prediction.systemPrompt" => chat.system = text(&field["value"])?.into(),
            other => notes.add(Loss::Setting, other),
        }
    }
    for (key, what) in [("notes", "notes on a chat"), ("clientInputFiles", "files of a draft")] {
        if !is_empty(&record[key]) {
            notes.add(Loss::Extra, what);
        }
    }
    for message in list(&record["messages"])? {
        let versions = message["versions"].as_array().ok_or(r#"a message has no "versions""#)?;
        let selected = number(&message["currentlySelected"]).map_or(usize::MAX, |n| n as usize);
        chat.push_versions(versions.len(), selected, |index, key, parent| {
            node(&versions[index], key, parent, notes)
        })?;
    }
    Ok(chat)
}

fn node(version: &Value, key: String, parent: String, notes: &mut Notes) -> Result<Node, String> {
    let steps = list(&version["steps"])?;
    // Only replies have a time, which starts the id of each step.
    let time = steps.first().and_then(|step| label(&step["stepIdentifier"]).split_once('-'));
    let time =
        time.and_then(|(time, _)| time.parse().ok()).filter(|&time| time > 1_000_000_000_000);
    let mut node = Node::new(key, parent, role(&version["role"])?, time);
    node.model = label(&version["senderInfo"]["senderName"]).into();
    add_block(&mut node, version, notes)?;
    for step in steps {
        match label(&step["type"]) {
            "contentBlock" => add_block(&mut node, step, notes)?,
            "status" | "toolStatus" | "debugInfoBlock" | "requestConfirmToolCall" => {}
            "citationBlock" => notes.add(Loss::Extra, "cited sources"),
            other => notes.add(Loss::Unknown, other),
        }
    }
    Ok(node)
}

/// `block` is a step of a reply, or a whole message that has no steps.
fn add_block(node: &mut Node, block: &Value, notes: &mut Notes) -> Result<(), String> {
    let parts = if block["content"].is_string() { &[] } else { list(&block["content"])? };
    let said = words(&block["content"])?;
    // LM Studio keeps files elsewhere, but `preprocessed` has what the model was given of them.
    let mut given = Some(words(&block["preprocessed"]["content"])?).filter(|given| *given != said);
    let mut documents = Vec::new();
    for file in parts.iter().filter(|part| part["type"] == "file") {
        let name = label(first_of([&file["name"], &file["fileIdentifier"], &file["identifier"]]));
        if file["fileType"] == "image" { node.missing(name, notes) } else { documents.push(name) }
    }
    if !documents.is_empty() {
        node.file(&documents.join(", "), &given.take().unwrap_or_default(), notes);
    }
    if given.is_some_and(|given| !given.is_empty()) {
        notes.add(Loss::Extra, "what plugins added to a message");
    }
    if block["style"]["type"] == "thinking" {
        node.reasoning(&said);
    } else {
        node.text(&said);
    }
    for part in parts {
        let request = part.get("toolCallRequest").unwrap_or(part);
        let id = spelt(first_of([
            &part["toolCallRequestId"],
            &part["toolCallId"],
            &request["id"],
            &part["callId"],
        ]));
        match label(&part["type"]) {
            "text" | "file" => {}
            "toolCallRequest" => {
                let arguments = first_of([&request["parameters"], &request["arguments"]]);
                node.call(&id, label(&request["name"]), &spelt(arguments));
            }
            "toolCallResult" => node.result(&id, label(&part["name"]), &spelt(&part["content"])),
            other => notes.add(Loss::Unknown, other),
        }
    }
    Ok(())
}

/// The text parts as one text, without those that only mark where the reasoning is.
fn words(content: &Value) -> Result<String, String> {
    if let Value::String(text) = content {
        return Ok(text.clone());
    }
    let parts = list(content)?.iter();
    let spoken = parts.filter(|part| part["type"] == "text" && part["isStructural"] != true);
    spoken.map(|part| text(&part["text"])).collect()
}
