//! The handshake with one server, over stdio or streamable HTTP.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use reqwest::header::{HeaderName, HeaderValue};
use reqwest::redirect::{Attempt, Policy};
use reqwest::{StatusCode, Url};
use rmcp::model::ProtocolVersion;
use rmcp::service::{
    ClientInitializeError, ClientLifecycleMode, RunningService, serve_client_with_lifecycle,
};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::common::client_side_sse::FixedInterval;
use rmcp::transport::streamable_http_client::{
    StreamableHttpClientTransportConfig, StreamableHttpError,
};
use rmcp::{ClientHandler, RoleClient};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream};
use tokio::process::ChildStdout;

use super::config::{ServerConfig, expand};
use super::process::Process;
use crate::engine::http;
use crate::surrogates::without_lone_surrogates;

/// rmcp refuses a longer one.
const LONGEST_LINE: u64 = 16 << 20;
const MOST_REDIRECTS: usize = 5;
const MOST_RECONNECTS: usize = 4;
const RECONNECT_PAUSE: Duration = Duration::from_millis(250);

/// Leaves the server's process in `process`, also when it fails or is given up.
pub async fn connect<C: ClientHandler + Clone>(
    config: &ServerConfig,
    client: &C,
    process: &mut Option<Process>,
) -> Result<RunningService<RoleClient, C>> {
    // Older servers may ignore or die of the newer handshake, so theirs comes first.
    let older = handshake(config, client, ClientLifecycleMode::Initialize, process).await?;
    let refusal = match older {
        Err(refusal @ ClientInitializeError::JsonRpcError(_)) => refusal,
        outcome => return outcome.map_err(explain),
    };
    let newer = ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::LATEST] };
    handshake(config, client, newer, process).await?.map_err(|_| explain(refusal))
}

async fn handshake<C: ClientHandler + Clone>(
    config: &ServerConfig,
    client: &C,
    mode: ClientLifecycleMode,
    process: &mut Option<Process>,
) -> Result<Result<RunningService<RoleClient, C>, ClientInitializeError>> {
    let Some(program) = &config.command else {
        let transport = over_http(config)?;
        return Ok(serve_client_with_lifecycle(client.clone(), transport, mode).await);
    };
    let (started, stdout, stdin) = Process::spawn(program, config)?;
    *process = Some(started);
    Ok(serve_client_with_lifecycle(client.clone(), (mended(stdout), stdin), mode).await)
}

/// rmcp skips a line that is not valid Unicode, which would leave its call to time out.
fn mended(stdout: ChildStdout) -> DuplexStream {
    let ((mut sink, mended), mut stdout) = (tokio::io::duplex(64 << 10), BufReader::new(stdout));
    tokio::spawn(async move {
        let mut line = Vec::new();
        while (&mut stdout).take(LONGEST_LINE).read_until(b'\n', &mut line).await? > 0 {
            let text = without_lone_surrogates(&String::from_utf8_lossy(&line));
            sink.write_all(text.as_bytes()).await?;
            line.clear();
        }
        std::io::Result::Ok(())
    });
    mended
}

fn over_http(config: &ServerConfig) -> Result<StreamableHttpClientTransport<reqwest::Client>> {
    let url = Url::parse(&expand(config.url.as_deref().unwrap_or_default())?);
    let url = url.ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.context("its url should be like http://localhost:3001/mcp")?;
    let mut options = StreamableHttpClientTransportConfig::with_uri(url.as_str());
    // Without a limit, a call to a server that has died would wait for its time-out.
    let mut retries = FixedInterval::default();
    (retries.max_times, retries.duration) = (Some(MOST_RECONNECTS), RECONNECT_PAUSE);
    options.retry_config = Arc::new(retries);
    for (name, value) in &config.headers {
        let header =
            HeaderName::try_from(name).ok().zip(HeaderValue::try_from(expand(value)?).ok());
        ensure!(header.is_some(), "its header {name} has a character that HTTP does not allow");
        options.custom_headers.extend(header);
    }
    let is_local = matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
    let client = http::client(|builder| {
        let builder = builder.redirect(Policy::custom(follow_within_origin));
        // A connection that the server has closed meanwhile would fail a call.
        let builder = builder.pool_max_idle_per_host(0);
        if is_local { builder.no_proxy() } else { builder }
    })?;
    Ok(StreamableHttpClientTransport::with_client(client, options))
}

/// Many servers send `/mcp` on to `/mcp/`. The headers must reach no other host.
fn follow_within_origin(attempt: Attempt) -> reqwest::redirect::Action {
    let earlier = attempt.previous();
    let follows = earlier.len() <= MOST_REDIRECTS
        && earlier.iter().all(|url| url.origin() == attempt.url().origin())
        && matches!(
            attempt.status(),
            StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT
        );
    if follows { attempt.follow() } else { attempt.stop() }
}

fn explain(error: ClientInitializeError) -> anyhow::Error {
    match error {
        _ if error.is_authorization_required() => {
            anyhow!("it asks for a key; give it an Authorization entry in headers")
        }
        ClientInitializeError::ConnectionClosed(_) => anyhow!("it ended before it answered"),
        ClientInitializeError::TransportError { error, .. } => match cause(&*error.error) {
            why if why.contains("HTTP 404") || why.contains("HTTP 405") => anyhow!(
                "{}; its url must be that of streamable HTTP, which mostly ends in /mcp",
                why.trim_end_matches([':', ' '])
            ),
            why => anyhow!(why),
        },
        error => anyhow!(error.to_string()),
    }
}

/// Only the root cause, as the rest repeats the URL, which may hold a key.
pub fn cause(error: &(dyn std::error::Error + 'static)) -> String {
    let error: &(dyn std::error::Error + 'static) = match error.downcast_ref() {
        // rmcp does not give this as its source.
        Some(StreamableHttpError::<reqwest::Error>::Client(inner)) => inner,
        _ => error,
    };
    let root = anyhow::Chain::new(error).last().unwrap_or(error).to_string();
    let root = root.split(" for url (").next().unwrap_or_default();
    // It may be a whole error page.
    String::from_iter(root.lines().next().unwrap_or_default().chars().take(200))
}
