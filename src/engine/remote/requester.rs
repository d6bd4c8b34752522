//! Starts one turn's requests, each with as much of the conversation as the server has room for.

use anyhow::{Result, ensure};

use super::client::GiveWay;
use super::connection::{CompletionRequest, Connection, is_overflow};
use super::dialect::Dialect;
use super::estimator::{Plan, TokenEstimator};
use super::schema::Schema;
use super::stream::Stream;
use crate::engine::protocol::Turn;

/// How much the estimate grows when the server finds a prompt too long, or the window full.
const AFTER_OVERFLOW: f64 = 1.2;
const TOWARDS_FULL: f64 = 1.03;
/// Lower than any usual text needs.
const OPTIMISTIC_SCALE: f64 = 0.6;

/// The request that is being answered.
pub struct ActiveRequest {
    pub stream: Stream,
    estimated_prompt: usize,
    max_tokens: Option<usize>,
    follows_swap: bool,
}

impl ActiveRequest {
    pub fn prompt_tokens(&self) -> usize {
        self.stream.counts().prompt.unwrap_or(self.estimated_prompt)
    }

    /// The window's length now.
    pub fn used(&self) -> usize {
        self.prompt_tokens() + self.stream.tokens()
    }

    pub fn reached_max_tokens(&self) -> bool {
        self.max_tokens.is_some_and(|most| self.stream.tokens() >= most)
    }

    pub fn follows_swap(&self) -> bool {
        self.follows_swap
    }
}

pub struct Requester<'a> {
    connection: &'a Connection,
    /// The turn's own copy, so that a guess that ends in a failure misleads no other turn.
    estimator: TokenEstimator,
    is_first: bool,
    /// The next request must swap, whatever the estimate says.
    is_full: bool,
    /// Tokens of the requests that have ended.
    written: usize,
}

impl<'a> Requester<'a> {
    pub fn new(connection: &'a Connection) -> Self {
        let estimator = connection.estimator();
        Self { connection, estimator, is_first: true, is_full: false, written: 0 }
    }

    /// How many tokens the request in progress, or the next one, may write.
    pub fn left(&self, turn: &Turn) -> usize {
        turn.limit.unwrap_or(usize::MAX).saturating_sub(self.written)
    }

    pub fn set_full(&mut self, is_full: bool) {
        self.is_full = is_full;
    }

    /// Asks for the rest of the reply.
    pub fn start(
        &mut self,
        turn: &Turn,
        schema: Option<&Schema>,
        give_way: &mut GiveWay,
    ) -> Result<(ActiveRequest, Plan)> {
        let mut plan = self.checked_plan(turn, give_way)?;
        loop {
            let estimated_prompt = plan.window.tokens.len();
            let max_tokens = self.max_tokens(turn, estimated_prompt);
            // The same seed would repeat the same draws after every restart.
            let seed = turn.seed.wrapping_add(self.written as u64);
            let request = CompletionRequest { turn, schema, plan: &plan, seed, max_tokens };
            match self.connection.complete(&request, give_way) {
                Ok(stream) => {
                    (self.is_first, self.is_full) = (false, false);
                    self.connection.adopt(&self.estimator);
                    let follows_swap = plan.window.is_swapped();
                    let active =
                        ActiveRequest { stream, estimated_prompt, max_tokens, follows_swap };
                    return Ok((active, plan));
                }
                Err(error) => {
                    ensure!(is_overflow(&error) && self.estimator.raise(AFTER_OVERFLOW), error);
                    plan = self.plan(turn)?;
                }
            }
        }
    }

    /// Hangs up, and learns from the server's count of the prompt.
    pub fn end(&mut self, request: ActiveRequest) {
        if let Some(counted) = request.stream.counts().prompt {
            self.estimator.learn(request.estimated_prompt, counted);
            self.connection.adopt(&self.estimator);
        }
        self.written += request.stream.tokens();
    }

    fn plan(&mut self, turn: &Turn) -> Result<Plan> {
        let (conversation, reserve) =
            (&turn.prompt.conversation, self.connection.reserve(&turn.prompt));
        let mut plan = self.estimator.plan(conversation, reserve)?;
        while self.is_full && !plan.window.is_swapped() && self.estimator.raise(TOWARDS_FULL) {
            plan = self.estimator.plan(conversation, reserve)?;
        }
        Ok(plan)
    }

    /// Where the server can tell better, no guess refuses a message.
    fn checked_plan(&mut self, turn: &Turn, give_way: &mut GiveWay) -> Result<Plan> {
        let plan = self.plan(turn);
        let is_roomy = |Plan { window, .. }: &Plan| {
            let usage = &window.usage;
            !window.is_swapped() && usage.used <= usage.size / 2 && usage.excerpted.is_empty()
        };
        let profile = self.connection.profile();
        match profile.dialect {
            _ if !self.is_first || plan.as_ref().is_ok_and(is_roomy) => return plan,
            Dialect::Llama => {
                let sample = self.estimator.sample(&turn.prompt.conversation);
                // Without the count the estimate stands, and the request meets any real fault.
                if let Ok(counted @ 1..) = self.connection.count_tokens(&sample, give_way) {
                    self.estimator.learn_from(&sample, counted);
                } else if plan.is_err() && profile.guards_window() {
                    self.estimator.set_scale(OPTIMISTIC_SCALE);
                }
            }
            _ if plan.is_err() && profile.guards_window() => {
                self.estimator.set_scale(OPTIMISTIC_SCALE)
            }
            _ => return plan,
        }
        self.plan(turn)
    }

    /// vLLM refuses a limit that its window has no room for, so a distant one is kept here.
    fn max_tokens(&self, turn: &Turn, estimated_prompt: usize) -> Option<usize> {
        let (profile, left) = (self.connection.profile(), self.left(turn));
        let room = profile.window - estimated_prompt;
        (!profile.guards_window() || left < room / 2).then_some(left.min(room))
    }
}
