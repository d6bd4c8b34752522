//! Turns documents into text. The parsers run in a child process, because on a damaged file they
//! may panic, overflow the stack, take all memory or never end.

mod child;
mod docx;
mod docx_numbers;
mod html;
mod html_links;
mod html_table;
mod indentation;
mod line;
mod message;
mod notebook;
mod page_text;
mod pdf;

use std::io::{BufReader, Read, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

pub use child::convert_if_asked;
pub use html::declared_encoding;
pub use message::{Format, Page, PageKind};
pub use pdf::MOST_RENDERED_PAGES;

use super::attached::ATTACHED_LIMIT;
use super::excerpt::Excerpt;
use crate::child::this_program;
use crate::config::check_size;
use crate::models::Cancel;
use message::{Job, Message};

/// The most that the child may take for a page, or for a document without pages.
const LONGEST_SILENCE: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(20);
const MOST_OUTPUT: u64 = 8 * ATTACHED_LIMIT;

#[derive(Clone, Copy)]
pub struct Converter<'a> {
    program: Option<&'a Path>,
    cancel: &'a Cancel,
}

impl<'a> Converter<'a> {
    /// Without a `program`, the child is this program.
    pub fn new(program: Option<&'a Path>, cancel: &'a Cancel) -> Self {
        Self { program, cancel }
    }

    /// The document as one page of Markdown. Its links are relative to any `address`.
    pub fn whole(
        self,
        name: &str,
        format: Format,
        bytes: Vec<u8>,
        address: Option<&str>,
    ) -> Result<Page> {
        let address = address.map(String::from);
        let job = Job { format, pages: Excerpt::ALL, renders_scans: false, address };
        self.run(name, job, bytes)?.pop().with_context(|| format!("{name} has no text"))
    }

    pub fn pages(
        self,
        name: &str,
        pdf: Vec<u8>,
        pages: Excerpt,
        renders_scans: bool,
    ) -> Result<Vec<Page>> {
        self.run(name, Job { format: Format::Pdf, pages, renders_scans, address: None }, pdf)
    }

    fn run(self, name: &str, job: Job, bytes: Vec<u8>) -> Result<Vec<Page>> {
        let program = self.program.map_or_else(this_program, |program| Ok(program.into()))?;
        let worker = Worker::start(&program, &job, bytes)
            .with_context(|| format!("cannot start the process that reads {name}"))?;
        let (mut pages, mut size, mut silence) = (Vec::new(), 0, Duration::ZERO);
        loop {
            ensure!(!self.cancel.is_cancelled(), "stopped");
            match worker.messages.recv_timeout(POLL) {
                Ok(Message::Page(page)) => {
                    (size, silence) = (size + page.text.len(), Duration::ZERO);
                    check_size(size, &format!("the text of {name}"), ATTACHED_LIMIT)?;
                    pages.push(page);
                }
                Ok(Message::Done) => return Ok(pages),
                Ok(Message::Refused(reason)) => bail!("{name} {reason}"),
                // Counted in polls, so that the time for which nkeep was suspended does not count.
                Err(RecvTimeoutError::Timeout) if silence < LONGEST_SILENCE => silence += POLL,
                Err(error) => {
                    tracing::warn!(format = ?job.format, ?error, "a conversion did not end");
                    bail!("{name} is damaged, or too complex to read; save it again, or as text")
                }
            }
        }
    }
}

/// Dropping it ends the process.
struct Worker {
    child: Child,
    messages: Receiver<Message>,
}

impl Worker {
    fn start(program: &Path, job: &Job, bytes: Vec<u8>) -> Result<Self> {
        let mut command = Command::new(program);
        command.arg(child::ARGUMENT);
        // Other users can read arguments, and an address may hold a secret.
        let job = serde_json::to_string(job)?;
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let (mut child, (sender, messages)) = (command.spawn()?, mpsc::channel());
        let (mut input, output) = child.stdin.take().zip(child.stdout.take()).context("no pipe")?;
        std::thread::spawn(move || {
            // A child that has died is noticed by its silence.
            let _ = writeln!(input, "{job}").and_then(|()| input.write_all(&bytes));
            drop((input, bytes));
            let output = BufReader::new(output.take(MOST_OUTPUT));
            let messages = serde_json::Deserializer::from_reader(output).into_iter();
            messages.map_while(Result::ok).try_for_each(|message| sender.send(message).ok())
        });
        Ok(Self { child, messages })
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}
