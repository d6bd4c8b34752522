//! Turns a typed `@path` into an attachment. Only an `@` from the keyboard counts, so text that was
//! pasted, recalled or written by a model never reads a file.

use std::path::Path;

use anyhow::{Result, anyhow, bail};

use crate::app::attached_file;
use crate::tui::commands::Action;
use crate::tui::composer::Draft;
use crate::tui::paths::{Meaning, completions, meaning};
use crate::tui::shared::Shared;

/// Attaches the file, or goes into the folder, in place of the mention at the cursor.
pub fn complete(draft: &mut Draft, path: &str, shared: &Shared) -> Result<()> {
    let Some((at, _)) = draft.mention_at_cursor() else { return Ok(()) };
    draft.replace(at + 1..draft.cursor(), path);
    if !path.ends_with('/') {
        attach(draft, at, path, path.len(), shared)?;
        draft.type_char(' ');
    }
    Ok(())
}

/// A space ends a path, unless a file's name goes on past it.
pub fn after_space(draft: &mut Draft, shared: &Shared) -> Result<()> {
    let Some((at, typed)) = draft.mention_at_cursor() else { return Ok(()) };
    match meaning(typed) {
        Meaning::File { path, length }
            if typed.len() <= length + 2 && completions(typed).is_empty() =>
        {
            attach(draft, at, &path, length, shared)
        }
        _ => Ok(()),
    }
}

/// Before sending. An error leaves the draft as it is.
pub fn all(draft: &mut Draft, shared: &mut Shared) -> Result<()> {
    let first = |draft: &Draft| draft.mentions().next().map(|(at, typed)| (at, meaning(typed)));
    while let Some((at, meaning)) = first(draft) {
        if !matches!(meaning, Meaning::File { .. }) {
            draft.forget_mentions(|other| other == at);
        }
        match meaning {
            Meaning::File { path, length } => attach(draft, at, &path, length, shared)?,
            Meaning::Ambiguous(name) => {
                bail!("@{name} is not attached: type @./{name} for the file, or send again")
            }
            Meaning::Missing(name) => {
                shared.inform(format!("There is no file {name}, so @{name} stays text"))
            }
            Meaning::Text => {}
        }
    }
    Ok(())
}

pub fn way_out(shared: &Shared) -> String {
    let key = shared.look.keymap.first(Action::Stop);
    format!("{} leaves the @ as text", key.as_deref().unwrap_or("/stop"))
}

fn attach(draft: &mut Draft, at: usize, path: &str, length: usize, shared: &Shared) -> Result<()> {
    let file = attached_file(Path::new(path));
    let file = file.map_err(|error| anyhow!("{error:#}. {}", way_out(shared)))?;
    file.parts().take(1).for_each(|part| draft.attach(at..at + 1 + length, part));
    Ok(())
}
