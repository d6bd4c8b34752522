//! A session as a file: JSON that loses nothing, or Markdown to read.

use std::borrow::Cow;
use std::sync::Arc;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};
use serde::{Deserialize, Serialize};

use super::library::MAX_NAME_CHARS;
use super::reply::StoredReply;
use super::session::{now, one_line};
use super::{Scroll, Session, SessionId, SessionSettings, repair};
use crate::chat::{Message, MessageId, Role, Tree};

pub(super) const EXPORT_FORMAT: &str = "nkeep-session";
pub(super) const EXPORT_VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
pub(super) struct Export<'a> {
    format: Cow<'a, str>,
    version: u64,
    id: SessionId,
    name: Option<String>,
    created: i64,
    updated: i64,
    model: Option<String>,
    settings: SessionSettings,
    draft: Cow<'a, str>,
    scroll: Scroll,
    messages: Vec<ExportedMessage<'a>>,
}

#[derive(Serialize, Deserialize)]
struct ExportedMessage<'a> {
    id: MessageId,
    parent: Option<MessageId>,
    role: Role,
    text: Cow<'a, str>,
    created: i64,
    pinned: bool,
    /// Among its siblings.
    selected: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    reply: Option<Box<StoredReply>>,
}

/// Every branch, setting and token record, on one line.
pub fn to_json(session: &Session) -> String {
    let tree = &session.tree;
    let messages = tree.messages().map(|message| ExportedMessage {
        id: message.id,
        parent: message.parent,
        role: message.role,
        text: message.text.as_str().into(),
        created: message.created,
        pinned: message.pinned,
        selected: tree.selected_child(message.parent) == Some(message.id),
        reply: message.reply.as_ref().map(|reply| StoredReply::with_tokens(reply).into()),
    });
    let export = Export {
        format: EXPORT_FORMAT.into(),
        version: EXPORT_VERSION,
        id: session.id,
        name: session.name.clone(),
        created: session.created,
        updated: session.updated,
        model: session.model.clone(),
        settings: session.settings.clone(),
        draft: session.draft.as_str().into(),
        scroll: session.scroll,
        messages: messages.collect(),
    };
    serde_json::to_string(&export).expect("every key is a string") + "\n"
}

impl Export<'_> {
    /// The error says what is inconsistent.
    pub fn into_session(self) -> Result<Session, String> {
        let selected = self.messages.iter().filter(|message| message.selected);
        let selections: Vec<_> = selected.map(|message| message.id).collect();
        let messages = self.messages.into_iter().map(ExportedMessage::into_message);
        let mut tree = Tree::from_messages(messages.collect::<Result<_, _>>()?)
            .map_err(|error| error.to_string())?;
        tree.apply_selections(selections);
        let name = self.name.map(|name| one_line(&name).take(MAX_NAME_CHARS).collect::<String>());
        let mut session = Session {
            id: self.id,
            // A date in the future would make this the latest session until then.
            created: self.created.min(now()),
            updated: self.updated.min(now()),
            model: self.model,
            settings: self.settings,
            draft: self.draft.into_owned(),
            scroll: self.scroll,
            tree,
            ..Session::new(name.filter(|name| !name.is_empty()))
        };
        repair::header(&mut session);
        Ok(session)
    }
}

impl ExportedMessage<'_> {
    fn into_message(self) -> Result<Arc<Message>, String> {
        let Self { id, parent, role, text, created, pinned, reply, .. } = self;
        let (text, reply) = (text.into_owned(), reply.map(|reply| (*reply).into()));
        let mut message = Message { id, parent, role, text, created, pinned, reply };
        if repair::sound_records(&message) < message.tokens().len() {
            return Err(format!("the tokens of message {} do not fit its text", id.0));
        }
        repair::message(&mut message);
        Ok(message.into())
    }
}

/// The current branch, with reasoning as a quotation.
pub fn to_markdown(session: &Session) -> String {
    let mut page = format!("# {}\n", session.label());
    let mut section = |speaker: &str, reasoning: Option<&str>, text: &str| {
        page.extend(["\n## ".into(), one_line(speaker).collect::<String>(), "\n".into()]);
        if let Some(reasoning) = reasoning.filter(|reasoning| !reasoning.is_empty()) {
            page.push('\n');
            page.extend(reasoning.lines().flat_map(|line| ["> ", line, "\n"]));
        }
        if !text.trim().is_empty() {
            page.extend(["\n", text.trim_end(), "\n"]);
            page.extend(missing_fence(text).into_iter().flat_map(|fence| [fence, "\n"]));
        }
    };
    if let Some(system) = session.settings.system.as_ref().filter(|system| !system.is_empty()) {
        section("System", None, system);
    }
    for message in session.tree.branch() {
        let speaker = match (message.role, &message.reply) {
            (Role::System, _) => "System",
            (Role::User, _) => "You",
            (Role::Assistant, Some(reply)) if !reply.model.is_empty() => &reply.model,
            (Role::Assistant, _) => "Assistant",
        };
        let parts = message.split_reasoning();
        section(speaker, parts.reasoning, parts.answer);
    }
    page
}

/// The fence of a code block that `text` leaves open, and that would swallow the rest of the page.
fn missing_fence(text: &str) -> Option<&str> {
    let followed = format!("{text}\n\nnext");
    let mut events = Parser::new(&followed).into_offset_iter();
    let (_, block) = events.find(|(event, range)| {
        matches!(event, Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))))
            && range.end == followed.len()
    })?;
    let opening = text.get(block.start..)?.trim_start();
    let marker = opening.chars().next()?;
    opening.split(|c| c != marker).next()
}
