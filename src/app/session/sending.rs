//! The ways to add to the end of the branch and have it answered.

use anyhow::{Result, ensure};

use super::open::{OpenSession, Parts};
use super::pairing::INTERRUPTED;
use super::request::{OnRefusal, ReplyRequest};
use super::turns::Activity;
use crate::app::services::Services;
use crate::chat::{Content, Message, Role};

/// Sends a message, or queues it during a reply. `typed` says that it takes the draft's place.
pub(in crate::app) fn send(
    open: &mut OpenSession,
    message: Content,
    typed: bool,
    with: &mut Services,
) {
    let is_free = open.turns().activity() == Activity::Idle && !open.document().has_queue();
    if is_free {
        open.refresh(with);
    }
    if typed {
        open.document_mut().set_draft(Content::default());
    }
    open.document_mut().enqueue(message);
    if is_free { send_next_queued(open, with) } else { open.save(with) }
}

pub(super) fn send_next_queued(open: &mut OpenSession, with: &mut Services) {
    if let Some(typed) = open.document_mut().dequeue() {
        append_and_answer(open, vec![Message::new(None, Role::User, &typed)], Some(typed), with);
    }
}

pub(in crate::app) fn send_messages(
    open: &mut OpenSession,
    messages: Vec<Message>,
    with: &mut Services,
) {
    open.cancel_active_reply(with);
    open.refresh(with);
    append_and_answer(open, messages, None, with);
}

/// The reply waits until the documents have been read in parts.
pub(in crate::app) fn read_whole(
    open: &mut OpenSession,
    messages: Vec<Message>,
    with: &mut Services,
) {
    let typed = messages.last().filter(|_| with.interactive).map(Message::content);
    open.cancel_active_reply(with);
    open.refresh(with);
    append_and_answer(open, messages, typed, with);
    let Parts { document, jobs, .. } = open.parts_mut();
    jobs.begin_reading(document.tree().leaf(), with);
}

pub(in crate::app) fn continue_reply(open: &mut OpenSession, with: &mut Services) -> Result<()> {
    ensure!(open.turns().activity() == Activity::Idle, "a reply is already being written");
    ensure!(!open.document().tree().is_empty(), "there is nothing to continue yet");
    open.refresh(with);
    commit_and_answer(open, OnRefusal::DropEmpty, with);
    Ok(())
}

/// `typed` goes back to the draft if the engine refuses the turn.
fn append_and_answer(
    open: &mut OpenSession,
    messages: Vec<Message>,
    typed: Option<Content>,
    with: &mut Services,
) {
    open.store_system_prompt(&with.defaults);
    if let Some(from) = open.document_mut().append(messages) {
        commit_and_answer(open, OnRefusal::Remove { from, typed }, with);
    }
}

/// Saves, and then asks for a reply to the last message, or for more of it if it is one.
pub(super) fn commit_and_answer(
    open: &mut OpenSession,
    on_refusal: OnRefusal,
    with: &mut Services,
) {
    let Parts { document, setup, .. } = open.parts_mut();
    setup.record_model(document.session_mut(), true, with);
    document.close_calls(document.tree().leaf(), INTERRUPTED);
    open.save(with);
    let Some(last) = open.document().tree().branch().last() else { return };
    let reply = match (last.role, last.id) {
        (Role::Assistant, id) => id,
        (_, id) => open.document_mut().add_empty_reply(Some(id)),
    };
    open.replies_mut().request(ReplyRequest { on_refusal, ..ReplyRequest::new(reply) });
}
