//! What a session has beside its messages.

use serde::{Deserialize, Serialize};

use crate::chat::{Content, Keep, MessageId, Tree};
use crate::sampling::Overrides;

/// Only what the user changed; never devices, threads or a server.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SessionSettings {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub system: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preset: Option<String>,
    /// The last one taken, so that the next can undo it. It never chooses a server.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub profile: Option<String>,
    pub sampling: Overrides,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ctx_size: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keep: Option<Keep>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub raw: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thinking: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recall: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary: Option<bool>,
    /// Tools that were switched on or off; a later rule wins. Approval is never stored.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tools: Vec<(String, bool)>,
}

/// The title that a model gave a session. It is erased with any of its sources.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ModelTitle {
    pub text: String,
    /// The messages that the model had read.
    pub sources: Vec<MessageId>,
}

impl ModelTitle {
    pub(super) fn holds_in(&self, tree: &Tree) -> bool {
        self.sources.iter().all(|&id| tree.get(id).is_some())
    }
}

/// Where the transcript was left.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scroll {
    /// Following the end.
    #[default]
    End,
    /// The top row is this line of this message, which may have gone or be shorter by now.
    At { message: MessageId, line: usize },
}

/// Everything of a session but its messages.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Header {
    pub name: Option<String>,
    pub model: Option<String>,
    pub settings: SessionSettings,
    pub note: String,
    pub fork: u32,
    pub title: Option<ModelTitle>,
    pub draft: Content,
    pub queue: Vec<Content>,
    pub unsent_edit: Content,
    pub scroll: Scroll,
    pub leaf: Option<MessageId>,
}

impl Header {
    /// The draft as it is stored, so that all that was not sent comes back in it.
    pub fn unsent(&self) -> Content {
        Content::paragraphs(self.unsent_contents())
    }

    pub fn has_same_unsent(&self, other: &Self) -> bool {
        self.unsent_contents().eq(other.unsent_contents())
    }

    pub fn unsent_contents(&self) -> impl Iterator<Item = &Content> {
        let all = [&self.unsent_edit].into_iter().chain(&self.queue).chain([&self.draft]);
        all.filter(|content| !content.is_empty())
    }
}
