//! Changes what the model sees of the session on screen: notes, summaries, pins and deletions.

use anyhow::{Context, Result, ensure};

use super::session::{OpenSession, sending};
use super::state::AppState;
use crate::chat::{Content, Message, MessageId, Role};
use crate::store::SessionId;

/// From [`App::context`](super::App::context), for one action.
pub struct ContextControl<'a>(pub(super) &'a mut AppState);

impl ContextControl<'_> {
    /// The author's note. A blank one clears it.
    pub fn set_note(self, text: &str) {
        self.0.act(|open, with| {
            open.document_mut().set_note(text.trim());
            open.save(with);
        });
    }

    /// Replaces the summary. A blank one clears it.
    pub fn set_summary(self, text: &str) -> Result<()> {
        self.0.act(|open, with| open.set_summary(text, with))
    }

    /// Has the model write a summary now. A notice tells how that ended.
    pub fn compact(self) -> Result<()> {
        self.0.act(OpenSession::compact)
    }

    /// Pins that message alone, or takes off either kind of pin. A pin that cannot fit is taken
    /// back, with an error, as soon as the engine has measured it.
    pub fn set_pinned(self, id: MessageId, pinned: bool) {
        self.0.act(|open, with| {
            open.document_mut().set_pinned(id, pinned);
            open.save(with);
        });
    }

    pub(super) fn refuse_pin(self, session: SessionId, id: MessageId, reason: &str) {
        self.0.act_on_all(|sessions, with| {
            let Some(open) = sessions.get_mut(session) else { return };
            open.document_mut().set_pinned(id, false);
            open.save(with);
            with.outbox.error(open.attributed(&format!("That message was not pinned: {reason}")));
        });
    }

    /// Replaces the message, keeps the turns after it, and returns its new id.
    pub fn correct(self, id: MessageId, text: impl Into<Content>) -> Result<MessageId> {
        let text = text.into();
        ensure!(!text.is_blank(), "a message cannot be empty; take it out instead");
        self.erase(id, |open| open.document_mut().correct(id, text))
    }

    /// Deletes the message alone, or a call with its results, and says how many messages that was.
    pub fn take_out(self, id: MessageId) -> Result<usize> {
        self.erase(id, |open| open.document_mut().take_out(id))
    }

    /// Deletes the message and everything after it, and says how many messages that was.
    pub fn delete_branch(self, id: MessageId) -> Result<usize> {
        self.erase(id, |open| Ok(open.document_mut().delete_branch(id)))
    }

    fn erase<T>(
        self,
        id: MessageId,
        change: impl FnOnce(&mut OpenSession) -> Result<T>,
    ) -> Result<T> {
        self.0.act(|open, with| {
            open.document().message(id)?;
            let edited = edited_summaries(open);
            let outcome = open.change_tree(change, with)?;
            if edited_summaries(open) < edited {
                with.outbox
                    .notice("The summary that you edited covered that message, so it went too");
            }
            Ok(outcome)
        })
    }

    /// Undoes the last deletion or correction of this run, and returns the message that is back.
    pub fn undo(self) -> Result<MessageId> {
        self.0.act(|open, with| {
            let top = open.document().next_undo().context("there is no deletion to undo")?;
            open.change_tree(|open| open.document_mut().undo(), with).map(|()| top)
        })
    }

    /// Asks for the window in which these messages would be answered, and adds nothing. It comes
    /// as [`Update::WindowText`](super::Update::WindowText).
    pub fn preview(self, messages: Vec<Message>) -> Result<()> {
        let open = self.0.current();
        let is_ready = open.setup().is_ready(open.session(), &self.0.services.models);
        ensure!(is_ready, "the window can be shown once this session's model has loaded");
        let prompt = open.setup().next_prompt(open.session(), messages, &self.0.services);
        self.0.services.outbox.describe(prompt, None);
        Ok(())
    }

    /// The same for the draft, or for the reply that is being written.
    pub fn preview_draft(self) -> Result<()> {
        let open = self.0.current();
        let fits = open.replies().stats().draft_problem.is_none();
        let draft = if fits { open.document().drafted_message() } else { Content::default() };
        let draft = open.active_reply().is_none().then(|| Message::new(None, Role::User, draft));
        self.preview(Vec::from_iter(draft))
    }

    /// Adds these messages, and answers the last after reading all of its documents in parts, or
    /// else all of the latest on the branch.
    pub fn read_whole(self, messages: Vec<Message>) -> Result<()> {
        let request = messages.last().filter(|last| last.role == Role::User && !last.is_empty());
        ensure!(request.is_some(), "say what to do with the document, such as: summarise it");
        self.0.ask(|open, with| {
            sending::read_whole(open, messages, with);
            Ok(())
        })
    }
}

fn edited_summaries(open: &OpenSession) -> usize {
    let summaries = open.session().tree.messages().filter_map(|message| message.summary.as_ref());
    summaries.filter(|summary| summary.edited).count()
}
