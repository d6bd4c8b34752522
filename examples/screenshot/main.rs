//! Chats with real models through the real binary, and draws the screen as `screenshot.svg`,
//! mid-reply, and as `inspector.svg`, `image.svg` and `approval.svg`, each with a `-light` twin.
//! `scripts/screenshot.sh` runs it.

mod landscape;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/it/support/pty.rs"]
mod pty;
mod server;
mod svg;

use std::path::{Path, PathBuf, absolute};

use anyhow::{Result, bail};
use pty::Pty;

struct Studio {
    binary: PathBuf,
    folder: PathBuf,
    columns: u16,
}

impl Studio {
    fn start(&self, home: &Path, model: &str, flags: &[&str], rows: u16) -> Result<Pty> {
        std::fs::write(home.join("config.toml"), "[sampling]\nseed = 7\n")?;
        let mut command = pty::command(&self.binary, home, flags);
        command.env("COLORTERM", "truecolor");
        command.arg("-m");
        command.arg(absolute(model)?);
        let mut nkeep = Pty::spawn(command, self.columns, rows);
        nkeep.wait_for("tok/s");
        Ok(nkeep)
    }

    fn save(&self, nkeep: &Pty, name: &str) -> Result<()> {
        for (suffix, palette) in [("", &svg::DARK), ("-light", &svg::LIGHT)] {
            let path = self.folder.join(format!("{name}{suffix}.svg"));
            std::fs::write(path, svg::draw(nkeep.screen(), palette))?;
        }
        Ok(())
    }
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    if arguments == ["mcp"] {
        return server::serve();
    }
    let [binary, model, vision_model, tool_model, folder, columns, rows] = &arguments[..] else {
        bail!("usage: screenshot NKEEP MODEL VISION_MODEL TOOL_MODEL FOLDER COLUMNS ROWS");
    };
    let studio =
        Studio { binary: absolute(binary)?, folder: folder.into(), columns: columns.parse()? };
    image_chat(&studio, vision_model)?;
    approval(&studio, tool_model)?;
    steering(&studio, model, rows.parse()?)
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
    nkeep.wait_for("› F6");
    studio.save(&nkeep, "approval")
}

fn steering(studio: &Studio, model: &str, rows: u16) -> Result<()> {
    let home = tempfile::tempdir()?;
    let flags = ["--session", "Prime numbers", "--preset", "precise", "-c", "1024"];
    let mut nkeep = studio.start(home.path(), model, &flags, rows)?;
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
    nkeep.resize(studio.columns, 20);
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
