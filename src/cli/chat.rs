//! `nkeep` with no command: the chat screen, or one reply where llama-cli would give one.

use std::io::{IsTerminal, Write, stderr, stdin, stdout};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Args;

use super::ask::{self, Once};
use super::files::Files;
use super::flags::{ChatFlags, Escapes};
use super::report::{BadUsage, INTERRUPTED, tell};
use super::start::start_with_notices;
use crate::app::Launch;
use crate::attach::Reader;
use crate::chat::Content;
use crate::config::read_prompt_file;
use crate::tui::{self, Exit};

#[derive(Debug, Args)]
pub struct ChatArgs {
    /// Send this as the first message
    #[arg(short, long, value_name = "TEXT", overrides_with = "file")]
    prompt: Option<String>,
    /// The same, from a text file. An image, PDF, docx, folder, glob or FILE:FROM-TO is attached
    #[arg(short, long, value_name = "FILE")]
    file: Option<PathBuf>,
    #[command(flatten)]
    pub flags: ChatFlags,
}

impl ChatArgs {
    fn prompt(&self) -> Result<Option<String>> {
        let from_file = self.file.as_deref().map(read_prompt_file).transpose()?;
        let prompt = from_file.or(self.prompt.clone()).filter(|text| !text.is_empty());
        Ok(prompt.map(|text| self.flags.mode.read(&text, Escapes::ByDefault)))
    }
}

/// `notices` have gone to stderr, which the chat screen covers.
pub fn run(args: &ChatArgs, launch: Launch, mut notices: Vec<String>) -> Result<ExitCode> {
    let (mode, prompt) = (&args.flags.mode, args.prompt()?);
    let warning = prompt.as_ref().and_then(|prompt| mode.marker_warning(prompt));
    notices.extend(warning.inspect(|warning| tell(warning)).map(String::from));
    let files = Files::new(&[], &args.flags.images);
    let has_terminal = stdin().is_terminal() && stdout().is_terminal();
    let one_reply = mode.single_turn || mode.no_conversation && !mode.interactive;
    if one_reply || !has_terminal && prompt.is_some() {
        let prompt = match prompt {
            None if stdin().is_terminal() => Some(read_line()?),
            given => given,
        };
        let reads_stdin = prompt.is_none() || !one_reply;
        let echo = mode.no_conversation && !mode.no_display_prompt;
        let launch = Launch { interactive: false, ..launch };
        return ask::run_once(Once { prompt, files, reads_stdin, echo }, launch);
    }
    ensure!(
        has_terminal,
        BadUsage("the chat screen needs a terminal; for pipes and scripts, use nkeep ask".into())
    );
    let (attached, listing) = files.read(&Reader::new(true))?;
    notices.extend(listing);
    let first_message = prompt.map(|prompt| Content::paragraphs([attached.clone(), prompt.into()]));
    let waits_for_words = first_message.is_none() && !attached.is_empty();
    let (mut app, events) = start_with_notices(Launch { first_message, ..launch }, &notices)?;
    if waits_for_words {
        app.set_draft(Content::paragraphs([app.draft_content(), &attached]));
    }
    Ok(match tui::run(app, events)? {
        Exit::Quit => ExitCode::SUCCESS,
        Exit::Interrupted => INTERRUPTED.into(),
    })
}

fn read_line() -> Result<String> {
    write!(stderr(), "> ")?;
    Ok(stdin().lines().next().transpose()?.unwrap_or_default())
}
