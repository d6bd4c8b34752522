//! Drafts tokens with a small model that has the same vocabulary.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, ensure};

use super::costs::towards;
use super::drafter::{Drafter, Offer};
use crate::chat::TokenKind;
use crate::engine::cache::{Goal, Sequence};
use crate::engine::llama::context::{Abort, Context, SequenceId};
use crate::engine::llama::model::{MemoryKind, Model};
use crate::engine::llama::setup::{self, Capacity, ContextSetup, MOST_DRAFT_TOKENS};
use crate::engine::options::{EngineOptions, SwapMode};
use crate::sampling::{self, Odds, TokenId};

/// It reads only the window's first tokens and its last, so that a long prompt costs it little.
const HEAD: usize = 32;
const SHORTEST_TAIL: usize = 192;
const LONGEST_TAIL: usize = 896;
/// The most that it reads between two tokens of the reply.
const CATCH_UP: usize = 64;

/// The odds that a token is drawn, at first, for each fifth of the draft model's own probability.
const FIRST_ODDS: [f32; 5] = [0.3, 0.5, 0.65, 0.8, 0.95];
const LEARNING_RATE: f32 = 0.05;
/// While it does not pay, it drafts once in this many tokens to see whether that has changed.
const PROBE_EVERY: usize = 48;

pub struct DraftWeights {
    model: Model,
    setup: ContextSetup,
    /// The tokens that mean the same to both models.
    shared_tokens: usize,
    /// What one of its tokens should cost, in tokens of the main model.
    assumed_cost: f32,
}

impl DraftWeights {
    pub fn load(path: &Path, target: &Model, options: &EngineOptions) -> Result<Self> {
        let options = EngineOptions {
            ctx_size: Some(HEAD + LONGEST_TAIL + MOST_DRAFT_TOKENS),
            batch_size: Some(CATCH_UP),
            ubatch_size: None,
            projector: None,
            rope: Default::default(),
            swap: SwapMode::Reevaluate,
            ..options.clone()
        };
        let (model, placement) = setup::load(path, &options, |_| true)?;
        let rewinds = |model: &Model| model.memory_kind() != MemoryKind::Recurrent;
        ensure!(
            rewinds(&model) && rewinds(target),
            "a recurrent or hybrid model cannot take a wrong draft token back; leave out --model-draft"
        );
        // The sizes of one family's vocabularies differ by their padding.
        let pairs = model.vocabulary.tokens().zip(target.vocabulary.tokens());
        let is_same = pairs
            .filter(|(a, b)| a.2 == TokenKind::Text && b.2 == TokenKind::Text)
            .all(|(a, b)| a.1 == b.1);
        ensure!(
            is_same,
            "the draft model {} has another vocabulary than {}; give --model-draft a small model of the same family",
            model.name,
            target.name
        );
        Ok(Self {
            setup: ContextSetup::new(&model, &placement, &options)?,
            shared_tokens: model.vocabulary.size().min(target.vocabulary.size()),
            assumed_cost: 0.05 + 1.3 * model.llama.size() as f32 / target.llama.size() as f32,
            model,
        })
    }
}

/// One for all replies, of which only one drafts at a time.
pub struct DraftModel<'a> {
    weights: &'a DraftWeights,
    cache: RefCell<(Context<'a>, Sequence)>,
    measured_cost: Cell<f32>,
}

impl<'a> DraftModel<'a> {
    pub fn new(weights: &'a DraftWeights) -> Result<Self> {
        let DraftWeights { model, setup, .. } = weights;
        let capacity = Capacity { cells: setup.window, sequences: 1 };
        let context = Context::new(model, setup, capacity, Arc::default())?;
        let cache = RefCell::new((context, Sequence::new(SequenceId(0), model.memory_kind())));
        Ok(Self { weights, cache, measured_cost: Cell::new(weights.assumed_cost) })
    }

    pub fn set_threads(&self, threads: usize) {
        self.cache.borrow_mut().0.set_threads(threads);
    }

    fn cost(&self, offer: Offer) -> f32 {
        if offer.is_timed { self.measured_cost.get() } else { self.weights.assumed_cost }
    }

