//! Attaching files, folders and pages.

mod documents;
mod files;
mod folders;
pub mod samples;
pub mod web;

use std::path::Path;

use nkeep::attach::{Attached, Reader, Source};

use crate::support::binary::Home;

fn reader(sees: bool) -> Reader {
    Reader::new(sees).converting_with(env!("CARGO_BIN_EXE_nkeep"))
}

pub fn read(named: impl AsRef<Path>, sees: bool) -> Result<Attached, String> {
    reader(sees).read(&Source::named(named)).map_err(|error| format!("{error:#}"))
}

/// Saves `bytes` as `name`, and attaches it with any range that follows the name.
pub fn read_saved(name: &str, bytes: impl AsRef<[u8]>, sees: bool) -> Result<Attached, String> {
    let home = Home::new();
    home.write(name.split(':').next().unwrap_or(name), bytes);
    read(home.path().join(name), sees)
}

#[track_caller]
fn body(attached: Result<Attached, String>) -> String {
    attached.expect("an attachment").content.files().map(|file| file.body).collect()
}

#[track_caller]
fn assert_refused(attached: Result<Attached, String>, reason: &str) {
    let error = attached.map(|attached| attached.name).expect_err(reason);
    assert!(error.contains(reason) && error.lines().count() == 1, "{error}");
}
