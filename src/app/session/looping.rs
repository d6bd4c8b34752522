//! Watches a reply for a loop.

use crate::sampling::{LOOP_SPAN, TokenId, is_looping};

#[derive(Default)]
pub(super) struct LoopWatch {
    last_tokens: Vec<TokenId>,
    looping: bool,
    /// Tokens to let pass before the next pause.
    grace: usize,
    resumes: u32,
}

impl LoopWatch {
    pub fn push(&mut self, token: TokenId) {
        if self.last_tokens.len() == 2 * LOOP_SPAN {
            self.last_tokens.drain(..LOOP_SPAN);
        }
        self.last_tokens.push(token);
        self.looping = is_looping(&self.last_tokens);
        self.grace = self.grace.saturating_sub(1);
    }

    pub fn is_looping(&self) -> bool {
        self.looping
    }

    pub fn wants_pause(&self) -> bool {
        self.looping && self.grace == 0
    }

    /// The user may want the repetition, so each resume in a loop buys twice the tokens.
    pub fn on_resume(&mut self) {
        if self.looping {
            self.grace = LOOP_SPAN << self.resumes.min(16);
            self.resumes += 1;
        }
    }
}
