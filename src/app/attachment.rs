//! Reads a text file to be part of a message.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::chat::Content;
use crate::config::{TEXT_LIMIT, expand_home, read_text_file};

/// The file as a part of a message, under the name that the user gave.
pub fn attached_file(path: &Path) -> Result<Content> {
    let name = path.to_string_lossy();
    let path = path.to_str().map_or(path.into(), expand_home);
    check_regular(&path)?;
    let text = read_text_file(&path, TEXT_LIMIT)?;
    ensure!(!text.trim().is_empty(), "{} is empty; check that it was saved", path.display());
    let mut content = Content::default();
    content.push_file(&name, &text);
    Ok(content)
}

/// A sentence for each attached file that now reads differently on the disk.
pub(super) fn stale_attachments(content: &Content) -> impl Iterator<Item = String> {
    content.files().filter_map(|sent| {
        let on_disk = attached_file(Path::new(sent.name)).ok()?;
        let name = sent.name;
        on_disk.files().any(|file| file.body != sent.body).then(|| {
            format!(
                "{name} has changed since it was attached, and the earlier text was sent; \
                 attach it again to send the new one"
            )
        })
    })
}

/// Even opening a pipe or a device can wait for ever.
pub(super) fn check_regular(path: &Path) -> Result<()> {
    let name = path.display();
    let kind = path.metadata().with_context(|| format!("cannot read {name}"))?;
    ensure!(!kind.is_dir(), "{name} is a folder; name a file in it");
    ensure!(kind.is_file(), "{name} is a pipe, socket or device; save its text to a file first");
    Ok(())
}
