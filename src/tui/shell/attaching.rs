//! Turns a typed `@path` into an attachment. Only an `@` from the keyboard counts, so text that was
//! pasted, recalled or written by a model never reads a file.

use std::path::Path;

use anyhow::{Result, anyhow, bail};

use super::{Focus, Ui};
use crate::app::attachment;
use crate::tui::commands::{Action, Call};
use crate::tui::composer::mention::{Meaning, completions, meaning};
use crate::tui::overlay::Item;

impl Ui {
    /// Lists the paths that the mention at the cursor could become. False if there is none.
    pub(super) fn offer_files(&mut self) -> bool {
        let Some((_, typed)) = self.composer.draft.mention_at_cursor() else { return false };
        let item = |path: String| Item::new(&path, "", Call::new(Action::Attach, &path));
        self.completion
            .offer(&format!("@{typed}"), || completions(typed).into_iter().map(item).collect());
        true
    }

    /// Attaches the file, or goes into the folder, in place of the mention at the cursor.
    pub(super) fn complete_mention(&mut self, path: &str) -> Result<()> {
        let draft = &mut self.composer.draft;
        let Some((at, _)) = draft.mention_at_cursor() else { return Ok(()) };
        draft.replace(at + 1..draft.cursor(), path);
        if !path.ends_with('/') {
            self.attach(at, path, path.len())?;
            self.composer.draft.type_char(' ');
        }
        Ok(())
    }

    /// A space ends a path, unless a file's name goes on past it.
    pub(super) fn attach_after_space(&mut self) -> Result<()> {
        let mention = self.composer.draft.mention_at_cursor();
        let Some((at, typed)) = mention.filter(|_| self.focus == Focus::Composer) else {
            return Ok(());
        };
        match meaning(typed) {
            Meaning::File { path, length }
                if typed.len() <= length + 2 && completions(typed).is_empty() =>
            {
                self.attach(at, &path, length)
            }
            _ => Ok(()),
        }
    }

    /// Before sending. An error leaves the draft as it is.
    pub(super) fn attach_all(&mut self) -> Result<()> {
        self.notices.clear();
        while let Some((at, meaning)) = self.first_mention() {
            if !matches!(meaning, Meaning::File { .. }) {
                self.composer.draft.forget_mentions(|other| other == at);
            }
            match meaning {
                Meaning::File { path, length } => self.attach(at, &path, length)?,
                Meaning::Ambiguous(name) => {
                    bail!("@{name} is not attached: type @./{name} for the file, or send again")
                }
                Meaning::Missing(name) => {
                    self.inform(format!("There is no file {name}, so @{name} stays text"))
                }
                Meaning::Text => {}
            }
        }
        Ok(())
    }

    fn first_mention(&self) -> Option<(usize, Meaning)> {
        self.composer.draft.mentions().next().map(|(at, typed)| (at, meaning(typed)))
    }

    fn attach(&mut self, at: usize, path: &str, length: usize) -> Result<()> {
        let escape = self.look.keymap.first(Action::Stop).unwrap_or_default();
        let block = attachment(Path::new(path))
            .map_err(|error| anyhow!("{error:#}. {escape} leaves the @ as text"))?;
        self.composer.draft.attach(at..at + 1 + length, &block);
        Ok(())
    }
}
