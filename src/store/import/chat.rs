//! A conversation from another app, as its importer gathers it, and its way into a session.

use std::collections::HashMap;

use serde_json::Value;

use super::notes::{Loss, Notes};
use crate::chat::{
    Content, Image, Message, MessageId, Part, Reply, Role, StopReason, Summary, ToolCall,
    ToolResult,
};
use crate::store::name::usable_name;
use crate::store::session::now;
use crate::store::{Session, repair};

#[derive(Default)]
pub(super) struct Chat {
    pub title: String,
    pub system: String,
    pub note: String,
    pub draft: String,
    /// Unix milliseconds, like every time here.
    pub created: Option<i64>,
    pub updated: Option<i64>,
    /// Siblings stay in this order.
    pub nodes: Vec<Node>,
    /// The key of the node that the user was on.
    pub current: String,
}

/// One of the other app's messages. It becomes none of ours if it is empty, and several if it
/// holds tool results.
pub(super) struct Node {
    key: String,
    /// A key that no node has makes this a root.
    parent: String,
    role: Role,
    time: Option<i64>,
    pub model: String,
    pub summary: String,
    /// The name of an attachment that the file lacks, to stand in an otherwise empty message.
    missing: Option<String>,
    entries: Vec<PendingMessage>,
}

/// One of our messages to be.
struct PendingMessage {
    role: Role,
    reasoning: String,
    reasoning_ms: Option<u64>,
    content: Content,
}

impl Node {
    pub fn new(key: String, parent: String, role: Role, time: Option<i64>) -> Self {
        let (model, summary, missing, entries) = Default::default();
        Self { key, parent, role, time, model, summary, missing, entries }
    }

    /// Adds a paragraph.
    pub fn text(&mut self, text: &str) {
        if !text.trim().is_empty() {
            self.entry(self.role).content.append(&text.into());
        }
    }

    pub fn reasoning(&mut self, text: &str) {
        if self.role != Role::Assistant {
            self.text(text);
        } else if !text.trim().is_empty() {
            add_paragraph(&mut self.entry(self.role).reasoning, text.trim());
        }
    }

    pub fn reasoned_for(&mut self, seconds: Option<f64>) {
        if let Some(seconds) = seconds.filter(|&seconds| seconds > 0.0) {
            self.entry(self.role).reasoning_ms = Some((seconds * 1000.0) as u64);
        }
    }

    pub fn call(&mut self, id: &str, name: &str, arguments: &str) {
        let call = ToolCall { id: id.into(), name: name.into(), arguments: arguments.into() };
        self.entry(Role::Assistant).content.push(Part::ToolCall(&call));
    }

    pub fn result(&mut self, call: &str, name: &str, text: &str) {
        let result = ToolResult { call: call.into(), name: name.into(), is_error: false };
        let content: Content = [Part::ToolResult(&result, text)].into_iter().collect();
        self.entry(Role::Tool).content.append(&content);
    }

    /// A text file, whose `text` the other app may have kept elsewhere.
    pub fn file(&mut self, name: &str, text: &str, notes: &mut Notes) {
        if text.is_empty() {
            return self.missing(name, notes);
        }
        self.entry(self.role).content.push_file(if name.is_empty() { "file" } else { name }, text);
    }

    /// An image, which the file holds only if `url` is a data URL.
    pub fn image_at(&mut self, name: &str, url: &str, notes: &mut Notes) {
        let name = if name.is_empty() { "image" } else { name };
        match Image::from_data_url(name, url) {
            Some(image) => self.image(image),
            None => self.missing(name, notes),
        }
    }

    pub fn image(&mut self, image: Image) {
        self.entry(self.role).content.push_image(image);
    }

    pub fn missing(&mut self, name: &str, notes: &mut Notes) {
        notes.add(Loss::Attachment, name);
        self.missing = Some(name.into());
    }

    fn entry(&mut self, role: Role) -> &mut PendingMessage {
        if self.entries.last().is_none_or(|last| last.role != role) {
            let (reasoning, reasoning_ms, content) = Default::default();
            self.entries.push(PendingMessage { role, reasoning, reasoning_ms, content });
        }
        let last = self.entries.len() - 1;
        &mut self.entries[last]
    }

    /// Puts `earlier`, the start of the same reply, in front.
    fn continue_from(&mut self, mut earlier: PendingMessage, model: &str) {
        if self.model.is_empty() {
            self.model = model.into();
        }
        let Some(first) = self.entries.first_mut() else { return self.entries.push(earlier) };
        add_paragraph(&mut earlier.reasoning, &first.reasoning);
        earlier.reasoning_ms = first.reasoning_ms.or(earlier.reasoning_ms);
        earlier.content.append(&first.content);
        *first = earlier;
    }
}

