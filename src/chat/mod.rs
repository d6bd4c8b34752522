//! Conversations: the message tree, templates, reasoning blocks and what fits the window.

mod conversation;
mod message;
pub mod reasoning;
mod text;
mod tree;
mod vocabulary;

pub use conversation::{Conversation, Keep, Usage};
pub use message::{
    Cut, Message, MessageId, Reply, Role, SettingsChange, StopReason, Token, TokenRecord,
};
pub use text::printable;
pub use tree::{Changes, Removed, Tree, TreeError};
pub use vocabulary::{TokenKind, Vocabulary};

/// The length of the start that `a` and `b` share.
pub fn common_prefix<T: PartialEq>(a: &[T], b: &[T]) -> usize {
    a.iter().zip(b).take_while(|(x, y)| x == y).count()
}
