//! llama-cli's command lines, through the binary.

mod cards;
mod context;
mod log;
mod modes;
mod results;

use crate::support::binary::{Home, Ran};
use crate::support::{Kind, fixture};

/// Flags for a short, repeatable reply from the plain fixture.
fn short_reply() -> Vec<String> {
    let model = fixture(Kind::Plain).display().to_string();
    ["-m", &model, "-n", "12", "-s", "1", "-t", "1", "--ignore-eos"].map(String::from).into()
}

/// Runs `nkeep BEFORE SHORT_REPLY AFTER`.
fn run(before: &[&str], after: &[&str]) -> Ran {
    let flags = short_reply();
    let flags: Vec<_> = flags.iter().map(String::as_str).collect();
    Home::new().run(&[before, &flags, after].concat())
}

fn words(line: &str) -> Vec<&str> {
    line.split_whitespace().collect()
}
