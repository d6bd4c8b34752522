//! One session that is open: on screen, still writing, or not yet saved.

mod calls;
mod command;
mod comparison;
mod document;
mod looping;
mod open;
mod pick;
mod request;
mod setup;
mod turn;
mod turns;

pub use calls::{Answer, Approval, Calls, Next};
pub use command::split_slash;
pub use comparison::Comparison;
pub(super) use open::OpenSession;
pub use pick::Pick;
pub use turns::{Activity, Wait};
