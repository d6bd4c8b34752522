//! A chat is cut by turn and then rendered, so that the template stays well formed.

use std::ops::Range;

use super::blocks::Block;
use super::compose::Composer;
use super::passages::Passages;
use super::{Layout, MIN_KEEP, Planner, Window, is_unstarted, largest, new_cut};
use crate::chat::prompter::Encoded;
use crate::chat::recall::{PLENTY, Sight};
use crate::chat::{Conversation, Cut, PromptError, common_prefix};

/// Unlike any real one, so a prompt with it parts from the window where a question starts.
const ANOTHER_QUESTION: &str = "\u{1}";

pub struct ChatLayout<'a> {
    planner: Planner<'a>,
    conversation: &'a Conversation,
    composer: Composer<'a>,
}

impl<'a> ChatLayout<'a> {
    pub fn new(planner: Planner<'a>, conversation: &'a Conversation) -> Result<Self, PromptError> {
        Ok(Self { planner, conversation, composer: Composer::new(planner, conversation)? })
    }

    /// How much of `window` a prompt of these blocks starts with.
    fn shared(
        &self,
        window: &Window,
        blocks: &[Block],
        generation_prompt: bool,
    ) -> Result<usize, PromptError> {
        Ok(common_prefix(&window.tokens, &self.composer.encode(blocks, generation_prompt)?.tokens))
    }

    /// How many tokens of `window` come before its block at `index`.
    fn start_of(&self, window: &Window, index: usize) -> Result<usize, PromptError> {
        let mut before = window.blocks[..index].to_vec();
        before
            .extend((index < window.blocks.len()).then(|| Block::question(ANOTHER_QUESTION, true)));
        self.shared(window, &before, true)
    }

    fn reply_skip(&self, cut: Cut) -> usize {
        if self.clipped(cut) == Some(self.composer.reply()) { cut.skip } else { 0 }
    }

    fn at_turn(&self, index: usize) -> Cut {
        new_cut(self.conversation, self.composer.turns()[index].start, 0)
    }

    /// Cuts into the last reply of a turn. The window without any of the reply may be `most` long:
    /// with its question, or failing that without. `limit` is told the cut that gives that.
    fn clip_turn(
        &self,
        index: usize,
        most: [usize; 2],
        limit: impl Fn(Cut) -> Result<usize, PromptError>,
    ) -> Result<Option<Cut>, PromptError> {
        let reply = self.composer.turns()[index].end - 1;
        let message = &self.conversation.messages[reply];
        for (start, most) in [self.composer.turns()[index].start, reply].into_iter().zip(most) {
            let bare = new_cut(self.conversation, start, message.text.len());
            if self.clipped(bare) == Some(reply) && self.planner.within(self, bare, most)?.is_some()
            {
                return self.planner.clip(self, bare, message, limit(bare)?).map(Some);
            }
        }
        Ok(None)
    }
}

