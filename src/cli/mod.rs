//! The command-line front end.

mod args;
mod ask;
mod bench;
mod chat;
mod doctor;
mod flags;
mod llama;
mod manual;
mod models;
mod process;
mod progress;
mod reasoning;
mod sessions;
mod tables;

use std::io::Write;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::Result;
use clap::CommandFactory;
use signal_hook::consts::SIGINT;

use crate::app::{App, Events, Launch};
use crate::chat::printable;
use crate::config::{Config, Paths};
use crate::engine::{self, LocalEngine, RemoteEngine};
use crate::models::{Cancel, Cancelled, Library};
use args::{Cli, Command};
use llama::CommandLine;

const FAILED: u8 = 1;
const BAD_USAGE: u8 = 2;
const INTERRUPTED: u8 = 130;

/// A mistake on the command line.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct BadUsage(String);

/// Runs the command line that started this process.
pub fn main() -> ExitCode {
    let line = CommandLine::read(&args::command(), &Vec::from_iter(std::env::args_os()));
    let has = |word: &str| line.words.iter().take_while(|w| *w != "--").any(|w| w == word);
    let reports_in_json = has("ask") && has("--json");
    let cli = args::parse(&line).inspect(|_| line.notices.iter().for_each(|notice| tell(notice)));
    let status = match cli.and_then(run) {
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

fn status_for(error: &anyhow::Error) -> u8 {
    if error.is::<BadUsage>() {
        BAD_USAGE
    } else if error.is::<Cancelled>() {
        INTERRUPTED
    } else {
        FAILED
    }
}

fn run(cli: Cli) -> Result<ExitCode> {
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
            let launch = args.chat.launch(paths.clone(), config()?)?;
            ask::run(&args, Launch { interactive: false, ..launch })
        }
        Some(Command::Bench(args)) => {
            bench::run(&args, args.model.launch(paths.clone(), config()?)?)
        }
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
        None => chat::run(&cli.chat, cli.chat.flags.launch(paths.clone(), config()?)?),
    }
}

/// Starts the app on llama.cpp, or on the server that was named.
pub fn start_app(launch: Launch) -> Result<(App, Events)> {
    let server = launch.server.clone();
    App::start(launch, |snapshots, sink| match server {
        Some(server) => Box::new(RemoteEngine::start(server, sink)),
        None => Box::new(LocalEngine::start(snapshots, sink)),
    })
}

/// A second Ctrl+C ends the process at once.
fn cancel_on_ctrl_c() -> Result<Cancel> {
    let pressed = Arc::new(AtomicBool::new(false));
    signal_hook::flag::register_conditional_shutdown(SIGINT, INTERRUPTED.into(), pressed.clone())?;
    signal_hook::flag::register(SIGINT, pressed.clone())?;
    Ok(pressed.into())
}

/// One line on stderr, which may have been closed.
fn tell(message: &str) {
    writeln!(std::io::stderr(), "nkeep: {}", one_line(message)).ok();
}

fn one_line(text: &str) -> String {
    printable(text).replace(['\n', '\t'], " ")
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let io_error = error.downcast_ref::<std::io::Error>();
    io_error.is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe)
}
