//! Chats with a real model through the real binary, and draws the screen as `screenshot.svg`,
//! mid-reply, and `inspector.svg`, each with a `-light` twin. `scripts/screenshot.sh` runs it.

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/it/support/pty.rs"]
mod pty;
mod svg;

use std::path::absolute;

use anyhow::{Result, bail};
use pty::Pty;

const FLAGS: [&str; 6] = ["--session", "Prime numbers", "--preset", "precise", "-c", "1024"];

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [binary, model, folder, columns, rows] = &arguments[..] else {
        bail!("usage: screenshot NKEEP MODEL.gguf FOLDER COLUMNS ROWS");
    };
    let home = tempfile::tempdir()?;
    std::fs::write(home.path().join("config.toml"), "[sampling]\nseed = 7\n")?;
    let mut command = pty::command(absolute(binary)?, home.path(), &FLAGS);
    command.arg("-m");
    command.arg(absolute(model)?);
    let mut nkeep = Pty::spawn(command, columns.parse()?, rows.parse()?);
    let save = |nkeep: &Pty, name: &str| {
        [("", &svg::DARK), ("-light", &svg::LIGHT)].into_iter().try_for_each(|(suffix, palette)| {
            let path = format!("{folder}/{name}{suffix}.svg");
            std::fs::write(path, svg::draw(nkeep.screen(), palette))
        })
    };

    nkeep.wait_for("tok/s");
    nkeep.send("Write a short Python function that tests for a prime. Only the code.\r");
    nkeep.wait_for("first token");
    nkeep.wait_for_no("Esc stop");
    nkeep.send("Now give three uses of primes, as a numbered list with bold titles.\r");
    nkeep.wait_for("2. ");
    nkeep.send("\t0.9\r");
    nkeep.wait_for("3. ");
    // A token about which the model is in some doubt makes the bars worth showing.
    nkeep.wait_until("a close choice", |nkeep| {
        let screen = nkeep.text();
        screen.contains("› ·") && screen.matches('✗').count() <= 5
    });
    save(&nkeep, "screenshot")?;

    nkeep.send(pty::ESC);
    nkeep.wait_for_no("Esc stop");
    nkeep.resize(columns.parse()?, 20);
    nkeep.send("/new Lisbon\r/preset balanced\r/set n-predict 170\r");
    nkeep.send("Describe an autumn day in Lisbon, in two short paragraphs.\r");
    nkeep.wait_for("Esc stop");
    nkeep.wait_for_no("Esc stop");
    nkeep.send("/inspect\r\x1b[B\x1b[B\t\t");
    nkeep.wait_until("the cursor move", |nkeep| {
        let screen = nkeep.text();
        screen.contains("Alternatives") && !screen.contains("token 1/")
    });
    while nkeep.pump() {}
    Ok(save(&nkeep, "inspector")?)
}
