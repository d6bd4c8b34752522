//! Abuse: random input, long runs, input past its limit, and a machine that fails.

mod desk;
mod faults;
mod limits;
mod monkey;
mod parsers;
mod soak;
mod stopping;
mod terminal;
mod workday;

use std::path::Path;

use portable_pty::CommandBuilder;

use crate::support::pty::{self, Pty};

const NKEEP: &str = env!("CARGO_BIN_EXE_nkeep");
const PART: &str = "NKEEP_TEST_PART";

/// Runs the calling test again in a terminal, with `folder` as its home and working folder, and no
/// network. There, [`part_to_play`] gives `part`.
fn rerun(folder: &Path, part: &str) -> Pty {
    let test = std::thread::current().name().expect("a test's thread has its name").to_owned();
    let program = std::env::current_exe().expect("a path");
    let mut command = pty::command(program, folder, &[&test, "--exact", "--nocapture"]);
    command.env(PART, part);
    Pty::spawn(command, 120, 50)
}

fn part_to_play() -> Option<String> {
    std::env::var(PART).ok()
}

/// What a process holds beside mapped files.
fn resident_bytes(pid: impl std::fmt::Display) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<u64>().unwrap() << 10
}

/// nkeep, started by `shell`, which is given the command as `"$@"`.
fn through(shell: &str, home: &Path, args: &[&str]) -> CommandBuilder {
    pty::command("sh", home, &[&["-c", shell, "sh", NKEEP], args].concat())
}

/// Checks that the command fails with status 1 or 2 and names `cause`.
#[track_caller]
fn assert_refused(command: CommandBuilder, cause: &str) {
    let mut nkeep = Pty::spawn(command, 500, 20);
    let status = nkeep.wait_for_exit();
    let refused = status.signal().is_none() && matches!(status.exit_code(), 1 | 2);
    assert!(refused && nkeep.text().contains(cause), "{cause}: {status}: {}", nkeep.text().trim());
}
