//! Shorthands for the statements that the store runs.

use rusqlite::types::FromSql;
use rusqlite::{Connection, OptionalExtension, Params, Row};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Fault, SessionId};

/// The first column of a row.
pub(super) fn first<T: FromSql>(row: &Row) -> rusqlite::Result<T> {
    row.get(0)
}

/// Runs a statement that is prepared once, and returns how many rows it changed.
pub(super) fn run(db: &Connection, sql: &str, values: impl Params) -> Result<usize, Fault> {
    Ok(db.prepare_cached(sql)?.execute(values)?)
}

/// The first column of the first row, if there is one.
pub(super) fn lookup<T: FromSql>(
    db: &Connection,
    sql: &str,
    values: impl Params,
) -> Result<Option<T>, Fault> {
    Ok(db.prepare_cached(sql)?.query_row(values, first).optional()?)
}

/// The store's format as this transaction sees it. It can be old only on a read-only connection.
pub(super) fn format(db: &Connection) -> Result<i64, Fault> {
    Ok(lookup(db, "PRAGMA user_version", [])?.unwrap_or(0))
}

/// A row of `session_fields`; the default if there is none.
pub(super) fn read_field<T: DeserializeOwned + Default>(
    db: &Connection,
    id: SessionId,
    field: &str,
) -> Result<T, Fault> {
    let sql = "SELECT json FROM session_fields WHERE session = ? AND field = ?";
    let json: Option<String> = lookup(db, sql, (id.0, field))?;
    Ok(json.as_deref().map(serde_json::from_str).transpose()?.unwrap_or_default())
}

pub(super) fn write_field(
    db: &Connection,
    id: SessionId,
    field: &str,
    value: &impl Serialize,
) -> Result<(), Fault> {
    let json = serde_json::to_string(value)?;
    run(db, "REPLACE INTO session_fields VALUES (?, ?, ?)", (id.0, field, json)).map(drop)
}

/// `None` if there is no such session.
pub(super) fn revision_of(db: &Connection, id: SessionId) -> Result<Option<i64>, Fault> {
    lookup(db, "SELECT revision FROM sessions WHERE id = ?", [id.0])
}
