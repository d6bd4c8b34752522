//! What a chat's window says under a given cut: the head, the summary, the live messages, the
//! recalled passages and the author's note.

use std::cell::OnceCell;
use std::ops::Range;

use super::blocks::{Block, prompt_parts};
use super::excerpts::{Excerpted, NOTICE_TOKENS};
use super::passages::Passages;
use super::{MIN_KEEP, Planner, largest, note_text};
use crate::chat::prompter::Encoded;
use crate::chat::recall::Sight;
use crate::chat::{
    Conversation, Cut, Keep, Message, PromptError, Role, SpanKind, Summary, common_prefix,
};

const SUMMARY_HEADING: &str = "Summary of this conversation so far:\n";

pub struct Composer<'a> {
    planner: Planner<'a>,
    conversation: &'a Conversation,
    /// The depths of each question and what answers it. The last turn holds the open reply.
    turns: Vec<Range<usize>>,
    /// The depths of the messages that survive every swap, in order.
    head: Vec<usize>,
    kept: usize,
    /// The depths of the summaries that no edited one replaces.
    summaries: Vec<usize>,
    /// For each turn.
    excerpted: Vec<OnceCell<Vec<Excerpted>>>,
    pub passages: Passages<'a>,
}

impl<'a> Composer<'a> {
    pub fn new(planner: Planner<'a>, conversation: &'a Conversation) -> Result<Self, PromptError> {
        let messages = &conversation.messages;
        let mut end = 0;
        let turns = messages.chunk_by(|_, next| next.role != Role::User).map(|turn| {
            end += turn.len();
            end - turn.len()..end
        });
        let turns: Vec<_> = turns.collect();
        let mut summaries = Vec::new();
        for (depth, message) in messages.iter().enumerate().filter(|_| conversation.recalls()) {
            if let Some(Summary { edited, .. }) = message.summary {
                summaries.retain(|_| !edited);
                summaries.push(depth);
            }
        }
        let mut composer = Self {
            planner,
            conversation,
            excerpted: turns.iter().map(|_| OnceCell::new()).collect(),
            turns,
            head: Vec::new(),
            kept: 0,
            summaries,
            passages: Passages::new(conversation),
        };
        if !conversation.uncut {
            (composer.head, composer.kept) = composer.choose_head()?;
        }
        Ok(composer)
    }

    pub fn turns(&self) -> &[Range<usize>] {
        &self.turns
    }

    pub fn head(&self) -> &[usize] {
        &self.head
    }

    pub fn is_in_head(&self, depth: usize) -> bool {
        self.head.binary_search(&depth).is_ok()
    }

    pub fn kept(&self) -> usize {
        self.kept
    }

    /// The depth of the open reply.
    pub fn reply(&self) -> usize {
        self.conversation.messages.len() - 1
    }

    fn turn_of(&self, depth: usize) -> usize {
        self.turns.partition_point(|turn| turn.end <= depth)
    }

    /// The head's depths, and its length.
    fn choose_head(&self) -> Result<(Vec<usize>, usize), PromptError> {
        let (messages, size) = (&self.conversation.messages, self.planner.size);
        let leading = match self.conversation.keep {
            Keep::Auto => 0,
            Keep::FirstPrompt => 1,
            Keep::Tokens(wanted) => self.turns_covering(wanted.min(size))?,
        };
        let keeps_turn = |depth: usize| {
            let message = &messages[depth];
            message.pinned
                || (depth == 0 && message.role == Role::System)
                // A call is never parted from its result or its question.
                || (message.pinned_alone && is_of_a_call(message))
        };
        let mut head = Vec::new();
        for (index, turn) in self.turns.iter().enumerate() {
            let stays = index < leading || turn.clone().any(keeps_turn);
            head.extend(turn.clone().filter(|&depth| stays || messages[depth].pinned_alone));
        }
        head.pop_if(|depth| *depth == self.reply());

        if let Some(premise) = self.premise()
            && let Err(place) = head.binary_search(&premise)
        {
            let mut longer = head.clone();
            longer.insert(place, premise);
            if let Some(kept) = self.head_length(&longer)?.filter(|&kept| kept <= size / 2) {
                return Ok((longer, kept.max(MIN_KEEP)));
            }
        }
        // One server's tools can fill half of a common window.
        let most = if self.conversation.tools.is_empty() { size / 2 } else { size * 2 / 3 };
        match self.head_length(&head)? {
            Some(kept) if kept <= most => Ok((head, kept.max(MIN_KEEP))),
            kept => {
                let head =
                    kept.map_or("more than the window".into(), |kept| format!("{kept} tokens"));
                Err(match self.conversation.tools.is_empty() {
                    true => PromptError::HeadTooLong { head, size },
                    false => PromptError::ToolsTooLong { head, size },
                })
            }
        }
    }

