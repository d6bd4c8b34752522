//! Tells which app wrote a file, and hands its records to that app's importer.

use std::collections::HashMap;
use std::path::Path;

use serde_json::value::RawValue;

use super::error::{EXPECTED, ImportError};
use super::limits::check_count;
use super::notes::{Loss, Notes};
use super::{chatgpt, json, llama_cpp, lm_studio, open_webui, silly_tavern};
use crate::store::Session;

/// A key that only this app's export has, among those that nkeep cannot read.
const OTHER_APPS: [(&str, &str); 6] = [
    ("chat_messages", "an export from Claude"),
    ("chunkedPrompt", "a prompt from Google AI Studio"),
    ("messagesTree", "an export from LibreChat"),
    ("visible", "a chat from text-generation-webui"),
    ("gamestarted", "a save from KoboldAI"),
    ("first_mes", "a character card"),
];

#[derive(Clone, Copy, Debug)]
pub(super) enum App {
    LlamaCpp,
    ChatGpt,
    OpenWebUi,
    LmStudio,
    SillyTavern,
}

type Fields<'a> = HashMap<String, &'a RawValue>;

impl App {
    /// `None` if it may be our own export or OpenAI-style messages.
    pub fn that_wrote(record: &RawValue) -> Result<Option<Self>, ImportError> {
        let fields: Fields = serde_json::from_str(record.get()).unwrap_or_default();
        let has = |key: &str| fields.contains_key(key);
        let is_object = |key: &str| fields.get(key).is_some_and(|raw| raw.get().starts_with('{'));
        let has_inside = |raw: &RawValue, key: &str| {
            serde_json::from_str::<Fields>(raw.get()).is_ok_and(|inner| inner.contains_key(key))
        };
        let has_versions = || {
            let messages = fields.get("messages").map_or("[]", |raw| raw.get());
            let messages: Vec<&RawValue> = serde_json::from_str(messages).unwrap_or_default();
            messages.first().is_some_and(|first| has_inside(first, "versions"))
        };
        let is_session = fields.get("type").is_some_and(|kind| kind.get() == r#""session""#);
        Ok(Some(if has("role") || has("format") && has("version") {
            return Ok(None);
        } else if is_object("conv") || is_session && (has("currNode") || has("harness")) {
            Self::LlamaCpp
        } else if is_object("mapping") {
            Self::ChatGpt
        } else if is_object("chat")
            || fields.get("history").is_some_and(|h| has_inside(h, "messages"))
        {
            Self::OpenWebUi
        } else if has("perChatPredictionConfig") || has_versions() {
            Self::LmStudio
        } else if has("chat_metadata") || has("character_name") && has("user_name") || has("mes") {
            Self::SillyTavern
        } else {
            return match OTHER_APPS.iter().find(|(key, _)| has(key) && !has("messages")) {
                Some((_, what)) => Err(ImportError::new(format!("it is {what}"), EXPECTED)),
                None => Ok(None),
            };
        }))
    }

    fn name(self) -> &'static str {
        match self {
            Self::LlamaCpp => "llama.cpp's web UI",
            Self::ChatGpt => "ChatGPT",
            Self::OpenWebUi => "Open WebUI",
            Self::LmStudio => "LM Studio",
            Self::SillyTavern => "SillyTavern",
        }
    }

    pub fn read(
        self,
        records: &[&RawValue],
        file: Option<&Path>,
    ) -> Result<(Vec<Session>, Notes), ImportError> {
        let damaged = |place: &str, number: usize, why: String| {
            let cause =
                format!("{place} {number} of this export from {} is damaged: {why}", self.name());
            ImportError::new(cause, "export it again")
        };
        let stem = file.and_then(Path::file_stem).unwrap_or_default().to_string_lossy();
        let (mut chats, mut notes) = (Vec::new(), Notes::default());
        let mut images = chatgpt::Images::beside(file);
        // One record at a time, since parsed JSON is many times the size of its text.
        for (record, number) in records.iter().zip(1..) {
            let notes = &mut notes;
            let read = json::parse(record).map_err(|error| error.to_string()).and_then(|record| {
                let chat = match self {
                    Self::LlamaCpp => return llama_cpp::read(&record, &mut chats, notes),
                    Self::SillyTavern => {
                        return silly_tavern::read(&record, &stem, &mut chats, notes);
                    }
                    Self::ChatGpt => chatgpt::read(&record, &mut images, notes)?,
                    Self::OpenWebUi => open_webui::read(&record, notes)?,
                    Self::LmStudio => lm_studio::read(&record, notes)?,
                };
                chats.push(chat);
                Ok(())
            });
            read.map_err(|why| damaged("record", number, why))?;
        }
        check_count(chats.iter().map(|chat| chat.nodes.len()).sum())?;
        let mut sessions = Vec::new();
        for (chat, number) in chats.into_iter().zip(1..) {
            let session =
                chat.into_session().map_err(|why| damaged("conversation", number, why))?;
            if session.tree.is_empty() && session.draft.is_empty() {
                notes.add(Loss::EmptyChat, &session.label());
            } else {
                sessions.push(session);
            }
        }
        if sessions.is_empty() {
            return Err(ImportError::new(
                "it has no messages",
                "export a conversation that has some",
            ));
        }
        tracing::info!(app = ?self, conversations = sessions.len(), "read an export");
        Ok((sessions, notes))
    }
}
