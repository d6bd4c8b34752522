//! Where snapshots wait: in RAM and on disk, each within a budget, least recently used out first.
//!
//! They are only a cache, so a failure to write or read one costs time and nothing else.

use std::collections::VecDeque;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use super::snapshot::Snapshot;
use super::snapshot_files::{self as files, FileName};
use crate::engine::options::SnapshotOptions;
use crate::engine::protocol::CacheKey;

/// A write takes a core from the model just when the user, having switched, waits for it.
const WRITE_DELAY: Duration = Duration::from_secs(1);

pub struct Snapshots {
    options: SnapshotOptions,
    /// Least recently used first.
    in_ram: VecDeque<(CacheKey, Arc<Snapshot>)>,
    /// The write in progress. One at a time bounds the memory that writes keep alive.
    writing: Option<(String, JoinHandle<()>)>,
}

impl Snapshots {
    pub fn new(options: SnapshotOptions) -> Self {
        Self { options, in_ram: VecDeque::new(), writing: None }
    }

    pub fn options(&self) -> &SnapshotOptions {
        &self.options
    }

    /// Whether a snapshot under `key` would be kept anywhere.
    pub fn accepts(&self, key: &CacheKey) -> bool {
        self.options.ram_budget > 0
            || (key.persistent && self.options.dir.is_some() && self.options.disk_budget > 0)
    }

    pub(super) fn put(&mut self, key: &CacheKey, snapshot: Snapshot) {
        let snapshot = Arc::new(snapshot);
        let SnapshotOptions { ref dir, ram_budget, disk_budget, .. } = self.options;
        let is_written = key.persistent && dir.is_some() && snapshot.size() as u64 <= disk_budget;
        self.in_ram.retain(|(held, _)| held.name != key.name);
        if snapshot.size() as u64 <= ram_budget {
            self.in_ram.push_back((key.clone(), snapshot.clone()));
        }
        while self.in_ram.iter().map(|(_, held)| held.size() as u64).sum::<u64>() > ram_budget {
            self.in_ram.pop_front();
        }
        if is_written {
            self.finish_writing();
            let (options, own) = (self.options.clone(), key.clone());
            let writer = std::thread::spawn(move || {
                std::thread::park_timeout(WRITE_DELAY);
                files::write_for(&options, &own, &FileName::snapshot(&own.name), &snapshot);
            });
            self.writing = Some((key.name.clone(), writer));
        }
    }

    pub(super) fn get(&mut self, key: &CacheKey, fingerprint: u128) -> Option<Arc<Snapshot>> {
        let matches = |(held, snapshot): &(CacheKey, Arc<Snapshot>)| {
            held == key && snapshot.fingerprint() == fingerprint
        };
        let in_ram = self.in_ram.iter().position(matches).and_then(|at| self.in_ram.remove(at));
        self.in_ram.extend(in_ram.clone());
        let is_read = in_ram.is_none();
        let snapshot =
            in_ram.map(|(_, snapshot)| snapshot).or_else(|| self.read(key, fingerprint))?;
        if let Some(dir) = self.options.dir.as_ref().filter(|_| key.persistent) {
            let _ = files::touch(dir, &FileName::snapshot(&key.name), is_read);
        }
        Some(snapshot)
    }

    fn read(&mut self, key: &CacheKey, fingerprint: u128) -> Option<Arc<Snapshot>> {
        if self.writing.as_ref().is_some_and(|(name, _)| *name == key.name) {
            self.finish_writing();
        }
        files::read(self.options.dir.as_ref()?, &FileName::snapshot(&key.name), fingerprint)
            .map(Arc::new)
    }

    pub fn forget(&mut self, name: &str) {
        self.in_ram.retain(|(held, _)| held.name != name);
        self.finish_writing();
        if let Some(dir) = &self.options.dir {
            let _ = files::remove(dir, name);
        }
    }

    pub fn keys(&self) -> Vec<String> {
        let in_ram = self.in_ram.iter().map(|(key, _)| key.name.clone());
        let writing = self
            .writing
            .iter()
            .filter(|(_, writer)| !writer.is_finished())
            .map(|(name, _)| name.clone());
        in_ram
            .chain(writing)
            .chain(self.options.dir.iter().flat_map(|dir| files::stored_keys(dir)))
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
    fn the_least_recently_used_is_evicted() {
        let mut snapshots =
            Snapshots::new(SnapshotOptions { ram_budget: 2500, ..SnapshotOptions::default() });
        snapshots.put(&key("a"), snapshot());
        snapshots.put(&key("b"), snapshot());
        assert!(snapshots.get(&key("a"), 1).is_some());
        snapshots.put(&key("c"), snapshot());
        assert_eq!(snapshots.keys(), ["a", "c"]);
        assert!(snapshots.get(&CacheKey { erasures: 1, ..key("c") }, 1).is_none());
        snapshots.forget("a");
        assert_eq!(snapshots.keys(), ["c"]);
    }

    #[test]
    fn an_unsaved_session_stays_off_the_disk() {
        let dir = tempfile::tempdir().unwrap();
        let (ram_budget, disk_budget, guard) = (9999, 9999, None);
        let options =
            SnapshotOptions { dir: Some(dir.path().into()), ram_budget, disk_budget, guard };
        Snapshots::new(options).put(&CacheKey { persistent: false, ..key("a") }, snapshot());
        assert_eq!(std::fs::read_dir(dir.path()).unwrap().count(), 0);
    }
}