    /// The opening message, which sets up a story or a task, if it is plain text of a fair length.
    fn premise(&self) -> Option<usize> {
        let Conversation { messages, keep, .. } = self.conversation;
        let depth = messages.iter().position(|message| message.role == Role::User)?;
        let stays = self.conversation.recalls()
            && *keep == Keep::Auto
            && depth < self.turns.last()?.start
            && messages[depth].spans.is_empty()
            && self.planner.count_within(&messages[depth].text, self.planner.size / 4).is_some();
        stays.then_some(depth)
    }

    /// The fewest leading turns that make a head of `wanted` tokens.
    fn turns_covering(&self, wanted: usize) -> Result<usize, PromptError> {
        let falls_short = |count: usize| {
            let end = count.checked_sub(1).map_or(0, |last| self.turns[last].end.min(self.reply()));
            Ok(self.head_length(&Vec::from_iter(0..end))?.is_some_and(|length| length < wanted))
        };
        if falls_short(0)? { Ok(largest(self.turns.len(), falls_short)? + 1) } else { Ok(0) }
    }

    /// The tokens that these messages put before any next question, unless they are far too many.
    pub fn head_length(&self, depths: &[usize]) -> Result<Option<usize>, PromptError> {
        let system = self.conversation.system.as_ref().map_or(0, String::len);
        let bytes: usize = depths.iter().map(|&depth| self.answer_bytes(depth)).sum();
        if self.planner.overflows(system + bytes, self.planner.size) {
            return Ok(None);
        }
        let follows_gap = depths.last().is_some_and(|last| last + 1 < self.reply());
        let followed_by = |question| {
            let mut blocks = self.whole_blocks(depths.iter().copied());
            blocks.push(Block::question(question, follows_gap));
            self.encode(&blocks, true).map(|encoded| encoded.tokens)
        };
        Ok(Some(common_prefix(&followed_by("a")?, &followed_by("1")?)))
    }

    pub fn encode(
        &self,
        blocks: &[Block],
        generation_prompt: bool,
    ) -> Result<Encoded, PromptError> {
        let parts = prompt_parts(blocks, self.conversation);
        self.planner.prompter.encode_chat(self.conversation, &parts, generation_prompt)
    }

    /// Reasoning does not count, since the template may leave it out.
    fn answer_bytes(&self, depth: usize) -> usize {
        self.conversation.messages[depth].split_reasoning().answer.len()
    }

    /// The bytes of the messages that `cut` leaves before the open reply, or enough to overflow.
    pub fn bytes(&self, cut: Cut) -> usize {
        let (mut sum, clipped) = (0, self.clipped(cut));
        for depth in self.visible(cut).rev() {
            sum += match self.excerpt_of(depth) {
                Some(excerpted) => excerpted.content.len(),
                None if Some(depth) == clipped => {
                    let rest = self.conversation.messages[depth].text.len() - cut.skip;
                    self.answer_bytes(depth).min(rest)
                }
                None => self.answer_bytes(depth),
            };
            if self.planner.overflows(sum, self.planner.size) {
                break;
            }
        }
        sum
    }

    /// The depths that `cut` leaves before the open reply.
    fn visible(&self, cut: Cut) -> impl DoubleEndedIterator<Item = usize> {
        let kept = &self.head[..self.head.partition_point(|&depth| depth < cut.message)];
        kept.iter().copied().chain(cut.message..self.reply())
    }

