//! Sessions in SQLite, and their import and export.
//!
//! ```text
//! Store::open(dir: &Path, wait: Duration) -> Result<Store>      creates the folder and database
//! Store::open_read_only(dir, wait) -> Result<Store>             creates nothing; never save to it
//! store.set_wait(Duration)                                      how long to wait for a lock
//! store.save(&mut Session) -> Result<Synced>                    free when nothing changed
//! store.refresh(&mut Session) -> Result<Synced>                 merges what others saved
//!     Synced { changed: bool, moved: Vec<(MessageId, MessageId)> }   moved: (old id, new id)
//! session.is_dirty() -> bool
//! store.load(SessionId) -> Result<Session>
//! store.latest() -> Result<Option<SessionId>>
//! store.list() -> Result<Vec<SessionSummary>>                   newest first
//! store.find(name_or_id: &str) -> Result<Option<SessionId>>
//! store.resolve(name_or_id) -> Result<SessionId>                the error suggests the nearest
//! store.open_or_create(name_or_id) -> Result<Session>           for --session; writes nothing
//! store.rename(SessionId, &str) -> Result<String>               then set session.name to it
//! store.delete(SessionId) -> Result<()>
//! store.search(&str, limit: usize) -> Result<Vec<SearchHit>>
//!     SearchHit { session: SessionSummary, message: Option<MessageId>, snippet: String,
//!                 highlight: Range<usize> }
//! store.value(key) -> Result<Option<String>>, store.set_value(key, value) -> Result<()>
//! store.recent_prompts(limit) -> Result<Vec<String>>            newest first
//! store.import(Session) -> Result<Session>                      stores it under a free name
//! store::read_session(&Path) -> Result<Session, ImportError>    our JSON or an OpenAI array
//! store::read_messages(&Path) -> Result<Transcript, ImportError>
//!     Transcript { system: Option<String>, messages: Vec<Message> }   parents already chained
//! store::to_markdown(&Session) -> String, store::to_json(&Session) -> String
//! store::check_name(&str) -> Result<String>
//! Result<T> = Result<T, StoreError>; error.is_busy()
//! ```

mod session;

pub use session::{Scroll, Session, SessionId, SessionSettings, SessionSummary};
