//! Reads conversations from files: our own export, or an OpenAI-style list of messages.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Session;
use super::export::{EXPORT_FORMAT, EXPORT_VERSION, Export};
use super::openai::{self, Transcript};
use crate::chat::Message;

pub const MAX_IMPORT_BYTES: u64 = 512 << 20;
pub const MAX_IMPORT_MESSAGES: usize = 500_000;

/// Errors quote the file, which could hold anything.
const MAX_ERROR_CHARS: usize = 300;

const EXPECTED: &str = r#"nkeep reads its own JSON export, or a JSON array of {"role", "content"}"#;

/// One line with the cause and the next step.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ImportError(String);

impl ImportError {
    pub(super) fn new(cause: impl ToString, next_step: &str) -> Self {
        let cause = cause.to_string();
        let cause: String = super::session::one_line(&cause).take(MAX_ERROR_CHARS).collect();
        Self(format!("{cause}; {next_step}"))
    }
}

impl From<serde_json::Error> for ImportError {
    fn from(error: serde_json::Error) -> Self {
        Self::new(error, EXPECTED)
    }
}

/// A session that is not stored yet, from a file in either format; `-` is standard input.
pub fn read_session(path: &Path) -> Result<Session, ImportError> {
    read(path, parse_session)
}

/// The messages of a file in either format; `-` is standard input.
pub fn read_messages(path: &Path) -> Result<Transcript, ImportError> {
    read(path, parse_messages)
}

pub fn parse_session(bytes: &[u8]) -> Result<Session, ImportError> {
    Ok(match parse(bytes)? {
        Parsed::Session(session) => *session,
        Parsed::Transcript(transcript) => transcript.into_session(),
    })
}

/// Of our own export, this takes the current branch.
pub fn parse_messages(bytes: &[u8]) -> Result<Transcript, ImportError> {
    Ok(match parse(bytes)? {
        Parsed::Session(session) => Transcript {
            messages: session.tree.branch().iter().map(|message| Message::clone(message)).collect(),
            system: session.settings.system,
        },
        Parsed::Transcript(transcript) => transcript,
    })
}

fn read<T>(path: &Path, parse: fn(&[u8]) -> Result<T, ImportError>) -> Result<T, ImportError> {
    let unreadable = |error| ImportError::new(error, "check the path and its permissions");
    let parsed = || {
        let source: Box<dyn Read> = if path == Path::new("-") {
            Box::new(std::io::stdin())
        } else {
            let file = File::open(path).map_err(unreadable)?;
            check_size(file.metadata().map_err(unreadable)?.len())?;
            Box::new(file)
        };
        let mut bytes = Vec::new();
        source.take(MAX_IMPORT_BYTES + 1).read_to_end(&mut bytes).map_err(unreadable)?;
        parse(&bytes)
    };
    parsed().map_err(|error| ImportError(format!("cannot read {}: {error}", path.display())))
}

fn check_size(bytes: u64) -> Result<(), ImportError> {
    if bytes > MAX_IMPORT_BYTES {
        let cause = format!("it is over the limit of {} MiB", MAX_IMPORT_BYTES >> 20);
        return Err(ImportError::new(cause, "split it into smaller conversations"));
    }
    Ok(())
}

enum Parsed {
    Session(Box<Session>),
    Transcript(Transcript),
}

/// What a first pass learns without keeping any of the file.
#[derive(Default, Deserialize)]
#[serde(expecting = "an array of messages")]
struct Outline {
    format: Option<Format>,
    version: Option<Version>,
    messages: Option<Vec<IgnoredAny>>,
}

/// Other programs use the same keys for other things.
#[derive(Deserialize)]
#[serde(untagged)]
enum Lenient<T> {
    Known(T),
    Other(IgnoredAny),
}

type Format = Lenient<String>;
type Version = Lenient<u64>;

fn parse(bytes: &[u8]) -> Result<Parsed, ImportError> {
    check_size(bytes.len() as u64)?;
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if malformed {
        return Err(ImportError::new("it is not UTF-8 text", "save it as UTF-8"));
    }
    let outline = match text.trim_start().chars().next() {
        None => return Err(ImportError::new("it is empty", EXPECTED)),
        Some('[') => Outline { messages: serde_json::from_str(&text)?, ..Outline::default() },
        Some('{') => serde_json::from_str(&text)?,
        Some(_) => return Err(ImportError::new("it is not a JSON array or object", EXPECTED)),
    };
    let Some(messages) = outline.messages else {
        return Err(ImportError::new(r#"it has no "messages""#, EXPECTED));
    };
    if messages.len() > MAX_IMPORT_MESSAGES {
        let cause = format!("it has more than {MAX_IMPORT_MESSAGES} messages");
        return Err(ImportError::new(cause, "split it into smaller conversations"));
    }
    if !matches!(outline.format, Some(Lenient::Known(format)) if format == EXPORT_FORMAT) {
        return openai::parse(&text).map(Parsed::Transcript);
    }
    if let Some(Lenient::Known(version)) = outline.version
        && version > EXPORT_VERSION
    {
        let cause = format!("it is from a newer nkeep (export version {version})");
        return Err(ImportError::new(cause, "upgrade nkeep"));
    }
    let damaged = |cause: String| ImportError::new(cause, "export the session again");
    let export: Export = serde_json::from_str(&text).map_err(|error| damaged(error.to_string()))?;
    let session = export.into_session().map_err(damaged)?;
    if session.is_blank() {
        return Err(ImportError::new("it has no messages", "export a session that has some"));
    }
    Ok(Parsed::Session(session.into()))
}
