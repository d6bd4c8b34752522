//! Sessions in SQLite, and their import and export. `docs/storage.md` describes both formats.

mod baseline;
mod changes;
mod conflicts;
mod content;
mod database;
mod draft;
mod error;
mod export;
mod format;
mod header;
mod id;
mod import;
mod legacy;
mod library;
mod load;
mod mark;
mod markdown;
mod messages;
mod name;
mod openai;
mod page_keys;
mod repair;
mod reply;
mod salvage;
mod save;
mod search;
mod session;
mod spans;
mod sql;
mod terms;
mod title;
mod unindex;
mod unsaved;

pub use database::{DATABASE_FILE, Store};
pub use error::{Fault, StoreError};
pub use export::to_json;
pub use format::FORMAT;
pub use header::{ModelTitle, Scroll, SessionSettings};
pub use id::SessionId;
pub use import::{
    Import, ImportError, MAX_IMPORT_BYTES, MAX_IMPORT_MESSAGES, Transcript, parse_messages,
    parse_session, parse_sessions, read_messages, read_sessions,
};
pub use markdown::to_markdown;
pub use name::check_name;
pub use openai::to_messages_json;
pub use save::Synced;
pub use search::SearchHit;
pub use session::{Session, SessionSummary};
pub use unsaved::write_unsaved_copy;
