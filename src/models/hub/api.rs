//! Asks the hub which repositories there are, and what one holds. Every name in the answer is checked here, once.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use reqwest::Url;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::client::header;
use super::{Client, HubSpec, Repo};
use crate::models::{Stage, disk};

const MAX_REPLY_BYTES: usize = 32 << 20;
/// A page has up to a thousand files.
const MAX_PAGES: usize = 100;
const LISTINGS_TO_SIFT: usize = 500;

#[derive(Clone, Debug)]
pub struct RemoteFile {
    pub size: u64,
    /// The SHA-256 of a large file, or git's SHA-1 of a small one, in hex. It names the blob.
    pub id: String,
}

/// The latest commit of a repository, with its files by path.
#[derive(Debug)]
pub struct Revision {
    pub commit: String,
    pub files: BTreeMap<String, RemoteFile>,
}

#[derive(Deserialize)]
struct Info {
    sha: String,
}

#[derive(Deserialize)]
struct TreeItem {
    #[serde(rename = "type")]
    kind: String,
    path: String,
    #[serde(flatten)]
    git: Object,
    lfs: Option<Object>,
}

#[derive(Deserialize)]
struct Object {
    #[serde(default)]
    oid: String,
    #[serde(default)]
    size: u64,
}

impl Revision {
    pub fn latest(client: &Client) -> Result<Self> {
        let repo = client.subject;
        client.watch.announce(Stage::Finding, &repo.to_string());
        let (info, _): (Info, _) =
            page(client, &client.url(&format!("api/models/{repo}/revision/main")))?;
        ensure!(
            is_hex(&info.sha, 40),
            "the hub named no valid commit for {repo}; check HF_ENDPOINT"
        );
        let mut revision = Self { commit: info.sha, files: BTreeMap::new() };

        let mut url = client.url(&format!("api/models/{repo}/tree/{}", revision.commit));
        url.set_query(Some("recursive=true"));
        for _ in 0..MAX_PAGES {
            let (entries, next): (Vec<TreeItem>, _) = page(client, &url)?;
            for entry in entries {
                revision.add(entry, client)?;
            }
            let Some(next) = next else { return Ok(revision) };
            url = next;
        }
        bail!("{repo} has too many files to be a model; check the name")
    }

    fn add(&mut self, entry: TreeItem, client: &Client) -> Result<()> {
        if entry.kind != "file" || !disk::is_plain_relative(&entry.path) {
            return Ok(());
        }
        let (object, digits) = entry.lfs.map_or((entry.git, 40), |lfs| (lfs, 64));
        // The hub masks checksums from those who may list a repository but not download it.
        if object.oid.starts_with('*') {
            return Err(client.gated());
        }
        let path = entry.path;
        ensure!(
            is_hex(&object.oid, digits),
            "the hub gave no valid checksum for {path}; check HF_ENDPOINT"
        );
        self.files.insert(path, RemoteFile { size: object.size, id: object.oid });
        Ok(())
    }
}

/// One result of a search.
#[derive(Deserialize)]
struct Listing {
    id: String,
    #[serde(default)]
    downloads: u64,
    pipeline_tag: Option<String>,
}

/// Up to `most` GGUF repositories of models that write text, each with its downloads in the last
/// month, the highest first.
pub fn search(client: &Client, words: &str, most: usize) -> Result<Vec<(Repo, u64)>> {
    // Some of the results are embedding or image models.
    let mut found = text_models_named(client, words, most * 3)?;
    // The hub promises only to find its text within a name, where no space can be.
    let longest = words.split_whitespace().max_by_key(|word| word.len()).unwrap_or(words);
    if found.is_empty() && longest != words {
        found = text_models_named(client, longest, LISTINGS_TO_SIFT)?;
        found.retain(|(repo, _)| {
            let name = repo.to_string().to_lowercase();
            words.split_whitespace().all(|word| name.contains(&word.to_lowercase()))
        });
    }
    found.truncate(most);
    Ok(found)
}

fn text_models_named(client: &Client, text: &str, limit: usize) -> Result<Vec<(Repo, u64)>> {
    const WRITERS: [&str; 4] =
        ["text-generation", "image-text-to-text", "any-to-any", "text2text-generation"];
    let (mut url, limit) = (client.url("api/models"), limit.to_string());
    let query = [("filter", "gguf"), ("search", text), ("sort", "downloads"), ("limit", &limit)];
    url.query_pairs_mut().extend_pairs(query);
    let (listings, _): (Vec<Listing>, _) = page(client, &url)?;
    let writes = |it: &Listing| it.pipeline_tag.as_deref().is_none_or(|tag| WRITERS.contains(&tag));
    let repo = |listing: Listing| Some((HubSpec::parse(&listing.id)?.repo, listing.downloads));
    Ok(listings.into_iter().filter(writes).filter_map(repo).collect())
}

fn is_hex(text: &str, digits: usize) -> bool {
    text.len() == digits && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

/// One JSON reply, and the address of the next page.
fn page<T: DeserializeOwned>(client: &Client, url: &Url) -> Result<(T, Option<Url>)> {
    let unexpected =
        "the hub's reply is not the list that was asked for; check HF_ENDPOINT and any proxy";
    let attempt = || {
        let response = client.get(url.clone(), 0)?;
        let next = header(&response, "link").and_then(next_link);
        let next = next.map(|link| response.url().join(link)).transpose().context(unexpected)?;
        let mut body = Vec::new();
        client.read(response, |piece| {
            body.extend_from_slice(piece);
            ensure!(body.len() <= MAX_REPLY_BYTES, unexpected);
            Ok(())
        })?;
        Ok((serde_json::from_slice(&body).ok().context(unexpected)?, next))
    };
    client.retrying(&client.subject.to_string(), || 0, attempt)
}

/// Reads `<URL>; rel="next"` from a list of links.
fn next_link(links: &str) -> Option<&str> {
    let mut links = links.split('<').filter_map(|link| link.split_once('>'));
    links.find(|(_, about)| about.replace('"', "").contains("rel=next")).map(|(url, _)| url)
}
