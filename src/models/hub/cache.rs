//! The standard hub cache, shared with llama.cpp and Hugging Face's tools.
//!
//! A repository has `blobs/ID`, links to them at `snapshots/COMMIT/NAME`, and its latest commit in
//! `refs/main`. Receipts in nkeep's own cache say which blobs it fetched, and so may remove.
//!
//! On a disk without links, a blob moves into the snapshot, as it does with Hugging Face's tools.

use std::fs;
#[cfg(unix)]
use std::os::unix::fs::symlink;
#[cfg(windows)]
use std::os::windows::fs::symlink_file as symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::Repo;
use crate::models::disk;
use crate::models::variant::{self, Variant};

#[derive(Clone, Debug)]
pub struct HubCache {
    pub root: PathBuf,
    pub receipts: PathBuf,
}

impl HubCache {
    /// The hub ignores letter case, so a folder in another case is the same repository.
    pub fn repo(&self, repo: &Repo) -> RepoCache<'_> {
        let folder = repo.folder();
        let known = || self.repos().find(|known| known.repo.folder().eq_ignore_ascii_case(&folder));
        let respelt = (!self.root.join(&folder).is_dir()).then(known).flatten();
        respelt.unwrap_or_else(|| RepoCache { cache: self, repo: repo.clone() })
    }

    pub fn repos(&self) -> impl Iterator<Item = RepoCache<'_>> {
        let folders = disk::children(&self.root).into_iter();
        let repos = folders.filter_map(|folder| Repo::from_folder(disk::file_name(&folder)));
        repos.map(|repo| RepoCache { cache: self, repo })
    }
}

/// A whole model in a snapshot.
pub struct Cached {
    pub snapshot: PathBuf,
    pub variant: Variant,
    /// `owner/repo:quant`.
    pub spec: String,
}

impl Cached {
    pub fn path(&self) -> PathBuf {
        self.snapshot.join(self.variant.first())
    }
}

pub struct RepoCache<'a> {
    cache: &'a HubCache,
    pub repo: Repo,
}

