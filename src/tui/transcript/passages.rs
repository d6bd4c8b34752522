//! The passages that a reply recalled, and where each is from.

use std::ops::Range;

use crate::chat::{Message, MessageId, Recalled, Role, Tree};

pub struct Passage<'a> {
    pub message: MessageId,
    pub bytes: Range<usize>,
    pub text: &'a str,
    /// Who said it and when, or the file and its lines or page.
    pub source: String,
    /// It is part of a file.
    pub is_excerpt: bool,
}

/// Each once, in the order of the conversation.
pub fn passages<'a>(reply: &Message, tree: &'a Tree) -> Vec<Passage<'a>> {
    let mut recalled: Vec<_> = reply.reply.iter().flat_map(|reply| &reply.recalled).collect();
    recalled.sort_by_key(|passage| (tree.depth(passage.message), passage.start, passage.end));
    recalled.dedup_by_key(|passage| (passage.message, passage.start, passage.end));
    recalled.into_iter().filter_map(|recalled| passage(recalled, tree)).collect()
}

fn passage<'a>(recalled: &Recalled, tree: &'a Tree) -> Option<Passage<'a>> {
    let (message, bytes) = (tree.get(recalled.message)?, recalled.start..recalled.end);
    let speaker = match message.role {
        Role::System => "System",
        Role::User => "You",
        Role::Assistant => "Model",
        Role::Tool => "Tool",
    };
    let said = format!("{speaker}, message {}", tree.depth(message.id)? + 1);
    let file = recalled.source(message);
    Some(Passage {
        message: message.id,
        text: message.text.get(bytes.clone())?,
        bytes,
        is_excerpt: file.is_some(),
        source: file.unwrap_or(said),
    })
}