impl<'a> Layout<'a> for ChatLayout<'a> {
    fn kept(&self) -> usize {
        self.composer.kept()
    }

    fn bytes(&self, cut: Cut) -> usize {
        let reply = &self.conversation.messages[self.composer.reply()];
        self.composer.bytes(cut) + reply.text.len() - self.reply_skip(cut)
    }

    fn encode(&self, cut: Cut) -> Result<Encoded, PromptError> {
        let mut encoded = self.composer.encode(&self.composer.blocks(cut), true)?;
        let reply = &self.conversation.messages[self.composer.reply()];
        self.planner.prompter.encode_reply(reply, self.reply_skip(cut), &mut encoded.tokens);
        Ok(encoded)
    }

    fn composer(&self) -> Option<&Composer<'a>> {
        Some(&self.composer)
    }

    fn passages(&self) -> &Passages<'a> {
        &self.composer.passages
    }

    fn passages_mut(&mut self) -> &mut Passages<'a> {
        &mut self.composer.passages
    }

    fn clipped(&self, cut: Cut) -> Option<usize> {
        self.composer.clipped(cut)
    }

    fn sight(&self, cut: Cut) -> Sight {
        self.composer.sight(cut)
    }

    fn next_cut(&self, from: Cut, needed: usize) -> Result<Cut, PromptError> {
        let (planner, size) = (self.planner, self.planner.size);
        let (turns, kept) = (self.composer.turns(), self.kept());
        let current = turns.len() - 1;
        let unstarted = is_unstarted(self.conversation);
        let eighth = size / 8;

        // A reply that has outgrown the newer half loses its start, or the swap would free little.
        let most = if unstarted { size - eighth } else { planner.target(kept) };
        let Some(alone) = planner.length(self, self.at_turn(current), most)? else {
            if unstarted {
                return Ok(self.at_turn(current));
            }
            // The question counts as head here, so that each swap halves what is left beside it.
            // Without the question any room will do, rather than break the reply off.
            let most = [size - 2 * eighth, size - 1];
            // The reply's markers do not count, or one written after a forecast would move the cut.
            let clipped = self.clip_turn(current, most, |bare| {
                // Its passages do not count either: they take their room from the newer half.
                let blocks = self.composer.blocks(Cut { offset: usize::MAX, ..bare });
                Ok(planner.target(self.composer.encode(&blocks, true)?.tokens.len()))
            })?;
            return Ok(clipped.unwrap_or(self.at_turn(current)));
        };

        // A question shrinks the older turns' share in steps, not token by token, so that a swap
        // made while it is typed still stands when it is sent.
        let own = alone.saturating_sub(kept);
        let limit = match unstarted {
            true => {
                let recalled = planner.recall_budget(self.conversation, kept).min(PLENTY);
                planner.target(kept) - recalled / 2 + own % eighth
            }
            false => planner.target(kept),
        };
        if planner.within(self, from, limit)?.is_some() {
            return Ok(from);
        }
        let fits =
            |older| Ok(planner.within(self, self.at_turn(current - older), limit)?.is_some());
        let older = largest(current, fits)?;
        // The longest prompt that leaves a reply room to start.
        let roomy = size - needed.max(eighth / 4);

        if older > 0 || current == 0 || self.composer.is_in_head(turns[current - 1].end - 1) {
            // Dropping one long turn can empty most of the window, which is not worth doing early.
            let cut = self.at_turn(current - older);
            let can_wait = unstarted
                && planner.within(self, cut, kept.midpoint(limit))?.is_some()
                && planner.within(self, from, roomy)?.is_some();
            return Ok(if can_wait { from } else { cut });
        }

        // Rather than leave the model with nothing of the exchange before, keep its end.
        let clipped = match limit >= alone + eighth {
            true => self.clip_turn(current - 1, [alone.midpoint(limit); 2], |_| Ok(limit))?,
            false => None,
        };
        // A question too long for that, such as a file, is what a follow-up is about. It stays for
        // as long as the reply has room to start.
        let whole = self.at_turn(current - 1);
        let stays_whole = unstarted
            && clipped.is_none_or(|cut| cut.message > whole.message)
            && (from.message, from.skip) <= (whole.message, 0)
            && planner.within(self, whole, roomy)?.is_some();
        Ok(if stays_whole { whole } else { clipped.unwrap_or(self.at_turn(current)) })
    }

    fn kept_stretches(&self, window: &Window) -> Result<Vec<Range<usize>>, PromptError> {
        let stays = |block: &Block| block.depth.is_some_and(|it| self.composer.is_in_head(it));
        let start_of = |index| self.start_of(window, index);
        let mut at = window.blocks.iter().take_while(|block| stays(block)).count();
        let mut stretches = Vec::new();
        stretches.push(0..start_of(at)?.max(MIN_KEEP.min(window.tokens.len())));
        for run in window.blocks[at..].chunk_by(|a, b| stays(a) == stays(b)) {
            if stays(&run[0]) {
                stretches.push(start_of(at)?..start_of(at + run.len())?);
            }
            at += run.len();
        }
        Ok(stretches)
    }

    fn branch_points(&self, window: &Window) -> Result<Vec<usize>, PromptError> {
        let shared = |generation_prompt| self.shared(window, &window.blocks, generation_prompt);
        // One token short, since regenerating needs the logits of the prompt's last token.
        let before_reply = shared(false)?.min(shared(true)?.saturating_sub(1));
        let is_prefix = self.composer.head().iter().copied().eq(0..self.composer.head().len());
        let head = if window.cut.is_some() || is_prefix {
            self.kept()
        } else {
            // A pinned turn has yet to move up to the head.
            self.composer.head_length(&[])?.unwrap_or(0)
        };
        let question = self.start_of(window, window.blocks.len().saturating_sub(1))?;
        Ok(vec![head, question, before_reply])
    }
}
