//! What the model is asked to answer, and how much of it the window holds.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Content, Message, Recall, Recalled, Role, ToolChoice, ToolSpec};

/// One branch, with everything else that decides its prompt.
#[derive(Clone, Debug, Default)]
pub struct Conversation {
    pub system: Option<String>,
    /// Root first. A final assistant message is the reply being written or continued.
    pub messages: Vec<Arc<Message>>,
    /// No template: the messages are one text, which the model continues.
    pub raw: bool,
    /// In raw mode, a marker that the text spells is a control token. The text is then the template.
    pub parse_special: bool,
    pub keep: Keep,
    /// Whether the model should reason; `None` leaves that to the template.
    pub thinking: Option<bool>,
    /// More variables for the template, such as `reasoning_effort`.
    pub template_kwargs: serde_json::Map<String, serde_json::Value>,
    /// The date that the template sees, in Unix milliseconds. A fixed one keeps the prefix stable.
    pub date: i64,
    /// `None` is the plain n_keep window, with neither summary nor recalled passages.
    pub recall: Option<Recall>,
    /// The author's note, which stays near the end of the window.
    pub note: Option<String>,
    pub tools: Arc<[ToolSpec]>,
    pub tool_choice: ToolChoice,
    /// A reply may make only one call.
    pub single_call: bool,
    /// Never swap: a prompt past the window is refused, and a reply that fills it ends.
    pub uncut: bool,
    /// The last question is nkeep's own. It recalls nothing and leaves the note where it was, so
    /// that it only adds to the cached window.
    pub is_aside: bool,
}

impl Conversation {
    /// Whether the window makes up for what it drops: with passages, a summary and the premise.
    pub(super) fn recalls(&self) -> bool {
        self.recall.is_some() && !self.uncut
    }

    /// `thinking`, or else `enable_thinking` among the template's keyword arguments.
    pub fn wants_thinking(&self) -> Option<bool> {
        self.thinking.or_else(|| self.template_kwargs.get("enable_thinking")?.as_bool())
    }

    /// The reply being written or continued.
    pub fn open_reply(&self) -> Option<&Message> {
        self.messages.last().map(Arc::as_ref).filter(|last| last.role == Role::Assistant)
    }

    /// Readies the open reply for `tokenizer`, starting an empty one if there is none.
    pub fn begin_reply(&mut self, tokenizer: u64) -> &mut Message {
        if self.open_reply().is_none() {
            self.push(Role::Assistant, "");
        }
        let reply = self.reply_mut();
        reply.begin_reply(tokenizer);
        reply
    }

    /// The last message, which `begin_reply` has made the open reply.
    pub fn reply_mut(&mut self) -> &mut Message {
        let last = self.messages.len() - 1;
        Arc::make_mut(&mut self.messages[last])
    }

    pub fn push(&mut self, role: Role, content: impl Into<Content>) {
        let parent = self.messages.last().map(|message| message.id);
        self.messages.push(Arc::new(Message::new(parent, role, content)));
    }
}

/// How much of the start survives every swap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Keep {
    /// The system prompt, what is pinned and, with recall, the opening message; in raw mode the
    /// prompt. Those two take up to a quarter of the window.
    #[default]
    Auto,
    /// `--keep -1`.
    FirstPrompt,
    /// In a chat this rounds up to whole turns.
    Tokens(usize),
}

/// How the window is filled.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub size: usize,
    /// `n_keep`: the tokens that survive every swap.
    pub kept: usize,
    /// Kept and live tokens together.
    pub used: usize,
    /// Depths of the messages that the model no longer sees, in order.
    pub hidden: Arc<[usize]>,
    /// The depth of a message that lost its start, and how many bytes of it.
    pub clipped: Option<(usize, usize)>,
    /// Depths of the messages in the window whose documents the model sees only as excerpts.
    pub excerpted: Arc<[usize]>,
    /// The depth of the message whose summary is in the window, and how many bytes of it.
    pub summary: Option<(usize, usize)>,
    /// The passages in the window, each with the depth of the reply that recalled it.
    pub recalled: Arc<[(usize, Recalled)]>,
}
