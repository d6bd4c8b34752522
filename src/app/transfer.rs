//! Exporting a session to a file, and importing sessions from one.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::events::{AppEvent, EventSender};
use super::persistence::Persistence;
use crate::attach::check_regular;
use crate::models::Cancel;
use crate::private::write_atomically;
use crate::store::{self, Import, Session, SessionId};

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

/// A longer file takes more than a frame or two to import.
const QUICK_TO_IMPORT: u64 = 256 << 10;

/// An import on a thread of its own. Dropping it rolls back what is not yet committed.
pub(super) struct RunningImport {
    /// The session that was on screen.
    pub asker: SessionId,
    cancel: Cancel,
}

impl Drop for RunningImport {
    fn drop(&mut self) {
        self.cancel.cancel();
    }
}

pub(super) enum Importing {
    Done(Import),
    /// It ends with [`AppEvent::Imported`].
    Running(RunningImport),
}

pub(super) fn import(
    path: &Path,
    asker: SessionId,
    persistence: &Persistence,
    to: &EventSender,
) -> Result<Importing> {
    check_regular(path)?;
    let is_quick = path.metadata()?.len() <= QUICK_TO_IMPORT;
    // The absolute path of `-` does not mean standard input.
    let (path, open_store, cancel) =
        (std::path::absolute(path)?, persistence.database.writer(), Cancel::new());
    let running = RunningImport { asker, cancel: cancel.clone() };
    let work = move || -> Result<Import> {
        let Import { mut sessions, notes } = store::read_sessions(&path)?;
        match open_store {
            Some(open) => sessions = open()?.import_while(sessions, &|| !cancel.is_cancelled())?,
            None => sessions.iter_mut().for_each(|session| session.id = SessionId::random()),
        }
        Ok(Import { sessions, notes })
    };
    if is_quick {
        return work().map(Importing::Done);
    }
    let to = to.clone();
    std::thread::spawn(move || {
        to.send(AppEvent::Imported(work().map_err(|why| format!("{why:#}"))))
    });
    Ok(Importing::Running(running))
}
