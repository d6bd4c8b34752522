//! A session as a JSON file that loses nothing.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use super::name::usable_name;
use super::reply::{StoredReply, is_default};
use super::session::now;
use super::spans::{self, StoredSpan};
use super::{ModelTitle, Scroll, Session, SessionId, SessionSettings, legacy, repair};
use crate::chat::{Content, Message, MessageId, Role, Span, Summary, Tree};
use crate::models::Resolved;

pub(super) const EXPORT_FORMAT: &str = "nkeep-session";
pub(super) const EXPORT_VERSION: u64 = 2;

#[derive(Serialize, Deserialize)]
pub(super) struct Export<'a> {
    format: Cow<'a, str>,
    version: u64,
    id: SessionId,
    name: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    title: Option<ModelTitle>,
    created: i64,
    updated: i64,
    model: Option<String>,
    settings: SessionSettings,
    #[serde(default, skip_serializing_if = "is_default")]
    note: String,
    #[serde(default, skip_serializing_if = "is_default")]
    fork: u32,
    draft: Cow<'a, str>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    draft_spans: Vec<StoredSpan>,
    scroll: Scroll,
    messages: Vec<ExportedMessage<'a>>,
    /// In base64, by digest.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    images: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
struct ExportedMessage<'a> {
    id: MessageId,
    parent: Option<MessageId>,
    role: Role,
    text: Cow<'a, str>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    spans: Vec<StoredSpan>,
    created: i64,
    pinned: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pinned_alone: bool,
    /// Among its siblings.
    selected: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    summary: Option<Summary>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reply: Option<Box<StoredReply>>,
}

/// Every branch, setting and token record, on one line.
pub fn to_json(session: &Session) -> String {
    let (tree, draft) = (&session.tree, session.header().unsent());
    let messages = tree.messages().map(|message| ExportedMessage {
        id: message.id,
        parent: message.parent,
        role: message.role,
        text: message.text.as_str().into(),
        spans: spans::to_stored(&message.spans),
        created: message.created,
        pinned: message.pinned,
        pinned_alone: message.pinned_alone,
        selected: tree.selected_child(message.parent) == Some(message.id),
        summary: message.summary.clone(),
        reply: message.reply.as_ref().map(|reply| StoredReply::with_tokens(reply).into()),
    });
    let mut images = BTreeMap::new();
    let all_spans = tree.messages().map(|message| &message.spans[..]).chain([draft.spans()]);
    for image in all_spans.flat_map(spans::images) {
        images
            .entry(image.digest().into())
            .or_insert_with(|| BASE64_STANDARD.encode(image.bytes()));
    }
    let export = Export {
        format: EXPORT_FORMAT.into(),
        version: EXPORT_VERSION,
        id: session.id,
        name: session.name.clone(),
        title: session.model_title().cloned(),
        created: session.created,
        updated: session.updated,
        model: session.model.clone(),
        settings: session.settings.clone(),
        note: session.note.clone(),
        fork: session.fork,
        draft: draft.text().into(),
        draft_spans: spans::to_stored(draft.spans()),
        scroll: session.scroll,
        messages: messages.collect(),
        images,
    };
    serde_json::to_string(&export).expect("every key is a string") + "\n"
}

impl Export<'_> {
    /// The error says what is inconsistent.
    pub fn into_session(self) -> Result<Session, String> {
        let mut images: HashMap<_, Arc<[u8]>> = HashMap::new();
        for (digest, text) in self.images {
            let bytes = BASE64_STANDARD.decode(text).map_err(|_| "an image is not base64")?;
            images.insert(digest, bytes.into());
        }
        let read_spans = |role, text: &str, stored| match self.version {
            ..=1 => Ok(legacy::spans_of(role, text)),
            _ => spans::from_stored(stored, |digest| {
                images.get(digest).cloned().ok_or("an image is missing")
            }),
        };
        let selected = self.messages.iter().filter(|message| message.selected);
        let selections: Vec<_> = selected.map(|message| message.id).collect();
        let messages = self.messages.into_iter().map(|mut message| {
            let stored = std::mem::take(&mut message.spans);
            let spans = read_spans(message.role, &message.text, stored)?;
            message.into_message(spans)
        });
        let mut tree = Tree::from_messages(messages.collect::<Result<_, String>>()?)
            .map_err(|error| error.to_string())?;
        tree.apply_selections(selections);
        let draft_spans = read_spans(Role::User, &self.draft, self.draft_spans)?;
        let mut session = Session {
            id: self.id,
            // A date in the future would make this the latest session until then.
            created: self.created.min(now()),
            updated: self.updated.min(now()),
            // A file cannot choose a server for the user.
            model: self.model.filter(|spec| Resolved::split_served(spec).is_none()),
            settings: self.settings,
            note: self.note,
            fork: self.fork,
            model_title: self.title,
            draft: content(self.draft, draft_spans)
                .ok_or("the draft's spans do not fit its text")?,
            scroll: self.scroll,
            tree,
            ..Session::new(self.name.as_deref().and_then(usable_name))
        };
        repair::header(&mut session);
        Ok(session)
    }
}

/// `None` unless every span fits.
fn content(text: Cow<str>, spans: Vec<Span>) -> Option<Content> {
    let count = spans.len();
    Some(Content::with_spans(text.into_owned(), spans)).filter(|all| all.spans().len() == count)
}

impl ExportedMessage<'_> {
    fn into_message(self, spans: Vec<Span>) -> Result<Arc<Message>, String> {
        let Self { id, parent, role, text, created, pinned, pinned_alone, summary, reply, .. } =
            self;
        let misfit = |what| format!("the {what} of message {} do not fit its text", id.0);
        let (text, spans) =
            content(text, spans).ok_or_else(|| misfit("spans"))?.into_text_and_spans();
        let reply = reply.map(|reply| (*reply).into());
        let mut message = Message {
            id,
            parent,
            role,
            text,
            spans,
            created,
            pinned,
            pinned_alone,
            summary,
            reply,
        };
        if repair::sound_records(&message) < message.tokens().len() {
            return Err(misfit("tokens"));
        }
        repair::message(&mut message);
        Ok(message.into())
    }
}
