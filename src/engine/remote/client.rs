//! Blocking HTTP to one server, which gives way to the engine's commands.

use std::pin::pin;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail, ensure};
use reqwest::header::AUTHORIZATION;
use reqwest::{Response, StatusCode, Url};
use serde_json::Value;
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use super::server::Server;
use crate::engine::http;

/// How often a wait looks for commands.
const TICK: Duration = Duration::from_millis(10);
/// For an answer that takes the server no work.
const PROMPT_ANSWER: Duration = Duration::from_secs(20);
const MAX_BODY: usize = 16 << 20;

/// A command came that makes the wait pointless. It is still in its mailbox.
#[derive(Debug, thiserror::Error)]
#[error("stopped before the server answered")]
pub struct Interrupted;

/// An answer other than success.
#[derive(Debug, thiserror::Error)]
#[error("{line}")]
pub struct HttpError {
    status: StatusCode,
    /// As the server sent it, so not for display.
    body: String,
    line: String,
}

impl HttpError {
    pub fn status(&self) -> u16 {
        self.status.as_u16()
    }

    /// `phrase` is in lower case.
    pub fn mentions(&self, phrase: &str) -> bool {
        self.body.to_lowercase().contains(phrase)
    }
}

/// Asked throughout a wait whether to end it with `Interrupted`.
pub type GiveWay<'a> = dyn FnMut() -> bool + 'a;

pub struct Client {
    server: Server,
    http: reqwest::Client,
    runtime: Handle,
    /// Dropping it ends the runtime's thread.
    _running: oneshot::Sender<()>,
}

impl Client {
    pub fn new(server: Server) -> Result<Self> {
        let http = http::client(|builder| {
            let builder = builder.connect_timeout(PROMPT_ANSWER).pool_max_idle_per_host(0);
            if server.is_loopback() { builder.no_proxy() } else { builder }
        })?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (handle, (running, ended)) = (runtime.handle().clone(), oneshot::channel());
        // Always running, so that a dropped response closes its connection and the server stops.
        std::thread::Builder::new().name("http".into()).spawn(move || {
            let _ = runtime.block_on(ended);
            runtime.shutdown_background();
        })?;
        Ok(Self { server, http, runtime: handle, _running: running })
    }

    pub fn server(&self) -> &Server {
        &self.server
    }

    /// A POST if there is a body, else a GET.
    pub fn json(&self, url: Url, body: Option<&Value>, give_way: &mut GiveWay) -> Result<Value> {
        let response = self.send(url, body, PROMPT_ANSWER, give_way)?;
        serde_json::from_slice(&self.body(response, give_way)?).map_err(|_| {
            anyhow!(
                "{} does not answer as an OpenAI-compatible server; check --server",
                self.server
            )
        })
    }

    pub fn send(
        &self,
        url: Url,
        body: Option<&Value>,
        patience: Duration,
        give_way: &mut GiveWay,
    ) -> Result<Response> {
        let mut request = match body {
            Some(body) => self.http.post(url).json(body),
            None => self.http.get(url),
        };
        if let Some(key) = self.server.authorization() {
            request = request.header(AUTHORIZATION, key);
        }
        let response =
            self.wait(async { request.send().await }, Instant::now() + patience, give_way)?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let body = String::from_utf8_lossy(&self.body(response, give_way)?).into_owned();
        tracing::warn!(%status, "the server answered with an error");
        bail!(HttpError { status, line: self.explain(status, &body), body })
    }

    pub fn wait<T>(
        &self,
        work: impl Future<Output = reqwest::Result<T>>,
        deadline: Instant,
        give_way: &mut GiveWay,
    ) -> Result<T> {
        let (server, mut work) = (&self.server, pin!(work));
        loop {
            ensure!(!give_way(), Interrupted);
            ensure!(Instant::now() < deadline, "{server} stopped answering; try again");
            match self.runtime.block_on(async { tokio::time::timeout(TICK, &mut work).await }) {
                Ok(Ok(value)) => return Ok(value),
                Ok(Err(error)) if error.is_connect() => bail!(
                    "cannot reach {server} ({}); check that it is running, and its address",
                    http::cause(error)
                ),
                Ok(Err(error)) => {
                    bail!("lost the connection to {server} ({}); try again", http::cause(error))
                }
                Err(_) => {}
            }
        }
    }

    fn body(&self, mut response: Response, give_way: &mut GiveWay) -> Result<Vec<u8>> {
        let (mut body, deadline) = (Vec::new(), Instant::now() + PROMPT_ANSWER);
        while let Some(piece) = self.wait(response.chunk(), deadline, give_way)? {
            body.extend_from_slice(&piece);
            ensure!(
                body.len() <= MAX_BODY,
                "{} sent an answer of over 16 MiB; check --server",
                self.server
            );
        }
        Ok(body)
    }

    /// The server's own words from an error object, on one short line.
    pub fn quote(&self, error: &Value) -> Option<String> {
        let places = ["/error/message", "/error", "/message", "/detail", "/detail/0/msg", ""];
        let message = places.iter().find_map(|place| error.pointer(place)?.as_str())?;
        Some(self.server.excerpt(message))
    }

    fn explain(&self, status: StatusCode, body: &str) -> String {
        let server = &self.server;
        let next = match status.as_u16() {
            // Its words are left out, since they may quote part of the key.
            401 if server.authorization().is_some() => {
                return format!("{server} did not accept the key ({status}); check NKEEP_API_KEY");
            }
            401 => return format!("{server} asks for a key ({status}); set NKEEP_API_KEY"),
            403 if server.authorization().is_some() => {
                "check that the account of NKEEP_API_KEY may use this model"
            }
            403 => "if it needs a key, set NKEEP_API_KEY",
            300..=399 => "nkeep follows no redirects, so give --server the final address",
            404 | 405 => "check its address and the model's name",
            408 | 429 | 500.. => "try again later",
            _ => "check the message, the settings, and --ctx-size or /ctx-size",
        };
        let words = serde_json::from_str(body).ok().and_then(|error| self.quote(&error));
        let words = words.map(|words| format!(" ({words})")).unwrap_or_default();
        format!("{server} answered {status}{words}; {next}")
    }
}
