//! The window that a draft would be sent in, kept up to date at one rendering for each keystroke.

use std::sync::Arc;

use super::{Planner, Selection, Window, room_wanted};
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
    selection: Selection,
    /// The tokens before the draft, and after it.
    history: usize,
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
}

impl<'a> DraftWindow<'a> {
    /// For an empty draft after `conversation`.
    pub fn new(planner: Planner<'a>, mut conversation: Conversation, reserve: usize) -> Self {
        conversation.push(Role::User, "");
        conversation.begin_reply(planner.prompter.vocabulary().id());
        Self { planner, conversation, reserve, frame: None }
    }

    pub fn conversation(&self) -> &Conversation {
        &self.conversation
    }

    fn draft(&self) -> &Message {
        &self.conversation.messages[self.conversation.messages.len() - 2]
    }

    /// It takes effect at the next `lay_out`.
    pub fn set_draft(&mut self, draft: Content) {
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

    /// Whether sending the draft might cut the window elsewhere.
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

    /// The tokens before the draft.
    pub fn history_tokens(&self) -> &[TokenId] {
        &self.tokens()[..self.frame.as_ref().map_or(0, |frame| frame.history)]
    }

    /// The tokens that more typing will not change: all before the draft's last word.
    pub fn settled_tokens(&self) -> &[TokenId] {
        let Some(Frame { window, history, tail, .. }) = &self.frame else { return &[] };
        let text = &self.draft().text;
        let before = text.trim_end().trim_end_matches(char::is_alphanumeric).trim_end();
        let mut unsettled = (text.len() - before.len()).min(LONGEST_WORD);
        let mut end = window.tokens.len().saturating_sub(*tail).max(*history);
        while unsettled > 0 && end > *history {
            end -= 1;
            let piece = self.planner.prompter.vocabulary().piece(window.tokens[end]);
            unsettled = unsettled.saturating_sub(piece.len());
        }
        &window.tokens[..end]
    }

    /// See [`Planner::branch_points`].
    pub fn branch_points(&mut self) -> Result<Vec<usize>, PromptError> {
        let Some(Frame { window, history, branch_points, .. }) = &mut self.frame else {
            return Ok(Vec::new());
        };
        let length = window.tokens.len();
        let (measured_at, points) = match branch_points {
            Some(known) => known,
            None => branch_points
                .insert((length, self.planner.branch_points(&self.conversation, window)?)),
        };
        // Those after the draft move with its end.
        let moved = |&point: &usize| match point > *history {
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
            None => self.measure()?,
        };
        let Frame { window, history, tail, .. } = self.frame.insert(frame);
        let draft_tokens = window.tokens.len().saturating_sub(*history + *tail);
        Ok(DraftUsage { usage: window.usage.clone(), draft_tokens })
    }

    fn measure(&self) -> Result<Frame, PromptError> {
        let (planner, conversation) = (self.planner, &self.conversation);
        let window = planner.plan(conversation, self.reserve)?;
        let selection = planner.layout(conversation)?.selection(window.cut.unwrap_or_default());
        // How much of the window stays as it is if the draft keeps only its first `bytes`.
        let unchanged = |bytes: usize| {
            let mut other = conversation.clone();
            let depth = other.messages.len() - 2;
            let text = &mut Arc::make_mut(&mut other.messages[depth]).text;
            // Unlike the end of the draft, and unlike what it really goes on with.
            let ending = if text[bytes..].starts_with('\u{1}') { "\u{2}" } else { "\u{1}" };
            text.replace_range(bytes.., ending);
            let encoded = selection.encode(planner, &other);
            encoded.map(|encoded| common_prefix(&window.tokens, &encoded.tokens))
        };
        let history = unchanged(0)?;
        let tail = window.tokens.len() - unchanged(self.draft().text.len())?.max(history);
        Ok(Frame { window, selection, history, tail, branch_points: None, is_provisional: false })
    }

    /// The frame with the present draft in it, unless that needs another cut.
    fn refill(&self, mut frame: Frame) -> Result<Option<Frame>, PromptError> {
        let (planner, window) = (self.planner, &mut frame.window);
        if planner.overflows(self.draft().text.len(), planner.size) {
            return Ok(None);
        }
        let tokens = frame.selection.encode(planner, &self.conversation)?.tokens;
        if tokens.is_empty() || tokens.len() >= planner.size {
            return Ok(None);
        }
        // A first message may be part of the head, whose length is then no longer known.
        let may_be_kept = window.usage.kept > frame.history || !self.has_history();
        frame.is_provisional = window.is_swapped()
            || may_be_kept
            || tokens.len() > planner.size - room_wanted(self.reserve, planner.size);
        frame.history = frame.history.min(common_prefix(&window.tokens, &tokens));
        window.usage.used = tokens.len();
        window.usage.kept = window.usage.kept.min(tokens.len());
        window.tokens = tokens;
        Ok(Some(frame))
    }
}
