//! Takes the terminal over, and gives it back however the program ends.

mod clipboard;
#[cfg(windows)]
mod console;
mod editor;
mod event;
mod input;
mod modes;
mod output;
#[cfg(unix)]
mod query;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crossterm::clipboard::CopyToClipboard;
use crossterm::queue;
use crossterm::terminal::{BeginSynchronizedUpdate, EndSynchronizedUpdate};
use ratatui::Frame;
use ratatui::backend::CrosstermBackend;
use ratatui::layout::Rect;
use ratatui_image::picker::ProtocolType;
use ratatui_image::picker::cap_parser::Response;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};

pub use event::Input;
use input::Reader;
use modes::{ENTER, MOUSE_OFF, MOUSE_ON, leave_raw_mode, restore, set_console_mouse};
use output::Output;

use super::graphics::{Graphics, named_protocol};

/// How long a terminal that has stopped reading may hold up the end of the program.
const PATIENCE: Duration = Duration::from_millis(1500);
/// How often a terminal is asked about its graphics, if it is silent or keys get in the way.
const QUERIES: u8 = 3;

pub struct Terminal {
    screen: ratatui::Terminal<CrosstermBackend<Output>>,
    output: Output,
    /// Whether the terminal is ours. Shared with the panic hook and the signal handlers.
    held: Arc<AtomicBool>,
    /// A signal has asked the app to end.
    ending: Arc<AtomicBool>,
    left: Option<Instant>,
    mouse: bool,
    sender: UnboundedSender<Input>,
    reader: Option<Reader>,
    /// What it said about its graphics, if it has answered.
    answers: Option<Vec<Response>>,
    #[cfg_attr(windows, expect(dead_code, reason = "a console cannot be asked"))]
    queries_left: u8,
}

impl Terminal {
    pub fn open(mouse: bool) -> io::Result<(Self, UnboundedReceiver<Input>)> {
        let (sender, receiver) = mpsc::unbounded_channel();
        let (held, ending) = <(Arc<AtomicBool>, Arc<AtomicBool>)>::default();
        #[cfg(unix)]
        unix::watch(&held, &ending, &sender)?;
        #[cfg(windows)]
        windows::watch(&held, &ending, &sender)?;
        restore_on_panic(held.clone(), sender.clone());

        let output = Output::start(sender.clone())?;
        let screen = ratatui::Terminal::new(CrosstermBackend::new(output.clone()))?;
        let mut terminal = Self {
            screen,
            output,
            held,
            ending,
            left: None,
            mouse,
            sender,
            reader: None,
            answers: None,
            queries_left: QUERIES,
        };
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
        self.send()
    }

    fn send(&self) -> io::Result<()> {
        self.output.send(&self.held);
        Ok(())
    }

    /// Starts to give the terminal back, which dropping it waits for. Returns when that began.
    pub fn leave(&mut self) -> Instant {
        // The reader is not waited for: crossterm can spin for ever once the terminal is gone.
        self.reader = None;
        let held = self.held.clone();
        self.output.then(move || {
            restore(&held);
            Ok(())
        });
        *self.left.get_or_insert_with(Instant::now)
    }

    /// Known at once, however much input is still waiting.
    pub fn is_ending(&self) -> bool {
        self.ending.load(Ordering::SeqCst)
    }

    /// The last frame has not been taken yet, so another would only queue.
    pub fn is_behind(&self) -> bool {
        self.output.is_behind()
    }

    /// Gives the terminal back for as long as `work` runs.
    fn lend<T>(&mut self, work: impl FnOnce() -> T) -> io::Result<T> {
        if let Some(reader) = self.reader.take() {
            reader.stop();
        }
        self.output.wait(Duration::MAX);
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
        self.send()
    }

    /// Takes effect with the next frame.
    pub fn set_mouse(&mut self, on: bool) -> io::Result<()> {
        self.mouse = on;
        set_console_mouse(on);
        self.output.write_all(if on { MOUSE_ON } else { MOUSE_OFF }.as_bytes())
    }

    /// Through the terminal (OSC 52), which works over SSH too, and directly, since some
    /// terminals ignore that.
    pub fn copy(&mut self, text: &str) -> io::Result<()> {
        clipboard::copy_if_local(text);
        queue!(self.output, CopyToClipboard::to_clipboard_from(text))?;
        self.send()
    }

    /// May ask the terminal, which takes 0.4 s if it is silent. A key ends the wait.
    pub fn graphics(&mut self) -> io::Result<Graphics> {
        let var = |name: &str| std::env::var(name).unwrap_or_default();
        let named = named_protocol(var);
        #[cfg(unix)]
        if let Some(question) = query::question_for(named).filter(|_| self.queries_left > 0) {
            self.query(question)?;
        }
        let answers = self.answers.as_deref();
        let protocol = match (named, answers) {
            (Some(ProtocolType::Kitty), Some(answers)) if !answers.contains(&Response::Kitty) => {
                ProtocolType::Halfblocks
            }
            (None, Some(answers)) if answers.contains(&Response::Sixel) => ProtocolType::Sixel,
            _ => named.unwrap_or(ProtocolType::Halfblocks),
        };
        let measured = crossterm::terminal::window_size().ok().and_then(|size| {
            Some((size.width.checked_div(size.columns)?, size.height.checked_div(size.rows)?))
        });
        let answered = answers.into_iter().flatten().filter_map(|answer| match answer {
            Response::CellSize(cell) => *cell,
            _ => None,
        });
        let is_plausible =
            |(width, height): &(u16, u16)| (2..=100).contains(width) && (6..=200).contains(height);
        let cell = measured.into_iter().chain(answered).find(is_plausible);
        Ok(Graphics {
            protocol,
            cell: cell.unwrap_or(Graphics::default().cell),
            true_colour: cfg!(windows) || matches!(&*var("COLORTERM"), "truecolor" | "24bit"),
        })
    }

    #[cfg(unix)]
    fn query(&mut self, question: &str) -> io::Result<()> {
        if let Some(reader) = self.reader.take() {
            reader.stop();
        }
        let answers = query::ask(|| {
            let _ = self.output.write_all(question.as_bytes());
            self.output.send(&self.held);
        });
        tracing::debug!(?answers, "asked the terminal about its graphics");
        self.queries_left = if answers.is_some() { 0 } else { self.queries_left - 1 };
        self.answers = answers;
        self.reader = Some(Reader::start(self.sender.clone())?);
        Ok(())
    }

    pub fn ring(&mut self) -> io::Result<()> {
        self.output.write_all(b"\x07")?;
        self.send()
    }

    /// Returns when the shell resumes the job.
    pub fn suspend(&mut self) -> io::Result<()> {
        #[cfg(unix)]
        self.lend(unix::stop_job)?;
        Ok(())
    }

    /// `text` after the user's editor has had it, or why that failed.
    pub fn edit(&mut self, text: &str) -> io::Result<Result<String, String>> {
        let ending = self.ending.clone();
        self.lend(|| editor::edit(text, &ending))
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let left = self.leave();
        if !self.output.wait(PATIENCE.saturating_sub(left.elapsed())) {
            leave_raw_mode();
        }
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
