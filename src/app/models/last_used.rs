//! The model to start with when none is named.

use std::path::PathBuf;

use crate::app::launch::Launch;
use crate::config::{TEXT_LIMIT, read_text_file};
use crate::private::write_atomically;

pub(super) struct LastUsed {
    chat: PathBuf,
    /// What `ask -m` named. Later questions use it, but a script never changes the chat's model.
    ask: PathBuf,
    interactive: bool,
    no_save: bool,
}

impl LastUsed {
    pub fn new(&Launch { ref paths, interactive, no_save, .. }: &Launch) -> Self {
        let chat = paths.last_model();
        Self { ask: chat.with_file_name("last-ask-model"), chat, interactive, no_save }
    }

    pub fn read(&self) -> Option<String> {
        let read = |path| read_text_file(path, TEXT_LIMIT).ok();
        (!self.interactive).then(|| read(&self.ask)).flatten().or_else(|| read(&self.chat))
    }

    /// `is_named` says that a flag named the model.
    pub fn remember(&self, spec: &str, is_named: bool) {
        let path = if self.interactive { &self.chat } else { &self.ask };
        let is_new = || read_text_file(path, TEXT_LIMIT).ok().as_deref() != Some(spec);
        if !self.no_save && (self.interactive || is_named) && is_new() {
            // Only a convenience; a folder that cannot be written shows when a session is saved.
            write_atomically(path, spec).ok();
        }
    }
}
