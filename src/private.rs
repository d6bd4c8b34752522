//! Makes files and folders that only the user can read, since they may hold a conversation.

use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, Write};
use std::path::Path;

/// Creates the folder and any that are missing above it. Those that exist stay as they are.
pub fn create_folder(path: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

/// Replaces `path` whole or not at all, and makes its folder if need be. A file that exists keeps
/// its permissions.
pub fn write_atomically(path: &Path, contents: &str) -> io::Result<()> {
    // A config file is often a link into a dotfiles folder, and must stay one.
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    create_folder(path.parent().unwrap_or(&path))?;
    replace(&path, contents, fs::metadata(&path).ok().map(|old| old.permissions()))
}

/// Puts a new file at `path`, whole or not at all. Without `permissions` it is private.
pub fn replace(path: &Path, contents: &str, permissions: Option<Permissions>) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    file.write_all(contents.as_bytes())?;
    if let Some(permissions) = permissions {
        file.as_file().set_permissions(permissions)?;
    }
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}
