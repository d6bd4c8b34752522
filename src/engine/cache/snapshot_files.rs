//! The folder of snapshots and encoded images, which several processes share.

use std::fs::{self, File, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::snapshot::Snapshot;
use crate::engine::cells::PieceKey;
use crate::engine::options::SnapshotOptions;
use crate::engine::protocol::CacheKey;

const EXTENSION: &str = "snapshot";
const PIECE_EXTENSION: &str = "image";
const PARTIAL_PREFIX: &str = ".partial";
/// A partial file that has not grown for this long was left by a process that died.
const ABANDONED: Duration = Duration::from_secs(60);
/// The fraction of a second in the time of a file that nkeep wrote or checked. Any other write
/// changes it, so a list can tell a damaged file without reading gigabytes.
const SEAL_NANOS: u32 = 654_321_900;

/// One of a session's files.
pub struct FileName {
    session: String,
    ending: String,
}

impl FileName {
    pub fn snapshot(session: &str) -> Self {
        Self { session: session.into(), ending: EXTENSION.into() }
    }

    pub fn piece(session: &str, piece: PieceKey) -> Self {
        Self { session: session.into(), ending: format!("{:032x}.{PIECE_EXTENSION}", piece.0) }
    }

    fn path(&self, dir: &Path) -> PathBuf {
        dir.join(format!("{}.{}", stem(&self.session), self.ending))
    }
}

fn stem(key: &str) -> String {
    key.chars().filter(char::is_ascii_alphanumeric).collect()
}

/// How the name of a snapshot starts while it is being written.
fn partial_prefix(key: &str) -> String {
    format!("{PARTIAL_PREFIX}-{}-", stem(key))
}

fn files(dir: &Path) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn name_starts_with(path: &Path, prefix: &str) -> bool {
    path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(prefix))
}

fn has_extension(path: &Path, wanted: &str) -> bool {
    path.extension().is_some_and(|extension| extension == wanted)
}

/// Also makes it the most recently used, to the second.
fn seal(file: &File) -> io::Result<()> {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    file.set_modified(SystemTime::UNIX_EPOCH + Duration::new(now, SEAL_NANOS))
}

fn is_sealed(file: Metadata) -> bool {
    let age =
        file.modified().ok().and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok());
    age.is_some_and(|age| age.subsec_nanos() == SEAL_NANOS)
}

/// Deletes the snapshot and the encoded images under `key`, and any that a killed process left
/// half written.
pub fn remove(dir: &Path, key: &str) -> io::Result<()> {
    // In this order, since a partial file may be getting its final name.
    let prefixes = [partial_prefix(key), stem(key) + "."].into_iter();
    let found =
        prefixes.flat_map(|prefix| files(dir).filter(move |it| name_starts_with(it, &prefix)));
    found.chain([FileName::snapshot(key).path(dir)]).try_for_each(|path| {
        match fs::remove_file(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            result => result,
        }
    })
}

/// The keys whose files are as nkeep left them.
pub fn stored_keys(dir: &Path) -> Vec<String> {
    files(dir)
        .filter(|path| has_extension(path, EXTENSION) && path.metadata().is_ok_and(is_sealed))
        .filter_map(|path| Some(path.file_stem()?.to_str()?.to_owned()))
        .collect()
}

pub fn read(dir: &Path, name: &FileName, fingerprint: u128) -> Option<Snapshot> {
    Snapshot::read(&File::open(name.path(dir)).ok()?, fingerprint)
}

/// The file of any session that has this piece. A fork has its images before it has files.
pub fn find_piece(dir: &Path, piece: PieceKey) -> Option<FileName> {
    let ending = format!(".{}", FileName::piece("", piece).ending);
    files(dir).find_map(|path| {
        Some(FileName::piece(path.file_name()?.to_str()?.strip_suffix(&ending)?, piece))
    })
}

/// Notes a use, which orders eviction. A file that was not `checked` just now must be sealed.
pub fn touch(dir: &Path, name: &FileName, checked: bool) -> io::Result<()> {
    let file = File::options().append(true).open(name.path(dir))?;
    if checked || is_sealed(file.metadata()?) { seal(&file) } else { Ok(()) }
}

/// Writes a file of this session if it fits the budget. A failure only costs time later.
pub fn write_for(options: &SnapshotOptions, key: &CacheKey, name: &FileName, snapshot: &Snapshot) {
    let SnapshotOptions { dir, disk_budget, guard, .. } = options;
    let is_wanted = || guard.as_ref().is_none_or(|guard| guard(&key.name, key.erasures));
    if let Some(dir) = dir.as_ref().filter(|_| snapshot.size() as u64 <= *disk_budget)
        && let Err(error) = write(dir, name, snapshot, *disk_budget, is_wanted)
    {
        tracing::warn!("cannot write to the folder of snapshots: {error}");
    }
}

