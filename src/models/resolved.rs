//! A model that has been found, on this machine or on a server.

use std::path::PathBuf;

/// Starts the spec of a server's model: `server:NAME/MODEL`.
const SERVED: &str = "server:";

/// A model that is ready to load.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Resolved {
    pub path: PathBuf,
    /// The spec to remember: it names this model from any working directory.
    pub spec: String,
}

impl Resolved {
    /// A model of the server that goes by `name`. An empty one is the first that it lists.
    pub fn served(name: &str, model: &str) -> Self {
        let slash = if model.is_empty() { "" } else { "/" };
        Self { path: model.into(), spec: format!("{SERVED}{name}{slash}{model}") }
    }

    /// The server's name and its model's, if `spec` is of that kind.
    pub fn split_served(spec: &str) -> Option<(&str, &str)> {
        let rest = spec.strip_prefix(SERVED)?;
        Some(rest.split_once('/').unwrap_or((rest, "")))
    }

    /// The name of the server that runs it, unless this machine does.
    pub fn server(&self) -> Option<&str> {
        Self::split_served(&self.spec).map(|(name, _)| name)
    }

    pub(super) fn file(path: PathBuf) -> Self {
        Self { spec: path.display().to_string(), path }
    }
}
