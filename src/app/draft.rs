//! The message being typed, and the work that the engine does ahead for it.

use std::sync::Arc;

use anyhow::{Result, ensure};

use super::{App, Update};
use crate::chat::{Conversation, Message, Role};
use crate::engine::{Command, Preparation, Prepared, Prompt};

/// The next exchange is expected to be as long as the mean of this many replies, plus a question.
const RECENT_REPLIES: usize = 3;
const QUESTION_TOKENS: usize = 100;
const BYTES_PER_TOKEN: usize = 4;

impl App {
    pub fn draft(&self) -> &str {
        &self.draft
    }

    pub fn set_draft(&mut self, text: &str) {
        if self.draft == text {
            return;
        }
        let was_command = is_command(&self.draft);
        text.clone_into(&mut self.draft);
        self.save_soon();
        if !(was_command && is_command(text)) {
            self.prepare();
        }
    }

    /// The text of an edit that is under way, or nothing. If the session is left, it joins the draft.
    pub fn set_unsent_edit(&mut self, text: &str) {
        if self.unsent_edit != text {
            text.clone_into(&mut self.unsent_edit);
            self.save_soon();
        }
    }

    /// Messages that wait for the reply to end, oldest first.
    pub fn queued(&self) -> &[String] {
        &self.queued
    }

    /// Moves the queued messages back into the draft.
    pub fn unqueue(&mut self) {
        while let Some(text) = self.queued.pop() {
            self.hand_back(&text);
        }
    }

    /// The current branch, with everything else that decides its prompt.
    pub fn conversation(&self) -> Conversation {
        self.prompt(self.session.tree.branch().to_vec()).conversation
    }

    /// Asks for the exact text of the window, which comes as [`Update::WindowText`]. Between
    /// replies it is the window that the draft would be sent in, as in [`Stats`](super::Stats).
    pub fn describe_window(&mut self) -> Result<()> {
        ensure!(self.model_info().is_some(), "the window can be shown once a model has loaded");
        let mut prompt = self.prompt(self.session.tree.branch().to_vec());
        if self.active_reply().is_none() {
            let fits = self.stats.draft_problem.is_none();
            prompt.conversation.push(Role::User, if fits { self.drafted_message() } else { "" });
        }
        self.command(Command::Describe(prompt));
        Ok(())
    }

    pub(super) fn hand_back(&mut self, text: &str) {
        self.draft = paragraphs([text, &self.draft]);
        self.updates.push(Update::DraftReturned);
        self.save_soon();
    }

    /// An edit and queued messages are stored with the draft, so that they come back in it.
    pub(super) fn copy_draft_to_session(&mut self) {
        if self.interactive {
            let is_worth_storing = !(self.session.tree.is_empty() && is_command(&self.draft));
            let draft = is_worth_storing.then_some(&self.draft);
            let unsent = std::iter::once(&self.unsent_edit).chain(&self.queued).chain(draft);
            self.session.draft = paragraphs(unsent.map(String::as_str)).into();
        }
    }

    pub(super) fn prepare(&self) {
        if !self.interactive || !self.turns.is_idle() || self.model_info().is_none() {
            return;
        }
        self.command(Command::Prepare(Preparation {
            prompt: self.prompt(self.session.tree.branch().to_vec()),
            draft: self.drafted_message().to_owned(),
            evaluate: self.config.type_ahead,
        }));
    }

    fn drafted_message(&self) -> &str {
        if is_command(&self.draft) { "" } else { &self.draft }
    }

    pub(super) fn on_prepared(&mut self, result: Result<Prepared, String>) {
        if !self.turns.is_idle() {
            return;
        }
        self.stats.draft_problem = result.as_ref().err().cloned();
        self.stats.draft_tokens = 0;
        if let Ok(Prepared { usage, draft_tokens }) = result {
            self.stats.usage = Some(usage);
            self.stats.draft_tokens = draft_tokens;
        }
    }

    pub(super) fn prompt(&self, messages: Vec<Arc<Message>>) -> Prompt {
        Prompt {
            reserve: if self.interactive { expected_exchange(&messages) } else { 0 },
            cache: self.saver.cache_key(self.session.id),
            conversation: Conversation {
                system: self.effective.system.clone(),
                messages,
                raw: self.effective.raw,
                keep: self.effective.keep,
                // A grammar covers the whole reply, so the engine leaves no place to think.
                thinking: self
                    .reply_options
                    .constraint
                    .as_ref()
                    .map_or(self.effective.thinking, |_| Some(false)),
                template_kwargs: self.reply_options.template_kwargs.clone(),
                date: self.session.created,
            },
        }
    }
}

/// The name after the slash of a command, and the rest with its leading space. A path or a
/// comment, such as `/usr/bin` or `// note`, is not a command.
pub fn split_slash(draft: &str) -> Option<(&str, &str)> {
    let line = draft.strip_prefix('/')?;
    let (name, rest) = line.split_at(line.find(char::is_whitespace).unwrap_or(line.len()));
    name.chars().all(|c| c.is_ascii_alphabetic() || c == '-').then_some((name, rest))
}

fn is_command(draft: &str) -> bool {
    split_slash(draft).is_some()
}

fn paragraphs<'a>(texts: impl IntoIterator<Item = &'a str>) -> String {
    texts.into_iter().filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n\n")
}

/// In tokens. Sending a message does not change it, so the work ahead and the turn agree.
fn expected_exchange(branch: &[Arc<Message>]) -> usize {
    let replies = branch.iter().rev().filter(|m| m.role == Role::Assistant && !m.text.is_empty());
    let lengths = replies.take(RECENT_REPLIES).map(|reply| match reply.tokens().len() {
        0 => reply.text.len() / BYTES_PER_TOKEN,
        tokens => tokens,
    });
    let (count, sum) = lengths.fold((0, 0), |(count, sum), length| (count + 1, sum + length));
    QUESTION_TOKENS + sum / count.max(1)
}
