//! Keeps one server connected and runs its calls, away from the front end's thread.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, ClientCapabilities, ClientConfig, Implementation,
    JsonObject, ProtocolVersion,
};
use rmcp::service::{NotificationContext, RunningServiceCancellationToken};
use rmcp::{ClientHandler, Peer, RoleClient, ServiceError};
use tokio::sync::{Notify, mpsc, oneshot, watch};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::config::ServerConfig;
use super::connection::{cause, connect};
use super::output::Output;
use super::process::Process;

/// For closing a server's stdin, or ending its HTTP session.
const CLOSE_TIME: Duration = Duration::from_millis(100);

/// Different for each call that is run.
pub type RunId = u64;

#[derive(Debug)]
pub enum ToolEvent {
    /// For [`Toolbox::handle`](super::Toolbox::handle).
    Server(ServerEvent),
    Result(RunId, Output),
}

/// A server's tools as they are now, or why it is not running.
#[derive(Debug)]
pub struct ServerEvent {
    pub(super) index: usize,
    pub(super) tools: Result<Vec<rmcp::model::Tool>, String>,
}

pub(super) type Sink = Arc<dyn Fn(ToolEvent) + Send + Sync>;

pub(super) enum ServerCommand {
    /// Starts the server if it is not running, as a call does too.
    Start,
    Call(Call),
}

pub(super) struct Call {
    pub id: RunId,
    pub tool: String,
    pub arguments: JsonObject,
    /// Closed when the result is no longer wanted.
    pub wanted: oneshot::Sender<()>,
}

/// nkeep's side of the protocol. It offers a server nothing: no sampling, roots or elicitation.
#[derive(Clone)]
struct Client {
    index: usize,
    config: Arc<ServerConfig>,
    sink: Sink,
}

impl ClientHandler for Client {
    fn get_info(&self) -> ClientConfig {
        let nkeep = Implementation::new("nkeep", env!("CARGO_PKG_VERSION"));
        ClientConfig::new(ClientCapabilities::default(), nkeep)
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }

    async fn on_tool_list_changed(&self, context: NotificationContext<RoleClient>) {
        self.list_again(&context.peer).await;
    }
}

impl Client {
    fn report(&self, tools: Result<Vec<rmcp::model::Tool>, String>) {
        (self.sink)(ToolEvent::Server(ServerEvent { index: self.index, tools }));
    }

    /// If this fails, the earlier list stands.
    async fn list_again(&self, peer: &Peer<RoleClient>) {
        if let Ok(Ok(tools)) = timeout(self.config.start_timeout, peer.list_all_tools()).await {
            self.report(Ok(tools));
        }
    }

    /// Dropping rmcp's future tells the server that the call is cancelled.
    async fn call(self, mut call: Call, peer: Peer<RoleClient>, broken: Arc<Notify>) {
        let request = CallToolRequestParams::new(call.tool).with_arguments(call.arguments);
        let response = tokio::select! {
            biased;
            () = call.wanted.closed() => return,
            response = timeout(self.config.timeout, peer.call_tool_once(request)) => response,
        };
        let output = match response {
            Ok(Ok(CallToolResponse::Complete(result))) => {
                // A call may change the list, and the next prompt must not race the notification.
                let info = peer.peer_info();
                if info.and_then(|info| info.capabilities.tools.as_ref()?.list_changed)
                    == Some(true)
                {
                    self.list_again(&peer).await;
                }
                Output::from(result)
            }
            Ok(Ok(_)) => Output::error("The tool needs an MCP extension that nkeep does not have."),
            Ok(Err(ServiceError::McpError(error))) => Output::error(error.message),
            Ok(Err(ServiceError::TransportClosed)) => {
                Output::error("The tool's server stopped during the call.")
            }
            Ok(Err(ServiceError::TransportSend(error))) => {
                broken.notify_one();
                Output::error(format!("The tool's server failed: {}", cause(&*error.error)))
            }
            Ok(Err(ServiceError::ResponseTooLarge { max_line_length })) => Output::error(format!(
                "The result is over the limit of {} MiB. Ask for a smaller part.",
                max_line_length >> 20
            )),
            Ok(Err(error)) => Output::error(format!("The call failed: {}", cause(&error))),
            Err(_) => Output::error(format!(
                "The call timed out after {:?}, and was cancelled.",
                self.config.timeout
            )),
        };
        tracing::debug!(run = call.id, is_error = output.is_error, "a tool call ended");
        (self.sink)(ToolEvent::Result(call.id, output));
    }
}

