//! The window that a draft would be sent in, kept up to date at one rendering for each keystroke.

use std::sync::Arc;

use super::blocks::{Block, prompt_parts};
use super::{Planner, Window, room_wanted};
use crate::chat::recall::is_spaced;
use crate::chat::{Content, Conversation, Message, PromptError, Role, Usage, common_prefix};
use crate::sampling::TokenId;

/// Scripts without spaces have no last word to wait for.
const LONGEST_WORD: usize = 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fit {
    /// Keep the last cut for as long as the draft fits under it.
    Quick,
    /// Choose the cut that sending the draft would.
    Exact,
}

/// The result of laying a draft out.
pub struct DraftUsage {
    pub usage: Usage,
    pub draft_tokens: usize,
}

/// What stays the same while a draft is typed under one cut.
struct Frame {
    window: Window,
    /// The tokens before the draft and what it recalls, those before the draft, and those after it.
    history: usize,
    start: usize,
    tail: usize,
    /// The window's length and its branch points, when those were first asked for.
    branch_points: Option<(usize, Vec<usize>)>,
    is_provisional: bool,
}

pub struct DraftWindow<'a> {
    planner: Planner<'a>,
    /// It ends with the draft and an empty reply.
    conversation: Conversation,
    reserve: usize,
    frame: Option<Frame>,
    /// Since the draft was last laid out in full, it has done more than go on with a word.
    has_new_words: bool,
}

impl<'a> DraftWindow<'a> {
    /// For an empty draft after `conversation`.
    pub fn new(planner: Planner<'a>, mut conversation: Conversation, reserve: usize) -> Self {
        conversation.push(Role::User, "");
        conversation.begin_reply(planner.prompter.vocabulary().id());
        Self { planner, conversation, reserve, frame: None, has_new_words: false }
    }

    pub fn conversation(&self) -> &Conversation {
        &self.conversation
    }

    fn draft(&self) -> &Message {
        &self.conversation.messages[self.conversation.messages.len() - 2]
    }

    /// It takes effect at the next `lay_out`.
    pub fn set_draft(&mut self, draft: Content) {
        let added = draft.text().strip_prefix(self.text());
        self.has_new_words |= !added.is_some_and(|added| added.chars().all(is_spaced));
        let depth = self.conversation.messages.len() - 2;
        let message = Arc::make_mut(&mut self.conversation.messages[depth]);
        (message.text, message.spans) = draft.into_text_and_spans();
    }

    pub fn text(&self) -> &str {
        &self.draft().text
    }

    pub fn is_blank(&self) -> bool {
        self.draft().text.trim().is_empty()
    }

    pub fn has_history(&self) -> bool {
        self.conversation.messages.len() > 2
    }

    /// Whether sending the draft might cut the window elsewhere, or recall other passages.
    pub fn is_provisional(&self) -> bool {
        self.frame.as_ref().is_some_and(|frame| frame.is_provisional)
    }

    /// `None` until a draft has been laid out, and after one was refused.
    pub fn window(&self) -> Option<&Window> {
        self.frame.as_ref().map(|frame| &frame.window)
    }

    pub fn tokens(&self) -> &[TokenId] {
        self.window().map_or(&[], |window| &window.tokens)
    }

    /// The tokens before the draft and what it recalls.
    pub fn history_tokens(&self) -> &[TokenId] {
        &self.tokens()[..self.frame.as_ref().map_or(0, |frame| frame.history)]
    }

    /// The tokens that more typing will not change: all before the draft's last word.
    pub fn settled_tokens(&self) -> &[TokenId] {
        let Some(Frame { window, start, tail, .. }) = &self.frame else { return &[] };
        let text = &self.draft().text;
        let before = text.trim_end().trim_end_matches(char::is_alphanumeric).trim_end();
        let mut unsettled = (text.len() - before.len()).min(LONGEST_WORD);
        let mut end = window.tokens.len().saturating_sub(*tail).max(*start);
        while unsettled > 0 && end > *start {
            end -= 1;
            let piece = self.planner.prompter.vocabulary().piece(window.tokens[end]);
            unsettled = unsettled.saturating_sub(piece.len());
        }
        &window.tokens[..end]
    }

    /// See [`Planner::branch_points`].
    pub fn branch_points(&mut self) -> Result<Vec<usize>, PromptError> {
        let Some(Frame { window, start, branch_points, .. }) = &mut self.frame else {
            return Ok(Vec::new());
        };
        let length = window.tokens.len();
        let (measured_at, points) = match branch_points {
            Some(known) => known,
            None => branch_points
                .insert((length, self.planner.branch_points(&self.conversation, window)?)),
        };
        // Those after the draft move with its end.
        let moved = |&point: &usize| match point > *start {
            true => (point + length).saturating_sub(*measured_at),
            false => point,
        };
        Ok(points.iter().map(moved).collect())
    }

