//! `nkeep` with no command: the chat screen.

use std::io::{IsTerminal, stdin, stdout};
use std::process::ExitCode;

use anyhow::{Result, ensure};

use super::{BadUsage, INTERRUPTED, start_app};
use crate::app::Launch;
use crate::tui::{self, Exit};

pub(super) fn run(launch: Launch) -> Result<ExitCode> {
    ensure!(
        stdin().is_terminal() && stdout().is_terminal(),
        BadUsage("the chat screen needs a terminal; for pipes and scripts, use nkeep ask".into())
    );
    let (app, events) = start_app(launch)?;
    Ok(match tui::run(app, events)? {
        Exit::Quit => ExitCode::SUCCESS,
        Exit::Interrupted => INTERRUPTED.into(),
    })
}
