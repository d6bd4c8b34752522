//! Sessions in SQLite, and their import and export. `docs/storage.md` describes both formats.

mod baseline;
mod conflicts;
mod content;
mod database;
mod draft;
mod error;
mod export;
mod import;
mod legacy;
mod library;
mod load;
mod markdown;
mod messages;
mod openai;
mod repair;
mod reply;
mod save;
mod search;
mod session;
mod spans;
mod sql;
mod terms;
mod title;
mod unsaved;

pub use database::{DATABASE_FILE, FORMAT, Store};
pub use error::{Fault, StoreError};
pub use export::to_json;
pub use import::{
    Import, ImportError, MAX_IMPORT_BYTES, MAX_IMPORT_MESSAGES, parse_messages, parse_session,
    parse_sessions, read_messages, read_session, read_sessions,
};
pub use library::check_name;
pub use markdown::to_markdown;
pub use openai::{Transcript, to_messages_json};
pub use save::Synced;
pub use search::SearchHit;
pub use session::{Scroll, Session, SessionId, SessionSettings, SessionSummary};
pub use title::ModelTitle;
pub use unsaved::write_unsaved_copy;
