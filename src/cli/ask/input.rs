//! Builds the question from the command line, attached files and stdin.

use std::io::{IsTerminal, stdin};

use anyhow::Result;

use crate::chat::{Content, Message, Role};
use crate::cli::files::Files;
use crate::cli::report::BadUsage;
use crate::config::{TEXT_LIMIT, read_text};

/// Where the question comes from.
#[derive(Default)]
pub struct Input {
    /// The messages before the user's own.
    pub earlier: Vec<Message>,
    pub files: Files,
    pub prompt: Option<String>,
    /// Unless it is a terminal.
    pub reads_stdin: bool,
}

impl Input {
    /// Fails before a model is loaded for nothing.
    pub fn check_there_is_some(&self) -> Result<(), BadUsage> {
        let named_none = self.prompt.is_none() && self.earlier.is_empty() && self.files.is_empty();
        if named_none && !self.is_piped() { Err(nothing_to_ask()) } else { Ok(()) }
    }

    /// The messages to answer, given what its files hold. It waits for the end of stdin.
    pub fn read(self, mut content: Content, raw: bool) -> Result<Vec<Message>> {
        let piped = match self.is_piped() {
            true => read_text(stdin().lock(), "stdin", TEXT_LIMIT)?,
            false => String::new(),
        };
        // A closing line feed is part of raw text, but only an accident of `echo` in a chat.
        let piped = if raw { &piped } else { piped.trim_end_matches('\n') };
        let texts = [self.prompt.as_deref().unwrap_or_default(), piped];
        for text in texts.into_iter().filter(|text| !text.trim().is_empty()) {
            content.append(&text.into());
        }
        let mut messages = self.earlier;
        if !content.is_empty() {
            messages.push(Message::new(None, Role::User, content));
        }
        if messages.is_empty() { Err(nothing_to_ask().into()) } else { Ok(messages) }
    }

    fn is_piped(&self) -> bool {
        self.reads_stdin && !stdin().is_terminal()
    }
}

fn nothing_to_ask() -> BadUsage {
    BadUsage("there is nothing to ask; give a prompt in quotes, or pipe one in".into())
}
