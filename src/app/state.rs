//! The open sessions and what they share, and the work that follows each change to them.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::loading;
use super::open_sessions::OpenSessions;
use super::services::Services;
use super::session::{OpenSession, prefill};
use crate::engine::ModelInfo;

const FLUSH_TIME: Duration = Duration::from_secs(60);
/// The longest that a command waits for a slow write, since no key or signal is read meanwhile.
const COMMAND_WAIT: Duration = Duration::from_millis(200);

pub(super) struct AppState {
    pub sessions: OpenSessions,
    pub services: Services,
}

impl AppState {
    /// The session on screen.
    pub fn current(&self) -> &OpenSession {
        self.sessions.current()
    }

    /// Saves what is due, and gives the engine its next work.
    pub fn tick(&mut self, now: Instant) {
        let deadline = self.services.persistence.is_blocking().then(|| Instant::now() + FLUSH_TIME);
        self.write_due(now, deadline);
        self.services.tools.tick(now);
        self.advance();
    }

    /// Gives the engine all the work that it can take now, and closes the sessions that are done.
    pub fn advance(&mut self) {
        let Self { sessions, services: with } = self;
        sessions.advance(with);
        loading::load_wanted_model(sessions, with);
        prefill::prepare(sessions.current(), with);
        sessions.close_finished(with);
    }

    /// Runs an action that may change the prompt, and then whatever follows from it.
    pub fn act_on_all<T>(
        &mut self,
        action: impl FnOnce(&mut OpenSessions, &mut Services) -> T,
    ) -> T {
        self.services.outbox.invalidate_prefill();
        let result = action(&mut self.sessions, &mut self.services);
        self.tick(Instant::now());
        result
    }

    /// The same, in the session on screen.
    pub fn act<T>(&mut self, action: impl FnOnce(&mut OpenSession, &mut Services) -> T) -> T {
        self.act_on_all(|sessions, with| action(sessions.current_mut(), with))
    }

    /// The same, for an action that needs a model to answer it.
    pub fn ask(
        &mut self,
        action: impl FnOnce(&mut OpenSession, &mut Services) -> Result<()>,
    ) -> Result<()> {
        self.services.check_model()?;
        self.act(action)
    }

    pub fn flush(&mut self) {
        self.write_everything(Instant::now() + FLUSH_TIME);
        self.advance();
    }

    /// Before a write on this thread, which would otherwise fail on our own lock.
    pub fn finish_slow_writes(&mut self) {
        self.write_due(Instant::now(), Some(Instant::now() + COMMAND_WAIT));
    }

    pub fn write_everything(&mut self, deadline: Instant) {
        // The second round scrubs what the saves of the first have erased.
        for is_first in [true, false] {
            self.services.persistence.bring_forward(is_first);
            self.write_due(Instant::now(), Some(deadline));
        }
    }

    /// Without a `deadline` it waits for no slow write.
    fn write_due(&mut self, now: Instant, deadline: Option<Instant>) {
        let Self { sessions, services: with } = self;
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

    /// Only when this session's model is ready, and the session does not wait for a download.
    pub fn model_info(&self) -> Option<&ModelInfo> {
        let (models, wanted) = (&self.services.models, self.current().setup().wanted());
        let loaded = models.loaded().filter(|loaded| Some(&loaded.target.model) == wanted)?;
        (!models.is_fetching_for(self.current().id())).then_some(&loaded.info)
    }
}
