//! Sessions in SQLite, and their import and export. `docs/storage.md` describes both formats.

mod baseline;
mod conflicts;
mod content;
mod database;
mod draft;
mod error;
mod export;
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
pub use session::{ModelTitle, Scroll, Session, SessionSettings, SessionSummary};
pub use unsaved::write_unsaved_copy;

/// The database's `user_version`, as this build writes it.
pub const FORMAT: i64 = 2;
