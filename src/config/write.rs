//! Writes presets and measured settings into the config file.

use std::path::Path;

use anyhow::{Context, Result};
use toml_edit::{DocumentMut, Item, Table, TableLike, Value};

use super::{TEXT_LIMIT, read_text_file};
use crate::names::normal_key;
use crate::private::write_atomically;
use crate::sampling::Overrides;

/// Sets `[presets.NAME]` in the config file.
pub fn save_preset(path: &Path, name: &str, values: &Overrides) -> Result<()> {
    let values: DocumentMut = toml::to_string(values)?.parse()?;
    edit_table(path, &["presets", name], |preset| {
        let stale = preset.iter().map(|(key, _)| key).filter(|key| !values.contains_key(key));
        for key in stale.map(str::to_owned).collect::<Vec<_>>() {
            preset.remove(&key);
        }
        for (key, item) in values.iter() {
            item.clone().into_value().into_iter().for_each(|value| set(preset, key, value));
        }
    })
}

/// Sets keys under `[engine]` in the config file.
pub fn save_engine_keys(path: &Path, values: &[(&str, String)]) -> Result<()> {
    edit_table(path, &["engine"], |engine| {
        for (key, text) in values {
            set(engine, key, text.parse::<i64>().map_or_else(|_| text.into(), Value::from));
        }
    })
}

/// Keeps the comment on the line, if the key is there already.
fn set(table: &mut dyn TableLike, key: &str, mut value: Value) {
    let key = &spelling(table, key);
    match table.get_mut(key).and_then(Item::as_value_mut) {
        Some(old) => {
            *value.decor_mut() = old.decor().clone();
            *old = value;
        }
        None => drop(table.insert(key, Item::Value(value))),
    }
}

/// Changes the table at `names`, adding it at the end if need be, and leaves the file's comments
/// and other keys as they are.
fn edit_table(path: &Path, names: &[&str], change: impl FnOnce(&mut dyn TableLike)) -> Result<()> {
    let text = if path.exists() { read_text_file(path, TEXT_LIMIT)? } else { String::new() };
    let broken = || format!("{} is no longer valid; fix it and save again", path.display());
    let mut document: DocumentMut = text.parse().ok().with_context(broken)?;
    let closing_comments = document.trailing().as_str().unwrap_or_default().to_owned();

    let mut took_comments = false;
    let mut table: &mut dyn TableLike = document.as_table_mut();
    for name in names {
        let name = &spelling(table, name);
        let is_new = !table.contains_key(name);
        if is_new {
            let mut new = Table::new();
            // Only the innermost gets keys, and so a header.
            new.set_implicit(true);
            new.set_position(Some(isize::MAX));
            // Comments that end the file would otherwise move below it.
            new.decor_mut().set_prefix(format!("{closing_comments}\n"));
            table.insert(name, Item::Table(new));
        }
        let item = table.get_mut(name).with_context(broken)?;
        took_comments = is_new && item.is_table();
        table = item.as_table_like_mut().with_context(broken)?;
    }
    change(table);
    if took_comments {
        document.set_trailing("");
    }
    write_atomically(path, &document.to_string())
        .with_context(|| format!("cannot write {}", path.display()))
}

/// How the table already writes this key, since reading ignores letter case and takes `_` for `-`.
fn spelling(table: &dyn TableLike, key: &str) -> String {
    let mut keys = table.iter().map(|(key, _)| key);
    keys.find(|known| normal_key(known) == normal_key(key)).unwrap_or(key).to_owned()
}
