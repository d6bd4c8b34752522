//! Where snapshots wait: in RAM and on disk, each within a budget, least recently used out first.
//!
//! They are only a cache, so a failure to write or read one costs time and nothing else.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, SystemTime};

use super::snapshot::Snapshot;
use super::{CacheKey, SnapshotOptions};

const EXTENSION: &str = "snapshot";
const PARTIAL_PREFIX: &str = ".partial";
/// A partial file that has not grown for this long was left by a process that died.
const ABANDONED: Duration = Duration::from_secs(60);

/// A write takes a core from the model just when the user, having switched, waits for it.
const WRITE_DELAY: Duration = Duration::from_secs(1);

pub(super) struct Snapshots {
    options: SnapshotOptions,
    /// Least recently used first.
    in_ram: VecDeque<(String, Arc<Snapshot>)>,
    /// The write in progress. One at a time bounds the memory that writes keep alive.
    writing: Option<(String, JoinHandle<()>)>,
}

impl Snapshots {
    pub fn new(options: SnapshotOptions) -> Self {
        Self { options, in_ram: VecDeque::new(), writing: None }
    }

    /// Whether a snapshot under `key` would be kept anywhere.
    pub fn accepts(&self, key: &CacheKey) -> bool {
        self.options.ram_budget > 0
            || (key.persistent && self.options.dir.is_some() && self.options.disk_budget > 0)
    }

    pub fn put(&mut self, key: &CacheKey, snapshot: Snapshot) {
        let snapshot = Arc::new(snapshot);
        let SnapshotOptions { dir, ram_budget, disk_budget, .. } = self.options.clone();
        self.in_ram.retain(|(name, _)| *name != key.name);
        if snapshot.size() as u64 <= ram_budget {
            self.in_ram.push_back((key.name.clone(), snapshot.clone()));
        }
        while self.in_ram.iter().map(|(_, held)| held.size() as u64).sum::<u64>() > ram_budget {
            self.in_ram.pop_front();
        }
        if let Some(dir) = dir.filter(|_| key.persistent && snapshot.size() as u64 <= disk_budget) {
            self.finish_writing();
            let name = key.name.clone();
            let writer = std::thread::spawn(move || {
                std::thread::park_timeout(WRITE_DELAY);
                drop(write(&dir, &name, &snapshot, disk_budget));
            });
            self.writing = Some((key.name.clone(), writer));
        }
    }

    pub fn get(&mut self, key: &CacheKey, fingerprint: u128) -> Option<Arc<Snapshot>> {
        let matches = |(name, held): &(String, Arc<Snapshot>)| {
            *name == key.name && held.fingerprint() == fingerprint
        };
        let path = self.options.dir.as_deref().map(|dir| path(dir, &key.name));
        if key.persistent
            && let Some(file) =
                path.as_ref().and_then(|path| File::options().append(true).open(path).ok())
        {
            // The time of the last use orders eviction.
            let _ = file.set_modified(SystemTime::now());
        }
        if let Some(entry) =
            self.in_ram.iter().position(matches).and_then(|at| self.in_ram.remove(at))
        {
            self.in_ram.push_back(entry.clone());
            return Some(entry.1);
        }
        if self.writing.as_ref().is_some_and(|(name, _)| *name == key.name) {
            self.finish_writing();
        }
        Snapshot::read(&File::open(path?).ok()?, fingerprint).map(Arc::new)
    }

    pub fn forget(&mut self, name: &str) {
        self.in_ram.retain(|(held, _)| held != name);
        self.finish_writing();
        if let Some(dir) = &self.options.dir {
            let _ = remove(dir, name);
        }
    }

    pub fn keys(&self) -> Vec<String> {
        let in_ram = self.in_ram.iter().map(|(name, _)| name.clone());
        let writing = self
            .writing
            .iter()
            .filter(|(_, writer)| !writer.is_finished())
            .map(|(name, _)| name.clone());
        in_ram
            .chain(writing)
            .chain(self.options.dir.iter().flat_map(|dir| stored_keys(dir)))
            .collect()
    }

