//! The controller on a server.

use std::time::{Duration, Instant};

use nkeep::app::{App, Events, Launch, Start, Update};
use nkeep::chat::Message;
use nkeep::config::{Config, Paths};
use nkeep::engine::{RemoteEngine, Server, TurnEvent};

use crate::support::binary::Home;

pub struct Rig {
    pub app: App,
    events: Events,
    /// Notices and errors, a line each.
    pub told: String,
    pub swaps: usize,
}

impl Rig {
    pub fn new(home: &Home, url: &str) -> Self {
        Self::on(home, Server::new(url, None).unwrap())
    }

    /// In the home's latest session, with the model ready.
    pub fn on(home: &Home, server: Server) -> Self {
        let launch = Launch::new(Paths::under(home.path()), Config::default());
        let launch = Launch { server: Some(server.clone()), start: Start::Latest, ..launch };
        let (app, events) =
            App::start(launch, |_, sink| Box::new(RemoteEngine::start(server, sink))).unwrap();
        let mut rig = Self { app, events, told: String::new(), swaps: 0 };
        rig.until(|rig| rig.app.model_info().is_some());
        rig
    }

    #[track_caller]
    pub fn until(&mut self, done: impl Fn(&Self) -> bool) {
        let deadline = Instant::now() + Duration::from_secs(60);
        while !done(self) {
            assert!(Instant::now() < deadline, "timed out; told: {}", self.told);
            match self.events.try_recv() {
                Ok(event) => self.app.handle(event),
                Err(_) => std::thread::sleep(Duration::from_millis(1)),
            }
            for update in self.app.take_updates() {
                match update {
                    Update::Notice(text) | Update::Error(text) => self.told += &(text + "\n"),
                    Update::Turn(TurnEvent::Swapped { .. }) => self.swaps += 1,
                    _ => {}
                }
            }
        }
    }

    /// Sends a message, and waits until the reply ends with `text`.
    #[track_caller]
    pub fn begin(&mut self, text: &str) {
        self.app.replies().send("Question").unwrap();
        self.until(|rig| rig.last().text.ends_with(text));
    }

    #[track_caller]
    pub fn finish(&mut self) -> &Message {
        self.until(|rig| !rig.app.has_open_turn());
        self.last()
    }

    pub fn last(&self) -> &Message {
        self.app.session().tree.branch().last().expect("a message")
    }

    pub fn quit(self) {
        self.app.shutdown(self.events).unwrap();
    }
}
