//! Hands a draft to the user's editor.

use std::path::Path;
use std::process::{Child, Command};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{env, fs, io};

const POLL: Duration = Duration::from_millis(20);

/// If `ending` is set meanwhile, the editor is ended, and what it had saved is taken.
pub(super) fn edit(text: &str, ending: &AtomicBool) -> Result<String, String> {
    let named = ["VISUAL", "EDITOR"].into_iter().filter_map(|name| env::var(name).ok());
    let fallback = if cfg!(windows) { "notepad" } else { "vi" };
    let editor = named.into_iter().find(|name| !name.trim().is_empty());
    let editor = editor.as_deref().unwrap_or(fallback);
    run(editor, text, ending).map_err(|error| {
        format!(
            "`{editor}` failed ({error}), so the draft is unchanged; set EDITOR to choose another"
        )
    })
}

fn run(editor: &str, text: &str, ending: &AtomicBool) -> io::Result<String> {
    // Only the user can read it, and it is removed on return.
    let file = tempfile::Builder::new().prefix("nkeep-").suffix(".md").tempfile()?;
    // On Windows, many editors cannot save a file that is open elsewhere.
    let file = file.into_temp_path();
    fs::write(&file, text)?;
    wait(shell_command(editor, &file).spawn()?, ending)?;
    let bytes = fs::read(&file)?;
    let (edited, ..) = encoding_rs::UTF_8.decode(&bytes);
    Ok(edited.replace("\r\n", "\n").trim_end_matches('\n').into())
}

/// By convention the variable is a shell command, such as `code --wait`.
#[cfg(unix)]
fn shell_command(editor: &str, file: &Path) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", &format!("{editor} \"$1\""), "sh"]).arg(file);
    command
}

#[cfg(windows)]
fn shell_command(editor: &str, file: &Path) -> Command {
    use std::os::windows::process::CommandExt;

    // cmd does not read the escapes that `arg` would put before the editor's own quotes.
    let mut command = Command::new("cmd");
    command.raw_arg(format!(r#"/S /C "{editor} "%NKEEP_DRAFT%"""#)).env("NKEEP_DRAFT", file);
    command
}

fn wait(mut editor: Child, ending: &AtomicBool) -> io::Result<()> {
    while !ending.load(Ordering::SeqCst) {
        match editor.try_wait()? {
            Some(status) if status.success() => return Ok(()),
            Some(status) => return Err(io::Error::other(status.to_string())),
            None => std::thread::sleep(POLL),
        }
    }
    #[cfg(unix)]
    super::unix::terminate(&editor);
    // A moment for it to leave the screen, before the app does.
    std::thread::sleep(5 * POLL);
    Ok(())
}
