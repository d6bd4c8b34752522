//! The title that a model gave a session. It tells of some messages, and goes with any of them.

use rusqlite::Connection;
use serde::{Deserialize, Serialize};

use super::messages::find_row;
use super::sql::{read_field, run};
use super::{Fault, SessionId};
use crate::chat::{MessageId, Tree};

pub(super) const FIELD: &str = "title";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ModelTitle {
    pub text: String,
    /// The messages that the model had read.
    pub sources: Vec<MessageId>,
}

impl ModelTitle {
    pub(super) fn holds_in(&self, tree: &Tree) -> bool {
        self.sources.iter().all(|&id| tree.get(id).is_some())
    }
}

/// The stored title, which another process may have written. It is erased if a source has been.
pub(super) fn stored_or_erase(db: &Connection, id: SessionId) -> Result<Option<ModelTitle>, Fault> {
    let title: Option<ModelTitle> = read_field(db, id, FIELD)?;
    for &source in title.iter().flat_map(|title| &title.sources) {
        if find_row(db, id, source)?.is_none() {
            run(db, "DELETE FROM session_fields WHERE session = ? AND field = ?", (id.0, FIELD))?;
            return Ok(None);
        }
    }
    Ok(title)
}
