//! What can go wrong with the store, in words that give the cause and the next step.

use std::path::PathBuf;
use std::{fmt, io};

use rusqlite::ErrorCode;

use super::FORMAT;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoreError {
    pub fault: Fault,
    /// The database file.
    pub path: PathBuf,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Another process held the lock for longer than the wait.
    Busy,
    Full,
    ReadOnly,
    Damaged(String),
    /// The store's format, which is later than ours.
    Newer(i64),
    Io(String),
    NotFound {
        name: String,
        nearest: Option<String>,
    },
    NameTaken(String),
    /// A name or query that was refused; the text says why.
    Invalid(String),
}

impl fmt::Display for StoreError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = self.path.display();
        match &self.fault {
            Fault::Busy => write!(f, "another process is holding {path}; try again, or close it"),
            Fault::Full => write!(f, "the disk that holds {path} is full; free some space"),
            Fault::ReadOnly => write!(
                f,
                "cannot write to {path}: it or its folder is read-only; \
                 fix the permissions, or set NKEEP_HOME to another folder"
            ),
            Fault::Damaged(cause) => write!(
                f,
                "{path} is damaged ({cause}) and was left as it is; \
                 restore it from a backup, or move it away to start afresh"
            ),
            Fault::Newer(format) => write!(
                f,
                "{path} is from a newer nkeep (format {format}; this one reads up to {FORMAT}); \
                 upgrade nkeep, or set NKEEP_HOME to another folder"
            ),
            Fault::Io(cause) => write!(
                f,
                "cannot use {path}: {cause}; check the folder's permissions and free space"
            ),
            Fault::NotFound { name, nearest: Some(nearest) } => {
                write!(f, "no session is called {name:?}; did you mean {nearest:?}?")
            }
            Fault::NotFound { name, nearest: None } => {
                write!(f, "no session is called {name:?}; see `nkeep sessions list` or /open")
            }
            Fault::NameTaken(name) => {
                write!(f, "another session is already called {name:?}; choose another name")
            }
            Fault::Invalid(why) => f.write_str(why),
        }
    }
}

impl std::error::Error for StoreError {}

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Self {
        use ErrorCode as Code;
        match error.sqlite_error_code() {
            Some(Code::DatabaseBusy | Code::DatabaseLocked | Code::FileLockingProtocolFailed) => {
                Self::Busy
            }
            Some(Code::DiskFull) => Self::Full,
            Some(Code::ReadOnly | Code::PermissionDenied) => Self::ReadOnly,
            Some(Code::CannotOpen) => Self::Io("the file cannot be opened".into()),
            Some(Code::SystemIoFailure | Code::OutOfMemory | Code::TooBig) => {
                Self::Io(error.to_string())
            }
            // Our statements are fixed, so a missing table or a wrong type is damage too.
            _ => Self::Damaged(error.to_string().lines().next().unwrap_or_default().into()),
        }
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind as Kind;
        match error.kind() {
            Kind::StorageFull | Kind::QuotaExceeded => Self::Full,
            Kind::PermissionDenied | Kind::ReadOnlyFilesystem => Self::ReadOnly,
            _ => Self::Io(error.to_string()),
        }
    }
}

impl From<serde_json::Error> for Fault {
    fn from(error: serde_json::Error) -> Self {
        Self::Damaged(error.to_string().escape_debug().collect())
    }
}
