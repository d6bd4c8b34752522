//! Blocking HTTP that can be cancelled, with the hub's rules for tokens, redirects and retries.

use std::cell::Cell;
use std::fmt;
use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use reqwest::header::{AUTHORIZATION, HeaderValue, LOCATION, RANGE};
use reqwest::{Response, StatusCode, Url};
use tokio::runtime::Runtime;

use super::Repo;
use crate::engine::http;
use crate::models::progress::{TICK, Watch};
use crate::models::{Environment, Stage};

const MAX_REDIRECTS: usize = 10;
/// Failures in a row, with nothing gained between them, before giving up.
const MAX_TRIES: u32 = 5;
/// A rate limit that lasts longer is reported instead of sat out.
const MAX_WAIT: Duration = Duration::from_secs(60);

/// A failure that another try may get past.
#[derive(Debug, thiserror::Error)]
#[error("{reason}")]
pub struct Transient {
    reason: String,
    /// The pause that the server asked for.
    wait: Option<Duration>,
}

impl Transient {
    pub fn because(reason: impl Into<String>) -> anyhow::Error {
        Self { reason: reason.into(), wait: None }.into()
    }
}

/// What the hub is asked about.
#[derive(Clone, Copy)]
pub enum Subject<'a> {
    Repo(&'a Repo),
    Search,
}

impl fmt::Display for Subject<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Repo(repo) => repo.fmt(f),
            Self::Search => f.write_str("the list of models"),
        }
    }
}

pub struct Client<'a> {
    pub subject: Subject<'a>,
    pub watch: Watch<'a>,
    environment: &'a Environment,
    endpoint: Url,
    authorization: Option<HeaderValue>,
    /// The hub refused the saved login, so requests go on without it.
    login_expired: Cell<bool>,
    http: reqwest::Client,
    /// `None` only while dropping.
    runtime: Option<Runtime>,
    answered: Cell<bool>,
}

impl<'a> Client<'a> {
    pub fn new(
        environment: &'a Environment,
        subject: Subject<'a>,
        watch: Watch<'a>,
    ) -> Result<Self> {
        let endpoint = Url::parse(&environment.endpoint)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .context("HF_ENDPOINT is not a URL; it should look like https://huggingface.co")?;
        let stray = "the Hugging Face token has stray characters; check HF_TOKEN";
        let authorization =
            match environment.token().map(|token| http::bearer(&token).context(stray)) {
                Some(Err(_)) if environment.token_is_saved() => None,
                other => other.transpose()?,
            };
        let http = http::client(|builder| builder)?;
        let runtime = Some(tokio::runtime::Builder::new_current_thread().enable_all().build()?);
        let (answered, login_expired) = Default::default();
        Ok(Self {
            subject,
            watch,
            environment,
            endpoint,
            authorization,
            login_expired,
            http,
            runtime,
            answered,
        })
    }

