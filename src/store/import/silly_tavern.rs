//! SillyTavern's JSON Lines: a header, and then a line for each message with its `swipes`.

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use serde_json::Value;

use super::chat::{Chat, Node, add_paragraph};
use super::json::{first_of, is_empty, label, list, milliseconds, number, spelt, text};
use super::notes::{Loss, Notes};
use crate::chat::Role;

/// Adds one line to the last of `chats`. A chat has no title but its file's.
pub(super) fn read(
    line: &Value,
    title: &str,
    chats: &mut Vec<Chat>,
    notes: &mut Notes,
) -> Result<(), String> {
    let is_header = line.get("mes").is_none();
    if is_header && ["chat_metadata", "user_name"].iter().all(|key| line.get(key).is_none()) {
        return Err(r#"a message has no "mes""#.into());
    }
    // A group's chat may have no header.
    if is_header || chats.is_empty() {
        notes.add(Loss::Attachment, "the character card");
        chats.push(Chat {
            title: title.into(),
            created: time(&line["create_date"]),
            ..Chat::default()
        });
    }
    let last = chats.len() - 1;
    if is_header {
        add_metadata(&mut chats[last], line, notes)
    } else {
        add_message(&mut chats[last], line, notes)
    }
}

fn add_metadata(chat: &mut Chat, header: &Value, notes: &mut Notes) -> Result<(), String> {
    let metadata = &header["chat_metadata"];
    for key in ["system_prompt", "scenario"] {
        add_paragraph(&mut chat.system, text(&metadata[key])?);
    }
    chat.note = text(&metadata["note_prompt"])?.into();
    if !chat.note.is_empty() {
        notes.add(Loss::UnusedText, "the author's note");
    }
    for key in ["mes_example", "variables", "script_injects", "attachments", "world_info"] {
        if !is_empty(&metadata[key]) {
            notes.add(Loss::Setting, key);
        }
    }
    Ok(())
}

fn add_message(chat: &mut Chat, line: &Value, notes: &mut Notes) -> Result<(), String> {
    let role = match (line["is_user"] == true, label(&line["extra"]["type"])) {
        (true, _) => Role::User,
        (false, "narrator") => Role::System,
        (false, _) => Role::Assistant,
    };
    if line["is_system"] == true && is_empty(&line["extra"]["tool_invocations"]) {
        notes.add(Loss::Unhidden, "");
    }
    let swipes = list(&line["swipes"])?;
    // A swipe that was being written when the chat was saved has an id past the end.
    let selected = number(&line["swipe_id"]).map_or(0, |id| id as usize).min(swipes.len());
    chat.push_versions(swipes.len().max(selected + 1), selected, |index, key, parent| {
        // The line itself is the selected swipe, and has any edits.
        let (said, info) = match index == selected {
            true => (&line["mes"], line),
            false => (&swipes[index], &line["swipe_info"][index]),
        };
        let sent = time(&info["send_date"]).or_else(|| time(&line["send_date"]));
        let mut node = Node::new(key, parent, role, sent);
        node.model = match (label(&line["name"]), label(&info["extra"]["model"])) {
            (name, "") | ("", name) => name.into(),
            (name, model) => format!("{name} ({model})"),
        };
        fill(&mut node, text(said)?, &info["extra"], notes)?;
        Ok(node)
    })
}

fn fill(node: &mut Node, said: &str, extra: &Value, notes: &mut Notes) -> Result<(), String> {
    node.reasoning(text(&extra["reasoning"])?);
    node.reasoned_for(extra["reasoning_duration"].as_f64().map(|ms| ms / 1000.0));
    node.summary = label(&extra["memory"]).into();
    if !node.summary.is_empty() {
        notes.add(Loss::UnusedText, "summaries");
    }
    for file in list(&extra["files"])?.iter().chain([&extra["file"]]).filter(|f| !is_empty(f)) {
        node.file(label(&file["name"]), text(&file["text"])?, notes);
    }
    let media = list(&extra["media"])?.iter().map(|media| &media["url"]);
    for url in
        media.chain([&extra["image"], &extra["video"]]).map(label).filter(|url| !url.is_empty())
    {
        let name = url.rsplit('/').next().filter(|_| !url.starts_with("data:"));
        node.image_at(name.unwrap_or_default(), url, notes);
    }
    let calls = list(&extra["tool_invocations"])?;
    if calls.is_empty() {
        node.text(said);
    }
    // Here the text is only the same calls again, in HTML.
    for call in calls {
        let (id, name) =
            (spelt(&call["id"]), label(first_of([&call["name"], &call["displayName"]])));
        node.call(&id, name, &spelt(&call["parameters"]));
        node.result(&id, name, &spelt(&call["result"]));
    }
    Ok(())
}

/// SillyTavern has written times in many ways. Those without a zone are local.
fn time(value: &Value) -> Option<i64> {
    let Some(text) = value.as_str() else { return milliseconds(value) };
    if let Ok(instant) = text.parse::<jiff::Timestamp>() {
        return Some(instant.as_millisecond());
    }
    let numbers =
        text.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok());
    let local = match numbers.collect::<Vec<i64>>()[..] {
        [unix] => return Some(unix),
        // 2024-6-5 @14h 56m 50s 682ms
        [year, month, day, hour, minute, second, ..] => {
            format!("{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}")
                .parse()
                .ok()?
        }
        _ => DateTime::strptime("%B %d, %Y %I:%M%p", text).ok()?,
    };
    TimeZone::system().to_timestamp(local).ok().map(|instant| instant.as_millisecond())
}
