//! `owner/repo[:quant]`.

use std::fmt;

/// What people copy from a browser, or type in ollama, in front of a repository.
const PREFIXES: [&str; 4] =
    ["https://huggingface.co/", "https://hf.co/", "huggingface.co/", "hf.co/"];

/// A valid repository name, and so safe in a path or a URL.
#[derive(Clone, Debug)]
pub struct Repo {
    pub owner: String,
    pub name: String,
}

impl Repo {
    fn new(owner: &str, name: &str) -> Option<Self> {
        let valid = |part: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
                && !part.contains("--")
                && !part.contains("..")
                && part.len() <= 96
        };
        (valid(owner) && valid(name)).then(|| Self { owner: owner.into(), name: name.into() })
    }

    /// The name of its folder in the cache.
    pub fn folder(&self) -> String {
        format!("models--{}--{}", self.owner, self.name)
    }

    pub fn from_folder(folder: &str) -> Option<Self> {
        let (owner, name) = folder.strip_prefix("models--")?.split_once("--")?;
        Self::new(owner, name)
    }
}

impl fmt::Display for Repo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.owner, self.name)
    }
}

#[derive(Clone, Debug)]
pub struct HubSpec {
    pub repo: Repo,
    /// A quantisation, or the path of a GGUF in the repository.
    pub selector: Option<String>,
}

impl HubSpec {
    pub fn parse(text: &str) -> Option<Self> {
        let bare = PREFIXES.iter().find_map(|prefix| text.strip_prefix(prefix));
        // A mistyped `models/x.gguf` is a missing file, and its name must not go to a server.
        if bare.is_none() && !text.contains(':') && crate::models::variant::is_gguf(text) {
            return None;
        }
        let text = bare.map_or(text, |bare| bare.trim_end_matches('/'));
        let (repo, selector) = text.split_once(':').unwrap_or((text, ""));
        let (owner, name) = repo.split_once('/')?;
        let selector = (!selector.is_empty()).then(|| selector.to_owned());
        Some(Self { repo: Repo::new(owner, name)?, selector })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repositories_are_read_as_people_copy_them() {
        for text in
            ["a/b-GGUF", "a/b-GGUF:Q8_0", "hf.co/a/b-GGUF", "https://huggingface.co/a/b-GGUF/"]
        {
            assert_eq!(HubSpec::parse(text).unwrap().repo.to_string(), "a/b-GGUF");
        }
    }

    #[test]
    fn paths_and_names_are_not_repositories() {
        for text in
            ["a", "./a", "../a", "/a", "~/a", "a/b/c", "a/..", "a/b c", "a/", "models/x.gguf"]
        {
            assert!(HubSpec::parse(text).is_none(), "{text}");
        }
    }
}
