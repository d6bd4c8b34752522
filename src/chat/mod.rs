//! Conversations: the message tree, templates, reasoning blocks and what fits the window.

mod attachment;
mod calls;
mod content;
mod conversation;
mod encoder;
mod estimate;
mod image;
mod message;
mod openai;
mod prompter;
mod reading;
mod reasoning;
mod recall;
mod source;
pub mod stream;
mod summary;
mod template;
mod text;
mod tree;
mod vocabulary;
mod window;

pub use attachment::language_of;
pub use calls::*;
pub use content::*;
pub use conversation::*;
pub use encoder::Tokenizer;
pub use image::Image;
pub use message::*;
pub use openai::{openai_call, openai_messages};
pub use prompter::*;
pub use reading::Reading;
pub use reasoning::{ReplyFormat, Split, end_of_turn};
pub use recall::Recall;
pub use summary::{SummaryBacklog, SummaryRequest};
pub use template::{NAMED_TEMPLATES, NamedTemplate, Template};
pub use text::printable;
pub use tree::*;
pub use vocabulary::{TokenKind, Vocabulary};
pub use window::*;

/// The length of the start that `a` and `b` share.
pub fn common_prefix<T: PartialEq>(a: &[T], b: &[T]) -> usize {
    a.iter().zip(b).take_while(|(x, y)| x == y).count()
}
