//! Takes passages out of the search index, so that none of their words can be read there.

use std::collections::BTreeSet;

use rusqlite::Connection;

use super::sql::{lookup, run};
use super::{Fault, page_keys};

/// Rewriting the whole index is quicker than erasing words one by one, for a text that is at least
/// this long and this share of the store. So a deletion's cost follows the text, not the store.
const BULK_BYTES: i64 = 64 << 10;
const BULK_SHARE: i64 = 1000;

/// `bytes` is the length of their text.
pub(super) fn remove(db: &Connection, mut passages: Vec<i64>, bytes: i64) -> Result<(), Fault> {
    if passages.is_empty() {
        return Ok(());
    }
    passages.sort_unstable();
    if bytes > BULK_BYTES && bytes > store_bytes(db)? / BULK_SHARE {
        run(db, "INSERT INTO search (search, rank) VALUES ('secure-delete', 0)", [])?;
        for passage in passages {
            run(db, "DELETE FROM search WHERE rowid = ?", [passage])?;
        }
        run(db, "INSERT INTO search (search, rank) VALUES ('secure-delete', 1)", [])?;
        return rewrite(db);
    }
    let mut words = BTreeSet::new();
    for &passage in &passages {
        let terms: Option<String> =
            lookup(db, "SELECT terms FROM search WHERE rowid = ?", [passage])?;
        words.extend(terms.unwrap_or_default().split_whitespace().map(String::from));
    }
    for passage in passages {
        run(db, "DELETE FROM search WHERE rowid = ?", [passage])?;
    }
    page_keys::renew(db, &words)
}

fn store_bytes(db: &Connection) -> Result<i64, Fault> {
    let sql = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size";
    Ok(lookup(db, sql, [])?.unwrap_or(0))
}

/// Leaves no trace of any word that was deleted before.
pub(super) fn rewrite(db: &Connection) -> Result<(), Fault> {
    // FTS5 leaves an index of one segment as it is, so a row makes a second.
    Ok(db.execute_batch(
        "INSERT INTO search (rowid, terms) VALUES (-1, 'a');
         INSERT INTO search (search) VALUES ('optimize');
         DELETE FROM search WHERE rowid = -1;",
    )?)
}
