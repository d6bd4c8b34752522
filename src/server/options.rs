//! Where to listen, whom to answer, and what a request gets unless it says otherwise.

use std::io::ErrorKind;
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};

use anyhow::{Context, Result, anyhow, ensure};

use crate::app::ReplyOptions;
use crate::config::ServeConfig;

const HOST: &str = "127.0.0.1";
const PORT: u16 = 8080;

#[derive(Clone)]
pub struct Options {
    pub host: String,
    /// 0 takes any that is free.
    pub port: u16,
    pub key: Option<String>,
    pub allow_hosts: Vec<String>,
    pub allow_origins: Vec<String>,
    /// More names for the model. The first is the one that is listed.
    pub aliases: Vec<String>,
    pub thinking: Option<bool>,
    /// Whether a marker that a plain prompt spells is a control token.
    pub parse_special: bool,
    pub reply: ReplyOptions,
}

impl Options {
    /// With the key from `NKEEP_API_KEY`.
    pub fn new(config: &ServeConfig) -> Self {
        let key = std::env::var("NKEEP_API_KEY").ok().map(|key| key.trim().to_owned());
        Self {
            host: config.host.clone().unwrap_or(HOST.into()),
            port: config.port.unwrap_or(PORT),
            key: key.filter(|key| !key.is_empty()),
            allow_hosts: config.allow_hosts.clone(),
            allow_origins: config.allow_origins.clone(),
            aliases: Vec::new(),
            thinking: None,
            parse_special: false,
            reply: ReplyOptions::default(),
        }
    }

    /// Takes `PORT` or `HOST:PORT`. An empty one changes nothing.
    pub fn with_address(mut self, typed: &str) -> Result<Self> {
        let typed = typed.trim();
        if !typed.is_empty() {
            let (host, port) = typed.rsplit_once(':').unwrap_or(("", typed));
            self.port = port.parse().ok().with_context(|| {
                format!("{typed:?} has no port; give one such as 8080, or 127.0.0.1:8080")
            })?;
            if !host.is_empty() {
                self.host = host.into();
            }
        }
        Ok(self)
    }

    /// Without a key it must be on loopback.
    pub fn address(&self) -> Result<SocketAddr> {
        let host = bare(&self.host);
        let found = (host, self.port).to_socket_addrs().ok();
        let address =
            found.and_then(|all| all.min_by_key(|it| it.is_ipv6())).with_context(|| {
                format!("cannot find the host {host:?}; give an address of this machine")
            })?;
        ensure!(
            address.ip().is_loopback() || self.key.is_some(),
            "other machines can reach {host}; set NKEEP_API_KEY to a secret that clients must \
             send, or listen on {HOST}"
        );
        Ok(address)
    }

    /// Takes the port.
    pub fn listen(&self) -> Result<TcpListener> {
        let address = self.address()?;
        TcpListener::bind(address).map_err(|error| {
            let what = if error.kind() == ErrorKind::AddrNotAvailable { "host" } else { "port" };
            anyhow!("cannot listen on {address} ({error}); choose another {what}")
        })
    }
}

/// An IPv6 address without the brackets that it has in a URL.
pub fn bare(host: &str) -> &str {
    host.trim_matches(['[', ']'])
}
