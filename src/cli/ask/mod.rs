//! `nkeep ask`: one reply, streamed to stdout.

mod driver;
mod input;
mod output;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::Args;

use super::flags::ChatFlags;
use super::progress::with_progress_bar;
use super::{INTERRUPTED, start_app, tell};
use crate::app::{App, Launch, ModelState, Update};
use crate::chat::{Message, StopReason};
use crate::engine::{self, Command, Engine, TurnEvent, TurnStats};
use crate::models::{Cancelled, catalogue};
use crate::store::read_messages;
use driver::Driver;
use output::Output;

pub use output::report_failure;

#[derive(Debug, Args)]
#[command(args_override_self = true)]
pub struct AskArgs {
    /// What to ask. Piped stdin is added to it, or is the prompt
    prompt: Option<String>,
    /// The same, as llama.cpp spells it
    #[arg(short = 'p', long = "prompt", value_name = "PROMPT", conflicts_with = "prompt")]
    #[arg(allow_hyphen_values = true)]
    flagged_prompt: Option<String>,
    /// Attach a text file; repeatable
    #[arg(short, long = "file", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Answer a JSON array of {"role", "content"}
    #[arg(long, value_name = "FILE")]
    messages: Option<PathBuf>,
    /// Print one JSON object for each token, then a summary
    #[arg(long)]
    json: bool,
    /// Print what the chat template renders, and exit
    #[arg(long, conflicts_with_all = ["json", "server"])]
    print_prompt: bool,
    #[command(flatten)]
    pub chat: ChatFlags,
}

impl AskArgs {
    fn prompt(&self) -> Option<&String> {
        self.prompt.as_ref().or(self.flagged_prompt.as_ref())
    }
}

/// For what needs the model's file but not its weights.
struct NoEngine;

impl Engine for NoEngine {
    fn send(&self, _: Command) {}
}

pub fn run(args: &AskArgs, mut launch: Launch) -> Result<ExitCode> {
    input::check_there_is_some(args)?;
    let mut messages = Vec::new();
    if let Some(path) = &args.messages {
        let transcript = read_messages(path)?;
        launch.flags.system = launch.flags.system.or(transcript.system);
        messages = transcript.messages;
    }
    launch.no_save |= args.print_prompt;
    // The model loads while stdin is read.
    let mut driver = Driver::new(match args.print_prompt {
        true => App::start(launch, |_, _| Box::new(NoEngine))?,
        false => start_app(launch)?,
    })?;
    let mut output = Output::new(args.json, driver.app.settings().raw);
    let outcome = answer(args, messages, &mut driver, &mut output);
    let interrupted = driver.interrupted;

    // The summary waits for the save, whose failure would have to come last instead.
    let printed = match driver.shutdown().and(outcome) {
        Ok(Ending::Prompt(text)) => output.print_exactly(&text),
        Ok(Ending::Reply(stop, stats)) => output.done(stop, &stats),
        Err(error) => {
            output.end_line().ok();
            return Err(error);
        }
    };
    if interrupted {
        return Ok(ExitCode::from(INTERRUPTED));
    }
    printed?;
    Ok(ExitCode::SUCCESS)
}

enum Ending {
    Prompt(String),
    Reply(StopReason, TurnStats),
}

fn answer(
    args: &AskArgs,
    earlier: Vec<Message>,
    driver: &mut Driver,
    output: &mut Output,
) -> Result<Ending> {
    let messages = input::complete(args, earlier, driver.app.settings().raw)?;
    check_model(&mut driver.app)?;
    driver.app.send_messages(messages)?;
    wait_for_fetch(driver);
    loop {
        let app = &mut driver.app;
        for update in app.take_updates() {
            match update {
                Update::Notice(text) => tell(&text),
                Update::Error(text) => bail!(text),
                Update::Turn(_, TurnEvent::Done { stop, stats }) => {
                    return Ok(Ending::Reply(stop, stats));
                }
                Update::Turn(reply, event) => output.show(app, reply, &event)?,
                _ => {}
            }
        }
        if driver.interrupted && !app.has_open_turn() {
            return Ok(Ending::Reply(StopReason::Cancel, TurnStats::default()));
        }
        if let Some(model) = app.model_file().filter(|_| args.print_prompt) {
            let template = app.template_source(&model.spec);
            let text = engine::render_prompt(&model.path, template, &app.conversation())?;
            return Ok(Ending::Prompt(text));
        }
        driver.step();
    }
}

/// The file of the model that a question would be answered by, downloaded if need be.
pub fn model_file(launch: Launch) -> Result<PathBuf> {
    let launch = Launch { interactive: false, no_save: true, ..launch };
    let mut driver = Driver::new(App::start(launch, |_, _| Box::new(NoEngine))?)?;
    check_model(&mut driver.app)?;
    wait_for_fetch(&mut driver);
    match (driver.app.model_file(), driver.app.model()) {
        (Some(model), _) => Ok(model.path.clone()),
        (_, ModelState::Failed { reason, .. }) => bail!("{reason}"),
        _ => Err(Cancelled.into()),
    }
}

fn check_model(app: &mut App) -> Result<()> {
    if !matches!(app.model(), ModelState::None) {
        return Ok(());
    }
    let cause = match app.take_updates().pop() {
        Some(Update::Notice(missing)) => missing,
        _ => "no model has been chosen yet".to_owned(),
    };
    let example = catalogue().into_iter().next().map(|entry| entry.spec).unwrap_or_default();
    bail!("{cause}; pass -m with a GGUF file or a repository, such as -m {example}")
}

fn wait_for_fetch(driver: &mut Driver) {
    with_progress_bar(|report| {
        while let ModelState::Fetching { progress, .. } = driver.app.model()
            && !driver.interrupted
        {
            progress.cloned().into_iter().for_each(report);
            driver.step();
        }
    });
}
