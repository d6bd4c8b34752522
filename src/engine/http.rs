//! What every HTTP client of nkeep has in common.

use anyhow::{Result, anyhow};
use reqwest::ClientBuilder;
use reqwest::header::HeaderValue;

/// It follows no redirect by itself, so a secret goes only where the caller sends it.
pub fn client(adjust: impl FnOnce(ClientBuilder) -> ClientBuilder) -> Result<reqwest::Client> {
    // This fails only where a provider is installed already.
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds quickly")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let builder = reqwest::Client::builder()
        .user_agent(concat!("nkeep/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none());
    adjust(builder).build().map_err(|error| {
        let next = "install the system's CA certificates (the package ca-certificates)";
        anyhow!("cannot set up HTTPS ({}); {next}", cause(error))
    })
}

/// An `Authorization` value that is never printed; `None` if the secret cannot be in a header.
pub fn bearer(secret: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::try_from(format!("Bearer {secret}")).ok()?;
    value.set_sensitive(true);
    Some(value)
}

/// Only the root cause, as the rest repeats the URL, which may hold a secret.
pub fn cause(error: reqwest::Error) -> String {
    anyhow::Error::new(error.without_url()).root_cause().to_string()
}
