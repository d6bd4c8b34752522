//! The n_keep policy: what of a conversation fits the window.
//!
//! A full window keeps its head and the newer half of the rest. `chat` and `raw` say what a head
//! and a cut are in their mode; this file holds what they share.

mod chat;
mod draft;
mod raw;
#[cfg(test)]
mod tests;

use std::hash::{Hash, Hasher};
use std::ops::Range;

pub use draft::{DraftUsage, DraftWindow, Fit};

use super::message::whole_prefix;
use super::prompter::{Encoded, PromptPart};
use super::{
    Conversation, Cut, Message, PromptError, Prompter, Recalled, ReplyFormat, Token, TokenKind,
    Usage,
};
use crate::sampling::{Odds, TokenId};

/// The first tokens anchor attention, so they are always kept.
const MIN_KEEP: usize = 4;

#[derive(Clone, Debug)]
pub struct Window {
    pub tokens: Vec<TokenId>,
    pub cut: Option<Cut>,
    pub usage: Usage,
    /// The template left the model inside a reasoning block.
    pub opened_reasoning: bool,
    pub format: ReplyFormat,
    /// All that the open reply has recalled, with what this window adds.
    pub recalled: Vec<Recalled>,
    /// The cut that the conversation came with, if this window has moved on from it.
    outgrown: Option<Cut>,
}

impl Window {
    pub fn is_swapped(&self) -> bool {
        self.outgrown.is_some()
    }
}

/// A conversation laid out in one mode. The default `Cut` drops nothing.
trait Layout {
    /// The length of the head.
    fn kept(&self) -> usize;
    /// The bytes of message text that `cut` leaves, which bound its tokens from below.
    fn bytes(&self, cut: Cut) -> usize;
    fn encode(&self, cut: Cut) -> Result<Encoded, PromptError>;
    fn selection(&self, cut: Cut) -> Selection;
    /// The message that `cut.skip` applies to.
    fn clipped(&self, cut: Cut) -> Option<usize>;
    fn hidden(&self, cut: Cut) -> Vec<usize>;
    /// A cut that frees room, or `from` itself if an early swap would gain nothing.
    fn next_cut(&self, from: Cut) -> Result<Cut, PromptError>;
    /// Several, until pinned turns have moved up to the head.
    fn kept_stretches(&self, window: &Window) -> Result<Vec<Range<usize>>, PromptError> {
        Ok(std::iter::once(0..window.usage.kept).collect())
    }
    /// Where later prompts are likely to part from this one.
    fn branch_points(&self, window: &Window) -> Result<Vec<usize>, PromptError>;
}

/// What a cut leaves of a conversation whose reply has not started. Encoding it again takes no
/// look at the messages that were dropped.
enum Selection {
    Chat(Vec<PromptPart<'static>>),
    Raw(Cut),
}

impl Selection {
    fn encode(
        &self,
        planner: Planner,
        conversation: &Conversation,
    ) -> Result<Encoded, PromptError> {
        match self {
            Self::Chat(parts) => planner.prompter.encode_chat(conversation, parts, true),
            Self::Raw(cut) => planner.layout(conversation)?.encode(*cut),
        }
    }
}

/// Fits conversations that end with an open reply into a window of `size` tokens.
#[derive(Clone, Copy)]
pub struct Planner<'a> {
    pub prompter: &'a Prompter<'a>,
    pub size: usize,
}

impl<'a> Planner<'a> {
    /// The window under the conversation's own cut, or under a new one if that leaves no room for
    /// a token, or fewer than `reserve` before the reply has started.
    pub fn plan(&self, conversation: &Conversation, reserve: usize) -> Result<Window, PromptError> {
        let layout = self.layout(conversation)?;
        let layout = layout.as_ref();
        let basis = self.basis(conversation);
        let inherited = inherited_cut(conversation, layout, basis);
        let room = if is_unstarted(conversation) { room_wanted(reserve, self.size) } else { 1 };

        let (cut, encoded) = match self.within(layout, inherited, self.size - room)? {
            Some(encoded) => (inherited, encoded),
            None => {
                let cut = layout.next_cut(inherited)?;
                let Some(encoded) = self.within(layout, cut, self.size - 1)? else {
                    let needed = self.describe_length(layout, cut)?;
                    return Err(PromptError::MessageTooLong {
                        needed,
                        kept: layout.kept(),
                        size: self.size,
                    });
                };
                (cut, encoded)
            }
        };
        let Encoded { tokens, opened_reasoning, format } = encoded;
        if tokens.is_empty() {
            return Err(PromptError::Empty);
        }
        let usage = Usage {
            size: self.size,
            kept: layout.kept().min(tokens.len()),
            used: tokens.len(),
            hidden: layout.hidden(cut).into(),
            clipped: layout.clipped(cut).filter(|_| cut.skip > 0).map(|depth| (depth, cut.skip)),
        };
        Ok(Window {
            tokens,
            cut: (cut != Cut::default()).then_some(Cut { basis, ..cut }),
            usage,
            opened_reasoning,
            format,
            recalled: Vec::new(),
            outgrown: (cut != inherited).then_some(inherited),
        })
    }

