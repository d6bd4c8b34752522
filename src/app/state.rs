//! Runs what has become due: saves, slow writes, and the engine's next work.

use std::time::{Duration, Instant};

use super::open_sessions::OpenSessions;
use super::services::Services;

const FLUSH_TIME: Duration = Duration::from_secs(60);
/// The longest that a command waits for a slow write, since no key or signal is read meanwhile.
const COMMAND_WAIT: Duration = Duration::from_millis(200);

pub(super) fn tick(now: Instant, sessions: &mut OpenSessions, with: &mut Services) {
    let deadline = with.persistence.is_blocking().then(|| Instant::now() + FLUSH_TIME);
    write_due(now, deadline, sessions, with);
    with.tools.tick(now);
    sessions.advance(with);
}

/// Runs an action that may change the prompt, and then whatever follows from it.
pub(super) fn act<T>(
    sessions: &mut OpenSessions,
    with: &mut Services,
    action: impl FnOnce(&mut OpenSessions, &mut Services) -> T,
) -> T {
    with.outbox.unprepare();
    let result = action(sessions, with);
    tick(Instant::now(), sessions, with);
    result
}

pub(super) fn flush(sessions: &mut OpenSessions, with: &mut Services) {
    write_everything(Instant::now() + FLUSH_TIME, sessions, with);
    sessions.advance(with);
}

/// Before a write on this thread, which would otherwise fail on our own lock.
pub(super) fn finish_slow_writes(sessions: &mut OpenSessions, with: &mut Services) {
    write_due(Instant::now(), Some(Instant::now() + COMMAND_WAIT), sessions, with);
}

pub(super) fn write_everything(
    deadline: Instant,
    sessions: &mut OpenSessions,
    with: &mut Services,
) {
    // The second round scrubs what the saves of the first have erased.
    for is_first in [true, false] {
        with.persistence.bring_forward(is_first);
        write_due(Instant::now(), Some(deadline), sessions, with);
    }
}

/// Without a `deadline` it waits for no slow write.
fn write_due(
    now: Instant,
    deadline: Option<Instant>,
    sessions: &mut OpenSessions,
    with: &mut Services,
) {
    loop {
        if with.persistence.take_due_save(now) {
            sessions.save_all(with);
        }
        with.persistence.start_next_job(now);
        let wait = deadline.map_or(Duration::ZERO, |end| end - Instant::now());
        let Some(outcome) = with.persistence.finish_job(wait) else { break };
        sessions.on_written(outcome, with);
    }
}
