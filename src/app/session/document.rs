//! What the user has written in a session, sent or not, and how much of it is saved.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::command::is_command;
use super::pairing::{INTERRUPTED, carry_over, missing_results};
use crate::app::persistence::Persistence;
use crate::chat::{Content, Message, MessageId, Removed, Role, Splice, Tree};
use crate::store::{Scroll, Session, SessionSettings, StoreError, Synced};

const GONE: &str = "that message is no longer in the session";

/// What it takes to undo a deletion.
enum Deleted {
    Branch(Removed),
    Message(Splice),
}

impl Deleted {
    fn top_and_count(&self) -> (MessageId, usize) {
        match self {
            Self::Branch(branch) => (branch.top().id, branch.count()),
            Self::Message(splice) => (splice.top().id, splice.count()),
        }
    }
}

pub(in crate::app) struct Document {
    /// The tree, the draft, the queue and the stored settings.
    session: Session,
    /// A command typed into a session with no messages, which is no reason to store it.
    command: Option<Content>,
    /// Oldest first.
    deleted: Vec<Deleted>,
    /// New pins that the engine has yet to be asked about.
    unchecked_pins: Vec<MessageId>,
    /// The count of erasures at the last save.
    saved_erasures: u64,
}

impl Document {
    pub(super) fn new(session: Session) -> Self {
        let (command, deleted, unchecked_pins) = Default::default();
        Self { saved_erasures: session.erasures(), session, command, deleted, unchecked_pins }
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
        self.tree().get(id).cloned().context(GONE)
    }

    /// Those that can be brought back included.
    pub fn message_count(&self) -> usize {
        self.tree().len()
            + self.deleted.iter().map(|deleted| deleted.top_and_count().1).sum::<usize>()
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

    /// Gives a result to each call that ends the branch at `end` without one, and returns the
    /// message that the conversation goes on from.
    pub(super) fn close_calls(&mut self, end: Option<MessageId>, why: &str) -> Option<MessageId> {
        let missing = missing_results(self.tree().ancestry(end?), why);
        missing.map(|results| self.tree_mut().add(Message::new(end, Role::Tool, results))).or(end)
    }

    pub(super) fn add_empty_reply(&mut self, parent: Option<MessageId>) -> MessageId {
        let parent = self.close_calls(parent, INTERRUPTED);
        self.tree_mut().add(Message::new(parent, Role::Assistant, ""))
    }

    /// Adds them to the end of the branch, and returns the first.
    pub(super) fn append(&mut self, messages: Vec<Message>) -> Option<MessageId> {
        let mut first = None;
        for message in messages {
            let parent = match (message.role, self.tree().leaf()) {
                (Role::Tool, leaf) => leaf,
                (_, leaf) => self.close_calls(leaf, INTERRUPTED),
            };
            first.get_or_insert(self.tree_mut().add(Message { parent, ..message }));
        }
        first
    }

    pub fn set_note(&mut self, note: &str) {
        note.clone_into(&mut self.session.note);
    }

    pub fn set_pinned(&mut self, id: MessageId, pinned: bool) {
        if self.tree().get(id).is_some_and(|message| message.is_pinned() != pinned) {
            self.tree_mut().update(id, |m| (m.pinned, m.pinned_alone) = (false, pinned));
            self.unchecked_pins.retain(|&unchecked| unchecked != id);
            self.unchecked_pins.extend(pinned.then_some(id));
        }
    }

    /// A reply that `is_growing` has no length to check yet.
    pub(super) fn take_unchecked_pins(
        &mut self,
        is_growing: impl Fn(MessageId) -> bool,
    ) -> Vec<MessageId> {
        self.unchecked_pins.extract_if(.., |id| !is_growing(*id)).collect()
    }

    /// Says how many messages went.
    pub fn delete_branch(&mut self, id: MessageId) -> usize {
        let mut top = id;
        // Results go with their calls, unless other results are left to answer them.
        if let Some(results) = self.tree().get(id).filter(|message| message.role == Role::Tool)
            && self.tree().siblings(id).len() == 1
        {
            top = results.parent.unwrap_or(id);
        }
        let removed = self.tree_mut().remove(top);
        let count = removed.as_ref().map_or(1, Removed::count);
        self.deleted.extend(removed.map(Deleted::Branch));
        count
    }

    /// Says how many messages went.
    pub fn take_out(&mut self, id: MessageId) -> Result<usize> {
        let splice = Splice::take_out(self.tree_mut(), id).context(GONE)?;
        let count = splice.count();
        self.deleted.push(Deleted::Message(splice));
        Ok(count)
    }

    pub fn correct(&mut self, id: MessageId, text: Content) -> Result<MessageId> {
        let text = carry_over(&*self.message(id)?, text)?;
        let splice = Splice::correct(self.tree_mut(), id, text).context(GONE)?;
        let new = splice.inserted().unwrap_or(id);
        self.deleted.push(Deleted::Message(splice));
        if self.message(new)?.pinned_alone {
            self.unchecked_pins.push(new);
        }
        Ok(new)
    }

    /// The message that [`Self::undo`] would bring back.
    pub fn next_undo(&self) -> Option<MessageId> {
        self.deleted.last().map(|deleted| deleted.top_and_count().0)
    }

    pub fn undo(&mut self) -> Result<()> {
        let restored = self.deleted.pop().is_some_and(|deleted| match deleted {
            Deleted::Branch(branch) => self.session.tree.restore(branch),
            Deleted::Message(splice) => splice.undo(&mut self.session.tree),
        });
        ensure!(restored, "the message that it followed is gone");
        Ok(())
    }

    pub fn draft(&self) -> &Content {
        self.command.as_ref().unwrap_or(&self.session.draft)
    }

    /// Nothing if the draft is a command.
    pub fn drafted_message(&self) -> Content {
        Some(self.draft()).filter(|draft| !is_command(draft.text())).cloned().unwrap_or_default()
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
