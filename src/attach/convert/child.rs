//! The child process: it reads a line with its job and then a document from stdin, and writes its
//! pages to stdout.

use std::io::{self, Read, Write};
use std::process::ExitCode;

use pulldown_cmark::{Event, Parser};

use super::message::{Format, Job, Message, Page, PageKind};
use super::{docx, html, notebook, pdf};
use crate::child;

/// The first argument, which no subcommand or flag can be.
pub const ARGUMENT: &str = "--internal-convert";
const MOST_MEMORY: u64 = 3 << 29;

/// `None` unless this process was started to convert a document.
pub fn convert_if_asked() -> Option<ExitCode> {
    let _ = child::arguments_after(ARGUMENT)?;
    child::limit_resources(MOST_MEMORY);
    let (mut line, mut bytes) = (String::new(), Vec::new());
    io::stdin().read_line(&mut line).ok()?;
    let job = serde_json::from_str(&line).ok()?;
    io::stdin().read_to_end(&mut bytes).ok()?;
    send(&convert(&job, bytes).map_or_else(Message::Refused, |()| Message::Done));
    Some(ExitCode::SUCCESS)
}

fn convert(job: &Job, bytes: Vec<u8>) -> Result<(), String> {
    let holds = |sign: &[u8]| bytes.windows(sign.len()).any(|window| window == sign);
    let has_pictures = match job.format {
        Format::Docx => holds(b"word/media/"),
        Format::Notebook => holds(b"\"image/"),
        Format::Pdf | Format::Html => false,
    };
    let text = match job.format {
        Format::Pdf => return pdf::read(bytes, job, |page| send(&Message::Page(page))),
        Format::Docx => docx::to_markdown(bytes).map(unescaped),
        Format::Html => {
            let address = job.address.as_ref().and_then(|address| address.parse().ok());
            html::to_markdown(&bytes, address).map(unescaped)
        }
        Format::Notebook => notebook::to_markdown(&bytes),
    }?;
    send(&Message::Page(Page { number: 1, kind: PageKind::Text, text, has_pictures, jpeg: None }));
    Ok(())
}

/// The model would quote `a\_b` where the document says `a_b`. A bar stays escaped, for tables.
fn unescaped(markdown: String) -> String {
    let (mut plain, mut copied, mut covered) = (String::new(), 0, 0);
    for (event, bytes) in Parser::new(&markdown).into_offset_iter() {
        let (before, from) = markdown.split_at(bytes.start);
        let is_escaped = covered < bytes.start && before.ends_with('\\') && !from.starts_with('|');
        if let Event::Text(_) = event {
            if is_escaped {
                plain.push_str(&markdown[copied..bytes.start - 1]);
                copied = bytes.start;
            }
            covered = bytes.end;
        }
    }
    plain + &markdown[copied..]
}

fn send(message: &Message) {
    let line = serde_json::to_string(message).unwrap_or_default();
    if writeln!(io::stdout(), "{line}").is_err() {
        // The parent has gone.
        std::process::exit(1);
    }
}