    /// The reply that `cut.skip` applies to: the last that its turn had when the cut was made.
    pub fn clipped(&self, cut: Cut) -> Option<usize> {
        let end = self.turns[self.turn_of(cut.message)].end.min(cut.reply + 1);
        (cut.message..end).rfind(|&depth| self.conversation.messages[depth].role == Role::Assistant)
    }

    fn whole_blocks(&self, depths: impl Iterator<Item = usize>) -> Vec<Block> {
        let (mut blocks, mut next) = (Vec::new(), 0);
        for depth in depths {
            let block = Block::message(self.conversation, depth, depth > next);
            if block.follows_gap && block.role != Role::User {
                blocks.push(Block::lost_question());
            }
            blocks.push(block);
            next = depth + 1;
        }
        blocks
    }

    /// All that comes before the open reply under `cut`.
    pub fn blocks(&self, cut: Cut) -> Vec<Block> {
        let mut blocks = self.whole_blocks(self.visible(cut).chain([self.reply()]));
        let clipped = self.clipped(cut);
        for block in &mut blocks {
            let Some(depth) = block.depth else { continue };
            block.skip = if Some(depth) == clipped { cut.skip } else { 0 };
            block.instead = self.excerpt_of(depth).map(|excerpted| excerpted.content.clone());
        }
        let place = |blocks: &[Block], depth| {
            blocks.iter().position(|block| block.depth == Some(depth)).unwrap_or(0)
        };

        if let Some((_, text)) = self.summary(cut) {
            let live = place(&blocks, cut.message);
            if let Some(first) = blocks[..=live].iter_mut().rfind(|it| it.role == Role::User) {
                first.before.push(format!("{SUMMARY_HEADING}{text}"));
            }
        }
        for recollection in self.passages.under(cut, &self.sight(cut)) {
            let reply = place(&blocks, recollection.reply);
            if let Some(asking) = blocks[..reply].iter_mut().rfind(|it| it.role != Role::Assistant)
            {
                // What a draft recalls comes before it, so that typing only adds to the prompt. At
                // a swap the question is in the cache already, and stays there if they follow it.
                let leads = recollection.offset == 0 && asking.role != Role::Tool;
                let side = if leads { &mut asking.before } else { &mut asking.after };
                side.push(self.passages.text(&recollection.quotes));
            }
        }
        let mut questions = blocks.iter_mut().rev().filter(|block| block.role == Role::User);
        if let Some(question) = questions.nth(self.conversation.is_aside.into()) {
            question.before.extend(note_text(self.conversation));
        }
        blocks.pop();
        blocks
    }

    pub fn sight(&self, cut: Cut) -> Sight {
        let turns = self.turn_of(cut.message)..self.turns.len();
        let excerpted = turns.flat_map(|turn| self.excerpts(turn));
        let excerpted = excerpted.filter(|excerpted| excerpted.depth >= cut.message);
        let mut partial: Vec<_> = excerpted.map(|it| (it.depth, it.seen.clone())).collect();
        let clipped = self.clipped(cut).filter(|_| cut.skip > 0);
        partial
            .extend(clipped.map(|depth| (depth, std::iter::once(cut.skip..usize::MAX).collect())));
        Sight { live: cut.message, head: self.head.clone(), partial }
    }

    /// The depths of the messages that `cut` leaves as excerpts.
    pub fn excerpted(&self, cut: Cut) -> Vec<usize> {
        (cut.message..self.reply()).filter(|&depth| self.excerpt_of(depth).is_some()).collect()
    }

