//! A chat is cut by turn and then rendered, so that the template stays well formed.

use std::ops::Range;

use super::{Layout, MIN_KEEP, Planner, Selection, Window, is_unstarted, largest};
use crate::chat::prompter::{Encoded, PromptPart};
use crate::chat::{Conversation, Cut, Keep, PromptError, Role, common_prefix};

/// Stands in for a question that did not fit beside its reply.
const LOST_QUESTION: &str = "…";
/// Unlike any real one, so a prompt with it parts from the window where a question starts.
const ANOTHER_QUESTION: PromptPart = PromptPart::Question("\u{1}");

pub struct ChatLayout<'a> {
    planner: Planner<'a>,
    conversation: &'a Conversation,
    /// The depths of each question and what answers it. The last turn holds the open reply.
    turns: Vec<Range<usize>>,
    /// For each message before the open reply, whether it survives every swap.
    in_head: Vec<bool>,
    kept: usize,
}

impl<'a> ChatLayout<'a> {
    pub fn new(planner: Planner<'a>, conversation: &'a Conversation) -> Result<Self, PromptError> {
        let messages = &conversation.messages;
        let mut end = 0;
        let turns = messages.chunk_by(|_, next| next.role != Role::User).map(|turn| {
            end += turn.len();
            end - turn.len()..end
        });
        let turns: Vec<_> = turns.collect();
        let mut layout = Self { planner, conversation, turns, in_head: Vec::new(), kept: 0 };

        let leading = match conversation.keep {
            Keep::Auto => 0,
            Keep::FirstPrompt => 1,
            Keep::Tokens(wanted) => layout.turns_covering(wanted.min(planner.size))?,
        };
        layout.in_head = vec![false; messages.len()];
        for (index, turn) in layout.turns.iter().enumerate() {
            let is_system = |depth: usize| depth == 0 && messages[0].role == Role::System;
            let stays = index < leading || turn.clone().any(|d| messages[d].pinned || is_system(d));
            layout.in_head[turn.clone()].fill(stays);
        }
        layout.in_head.pop();

        let head: Vec<_> = (0..layout.reply()).filter(|&depth| layout.in_head[depth]).collect();
        match layout.head_length(&head)? {
            Some(kept) if kept <= planner.size / 2 => layout.kept = kept.max(MIN_KEEP),
            kept => {
                let head =
                    kept.map_or("more than the window".into(), |kept| format!("{kept} tokens"));
                return Err(PromptError::HeadTooLong { head, size: planner.size });
            }
        }
        Ok(layout)
    }

    /// The depth of the open reply.
    fn reply(&self) -> usize {
        self.conversation.messages.len() - 1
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
    fn head_length(&self, depths: &[usize]) -> Result<Option<usize>, PromptError> {
        let mut parts: Vec<_> =
            depths.iter().map(|&depth| PromptPart::Message { depth, skip: 0 }).collect();
        let system = self.conversation.system.as_ref().map_or(0, String::len);
        if self.planner.overflows(system + self.bytes_of(&parts), self.planner.size) {
            return Ok(None);
        }
        let mut followed_by = |question| {
            parts.push(PromptPart::Question(question));
            let encoded = self.planner.prompter.encode_chat(self.conversation, &parts, true);
            parts.pop();
            encoded.map(|encoded| encoded.tokens)
        };
        Ok(Some(common_prefix(&followed_by("a")?, &followed_by("1")?)))
    }

    /// What the template is given under `cut`: all but the open reply.
    fn parts(&self, cut: Cut) -> Vec<PromptPart<'static>> {
        let clipped = self.clipped(cut);
        let part = |depth| PromptPart::Message {
            depth,
            skip: if Some(depth) == clipped { cut.skip } else { 0 },
        };
        let mut parts: Vec<_> =
            (0..cut.message).filter(|&depth| self.in_head[depth]).map(part).collect();
        if clipped == Some(cut.message) && cut.message > 0 && !self.in_head[cut.message - 1] {
            parts.push(PromptPart::Question(LOST_QUESTION));
        }
        parts.extend((cut.message..self.reply()).map(part));
        parts
    }

    /// How much of `window` a prompt of these parts starts with.
    fn shared(
        &self,
        window: &Window,
        parts: &[PromptPart],
        generation_prompt: bool,
    ) -> Result<usize, PromptError> {
        let other =
            self.planner.prompter.encode_chat(self.conversation, parts, generation_prompt)?;
        Ok(common_prefix(&window.tokens, &other.tokens))
    }

    fn reply_skip(&self, cut: Cut) -> usize {
        if self.clipped(cut) == Some(self.reply()) { cut.skip } else { 0 }
    }

    /// Reasoning does not count, since the template may leave it out.
    fn bytes_of(&self, parts: &[PromptPart]) -> usize {
        let bytes = |part: &PromptPart| match *part {
            PromptPart::Message { depth, skip } => {
                let message = &self.conversation.messages[depth];
                message.split_reasoning().answer.len().min(message.text.len() - skip)
            }
            PromptPart::Question(text) => text.len(),
            PromptPart::Written { ref content, .. } => content.len(),
            PromptPart::System(ref text) => text.len(),
        };
        parts.iter().map(bytes).sum()
    }

    fn at_turn(&self, index: usize) -> Cut {
        Cut { message: self.turns[index].start, ..Cut::default() }
    }

