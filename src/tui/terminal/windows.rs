//! The console's signals.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::signal::windows::{ctrl_break, ctrl_c, ctrl_close};
use tokio::sync::mpsc::UnboundedSender;

use super::event::Input;

/// When its window is closed, a program has five seconds in which to save.
pub(super) fn watch(
    held: &Arc<AtomicBool>,
    ending: &Arc<AtomicBool>,
    sender: &UnboundedSender<Input>,
) -> io::Result<()> {
    // This call also tells the console to act on escape codes.
    crossterm::ansi_support::supports_ansi();

    let (mut closed, mut broken, mut interrupted) = (ctrl_close()?, ctrl_break()?, ctrl_c()?);
    let (held, ending, sender) = (held.clone(), ending.clone(), sender.clone());
    let forward = async move {
        let input = loop {
            tokio::select! {
                _ = closed.recv() => break Input::HangUp,
                _ = broken.recv() => {}
                _ = interrupted.recv() => {}
            }
            // While an editor has the console, these keys are meant for it.
            if held.load(Ordering::SeqCst) {
                break Input::Terminate;
            }
        };
        ending.store(true, Ordering::SeqCst);
        let _ = sender.send(input);
    };
    let runtime = tokio::runtime::Builder::new_current_thread().build()?;
    std::thread::Builder::new().name("signals".into()).spawn(move || runtime.block_on(forward))?;
    Ok(())
}