impl PendingMessage {
    fn into_message(self, parent: Option<MessageId>, model: &str) -> Message {
        let mut content = self.content;
        if !self.reasoning.is_empty() {
            let rest = std::mem::take(&mut content);
            content.push(Part::Reasoning(&self.reasoning));
            rest.parts().for_each(|part| content.push(part));
        }
        let mut message = Message::new(parent, self.role, content);
        if self.role == Role::Assistant && (!model.is_empty() || self.reasoning_ms.is_some()) {
            let (model, reasoning_ms, stop) =
                (model.into(), self.reasoning_ms, Some(StopReason::Eos));
            message.reply = Some(Reply { model, reasoning_ms, stop, ..Reply::default() });
        }
        message
    }
}

impl Chat {
    /// For an app that keeps its messages in no order.
    pub fn sort_by_time(&mut self) {
        self.nodes.sort_by_key(|node| node.time);
    }

    /// For an app that keeps one list of messages, each with its versions. `version` gets the
    /// index, key and parent of each, and the rest of the list follows the `selected` one.
    pub fn push_versions(
        &mut self,
        count: usize,
        selected: usize,
        mut version: impl FnMut(usize, String, String) -> Result<Node, String>,
    ) -> Result<(), String> {
        let parent = self.current.clone();
        for index in 0..count {
            let key = self.nodes.len().to_string();
            if index <= selected {
                self.current.clone_from(&key);
            }
            self.nodes.push(version(index, key, parent.clone())?);
        }
        Ok(())
    }

    pub fn into_session(self) -> Result<Session, String> {
        let times = || self.nodes.iter().filter_map(|node| node.time);
        // A date in the future would make this the latest session until then.
        let created = self.created.or(times().min()).unwrap_or(i64::MAX).min(now());
        let updated = self.updated.max(times().max()).unwrap_or(created).min(now());
        let mut session = Session::new(usable_name(&self.title));
        (session.created, session.updated) = (created, updated);
        (session.note, session.draft) = (self.note, self.draft.into());
        repair::header(&mut session);
        grow_tree(&mut session, self.nodes, &self.current)?;

        let (mut system, mut prompts, mut parent) = (self.system, HashMap::new(), None);
        while let &[only] = session.tree.children(parent)
            && let Some(prompt) = session.tree.get(only)
            && prompt.role == Role::System
            && prompt.spans.is_empty()
        {
            add_paragraph(&mut system, &prompt.text);
            prompts.insert(only, usize::MAX);
            parent = Some(only);
        }
        if !prompts.is_empty() {
            session.tree.excise(&prompts);
        }
        session.settings.system = Some(system).filter(|system| !system.trim().is_empty());
        Ok(session)
    }
}

fn grow_tree(session: &mut Session, nodes: Vec<Node>, current: &str) -> Result<(), String> {
    let mut children: HashMap<_, Vec<Node>> =
        nodes.iter().map(|node| (node.key.clone(), Vec::new())).collect();
    let mut roots = Vec::new();
    for node in nodes {
        children.get_mut(&node.parent).unwrap_or(&mut roots).push(node);
    }
    // Each with the message that it hangs from, and that message's time.
    let mut stack: Vec<_> =
        roots.into_iter().rev().map(|root| (root, None, session.created)).collect();
    let mut selected = None;
    while let Some((mut node, mut parent, time)) = stack.pop() {
        let mut beneath = children.remove(&node.key).unwrap_or_default();
        if let Some(name) = node.missing.take().filter(|_| node.entries.is_empty()) {
            node.text(&format!("[Not imported: {name}]"));
        }
        // Some apps give a reply's reasoning, and each of its calls, a node of its own.
        if let [next] = &mut beneath[..]
            && next.entries.first().is_none_or(|first| first.role == Role::Assistant)
            && let Some(start) = node
                .entries
                .pop_if(|last| last.role == Role::Assistant && last.content.text().is_empty())
        {
            next.continue_from(start, &node.model);
        }
        let created = node.time.unwrap_or(time).clamp(0, session.updated);
        let mut summary = Some(node.summary).filter(|text| !text.is_empty());
        for entry in node.entries {
            let mut message = Message { created, ..entry.into_message(parent, &node.model) };
            message.summary = summary.take().map(|text| Summary { text, edited: false });
            if !message.is_empty() {
                parent = Some(session.tree.add(message));
            }
        }
        if node.key == current {
            selected = parent;
        }
        stack.extend(beneath.into_iter().rev().map(|child| (child, parent, created)));
    }
    if let Some(lost) = children.keys().min() {
        return Err(format!("the parents of message {lost:?} do not lead back to a first message"));
    }
    if let Some(selected) = selected {
        session.tree.select(selected);
    }
    Ok(())
}

pub(super) fn add_paragraph(text: &mut String, paragraph: &str) {
    if !text.is_empty() && !paragraph.is_empty() {
        text.push_str("\n\n");
    }
    text.push_str(paragraph);
}

pub(super) fn role(value: &Value) -> Result<Role, String> {
    match value.as_str().unwrap_or_default().trim().to_lowercase().as_str() {
        "system" | "developer" => Ok(Role::System),
        "user" => Ok(Role::User),
        "assistant" => Ok(Role::Assistant),
        "tool" => Ok(Role::Tool),
        _ => Err(format!("a message has the role {value}")),
    }
}
