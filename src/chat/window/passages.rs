//! The passages that replies have stored, and which of them a window holds.
//!
//! A reply's passages stay where they were put until the next cut, so that the prefix stays valid.

use std::cell::OnceCell;
use std::collections::HashMap;

use crate::chat::recall::{Quote, Sight, write_quotes};
use crate::chat::{Conversation, Cut, MessageId, Recalled};

/// What one reply recalled at one time.
pub struct Recollection {
    pub reply: usize,
    /// The byte of the reply at which a swap recalled it, or 0.
    pub offset: usize,
    pub quotes: Vec<Quote>,
}

pub struct Passages<'a> {
    conversation: &'a Conversation,
    /// The open reply's, as planning leaves them.
    pub own: Vec<Recalled>,
    depths: OnceCell<HashMap<MessageId, usize>>,
}

impl<'a> Passages<'a> {
    pub fn new(conversation: &'a Conversation) -> Self {
        let own = conversation.open_reply().and_then(|message| message.reply.as_ref());
        let own = own.map(|reply| reply.recalled.clone()).unwrap_or_default();
        Self { conversation, own, depths: OnceCell::new() }
    }

    /// Makes `quotes` all that the open reply has recalled from byte `offset` on.
    pub fn recall(&mut self, quotes: &[Quote], offset: usize) {
        self.own.retain(|passage| passage.offset < offset);
        let stored: Vec<_> = quotes.iter().map(|quote| self.stored(quote, offset)).collect();
        self.own.extend(stored);
    }

    pub fn stored(&self, Quote { depth, range }: &Quote, offset: usize) -> Recalled {
        let message = self.conversation.messages[*depth].id;
        Recalled { message, start: range.start, end: range.end, offset }
    }

    /// The last recollection of each reply since `cut` was made, unless the model sees it anyway.
    pub fn under(&self, cut: Cut, sight: &Sight) -> Vec<Recollection> {
        let Conversation { messages, recall, .. } = self.conversation;
        if recall.is_none() || sight.hides_nothing() {
            return Vec::new();
        }
        let recollection = |reply: usize| {
            let is_open = reply == messages.len() - 1;
            let stored =
                if is_open { &self.own } else { &messages[reply].reply.as_ref()?.recalled };
            let offset = stored.last()?.offset;
            let last = stored.iter().filter(|passage| passage.offset == offset);
            let quotes: Vec<_> = last.filter_map(|passage| self.quote(passage, reply)).collect();
            let is_needed = (reply, offset) >= (cut.reply, cut.offset)
                && quotes.iter().any(|quote| sight.hides(quote.depth, &quote.range));
            is_needed.then_some(Recollection { reply, offset, quotes })
        };
        (cut.reply..messages.len()).filter_map(recollection).collect()
    }

    /// `None` if its message is not on the branch down to `reply`.
    fn quote(&self, passage: &Recalled, reply: usize) -> Option<Quote> {
        let messages = &self.conversation.messages;
        let depths = self.depths.get_or_init(|| messages.iter().map(|it| it.id).zip(0..).collect());
        let depth = *depths.get(&passage.message).filter(|&&depth| depth <= reply)?;
        passage.text(&messages[depth]).map(|_| Quote { depth, range: passage.start..passage.end })
    }

    pub fn text(&self, quotes: &[Quote]) -> String {
        write_quotes(&self.conversation.messages, quotes, self.conversation.raw)
    }
}
