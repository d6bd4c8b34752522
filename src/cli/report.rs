//! What a command says on stderr, and its exit status.

use std::io::Write;

use crate::chat::printable;
use crate::models::Cancelled;

const FAILED: u8 = 1;
const BAD_USAGE: u8 = 2;
pub const INTERRUPTED: u8 = 130;

/// A mistake on the command line.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadUsage(pub String);

pub fn status_for(error: &anyhow::Error) -> u8 {
    if error.is::<BadUsage>() {
        BAD_USAGE
    } else if error.is::<Cancelled>() {
        INTERRUPTED
    } else {
        FAILED
    }
}

/// One line on stderr, which may have been closed.
pub fn tell(message: &str) {
    writeln!(std::io::stderr(), "nkeep: {}", one_line(message)).ok();
}

pub fn one_line(text: &str) -> String {
    printable(text).replace(['\n', '\t'], " ")
}

pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let io_error = error.downcast_ref::<std::io::Error>();
    io_error.is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe)
}
