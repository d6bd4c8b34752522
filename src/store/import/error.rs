//! Why a file cannot be imported.

use std::path::Path;

use crate::store::session::one_line;

pub(super) const EXPECTED: &str = "nkeep reads its own JSON export, a JSON array of {\"role\", \"content\"}, and \
    the exports of llama.cpp's web UI, ChatGPT, Open WebUI, LM Studio and SillyTavern";

/// Errors quote the file, which could hold anything.
const MAX_ERROR_CHARS: usize = 300;

/// One line with the cause and the next step.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ImportError(String);

impl ImportError {
    pub(super) fn in_file(self, path: &Path) -> Self {
        Self(format!("cannot read {}: {self}", path.display()))
    }

    pub(super) fn new(cause: impl ToString, next_step: &str) -> Self {
        let cause = cause.to_string();
        let cause: String = one_line(&cause).take(MAX_ERROR_CHARS).collect();
        Self(format!("{cause}; {next_step}"))
    }
}

impl From<serde_json::Error> for ImportError {
    fn from(error: serde_json::Error) -> Self {
        Self::new(error, EXPECTED)
    }
}
