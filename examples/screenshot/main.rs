//! Chats with real models through the real binary, and draws the screen as `screenshot.svg`,
//! `inspector.svg`, `image.svg` and `approval.svg`, and as the film `tuning.svg`.
//! `scripts/screenshot.sh` runs it.

mod film;
mod landscape;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/it/support/pty.rs"]
mod pty;
mod server;
mod svg;

use std::path::{Path, PathBuf, absolute};

use anyhow::{Context, Result, bail};
use film::Film;
use pty::Pty;

const COLUMNS: u16 = 100;

struct Studio {
    binary: PathBuf,
    folder: PathBuf,
}

impl Studio {
    fn start(&self, home: &Path, model: &str, flags: &[&str], rows: u16) -> Result<Pty> {
        std::fs::write(home.join("config.toml"), "[sampling]\nseed = 7\n")?;
        let mut command = pty::command(&self.binary, home, flags);
        command.env("COLORTERM", "truecolor");
        command.arg("-m");
        command.arg(absolute(model)?);
        let mut nkeep = Pty::spawn(command, COLUMNS, rows);
        nkeep.wait_for("tok/s");
        Ok(nkeep)
    }

    fn save(&self, nkeep: &Pty, name: &str) -> Result<()> {
        self.write(name, svg::draw(nkeep.screen()))
    }

    fn write(&self, name: &str, picture: String) -> Result<()> {
        Ok(std::fs::write(self.folder.join(format!("{name}.svg")), picture)?)
    }
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    if arguments == ["mcp"] {
        return server::serve();
    }
    let [binary, model, vision_model, tool_model, folder, scenes @ ..] = &arguments[..] else {
        bail!("usage: screenshot NKEEP MODEL VISION_MODEL TOOL_MODEL FOLDER [SCENE...]");
    };
    let studio = Studio { binary: absolute(binary)?, folder: folder.into() };
    let all = ["tuning", "steering", "image", "approval"].map(String::from);
    for scene in if scenes.is_empty() { &all[..] } else { scenes } {
        match scene.as_str() {
            "tuning" => tuning(&studio, model)?,
            "steering" => steering(&studio, model)?,
            "image" => image_chat(&studio, vision_model)?,
            "approval" => approval(&studio, tool_model)?,
            _ => bail!("there is no scene {scene}; choose from {}", all.join(", ")),
        }
    }
    Ok(())
}

/// The tokens in the window, as the gauge in the bottom row has them.
fn tokens(nkeep: &Pty) -> Option<u32> {
    nkeep.text().lines().last()?.rsplit_once('/')?.0.rsplit(' ').next()?.parse().ok()
}

/// Each token lasts one tick of the film, so it plays evenly however fast the model ran.
fn tuning(studio: &Studio, model: &str) -> Result<()> {
    const RIGHT: &str = "\x1b[C";
    let home = tempfile::tempdir()?;
    // One thread and no drafts, so that the screen keeps up with single tokens.
    let flags = "--session Lighthouse -c 1024 -t 1 --no-speculate \
                 --temp 0.2 --top-k 0 --top-p 1 --min-p 0.0001";
    let flags: Vec<_> = flags.split(' ').collect();
    let mut nkeep = studio.start(home.path(), model, &flags, 28)?;
    nkeep.send("Tell me a long story about a lighthouse keeper.\r");
    nkeep.wait_for("first token");
    // How many tokens each act lasts, its first key, and the key for each of its tokens.
    let acts = [
        (24, "", "", "A reply streams at a low temperature"),
        (22, "\t", "", "Tab opens the panel, with the next token's candidates"),
        (36, "", RIGHT, "→ raises the temperature, in the middle of the reply"),
        (54, "", "", "The odds flatten, and the story goes astray"),
    ];
    let mut film = Film::default();
    let mut before = tokens(&nkeep).context("no gauge")?;
    for (length, first_key, key, caption) in acts {
        let end = before + length;
        nkeep.send(first_key);
        while before < end {
            let screen = nkeep.screen().clone();
            nkeep.wait_until("another token", |nkeep| tokens(nkeep) > Some(before));
            let now = tokens(&nkeep).context("no gauge")?;
            nkeep.send(&key.repeat((now.min(end) - before) as usize));
            film.add(&screen, caption, now - before);
            before = now;
        }
    }
    film.add(nkeep.screen(), acts[acts.len() - 1].3, 24);
    studio.write("tuning", film.finish(nkeep.screen()))
}

fn image_chat(studio: &Studio, model: &str) -> Result<()> {
    let home = tempfile::tempdir()?;
    landscape::draw().save(home.path().join("drawing.png"))?;
    let flags = ["--session", "A drawing", "--temp", "0", "-n", "80", "-c", "2048"];
    let mut nkeep = studio.start(home.path(), model, &flags, 30)?;
    nkeep.send("Describe @drawing.png in one sentence.");
    nkeep.wait_for("Encoding the image");
    nkeep.wait_for_no("Encoding the image");
    nkeep.send("\r");
    nkeep.wait_for("first token");
    nkeep.wait_for_no("Esc stop");
    nkeep.wait_for("▀▀▀▀");
    studio.save(&nkeep, "image")
}

fn approval(studio: &Studio, model: &str) -> Result<()> {
    let home = tempfile::tempdir()?;
    let server = serde_json::json!({"command": std::env::current_exe()?, "args": ["mcp"]});
    let servers = serde_json::json!({"mcpServers": {"notes": server}});
    std::fs::write(home.path().join("mcp.json"), servers.to_string())?;
    let flags = ["--session", "Shopping", "--temp", "0", "-c", "2048", "--mcp-config", "mcp.json"];
    let mut nkeep = studio.start(home.path(), model, &flags, 24)?;
    nkeep.send("Save a note called Shopping that says to buy quinces and oat milk.\r");
    nkeep.wait_for("Enter answer");
    nkeep.send("\x1b[B");
    nkeep.wait_for("› F");
    studio.save(&nkeep, "approval")
}

fn steering(studio: &Studio, model: &str) -> Result<()> {
    let home = tempfile::tempdir()?;
    let flags = ["--session", "Prime numbers", "--preset", "precise", "-c", "1024"];
    let mut nkeep = studio.start(home.path(), model, &flags, 35)?;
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
    studio.save(&nkeep, "screenshot")?;

    nkeep.send(pty::ESC);
    nkeep.wait_for_no("Esc stop");
    nkeep.resize(COLUMNS, 20);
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
    studio.save(&nkeep, "inspector")
}
