//! Puts the app together with its engine.

use anyhow::Result;

use crate::app::{App, Events, Launch};
use crate::engine::{Event, SwitchingEngine};

pub fn start_app(launch: Launch) -> Result<(App, Events)> {
    start_with_notices(launch, &[])
}

/// `notices` say what the engine will run without, and reach the screen as its own do.
pub fn start_with_notices(launch: Launch, notices: &[String]) -> Result<(App, Events)> {
    App::start(launch, |snapshots, sink| {
        if !notices.is_empty() {
            sink(Event::Notice(notices.join("; ")));
        }
        Box::new(SwitchingEngine::new(snapshots, sink.into()))
    })
}
