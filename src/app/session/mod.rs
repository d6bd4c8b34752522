//! One session that is open: on screen, still writing, or not yet saved.

mod command;
mod comparison;
mod looping;
mod open;
mod pick;
mod prompt;
mod request;
mod turn;
mod turns;

pub use command::split_slash;
pub use comparison::Comparison;
pub(super) use open::{OpenSession, Services};
pub use pick::Pick;
pub use turns::{Activity, Wait};
