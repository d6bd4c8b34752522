//! Puts the app together with its engine.

use anyhow::Result;

use crate::app::{App, Events, Launch};
use crate::engine::{Event, LocalEngine, RemoteEngine};

/// Starts the app on llama.cpp, or on the server that was named.
pub fn start_app(launch: Launch) -> Result<(App, Events)> {
    start_with_notices(launch, &[])
}

/// `notices` say what the engine will run without, and reach the screen as its own do.
pub fn start_with_notices(launch: Launch, notices: &[String]) -> Result<(App, Events)> {
    let server = launch.server.clone();
    App::start(launch, |snapshots, sink| {
        if !notices.is_empty() {
            sink(Event::Notice(notices.join("; ")));
        }
        match server {
            Some(server) => Box::new(RemoteEngine::start(server, sink)),
            None => Box::new(LocalEngine::start(snapshots, sink)),
        }
    })
}
