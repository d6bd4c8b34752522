//! Chats with a real model through the real binary, and draws the screen mid-reply as
//! `STEM.svg` and `STEM-light.svg`. `scripts/screenshot.sh` runs it.

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/it/support/pty.rs"]
mod pty;
mod svg;

use std::path::absolute;

use anyhow::{Result, bail};
use pty::Pty;

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [binary, model, stem, columns, rows] = &arguments[..] else {
        bail!("usage: screenshot NKEEP MODEL.gguf STEM COLUMNS ROWS");
    };
    let home = tempfile::tempdir()?;
    let model = absolute(model)?.display().to_string();
    let flags = [
        "-m",
        &model,
        "--session",
        "Prime numbers",
        "--preset",
        "precise",
        "--seed",
        "7",
        "-c",
        "1024",
    ];
    let command = pty::command(absolute(binary)?, home.path(), &flags);
    let mut nkeep = Pty::spawn(command, columns.parse()?, rows.parse()?);

    nkeep.wait_for("tok/s");
    nkeep.send("Write a short Python function that tests for a prime. Only the code.\r");
    nkeep.wait_for("first token");
    nkeep.wait_for_no("Esc stop");
    nkeep.send("Now give three uses of primes, as a numbered list with bold titles.\r");
    nkeep.wait_for("2. ");
    nkeep.send("\t0.9\r");
    nkeep.wait_for("3. ");
    let before = nkeep.text();
    let words = |screen: &str| {
        screen.split_once("3. ").map_or(0, |(_, rest)| rest.split_whitespace().count())
    };
    nkeep.wait_until("more words", |nkeep| words(&nkeep.text()) > words(&before) + 6);

    for (suffix, palette) in [("", &svg::DARK), ("-light", &svg::LIGHT)] {
        std::fs::write(format!("{stem}{suffix}.svg"), svg::draw(nkeep.screen(), palette))?;
    }
    Ok(())
}
