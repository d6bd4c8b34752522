//! The engine that has an OpenAI-compatible server write the replies.
//!
//! The engine's thread runs the `Dispatcher`, which gives each turn a thread of its own.

mod calls;
mod chunk;
mod client;
mod connection;
mod dialect;
mod dispatcher;
mod estimator;
mod fields;
mod generation;
mod lines;
mod mailbox;
mod markers;
mod profile;
mod prompt;
mod requester;
mod schema;
mod server;
mod stream;
mod tokenizer;
mod writer;

use std::sync::Arc;

pub use dialect::llama_name;
pub use server::Server;

use crate::engine::protocol::{Command, Engine, Event};
use crate::engine::thread::EngineThread;
use dispatcher::Dispatcher;

/// It sends the server nothing but the turns it is given, and at each `Load` two questions about
/// its models and its window.
pub struct RemoteEngine(EngineThread);

impl RemoteEngine {
    pub fn start(server: Server, on_event: impl Fn(Event) + Send + Sync + 'static) -> Self {
        Self(EngineThread::start(Arc::new(on_event), |commands, emit| {
            Dispatcher::new(server, commands, emit).run()
        }))
    }
}

impl Engine for RemoteEngine {
    fn send(&self, command: Command) {
        self.0.send(command);
    }
}
