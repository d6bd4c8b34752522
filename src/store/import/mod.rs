//! Reads conversations from files: our own export, OpenAI-style messages, or another app's export.

mod apps;
mod chat;
mod chatgpt;
mod error;
mod json;
mod limits;
mod llama_cpp;
mod lm_studio;
mod notes;
mod open_calls;
mod open_webui;
mod openai;
mod silly_tavern;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use self::apps::App;
use self::error::EXPECTED;
pub use self::error::ImportError;
pub use self::limits::{MAX_IMPORT_BYTES, MAX_IMPORT_MESSAGES};
use self::limits::{check_count, check_size};
use self::notes::{Loss, Notes};
pub use self::openai::Transcript;
use super::Session;
use super::export::{EXPORT_FORMAT, EXPORT_VERSION, Export};
use crate::chat::Message;

/// What a file holds.
#[derive(Clone, Debug)]
pub struct Import {
    /// Not stored yet, in the order of the file. There is at least one.
    pub sessions: Vec<Session>,
    /// A line for each kind of thing that could not be kept as it was, to show to the user.
    pub notes: Vec<String>,
}

struct Parsed {
    sessions: Vec<Session>,
    notes: Vec<String>,
    /// The keys of a request that were passed over. They hold nothing that anyone wrote.
    unread: Vec<String>,
}

impl Parsed {
    fn of_request(text: &str) -> Result<Self, ImportError> {
        let (transcript, unread) = openai::parse(text)?;
        Ok(Self { sessions: vec![transcript.into_session()], notes: Vec::new(), unread })
    }

    fn into_import(mut self) -> Import {
        self.notes.extend(settings_note(&self.unread));
        Import { sessions: self.sessions, notes: self.notes }
    }

    /// For a caller that can take only one conversation, and has nowhere to show notes.
    fn into_only(mut self) -> Result<Session, ImportError> {
        let next_step = "add it with `nkeep sessions import`";
        match (self.sessions.len(), self.notes.first()) {
            (1, None) => Ok(self.sessions.remove(0)),
            (1, Some(note)) => {
                Err(ImportError::new(format!("not all of it can be used ({note})"), next_step))
            }
            (count, _) => Err(ImportError::new(format!("it has {count} conversations"), next_step)),
        }
    }
}

fn settings_note(names: &[String]) -> Option<String> {
    let mut notes = Notes::default();
    names.iter().for_each(|name| notes.add(Loss::Setting, name));
    notes.into_lines().pop()
}

/// What a session has beside its system prompt and its messages.
fn settings_of(session: &Session) -> Vec<String> {
    let settings = serde_json::to_value(&session.settings).unwrap_or_default();
    let settings = settings.as_object().into_iter().flatten();
    let set = settings.filter(|(key, value)| *key != "system" && openai::is_set(value));
    let note = (!session.note.is_empty()).then(|| "note".to_owned());
    set.map(|(key, _)| key.clone()).chain(note).collect()
}

/// Every conversation in a file of any format; `-` is standard input.
pub fn read_sessions(path: &Path) -> Result<Import, ImportError> {
    read(path, |bytes| {
        parse(bytes, Some(path).filter(|&path| path != Path::new("-"))).map(Parsed::into_import)
    })
}

/// The current branch of the one conversation in a file, if all of it can be kept, and a line
/// that names any settings in the file.
pub fn read_messages(path: &Path) -> Result<(Transcript, Option<String>), ImportError> {
    read(path, parse_messages)
}

pub fn parse_sessions(bytes: &[u8]) -> Result<Import, ImportError> {
    parse(bytes, None).map(Parsed::into_import)
}

pub fn parse_session(bytes: &[u8]) -> Result<Session, ImportError> {
    parse(bytes, None)?.into_only()
}

pub fn parse_messages(bytes: &[u8]) -> Result<(Transcript, Option<String>), ImportError> {
    let parsed = parse(bytes, None)?;
    let (unread, session) = (parsed.unread.clone(), parsed.into_only()?);
    let note = settings_note(&[unread, settings_of(&session)].concat());
    let messages = session.tree.branch().iter().map(|message| Message::clone(message)).collect();
    Ok((Transcript { messages, system: session.settings.system }, note))
}

fn read<T>(
    path: &Path,
    parse: impl FnOnce(&[u8]) -> Result<T, ImportError>,
) -> Result<T, ImportError> {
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
    parsed().map_err(|error| error.in_file(path))
}

/// What a first pass learns without keeping any of the file.
#[derive(Deserialize)]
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

/// `file` is where the bytes came from, for an app that keeps part of a conversation there.
fn parse(bytes: &[u8], file: Option<&Path>) -> Result<Parsed, ImportError> {
    check_size(bytes.len() as u64)?;
    if bytes.starts_with(b"PK\x03\x04") {
        let next_step = "unpack it, and import its conversations.json or each .jsonl file";
        return Err(ImportError::new("it is a zip archive", next_step));
    }
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if malformed {
        return Err(ImportError::new("it is not UTF-8 text", "save it as UTF-8"));
    }
    let records: Vec<&RawValue> = match text.trim_start().chars().next() {
        None => return Err(ImportError::new("it is empty", EXPECTED)),
        Some('[') => serde_json::from_str(&text)?,
        Some('{') => {
            serde_json::Deserializer::from_str(&text).into_iter().collect::<Result<_, _>>()?
        }
        Some(_) => return Err(ImportError::new("it is not a JSON array or object", EXPECTED)),
    };
    if let Some(app) = records.first().map(|first| App::that_wrote(first)).transpose()?.flatten() {
        let (sessions, notes) = app.read(&records, file)?;
        return Ok(Parsed { sessions, notes: notes.into_lines(), unread: Vec::new() });
    }
    if text.trim_start().starts_with('[') {
        check_count(records.len())?;
        Parsed::of_request(&text)
    } else if records.len() == 1 {
        parse_object(&text)
    } else {
        Err(ImportError::new("it is JSON Lines from an app that nkeep does not know", EXPECTED))
    }
}

/// Our own export, or a request that holds OpenAI-style messages.
fn parse_object(text: &str) -> Result<Parsed, ImportError> {
    let outline: Outline = serde_json::from_str(text)?;
    let Some(messages) = outline.messages else {
        return Err(ImportError::new(r#"it has no "messages""#, EXPECTED));
    };
    check_count(messages.len())?;
    if !matches!(outline.format, Some(Lenient::Known(format)) if format == EXPORT_FORMAT) {
        return Parsed::of_request(text);
    }
    if let Some(Lenient::Known(version)) = outline.version
        && version > EXPORT_VERSION
    {
        let cause = format!("it is from a newer nkeep (export version {version})");
        return Err(ImportError::new(cause, "upgrade nkeep"));
    }
    let damaged = |cause: String| ImportError::new(cause, "export the session again");
    let export: Export = serde_json::from_str(text).map_err(|error| damaged(error.to_string()))?;
    let session = export.into_session().map_err(damaged)?;
    if session.is_blank() {
        return Err(ImportError::new("it has no messages", "export a session that has some"));
    }
    Ok(Parsed { sessions: vec![session], notes: Vec::new(), unread: Vec::new() })
}
