//! Opens the database, keeps its format current, and runs transactions on it.

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io};

use rusqlite::{Connection, OpenFlags, Transaction, TransactionBehavior};

use super::sql::{self, first};
use super::unsaved::{self, Erased};
use super::{FORMAT, Fault, SessionId, StoreError, legacy};

pub const DATABASE_FILE: &str = "sessions.db";

/// Entry `n` takes a store from format `n` to `n + 1`.
const MIGRATIONS: [Migration; FORMAT as usize] =
    [(include_str!("format_1.sql"), |_| Ok(())), (include_str!("format_2.sql"), legacy::migrate)];

/// Changes to the schema, and then to the rows.
type Migration = (&'static str, fn(&Connection) -> Result<(), Fault>);

/// "nkep", which tells our file from any other SQLite database.
const APPLICATION_ID: i64 = 0x6e6b_6570;

/// Another process may be creating or migrating the store, and nothing works until it is done.
const OPENING_WAIT: Duration = Duration::from_secs(10);

/// For a reader to get out of the way of the last scrub, without holding up an exit.
const CLOSING_WAIT: Duration = Duration::from_millis(300);

const EXISTING_FILE: OpenFlags =
    OpenFlags::SQLITE_OPEN_READ_WRITE.union(OpenFlags::SQLITE_OPEN_NO_MUTEX);

/// All sessions. Any number of processes may have it open.
#[derive(Debug)]
pub struct Store {
    pub(super) db: Connection,
    pub(super) read_only: bool,
    /// The log holds text that this connection erased.
    pub(super) needs_scrub: Cell<bool>,
    path: PathBuf,
    unsaved_copies: Option<PathBuf>,
}

impl Store {
    /// Opens the store in `dir`, creating both if need be. See [`set_wait`](Self::set_wait).
    pub fn open(dir: &Path, wait: Duration) -> Result<Self, StoreError> {
        Self::connect(dir, wait, false, |path| {
            create_private(dir, path)?;
            let db = connect_to(path)?;
            if format_of(&db)? < FORMAT {
                enter_wal_mode(&db)?;
                migrate(&db)?;
            }
            Ok(db)
        })
    }

    /// Creates nothing and refuses every write. A store that does not exist reads as empty.
    pub fn open_read_only(dir: &Path, wait: Duration) -> Result<Self, StoreError> {
        Self::connect(dir, wait, true, |path| {
            if path.try_exists()? {
                // Opened for writing, since only such a connection removes the WAL files again.
                let checked = |db| format_of(&db).map(|format| (db, format));
                let (db, format) = match connect_to(path).and_then(checked) {
                    Err(Fault::ReadOnly | Fault::Full | Fault::Io(_)) if log_is_empty(path) => {
                        checked(connect_immutable(path)?)?
                    }
                    opened => opened?,
                };
                if format > 0 {
                    return Ok(db);
                }
            }
            let empty = Connection::open_in_memory()?;
            migrate(&empty)?;
            Ok(empty)
        })
    }

    fn connect(
        dir: &Path,
        wait: Duration,
        read_only: bool,
        open: impl FnOnce(&Path) -> Result<Connection, Fault>,
    ) -> Result<Self, StoreError> {
        let path = dir.join(DATABASE_FILE);
        let configured = || -> Result<Connection, Fault> {
            // SQLite would read a relative path that starts with "file:" as a URI.
            let db = open(&std::path::absolute(&path)?)?;
            db.execute_batch(
                "PRAGMA synchronous = NORMAL;
                 PRAGMA foreign_keys = ON;
                 PRAGMA secure_delete = ON;
                 PRAGMA temp_store = MEMORY;
                 PRAGMA journal_size_limit = 8388608;",
            )?;
            db.pragma_update(None, "query_only", read_only)?;
            db.set_prepared_statement_cache_capacity(64);
            Ok(db)
        };
        let db = configured().map_err(|fault| StoreError { fault, path: path.clone() })?;
        let store = Self { db, read_only, needs_scrub: false.into(), path, unsaved_copies: None };
        store.set_wait(wait);
        Ok(store)
    }

    /// How long a write waits for another process's before it fails as busy.
    pub fn set_wait(&self, wait: Duration) {
        // This fails only for a wait that SQLite cannot count.
        _ = self.db.busy_timeout(wait.min(Duration::from_millis(i32::MAX as u64)));
    }

    /// Makes each deletion also reach the [unsaved copies](super::write_unsaved_copy) in `dir`.
    pub fn with_unsaved_copies(mut self, dir: &Path) -> Self {
        self.unsaved_copies = Some(dir.into());
        self
    }

    /// Keeps this connection's writes from waiting for the disk. The log then grows until another
    /// connection writes, or any calls [`scrub`](Self::scrub).
    pub fn defer_checkpoints(&self) {
        // This only sets a number in the connection.
        _ = self.db.pragma_update(None, "wal_autocheckpoint", 0);
    }

    /// Empties the log, which holds earlier versions of every page that was written. It waits for
    /// the disk, and is busy while another connection is in the middle of a read or write.
    pub fn scrub(&self) -> Result<(), StoreError> {
        if self.read_only {
            return Ok(());
        }
        let blocked = self.db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], first::<bool>);
        if blocked.map_err(|error| self.error(error.into()))? {
            return Err(self.error(Fault::Busy));
        }
        self.needs_scrub.set(false);
        Ok(())
    }

    pub(super) fn erase_from_copies(
        &self,
        id: SessionId,
        erased: &Erased,
    ) -> Result<(), StoreError> {
        let Some(dir) = &self.unsaved_copies else { return Ok(()) };
        unsaved::erase(dir, id, erased)
            .map_err(|error| StoreError { fault: error.into(), path: dir.clone() })
    }

    /// The database file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Runs `work` on one consistent view. It never waits for a writer.
    pub(super) fn read<T>(
        &self,
        work: impl FnOnce(&Connection) -> Result<T, Fault>,
    ) -> Result<T, StoreError> {
        self.transact(TransactionBehavior::Deferred, work)
    }

    /// Runs `work` under the write lock; all of it is stored, or none.
    pub(super) fn write<T>(
        &self,
        work: impl FnOnce(&Connection) -> Result<T, Fault>,
    ) -> Result<T, StoreError> {
        self.transact(TransactionBehavior::Immediate, work)
    }

    fn transact<T>(
        &self,
        behavior: TransactionBehavior,
        work: impl FnOnce(&Connection) -> Result<T, Fault>,
    ) -> Result<T, StoreError> {
        let run = || {
            let transaction = Transaction::new_unchecked(&self.db, behavior)?;
            // A newer nkeep may have migrated the store since we opened it.
            let format = sql::format(&self.db)?;
            if format > FORMAT {
                return Err(Fault::Newer(format));
            }
            let result = work(&transaction)?;
            transaction.commit()?;
            Ok(result)
        };
        run().map_err(|fault| self.error(fault))
    }

    pub(super) fn error(&self, fault: Fault) -> StoreError {
        StoreError { fault, path: self.path.clone() }
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.set_wait(CLOSING_WAIT);
        // If a reader is in the way, the last connection to close removes the log.
        if self.needs_scrub.get()
            && let Err(error) = self.scrub()
        {
            tracing::warn!(%error, "erased text stays in the log for now");
        }
    }
}

