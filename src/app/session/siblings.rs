//! The ways to give a message a sibling: regenerating, comparing, editing and replacing a token.

use anyhow::{Context, Result, ensure};

use super::comparison::{Comparison, parse_variants};
use super::open::{OpenSession, Parts};
use super::pairing::carry_over;
use super::pick::Pick;
use super::request::{OnRefusal, ReplyRequest};
use super::sending::commit_and_answer;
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
    open.replies_mut().request(ReplyRequest {
        previous_leaf,
        new_seed: true,
        ..ReplyRequest::new(reply)
    });
    Ok(())
}

pub(in crate::app) fn compare(
    open: &mut OpenSession,
    words: &[&str],
    with: &mut Services,
) -> Result<()> {
    let variants = parse_variants(words, open.setup().model(), with)?;
    let question = open.session().tree.branch().iter().rfind(|m| m.role == Role::User);
    let question = question.context("send a message first, then compare answers to it")?.id;
    ensure!(!open.setup().options().endless, "turn endless off to compare");
    open.cancel_active_reply(with);
    let Parts { document, replies, .. } = open.parts_mut();
    replies.compare(Comparison::new(question, variants), document);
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
    open.store_system_prompt(&with.defaults);
    open.cancel_active_reply(with);
    open.document_mut().tree_mut().add(message.edited(text));
    if answer {
        commit_and_answer(open, OnRefusal::KeepEdit, with);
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
    open.replies_mut().request(ReplyRequest { previous_leaf, on_refusal, first_token, ..rest });
    with.persistence.save_soon();
    Ok(())
}
