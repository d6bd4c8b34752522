//! The n_keep policy: what of a conversation fits the window.
//!
//! A full window keeps its head and the newer half of the rest. `chat` and `raw` say what a head
//! and a cut are in their mode, `fitting` chooses the cut and the recalled passages together, and
//! this file holds what they share.

mod blocks;
mod chat;
mod compose;
mod draft;
mod excerpts;
mod fitting;
mod passages;
mod raw;
#[cfg(test)]
mod tests;

use std::hash::{Hash, Hasher};
use std::ops::Range;

use blocks::Block;
use compose::Composer;
pub use draft::{DraftUsage, DraftWindow, Fit};
use fitting::Fitting;
use passages::Passages;

use super::message::whole_prefix;
use super::prompter::Encoded;
use super::recall::Sight;
use super::{
    Content, Conversation, Cut, Message, PromptError, Prompter, Recalled, ReplyFormat, Role, Token,
    TokenKind, Usage,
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
    /// Empty in raw mode.
    blocks: Vec<Block>,
}

impl Window {
    pub fn is_swapped(&self) -> bool {
        self.outgrown.is_some()
    }

    /// What the template is given before the open reply, from the system prompt on and without
    /// reasoning.
    pub fn messages(&self, conversation: &Conversation) -> Vec<(Role, Content)> {
        let system = conversation.system.iter().map(|text| (Role::System, text.into()));
        system.chain(blocks::contents(&self.blocks, conversation)).collect()
    }
}

