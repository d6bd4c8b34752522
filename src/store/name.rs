//! The names that users give to sessions. No two differ only in letter case.

use std::path::PathBuf;

use rusqlite::Connection;

use super::session::one_line;
use super::sql::{lookup, run};
use super::terms::fold;
use super::{Fault, SessionId, StoreError};

const MAX_NAME_CHARS: usize = 200;

/// The name as it would be stored, or why it cannot be one.
pub fn check_name(name: &str) -> Result<String, StoreError> {
    let name = name.trim();
    let why = if name.is_empty() {
        "a session's name cannot be empty; type one".into()
    } else if name.chars().nth(MAX_NAME_CHARS).is_some() {
        format!("a session's name has at most {MAX_NAME_CHARS} characters; choose a shorter one")
    } else if name.contains(char::is_control) {
        "a session's name cannot hold line breaks or control characters; remove them".into()
    } else {
        return Ok(name.into());
    };
    Err(StoreError { fault: Fault::Invalid(why), path: PathBuf::new() })
}

/// A name from a file, made to fit; `None` if nothing is left of it.
pub(super) fn usable_name(name: &str) -> Option<String> {
    check_name(&one_line(name).take(MAX_NAME_CHARS).collect::<String>()).ok()
}

pub(super) fn id_named(db: &Connection, name: &str) -> Result<Option<SessionId>, Fault> {
    let sql = "SELECT id FROM sessions WHERE name_key = ?";
    Ok(lookup(db, sql, [fold(name.trim())])?.map(SessionId))
}

pub(super) fn set_name(db: &Connection, id: SessionId, name: Option<&str>) -> Result<(), Fault> {
    let key = name.map(|name| fold(name.trim()));
    run(db, "UPDATE sessions SET name = ?, name_key = ? WHERE id = ?", (name, key, id.0))?;
    Ok(())
}

/// `name`, or "name (2)" and so on if other sessions have it.
pub(super) fn free_name(db: &Connection, id: SessionId, name: &str) -> Result<String, Fault> {
    let numbered =
        |number: u64| if number == 1 { name.into() } else { format!("{name} ({number})") };
    let is_taken = |number| {
        id_named(db, &numbered(number)).map(|owner| owner.is_some_and(|owner| owner != id))
    };
    // Doubles and then bisects, since an import can have thousands of chats called "New chat".
    let (mut taken, mut free) = (0, 1);
    while is_taken(free)? {
        (taken, free) = (free, free * 2);
    }
    while free - taken > 1 {
        let middle = taken.midpoint(free);
        (taken, free) = if is_taken(middle)? { (middle, free) } else { (taken, middle) };
    }
    Ok(numbered(free))
}