pub(super) struct Supervisor {
    client: Client,
    process: Option<Process>,
    /// What closes the connection, and the task that ends when it has closed.
    connection: Option<(RunningServiceCancellationToken, JoinHandle<()>)>,
}

impl Supervisor {
    pub fn new(index: usize, config: ServerConfig, sink: Sink) -> Self {
        let client = Client { index, config: Arc::new(config), sink };
        Self { client, process: None, connection: None }
    }

    /// Runs until the sender of `alive` is dropped, and then ends the server.
    pub async fn run(
        mut self,
        mut requests: mpsc::UnboundedReceiver<ServerCommand>,
        mut alive: watch::Receiver<()>,
    ) {
        let serving = async {
            while let Some(first) = requests.recv().await {
                self.serve(first, &mut requests).await;
            }
        };
        tokio::select! {
            () = serving => {}
            _ = alive.changed() => {}
        }
        self.close().await;
    }

    /// One life of the server.
    async fn serve(
        &mut self,
        first: ServerCommand,
        requests: &mut mpsc::UnboundedReceiver<ServerCommand>,
    ) {
        let (patience, lost) = (self.client.config.start_timeout, Arc::new(Notify::new()));
        let opened = timeout(patience, self.open(lost.clone())).await.unwrap_or_else(|_| {
            Err(anyhow!("it did not answer in {patience:?}; check it, or raise its start-timeout"))
        });
        let peer = match opened {
            Ok(peer) => peer,
            Err(error) => {
                self.fail(format!("{error:#}")).await;
                if let ServerCommand::Call(call) = first {
                    let output = Output::error("Not run: the tool's server could not be started.");
                    (self.client.sink)(ToolEvent::Result(call.id, output));
                }
                return;
            }
        };
        let mut next = Some(first);
        while let Some(request) = next {
            if let ServerCommand::Call(call) = request {
                tokio::spawn(self.client.clone().call(call, peer.clone(), lost.clone()));
            }
            next = tokio::select! {
                biased;
                () = lost.notified() => return self.fail("the connection was lost".into()).await,
                request = requests.recv() => request,
            };
        }
    }

    async fn open(&mut self, lost: Arc<Notify>) -> Result<Peer<RoleClient>> {
        let service = connect(&self.client.config, &self.client, &mut self.process).await?;
        let (peer, closer) = (service.peer().clone(), service.cancellation_token());
        let closed = tokio::spawn(async move {
            service.waiting().await.ok();
            lost.notify_one();
        });
        self.connection = Some((closer, closed));
        let tools = match peer.list_all_tools().await {
            Ok(tools) => tools,
            Err(_) if peer.peer_info().is_some_and(|info| info.capabilities.tools.is_none()) => {
                Vec::new()
            }
            Err(error) => return Err(anyhow!("it did not list its tools: {}", cause(&error))),
        };
        tracing::info!(server = self.client.index, tools = tools.len(), "an MCP server is ready");
        self.client.report(Ok(tools));
        Ok(peer)
    }

    async fn fail(&mut self, reason: String) {
        tracing::warn!(server = self.client.index, "an MCP server failed");
        let details = self.close().await;
        self.client.report(Err([vec![reason], details].concat().join("; ")));
    }

    /// Returns what is known of how the process ended.
    async fn close(&mut self) -> Vec<String> {
        if let Some((closer, closed)) = self.connection.take() {
            closer.cancel();
            timeout(CLOSE_TIME, closed).await.ok();
        }
        match self.process.take() {
            Some(process) => process.end().await,
            None => Vec::new(),
        }
    }
}