    /// Takes one step towards `tokens`, and gives the likeliest next token if that reached them.
    fn predict(&self, tokens: &[TokenId], offer: Offer) -> Option<Odds> {
        let (context, sequence) = &mut *self.cache.borrow_mut();
        let (goal, started) = (Goal { tokens, logits: true, ..Goal::default() }, Instant::now());
        sequence.rewind_for(context, goal);
        if let Some(step) = sequence.plan(goal, CATCH_UP) {
            let span = [sequence.begin_step(context, &step)];
            let end = context.decode(&span, Abort::Never).ok().map(|_| step.tokens.len());
            sequence.end_step(context, &span[0], end);
            if let Some(cost) = offer.costs.relative(started.elapsed()).filter(|_| end == Some(1)) {
                let before = self.measured_cost.get();
                self.measured_cost.set(towards(before, cost.min(2.0 * before), LEARNING_RATE));
            }
        }
        let logits = sequence.logits_after(tokens.len())?;
        Some(sampling::inspect(&logits[..self.weights.shared_tokens], 0).1[0])
    }
}

pub struct ModelDrafter<'a> {
    model: Rc<DraftModel<'a>>,
    /// Where in the window its tail starts.
    tail_start: Option<usize>,
    odds: [f32; FIRST_ODDS.len()],
    /// Of any draft token.
    mean_odds: f32,
    /// The last draft's tokens that are yet to be checked, each with its index into `odds`.
    unchecked: VecDeque<(TokenId, usize)>,
    tokens_since_draft: usize,
}

impl<'a> ModelDrafter<'a> {
    pub fn new(model: Rc<DraftModel<'a>>) -> Self {
        let (odds, unchecked) = (FIRST_ODDS, VecDeque::new());
        Self { model, tail_start: None, odds, mean_odds: 0.7, unchecked, tokens_since_draft: 0 }
    }

    /// What the draft model reads of `window`.
    fn excerpt(&mut self, window: &[TokenId]) -> Vec<TokenId> {
        let head = HEAD.min(window.len());
        let latest = window.len().saturating_sub(SHORTEST_TAIL).max(head);
        // It moves only when it must, since the whole tail is then read again.
        let is_fit = |&start: &usize| start <= latest && window.len() - start <= LONGEST_TAIL;
        let start = self.tail_start.filter(is_fit).unwrap_or(latest).max(head);
        self.tail_start = Some(start);
        let known =
            |&id: &TokenId| if (id as usize) < self.model.weights.shared_tokens { id } else { 0 };
        window[..head].iter().chain(&window[start..]).map(known).collect()
    }
}

impl Drafter for ModelDrafter<'_> {
    fn observe(&mut self, window: &[TokenId]) {
        self.tokens_since_draft += 1;
        if let Some((predicted, class)) = self.unchecked.pop_front() {
            let was_drawn = window.last() == Some(&predicted);
            self.odds[class] = towards(self.odds[class], was_drawn.into(), LEARNING_RATE);
            self.mean_odds = towards(self.mean_odds, was_drawn.into(), LEARNING_RATE / 2.0);
            if !was_drawn {
                self.unchecked.clear();
            }
        }
    }

    fn draft(&mut self, window: &[TokenId], offer: Offer, speed: f32) -> Vec<(TokenId, f32)> {
        let cost = self.model.cost(offer) / offer.costs.of(offer.batch);
        let (_, expected) = offer.best(std::iter::repeat(self.mean_odds), cost);
        if expected <= speed && self.tokens_since_draft < PROBE_EVERY {
            return Vec::new();
        }
        self.unchecked.clear();
        let (mut tokens, mut draft, mut all_right) = (self.excerpt(window), Vec::new(), 1.0);
        while draft.len() < offer.most
            && let Some(Odds { id, p }) = self.model.predict(&tokens, offer)
        {
            let class = ((p * FIRST_ODDS.len() as f32) as usize).min(FIRST_ODDS.len() - 1);
            tokens.push(id);
            draft.push((id, self.odds[class]));
            self.unchecked.push_back((id, class));
            self.tokens_since_draft = 0;
            all_right *= self.odds[class];
            // Draft another only if its odds are worth the time that it adds.
            let next_cost = cost + offer.cost(draft.len() + 1) - offer.cost(draft.len());
            if all_right * self.mean_odds < expected * next_cost {
                break;
            }
        }
        draft
    }
}
