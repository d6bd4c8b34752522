//! Writes to the desktop's clipboard.

use std::sync::{Mutex, PoisonError};

use arboard::Clipboard;

/// Under X11 the text can be pasted only for as long as this lives.
static CLIPBOARD: Mutex<Option<Clipboard>> = Mutex::new(None);

/// Over SSH the desktop would be the wrong one. A display that is slow to answer holds up nothing.
pub(super) fn copy_if_local(text: &str) {
    if ["SSH_CONNECTION", "SSH_TTY"].iter().any(|name| std::env::var_os(name).is_some()) {
        return;
    }
    let text = text.to_owned();
    std::thread::spawn(move || {
        let mut clipboard = CLIPBOARD.lock().unwrap_or_else(PoisonError::into_inner);
        *clipboard = clipboard.take().or_else(|| Clipboard::new().ok());
        if let Some(Err(error)) = clipboard.as_mut().map(|clipboard| clipboard.set_text(text)) {
            tracing::debug!(%error, "the desktop's clipboard took no text");
        }
    });
}
