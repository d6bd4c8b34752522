//! Takes the engine's commands: starts and steers turns, and answers what needs no server.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::JoinHandle;

use anyhow::{Context, Result};

use super::connection::Connection;
use super::generation::Generation;
use super::mailbox::Mailbox;
use super::server::Server;
use crate::chat::{Content, Role};
use crate::engine::protocol::{
    Command, DraftRefusal, Event, Prepared, Prompt, Steer, Turn, TurnEvent, TurnId, WindowText,
};
use crate::engine::thread::Emit;

const NO_MODEL: &str = "no model of the server is chosen; choose one with -m or /model";
/// Templates and schemas recurse on their input. Untouched stack costs nothing.
const STACK_BYTES: usize = 64 << 20;

pub struct Dispatcher {
    server: Server,
    commands: Mailbox<Command>,
    emit: Emit,
    connection: Option<Arc<Connection>>,
    turns: HashMap<TurnId, TurnThread>,
    /// What a `Draft` follows.
    prepared: Option<Prompt>,
}

struct TurnThread {
    /// Dropping it stops the turn.
    steering: Sender<Steer>,
    thread: JoinHandle<()>,
}

impl Dispatcher {
    pub fn new(server: Server, commands: Receiver<Command>, emit: Emit) -> Self {
        let commands = Mailbox::new(commands);
        Self { server, commands, emit, connection: None, turns: HashMap::new(), prepared: None }
    }

    pub fn run(mut self) {
        while let Some(command) = self.commands.next() {
            match command {
                Command::Load { path, options } => {
                    self.load(&path.to_string_lossy(), options.ctx_size)
                }
                Command::Generate(turn) => {
                    let id = turn.id;
                    if let Err(error) = self.start(*turn) {
                        (self.emit)(Event::Turn(id, TurnEvent::Failed(format!("{error:#}"))));
                    }
                }
                Command::Steer(id, steer) => {
                    // This fails if the turn has just ended.
                    self.turns.get(&id).and_then(|turn| turn.steering.send(steer).ok());
                }
                Command::Prepare(preparation) => {
                    self.prepared = Some(preparation.prompt);
                    self.answer_draft(&preparation.draft);
                }
                Command::Draft(draft) => self.answer_draft(&draft),
                Command::Describe(prompt) => {
                    let text = self.describe(prompt).map_err(|error| error.to_string());
                    (self.emit)(Event::WindowText(text));
                }
                Command::Forget(key) => self.drop_prepared(Some(&key)),
                Command::MeasureTools(tools) => {
                    let costs =
                        self.connection.as_ref().map(|it| it.estimator().tool_costs(&tools));
                    (self.emit)(Event::ToolCosts(costs.unwrap_or_default()));
                }
                Command::ScaleAdapters(_) | Command::StopEncoding => {}
            }
        }
        self.end_turns();
    }

    fn load(&mut self, model: &str, ctx_size: Option<usize>) {
        self.end_turns();
        (self.connection, self.prepared) = (None, None);
        let is_closed = &mut || self.commands.has(|_| false);
        match Connection::open(self.server.clone(), model, ctx_size, is_closed) {
            Ok(connection) => {
                (self.emit)(Event::Loaded(Arc::new(connection.info())));
                self.connection = Some(Arc::new(connection));
            }
            Err(error) => (self.emit)(Event::LoadFailed(format!("{error:#}"))),
        }
    }

    fn start(&mut self, turn: Turn) -> Result<()> {
        self.turns.retain(|_, turn| !turn.thread.is_finished());
        if !turn.idle {
            self.drop_prepared(session(&turn.prompt));
        }
        let connection = self.connection.clone().context(NO_MODEL)?;
        let (id, emit, (steering, steers)) = (turn.id, self.emit.clone(), mpsc::channel());
        let claim = (!turn.idle).then(|| connection.claim());
        let write = move || {
            let _claim = claim;
            let run = || Generation::new(&connection, turn, steers, emit.clone()).run();
            if catch_unwind(AssertUnwindSafe(run)).is_err() {
                let reason = "nkeep crashed while it wrote this reply; please report this";
                emit(Event::Turn(id, TurnEvent::Failed(reason.into())));
            }
        };
        let thread = std::thread::Builder::new().name("turn".into()).stack_size(STACK_BYTES);
        let thread = thread.spawn(write).context("cannot start a thread for the reply")?;
        self.turns.insert(id, TurnThread { steering, thread });
        Ok(())
    }

    /// Returns once each has sent its last event.
    fn end_turns(&mut self) {
        let threads: Vec<_> = self.turns.drain().map(|(_, turn)| turn.thread).collect();
        for thread in threads {
            thread.join().ok();
        }
    }

    fn drop_prepared(&mut self, key: Option<&str>) {
        self.prepared.take_if(|prompt| session(prompt) == key);
    }

    fn answer_draft(&mut self, draft: &Content) {
        let overtakes = |next: &Command| matches!(next, Command::Prepare(_) | Command::Draft(_));
        if !self.commands.has(overtakes)
            && let Some(prompt) = self.prepared.clone()
        {
            let prepared = self
                .measure(prompt, draft)
                .unwrap_or_else(|error| Err(error.to_string().as_str().into()));
            (self.emit)(Event::Prepared(prepared));
        }
    }

    fn measure(
        &self,
        mut prompt: Prompt,
        draft: &Content,
    ) -> Result<Result<Prepared, DraftRefusal>> {
        let connection = self.connection.as_ref().context(NO_MODEL)?;
        let (estimator, reserve) = (connection.estimator(), connection.reserve(&prompt));
        prompt.conversation.push(Role::User, draft);
        prompt.conversation.begin_reply(estimator.vocabulary().id());
        estimator.measure(&prompt.conversation, reserve)
    }

    fn describe(&self, mut prompt: Prompt) -> Result<WindowText> {
        let connection = self.connection.as_ref().context(NO_MODEL)?;
        let (estimator, reserve) = (connection.estimator(), connection.reserve(&prompt));
        prompt.conversation.begin_reply(estimator.vocabulary().id());
        estimator.describe(&prompt.conversation, reserve)
    }
}

fn session(prompt: &Prompt) -> Option<&str> {
    prompt.cache.as_ref().map(|key| key.name.as_str())
}
