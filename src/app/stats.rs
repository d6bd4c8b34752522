//! Live figures for the status line and the sampling panel.

use std::collections::VecDeque;
use std::time::Duration;

use crate::chat::Usage;
use crate::engine::{DraftRefusal, Prepared, TurnEvent};
use crate::sampling::{Candidate, TokenId};

/// The live rate goes back to the last token that is at least this old. Draft tokens come in
/// bursts, and the wait before a burst is part of their time.
const RATE_SPAN: Duration = Duration::from_secs(1);
const SHORTEST_SPAN: Duration = Duration::from_millis(50);
const HISTORY_STEP: Duration = Duration::from_millis(250);
const HISTORY_LENGTH: usize = 32;

/// Progress through the tokens of a prompt or a swap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Evaluation {
    pub done: usize,
    pub total: usize,
    pub swap: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Stats {
    /// Over the last second while a reply streams, and over the whole reply once it has ended.
    pub tokens_per_second: Option<f64>,
    /// Earlier live rates, oldest first.
    pub history: VecDeque<f64>,
    pub first_token: Option<Duration>,
    /// Between replies it includes the draft. Its depths can lag behind a change of branch.
    pub usage: Option<Usage>,
    pub draft_tokens: usize,
    /// Why the draft would be refused if it were sent.
    pub draft_problem: Option<String>,
    /// The problem is that the draft does not fit, so `usage` shows a full window.
    pub draft_overflows: bool,
    pub evaluation: Option<Evaluation>,
    /// Steps done, and in all, while an image is being encoded.
    pub encoding: Option<(usize, usize)>,
    /// Only while they are watched.
    pub candidates: Vec<Candidate>,
    /// The one of them that was taken; `None` until it is.
    pub drawn: Option<TokenId>,
    /// The reply is repeating itself.
    pub looping: bool,
    recent: VecDeque<Duration>,
    last_sample: Duration,
}

impl Stats {
    pub(super) fn record(&mut self, event: &TurnEvent) {
        match event {
            TurnEvent::Queued => {}
            TurnEvent::Accepted { usage, .. } => {
                let history = std::mem::take(&mut self.history);
                *self = Self { usage: Some(usage.clone()), history, ..Self::default() };
            }
            &TurnEvent::Evaluating { done, total, swap } => {
                self.evaluation = Some(Evaluation { done, total, swap });
            }
            &TurnEvent::Token { token, used, at, .. } => {
                self.evaluation = None;
                self.first_token.get_or_insert(at);
                if let Some(usage) = &mut self.usage {
                    usage.used = used;
                }
                self.time_token(at);
                self.drawn.get_or_insert(token.odds.id);
            }
            TurnEvent::Candidates(candidates) => {
                self.candidates.clone_from(candidates);
                self.drawn = None;
            }
            TurnEvent::Swapped { usage, .. } => self.usage = Some(usage.clone()),
            TurnEvent::Done { stats, .. } => {
                self.tokens_per_second = stats.tokens_per_second;
                self.end_turn();
            }
            TurnEvent::Failed(_) => self.end_turn(),
            TurnEvent::Tuned { .. }
            | TurnEvent::TopOdds(_)
            | TurnEvent::Pieces(_)
            | TurnEvent::LateReasoning(_)
            | TurnEvent::ToolCall(_) => {}
        }
    }

    pub(super) fn record_prepared(&mut self, result: Result<Prepared, DraftRefusal>, size: usize) {
        match result {
            Ok(Prepared { usage, draft_tokens }) => {
                (self.draft_problem, self.draft_overflows) = (None, false);
                (self.usage, self.draft_tokens) = (Some(usage), draft_tokens);
            }
            Err(DraftRefusal { reason, overflows, draft_tokens }) => {
                (self.draft_problem, self.draft_overflows) = (Some(reason), overflows);
                self.draft_tokens = draft_tokens.unwrap_or(0);
                if overflows {
                    self.usage =
                        Some(Usage { size, used: size, ..self.usage.take().unwrap_or_default() });
                }
            }
        }
    }

    pub(super) fn end_turn(&mut self) {
        self.evaluation = None;
        self.looping = false;
    }

    /// Keeps a pause out of the rate.
    pub(super) fn restart_rate(&mut self) {
        self.recent.clear();
    }

    fn time_token(&mut self, at: Duration) {
        self.recent.push_back(at);
        while self.recent.len() > 2 && at.saturating_sub(self.recent[1]) >= RATE_SPAN {
            self.recent.pop_front();
        }
        let span = at.saturating_sub(self.recent[0]);
        if span < SHORTEST_SPAN {
            return;
        }
        let rate = (self.recent.len() - 1) as f64 / span.as_secs_f64();
        self.tokens_per_second = Some(rate);
        if at >= self.last_sample + HISTORY_STEP {
            self.last_sample = at;
            if self.history.len() == HISTORY_LENGTH {
                self.history.pop_front();
            }
            self.history.push_back(rate);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rate_follows_recent_tokens_and_leaves_out_pauses() {
        let mut stats = Stats::default();
        let mut clock = Duration::ZERO;
        let mut write = |stats: &mut Stats, tokens, gap_ms| {
            for _ in 0..tokens {
                clock += Duration::from_millis(gap_ms);
                stats.time_token(clock);
            }
            stats.tokens_per_second.unwrap().round()
        };
        assert_eq!(write(&mut stats, 1000, 20), 50.0);
        assert_eq!(write(&mut stats, 11, 100), 10.0);
        stats.restart_rate();
        assert_eq!(write(&mut stats, 1, 60_000), 10.0);
        assert_eq!(write(&mut stats, 1, 50), 20.0);
        assert_eq!(stats.history.len(), HISTORY_LENGTH);
        write(&mut stats, 1, 2000);
        assert_eq!(write(&mut stats, 9, 1), 5.0);
    }
}
