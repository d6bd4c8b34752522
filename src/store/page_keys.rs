//! FTS5 finds each page of its index by a key, which is the start of the page's first term. The
//! key outlives that term, even with `secure-delete`, and so would keep the start of a deleted word.
//!
//! The tables are described at the top of SQLite's `fts5_index.c`.

use std::collections::BTreeSet;

use rusqlite::Connection;

use super::Fault;
use super::sql::{lookup, run};

/// Terms and keys start with the number of their index.
const MAIN_INDEX: &[u8] = b"0";
/// In the id of a page, its segment stands above this many bits.
const SEGMENT_SHIFT: u32 = 37;

/// Gives a new key to each page whose first term was one of `deleted`.
pub(super) fn renew(db: &Connection, deleted: &BTreeSet<String>) -> Result<(), Fault> {
    run(db, "INSERT INTO search (search) VALUES ('flush')", [])?;
    let next_segment = "SELECT segid FROM search_idx WHERE segid > ? ORDER BY segid LIMIT 1";
    let mut segment = 0;
    while let Some(next) = lookup(db, next_segment, [segment])? {
        segment = next;
        for word in deleted {
            renew_key(db, segment, &[MAIN_INDEX, word.as_bytes()].concat())?;
        }
    }
    Ok(())
}

/// Of the page on which `term` would be.
fn renew_key(db: &Connection, segment: i64, term: &[u8]) -> Result<(), Fault> {
    let sql =
        "SELECT term FROM search_idx WHERE segid = ? AND term <= ? ORDER BY term DESC LIMIT 1";
    let key: Vec<u8> = lookup(db, sql, (segment, term))?.unwrap_or_default();
    if key.is_empty() || !term.starts_with(&key) {
        return Ok(());
    }
    // The lowest bit of `pgno` is a flag.
    let sql = "SELECT block FROM search_idx JOIN search_data ON id = (segid << ?) + (pgno >> 1)
               WHERE segid = ? AND term = ?";
    let page: Option<Vec<u8>> = lookup(db, sql, (SEGMENT_SHIFT, segment, &key))?;
    match page.as_deref().and_then(first_term) {
        Some(first) if first.starts_with(&key) => {}
        Some(first) => {
            let sql = "UPDATE search_idx SET term = ? WHERE segid = ? AND term = ?";
            run(db, sql, (first, segment, &key))?;
        }
        // A merge that is under way has taken the page.
        None => {
            _ = run(db, "DELETE FROM search_idx WHERE segid = ? AND term = ?", (segment, &key))?
        }
    }
    Ok(())
}

/// Bytes 2 and 3 give the offset of the footer, which starts with the offset of the first term.
fn first_term(page: &[u8]) -> Option<&[u8]> {
    let footer = u16::from_be_bytes(page.get(2..4)?.try_into().ok()?);
    let (offset, _) = varint(page.get(footer.into()..)?)?;
    let (length, rest) = varint(page.get(offset..)?)?;
    rest.get(..length)
}

/// A number in SQLite's form, and the bytes after it.
fn varint(bytes: &[u8]) -> Option<(usize, &[u8])> {
    let (digits, rest) = bytes.split_at(bytes.iter().position(|&byte| byte < 0x80)? + 1);
    Some((digits.iter().fold(0, |number, &byte| number << 7 | usize::from(byte & 0x7f)), rest))
}
