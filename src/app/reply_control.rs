//! Asks for replies in the session on screen, steers them, and chooses among them.

use anyhow::{Result, ensure};

use super::session::{OpenSession, Pick, sending, siblings};
use super::state::AppState;
use crate::chat::{Content, Message, MessageId, Part, Role};
use crate::engine::{ModelInfo, Steer};

/// From [`App::replies`](super::App::replies), for one action.
pub struct ReplyControl<'a>(pub(super) &'a mut AppState);

impl ReplyControl<'_> {
    /// Sends a message, or queues it during a reply, and clears the draft. An error changes nothing.
    pub fn send(self, message: impl Into<Content>) -> Result<()> {
        let message = message.into();
        ensure!(!message.is_blank(), "type a message first");
        self.0.model_info().map_or(Ok(()), |model| check_sees(model, &message))?;
        self.0.ask(|open, with| {
            sending::send(open, message, with.interactive, with);
            Ok(())
        })
    }

    /// Adds these to the branch and answers the last, or continues it if it is the model's.
    pub fn send_messages(self, messages: Vec<Message>) -> Result<()> {
        ensure!(!messages.is_empty(), "there is no message to answer");
        self.0.ask(|open, with| {
            sending::send_messages(open, messages, with);
            Ok(())
        })
    }

    /// Goes on with the last reply, or answers the last message if it has none.
    pub fn continue_reply(self) -> Result<()> {
        self.0.ask(sending::continue_reply)
    }

    /// Writes a sibling of this reply, or a new reply to this message, with a new seed.
    pub fn regenerate(self, id: MessageId) -> Result<()> {
        self.0.ask(|open, with| siblings::regenerate(open, id, with))
    }

    /// Adds a sibling that reads `text`. A user's message is answered again; the model's is
    /// continued from the edit if `go_on`.
    pub fn edit(self, id: MessageId, text: impl Into<Content>, go_on: bool) -> Result<()> {
        let text = text.into();
        ensure!(!text.is_blank(), "a message cannot be empty; delete it instead");
        let answer = go_on || self.0.current().document().message(id)?.role != Role::Assistant;
        let edit = |open: &mut _, with: &mut _| siblings::edit(open, id, text, answer, with);
        if answer { self.0.ask(edit) } else { self.0.act(edit) }
    }

    /// Starts a sibling that follows the reply up to its token `index`, and goes on from `pick`.
    pub fn branch_at_token(self, id: MessageId, index: usize, pick: Pick) -> Result<()> {
        self.0.ask(|open, with| siblings::branch_at_token(open, id, index, &pick, with))
    }

    /// Answers the last message under each named preset, profile or model, as siblings. One number
    /// instead of names compares that many seeds.
    pub fn compare(self, words: &[impl AsRef<str>]) -> Result<()> {
        let words: Vec<_> = words.iter().map(AsRef::as_ref).collect();
        self.0.ask(|open, with| siblings::compare(open, &words, with))
    }

    /// Asks again for the compared replies that a stop left without a word, if there are any.
    pub fn resume_comparison(self) {
        if self.0.model_info().is_some() {
            self.0.act(|open, _| open.resume_comparison());
        }
    }

    /// Ends the comparison on its reply `index`, and returns that reply's label. The reply goes on
    /// if it is still being written; the others stop, and stay as its siblings.
    pub fn keep_compared(self, index: usize) -> Result<String> {
        self.0.act(|open, with| open.keep_compared(index, with))
    }

    /// Stops the reply, or the whole comparison, and moves the queue back into the draft. It also
    /// ends tool calls, `/compact`, and the encoding of an image in the draft.
    pub fn stop(self) {
        self.0.act(OpenSession::interrupt);
    }

    /// Between replies, holds the next one before its first token.
    pub fn pause(self) {
        self.steer(Steer::Pause);
    }

    /// Writes one token, pausing first if need be.
    pub fn step(self) {
        self.steer(Steer::Step);
    }

    pub fn resume(self) {
        self.steer(Steer::Resume);
    }

    /// Cuts the reasoning short.
    pub fn answer_now(self) {
        self.steer(Steer::AnswerNow);
    }

    /// Moves to the sibling `step` places away and returns it; `None` past either end.
    pub fn step_sibling(self, id: MessageId, step: isize) -> Option<MessageId> {
        let sibling = self.0.current().session().tree.sibling(id, step)?;
        self.select(sibling);
        Some(sibling)
    }

    /// Makes the branch run through this message. Leaving a reply that is being written stops it.
    pub fn select(self, id: MessageId) {
        self.0.act(|open, with| open.select(id, with));
    }

    fn steer(self, steer: Steer) {
        self.0.sessions.current_mut().replies_mut().steer(steer, &mut self.0.services.outbox);
    }
}

fn check_sees(model: &ModelInfo, message: &Content) -> Result<()> {
    let is_readable = model.sees || !message.parts().any(|part| matches!(part, Part::Image(_)));
    ensure!(
        is_readable,
        "{} cannot see images; take the image out, or change the model",
        model.name
    );
    Ok(())
}