    /// Cuts into the last reply of a turn. The window without any of the reply may be `most` long:
    /// with its question, or failing that without. `limit` is told the cut that gives that.
    fn clip_turn(
        &self,
        index: usize,
        most: [usize; 2],
        limit: impl Fn(Cut) -> Result<usize, PromptError>,
    ) -> Result<Option<Cut>, PromptError> {
        let reply = self.turns[index].end - 1;
        let message = &self.conversation.messages[reply];
        for (start, most) in [self.turns[index].start, reply].into_iter().zip(most) {
            let bare = Cut { message: start, skip: message.text.len(), basis: 0 };
            if self.clipped(bare) == Some(reply) && self.planner.within(self, bare, most)?.is_some()
            {
                return self.planner.clip(self, start, message, limit(bare)?).map(Some);
            }
        }
        Ok(None)
    }
}

impl Layout for ChatLayout<'_> {
    fn kept(&self) -> usize {
        self.kept
    }

    fn bytes(&self, cut: Cut) -> usize {
        let reply = self.conversation.messages[self.reply()].text.len() - self.reply_skip(cut);
        self.bytes_of(&self.parts(cut)) + reply
    }

    fn encode(&self, cut: Cut) -> Result<Encoded, PromptError> {
        let prompter = self.planner.prompter;
        let mut encoded = prompter.encode_chat(self.conversation, &self.parts(cut), true)?;
        let reply = &self.conversation.messages[self.reply()];
        prompter.encode_reply(reply, self.reply_skip(cut), &mut encoded.tokens);
        Ok(encoded)
    }

    fn selection(&self, cut: Cut) -> Selection {
        Selection::Chat(self.parts(cut))
    }

    fn clipped(&self, cut: Cut) -> Option<usize> {
        let messages = &self.conversation.messages;
        (cut.message..messages.len()).find(|&depth| messages[depth].role == Role::Assistant)
    }

    fn hidden(&self, cut: Cut) -> Vec<usize> {
        (0..cut.message).filter(|&depth| !self.in_head[depth]).collect()
    }

    fn next_cut(&self, from: Cut) -> Result<Cut, PromptError> {
        let (planner, size) = (self.planner, self.planner.size);
        let current = self.turns.len() - 1;
        let unstarted = is_unstarted(self.conversation);
        let eighth = size / 8;

        // A reply that has outgrown the newer half loses its start, or the swap would free little.
        let most = if unstarted { size - eighth } else { planner.target(self.kept) };
        let Some(alone) = planner.length(self, self.at_turn(current), most)? else {
            if unstarted {
                return Ok(self.at_turn(current));
            }
            // The question counts as head here, so that each swap halves what is left beside it.
            // Without the question any room will do, rather than break the reply off.
            let most = [size - 2 * eighth, size - 1];
            // The reply's markers do not count, or one written after a forecast would move the cut.
            let clipped = self.clip_turn(current, most, |bare| {
                let prompt =
                    planner.prompter.encode_chat(self.conversation, &self.parts(bare), true)?;
                Ok(planner.target(prompt.tokens.len()))
            })?;
            return Ok(clipped.unwrap_or(self.at_turn(current)));
        };

        // A question shrinks the older turns' share in steps, not token by token, so that a swap
        // made while it is typed still stands when it is sent.
        let own = alone.saturating_sub(self.kept);
        let limit = planner.target(self.kept) + if unstarted { own % eighth } else { 0 };
        if planner.within(self, from, limit)?.is_some() {
            return Ok(from);
        }
        let fits =
            |older| Ok(planner.within(self, self.at_turn(current - older), limit)?.is_some());
        let older = largest(current, fits)?;
        // The longest prompt that leaves a reply room to start.
        let roomy = size - eighth / 4;

        if older > 0 || current == 0 || self.in_head[self.turns[current - 1].start] {
            // Dropping one long turn can empty most of the window, which is not worth doing early.
            let cut = self.at_turn(current - older);
            let can_wait = unstarted
                && planner.within(self, cut, self.kept.midpoint(limit))?.is_some()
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
        let parts = self.parts(window.cut.unwrap_or_default());
        let stays = |part: &PromptPart| matches!(*part, PromptPart::Message { depth, .. } if self.in_head[depth]);
        let start_of = |index: usize| {
            let another = (index < parts.len()).then_some(ANOTHER_QUESTION);
            let before: Vec<_> = parts[..index].iter().cloned().chain(another).collect();
            self.shared(window, &before, true)
        };
        let mut at = parts.iter().take_while(|part| stays(part)).count();
        let mut stretches = Vec::new();
        stretches.push(0..start_of(at)?.max(MIN_KEEP.min(window.tokens.len())));
        for run in parts[at..].chunk_by(|a, b| stays(a) == stays(b)) {
            if stays(&run[0]) {
                stretches.push(start_of(at)?..start_of(at + run.len())?);
            }
            at += run.len();
        }
        Ok(stretches)
    }

    fn branch_points(&self, window: &Window) -> Result<Vec<usize>, PromptError> {
        let shared =
            |parts: &[PromptPart], generation_prompt| self.shared(window, parts, generation_prompt);
        let mut parts = self.parts(window.cut.unwrap_or_default());
        // One token short, since regenerating needs the logits of the prompt's last token.
        let before_reply = shared(&parts, false)?.min(shared(&parts, true)?.saturating_sub(1));
        parts.pop();
        parts.push(ANOTHER_QUESTION);
        let head = if window.cut.is_some() || self.in_head.iter().is_sorted_by(|a, b| a >= b) {
            self.kept
        } else {
            // A pinned turn has yet to move up to the head.
            self.head_length(&[])?.unwrap_or(0)
        };
        Ok(vec![head, shared(&parts, true)?, before_reply])
    }
}
