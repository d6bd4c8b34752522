//! The stored title that a model gave a session. It could give away a deleted message.

use rusqlite::Connection;

use super::messages::find_row;
use super::sql::{read_field, run};
use super::{Fault, ModelTitle, SessionId};

pub(super) const FIELD: &str = "title";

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
