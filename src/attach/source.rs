//! What a name stands for: a file or a part of it, a folder, a glob or a web page.

use std::path::{Path, PathBuf};

use super::excerpt::Excerpt;
use super::kind::Kind;
use crate::config::expand_home;

const GLOB_CHARACTERS: [char; 4] = ['*', '?', '[', '{'];
/// A text or an image of this size is read between two frames.
const QUICK_BYTES: u64 = 256 << 10;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    File {
        /// As the user wrote it, and as the model sees it.
        name: String,
        path: PathBuf,
        excerpt: Option<Excerpt>,
    },
    Folder {
        /// It ends with a slash, or with the glob.
        name: String,
        root: PathBuf,
        glob: Option<String>,
    },
    Url(String),
}

impl Source {
    /// A file that exists is never taken for a glob or an excerpt. Nothing is opened.
    pub fn named(named: impl AsRef<Path>) -> Self {
        let named = named.as_ref();
        let name = with_slashes(&named.to_string_lossy());
        if is_url(&name) {
            return Self::Url(name);
        }
        let path = named.to_str().map_or(named.into(), expand_home);
        if path.is_dir() {
            let name = format!("{}/", name.trim_end_matches('/'));
            return Self::Folder { name, root: path, glob: None };
        }
        if path.exists() {
            return Self::File { name, path, excerpt: None };
        }
        if let Some((file, excerpt)) = Excerpt::split(&name) {
            return Self::File { path: expand_home(file), name, excerpt: Some(excerpt) };
        }
        // A folder may have brackets in its name, as `app/[id]/` has.
        let mut folders = name.rmatch_indices('/').map(|(slash, _)| &name[..=slash]);
        let deepest = folders.find(|folder| expand_home(folder).is_dir()).map_or(0, str::len);
        match glob_base(&name[deepest..]).map(|base| &name[..deepest + base.len()]) {
            Some(base) => {
                let root = expand_home(if base.is_empty() { "." } else { base });
                Self::Folder { root, glob: Some(name[base.len()..].into()), name }
            }
            None => Self::File { name, path, excerpt: None },
        }
    }

    /// Reading it, or refusing it, takes no time that a user would notice.
    pub fn is_quick(&self) -> bool {
        let Self::File { path, .. } = self else { return false };
        match path.metadata() {
            Ok(file) if file.is_file() => {
                file.len() <= QUICK_BYTES && !matches!(Kind::of_file(path), Ok(Kind::Document(_)))
            }
            _ => true,
        }
    }
}

/// Attachments are named with slashes on every system. Windows takes those too.
pub fn with_slashes(path: &str) -> String {
    path.replace(std::path::MAIN_SEPARATOR, "/")
}

pub fn is_url(text: &str) -> bool {
    let starts = |scheme: &&str| {
        text.get(..scheme.len()).is_some_and(|start| start.eq_ignore_ascii_case(scheme))
    };
    ["https://", "http://"].iter().any(starts)
}

/// The folder in which a glob starts, with its slash. `None` if `name` has no wildcard.
pub fn glob_base(name: &str) -> Option<&str> {
    let literal = &name[..name.find(GLOB_CHARACTERS)?];
    Some(&literal[..literal.rfind('/').map_or(0, |slash| slash + 1)])
}
