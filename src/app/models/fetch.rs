//! Downloads, imports, lists, searches for and measures models, on threads of their own.

use std::path::PathBuf;

use crate::app::events::{AppEvent, EventSender, ModelList, SearchResult};
use crate::engine::Event;
use crate::models::{Cancel, Capacity, Library, ModelSpec, Progress, Resolved, memory_warning};
use crate::store::SessionId;

/// Dropping it cancels the download.
pub(super) struct Fetch {
    pub number: u64,
    pub spec: String,
    pub progress: Option<Progress>,
    /// The session that asked for it.
    pub session: SessionId,
    cancel: Cancel,
}

impl Fetch {
    pub fn start(spec: ModelSpec, session: SessionId, library: &Library, to: &EventSender) -> Self {
        let (number, cancel) = (rand::random(), Cancel::new());
        let fetch = Self {
            number,
            spec: spec.to_string(),
            progress: None,
            session,
            cancel: cancel.clone(),
        };
        let (library, to) = (library.clone(), to.clone());
        std::thread::spawn(move || {
            let report = |progress| to.send(AppEvent::FetchProgress(number, progress));
            let result = library.resolve(&spec, &report, &cancel);
            to.send(AppEvent::Fetched(number, result.map_err(|error| format!("{error:#}"))));
        });
        fetch
    }
}

impl Drop for Fetch {
    fn drop(&mut self) {
        self.cancel.cancel();
    }
}

/// `used` adds the specs of files that lie outside the library's folders.
pub(super) fn list(
    library: &Library,
    current: Option<Resolved>,
    used: impl FnOnce() -> Vec<String> + Send + 'static,
    to: &EventSender,
) {
    let (library, to) = (library.clone(), to.clone());
    std::thread::spawn(move || {
        let local = library.list_with(current.iter().map(|m| m.spec.clone()).chain(used()));
        let loaded = current.and_then(|file| local.iter().position(|m| m.path == file.path));
        let capacity = Capacity::probe(loaded.map_or(0, |index| local[index].size));
        to.send(AppEvent::Listed(ModelList { local, loaded, capacity }));
    });
}

pub(super) fn search(library: &Library, words: String, loaded: Option<PathBuf>, to: &EventSender) {
    let (library, to) = (library.clone(), to.clone());
    std::thread::spawn(move || {
        let found = library.search(&words, &Cancel::new()).map_err(|error| format!("{error:#}"));
        let released = loaded.and_then(|path| path.metadata().ok()).map_or(0, |file| file.len());
        to.send(AppEvent::Searched(SearchResult {
            words,
            found,
            capacity: Capacity::probe(released),
        }));
    });
}

/// Reading the model's header can take longer than a frame, and must not hold up its loading.
pub(super) fn warn_if_too_big(model: PathBuf, to: &EventSender) {
    let to = to.clone();
    std::thread::spawn(move || {
        if let Some(warning) = memory_warning(&model) {
            to.send(AppEvent::Engine(Event::Notice(warning)));
        }
    });
}
