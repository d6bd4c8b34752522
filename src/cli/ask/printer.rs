//! Writes to stdout and stderr on other threads, so that a signal is heard while nobody reads.

use std::io::{self, IsTerminal, Write};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use crate::chat::printable;
use crate::cli::interrupt::{Interrupt, POLL};
use crate::cli::report::one_line;

/// With this many writes unfinished, `ask` takes no more events, and so generation waits.
const BACKLOG: usize = 64;
/// How long the readers get, after a signal, to take the last lines.
const LAST_CALL: Duration = Duration::from_millis(300);

/// One of the two streams.
struct Sink {
    texts: Sender<String>,
    results: Receiver<io::Result<()>>,
    unfinished: usize,
    /// The first failure that has not been reported.
    error: Option<io::Error>,
}

impl Sink {
    fn new(mut stream: impl Write + Send + 'static) -> io::Result<Self> {
        let ((texts, received), (done, results)) = (mpsc::channel::<String>(), mpsc::channel());
        std::thread::Builder::new().name("output".into()).spawn(move || {
            for text in received {
                done.send(stream.write_all(text.as_bytes()).and_then(|()| stream.flush())).ok();
            }
        })?;
        Ok(Self { texts, results, unfinished: 0, error: None })
    }

    fn push(&mut self, text: String) {
        self.unfinished += usize::from(self.texts.send(text).is_ok());
    }

    /// Waits until at most `most` writes are unfinished, or until it should give up.
    fn drain(&mut self, most: usize, gives_up: impl Fn() -> bool) {
        loop {
            let waits = self.unfinished > most && !gives_up();
            match self.results.recv_timeout(if waits { POLL } else { Duration::ZERO }) {
                Ok(result) => {
                    self.unfinished -= 1;
                    self.error = self.error.take().or(result.err());
                }
                Err(_) if waits => {}
                Err(_) => return,
            }
        }
    }
}

/// The two streams keep their order, since they may be one terminal.
pub struct Printer {
    stdout: Sink,
    stderr: Sink,
    is_terminal: bool,
    /// The line of progress that stands on the terminal; empty if there is none.
    status: String,
    interrupt: Interrupt,
}

impl Printer {
    pub fn new(interrupt: Interrupt) -> io::Result<Self> {
        let (stdout, stderr) = (Sink::new(io::stdout())?, Sink::new(io::stderr())?);
        Ok(Self {
            stdout,
            stderr,
            is_terminal: io::stdout().is_terminal(),
            status: String::new(),
            interrupt,
        })
    }

    pub fn is_terminal(&self) -> bool {
        self.is_terminal
    }

    /// Unchanged, unless a terminal would act on it. The error may be that of an earlier write.
    pub fn print(&mut self, text: &str) -> io::Result<()> {
        self.clear_status();
        self.stderr.drain(0, || self.interrupt.has_come());
        self.stdout.push(if self.is_terminal { printable(text).into() } else { text.into() });
        self.stdout.drain(BACKLOG, || self.interrupt.has_come());
        self.outcome()
    }

    /// One line on stderr, which may have been closed.
    pub fn tell(&mut self, message: &str) {
        self.print_to_stderr(format!("nkeep: {}\n", one_line(message)));
    }

    /// A line that the next output replaces. False where stderr is no terminal, and nothing shows.
    pub fn show_status(&mut self, text: &str) -> bool {
        let is_terminal = io::stderr().is_terminal();
        if is_terminal && self.status != text {
            self.print_to_stderr(format!("nkeep: {text}"));
            self.status = text.into();
        }
        is_terminal
    }

    fn clear_status(&mut self) {
        if !std::mem::take(&mut self.status).is_empty() {
            self.stderr.push("\r\x1b[K".into());
        }
    }

    pub fn print_to_stderr(&mut self, text: String) {
        self.clear_status();
        self.stdout.drain(0, || self.interrupt.has_come());
        self.stderr.push(text);
        self.stderr.drain(BACKLOG, || self.interrupt.has_come());
    }

    /// Waits until all is written; after a signal, only briefly.
    pub fn flush(&mut self) -> io::Result<()> {
        self.clear_status();
        for sink in [&mut self.stdout, &mut self.stderr] {
            sink.drain(0, || self.interrupt.has_come());
        }
        let deadline = Instant::now() + LAST_CALL;
        for sink in [&mut self.stdout, &mut self.stderr] {
            sink.drain(0, || Instant::now() >= deadline);
        }
        self.outcome()
    }

    fn outcome(&mut self) -> io::Result<()> {
        // Ctrl+C also ends the reader in a pipeline, which is then no failure.
        let error = self.stdout.error.take().filter(|_| !self.interrupt.has_come());
        error.map_or(Ok(()), |error| {
            Err(io::Error::new(error.kind(), format!("cannot write to stdout: {error}")))
        })
    }
}
