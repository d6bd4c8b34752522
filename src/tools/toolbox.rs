//! The servers and their tools, as the front end's thread sees them. Nothing here blocks.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use rmcp::model::JsonObject;
use tokio::sync::{mpsc, oneshot, watch};

use super::config::ServerConfig;
use super::output::Output;
use super::permissions::Permissions;
use super::supervisor::{Call, RunId, ServerCommand, ServerEvent, Sink, Supervisor, ToolEvent};
use super::tool::{Tool, is_about};
use crate::chat::ToolSpec;
use crate::names::nearest;

/// OpenAI's limit on a function's name.
const LONGEST_NAME: usize = 64;
/// After this the servers are left to their watchdogs.
const EXIT_TIME: Duration = Duration::from_millis(300);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ServerState {
    Starting,
    Ready,
    /// It keeps the tools that it had, and a call to one starts it again.
    Failed(String),
}

#[derive(Debug)]
pub struct Server {
    pub name: String,
    pub state: ServerState,
    listed: Vec<rmcp::model::Tool>,
    requests: mpsc::UnboundedSender<ServerCommand>,
}

/// A call that is running. Dropping it cancels the call.
#[derive(Debug)]
pub struct Run {
    pub id: RunId,
    _wanted: oneshot::Receiver<()>,
}

/// Dropping it ends the servers.
pub struct Toolbox {
    servers: Vec<Server>,
    tools: Vec<Tool>,
    /// The rules of `--allow-tool`.
    allowed: Vec<String>,
    sink: Sink,
    last_run: AtomicU64,
    alive: Option<watch::Sender<()>>,
    /// Disconnected once the servers have ended.
    ended: std::sync::mpsc::Receiver<()>,
}

impl Toolbox {
    /// Starts the enabled servers in the background. Each answers with a [`ToolEvent::Server`].
    pub fn start(
        configs: &[ServerConfig],
        allowed: &[String],
        sink: impl Fn(ToolEvent) + Send + Sync + 'static,
    ) -> Self {
        let (sink, (alive, is_alive)): (Sink, _) = (Arc::new(sink), watch::channel(()));
        let (mut servers, mut supervisors) = (Vec::new(), Vec::new());
        for (index, config) in configs.iter().filter(|config| config.enabled).enumerate() {
            let (requests, received) = mpsc::unbounded_channel();
            requests.send(ServerCommand::Start).ok();
            let (name, state) = (config.name.clone(), ServerState::Starting);
            servers.push(Server { name, state, listed: Vec::new(), requests });
            let supervisor = Supervisor::new(index, config.clone(), sink.clone());
            supervisors.push(supervisor.run(received, is_alive.clone()));
        }
        let (running, ended) = std::sync::mpsc::channel();
        if let Err(error) = run_on_thread(supervisors, running) {
            for index in 0..servers.len() {
                sink(ToolEvent::Server(ServerEvent { index, tools: Err(error.to_string()) }));
            }
        }
        let (tools, last_run) = Default::default();
        Self {
            servers,
            tools,
            allowed: allowed.to_vec(),
            sink,
            last_run,
            alive: Some(alive),
            ended,
        }
    }

    /// Returns what the user should be told.
    pub fn handle(&mut self, ServerEvent { index, tools }: ServerEvent) -> Option<String> {
        let server = self.servers.get_mut(index)?;
        let state = tools.as_ref().err().cloned().map_or(ServerState::Ready, ServerState::Failed);
        let before = std::mem::replace(&mut server.state, state);
        let name = server.name.clone();
        match tools {
            Ok(tools) => server.listed = tools,
            Err(why) if before == ServerState::Ready => {
                return Some(format!("The MCP server {name} stopped: {why}"));
            }
            Err(why) => return Some(format!("The MCP server {name} did not start: {why}")),
        }
        self.tools = name_tools(&self.servers);
        let rules = self.allowed.iter().filter(|rule| is_about(rule, &name));
        let mut mistakes = rules.filter_map(|rule| {
            self.check(rule).err().map(|why| format!("--allow-tool {rule}: {why}"))
        });
        mistakes.next().filter(|_| before == ServerState::Starting)
    }

    pub fn is_starting(&self) -> bool {
        self.servers.iter().any(|server| server.state == ServerState::Starting)
    }

    pub fn servers(&self) -> &[Server] {
        &self.servers
    }

    /// In the order of the servers, whichever answered first.
    pub fn tools(&self) -> &[Tool] {
        &self.tools
    }

    /// What the model is offered.
    pub fn specs(&self, permissions: &Permissions) -> Arc<[ToolSpec]> {
        let on = self.tools.iter().filter(|tool| permissions.is_on(tool));
        on.map(|tool| tool.spec.clone()).collect()
    }

