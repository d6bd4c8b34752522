//! The engine that has an OpenAI-compatible server write the replies.

mod chunk;
mod client;
mod estimate;
mod fields;
mod lines;
mod link;
mod markers;
mod profile;
mod prompt;
mod server;
mod stream;
mod turn;
mod window;
mod writer;

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Result;

pub use server::Server;

use super::inbox::{self, Inbox, Running};
use super::{Command, Engine, Event, Preparation, TurnEvent};
use crate::chat::Role;
use client::{Client, Watch};
use link::Link;
use profile::Profile;

const NO_MODEL: &str = "no model of the server is chosen; choose one with -m or /model";

/// It sends the server nothing but the turns it is given, and at each `Load` two questions about
/// its models and its window.
pub struct RemoteEngine {
    running: Running,
}

impl RemoteEngine {
    pub fn start(server: Server, on_event: impl Fn(Event) + Send + Sync + 'static) -> Self {
        let (outbox, inbox) = inbox::channel();
        let host = Host { server, inbox, emit: Arc::new(on_event), told: HashSet::new() };
        Self { running: Running::new(outbox, std::thread::spawn(|| host.run())) }
    }
}

impl Engine for RemoteEngine {
    fn send(&self, command: Command) {
        self.running.send(command);
    }
}

struct Host {
    server: Server,
    inbox: Inbox,
    emit: Arc<dyn Fn(Event) + Send + Sync>,
    told: HashSet<String>,
}

impl Host {
    fn run(mut self) {
        let mut link = None;
        while let Ok(command) = self.inbox.wait(None) {
            match (command, &mut link) {
                (Command::Load { path, options }, link) => {
                    *link = None;
                    match self.connect(&path.to_string_lossy(), options.ctx_size) {
                        Ok(new) => (self.emit)(Event::Loaded(Arc::new(link.insert(new).info()))),
                        Err(error) => (self.emit)(Event::LoadFailed(format!("{error:#}"))),
                    }
                }
                (Command::Generate(request), Some(link)) => turn::run(&mut self, link, *request),
                (other, Some(link)) => self.answer(link, other),
                (Command::Generate(turn), None) => {
                    (self.emit)(Event::Turn(turn.id, TurnEvent::Failed(NO_MODEL.into())))
                }
                (Command::Describe(_), None) => {
                    (self.emit)(Event::WindowText(Err(NO_MODEL.into())))
                }
                (_, None) => {}
            }
        }
    }

    fn connect(&mut self, model: &str, ctx_size: Option<usize>) -> Result<Link> {
        let client = Client::new(self.server.clone())?;
        self.told.clear();
        let mut watch = Watch { inbox: &mut self.inbox, ends: |_| false };
        let profile = Profile::read(&client, model, ctx_size, &mut watch)?;
        Ok(Link::new(client, profile))
    }

    /// Handles the commands that need nothing from the server.
    fn answer(&mut self, link: &Link, command: Command) {
        let tokenizer = link.gauge.vocabulary.id();
        match command {
            Command::Prepare(Preparation { mut prompt, draft, .. }) => {
                if self.inbox.waiting().any(|next| matches!(next, Command::Prepare(_))) {
                    return;
                }
                prompt.conversation.push(Role::User, &draft);
                prompt.conversation.begin_reply(tokenizer);
                let prepared = link.gauge.measure(&prompt.conversation, link.reserve(&prompt));
                (self.emit)(Event::Prepared(prepared.map_err(|error| error.to_string())));
            }
            Command::Describe(mut prompt) => {
                prompt.conversation.begin_reply(tokenizer);
                let text = link.gauge.describe(&prompt.conversation, link.reserve(&prompt));
                (self.emit)(Event::WindowText(text.map_err(|error| error.to_string())));
            }
            _ => {}
        }
    }

    fn tell(&self, text: String) {
        (self.emit)(Event::Notice(text));
    }

    fn tell_once(&mut self, text: String) {
        if self.told.insert(text.clone()) {
            self.tell(text);
        }
    }
}
