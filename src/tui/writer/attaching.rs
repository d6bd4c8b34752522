//! Decides when a typed `@path`, or a dropped file, is read. Only an `@` from the keyboard counts,
//! so one in text that was pasted, recalled or written by a model never reads a file or a page.

use anyhow::{Result, bail};

use super::reads::Reads;
use crate::tui::composer::Draft;
use crate::tui::paths::{Meaning, completions, dropped, meaning};
use crate::tui::shared::Shared;

/// Attaches the file, or goes into the folder, in place of the mention at the cursor.
pub fn complete(draft: &mut Draft, path: &str, reads: &mut Reads, to: &mut Shared) -> Result<()> {
    let Some((at, _)) = draft.mention_at_cursor() else { return Ok(()) };
    draft.replace(at + 1..draft.cursor(), path);
    if !path.ends_with('/') {
        reads.start(draft, at..draft.cursor(), path, to)?;
        draft.type_char(' ');
    }
    Ok(())
}

/// A space ends a path, unless a file's name goes on past it.
pub fn after_space(draft: &mut Draft, reads: &mut Reads, shared: &mut Shared) -> Result<()> {
    let Some((at, typed)) = draft.mention_at_cursor() else { return Ok(()) };
    match meaning(typed) {
        Meaning::File { path, length }
            if typed.len() <= length + 2 && completions(typed).is_empty() =>
        {
            reads.start(draft, at..at + 1 + length, &path, shared)
        }
        _ => Ok(()),
    }
}

/// Before sending. An error leaves the draft as it is.
pub fn all(draft: &mut Draft, reads: &mut Reads, shared: &mut Shared) -> Result<()> {
    let first = |draft: &Draft| draft.mentions().next().map(|(at, typed)| (at, meaning(typed)));
    while let Some((at, meaning)) = first(draft) {
        if !matches!(meaning, Meaning::File { .. }) {
            draft.forget_mentions(|other| other == at);
        }
        match meaning {
            Meaning::File { path, length } => {
                reads.start(draft, at..at + 1 + length, &path, shared)?
            }
            Meaning::Ambiguous(name) => {
                bail!("@{name} is not attached: type @./{name} to attach it, or send again")
            }
            Meaning::Missing(name) => {
                shared.inform(format!("There is no file {name}, so @{name} stays text"))
            }
            Meaning::Text => {}
        }
    }
    Ok(())
}

/// A dropped file that cannot be attached stays in the draft as its path.
pub fn paste(draft: &mut Draft, text: &str, reads: &mut Reads, shared: &mut Shared) {
    let mention = draft.mention_at_cursor().filter(|(_, typed)| !typed.contains(' '));
    let bare_at = mention.filter(|(_, typed)| typed.is_empty()).map(|(at, _)| at);
    let may_drop = draft.is_prose_at(draft.cursor()) && mention.is_some() == bare_at.is_some();
    let Some(files) = may_drop.then(|| dropped(text, bare_at.is_some())).flatten() else {
        return draft.paste(text);
    };
    if let Some(at) = bare_at {
        draft.remove(at..at + 1);
    }
    for (spelling, path) in files {
        if draft.shown()[..draft.cursor()].ends_with(|c: char| !c.is_whitespace()) {
            draft.type_char(' ');
        }
        let at = draft.cursor();
        draft.replace(at..at, spelling);
        if let Err(error) = reads.start(draft, at..draft.cursor(), &path, shared) {
            shared.notices.error(format!("{error:#}"));
        }
    }
    draft.type_char(' ');
}
