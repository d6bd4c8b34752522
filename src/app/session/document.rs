//! What the user has written in a session, sent or not, and how much of it is saved.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::command::is_command;
use crate::app::persistence::Persistence;
use crate::chat::{Content, Message, MessageId, Removed, Role, Tree};
use crate::store::{Scroll, Session, SessionSettings, StoreError, Synced};

pub(in crate::app) struct Document {
    /// The tree, the draft, the queue and the stored settings.
    session: Session,
    /// A command typed into a session with no messages, which is no reason to store it.
    command: Option<Content>,
    /// The branches that can be brought back, oldest first.
    deleted: Vec<Removed>,
    /// The count of erasures at the last save.
    saved_erasures: u64,
}

impl Document {
    pub(super) fn new(session: Session) -> Self {
        Self { saved_erasures: session.erasures(), session, command: None, deleted: Vec::new() }
    }

    pub fn session(&self) -> &Session {
        &self.session
    }

    pub(super) fn session_mut(&mut self) -> &mut Session {
        &mut self.session
    }

    pub(super) fn tree(&self) -> &Tree {
        &self.session.tree
    }

    pub(super) fn tree_mut(&mut self) -> &mut Tree {
        &mut self.session.tree
    }

    pub fn message(&self, id: MessageId) -> Result<Arc<Message>> {
        self.tree().get(id).cloned().context("that message is no longer in the session")
    }

    /// Those that can be brought back included.
    pub fn message_count(&self) -> usize {
        self.tree().len() + self.deleted.iter().map(Removed::count).sum::<usize>()
    }

    /// A session that has lost its last message leaves the store, but must stay within reach.
    pub fn is_listed(&self) -> bool {
        !self.session.is_blank() || !self.deleted.is_empty()
    }

    /// The store could give all of it back as it is.
    pub(super) fn is_all_stored(&self, persistence: &Persistence) -> bool {
        let is_saved = !self.session.is_dirty() && !persistence.is_saving(self.session.id);
        is_saved && !self.has_queue() && self.deleted.is_empty()
    }

    pub(super) fn add_empty_reply(&mut self, parent: Option<MessageId>) -> MessageId {
        self.tree_mut().add(Message::new(parent, Role::Assistant, ""))
    }

    /// Adds them to the end of the branch, and returns the first.
    pub(super) fn append(&mut self, messages: Vec<Message>) -> Option<MessageId> {
        let (tree, mut first) = (self.tree_mut(), None);
        for message in messages {
            first.get_or_insert(tree.add(Message { parent: tree.leaf(), ..message }));
        }
        first
    }

    /// Says how many messages went.
    pub(super) fn delete_branch(&mut self, id: MessageId) -> usize {
        let removed = self.tree_mut().remove(id);
        let count = removed.as_ref().map_or(1, Removed::count);
        self.deleted.extend(removed);
        count
    }

    pub(super) fn check_undo(&self) -> Result<MessageId> {
        Ok(self.deleted.last().context("there is no deleted branch to bring back")?.top().id)
    }

    pub(super) fn undo_delete(&mut self) -> Result<()> {
        let restored = self.deleted.pop().is_some_and(|removed| self.session.tree.restore(removed));
        ensure!(restored, "the message that it followed is gone");
        Ok(())
    }

    pub fn draft(&self) -> &Content {
        self.command.as_ref().unwrap_or(&self.session.draft)
    }

    /// Nothing if the draft is a command.
    pub(super) fn drafted_message(&self) -> &str {
        Some(self.draft().text()).filter(|text| !is_command(text)).unwrap_or_default()
    }

    pub(super) fn set_draft(&mut self, draft: Content) {
        let is_stored = !(self.tree().is_empty() && is_command(draft.text()));
        (self.session.draft, self.command) =
            if is_stored { (draft, None) } else { (Content::default(), Some(draft)) };
    }

    pub(super) fn restore_to_draft(&mut self, texts: impl IntoIterator<Item = Content>) {
        let draft = Content::paragraphs(texts.into_iter().chain([self.draft().clone()]));
        (self.session.draft, self.command) = (draft, None);
    }

    pub fn set_unsent_edit(&mut self, edit: Content, persistence: &mut Persistence) {
        if self.session.unsent_edit != edit {
            self.session.unsent_edit = edit;
            persistence.save_soon();
        }
    }

    pub fn set_scroll(&mut self, scroll: Scroll, persistence: &mut Persistence) {
        if std::mem::replace(&mut self.session.scroll, scroll) != scroll {
            persistence.save_soon();
        }
    }

    /// For when the composer goes to another session. True if an edit has joined the draft.
    pub(super) fn close_composer(&mut self) -> bool {
        self.command = None;
        let edit = std::mem::take(&mut self.session.unsent_edit);
        let was_editing = !edit.is_empty();
        if was_editing {
            self.restore_to_draft([edit]);
        }
        was_editing
    }

    pub(super) fn has_queue(&self) -> bool {
        !self.session.queue.is_empty()
    }

    pub(super) fn enqueue(&mut self, message: Content) {
        self.session.queue.push(message);
    }

    pub(super) fn dequeue(&mut self) -> Option<Content> {
        self.has_queue().then(|| self.session.queue.remove(0))
    }

    pub(super) fn take_queue(&mut self) -> Vec<Content> {
        std::mem::take(&mut self.session.queue)
    }

    /// `None` if the save failed, or ends later.
    pub(super) fn save(&mut self, persistence: &mut Persistence) -> Option<Synced> {
        let deletes = self.has_unsaved_deletions();
        let synced = persistence.save(&mut self.session, deletes)?;
        Some(self.note_saved(self.session.erasures(), synced))
    }

    /// `copy` is what was saved on another thread.
    pub(super) fn finish_save(
        &mut self,
        copy: Session,
        result: Result<Synced, StoreError>,
        persistence: &mut Persistence,
    ) -> Option<Synced> {
        // What was deleted during that save is still to be saved.
        let (id, erasures) = (self.session.id, copy.erasures());
        self.session.finish_save(copy, &result);
        Some(self.note_saved(erasures, persistence.note_save(id, result)?))
    }

    /// Takes in what other processes have added or deleted. Our own deletions are left to
    /// [`Self::save`], which also removes the snapshot.
    pub(super) fn refresh(&mut self, persistence: &mut Persistence) -> Option<Synced> {
        if self.has_unsaved_deletions() {
            return None;
        }
        let synced = persistence.refresh(&mut self.session)?;
        Some(self.note_saved(self.session.erasures(), synced))
    }

    fn has_unsaved_deletions(&self) -> bool {
        self.session.erasures() != self.saved_erasures
    }

    fn note_saved(&mut self, erasures: u64, synced: Synced) -> Synced {
        self.saved_erasures = erasures;
        if synced.dropped {
            self.deleted.clear();
        }
        synced
    }

    /// After another process has deleted the session: a new one with only what was written since.
    pub(super) fn salvage(&self) -> Self {
        let mut session = self.session.salvage();
        session.model.clone_from(&self.session.model);
        session.settings = SessionSettings { system: None, ..self.session.settings.clone() };
        let draft = self.command.clone().unwrap_or_else(|| session.draft.clone());
        let mut salvaged = Self::new(session);
        salvaged.set_draft(draft);
        salvaged
    }
}
