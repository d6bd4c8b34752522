//! Takes the terminal over, and gives it back however the program ends.

mod editor;
mod input;
mod output;
#[cfg(unix)]
mod unix;

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crossterm::clipboard::CopyToClipboard;
use crossterm::queue;
use crossterm::terminal::{BeginSynchronizedUpdate, EndSynchronizedUpdate};
use ratatui::Frame;
use ratatui::backend::CrosstermBackend;
use ratatui::layout::Rect;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};

pub use input::Input;
use input::Reader;
use output::Output;

/// The alternate screen, bracketed paste, and key codes that tell Shift+Enter from Enter. A
/// terminal ignores what it lacks, so asking first would only delay the first frame.
const ENTER: &str = "\x1b[?1049h\x1b[?2004h\x1b[>1u";
/// Buttons, drags and the wheel. Reports of plain motion would wake an idle app.
const MOUSE_ON: &str = "\x1b[?1000h\x1b[?1002h\x1b[?1006h";
const MOUSE_OFF: &str = "\x1b[?1006l\x1b[?1002l\x1b[?1000l";
/// Undoes all of the above, and whatever half a frame leaves behind.
const LEAVE: &str =
    "\x1b[?2026l\x1b[?1006l\x1b[?1002l\x1b[?1000l\x1b[<u\x1b[?2004l\x1b[0m\x1b[?1049l\x1b[?25h";

pub struct Terminal {
    screen: ratatui::Terminal<CrosstermBackend<Output>>,
    output: Output,
    /// Whether the terminal is ours. Shared with the panic hook and the signal handlers.
    held: Arc<AtomicBool>,
    mouse: bool,
    sender: UnboundedSender<Input>,
    reader: Option<Reader>,
}

impl Terminal {
    pub fn open(mouse: bool) -> io::Result<(Self, UnboundedReceiver<Input>)> {
        let (sender, receiver) = mpsc::unbounded_channel();
        let held = Arc::new(AtomicBool::new(false));
        #[cfg(unix)]
        unix::watch(&held, &sender)?;
        restore_on_panic(held.clone(), sender.clone());

        let output = Output::default();
        let screen = ratatui::Terminal::new(CrosstermBackend::new(output.clone()))?;
        let mut terminal = Self { screen, output, held, mouse, sender, reader: None };
        terminal.take()?;
        Ok((terminal, receiver))
    }

    fn take(&mut self) -> io::Result<()> {
        self.held.store(true, Ordering::SeqCst);
        crossterm::terminal::enable_raw_mode()?;
        self.output.write_all(ENTER.as_bytes())?;
        self.set_mouse(self.mouse)?;
        self.reader = Some(Reader::start(self.sender.clone())?);
        self.repaint()?;
        self.output.send(&self.held)
    }

    /// Gives the terminal back for as long as `work` runs.
    fn lend<T>(&mut self, work: impl FnOnce() -> T) -> io::Result<T> {
        if let Some(reader) = self.reader.take() {
            reader.stop();
        }
        restore(&self.held);
        let result = work();
        self.take()?;
        Ok(result)
    }

    /// Makes the next frame paint every cell.
    pub fn repaint(&mut self) -> io::Result<()> {
        // Unlike `clear`, this does not wait for the terminal to report its cursor.
        self.screen.resize(Rect::from(self.screen.size()?))
    }

    pub fn draw(&mut self, draw: impl FnOnce(&mut Frame)) -> io::Result<()> {
        queue!(self.output, BeginSynchronizedUpdate)?;
        self.screen.draw(draw)?;
        queue!(self.output, EndSynchronizedUpdate)?;
        self.output.send(&self.held)
    }

    /// Takes effect with the next frame.
    pub fn set_mouse(&mut self, on: bool) -> io::Result<()> {
        self.mouse = on;
        self.output.write_all(if on { MOUSE_ON } else { MOUSE_OFF }.as_bytes())
    }

    /// Through the terminal (OSC 52), so that it works over SSH too.
    pub fn copy(&mut self, text: &str) -> io::Result<()> {
        queue!(self.output, CopyToClipboard::to_clipboard_from(text))?;
        self.output.send(&self.held)
    }

    /// Returns when the shell resumes the job.
    pub fn suspend(&mut self) -> io::Result<()> {
        #[cfg(unix)]
        self.lend(unix::stop_job)?;
        Ok(())
    }

    /// `text` after the user's editor has had it, or why that failed.
    pub fn edit(&mut self, text: &str) -> io::Result<Result<String, String>> {
        self.lend(|| editor::edit(text))
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        // The reader is not waited for: crossterm can spin for ever once the terminal is gone.
        self.reader = None;
        restore(&self.held);
    }
}

fn restore(held: &AtomicBool) {
    let mut stdout = io::stdout().lock();
    if held.swap(false, Ordering::SeqCst) {
        // These fail only if the terminal is gone, and then there is nothing to restore.
        let _ = stdout.write_all(LEAVE.as_bytes()).and_then(|()| stdout.flush());
        // The reader may be about to set the modes again.
        let _modes = io::stdin().lock();
        let _ = crossterm::terminal::disable_raw_mode();
    }
}

/// A panic on any thread prints on the normal screen, and then ends the app in good order.
fn restore_on_panic(held: Arc<AtomicBool>, sender: UnboundedSender<Input>) {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        restore(&held);
        report(panic);
        let _ = sender.send(Input::Panicked);
    }));
}
