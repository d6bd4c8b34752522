//! Downloads or imports a model on a thread of its own.

use super::{App, AppEvent};
use crate::models::{Cancel, ModelSpec, Progress, Resolved};
use crate::store::SessionId;

pub(super) struct Fetch {
    number: u64,
    pub spec: String,
    pub progress: Option<Progress>,
    cancel: Cancel,
    session: SessionId,
}

impl App {
    /// The earlier model, if there is one, stays. A message that waited is handed back.
    pub fn cancel_fetch(&mut self) {
        if self.model.fetch.is_some() {
            self.abandon_fetch();
            self.withdraw_waiting();
            self.advance();
        }
    }

    pub(super) fn abandon_fetch(&mut self) {
        if let Some(fetch) = self.model.fetch.take() {
            fetch.cancel.cancel();
        }
    }

    pub(super) fn start_fetch(&mut self, spec: ModelSpec) {
        self.model.fetches_started += 1;
        let (number, cancel) = (self.model.fetches_started, Cancel::new());
        self.model.fetch = Some(Fetch {
            number,
            spec: spec.to_string(),
            progress: None,
            cancel: cancel.clone(),
            session: self.session.id,
        });
        let (library, sender) = (self.library.clone(), self.sender.clone());
        std::thread::spawn(move || {
            // Sending fails only once the front end has gone.
            let send = |event| drop(sender.send(event));
            let report = |progress| send(AppEvent::FetchProgress(number, progress));
            let result = library.resolve(&spec, &report, &cancel);
            send(AppEvent::Fetched(number, result.map_err(|error| format!("{error:#}"))));
        });
    }

    pub(super) fn on_fetch_progress(&mut self, number: u64, progress: Progress) {
        if let Some(fetch) = self.model.fetch.as_mut().filter(|fetch| fetch.number == number) {
            fetch.progress = Some(progress);
        }
    }

    pub(super) fn on_fetched(&mut self, number: u64, result: Result<Resolved, String>) {
        let Some(fetch) = self.model.fetch.take_if(|fetch| fetch.number == number) else { return };
        let session_has_its_own = self.session.model.is_some() && self.model_file().is_some();
        match result {
            Ok(model) if fetch.session != self.session.id && session_has_its_own => {
                self.notice(format!("{} is ready; this session keeps its own model", model.spec));
            }
            Ok(model) => return self.load_chosen(model),
            Err(reason) => self.on_model_failed(fetch.spec, reason),
        }
        self.advance();
    }
}