/// No `fsync`: the checksum catches a file that a power cut left unfinished.
fn write(
    dir: &Path,
    name: &FileName,
    snapshot: &Snapshot,
    budget: u64,
    is_wanted: impl Fn() -> bool,
) -> io::Result<()> {
    crate::private::create_folder(dir)?;
    let mut file =
        tempfile::Builder::new().prefix(&partial_prefix(&name.session)).tempfile_in(dir)?;
    // Asked once the file exists: a deletion that commits later removes it, under either name.
    if !is_wanted() {
        return Ok(());
    }
    let target = name.path(dir);
    make_room(dir, &target, budget.saturating_sub(snapshot.size() as u64))?;
    // The sessions matter more than their cache, so never be the one to fill the disk.
    if fs4::available_space(dir)? < 2 * snapshot.size() as u64 {
        return Ok(());
    }
    snapshot.write(&mut file)?;
    seal(&file.persist(&target)?)?;
    if is_wanted() { Ok(()) } else { fs::remove_file(target) }
}

/// Evicts until the snapshots other than `replaced` take at most `allowed` bytes.
fn make_room(dir: &Path, replaced: &Path, allowed: u64) -> io::Result<()> {
    let mut others = Vec::new();
    for entry in fs::read_dir(dir)?.flatten() {
        let (path, Ok(metadata)) = (entry.path(), entry.metadata()) else { continue };
        let used = metadata.modified()?;
        let is_cached = [EXTENSION, PIECE_EXTENSION].iter().any(|kind| has_extension(&path, kind));
        if is_cached && path != replaced {
            others.push((used, metadata.len(), path));
        } else if name_starts_with(&path, PARTIAL_PREFIX)
            && used.elapsed().is_ok_and(|age| age > ABANDONED)
        {
            let _ = fs::remove_file(path);
        }
    }
    others.sort();
    let mut total = 0;
    for (_, size, path) in others.iter().rev() {
        total += size;
        if total > allowed {
            // Another process may have evicted it first.
            let _ = fs::remove_file(path);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn path(dir: &Path, key: &str) -> PathBuf {
        FileName::snapshot(key).path(dir)
    }

    fn put(dir: &Path, key: &str, is_wanted: impl Fn() -> bool) {
        let snapshot = Snapshot::build(1, &[], &[], 1000, |_| Ok(())).unwrap();
        write(dir, &FileName::snapshot(key), &snapshot, 2500, is_wanted).unwrap();
    }

    #[test]
    fn the_least_recently_used_is_evicted() {
        let dir = tempfile::tempdir().unwrap();
        for (seconds, key) in [(1, "a"), (2, "b")] {
            put(dir.path(), key, || true);
            let time = SystemTime::UNIX_EPOCH + Duration::new(seconds, SEAL_NANOS);
            File::open(path(dir.path(), key)).unwrap().set_modified(time).unwrap();
        }
        touch(dir.path(), &FileName::snapshot("a"), false).unwrap();
        put(dir.path(), "c", || true);
        let mut keys = stored_keys(dir.path());
        keys.sort();
        assert_eq!(keys, ["a", "c"]);
    }

    #[test]
    fn a_file_that_another_program_changed_is_not_listed() {
        let dir = tempfile::tempdir().unwrap();
        put(dir.path(), "a", || true);
        let mut bytes = fs::read(path(dir.path(), "a")).unwrap();
        bytes[500] ^= 1;
        fs::write(path(dir.path(), "a"), bytes).unwrap();
        touch(dir.path(), &FileName::snapshot("a"), false).unwrap();
        assert_eq!(stored_keys(dir.path()), [""; 0]);
    }

    #[test]
    fn no_file_stays_if_the_session_is_deleted_before_or_during_the_write() {
        for checks_passed in [0, 1] {
            let (dir, asked) = (tempfile::tempdir().unwrap(), std::cell::Cell::new(0));
            put(dir.path(), "a", || asked.replace(asked.get() + 1) < checks_passed);
            assert_eq!(files(dir.path()).count(), 0);
        }
    }

    #[test]
    fn removing_takes_a_half_written_snapshot_too() {
        let dir = tempfile::tempdir().unwrap();
        let [of_a, of_ab] = ["a", "ab"].map(|key| dir.path().join(partial_prefix(key) + "x"));
        [&of_a, &of_ab].iter().for_each(|path| fs::write(path, "tokens").unwrap());
        remove(dir.path(), "a").unwrap();
        assert!(files(dir.path()).eq([of_ab]));
    }
}