/// Creates the file ahead of SQLite, which gives its WAL files the same permissions.
fn create_private(dir: &Path, path: &Path) -> io::Result<()> {
    if path.try_exists()? {
        return Ok(());
    }
    crate::private::create_folder(dir)?;
    let mut options = fs::OpenOptions::new();
    #[cfg(unix)]
    {
        use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
        options.mode(0o600);
        // The folder may be older. Some file systems have no permissions, which is no reason to stop.
        let mode = fs::metadata(dir)?.permissions().mode() & 0o700;
        _ = fs::set_permissions(dir, fs::Permissions::from_mode(mode));
    }
    match options.write(true).create_new(true).open(path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

fn connect_to(path: &Path) -> Result<Connection, Fault> {
    let db = Connection::open_with_flags(path, EXISTING_FILE)?;
    // Going on would leave read-only WAL files, which block writes even once the file is writable.
    if db.is_readonly(rusqlite::MAIN_DB)? && log_is_empty(path) {
        return Err(Fault::ReadOnly);
    }
    db.busy_timeout(OPENING_WAIT)?;
    Ok(db)
}

/// Reads a database beside which the WAL files cannot be made, as in a read-only folder.
fn connect_immutable(path: &Path) -> Result<Connection, Fault> {
    let bytes = path.as_os_str().as_encoded_bytes();
    let escaped: String = bytes.iter().map(|byte| format!("%{byte:02x}")).collect();
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    Ok(Connection::open_with_flags(format!("file:{escaped}?immutable=1"), flags)?)
}

/// Whether the database file alone holds everything.
fn log_is_empty(path: &Path) -> bool {
    !fs::metadata(path.with_extension("db-wal")).is_ok_and(|log| log.len() > 0)
}

/// The format of a store that we can use; 0 for an empty database.
fn format_of(db: &Connection) -> Result<i64, Fault> {
    let sql = "SELECT user_version, application_id, EXISTS (SELECT 1 FROM sqlite_schema)
               FROM pragma_user_version, pragma_application_id";
    match db.query_row(sql, [], |row| <(i64, i64, bool)>::try_from(row))? {
        (0, 0, false) => Ok(0),
        (format @ 1..=FORMAT, APPLICATION_ID, _) => Ok(format),
        (format, ..) if format > FORMAT => Err(Fault::Newer(format)),
        _ => Err(Fault::Damaged("it is not an nkeep store".into())),
    }
}

/// SQLite does not wait for the lock that this needs, so processes that start together retry.
fn enter_wal_mode(db: &Connection) -> Result<(), Fault> {
    let deadline = Instant::now() + OPENING_WAIT;
    loop {
        match db.pragma_update(None, "journal_mode", "WAL").map_err(Fault::from) {
            Err(Fault::Busy) if Instant::now() < deadline => {
                std::thread::sleep(Duration::from_millis(rand::random_range(1..10)));
            }
            result => return result,
        }
    }
}

fn migrate(db: &Connection) -> Result<(), Fault> {
    // Rows are moved, and no free page may keep a copy of them.
    db.pragma_update(None, "secure_delete", true)?;
    let transaction = Transaction::new_unchecked(db, TransactionBehavior::Immediate)?;
    // Read again under the lock: another process may have got here first.
    let from = format_of(db)?;
    tracing::debug!(from, to = FORMAT, "migrating the store");
    for (schema, convert_rows) in &MIGRATIONS[from as usize..] {
        db.execute_batch(schema)?;
        convert_rows(db)?;
    }
    db.pragma_update(None, "application_id", APPLICATION_ID)?;
    db.pragma_update(None, "user_version", FORMAT)?;
    Ok(transaction.commit()?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chat::{Message, Role};
    use crate::store::{Session, to_json};

    fn session_with(text: &str) -> Session {
        let mut session = Session::new(None);
        session.tree.add(Message::new(None, Role::User, text));
        session
    }

    #[test]
    fn a_full_disk_loses_nothing_once_there_is_room() {
        let dir = tempfile::tempdir().unwrap();
        let store = Store::open(dir.path(), Duration::ZERO).unwrap();
        let mut session = session_with("first");
        store.save(&mut session).unwrap();
        let before = to_json(&session);

        // SQLite raises a limit that is too low to the current size.
        store.db.pragma_update(None, "max_page_count", 1).unwrap();
        session.tree.add(Message::new(session.tree.leaf(), Role::User, "second ".repeat(9000)));
        for _ in 0..2 {
            assert_eq!(store.save(&mut session).unwrap_err().fault, Fault::Full);
            assert!(session.is_dirty());
            assert_eq!(to_json(&store.load(session.id).unwrap()), before);
        }

        store.db.pragma_update(None, "max_page_count", 1 << 20).unwrap();
        store.save(&mut session).unwrap();
        assert_eq!(to_json(&store.load(session.id).unwrap()), to_json(&session));
        assert_eq!(store.search("second", 1).unwrap().len(), 1);
    }

    #[test]
    fn an_import_that_is_no_longer_wanted_leaves_nothing() {
        let dir = tempfile::tempdir().unwrap();
        let store = Store::open(dir.path(), Duration::ZERO).unwrap();
        let (sessions, is_wanted) = (vec![session_with("a"), session_with("b")], Cell::new(true));
        assert!(store.import_while(sessions, &|| is_wanted.replace(false)).is_err());
        assert!(store.list().unwrap().is_empty());
    }

    #[test]
    fn a_store_can_be_read_without_its_wal_files() {
        let parent = tempfile::tempdir().unwrap();
        let dir = parent.path().join("50% off #1 é");
        Store::open(&dir, Duration::ZERO).unwrap().save(&mut session_with("hi")).unwrap();
        let path = dir.join(DATABASE_FILE);
        assert!(log_is_empty(&path));
        let db = connect_immutable(&path).unwrap();
        assert_eq!(sql::lookup(&db, "SELECT title FROM sessions", []), Ok(Some("hi".to_owned())));
        assert_eq!(fs::read_dir(dir).unwrap().count(), 1);
    }
}
