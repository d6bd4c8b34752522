//! The command-line front end.

mod adapters;
mod args;
mod ask;
mod bench;
mod chat;
mod doctor;
mod driver;
mod files;
mod flags;
mod interrupt;
mod llama;
mod manual;
mod models;
mod process;
mod progress;
mod reasoning;
mod report;
mod serve;
mod sessions;
mod start;
mod tables;
mod tools;

use std::io::Write;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::Result;
use clap::CommandFactory;
use signal_hook::consts::SIGINT;

use crate::config::{Config, Paths};
use crate::engine;
use crate::models::{Cancel, Library};
use args::{Cli, Command};
use flags::Escapes;
use llama::CommandLine;
use report::{INTERRUPTED, is_closed_pipe, status_for, tell};
pub use start::start_app;

/// Runs the command line that started this process.
pub fn main() -> ExitCode {
    if let Some(status) = crate::attach::convert_if_asked().or_else(engine::try_projector_if_asked)
    {
        return status;
    }
    let line = CommandLine::read(&args::command(), &Vec::from_iter(std::env::args_os()));
    let has = |word: &str| line.words.iter().take_while(|w| *w != "--").any(|w| w == word);
    let reports_in_json = has("ask") && has("--json");
    let status = match args::parse(&line).and_then(|cli| run(cli, line.notices)) {
        Ok(status) => status,
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            let message = format!("{error:#}");
            if reports_in_json {
                ask::report_failure(&message);
            }
            tell(&message);
            ExitCode::from(status_for(&error))
        }
    };
    if engine::is_abandoned() {
        process::exit_at_once(status);
    }
    status
}

fn run(cli: Cli, mut notices: Vec<String>) -> Result<ExitCode> {
    notices.extend(cli.model_flags().prio.and_then(process::set_priority));
    notices.iter().for_each(|notice| tell(notice));
    let mut paths = Paths::from_env()?;
    crate::logging::start(&paths.cache)?;
    let is_named = cli.config.is_some();
    paths.config_file = cli.config.unwrap_or(paths.config_file);
    let config = || match is_named || paths.config_file.exists() {
        true => Config::load(&paths.config_file),
        false => Ok(Config::default()),
    };
    match cli.command {
        Some(Command::Ask(args)) => {
            ask::run(&args, args.chat.launch(paths.clone(), config()?, Escapes::OnRequest)?)
        }
        Some(Command::Bench(args)) => {
            bench::run(&args, args.model.launch(paths.clone(), config()?)?)
        }
        Some(Command::Serve(args)) => serve::run(&args, paths.clone(), config()?),
        Some(Command::Doctor) => doctor::run(&paths, config()),
        Some(Command::Sessions(command)) => {
            sessions::run(command, &paths)?;
            Ok(ExitCode::SUCCESS)
        }
        Some(Command::Models(command)) => {
            let config = config()?;
            let library = Library::new(&paths.cache, config.model_folders.clone());
            models::run(&command, &library, &config.engine_options(), &cancel_on_ctrl_c()?)?;
            Ok(ExitCode::SUCCESS)
        }
        Some(Command::Completions { shell }) => {
            // The generator panics if a write fails, as it does on a closed pipe.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "nkeep", &mut script);
            std::io::stdout().write_all(&script)?;
            Ok(ExitCode::SUCCESS)
        }
        Some(Command::Man) => {
            manual::write(Cli::command(), &mut std::io::stdout())?;
            Ok(ExitCode::SUCCESS)
        }
        None => {
            let launch = cli.chat.flags.launch(paths.clone(), config()?, Escapes::ByDefault)?;
            chat::run(&cli.chat, launch, notices)
        }
    }
}

/// A second Ctrl+C ends the process at once.
fn cancel_on_ctrl_c() -> Result<Cancel> {
    let pressed = Arc::new(AtomicBool::new(false));
    signal_hook::flag::register_conditional_shutdown(SIGINT, INTERRUPTED.into(), pressed.clone())?;
    signal_hook::flag::register(SIGINT, pressed.clone())?;
    Ok(pressed.into())
}
