//! What the engine's events do to a session: a reply grows and ends, or a job reports.

use super::open::{OpenSession, Parts};
use super::pairing::NOT_RUN;
use super::turn::ActiveTurn;
use crate::app::outbox::Update;
use crate::app::reply_options::{DEFAULT_LIMIT, Limit};
use crate::app::services::Services;
use crate::chat::StopReason;
use crate::engine::{Steer, TurnEvent, TurnId};

/// True if the session has now finished by itself.
pub(in crate::app) fn on_turn_event(
    open: &mut OpenSession,
    id: TurnId,
    event: TurnEvent,
    with: &mut Services,
) -> bool {
    let on_screen = open.is_on_screen();
    let is_compared = open.replies().comparison().is_some();
    let Parts { replies, document, .. } = open.parts_mut();
    let Some(turn) = replies.follow(id, &event, document.tree_mut()) else { return false };
    let is_live = turn.is_live();
    if on_screen {
        with.outbox.update(Update::Turn(event.clone()));
    }
    match event {
        TurnEvent::Done { stop, .. } => end_turn(open, id, Ok(stop), with),
        TurnEvent::Failed(reason) => end_turn(open, id, Err(reason), with),
        TurnEvent::Token { .. } => {
            if with.interactive && turn.should_pause_for_loop() {
                turn.steer(Steer::Pause, &mut with.outbox);
                // The statistics show it for a lone reply on screen.
                if !on_screen || is_compared {
                    open.notice("A reply is repeating itself, so it is paused", &mut with.outbox);
                }
            }
            with.persistence.save_soon();
        }
        _ => {}
    }
    is_live && open.turns().is_idle() && !open.document().has_queue()
}

fn end_turn(
    open: &mut OpenSession,
    id: TurnId,
    ending: Result<StopReason, String>,
    with: &mut Services,
) {
    let Some(mut turn) = open.replies_mut().remove(id) else { return };
    tracing::debug!(turn = id, stop = ?ending.as_ref().ok(), "the turn ended");
    match &ending {
        Ok(StopReason::Limit) if turn.limit == Limit::Default => {
            let text = format!(
                "The reply stopped at the default limit of {DEFAULT_LIMIT} tokens; \
                 n-predict -1 lifts it"
            );
            open.notice(&text, &mut with.outbox);
        }
        Ok(_) => {}
        Err(reason) => {
            if open.turns_mut().is_new_failure(reason) {
                with.outbox.error(open.attributed(reason));
            }
            open.unqueue(with);
        }
    }
    let reply = turn.request.reply;
    match ending {
        // It was stopped while empty, and has been asked for again since.
        _ if open.turns().is_writing(reply) => {}
        Err(_) if !turn.is_accepted() => open.withdraw(&turn.request, with),
        Err(_) | Ok(StopReason::Cancel) => {
            turn.request.drop_if_empty(open.document_mut().tree_mut())
        }
        // A compared reply may be on a model, or a server, that is not the session's own.
        Ok(_) if turn.request.model().is_some() => {}
        Ok(_) if turn.is_live() && open.replies().comparison().is_none() => {
            after_reply(open, &mut turn, with)
        }
        Ok(_) => {}
    }
    if open.turns().is_idle() && open.document().tree().leaf() == Some(reply) {
        open.document_mut().close_calls(Some(reply), NOT_RUN);
    }
    with.persistence.save_at_once();
}

/// Takes up the calls of a reply that the model has ended, or else starts the idle jobs.
fn after_reply(open: &mut OpenSession, turn: &mut ActiveTurn, with: &mut Services) {
    if let Some(calls) = turn.take_calls(with.defaults.config().tool_rounds) {
        return *open.turns_mut().calls_mut() = Some(calls);
    }
    let Parts { document, setup, jobs, replies } = open.parts_mut();
    if let Some(usage) = replies.stats().usage.as_ref().filter(|_| turn.request.notes.is_none()) {
        jobs.after_reply(document.session(), setup, usage, with);
    }
}

pub(in crate::app) fn on_job_event(
    open: &mut OpenSession,
    id: TurnId,
    event: &TurnEvent,
    with: &mut Services,
) {
    let Parts { document, jobs, .. } = open.parts_mut();
    match jobs.on_event(id, event, document.session_mut(), with) {
        Ok(report) => report.iter().for_each(|text| open.notice(text, &mut with.outbox)),
        Err(reason) => {
            with.outbox.error(open.attributed(&reason));
            open.withdraw_due(with);
        }
    }
}