impl RepoCache<'_> {
    fn folder(&self) -> PathBuf {
        self.cache.root.join(self.repo.folder())
    }

    fn receipts(&self) -> PathBuf {
        self.cache.receipts.join(self.repo.folder())
    }

    pub fn snapshot(&self, commit: &str) -> PathBuf {
        self.folder().join("snapshots").join(commit)
    }

    pub(super) fn blob(&self, id: &str) -> PathBuf {
        self.folder().join("blobs").join(id)
    }

    pub(super) fn partial(&self, id: &str) -> PathBuf {
        self.blob(&format!("{id}.incomplete"))
    }

    pub(super) fn lock(&self, id: &str) -> PathBuf {
        self.cache.root.join(".locks").join(self.repo.folder()).join(format!("{id}.lock"))
    }

    fn main_ref(&self) -> PathBuf {
        self.folder().join("refs/main")
    }

    /// The latest commit that was fetched, or nothing.
    fn main(&self) -> String {
        fs::read_to_string(self.main_ref()).unwrap_or_default().trim().to_owned()
    }

    /// The snapshot of `main`, then the others from the newest.
    pub fn snapshots(&self) -> Vec<PathBuf> {
        let main = self.main();
        let mut snapshots = disk::children(&self.folder().join("snapshots"));
        snapshots.sort_by_cached_key(|snapshot| {
            let modified = fs::metadata(snapshot).and_then(|folder| folder.modified()).ok();
            (disk::file_name(snapshot) != main, std::cmp::Reverse(modified))
        });
        snapshots
    }

    /// Each model once, from the first snapshot that has all of it.
    pub fn models(&self) -> Vec<Cached> {
        let (mut snapshots, mut all) = (Vec::new(), Vec::new());
        for snapshot in self.snapshots() {
            for variant in variant::variants(&disk::files_under(&snapshot)) {
                if !all.contains(&variant) {
                    snapshots.push(snapshot.clone());
                    all.push(variant);
                }
            }
        }
        let cached = |(snapshot, variant): (PathBuf, &Variant)| {
            let spec = format!("{}:{}", self.repo, variant.selector(&all));
            Cached { snapshot, variant: variant.clone(), spec }
        };
        snapshots.into_iter().zip(&all).map(cached).collect()
    }

    pub fn find(&self, selector: Option<&str>) -> Option<Cached> {
        let models = self.models();
        let all: Vec<_> = models.iter().map(|model| model.variant.clone()).collect();
        let chosen = variant::choose(&all, selector)?;
        let mut model = models.into_iter().find(|model| model.variant == *chosen)?;
        // The hub may have another file with this quantisation, so a file name stays one.
        if selector.is_some_and(variant::is_gguf) {
            model.spec = format!("{}:{}", self.repo, chosen.first());
        }
        Some(model)
    }

    pub(super) fn link(&self, commit: &str, name: &str, id: &str) -> Result<()> {
        let link = self.snapshot(commit).join(name);
        let to_repo = std::iter::repeat_n("..", name.split('/').count() + 1);
        let target = PathBuf::from_iter(to_repo.chain(["blobs", id]));
        if fs::read_link(&link).is_ok_and(|existing| existing == target) {
            return Ok(());
        }
        disk::make_parent(&link)?;
        disk::remove(&link)?;
        // Wine reports success and makes no link.
        let is_linked = symlink(target, &link).is_ok() && link.exists();
        if is_linked { Ok(()) } else { self.put_in_place(id, &link) }
    }

    /// A blob that nkeep did not fetch is copied, since it is not nkeep's to move.
    fn put_in_place(&self, id: &str, place: &Path) -> Result<()> {
        let failed = || format!("cannot write {}", place.display());
        if !self.owns(id, &self.blob(id)) {
            return fs::copy(self.blob(id), place).map(drop).with_context(failed);
        }
        fs::rename(self.blob(id), place).with_context(failed)
    }

    /// Call this once the snapshot is usable: other tools look there when they are offline.
    pub fn set_main(&self, commit: &str) -> Result<()> {
        if self.main() == commit { Ok(()) } else { write(&self.main_ref(), commit) }
    }

    /// Records a blob, as it is now, or its partial file as nkeep's.
    pub(super) fn claim(&self, id: &str) -> Result<()> {
        write(&self.receipts().join(id), &disk::stamp(&self.blob(id)).unwrap_or_default())
    }

    /// A file that another tool has fetched again since is no longer nkeep's.
    fn owns(&self, id: &str, file: &Path) -> bool {
        let receipt = fs::read_to_string(self.receipts().join(id));
        receipt.is_ok_and(|receipt| disk::stamp(file).is_none_or(|now| now == receipt))
    }

    /// Removes what nkeep fetched of a model, in any snapshot, and returns the bytes freed.
    pub fn remove_model(&self, variant: &Variant) -> Result<u64> {
        let links = self.links().into_iter().filter(|link| variant.parts.contains(&link.name));
        self.remove_blobs(links.map(|link| link.id).collect())
    }

    /// Removes all that nkeep fetched, unfinished files too, and returns the bytes freed.
    pub fn remove_fetched(&self) -> Result<u64> {
        let receipts = disk::children(&self.receipts());
        self.remove_blobs(receipts.iter().map(|receipt| disk::file_name(receipt).into()).collect())
    }

    fn remove_blobs(&self, ids: Vec<String>) -> Result<u64> {
        let links = self.links();
        let mut freed = 0;
        for id in ids.iter().filter(|id| self.owns(id, &self.blob(id))) {
            let busy = || format!("{} is being downloaded; stop that first", self.repo);
            let _held = disk::try_lock(&self.lock(id))?.with_context(busy)?;
            for link in links.iter().filter(|link| link.id == *id) {
                freed += disk::remove(&link.path)?;
                link.path.ancestors().skip(1).take_while(|f| *f != self.folder()).for_each(prune);
            }
            freed += disk::remove(&self.blob(id))? + disk::remove(&self.partial(id))?;
            disk::remove(&self.receipts().join(id))?;
        }
        if freed > 0 && disk::children(&self.snapshot(&self.main())).is_empty() {
            // Hugging Face's tools call a reference without its snapshot corrupt.
            disk::remove(&self.main_ref())?;
            disk::children(&self.folder()).iter().for_each(|folder| prune(folder));
            prune(&self.folder());
        }
        Ok(freed)
    }

    fn links(&self) -> Vec<Link> {
        let (mut links, receipts) = (Vec::new(), disk::children(&self.receipts()));
        for snapshot in self.snapshots() {
            for name in disk::files_under(&snapshot) {
                let path = snapshot.join(&name);
                // A blob that has moved here is known by its receipt.
                let moved = || receipts.iter().find(|id| self.owns(disk::file_name(id), &path));
                if let Some(blob) = fs::read_link(&path).ok().or_else(|| moved().cloned()) {
                    links.push(Link { id: disk::file_name(&blob).to_owned(), name, path });
                }
            }
        }
        links
    }
}

struct Link {
    path: PathBuf,
    name: String,
    id: String,
}

fn write(path: &Path, text: &str) -> Result<()> {
    disk::make_parent(path)?;
    fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
}

/// Removes a folder if it is empty.
fn prune(folder: &Path) {
    let _ = fs::remove_dir(folder);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::models::hub::HubSpec;

    #[test]
    fn a_blob_that_moved_for_want_of_links_is_listed_and_removed() {
        let dir = tempfile::tempdir().unwrap();
        let cache = HubCache { root: dir.path().join("hub"), receipts: dir.path().join("own") };
        let repo = cache.repo(&HubSpec::parse("owner/repo").unwrap().repo);
        for (id, name, is_own) in [("1", "m-Q4_0.gguf", true), ("22", "m-Q8_0.gguf", false)] {
            write(&repo.blob(id), id).unwrap();
            is_own.then(|| repo.claim(id).unwrap());
            let place = repo.snapshot("commit").join(name);
            disk::make_parent(&place).unwrap();
            repo.put_in_place(id, &place).unwrap();
            assert_eq!(repo.blob(id).exists(), !is_own);
        }
        let freed = repo.models().into_iter().map(|it| repo.remove_model(&it.variant).unwrap());
        assert_eq!(Vec::from_iter(freed), [1, 0]);
        assert_eq!(repo.models()[0].spec, "owner/repo:Q8_0");
    }
}
