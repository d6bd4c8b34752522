//! Writes small files, and the user's presets into the config file.

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result};
use toml_edit::{DocumentMut, Item, Table, TableLike};

use super::{TEXT_LIMIT, read_text_file};
use crate::sampling::Overrides;

/// Replaces `path` whole or not at all. A new file, and any new folder, is private to the user.
pub fn write_atomically(path: &Path, contents: &str) -> io::Result<()> {
    // A config file is often a link into a dotfiles folder, and must stay one.
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let folder = path.parent().unwrap_or(&path);
    let mut folders = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut folders, 0o700);
    folders.recursive(true).create(folder)?;

    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(contents.as_bytes())?;
    if let Ok(old) = fs::metadata(&path) {
        file.as_file().set_permissions(old.permissions())?;
    }
    file.as_file().sync_all()?;
    file.persist(&path)?;
    Ok(())
}

/// Sets `[presets.NAME]` in the config file, leaving its comments and other keys as they are.
pub fn save_preset(path: &Path, name: &str, values: &Overrides) -> Result<()> {
    let text = if path.exists() { read_text_file(path, TEXT_LIMIT)? } else { String::new() };
    let broken = || format!("{} is no longer valid; fix it and save again", path.display());
    let mut document: DocumentMut = text.parse().ok().with_context(broken)?;
    let values: DocumentMut = toml::to_string(values)?.parse()?;

    // Comments that end the file would otherwise move below the new table.
    let closing_comments = document.trailing().as_str().unwrap_or_default().to_owned();
    let mut new_table = Table::new();
    new_table.decor_mut().set_prefix(format!("{closing_comments}\n"));
    let mut parent = Table::new();
    parent.set_implicit(true);

    let section = spelling(document.as_table(), "presets");
    let presets = document.entry(&section).or_insert(Item::Table(parent));
    let presets = presets.as_table_like_mut().with_context(broken)?;
    let name = &spelling(presets, name);
    let is_new = !presets.contains_key(name);
    if is_new {
        new_table.set_position(Some(isize::MAX));
        presets.insert(name, Item::Table(new_table));
    }
    let preset = presets.get_mut(name).with_context(broken)?;
    let took_comments = is_new && preset.is_table();
    let preset = preset.as_table_like_mut().with_context(broken)?;

    let stale = preset.iter().map(|(key, _)| key).filter(|key| !values.contains_key(key));
    for key in stale.map(str::to_owned).collect::<Vec<_>>() {
        preset.remove(&key);
    }
    for (key, item) in values.iter() {
        let mut value = item.clone().into_value().ok().with_context(broken)?;
        match preset.get_mut(key).and_then(Item::as_value_mut) {
            Some(old) => {
                *value.decor_mut() = old.decor().clone();
                *old = value;
            }
            None => drop(preset.insert(key, Item::Value(value))),
        }
    }
    if took_comments {
        document.set_trailing("");
    }
    write_atomically(path, &document.to_string())
        .with_context(|| format!("cannot write {}", path.display()))
}

/// How the table already writes this key, since reading ignores letter case.
fn spelling(table: &dyn TableLike, key: &str) -> String {
    let mut keys = table.iter().map(|(key, _)| key);
    keys.find(|known| known.eq_ignore_ascii_case(key)).unwrap_or(key).to_owned()
}
