//! Builds the question from the command line, attached files and stdin.

use std::io::{IsTerminal, stdin};

use anyhow::Result;

use super::AskArgs;
use crate::app::attachment;
use crate::chat::{Message, Role};
use crate::cli::BadUsage;
use crate::config::{TEXT_LIMIT, read_text};

/// Fails before a model is loaded for nothing.
pub fn check_there_is_some(args: &AskArgs) -> Result<(), BadUsage> {
    let named_none = args.prompt().is_none() && args.messages.is_none() && args.files.is_empty();
    if named_none && stdin().is_terminal() { Err(nothing_to_ask()) } else { Ok(()) }
}

/// `messages`, and after them the user's own, if there is one.
pub fn complete(args: &AskArgs, mut messages: Vec<Message>, raw: bool) -> Result<Vec<Message>> {
    let mut parts = args.files.iter().map(|path| attachment(path)).collect::<Result<Vec<_>>>()?;
    parts.extend(args.prompt().cloned());
    if !stdin().is_terminal() {
        let piped = read_text(stdin().lock(), "stdin", TEXT_LIMIT)?;
        // A closing line feed is part of raw text, but only an accident of `echo` in a chat.
        parts.push(if raw { piped } else { piped.trim_end_matches('\n').to_owned() });
    }
    parts.retain(|part| !part.trim().is_empty());
    if !parts.is_empty() {
        messages.push(Message::new(None, Role::User, parts.join("\n\n")));
    }
    if messages.is_empty() { Err(nothing_to_ask().into()) } else { Ok(messages) }
}

fn nothing_to_ask() -> BadUsage {
    BadUsage("there is nothing to ask; give a prompt in quotes, or pipe one in".into())
}
