//! The variables that say where other apps keep models and how to reach the hub.

use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use super::{ModelSpec, disk};

/// Where ollama's Linux service keeps its models: as its installer sets it up, and as Arch does.
const OLLAMA_SERVICE_STORES: [&str; 2] = ["/usr/share/ollama/.ollama/models", "/var/lib/ollama"];

/// The environment as plain data.
#[derive(Clone, Debug)]
pub struct Environment {
    pub home: Option<PathBuf>,
    /// `None` without a home folder; downloads then go to nkeep's own cache.
    pub hub_cache: Option<PathBuf>,
    pub ollama_stores: Vec<PathBuf>,
    pub endpoint: String,
    pub offline: bool,
    /// A connection that is silent for this long has stalled.
    pub stall_timeout: Duration,
    /// The pause before the first retry. It doubles with each further one.
    pub retry_pause: Duration,
    token: Option<TokenSource>,
}

#[derive(Clone)]
enum TokenSource {
    Given(String),
    /// Where `hf auth login` saves it.
    File(PathBuf),
}

impl fmt::Debug for TokenSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("hidden")
    }
}

impl Environment {
    pub fn from_process() -> Self {
        let mut environment = Self::from_variables(|name| std::env::var_os(name));
        if std::env::var_os("OLLAMA_MODELS").is_none_or(|folder| folder.is_empty()) {
            environment.ollama_stores.extend(OLLAMA_SERVICE_STORES.map(PathBuf::from));
        }
        environment
    }

    /// Gives the `HF_*` variables the meaning and precedence that Hugging Face's own tools do.
    pub fn from_variables(lookup: impl Fn(&str) -> Option<OsString>) -> Self {
        let text = |name: &str| {
            let value = lookup(name)?.to_string_lossy().trim().to_owned();
            (!value.is_empty()).then_some(value)
        };
        let flag = |name| {
            text(name).is_some_and(|on| ["1", "on", "yes", "true"].contains(&&*on.to_lowercase()))
        };
        let home = text(if cfg!(windows) { "USERPROFILE" } else { "HOME" }).map(PathBuf::from);
        let path = |name| Some(ModelSpec::parse(&text(name)?).ok()?.path(home.as_deref()));
        let in_home = |folder| Some(home.as_ref()?.join(folder));
        let hf_home = path("HF_HOME")
            .or_else(|| Some(path("XDG_CACHE_HOME")?.join("huggingface")))
            .or_else(|| in_home(".cache/huggingface"));
        let in_hf_home = |name| Some(hf_home.as_ref()?.join(name));
        let token_file = path("HF_TOKEN_PATH")
            .or_else(|| in_hf_home("token"))
            .filter(|_| !flag("HF_HUB_DISABLE_IMPLICIT_TOKEN"));
        let stall_seconds = text("HF_HUB_DOWNLOAD_TIMEOUT").and_then(|n| n.parse::<u32>().ok());
        Self {
            hub_cache: path("HF_HUB_CACHE")
                .or_else(|| path("HUGGINGFACE_HUB_CACHE"))
                .or_else(|| in_hf_home("hub")),
            ollama_stores: Vec::from_iter(
                path("OLLAMA_MODELS").or_else(|| in_home(".ollama/models")),
            ),
            endpoint: text("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into()),
            offline: flag("HF_HUB_OFFLINE"),
            stall_timeout: Duration::from_secs(
                stall_seconds.filter(|&n| n > 0).unwrap_or(20).into(),
            ),
            retry_pause: Duration::from_secs(1),
            token: text("HF_TOKEN").map(TokenSource::Given).or(token_file.map(TokenSource::File)),
            home,
        }
    }

    /// Whether the token is one that a login left behind, rather than one given for this run.
    pub(super) fn token_is_saved(&self) -> bool {
        matches!(self.token, Some(TokenSource::File(_)))
    }

    pub(super) fn token(&self) -> Option<String> {
        let token = match self.token.as_ref()? {
            TokenSource::Given(token) => token.clone(),
            TokenSource::File(path) => disk::read_text(path).ok()?.trim().to_owned(),
        };
        (!token.is_empty()).then_some(token)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(variables: &[(&str, &str)]) -> Environment {
        Environment::from_variables(|name| {
            variables.iter().find(|(key, _)| *key == name).map(|(_, value)| value.into())
        })
    }

    #[test]
    fn the_most_specific_variable_places_the_cache() {
        let variables =
            [("HOME", "/h"), ("XDG_CACHE_HOME", "/x"), ("HF_HOME", "~/hf"), ("HF_HUB_CACHE", "/c")];
        let expected = ["/h/.cache/huggingface/hub", "/x/huggingface/hub", "/h/hf/hub", "/c"];
        for (last, expected) in expected.into_iter().enumerate() {
            assert_eq!(with(&variables[..=last]).hub_cache, Some(expected.into()));
        }
        assert_eq!(with(&[("HF_HOME", "")]).hub_cache, None);
    }

    #[test]
    fn offline_takes_the_usual_spellings() {
        for (value, offline) in [("1", true), ("TRUE", true), ("0", false), ("", false)] {
            assert_eq!(with(&[("HF_HUB_OFFLINE", value)]).offline, offline);
        }
    }

    #[test]
    fn a_given_token_beats_a_saved_one_and_is_never_printed() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("token"), "saved\r\n").unwrap();
        let home = ("HF_HOME", folder.path().to_str().unwrap());
        assert_eq!(with(&[home]).token().unwrap(), "saved");
        let given = with(&[home, ("HF_TOKEN", "hf_given")]);
        assert_eq!(given.token().unwrap(), "hf_given");
        assert!(!format!("{given:?}").contains("hf_given"));
    }
}