    /// Whether it runs without asking.
    pub fn is_allowed(&self, tool: &Tool, permissions: &Permissions) -> bool {
        permissions.allows(tool) || self.allowed.iter().any(|rule| tool.matches(rule))
    }

    /// Why `rule` names nothing, as far as the servers have said.
    pub fn check(&self, rule: &str) -> Result<(), String> {
        let server = self.servers.iter().find(|server| is_about(rule, &server.name));
        let server = server.ok_or("there is no such MCP server")?;
        let is_known = rule == server.name || self.tools.iter().any(|tool| tool.matches(rule));
        if is_known || server.state != ServerState::Ready {
            return Ok(());
        }
        let name = &server.name;
        let listed = server.listed.iter().map(|tool| &*tool.name);
        Err(match nearest(&rule[name.len() + 1..], listed) {
            Some(tool) => format!("{name} has no such tool; did you mean {name}/{tool}?"),
            None => format!("{name} has no tools"),
        })
    }

    /// The server that `rule` is about, if that has failed, and why.
    pub fn failure(&self, rule: &str) -> Option<(&str, &str)> {
        self.servers.iter().find_map(|server| match &server.state {
            ServerState::Failed(why) if is_about(rule, &server.name) => {
                Some((&*server.name, &**why))
            }
            _ => None,
        })
    }

    /// Starts a server again, if it has failed.
    pub fn restart(&mut self, name: &str) {
        let has_failed = |server: &&mut Server| matches!(server.state, ServerState::Failed(_));
        for server in self.servers.iter_mut().filter(has_failed).filter(|s| s.name == name) {
            if server.requests.send(ServerCommand::Start).is_ok() {
                server.state = ServerState::Starting;
            }
        }
    }

    /// The call must be approved. One [`ToolEvent::Result`] follows, unless it is cancelled.
    pub fn run(&self, tool: &Tool, arguments: JsonObject) -> Run {
        let (id, (wanted, _wanted)) =
            (self.last_run.fetch_add(1, Ordering::Relaxed), oneshot::channel());
        let call = ServerCommand::Call(Call { id, tool: tool.name.clone(), arguments, wanted });
        let server = self.servers.iter().find(|server| server.name == tool.server);
        if server.is_none_or(|server| server.requests.send(call).is_err()) {
            (self.sink)(ToolEvent::Result(
                id,
                Output::error("Not run: the tool's server is gone."),
            ));
        }
        Run { id, _wanted }
    }
}

impl Drop for Toolbox {
    fn drop(&mut self) {
        self.alive = None;
        self.ended.recv_timeout(EXIT_TIME).ok();
    }
}

/// `running` is dropped when all have ended.
fn run_on_thread(
    tasks: Vec<impl Future<Output = ()> + Send + 'static>,
    running: std::sync::mpsc::Sender<()>,
) -> std::io::Result<()> {
    if !tasks.is_empty() {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        std::thread::Builder::new().name("tools".into()).spawn(move || {
            runtime.block_on(async { tokio::task::JoinSet::from_iter(tasks).join_all().await });
            drop(running);
        })?;
    }
    Ok(())
}

/// A tool keeps its own name unless another server has it too: then both get their server's.
fn name_tools(servers: &[Server]) -> Vec<Tool> {
    let listed = || servers.iter().flat_map(|s| s.listed.iter().map(move |tool| (&s.name, tool)));
    let mut counts = HashMap::<_, usize>::new();
    listed().for_each(|(_, tool)| *counts.entry(plain_name(&tool.name)).or_default() += 1);
    let mut taken = HashSet::new();
    let name_tool = |(server, tool): (&String, &rmcp::model::Tool)| {
        let mut wanted = plain_name(&tool.name);
        if counts[&wanted] > 1 {
            wanted = plain_name(&format!("{server}__{}", tool.name));
        }
        let (mut name, mut number) = (wanted.clone(), 1);
        while !taken.insert(name.clone()) {
            number += 1;
            name = format!("{}_{number}", &wanted[..wanted.len().min(LONGEST_NAME - 8)]);
        }
        let description = tool.description.as_deref().unwrap_or_default().into();
        let spec = ToolSpec { name, description, parameters: tool.schema_as_json_value() };
        Tool { server: server.clone(), name: tool.name.to_string(), spec }
    };
    listed().map(name_tool).collect()
}

/// Only what every call format and API can spell.
fn plain_name(name: &str) -> String {
    let plain = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    name.chars().map(plain).take(LONGEST_NAME).collect()
}
