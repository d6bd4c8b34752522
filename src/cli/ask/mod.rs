//! `nkeep ask`: one reply, streamed to stdout.

mod input;
mod json;
mod output;
mod printer;
mod question;
mod sorter;
mod totals;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;

use super::files::Files;
use super::flags::{ChatFlags, Escapes};
use super::interrupt::Interrupt;
use super::report::{INTERRUPTED, tell};
use crate::app::Launch;
use crate::store::read_messages;
use input::Input;
use output::Style;
use question::{Goal, Question};

pub use json::report_failure;

#[derive(Debug, Args)]
#[command(args_override_self = true)]
pub struct AskArgs {
    /// What to ask. Piped stdin is added to it, or is the prompt
    prompt: Option<String>,
    /// The same, as llama.cpp spells it
    #[arg(short = 'p', long = "prompt", value_name = "PROMPT", conflicts_with = "prompt")]
    #[arg(allow_hyphen_values = true)]
    flagged_prompt: Option<String>,
    /// Attach a text file, image, PDF, docx, folder, glob or FILE:FROM-TO; repeatable
    #[arg(short, long = "file", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Read what does not fit the window in parts, instead of giving the model excerpts
    #[arg(long, conflicts_with_all = ["print_prompt", "print_window", "raw"])]
    whole: bool,
    /// Answer a JSON array of {"role", "content"}
    #[arg(long, value_name = "FILE")]
    messages: Option<PathBuf>,
    /// Print one JSON object for each token, then a summary
    #[arg(long)]
    json: bool,
    /// Print the whole conversation as the chat template renders it, and exit
    #[arg(long, conflicts_with_all = ["json", "server"])]
    print_prompt: bool,
    /// Print exactly what the model would see, after swaps and recall, and exit
    #[arg(long, conflicts_with_all = ["json", "print_prompt"])]
    print_window: bool,
    #[command(flatten)]
    pub chat: ChatFlags,
}

/// One question, as llama.cpp's tools ask it with `-st` or `-no-cnv`.
pub struct Once {
    pub prompt: Option<String>,
    pub files: Files,
    pub reads_stdin: bool,
    /// Print the question before the reply.
    pub echo: bool,
}

pub fn run(args: &AskArgs, mut launch: Launch) -> Result<ExitCode> {
    let interrupt = Interrupt::install(INTERRUPTED)?;
    let prompt = args.prompt.as_ref().or(args.flagged_prompt.as_ref());
    let mode = &args.chat.mode;
    prompt.and_then(|prompt| mode.marker_warning(prompt)).inspect(|warning| tell(warning));
    let prompt = prompt.map(|typed| mode.read(typed, Escapes::OnRequest));
    let files = Files::new(&args.files, &args.chat.images);
    let mut input = Input { earlier: Vec::new(), files, prompt, reads_stdin: true };
    if let Some(path) = &args.messages {
        let (transcript, left_out) = read_messages(path)?;
        if let Some(left_out) = left_out {
            tell(&format!(
                "{left_out}; --messages takes only the messages, so give settings as flags"
            ));
        }
        launch.flags.system = launch.flags.system.or(transcript.system);
        input.earlier = transcript.messages;
    }
    let style = if args.json { Style::Json } else { Style::Plain };
    let goal = match args {
        AskArgs { print_prompt: true, .. } => Goal::PrintPrompt,
        AskArgs { print_window: true, .. } => Goal::PrintWindow,
        AskArgs { whole: true, .. } => Goal::Whole,
        _ => Goal::Reply,
    };
    Question::ask(input, launch, style, goal, interrupt)
}

pub fn run_once(
    Once { prompt, files, reads_stdin, echo }: Once,
    launch: Launch,
) -> Result<ExitCode> {
    let input = Input { earlier: Vec::new(), files, prompt, reads_stdin };
    let style = if echo { Style::Echo } else { Style::Plain };
    Question::ask(input, launch, style, Goal::Reply, Interrupt::install(INTERRUPTED)?)
}
