//! Fetches the one address that the user typed, and nothing that the page refers to.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use reqwest::Url;
use reqwest::header::CONTENT_TYPE;

use super::attached::{ATTACHED_LIMIT, Attached};
use super::convert::{Format, declared_encoding};
use super::file::FileReader;
use super::kind::{Kind, extension};
use super::redirects;
use crate::config::check_size;
use crate::engine::http;
use crate::models::Cancel;

const LONGEST_SILENCE: Duration = Duration::from_secs(15);
const LONGEST_FETCH: Duration = Duration::from_secs(120);
const CANCEL_POLL: Duration = Duration::from_millis(20);

pub fn read(address: &str, files: FileReader, cancel: &Cancel) -> Result<Attached> {
    let url = Url::parse(address).context("that is no web address")?;
    let bare = without_password(&url);
    let name = if bare == url { address.to_owned() } else { bare.into() };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let fetched = runtime.block_on(async {
        let cancelled = async {
            while !cancel.is_cancelled() {
                tokio::time::sleep(CANCEL_POLL).await;
            }
        };
        tokio::select! {
            fetched = get(&url, &name) => fetched,
            () = cancelled => bail!("stopped"),
        }
    });
    // Otherwise this would wait for a name lookup that was given up.
    runtime.shutdown_background();
    let Fetched { url, media_type, mut bytes } = fetched?;

    let ending = match extension(Path::new(url.path())) {
        _ if media_type.contains("html") => "html".into(),
        _ if media_type.contains("wordprocessingml") => "docx".into(),
        ending => ending,
    };
    let kind = Kind::of(&bytes, &ending);
    let is_text = matches!(kind, Kind::Text | Kind::Document(Format::Html));
    if let Some(encoding) = declared_encoding(media_type.as_bytes()).filter(|_| is_text) {
        // The mark makes the server's word count over the page's own.
        bytes = format!("\u{feff}{}", encoding.decode(&bytes).0).into_bytes();
    }
    files.fetched_from(&without_password(&url)).take(&name, kind, bytes, None)
}

/// The name and the links go to the model and into the session.
fn without_password(url: &Url) -> Url {
    let mut bare = url.clone();
    let _ = (bare.set_username(""), bare.set_password(None));
    bare
}

struct Fetched {
    /// After any redirects.
    url: Url,
    /// In lower case.
    media_type: String,
    bytes: Vec<u8>,
}

async fn get(url: &Url, name: &str) -> Result<Fetched> {
    let client = http::client(|client| {
        let client = client.connect_timeout(LONGEST_SILENCE).read_timeout(LONGEST_SILENCE);
        redirects::guard(client.timeout(LONGEST_FETCH), url)
    })?;
    let failed = |error| anyhow!("cannot fetch {name}: {}; check the address", http::cause(error));
    let mut response = client.get(url.clone()).send().await.map_err(failed)?;
    let status = response.status();
    ensure!(status.is_success(), "{name} answered {status}; check the address, or save the page");
    let media_type = response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let (media_type, mut body) = (media_type.unwrap_or_default().to_lowercase(), Vec::new());
    check_size(response.content_length().unwrap_or(0) as usize, name, ATTACHED_LIMIT)?;
    while let Some(chunk) = response.chunk().await.map_err(failed)? {
        body.extend(chunk);
        check_size(body.len(), name, ATTACHED_LIMIT)?;
    }
    Ok(Fetched { url: response.url().clone(), media_type, bytes: body })
}