    fn finish_writing(&mut self) {
        if let Some((_, writer)) = self.writing.take() {
            writer.thread().unpark();
            let _ = writer.join();
        }
    }
}

impl Drop for Snapshots {
    fn drop(&mut self) {
        self.finish_writing();
    }
}

fn path(dir: &Path, key: &str) -> PathBuf {
    dir.join(stem(key)).with_extension(EXTENSION)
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

/// Deletes the snapshot under `key`, and any that a killed process left half written.
pub fn remove(dir: &Path, key: &str) -> io::Result<()> {
    let prefix = partial_prefix(key);
    let partial = files(dir).filter(|path| name_starts_with(path, &prefix));
    partial.chain([path(dir, key)]).try_for_each(|path| match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result,
    })
}

pub fn stored_keys(dir: &Path) -> Vec<String> {
    files(dir)
        .filter(|path| is_snapshot(path))
        .filter_map(|path| Some(path.file_stem()?.to_str()?.to_owned()))
        .collect()
}

fn is_snapshot(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == EXTENSION)
}

/// No `fsync`: the checksum catches a file that a power cut left unfinished.
fn write(dir: &Path, key: &str, snapshot: &Snapshot, budget: u64) -> io::Result<()> {
    crate::private::create_folder(dir)?;
    let target = path(dir, key);
    make_room(dir, &target, budget.saturating_sub(snapshot.size() as u64))?;
    // The sessions matter more than their cache, so never be the one to fill the disk.
    if fs4::available_space(dir)? < 2 * snapshot.size() as u64 {
        return Ok(());
    }
    let mut file = tempfile::Builder::new().prefix(&partial_prefix(key)).tempfile_in(dir)?;
    snapshot.write(&mut file)?;
    file.persist(target)?;
    Ok(())
}

/// Evicts until the snapshots other than `replaced` take at most `allowed` bytes.
fn make_room(dir: &Path, replaced: &Path, allowed: u64) -> io::Result<()> {
    let mut others = Vec::new();
    for entry in fs::read_dir(dir)?.flatten() {
        let (path, Ok(metadata)) = (entry.path(), entry.metadata()) else { continue };
        let used = metadata.modified()?;
        if is_snapshot(&path) && path != replaced {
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

    fn key(name: &str) -> CacheKey {
        CacheKey { name: name.into(), persistent: true, erasures: 0 }
    }

    fn snapshot() -> Snapshot {
        Snapshot::build(1, &[], &[], 1000, |_| Ok(())).unwrap()
    }

    #[test]
    fn each_cache_evicts_the_least_recently_used() {
        let dir = tempfile::tempdir().unwrap();
        let on_disk = SnapshotOptions {
            dir: Some(dir.path().into()),
            ram_budget: 0,
            disk_budget: 2500,
            guard: None,
        };
        for options in [SnapshotOptions { ram_budget: 2500, ..SnapshotOptions::default() }, on_disk]
        {
            let mut snapshots = Snapshots::new(options);
            snapshots.put(&key("a"), snapshot());
            snapshots.put(&key("b"), snapshot());
            snapshots.finish_writing();
            assert!(snapshots.get(&key("a"), 1).is_some());
            snapshots.put(&key("c"), snapshot());
            snapshots.finish_writing();
            let mut keys = snapshots.keys();
            keys.sort();
            assert_eq!(keys, ["a", "c"]);
            snapshots.forget("a");
            assert_eq!(snapshots.keys(), ["c"]);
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

    #[test]
    fn an_unsaved_session_stays_off_the_disk() {
        let dir = tempfile::tempdir().unwrap();
        let options = SnapshotOptions {
            dir: Some(dir.path().into()),
            ram_budget: 9999,
            disk_budget: 9999,
            guard: None,
        };
        Snapshots::new(options).put(&CacheKey { persistent: false, ..key("a") }, snapshot());
        assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 0);
    }
}
