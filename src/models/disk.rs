//! File-system chores that downloading, importing and listing share.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use indicatif::DecimalBytes;
use serde::de::DeserializeOwned;

use super::progress::{Stage, TICK, Watch};

/// Deep enough for `PUBLISHER/MODEL/QUANT/FILE` and ollama's manifests, and it ends link loops.
const MAX_DEPTH: usize = 5;

/// What a folder holds, in order. One that is missing or unreadable holds nothing.
pub fn children(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// The files under `root`, relative to it, leaving out hidden ones and broken links.
pub fn files_under(root: &Path) -> Vec<String> {
    fn visit(folder: &Path, prefix: &str, depth: usize, found: &mut Vec<String>) {
        for path in children(folder) {
            let name = file_name(&path);
            if name.is_empty() || name.starts_with('.') {
                continue;
            }
            if path.is_file() {
                found.push(format!("{prefix}{name}"));
            } else if depth < MAX_DEPTH {
                visit(&path, &format!("{prefix}{name}/"), depth + 1, found);
            }
        }
    }
    let mut found = Vec::new();
    visit(root, "", 1, &mut found);
    found
}

/// The last part of a path, or nothing if that is not text.
pub fn file_name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// Whether a name from a server or a file stays inside the folder that it is joined to.
pub fn is_plain_relative(name: &str) -> bool {
    // On Windows, `C:name` is on another drive.
    !name.contains(|c: char| c == '\\' || c.is_control() || (cfg!(windows) && c == ':'))
        && name.split('/').all(|part| !matches!(part, "" | "." | ".."))
}

/// 0 for a missing file.
pub fn size(path: &Path) -> u64 {
    fs::metadata(path).map_or(0, |file| file.len())
}

/// Text that changes whenever the file does.
pub fn stamp(path: &Path) -> Option<String> {
    let file = fs::metadata(path).ok()?;
    let modified = file.modified().ok()?.duration_since(std::time::UNIX_EPOCH).ok()?;
    Some(format!("{} {}", file.len(), modified.as_nanos()))
}

pub fn read_text(path: &Path) -> Result<String> {
    let text =
        fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    serde_json::from_str(&read_text(path)?)
        .with_context(|| format!("{} is not valid", path.display()))
}

/// The default if there is no such file.
pub fn read_json_or_default<T: DeserializeOwned + Default>(path: &Path) -> Result<T> {
    if path.exists() { read_json(path) } else { Ok(T::default()) }
}

/// Makes the folder that `path` goes in.
pub fn make_parent(path: &Path) -> Result<&Path> {
    let parent = path.parent().unwrap_or(path);
    fs::create_dir_all(parent).with_context(|| format!("cannot create {}", parent.display()))?;
    Ok(parent)
}

/// Fails unless `bytes` more fit in `folder`, which `variable` can move.
pub fn require_space(folder: &Path, bytes: u64, variable: &str) -> Result<()> {
    // Some network file systems cannot tell; writing then finds out.
    let free = folder.ancestors().find_map(|path| fs4::available_space(path).ok());
    let free = free.unwrap_or(u64::MAX);
    ensure!(
        bytes <= free,
        "the model needs {} but {} has {} free; make room, or set {variable} to a larger disk",
        DecimalBytes(bytes),
        folder.display(),
        DecimalBytes(free)
    );
    Ok(())
}

/// Takes a lock that other processes see, and holds it until the returned file is dropped.
pub fn lock(path: &Path, name: &str, watch: Watch) -> Result<File> {
    let mut announced = false;
    loop {
        if let Some(held) = try_lock(path)? {
            return Ok(held);
        }
        if !std::mem::replace(&mut announced, true) {
            watch.announce(Stage::Waiting, name);
        }
        watch.sleep(TICK)?;
    }
}

/// `None` while another holds the lock.
pub fn try_lock(path: &Path) -> Result<Option<File>> {
    make_parent(path)?;
    let failed = || format!("cannot lock {}", path.display());
    // Windows cannot lock a file that is open only for appending.
    let file = File::options().create(true).read(true).append(true).open(path);
    let file = file.with_context(failed)?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error).with_context(failed),
    }
}

/// Removes a file or a link if it is there, and returns the bytes that this frees.
pub fn remove(path: &Path) -> Result<u64> {
    let Ok(file) = fs::symlink_metadata(path) else { return Ok(0) };
    fs::remove_file(path).with_context(|| format!("cannot remove {}", path.display()))?;
    Ok(if file.is_file() { file.len() } else { 0 })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_could_leave_a_folder_are_not_plain() {
        for name in ["", "/a", "../a", "a/../../b", "a//b", "./a", "a\\b", "a\u{1b}[2J", "a/"] {
            assert!(!is_plain_relative(name), "{name:?}");
        }
        assert!(is_plain_relative("Q4_K_M/my model..v2.gguf"));
    }
}