    /// The summary that stands for what `cut` drops, and as much of it as an eighth holds. One
    /// that was written since waits for the swap that needs it, so as not to change the prefix.
    pub fn summary(&self, cut: Cut) -> Option<(usize, &str)> {
        let summary = |depth: usize| self.conversation.messages[depth].summary.as_ref();
        let first = *self.summaries.first()?;
        let clipped = self.clipped(cut).filter(|_| cut.skip > 0);
        let lost = clipped.or_else(|| (0..cut.message).rfind(|&depth| !self.is_in_head(depth)))?;
        let ready = &self.summaries[..self.summaries.partition_point(|&depth| depth < cut.reply)];
        let depth =
            ready.iter().find(|&&depth| depth >= lost).or(ready.last()).map_or(first, |it| *it);

        let text = summary(depth)?.text.trim();
        let room = (self.planner.size / 8).saturating_sub(self.planner.count(SUMMARY_HEADING));
        let start = |bytes| &text[..text.floor_char_boundary(bytes)];
        let fits = |bytes| self.planner.count_within(start(bytes), room).is_some();
        let bytes = match fits(text.len()) {
            true => text.len(),
            false => largest(text.len(), |bytes| Ok(fits(bytes))).ok()?,
        };
        (bytes > 0).then(|| (depth, start(bytes)))
    }

    fn excerpt_of(&self, depth: usize) -> Option<&Excerpted> {
        if self.conversation.messages[depth].role == Role::Assistant || self.is_in_head(depth) {
            return None;
        }
        self.excerpts(self.turn_of(depth)).iter().find(|excerpted| excerpted.depth == depth)
    }

    fn excerpts(&self, turn: usize) -> &[Excerpted] {
        self.excerpted[turn].get_or_init(|| self.choose_excerpts(self.turns[turn].clone()))
    }

    /// Shortens the messages of a turn until it leaves its last reply room to start. That
    /// does not depend on the turns after it, so a message looks the same in every window.
    fn choose_excerpts(&self, mut turn: Range<usize>) -> Vec<Excerpted> {
        let (messages, size) = (&self.conversation.messages, self.planner.size);
        turn.end -= usize::from(messages[turn.end - 1].role == Role::Assistant);
        let has_summary = self.summaries.first().is_some_and(|&depth| depth < turn.start);
        let note = note_text(self.conversation).map_or(0, |note| self.planner.count(&note));
        let mut limit =
            size.saturating_sub(size / 32 + note + if has_summary { size / 8 } else { 0 });

        let inputs = &messages[turn.clone()];
        let bytes: usize = inputs.iter().map(|message| message.text.len()).sum();
        let is_short =
            self.kept + bytes + size / 8 < limit && inputs.iter().all(|it| it.spans.is_empty());
        if is_short || !self.conversation.recalls() {
            return Vec::new();
        }
        let may_shorten = |&d: &usize| messages[d].role != Role::Assistant && !self.is_in_head(d);
        let mut whole: Vec<_> = turn.clone().filter(may_shorten).collect();
        // The longest go first, but the model is waiting for the newest, if that can stay at all.
        let is_awaited = |depth: usize| {
            depth + 1 == turn.end
                && self.planner.count_within(&messages[depth].text, size / 2).is_some()
        };
        whole.sort_by_cached_key(|&depth| (!is_awaited(depth), messages[depth].text.len()));
        let mut shortened: Vec<Excerpted> = Vec::new();
        while let Some(&longest) = whole.last() {
            let fits = self.planner.count_within(&messages[longest].text, limit).is_some() && {
                let head = self.head.iter().copied().take_while(|&depth| depth < turn.start);
                let mut blocks = self.whole_blocks(head.chain(turn.clone()));
                for block in &mut blocks {
                    let own = shortened.iter().find(|it| Some(it.depth) == block.depth);
                    block.instead = own.map(|it| it.content.clone()).or(block.instead.take());
                }
                // An error comes up again when the window is rendered.
                self.encode(&blocks, true).ok().is_none_or(|it| it.tokens.len() <= limit)
            };
            if fits {
                break;
            }
            whole.pop();
            // Many short results fill a window too.
            let is_old_result = messages[longest].role == Role::Tool && longest + 1 < turn.end;
            let room = if is_old_result { NOTICE_TOKENS.min(size / 8) } else { size / 8 };
            shortened.extend(Excerpted::new(self.planner, longest, &messages[longest], room));
            // The excerpts need their quarter.
            limit = limit.min(size - size / 4 - size / 8);
        }
        shortened
    }
}

fn is_of_a_call(message: &Message) -> bool {
    message.role == Role::Tool
        || message.spans.iter().any(|span| matches!(span.kind, SpanKind::ToolCall(_)))
}