    /// How long `window` would have been without its swap.
    pub fn length_before(
        &self,
        conversation: &Conversation,
        window: &Window,
    ) -> Result<usize, PromptError> {
        match window.outgrown {
            Some(cut) => Ok(self.layout(conversation)?.encode(cut)?.tokens.len()),
            None => Ok(window.tokens.len()),
        }
    }

    /// Lengths of `window` that later prompts are likely to share: the head, all before the last
    /// question, and all before the generation prompt.
    pub fn branch_points(
        &self,
        conversation: &Conversation,
        window: &Window,
    ) -> Result<Vec<usize>, PromptError> {
        self.layout(conversation)?.branch_points(window)
    }

    /// The tokens of `window` that survive every swap.
    pub fn kept_stretches(
        &self,
        conversation: &Conversation,
        window: &Window,
    ) -> Result<Vec<Range<usize>>, PromptError> {
        self.layout(conversation)?.kept_stretches(window)
    }

    /// The window that `plan` will give once the open reply has `more` tokens, which it ends with.
    /// A cut depends only on the number of tokens to come, so any stand in for them.
    pub fn forecast(
        &self,
        conversation: &Conversation,
        more: usize,
    ) -> Result<Window, PromptError> {
        let mut tokens = self.prompter.vocabulary().tokens();
        let letter = tokens.find(|&(_, piece, kind)| piece == b"a" && kind == TokenKind::Text);
        let odds = Odds { id: letter.ok_or(PromptError::Empty)?.0, p: 1.0 };
        let mut future = conversation.clone();
        let reply = future.reply_mut();
        // A character that the reply has begun is finished by tokens that are not known yet.
        let unfinished = reply.tokens()[whole_prefix(reply.tokens())..].to_vec();
        reply.text.truncate(unfinished.first().map_or(reply.text.len(), |it| it.range().start));
        reply.begin_reply(self.prompter.vocabulary().id());
        for _ in 0..unfinished.len() + more {
            reply.push_token(Token { odds, whole: true, ..Token::default() }, "a");
        }
        let mut window = self.plan(&future, 0)?;
        let stand_ins = window.tokens.iter_mut().rev().skip(more);
        for (stand_in, record) in stand_ins.zip(unfinished.iter().rev()) {
            *stand_in = record.token.odds.id;
        }
        Ok(window)
    }

