//! Ends every reply and saves it, within the two seconds that an exit may take.

use std::time::{Duration, Instant};

use super::events::{AppEvent, Events};
use super::outbox::Update;
use super::state::AppState;
use crate::engine::Event;

/// For the save before the wait for the engine, which takes at most 1.4 s.
const FIRST_SAVE_TIME: Duration = Duration::from_millis(200);
/// For another process's lock. Closing the store may wait for the same lock again.
const LOCK_TIME: Duration = Duration::from_millis(1200);
/// For our own slow writes. It leaves room for copying to a file what could not be saved.
const EXIT_TIME: Duration = Duration::from_millis(1650);
/// A question that was answered to its end can outwait a large snapshot, or another process's import.
const PATIENT_TIME: Duration = Duration::from_secs(10);
const RETRY_TIME: Duration = Duration::from_millis(200);

pub(super) fn stop_and_save(
    events: &mut Events,
    is_patient: impl Fn() -> bool,
    state: &mut AppState,
) {
    let start = Instant::now();
    events.lift_bound();
    state.services.models.cancel_fetch();
    state.services.import = None;
    state.sessions.iter_mut().for_each(|open| open.stop_all(&mut state.services));
    // Saved before the wait for the engine too, in case the process is killed during it.
    take_last_tokens(events, state);
    state.write_everything(start + FIRST_SAVE_TIME);
    let is_patient = || start.elapsed() < PATIENT_TIME && is_patient();
    let start = start + state.services.outbox.close_engine(is_patient);
    take_last_tokens(events, state);
    state.sessions.iter_mut().for_each(|open| open.abandon_turns(&mut state.services));
    state.services.persistence.database.set_deadline(start + LOCK_TIME);
    state.write_everything(start + EXIT_TIME);
    while state.services.persistence.is_locked_out() && is_patient() {
        let deadline = Instant::now() + RETRY_TIME;
        state.services.persistence.database.set_deadline(deadline);
        state.write_everything(deadline);
    }
}

pub(super) fn on_crash(reason: String, state: &mut AppState) {
    tracing::warn!("the engine crashed");
    let AppState { sessions, services: with } = state;
    with.models.on_crash(reason.clone());
    with.guests.abandon();
    sessions.iter_mut().for_each(|open| open.abandon_turns(with));
    with.outbox.error(&reason);
    with.outbox.update(Update::Crashed(reason));
    state.write_everything(Instant::now() + FIRST_SAVE_TIME);
}

fn take_last_tokens(events: &mut Events, state: &mut AppState) {
    for _ in 0..events.len() {
        if let Ok(AppEvent::Engine(Event::Turn(turn, event))) = events.try_recv() {
            state.sessions.on_turn_event(turn, event, &mut state.services);
        }
    }
}
