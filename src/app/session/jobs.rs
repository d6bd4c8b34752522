//! The jobs of one session, none of which writes a message.

use std::task::{Poll, ready};

use super::reader::Reader;
use super::setup::Setup;
use super::summariser::Summariser;
use super::title::Titler;
use super::turns::Wait;
use crate::app::services::Services;
use crate::chat::{Conversation, MessageId, Tree, Usage};
use crate::engine::{TurnEvent, TurnId};
use crate::store::Session;

#[derive(Default)]
pub(in crate::app) struct Jobs {
    pub summariser: Summariser,
    titler: Titler,
    reader: Option<Reader>,
    /// The last request that was read for, and what answers it. A retry need not read again.
    notes: Option<(MessageId, Conversation)>,
}

impl Jobs {
    pub fn is_idle(&self) -> bool {
        !self.summariser.is_running() && !self.titler.is_running()
    }

    pub fn owns(&self, turn: TurnId) -> bool {
        let is_part = self.reader.as_ref().is_some_and(|reader| reader.owns(turn));
        is_part || self.summariser.owns(turn) || self.titler.owns(turn)
    }

    /// Also for when messages are deleted, since a job may have read them.
    pub(super) fn cancel(&mut self, with: &mut Services) {
        self.summariser.cancel(with);
        self.titler.cancel(with);
        self.notes = None;
        self.stop_reading_unless(|_| false, with);
    }

    /// Starts the idle jobs that are due, while the KV cache still holds the reply's window.
    pub(super) fn after_reply(
        &mut self,
        session: &Session,
        setup: &Setup,
        usage: &Usage,
        with: &mut Services,
    ) {
        self.summariser.after_reply(session, setup, usage, with);
        self.titler.after_reply(session, setup, usage, with);
    }

    /// Returns what to tell the user. After an error, the reply that is due cannot be written.
    pub(super) fn on_event(
        &mut self,
        turn: TurnId,
        event: &TurnEvent,
        session: &mut Session,
        with: &mut Services,
    ) -> Result<Option<String>, String> {
        if self.summariser.owns(turn) {
            return Ok(self.summariser.on_event(event, &mut session.tree, with));
        } else if self.titler.owns(turn) {
            self.titler.on_event(event, session, with);
        } else if let Some(reader) = &mut self.reader {
            reader
                .on_event(event, with)
                .map_err(|why| format!("The document was not read: {why}"))?;
        }
        Ok(None)
    }

    /// Holds this reply back until its documents have been read.
    pub(super) fn begin_reading(&mut self, reply: Option<MessageId>, with: &mut Services) {
        self.stop_reading_unless(|_| false, with);
        self.reader = reply.map(Reader::new);
    }

    pub(super) fn stop_reading_unless(
        &mut self,
        is_due: impl Fn(MessageId) -> bool,
        with: &mut Services,
    ) {
        if let Some(reader) = self.reader.take_if(|reader| !is_due(reader.reply)) {
            reader.cancel(with);
        }
    }

    pub(super) fn reading(&self) -> Option<Wait> {
        self.reader.as_ref()?.progress().map(|(done, total)| Wait::Reading { done, total })
    }

    /// Goes on reading. It is ready once the reply that is due can start.
    pub(super) fn read(
        &mut self,
        session: &Session,
        setup: &Setup,
        window: usize,
        on_screen: bool,
        with: &mut Services,
    ) -> Poll<()> {
        let Some(reader) = &mut self.reader else { return Poll::Ready(()) };
        let request = |with: &Services| {
            let mut conversation = setup.branch_prompt(session, with).conversation;
            conversation.messages.pop();
            conversation
        };
        let notes = ready!(reader.advance(request, window, on_screen, with));
        self.notes = session.tree.get(reader.reply).and_then(|reply| reply.parent).zip(notes);
        if self.notes.is_none() {
            with.outbox.notice("There is no document to read in parts, so this is a plain reply");
        }
        self.reader = None;
        Poll::Ready(())
    }

    /// What this reply answers instead of the branch, if its request was read for.
    pub(super) fn notes_for(&self, reply: MessageId, tree: &Tree) -> Option<Box<Conversation>> {
        let reply = tree.get(reply)?;
        let (_, notes) =
            self.notes.as_ref().filter(|(request, _)| reply.parent == Some(*request))?;
        let mut conversation = notes.clone();
        conversation.messages.push(reply.clone());
        Some(conversation.into())
    }
}
