//! A text file as part of a message.

use std::path::Path;

use anyhow::Result;

use crate::config::{TEXT_LIMIT, read_text_file};

/// The file's name, then its text in a code fence that nothing inside can close.
pub fn attachment(path: &Path) -> Result<String> {
    let text = read_text_file(path, TEXT_LIMIT)?;
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat((longest_run + 1).max(3));
    let language = path.extension().and_then(|end| end.to_str()).unwrap_or_default();
    let body = text.strip_suffix('\n').unwrap_or(&text);
    Ok(format!("{}:\n{fence}{language}\n{body}\n{fence}", path.display()))
}
