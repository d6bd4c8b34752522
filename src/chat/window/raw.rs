//! Raw text is cut by token.

use super::passages::Passages;
use super::{Layout, MIN_KEEP, Planner, Window, is_unstarted, largest, new_cut, note_text};
use crate::chat::prompter::Encoded;
use crate::chat::recall::{GAP, Sight};
use crate::chat::{Conversation, Cut, Keep, Message, PromptError, Role};
use crate::sampling::TokenId;

pub struct RawLayout<'a> {
    planner: Planner<'a>,
    conversation: &'a Conversation,
    head: Vec<TokenId>,
    passages: Passages<'a>,
}

impl<'a> RawLayout<'a> {
    pub fn new(planner: Planner<'a>, conversation: &'a Conversation) -> Result<Self, PromptError> {
        let size = planner.size;
        let passages = Passages::new(conversation);
        let mut layout = Self { planner, conversation, head: Vec::new(), passages };
        let prompts = usize::from(conversation.messages[0].role != Role::Assistant);
        let wanted = match conversation.keep {
            _ if conversation.uncut => 0,
            Keep::Auto => layout.first_tokens(prompts, size / 4).len(),
            Keep::FirstPrompt => layout.first_tokens(prompts, size).len(),
            Keep::Tokens(wanted) => wanted,
        };
        if wanted > size / 2 {
            return Err(PromptError::HeadTooLong { head: format!("{wanted} tokens"), size });
        }
        layout.head = layout.first_tokens(conversation.messages.len(), wanted.max(MIN_KEEP));
        Ok(layout)
    }

    /// Up to `count` tokens from the first `messages` messages.
    fn first_tokens(&self, messages: usize, count: usize) -> Vec<TokenId> {
        let prompter = self.planner.prompter;
        let enough = (count + 1) * prompter.vocabulary().longest_piece();
        let mut tokens = Vec::from_iter(prompter.bos());
        for (depth, message) in self.conversation.messages[..messages].iter().enumerate() {
            if tokens.len() >= count {
                break;
            }
            let range = 0..message.text.floor_char_boundary(enough);
            prompter.encode_span(message, range, &|_| true, depth == 0, &mut tokens);
        }
        tokens.truncate(count);
        tokens
    }
}

impl<'a> Layout<'a> for RawLayout<'a> {
    fn kept(&self) -> usize {
        self.head.len()
    }

    fn bytes(&self, cut: Cut) -> usize {
        let messages = &self.conversation.messages[cut.message..];
        messages.iter().map(|message| message.text.len()).sum::<usize>() - cut.skip
    }

    fn encode(&self, cut: Cut) -> Result<Encoded, PromptError> {
        let (prompter, messages) = (self.planner.prompter, &self.conversation.messages);
        let whole = (cut.message, cut.skip) == (0, 0);
        let mut tokens = if whole { Vec::from_iter(prompter.bos()) } else { self.head.clone() };
        // The model must go on from the newest text, so the passages stand in the gap.
        for recollection in self.passages.under(cut, &self.sight(cut)) {
            let text = self.passages.text(&recollection.quotes);
            self.planner.encode_text(&format!("{text}\n{GAP}\n"), false, &mut tokens);
        }
        let is_literal = &|_| !self.conversation.parse_special;
        let typed = (cut.message..messages.len()).rfind(|&it| messages[it].role == Role::User);
        for (depth, message) in messages.iter().enumerate().skip(cut.message) {
            let mut opening = whole && depth == 0;
            if depth == typed.unwrap_or(cut.message)
                && let Some(note) = note_text(self.conversation)
            {
                let opening = std::mem::take(&mut opening);
                self.planner.encode_text(&format!("\n{note}\n"), opening, &mut tokens);
            }
            let from = if depth == cut.message { cut.skip } else { 0 };
            if depth == messages.len() - 1 {
                prompter.encode_rest(message, from, is_literal, opening, &mut tokens);
            } else {
                prompter.encode_span(
                    message,
                    from..message.text.len(),
                    is_literal,
                    opening,
                    &mut tokens,
                );
            }
        }
        // A prompt may spell the BOS that it is given anyway.
        if prompter.bos().is_some_and(|bos| whole && tokens.starts_with(&[bos, bos]))
            && self.conversation.parse_special
        {
            tokens.remove(0);
        }
        let opened_reasoning =
            self.conversation.open_reply().is_some_and(Message::opened_reasoning);
        let reply = self.conversation.open_reply().and_then(|message| message.reply.as_ref());
        let format = reply.map(|reply| reply.format.clone()).unwrap_or_default();
        Ok(Encoded { tokens, opened_reasoning, format })
    }

    fn passages(&self) -> &Passages<'a> {
        &self.passages
    }

    fn passages_mut(&mut self) -> &mut Passages<'a> {
        &mut self.passages
    }

    fn clipped(&self, cut: Cut) -> Option<usize> {
        Some(cut.message)
    }

    fn sight(&self, cut: Cut) -> Sight {
        let mut sight = Sight { live: cut.message, ..Sight::default() };
        if (cut.message, cut.skip) != (0, 0) {
            let prompter = self.planner.prompter;
            let head = &self.head[usize::from(prompter.bos().is_some())..];
            let (head, live) = (0..prompter.vocabulary().spell(head).len(), cut.skip..usize::MAX);
            sight.partial = match cut.message {
                0 => vec![(0, vec![head, live])],
                depth => vec![(0, vec![head]), (depth, vec![live])],
            };
        }
        sight
    }

    fn next_cut(&self, _: Cut, _: usize) -> Result<Cut, PromptError> {
        let (planner, messages) = (self.planner, &self.conversation.messages);
        let limit = planner.target(self.kept());
        let newest = |count: usize| new_cut(self.conversation, messages.len() - count, 0);
        let whole = largest(messages.len(), |count| {
            Ok(planner.within(self, newest(count), limit)?.is_some())
        })?;
        if whole == messages.len() {
            return Ok(Cut::default());
        }
        let message = messages.len() - whole - 1;
        if whole <= 1 && is_unstarted(self.conversation) && messages[message].role == Role::User {
            // What the user has just written is never cut before the model has read it.
            return Ok(newest(whole + 1));
        }
        planner.clip(self, newest(whole + 1), &messages[message], limit)
    }

    fn branch_points(&self, window: &Window) -> Result<Vec<usize>, PromptError> {
        Ok(vec![self.kept(), window.tokens.len() - 1])
    }
}