    /// The endpoint followed by `path`, with each of its parts escaped.
    pub fn url(&self, path: &str) -> Url {
        let mut url = self.endpoint.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path.split('/'));
        }
        url
    }

    /// One try at a successful reply, from byte `offset` on if the server can do that.
    pub fn get(&self, mut url: Url, offset: u64) -> Result<Response> {
        for _ in 0..MAX_REDIRECTS {
            ensure!(
                url.scheme() == "https" || url.scheme() == self.endpoint.scheme(),
                "the hub pointed to an unencrypted address; check HF_ENDPOINT and any proxy"
            );
            let at_hub = url.origin() == self.endpoint.origin();
            let mut request = self.http.get(url.clone());
            let token = self.authorization.as_ref().filter(|_| at_hub && !self.login_expired.get());
            if let Some(token) = token {
                request = request.header(AUTHORIZATION, token);
            }
            if offset > 0 {
                request = request.header(RANGE, format!("bytes={offset}-"));
            }
            let response = self.wait(&url, async { request.send().await })?;
            self.answered.set(true);
            match header(&response, LOCATION.as_str()) {
                Some(next) if response.status().is_redirection() => {
                    url = url.join(next).context("the hub sent a broken redirect")?;
                }
                _ if response.status().is_success() => return Ok(response),
                // The hub refuses an expired token even for a public repository.
                _ if response.status() == StatusCode::UNAUTHORIZED
                    && token.is_some()
                    && self.environment.token_is_saved() =>
                {
                    tracing::info!("the hub refused the saved login; going on without it");
                    self.login_expired.set(true);
                }
                _ => return Err(self.refusal(&response, at_hub)),
            }
        }
        bail!("the hub redirects in circles; check HF_ENDPOINT and any proxy")
    }

    /// Hands the body to `take`, piece by piece.
    pub fn read(
        &self,
        mut response: Response,
        mut take: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let url = response.url().clone();
        while let Some(piece) = self.wait(&url, response.chunk())? {
            take(&piece)?;
        }
        Ok(())
    }

    /// Repeats `attempt` after transient failures. The count restarts whenever `gained` rises.
    pub fn retrying<T>(
        &self,
        name: &str,
        gained: impl Fn() -> u64,
        mut attempt: impl FnMut() -> Result<T>,
    ) -> Result<T> {
        let (mut failures, mut best) = (0, gained());
        loop {
            let failure = match attempt() {
                Ok(value) => return Ok(value),
                Err(error) => error.downcast::<Transient>()?,
            };
            failures = if gained() > best { 1 } else { failures + 1 };
            best = best.max(gained());
            match self.subject {
                _ if failures < MAX_TRIES => {}
                Subject::Search => bail!("cannot search the hub: {failure}; try again later"),
                repo => {
                    bail!("cannot download {repo}: {failure}; try again later, and it will resume")
                }
            }
            self.watch.announce(Stage::Retrying, &format!("{name} ({failure})"));
            let backoff = self.environment.retry_pause * (1 << (failures - 1));
            self.watch.sleep(failure.wait.unwrap_or(backoff))?;
        }
    }

    pub fn gated(&self) -> anyhow::Error {
        let next = match self.authorization {
            Some(_) if self.login_expired.get() => "and renew your login with `hf auth login`",
            Some(_) => "with the account that your token belongs to",
            None => "and set HF_TOKEN",
        };
        anyhow!("{0} is gated; accept its terms at https://huggingface.co/{0} {next}", self.subject)
    }

    fn wait<T>(&self, url: &Url, work: impl Future<Output = reqwest::Result<T>>) -> Result<T> {
        let runtime = self.runtime.as_ref().context("the client is closed")?;
        let host = url.host_str().unwrap_or_default();
        let start = std::time::Instant::now();
        let mut work = pin!(work);
        let reason = loop {
            self.watch.cancel.check()?;
            match runtime.block_on(async { tokio::time::timeout(TICK, &mut work).await }) {
                Ok(Ok(value)) => return Ok(value),
                Ok(Err(error)) => {
                    let unreachable = error.is_connect() && !self.answered.get();
                    let cause = http::cause(error);
                    ensure!(
                        !unreachable,
                        "cannot reach {host} for {} ({cause}); check your connection",
                        self.subject
                    );
                    break cause;
                }
                Err(_) if start.elapsed() > self.environment.stall_timeout => {
                    break format!("{host} stopped answering");
                }
                Err(_) => {}
            }
        };
        Err(Transient::because(reason))
    }

    fn refusal(&self, response: &Response, at_hub: bool) -> anyhow::Error {
        let (repo, status) = (self.subject, response.status());
        let code = header(response, "x-error-code");
        match status {
            _ if code == Some("GatedRepo") => self.gated(),
            StatusCode::TOO_MANY_REQUESTS => match requested_wait(response) {
                Some(wait) if wait > MAX_WAIT => anyhow!(
                    "the hub's rate limit is reached; try again in {} minutes, or set HF_TOKEN to raise it",
                    wait.as_secs().div_ceil(60)
                ),
                wait => Transient { reason: "the hub's rate limit is reached".into(), wait }.into(),
            },
            // A storage host refuses an expired link, and asking the hub again gives a new one.
            _ if status.is_server_error() || status == StatusCode::REQUEST_TIMEOUT || !at_hub => {
                Transient::because(format!("the server answered {status}"))
            }
            _ if matches!(repo, Subject::Search) => anyhow!(
                "the hub answered {status} to a search, which a mirror may not offer; check \
                 HF_ENDPOINT and HF_TOKEN, or name a repository as OWNER/REPO"
            ),
            StatusCode::UNAUTHORIZED if self.login_expired.get() => anyhow!(
                "{repo} is not public, and the hub refused your saved login; check the name, or run `hf auth login`"
            ),
            StatusCode::UNAUTHORIZED if self.authorization.is_some() && code.is_none() => {
                anyhow!("the hub did not accept your token for {repo}; renew HF_TOKEN or unset it")
            }
            _ if code == Some("EntryNotFound") => {
                anyhow!("{repo} lists a file that the hub does not have; try again later")
            }
            // The hub answers 401 for a missing repository, so as not to reveal private ones.
            StatusCode::UNAUTHORIZED | StatusCode::NOT_FOUND => anyhow!(
                "{repo} is not on this machine or the hub; check the name, or set HF_TOKEN if it is private"
            ),
            StatusCode::FORBIDDEN => anyhow!(
                "the hub refuses access to {repo}; check the name, and that HF_TOKEN may read it"
            ),
            _ => anyhow!("the hub answered {status} for {repo}; check HF_ENDPOINT and any proxy"),
        }
    }
}

impl Drop for Client<'_> {
    fn drop(&mut self) {
        // Dropping a runtime waits for name look-ups, which would hold up a cancellation.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

pub fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

/// Reads `Retry-After: 55`, or the hub's `RateLimit: "api";r=0;t=55`.
fn requested_wait(response: &Response) -> Option<Duration> {
    let reset =
        || header(response, "ratelimit")?.split(';').find_map(|p| p.trim().strip_prefix("t="));
    header(response, "retry-after").or_else(reset)?.parse().ok().map(Duration::from_secs)
}
