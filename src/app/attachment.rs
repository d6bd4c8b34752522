//! Reads a text file to be part of a message.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::chat::attachment::block;
use crate::config::{TEXT_LIMIT, expand_home, read_text_file};

/// The file as it goes into a message, under the name that the user gave.
pub fn attachment(path: &Path) -> Result<String> {
    let name = path.to_string_lossy();
    let path = path.to_str().map_or(path.into(), expand_home);
    check_regular(&path)?;
    let text = read_text_file(&path, TEXT_LIMIT)?;
    ensure!(!text.trim().is_empty(), "{} is empty; check that it was saved", path.display());
    Ok(block(&name, &text))
}

/// Even opening a pipe or a device can wait for ever.
pub(super) fn check_regular(path: &Path) -> Result<()> {
    let name = path.display();
    let kind = path.metadata().with_context(|| format!("cannot read {name}"))?;
    ensure!(!kind.is_dir(), "{name} is a folder; name a file in it");
    ensure!(kind.is_file(), "{name} is a pipe, socket or device; save its text to a file first");
    Ok(())
}
