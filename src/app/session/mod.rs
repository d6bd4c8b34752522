//! One session that is open: on screen, still writing, or not yet saved.

mod advance;
mod calls;
mod command;
mod comparison;
mod document;
mod job;
mod jobs;
mod looping;
mod open;
mod pairing;
mod pick;
pub(super) mod prefill;
pub(super) mod progress;
mod reader;
mod replies;
mod request;
pub(super) mod rounds;
pub(super) mod sending;
mod setup;
mod sharing;
pub(super) mod siblings;
mod summariser;
mod title;
mod turn;
mod turns;

pub(super) use advance::advance;
pub use calls::{Answer, Approval, Calls, Next, after_edit_note};
pub use command::split_slash;
pub use comparison::Comparison;
pub(super) use open::OpenSession;
pub use pick::Pick;
pub use turns::{Activity, Wait};
