//! Searching the hub's GGUF repositories.

use anyhow::{Result, ensure};

use super::hub::{self, Client, Repo, Revision, Subject};
use super::progress::Watch;
use super::variant::{self, Variant};
use super::{Cancel, Library, projector};

const MOST_REPOS: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Found {
    pub repo: String,
    /// In the last month.
    pub downloads: u64,
    /// Smallest first, or why they cannot be listed, as when the repository is gated.
    pub offers: Result<Vec<Offer>, String>,
}

/// One quantisation in a repository.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Offer {
    /// `owner/repo:quant`. It may end in a file's name, and so hold control characters.
    pub spec: String,
    /// The bytes to download, over all parts and the projector.
    pub size: u64,
    pub sees: bool,
    /// It is what the repository's name alone would fetch.
    pub is_default: bool,
}

impl Library {
    /// The most downloaded repositories that match `words`. This blocks.
    pub fn search(&self, words: &str, cancel: &Cancel) -> Result<Vec<Found>> {
        ensure!(!words.trim().is_empty(), "give some words to search for, such as qwen3 4b");
        ensure!(!self.environment.offline, "HF_HUB_OFFLINE is set; unset it to search the hub");
        let client = Client::new(&self.environment, Subject::Search, quietly(cancel))?;
        let repos = hub::search(&client, words.trim(), MOST_REPOS)?;
        let found: Vec<_> = std::thread::scope(|scope| {
            let list = |repo| scope.spawn(move || self.offers(repo, cancel));
            let threads: Vec<_> = repos.iter().map(|(repo, _)| list(repo)).collect();
            let found = repos.iter().zip(threads).map(|((repo, downloads), thread)| {
                let offers = thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
                let offers = offers.map_err(|error| format!("{error:#}"));
                Found { repo: repo.to_string(), downloads: *downloads, offers }
            });
            found.filter(|found| !found.offers.as_ref().is_ok_and(Vec::is_empty)).collect()
        });
        cancel.check()?;
        Ok(found)
    }

    fn offers(&self, repo: &Repo, cancel: &Cancel) -> Result<Vec<Offer>> {
        let client = Client::new(&self.environment, Subject::Repo(repo), quietly(cancel))?;
        let files = Revision::latest(&client)?.files;
        let names: Vec<_> = files.keys().cloned().collect();
        let all = variant::variants(&names);
        let default = variant::choose(&all, None);
        let offer = |variant: &Variant| {
            let wanted = projector::with_projector(variant, &names);
            Offer {
                spec: format!("{repo}:{}", variant.selector(&all)),
                size: wanted.iter().fold(0, |sum: u64, name| sum.saturating_add(files[name].size)),
                sees: wanted.len() > variant.parts.len(),
                is_default: default == Some(variant),
            }
        };
        let mut offers: Vec<_> = all.iter().map(offer).collect();
        offers.sort_by_key(|offer| offer.size);
        Ok(offers)
    }
}

fn quietly(cancel: &Cancel) -> Watch<'_> {
    Watch { report: &|_| {}, cancel }
}