/// A conversation laid out in one mode. The default `Cut` drops nothing.
trait Layout<'a> {
    /// The length of the head.
    fn kept(&self) -> usize;
    /// Bytes of message text that `cut` leaves, which bound its tokens from below.
    fn bytes(&self, cut: Cut) -> usize;
    fn encode(&self, cut: Cut) -> Result<Encoded, PromptError>;
    fn composer(&self) -> Option<&Composer<'a>> {
        None
    }
    fn passages(&self) -> &Passages<'a>;
    fn passages_mut(&mut self) -> &mut Passages<'a>;
    /// The message that `cut.skip` applies to.
    fn clipped(&self, cut: Cut) -> Option<usize>;
    fn sight(&self, cut: Cut) -> Sight;
    /// A cut that frees room, or `from` itself if an early swap would gain nothing. A long turn
    /// stays whole only if that leaves the room that is `needed`.
    fn next_cut(&self, from: Cut, needed: usize) -> Result<Cut, PromptError>;
    /// Several, until pinned turns have moved up to the head.
    fn kept_stretches(&self, window: &Window) -> Result<Vec<Range<usize>>, PromptError> {
        Ok(std::iter::once(0..window.usage.kept).collect())
    }
    /// Where later prompts are likely to part from this one.
    fn branch_points(&self, window: &Window) -> Result<Vec<usize>, PromptError>;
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
        let mut layout = self.layout(conversation)?;
        let basis = self.basis(conversation);
        let inherited = inherited_cut(conversation, layout.as_ref(), basis);
        let (cut, encoded) =
            Fitting::new(*self, conversation, layout.as_mut()).fit(inherited, reserve)?;
        let Encoded { tokens, opened_reasoning, format } = encoded;
        if tokens.is_empty() {
            return Err(PromptError::Empty);
        }
        let (sight, passages, composer) = (layout.sight(cut), layout.passages(), layout.composer());
        let recalled = passages.under(cut, &sight).into_iter().flat_map(|it| {
            it.quotes.into_iter().map(move |quote| (it.reply, passages.stored(&quote, it.offset)))
        });
        let summary = composer.and_then(|composer| composer.summary(cut));
        let usage = Usage {
            size: self.size,
            kept: layout.kept().min(tokens.len()),
            used: tokens.len(),
            hidden: (0..cut.message).filter(|it| sight.head.binary_search(it).is_err()).collect(),
            clipped: layout.clipped(cut).filter(|_| cut.skip > 0).map(|depth| (depth, cut.skip)),
            excerpted: composer.map_or(Vec::new(), |composer| composer.excerpted(cut)).into(),
            summary: summary.map(|(depth, text)| (depth, text.len())),
            recalled: recalled.collect(),
        };
        Ok(Window {
            tokens,
            cut: (cut != Cut::default()).then_some(Cut { basis, ..cut }),
            usage,
            opened_reasoning,
            format,
            recalled: passages.own.clone(),
            blocks: composer.map_or(Vec::new(), |composer| composer.blocks(cut)),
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
    /// A cut depends only on the number of tokens to come, so any stand in for them. So does what
    /// it recalls, if they are at most an eighth of the window.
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
    ) -> Result<Box<dyn Layout<'b> + 'b>, PromptError>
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

    /// The tokens of `text` inside a message, if they are at most `limit`. It reads little further.
    fn count_within(&self, mut text: &str, limit: usize) -> Option<usize> {
        /// Few texts have more bytes to a token, so one step mostly decides.
        const BYTES_PER_TOKEN: usize = 6;
        if self.overflows(text.len(), limit) {
            return None;
        }
        let mut count = 0;
        while !text.is_empty() && count <= limit {
            let start;
            (start, text) = text.split_at(text.ceil_char_boundary(limit * BYTES_PER_TOKEN));
            count += self.count(start);
        }
        (count <= limit).then_some(count)
    }

    fn count(&self, text: &str) -> usize {
        let mut tokens = Vec::new();
        self.encode_text(text, false, &mut tokens);
        tokens.len()
    }

    fn encode_text(&self, text: &str, opening: bool, out: &mut Vec<TokenId>) {
        let message = Message::new(None, Role::User, text);
        self.prompter.encode_span(&message, 0..text.len(), &|_| true, opening, out);
    }

    /// The tokens that one question may recall: a quarter of the window, unless the head is longer.
    fn recall_budget(&self, conversation: &Conversation, kept: usize) -> usize {
        if conversation.recalls() { (self.size / 4).min((self.size - kept) / 3) } else { 0 }
    }

    fn within(
        &self,
        layout: &dyn Layout<'_>,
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
        layout: &dyn Layout<'_>,
        cut: Cut,
        limit: usize,
    ) -> Result<Option<usize>, PromptError> {
        Ok(self.within(layout, cut, limit)?.map(|encoded| encoded.tokens.len()))
    }

    fn describe_length(&self, layout: &dyn Layout<'_>, cut: Cut) -> Result<String, PromptError> {
        let bytes = layout.bytes(cut);
        Ok(if self.overflows(bytes, self.size) {
            format!("room for {bytes} bytes of text")
        } else {
            format!("{} tokens", layout.encode(cut)?.tokens.len() + 1)
        })
    }

    /// The cut like `at` that keeps as much of `clipped` as fits `limit`.
    fn clip(
        &self,
        layout: &dyn Layout<'_>,
        at: Cut,
        clipped: &Message,
        limit: usize,
    ) -> Result<Cut, PromptError> {
        let length = clipped.text.len();
        let keeping = |bytes| Cut { skip: token_boundary(clipped, length - bytes), ..at };
        largest(length, |bytes| Ok(self.within(layout, keeping(bytes), limit)?.is_some()))
            .map(keeping)
    }

    fn basis(&self, conversation: &Conversation) -> u64 {
        let mut digest = xxhash_rust::xxh3::Xxh3Default::new();
        let Conversation { system, raw, keep, messages, .. } = conversation;
        let tokenizer = self.prompter.vocabulary().id();
        (self.size, system, raw, keep, tokenizer, conversation.recalls()).hash(&mut digest);
        for (depth, message) in messages.iter().enumerate().filter(|(_, it)| it.is_pinned()) {
            (depth, message.pinned).hash(&mut digest);
        }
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

/// A cut that is made now, and so drops the passages that were recalled until now.
fn new_cut(conversation: &Conversation, message: usize, skip: usize) -> Cut {
    let reply = conversation.messages.len() - 1;
    Cut { message, skip, basis: 0, reply, offset: conversation.messages[reply].text.len() }
}

fn note_text(conversation: &Conversation) -> Option<String> {
    let note = conversation.note.as_deref().map(str::trim).filter(|note| !note.is_empty())?;
    Some(format!("[Author's note: {note}]"))
}

/// The newest stored cut that still applies, with its basis taken off.
fn inherited_cut(conversation: &Conversation, layout: &dyn Layout<'_>, basis: u64) -> Cut {
    let messages = &conversation.messages;
    let is_boundary = |depth: usize, at| messages[depth].text.is_char_boundary(at);
    let applies = |&(holder, cut): &(usize, Cut)| {
        cut.basis == basis
            && (cut.message..=holder).contains(&cut.reply)
            && (conversation.raw || messages[cut.message].role != Role::Tool)
            && cut.offset <= messages[cut.reply].text.len()
            && (cut.skip == 0 || layout.clipped(cut).is_some_and(|it| is_boundary(it, cut.skip)))
    };
    let cuts =
        messages.iter().enumerate().filter_map(|(at, it)| Some((at, it.reply.as_ref()?.cut?)));
    let stored = cuts.rev().find(applies).map(|(_, cut)| cut).filter(|_| !conversation.uncut);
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