    pub fn lay_out(&mut self, fit: Fit) -> Result<DraftUsage, PromptError> {
        let kept = match self.frame.take().filter(|_| fit == Fit::Quick) {
            Some(frame) => self.refill(frame)?,
            None => None,
        };
        let frame = match kept {
            Some(frame) => frame,
            None => {
                self.has_new_words = false;
                self.measure()?
            }
        };
        let Frame { window, start, tail, .. } = self.frame.insert(frame);
        let draft_tokens = window.tokens.len().saturating_sub(*start + *tail);
        Ok(DraftUsage { usage: window.usage.clone(), draft_tokens })
    }

    /// The tokens of `window` with another draft. That takes no look at the dropped messages.
    fn encode(
        &self,
        conversation: &Conversation,
        window: &Window,
        blocks: &[Block],
    ) -> Result<Vec<TokenId>, PromptError> {
        let encoded = if conversation.raw {
            let mut layout = self.planner.layout(conversation)?;
            layout.passages_mut().own.clone_from(&window.recalled);
            layout.encode(window.cut.unwrap_or_default())?
        } else {
            let parts = prompt_parts(blocks, conversation);
            self.planner.prompter.encode_chat(conversation, &parts, true)?
        };
        Ok(encoded.tokens)
    }

    fn measure(&self) -> Result<Frame, PromptError> {
        let window = self.planner.plan(&self.conversation, self.reserve)?;
        let shortened = window.blocks.last().and_then(|block| block.instead.clone());
        let shown = shortened.unwrap_or_else(|| self.draft().content());
        // How much of the window stays as it is if the draft goes on, or else is another.
        let unchanged = |is_whole: bool, with_passages: bool| {
            let (mut other, mut blocks) = (self.conversation.clone(), window.blocks.clone());
            let (kept, rest) = shown.text().split_at(if is_whole { shown.len() } else { 0 });
            // Unlike the end of the draft, and unlike what it really goes on with.
            let ending = if rest.starts_with('\u{1}') { "\u{2}" } else { "\u{1}" };
            let spans = if is_whole { shown.spans() } else { &[] };
            let content = Content::with_spans(format!("{kept}{ending}"), spans.to_vec());
            let depth = other.messages.len() - 2;
            other.messages[depth] = Message::new(None, Role::User, content).into();
            if let Some(block) = blocks.last_mut() {
                block.instead = None;
                block.before.retain(|_| with_passages);
            }
            self.encode(&other, &window, &blocks).map(|it| common_prefix(&window.tokens, &it))
        };
        let start = unchanged(false, true)?;
        let history = if window.recalled.is_empty() { start } else { unchanged(false, false)? };
        let tail = window.tokens.len() - unchanged(true, true)?.max(start);
        Ok(Frame { window, history, start, tail, branch_points: None, is_provisional: false })
    }

    /// The frame with the present draft in it, unless that needs another cut or a new search.
    fn refill(&self, mut frame: Frame) -> Result<Option<Frame>, PromptError> {
        let (planner, window) = (self.planner, &mut frame.window);
        let Usage { hidden, clipped, excerpted, .. } = &window.usage;
        let recalls = self.conversation.recalls()
            && !self.conversation.raw
            && (!hidden.is_empty() || clipped.is_some() || !excerpted.is_empty());
        if (recalls && self.has_new_words)
            || window.blocks.last().is_some_and(|block| block.instead.is_some())
            || planner.overflows(self.draft().text.len(), planner.size)
        {
            return Ok(None);
        }
        let tokens = self.encode(&self.conversation, window, &window.blocks)?;
        if tokens.is_empty() || tokens.len() >= planner.size {
            return Ok(None);
        }
        // A first message may be part of the head, whose length is then no longer known.
        let may_be_kept = window.usage.kept > frame.history || !self.has_history();
        frame.is_provisional = window.is_swapped()
            || recalls
            || may_be_kept
            || tokens.len() > planner.size - room_wanted(self.reserve, planner.size);
        frame.start = frame.start.min(common_prefix(&window.tokens, &tokens));
        frame.history = frame.history.min(frame.start);
        window.usage.used = tokens.len();
        window.usage.kept = window.usage.kept.min(tokens.len());
        window.tokens = tokens;
        Ok(Some(frame))
    }
}
