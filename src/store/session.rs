//! A session in memory: what the user sees and changes.

use serde::Serialize;

use super::SessionId;
use super::baseline::Baseline;
use super::header::{Header, ModelTitle, Scroll, SessionSettings};
use crate::chat::{Content, MessageId, Part, Role, Tree};

const TITLE_CHARS: usize = 60;

/// Change the fields freely: a save finds what differs from the stored copy.
#[derive(Clone, Debug)]
pub struct Session {
    /// A save can change it, when another process has just created a session of the same name.
    pub id: SessionId,
    pub name: Option<String>,
    /// Unix milliseconds.
    pub created: i64,
    /// Unix milliseconds; a save keeps it current.
    pub updated: i64,
    /// A model spec. It may come from an import, so it is never a reason to download.
    pub model: Option<String>,
    pub settings: SessionSettings,
    /// The author's note, which stays near the end of the window.
    pub note: String,
    pub draft: Content,
    /// Messages that wait for a reply to end, oldest first. They are stored in front of the draft.
    pub queue: Vec<Content>,
    /// An edit that is under way. It is stored in front of the queue.
    pub unsent_edit: Content,
    pub scroll: Scroll,
    pub tree: Tree,
    /// The number in a title such as "Fork 2: …"; 0 if the session is not a fork.
    pub(super) fork: u32,
    /// It stays in memory after its sources are deleted, so that an undo brings it back.
    pub(super) model_title: Option<ModelTitle>,
    pub(super) baseline: Baseline,
}

impl Session {
    /// An empty session. It is not stored until it has a name, a message or a draft.
    pub fn new(name: Option<String>) -> Self {
        let now = now();
        Self {
            id: SessionId::random(),
            name,
            created: now,
            updated: now,
            model: None,
            settings: SessionSettings::default(),
            note: String::new(),
            draft: Content::default(),
            queue: Vec::new(),
            unsent_edit: Content::default(),
            fork: 0,
            model_title: None,
            scroll: Scroll::End,
            tree: Tree::default(),
            baseline: Baseline::default(),
        }
    }

    /// A new session with the same model and settings, and the messages down to this one.
    pub fn fork(&self, message: MessageId) -> Self {
        Self {
            model: self.model.clone(),
            settings: self.settings.clone(),
            note: self.note.clone(),
            tree: self.tree.fork(message),
            fork: self.fork.saturating_add(1),
            ..Self::new(None)
        }
    }

    /// The model's title, or the start of the first message, or else of the draft, on one line.
    pub fn title(&self) -> String {
        self.title_with(self.model_title(), self.fork)
    }

    /// None once a message that it came from is deleted.
    pub fn model_title(&self) -> Option<&ModelTitle> {
        self.model_title.as_ref().filter(|title| title.holds_in(&self.tree))
    }

    pub fn set_model_title(&mut self, title: ModelTitle) {
        self.model_title = Some(title);
    }

    pub(super) fn header(&self) -> Header {
        Header {
            name: self.name.clone(),
            model: self.model.clone(),
            settings: self.settings.clone(),
            note: self.note.clone(),
            fork: self.fork,
            title: self.model_title().cloned(),
            draft: self.draft.clone(),
            queue: self.queue.clone(),
            unsent_edit: self.unsent_edit.clone(),
            scroll: self.scroll,
            leaf: self.tree.leaf(),
        }
    }

    pub(super) fn title_with(&self, from_model: Option<&ModelTitle>, fork: u32) -> String {
        let first = self.tree.branch().iter().find(|message| message.role != Role::System);
        let words = match (from_model, first) {
            (Some(title), _) => &title.text,
            (None, Some(message)) => headline(message.parts()),
            (None, None) => headline(self.unsent().flat_map(|content| content.parts())),
        };
        let mut chars = one_line(words);
        let mut title: String = chars.by_ref().take(TITLE_CHARS).collect();
        if chars.next().is_some() {
            let whole_words = title.rfind(' ').filter(|&space| space > title.len() / 2);
            title.truncate(whole_words.unwrap_or(title.len()));
            title.push('…');
        }
        match fork {
            0 => title,
            1 => format!("Fork: {title}"),
            _ => format!("Fork {fork}: {title}"),
        }
    }

    fn unsent(&self) -> impl Iterator<Item = &Content> {
        [&self.unsent_edit].into_iter().chain(&self.queue).chain([&self.draft])
    }

    /// What to call the session: its name, or else its title.
    pub fn label(&self) -> String {
        label(self.name.as_deref(), &self.title()).to_owned()
    }

    /// There is nothing in it worth storing.
    pub fn is_blank(&self) -> bool {
        self.name.is_none() && self.tree.is_empty() && self.unsent().all(Content::is_empty)
    }
}

/// A session in a list.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct SessionSummary {
    pub id: SessionId,
    pub name: Option<String>,
    pub title: String,
    pub created: i64,
    pub updated: i64,
    pub model: Option<String>,
    /// On all branches.
    pub messages: usize,
}

impl SessionSummary {
    /// What to call the session: its name, or else its title.
    pub fn label(&self) -> &str {
        label(self.name.as_deref(), &self.title)
    }
}

/// The first words, or else the name of the first attachment.
fn headline<'a>(parts: impl Iterator<Item = Part<'a>>) -> &'a str {
    let mut name = None;
    for part in parts {
        match part {
            Part::Text(text) if !text.trim_start().is_empty() => return text,
            Part::File(file) => name = name.or(Some(file.name)),
            Part::Image(image) => name = name.or(Some(&image.name)),
            _ => {}
        }
    }
    name.unwrap_or_default()
}

pub(super) fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

fn label<'a>(name: Option<&'a str>, title: &'a str) -> &'a str {
    name.unwrap_or(if title.is_empty() { "New session" } else { title })
}

/// `text` trimmed, with each run of white space and control characters as one space.
pub(super) fn one_line(text: &str) -> impl Iterator<Item = char> {
    let is_gap = |c: char| c.is_whitespace() || c.is_control();
    let mut after_gap = false;
    text.trim_matches(is_gap).chars().filter_map(move |c| {
        let repeated = std::mem::replace(&mut after_gap, is_gap(c)) && after_gap;
        (!repeated).then_some(if after_gap { ' ' } else { c })
    })
}
