//! The ways to give a message a sibling: regenerating, editing and replacing a token.

use anyhow::Result;

use super::open::OpenSession;
use super::pairing::carry_over;
use super::pick::Pick;
use super::request::{OnRefusal, ReplyRequest};
use crate::app::attachment::stale_attachments;
use crate::app::services::Services;
use crate::chat::{Content, MessageId, Role};

pub(in crate::app) fn regenerate(
    open: &mut OpenSession,
    id: MessageId,
    with: &mut Services,
) -> Result<()> {
    if open.turns().is_idle() {
        open.refresh(with);
    }
    let message = open.document().message(id)?;
    open.cancel_active_reply(with);
    let previous_leaf = open.document().tree().leaf();
    let parent = if message.role == Role::Assistant { message.parent } else { Some(id) };
    let reply = open.document_mut().add_empty_reply(parent);
    open.request(ReplyRequest { previous_leaf, new_seed: true, ..ReplyRequest::new(reply) });
    Ok(())
}

pub(in crate::app) fn edit(
    open: &mut OpenSession,
    id: MessageId,
    text: Content,
    answer: bool,
    with: &mut Services,
) -> Result<()> {
    let message = open.document().message(id)?;
    let text = if message.role == Role::Tool { carry_over(&message, text)? } else { text };
    stale_attachments(&text).for_each(|notice| with.outbox.notice(notice));
    open.settle(&with.defaults);
    open.cancel_active_reply(with);
    open.document_mut().tree_mut().add(message.edited(text));
    if answer {
        open.commit_and_answer(OnRefusal::KeepEdit, with);
    } else {
        open.unqueue(with);
        open.save(with);
    }
    Ok(())
}

pub(in crate::app) fn branch_at_token(
    open: &mut OpenSession,
    id: MessageId,
    index: usize,
    pick: &Pick,
    with: &mut Services,
) -> Result<()> {
    let message = open.document().message(id)?;
    let loaded = with.models.loaded().filter(|l| Some(&l.target.model) == open.setup().model());
    let (text, first_token) = pick.splice(&message, index, loaded.map(|l| &*l.info))?;
    open.cancel_active_reply(with);
    let previous_leaf = open.document().tree().leaf();
    let reply = open.document_mut().tree_mut().add(message.edited(text));
    let on_refusal = match pick {
        Pick::Token(_) => OnRefusal::Remove { from: reply, typed: None },
        Pick::Text(_) => OnRefusal::KeepEdit,
    };
    let rest = ReplyRequest::new(reply);
    open.request(ReplyRequest { previous_leaf, on_refusal, first_token, ..rest });
    with.persistence.save_soon();
    Ok(())
}