    fn layout<'b>(
        &self,
        conversation: &'b Conversation,
    ) -> Result<Box<dyn Layout + 'b>, PromptError>
    where
        'a: 'b,
    {
        Ok(if conversation.raw {
            Box::new(raw::RawLayout::new(*self, conversation)?)
        } else {
            Box::new(chat::ChatLayout::new(*self, conversation)?)
        })
    }

    /// The length to swap down to.
    fn target(&self, kept: usize) -> usize {
        kept + (self.size - kept) / 2
    }

    /// Whether `bytes` of text are sure to take more than `tokens`. It spares tokenizing a book.
    fn overflows(&self, bytes: usize, tokens: usize) -> bool {
        bytes > tokens * self.prompter.vocabulary().longest_piece()
    }

    /// `None` for a text so long that no window of this size could hold it.
    pub fn count_tokens(&self, text: &str) -> Option<usize> {
        (!self.overflows(text.len(), self.size)).then(|| self.prompter.count_tokens(text))
    }

    fn within(
        &self,
        layout: &dyn Layout,
        cut: Cut,
        limit: usize,
    ) -> Result<Option<Encoded>, PromptError> {
        if self.overflows(layout.bytes(cut), limit) {
            return Ok(None);
        }
        Ok(Some(layout.encode(cut)?).filter(|encoded| encoded.tokens.len() <= limit))
    }

    /// The length under `cut`, if it is at most `limit`.
    fn length(
        &self,
        layout: &dyn Layout,
        cut: Cut,
        limit: usize,
    ) -> Result<Option<usize>, PromptError> {
        Ok(self.within(layout, cut, limit)?.map(|encoded| encoded.tokens.len()))
    }

    fn describe_length(&self, layout: &dyn Layout, cut: Cut) -> Result<String, PromptError> {
        let bytes = layout.bytes(cut);
        Ok(if self.overflows(bytes, self.size) {
            format!("room for {bytes} bytes of text")
        } else {
            format!("{} tokens", layout.encode(cut)?.tokens.len() + 1)
        })
    }

    /// The cut at `message` that keeps as much of `clipped` as fits `limit`.
    fn clip(
        &self,
        layout: &dyn Layout,
        message: usize,
        clipped: &Message,
        limit: usize,
    ) -> Result<Cut, PromptError> {
        let length = clipped.text.len();
        let keeping =
            |bytes| Cut { message, skip: token_boundary(clipped, length - bytes), basis: 0 };
        largest(length, |bytes| Ok(self.within(layout, keeping(bytes), limit)?.is_some()))
            .map(keeping)
    }

    fn basis(&self, conversation: &Conversation) -> u64 {
        let mut digest = xxhash_rust::xxh3::Xxh3Default::new();
        let Conversation { system, raw, keep, messages, .. } = conversation;
        (self.size, system, raw, keep, self.prompter.vocabulary().id()).hash(&mut digest);
        messages
            .iter()
            .enumerate()
            .filter(|(_, m)| m.pinned)
            .for_each(|(depth, _)| depth.hash(&mut digest));
        // 53 bits survive any JSON reader.
        digest.finish() >> 11
    }
}

/// The free tokens that a new reply should start with.
fn room_wanted(reserve: usize, size: usize) -> usize {
    reserve.clamp(1, size / 4)
}

fn is_unstarted(conversation: &Conversation) -> bool {
    conversation.open_reply().is_none_or(|reply| reply.text.is_empty() && reply.tokens().is_empty())
}

/// The newest stored cut that still applies, with its basis taken off.
fn inherited_cut(conversation: &Conversation, layout: &dyn Layout, basis: u64) -> Cut {
    let messages = &conversation.messages;
    let applies = |cut: &Cut| {
        cut.basis == basis
            && cut.message < messages.len()
            && layout
                .clipped(*cut)
                .is_some_and(|depth| messages[depth].text.is_char_boundary(cut.skip))
    };
    let stored =
        messages.iter().rev().filter_map(|message| message.reply.as_ref()?.cut).find(applies);
    Cut { basis: 0, ..stored.unwrap_or_default() }
}

/// The first offset at or after `at` that splits no generated token, or in typed text no word.
fn token_boundary(message: &Message, at: usize) -> usize {
    /// Scripts without spaces are cut anywhere.
    const LONGEST_WORD: usize = 24;
    let records = message.tokens();
    let reaching = &records[records.partition_point(|record| record.range().end < at)..];
    if at == 0 {
        return 0;
    }
    if reaching.first().is_some_and(|record| record.range().start < at) {
        let whole = reaching.iter().find(|record| record.token.whole);
        return whole.map_or(message.text.len(), |record| record.range().end);
    }
    let at = message.text.ceil_char_boundary(at);
    let space = message.text[at..].bytes().take(LONGEST_WORD).position(|b| b.is_ascii_whitespace());
    at + space.unwrap_or(0)
}

/// The largest `n` up to `max` that `fits`, or 0. It doubles before it bisects, so it never tries
/// much more than fits.
fn largest(
    max: usize,
    fits: impl Fn(usize) -> Result<bool, PromptError>,
) -> Result<usize, PromptError> {
    let (mut good, mut bad) = (0, max + 1);
    while good + 1 < bad {
        let probe = (good * 2 + 1).min(good.midpoint(bad));
        if fits(probe)? {
            good = probe;
        } else {
            bad = probe;
        }
    }
    Ok(good)
}
