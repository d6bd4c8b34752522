//! Takes passages out of the search index, so that none of their words can be read there.

use std::collections::BTreeSet;

use rusqlite::Connection;

use super::Fault;
use super::sql::{first, lookup, run};

/// Past this much text, rewriting the whole index is quicker than erasing words one by one.
const BULK_BYTES: i64 = 64 << 10;

/// `bytes` is the length of their text.
pub(super) fn remove(db: &Connection, mut passages: Vec<i64>, bytes: i64) -> Result<(), Fault> {
    if passages.is_empty() {
        return Ok(());
    }
    passages.sort_unstable();
    if bytes > BULK_BYTES {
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
    if has_key_from(db, &words)? { rewrite(db) } else { Ok(()) }
}

/// FTS5 finds each page by a key, which is the start of its first word and outlives that word.
/// Whether a key is the start of one of `deleted` and of no word that is left.
fn has_key_from(db: &Connection, deleted: &BTreeSet<String>) -> Result<bool, Fault> {
    let is_found = |query: String| {
        let sql = "SELECT rowid FROM search WHERE search MATCH ? LIMIT 1";
        lookup::<i64>(db, sql, [query]).map(|row| row.is_some())
    };
    // The first byte only numbers the index.
    let mut keys =
        db.prepare_cached("SELECT substr(term, 2) FROM search_idx WHERE length(term) > 1")?;
    for key in keys.query_map([], first::<Vec<u8>>)?.collect::<Result<Vec<_>, _>>()? {
        // A key may end inside a character.
        let start = key.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        let next = deleted.range(start.to_owned()..).next();
        if let Some(word) = next.filter(|word| !start.is_empty() && word.starts_with(start))
            // The whole word is the quicker query, and usually enough.
            && !is_found(format!("\"{word}\""))?
            && !is_found(format!("\"{start}\"*"))?
        {
            return Ok(true);
        }
    }
    Ok(false)
}

fn rewrite(db: &Connection) -> Result<(), Fault> {
    // FTS5 leaves an index of one segment as it is, so a row makes a second.
    Ok(db.execute_batch(
        "INSERT INTO search (rowid, terms) VALUES (-1, 'a');
         INSERT INTO search (search) VALUES ('optimize');
         DELETE FROM search WHERE rowid = -1;",
    )?)
}
