//! The files that flags name.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::attach::{Reader, Source};
use crate::chat::Content;
use crate::config::expand_home;

/// Bytes of names in the list of what a folder gave.
const LISTING_ROOM: usize = 2000;

/// What `--file` and `--image` attach.
#[derive(Clone, Debug, Default)]
pub struct Files(Vec<PathBuf>);

impl Files {
    pub fn new(files: &[PathBuf], images: &[String]) -> Self {
        let images = images.iter().flat_map(|list| split_list(list));
        Self(images.chain(files.iter().cloned()).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// With the lines that say what was taken and what was left out.
    pub fn read(&self, reader: &Reader) -> Result<(Content, Vec<String>)> {
        let (mut content, mut listing) = (Content::default(), Vec::new());
        for name in &self.0 {
            let attached = reader.read(&Source::named(name))?;
            content.append(&attached.content);
            listing.extend(attached.listing(LISTING_ROOM));
        }
        Ok((content, listing))
    }
}

/// As in llama.cpp, commas part the names, unless a file has that very name.
pub fn split_list(list: &str) -> Vec<PathBuf> {
    match expand_home(list) {
        whole if whole.exists() || list.contains(['{', '?']) => vec![list.into()],
        _ => list.split(',').map(PathBuf::from).collect(),
    }
}

/// Fails before a model is downloaded or loaded for nothing.
pub fn existing_gguf(flag: &str, path: &Path) -> Result<PathBuf> {
    let path = path.to_str().map_or(path.into(), expand_home);
    let name = path.display();
    let kind = path.metadata().with_context(|| format!("{flag}: cannot read {name}"))?;
    ensure!(kind.is_file(), "{flag}: {name} is not a file; name a GGUF file");
    Ok(std::path::absolute(&path)?)
}
