//! Hands a draft to the user's editor.

use std::process::Command;
use std::{env, fs, io};

pub(super) fn edit(text: &str) -> Result<String, String> {
    let named = ["VISUAL", "EDITOR"].into_iter().filter_map(|name| env::var(name).ok());
    let fallback = if cfg!(windows) { "notepad" } else { "vi" };
    let editor = named.into_iter().find(|name| !name.trim().is_empty());
    let editor = editor.as_deref().unwrap_or(fallback);
    run(editor, text).map_err(|error| {
        format!(
            "`{editor}` failed ({error}), so the draft is unchanged; set EDITOR to choose another"
        )
    })
}

fn run(editor: &str, text: &str) -> io::Result<String> {
    // Only the user can read it, and it is removed on return.
    let file = tempfile::Builder::new().prefix("nkeep-").suffix(".md").tempfile()?;
    fs::write(&file, text)?;
    // By convention the variable is a shell command, such as `code --wait`.
    let status = if cfg!(windows) {
        Command::new("cmd").args(["/C", editor]).arg(file.path()).status()?
    } else {
        Command::new("sh")
            .args(["-c", &format!("{editor} \"$1\""), "sh"])
            .arg(file.path())
            .status()?
    };
    if !status.success() {
        return Err(io::Error::other(status.to_string()));
    }
    let bytes = fs::read(&file)?;
    let (edited, ..) = encoding_rs::UTF_8.decode(&bytes);
    Ok(edited.replace("\r\n", "\n").trim_end_matches('\n').into())
}
