//! The modes that the app asks of the terminal, and how they are undone.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use crossterm::event::{DisableMouseCapture, EnableMouseCapture};
use crossterm::execute;

/// The alternate screen, bracketed paste, reports of the window's focus, and key codes that tell
/// Shift+Enter from Enter. A terminal ignores what it lacks, so asking first would only delay the
/// first frame. A console on Windows reports keys and focus as records, never as escape codes.
pub(super) const ENTER: &str =
    if cfg!(windows) { "\x1b[?1049h" } else { "\x1b[?1049h\x1b[?2004h\x1b[?1004h\x1b[>1u" };
/// Buttons, drags and the wheel. Reports of plain motion would wake an idle app.
pub(super) const MOUSE_ON: &str = "\x1b[?1000h\x1b[?1002h\x1b[?1006h";
pub(super) const MOUSE_OFF: &str = "\x1b[?1006l\x1b[?1002l\x1b[?1000l";
/// Undoes all of the above, and whatever half a frame leaves behind.
pub(super) const LEAVE: &str = "\x1b[?2026l\x1b[?1006l\x1b[?1002l\x1b[?1000l\x1b[<u\x1b[?1004l\
    \x1b[?2004l\x1b[0m\x1b[?1049l\x1b[?25h";

pub(super) fn restore(held: &AtomicBool) {
    let mut stdout = io::stdout().lock();
    if held.swap(false, Ordering::SeqCst) {
        // These fail only if the terminal is gone, and then there is nothing to restore.
        let _ = stdout.write_all(LEAVE.as_bytes()).and_then(|()| stdout.flush());
        set_console_mouse(false);
        leave_raw_mode();
    }
}

/// A console on Windows reports the mouse by a mode of its own, which no escape code sets.
pub(super) fn set_console_mouse(on: bool) {
    if cfg!(windows) {
        // Turning it off fails if it was never on.
        let _ = match on {
            true => execute!(io::sink(), EnableMouseCapture),
            false => execute!(io::sink(), DisableMouseCapture),
        };
    }
}

pub(super) fn leave_raw_mode() {
    // The reader may be about to set the modes again.
    let _modes = io::stdin().lock();
    let _ = crossterm::terminal::disable_raw_mode();
}
