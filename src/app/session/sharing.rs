//! Reacts to what other processes have done to a session that is open here too.

use super::open::{OpenSession, Parts};
use super::request::OnRefusal;
use super::sending::commit_and_answer;
use crate::app::outbox::Update;
use crate::app::services::Services;
use crate::engine::{Command, Steer};
use crate::store::Synced;

/// `synced` is what a save or a refresh found, if it has ended.
pub(super) fn follow_store(open: &mut OpenSession, synced: Option<Synced>, with: &mut Services) {
    let Some(synced) = synced else { return };
    open.turns_mut().follow_moves(&synced.moved);
    if synced.changed && open.is_on_screen() {
        with.outbox.invalidate_prefill();
    }
    if synced.gone {
        replace_deleted_session(open, with);
    } else if synced.dropped {
        let Parts { document, replies, jobs, .. } = open.parts_mut();
        let tree = document.tree_mut();
        replies.turns.cancel_unless(|id, tree| tree.get(id).is_some(), tree, &mut with.outbox);
        replies.end_comparison();
        jobs.cancel(with);
        open.notice("Another nkeep has deleted messages from this session", &mut with.outbox);
    }
}

fn replace_deleted_session(open: &mut OpenSession, with: &mut Services) {
    if open.turns().has_active() {
        // The save after the last event comes back here, with all that was written.
        if with.interactive {
            open.turns_mut().steer(Steer::Stop, &mut with.outbox);
        }
        return;
    }
    let was_due = open.turns().has_due();
    open.cancel_active_reply(with);
    let notice = "Another nkeep has deleted this session; anything written since is in a new one";
    let (notice, id) = (open.attributed(notice), open.id());
    let Parts { document, replies, jobs, .. } = open.parts_mut();
    jobs.cancel(with);
    with.outbox.command(Command::Forget(id.to_string()));
    *document = document.salvage();
    replies.reset();
    open.resolve_settings(&with.defaults);
    if open.is_on_screen() {
        with.outbox.update(Update::SessionSwitched);
    }
    with.outbox.notice(notice);
    if was_due { commit_and_answer(open, OnRefusal::DropEmpty, with) } else { open.save(with) }
}
