//! Exporting a session to a file, and importing sessions from one.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::attachment::check_regular;
use super::outbox::Outbox;
use super::persistence::Persistence;
use crate::private::write_atomically;
use crate::store::{self, Session, SessionId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExportFormat {
    Markdown,
    /// Lossless.
    Json,
}

pub(super) fn export(session: &Session, path: &Path, format: ExportFormat) -> Result<()> {
    ensure!(!path.exists(), "{} already exists; choose another name", path.display());
    let missing = path.parent().filter(|folder| !folder.as_os_str().is_empty() && !folder.is_dir());
    if let Some(folder) = missing {
        bail!("there is no folder {}; make it, or choose another", folder.display());
    }
    let text = match format {
        ExportFormat::Markdown => store::to_markdown(session),
        ExportFormat::Json => store::to_json(session),
    };
    write_atomically(path, &text).with_context(|| format!("cannot write {}", path.display()))
}

/// The file's sessions, oldest first, each under an id of its own.
pub(super) fn import(
    path: &Path,
    persistence: &mut Persistence,
    outbox: &mut Outbox,
) -> Result<Vec<Session>> {
    check_regular(path)?;
    // The absolute path of `-` does not mean standard input.
    let store::Import { mut sessions, notes } = store::read_sessions(&std::path::absolute(path)?)?;
    if persistence.writes() {
        sessions = persistence.write(|store| store.import_all(sessions))?;
    } else {
        sessions.iter_mut().for_each(|session| session.id = SessionId::random());
    }
    sessions.sort_by_key(|session| session.updated);
    notes.into_iter().for_each(|note| outbox.notice(note));
    if sessions.len() > 1 {
        outbox.notice(format!("The file held {} sessions; this is the latest", sessions.len()));
    }
    Ok(sessions)
}
