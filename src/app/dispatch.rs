//! Hands each result from another thread to the part that waits for it.

use std::time::Instant;

use super::context_control::ContextControl;
use super::events::AppEvent;
use super::outbox::Update;
use super::session::rounds;
use super::state::AppState;
use super::{exit, loading};
use crate::engine::{Event, TurnEvent};
use crate::store::Import;
use crate::tools::ToolEvent;

pub(super) fn handle(event: AppEvent, state: &mut AppState) {
    let AppState { sessions, services: with } = state;
    match event {
        AppEvent::Engine(event) => return on_engine_event(event, state),
        AppEvent::FetchProgress(fetch, progress) => {
            return with.models.on_fetch_progress(fetch, progress);
        }
        AppEvent::Tools(ToolEvent::Server(event)) => {
            let model = with.models.loaded().map(|loaded| &*loaded.info);
            with.tools.on_server(event, model, &mut with.outbox);
        }
        AppEvent::Tools(ToolEvent::Result(run, output)) => {
            sessions.iter_mut().for_each(|open| rounds::on_result(open, run, &output));
        }
        AppEvent::Listed(list) => return with.outbox.update(Update::Models(list)),
        AppEvent::Searched(result) => return with.outbox.update(Update::Searched(result)),
        AppEvent::Fetched(fetch, result) => match (with.models.end_fetch(fetch), result) {
            (Some(asker), Ok(model)) => loading::on_fetched(model, asker, sessions, with),
            (Some(asker), Err(reason)) => loading::on_unavailable(reason, asker, sessions, with),
            (None, _) => {}
        },
        AppEvent::Imported(result) => on_imported(result, state),
        AppEvent::Guest(request) => {
            with.guests.on_request(request, &with.models, with.defaults.config(), &mut with.outbox);
        }
        AppEvent::Written => {}
    }
    state.tick(Instant::now());
}

fn on_engine_event(event: Event, state: &mut AppState) {
    let AppState { sessions, services: with } = state;
    let answer = match event {
        Event::Idle => return,
        Event::ToolCosts(costs) => return with.tools.on_costs(costs),
        Event::Encoding { done, total } => {
            return sessions.current_mut().replies_mut().on_encoding(done, total);
        }
        Event::Notice(text) => return with.outbox.notice(text),
        Event::Loading(fraction) => return with.models.on_load_progress(fraction),
        Event::Prepared(result) => return sessions.current_mut().on_prepared(result, &with.models),
        Event::WindowText(text) => {
            if let Some(((session, pin), reason)) = with.outbox.on_described(text) {
                ContextControl(state).refuse_pin(session, pin, &reason);
            }
            return;
        }
        Event::Warm(keys) => return sessions.set_warm(keys),
        Event::Crashed(reason) => return exit::on_crash(reason, state),
        Event::Turn(turn, event) if with.guests.owns(turn) => {
            if with.guests.on_turn_event(turn, event, &with.models, &mut with.outbox) {
                state.tick(Instant::now());
            }
            return;
        }
        Event::Turn(turn, event) => {
            let is_last = matches!(event, TurnEvent::Done { .. } | TurnEvent::Failed(_));
            sessions.on_turn_event(turn, event, with);
            // A front end that is busy with tokens may not get to its timer.
            let now = Instant::now();
            if is_last || with.persistence.next_tick().is_some_and(|due| due <= now) {
                state.tick(now);
            }
            return;
        }
        Event::Loaded(info) => Ok(info),
        Event::LoadFailed(reason) => Err(reason),
    };
    if let Some(outcome) = with.models.on_load_answer(answer) {
        loading::on_load_outcome(outcome, sessions, with);
    }
    state.tick(Instant::now());
}

fn on_imported(result: Result<Import, String>, state: &mut AppState) {
    let AppState { sessions, services: with } = state;
    let Some(import) = with.import.take() else { return };
    match result {
        Ok(imported) => {
            // A user who has gone on to something else is left there.
            let open = sessions.current();
            let is_typing =
                !open.document().draft().is_empty() || !open.session().unsent_edit.is_empty();
            let switches = open.id() == import.asker && open.turns().is_idle() && !is_typing;
            with.outbox.invalidate_prefill();
            sessions.add_imported(imported, switches, with);
        }
        Err(reason) => with.outbox.error(reason),
    }
}
