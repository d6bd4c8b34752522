//! Where a server is, and the secrets that go with it.

use std::fmt;
use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use reqwest::Url;
use reqwest::header::HeaderValue;

use crate::engine::http;

const EXCERPT_BYTES: usize = 300;
/// A word that holds this much of the key's start is a quote of it.
const TELLING_KEY_BYTES: usize = 6;

/// Shown, with `Display` or `Debug`, as its host and port alone.
#[derive(Clone, PartialEq, Eq)]
pub struct Server {
    /// What `models` and `chat/completions` are under.
    api: Url,
    key: Option<String>,
    /// A reply that gets no further for this long has stalled.
    pub stall_timeout: Duration,
}

impl Server {
    /// The errors repeat neither argument.
    pub fn new(address: &str, key: Option<&str>) -> Result<Self> {
        let address = address.trim();
        let scheme = if address.contains("://") { "" } else { "http://" };
        let mut api = Url::parse(&format!("{scheme}{address}"))
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .context("--server needs an http or https address, such as http://localhost:8080")?;
        let path = api.path().trim_end_matches('/');
        let path = path.trim_end_matches("/completions").trim_end_matches("/chat");
        let is_version = |part: &str| matches!(part.as_bytes(), [b'v', b'0'..=b'9', ..]);
        let version = if path.split('/').any(is_version) { "" } else { "/v1" };
        api.set_path(&format!("{path}{version}"));

        let key = key.map(str::trim).filter(|key| !key.is_empty());
        if let Some(key) = key {
            ensure!(
                http::bearer(key).is_some(),
                "NKEEP_API_KEY has stray characters; set it again"
            );
            ensure!(
                api.username().is_empty() && api.password().is_none(),
                "there is both a login in the --server address and NKEEP_API_KEY; remove one"
            );
        }
        Ok(Self { api, key: key.map(String::from), stall_timeout: Duration::from_secs(120) })
    }

    /// An endpoint of the OpenAI API.
    pub(super) fn api(&self, endpoint: &str) -> Url {
        self.at(self.api.path(), endpoint)
    }

    /// One of llama-server's own endpoints.
    pub(super) fn native(&self, endpoint: &str) -> Url {
        self.at(self.api.path().trim_end_matches("/v1"), endpoint)
    }

    fn at(&self, folder: &str, endpoint: &str) -> Url {
        let mut url = self.api.clone();
        url.set_path(&format!("{folder}/{endpoint}"));
        url
    }

    pub(super) fn authorization(&self) -> Option<HeaderValue> {
        http::bearer(self.key.as_ref()?)
    }

    pub(super) fn is_loopback(&self) -> bool {
        let host = self.api.host_str().unwrap_or_default().trim_matches(['[', ']']);
        host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    }

    pub(super) fn exposes_key(&self) -> bool {
        self.key.is_some() && self.api.scheme() == "http" && !self.is_loopback()
    }

    /// The server's own words on one short line. Some quote the credentials that they refuse.
    pub(super) fn excerpt(&self, text: &str) -> String {
        let login = self.api.password().unwrap_or(self.api.username());
        let secrets = [self.key.as_deref(), Some(login), self.api.query()];
        let secrets = secrets.into_iter().flatten().filter(|secret| !secret.is_empty());
        let text = secrets.fold(text.to_owned(), |text, secret| text.replace(secret, "***"));
        let key_start = self.key.as_deref().and_then(|key| key.get(..TELLING_KEY_BYTES));
        let words = text.split_whitespace().map(|word| {
            if key_start.is_some_and(|start| word.contains(start)) { "***" } else { word }
        });
        let line = words.collect::<Vec<_>>().join(" ");
        let kept = &line[..line.floor_char_boundary(EXCERPT_BYTES)];
        if kept.len() < line.len() { format!("{kept}…") } else { line }
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.api.host_str().unwrap_or_default())?;
        self.api.port().map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Server({self})")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_may_be_given_in_any_usual_form() {
        for address in ["h:1/a", " http://h:1/a/", "HTTP://h:1/a/v1/", "h:1/a/v1/chat/completions"]
        {
            let server = Server::new(address, None).unwrap();
            assert_eq!(server.api("models").as_str(), "http://h:1/a/v1/models");
            assert_eq!(server.native("props").as_str(), "http://h:1/a/props");
        }
        let server = Server::new("https://h/v1beta/openai", None).unwrap();
        assert_eq!(server.api("models").as_str(), "https://h/v1beta/openai/models");
    }

    #[test]
    fn secrets_are_never_shown() {
        let server = Server::new("https://me:secret@h/v1?key=secret", None).unwrap();
        assert_eq!(format!("{server} {server:?}"), "h Server(h)");
        for (address, key) in [("ftp://me:secret@h", ""), ("h", "secret\nx"), ("me:secret@h", "k")]
        {
            let error = Server::new(address, Some(key)).unwrap_err();
            assert!(!format!("{error:#}").contains("secret"));
        }
    }
}
