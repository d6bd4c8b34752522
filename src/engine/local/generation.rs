//! One turn as the scheduler steps it: its window, the sequence that holds it, and its swaps.

use std::rc::Rc;

use anyhow::{Context as _, Result};

use super::claim::{Claim, Priority};
use super::evaluation::{Evaluation, Work};
use super::runtime::{Observation, Runtime};
use super::speculation::{DraftModel, Offer, Speculator};
use super::standby::{NextWindow, Standby};
use super::writer::{Drawn, Writer};
use crate::chat::{StopReason, Window, common_prefix};
use crate::engine::cache::{Goal, KvCache, Step};
use crate::engine::llama::context::SequenceId;
use crate::engine::llama::model::MemoryKind;
use crate::engine::llama::setup::MOST_DRAFT_TOKENS;
use crate::engine::options::SwapMode;
use crate::engine::protocol::{Steer, Turn, TurnEvent, TurnId, TurnStats};
use crate::sampling::TokenId;

/// A turn is admitted only with room for this many new tokens, or it would soon wait again.
const HEADROOM: usize = 128;
/// Each accepted draft token adds a share of the standby to the next batch, which must stay short.
const DRAFT_TOKENS_BESIDE_STANDBY: usize = 3;
/// A prompt waits for another to evaluate the start that they share, if that is at least this long.
const WORTH_FOLLOWING: usize = 64;

pub enum Status {
    Going,
    /// It cannot go on until another job gives up its sequence.
    NoRoom,
    Ended(StopReason),
}

pub struct Generation<'a> {
    runtime: Runtime<'a>,
    writer: Writer<'a>,
    claim: Claim,
    window: Window,
    /// `None` once the window is evaluated, and the reply streams.
    evaluation: Option<Evaluation>,
    next_window: NextWindow,
    speculator: Option<Speculator<'a>>,
    draft_tokens: Vec<TokenId>,
    awaits_encoding: bool,
    stats: TurnStats,
}

impl<'a> Generation<'a> {
    pub fn start(
        runtime: Runtime<'a>,
        turn: Turn,
        draft_model: Option<Rc<DraftModel<'a>>>,
    ) -> Result<Self> {
        let claim = Claim::new(&turn);
        let (writer, window) = Writer::start(runtime, turn)?;
        let checkpoints = runtime.checkpoints(writer.conversation(), &window)?;
        let rewinds = runtime.model.memory_kind() != MemoryKind::Recurrent;
        let speculates = runtime.setup.speculate && rewinds && !claim.is_job();
        Ok(Self {
            runtime,
            writer,
            claim,
            evaluation: Some(Evaluation::of_prompt(checkpoints, window.is_swapped())),
            window,
            next_window: NextWindow::NotDue,
            speculator: speculates.then(|| Speculator::new(draft_model)),
            draft_tokens: Vec::new(),
            awaits_encoding: false,
            stats: TurnStats::default(),
        })
    }

    pub fn id(&self) -> TurnId {
        self.writer.id()
    }

    /// Its window so far.
    pub fn tokens(&self) -> &[TokenId] {
        &self.window.tokens
    }

    pub fn awaits_encoding(&self) -> bool {
        self.awaits_encoding
    }

    /// Whether it is paused, with nothing left to evaluate.
    pub fn is_resting(&self, cache: &KvCache) -> bool {
        self.writer.is_paused()
            && self.claim.sequence().is_some_and(|id| cache.sequence(id).holds(self.goal()))
    }

    pub fn priority(&self) -> Priority {
        self.claim.priority(self.writer.is_paused())
    }

    pub fn steer(&mut self, steer: Steer) {
        if let Steer::Foreground(on) = steer {
            self.claim.foreground = on;
        }
        self.writer.steer(steer);
    }

    pub fn is_admitted(&self) -> bool {
        self.claim.sequence().is_some()
    }

    /// Whether `leader` is still evaluating the same prompt, or a long prefix of it. This turn then
    /// waits, and forks the leader's sequence.
    pub fn can_follow(&self, leader: &Self, cache: &KvCache) -> bool {
        let may_read = self.claim.owner().may_read(leader.claim.owner());
        let Some(id) = leader.claim.sequence().filter(|_| may_read) else { return false };
        let (sequence, shared) =
            (cache.sequence(id), common_prefix(leader.tokens(), self.tokens()));
        match leader.tokens() == self.tokens() {
            true => !sequence.holds(leader.goal()),
            false => {
                shared >= WORTH_FOLLOWING && sequence.ledger().matching(self.tokens()) < shared
            }
        }
    }

    /// False if there is no room for it.
    pub fn admit(&mut self, cache: &mut KvCache) -> bool {
        let room = (self.window.tokens.len() + HEADROOM).min(self.runtime.planner.size);
        self.claim.admit(cache, &self.window.tokens, room)
    }

    /// Leaves its sequence idle, to claim what is left of it later.
    pub fn release(&mut self, cache: &mut KvCache) {
        self.drop_standby(cache);
        self.claim.release(cache, &self.window.tokens);
    }

    /// Gives up its sequence, and waits for room.
    pub fn preempt(&mut self, cache: &mut KvCache) {
        self.release(cache);
        if self.claim.wait() {
            tracing::info!(id = self.id(), "a turn waits for room in the KV cache");
            self.writer.announce(TurnEvent::Queued);
        }
    }

    /// The cache has lost its tokens, which it evaluates again.
    pub fn restart(&mut self, cache: &mut KvCache) {
        if self.drop_standby(cache) {
            self.next_window = NextWindow::NotDue;
        }
        // This changes nothing, but any steering makes a paused reply send its candidates again.
        self.steer(Steer::Foreground(self.claim.foreground));
    }

    /// False if it had none.
    pub fn drop_standby(&mut self, cache: &mut KvCache) -> bool {
        self.next_window.discard(cache)
    }

    fn goal(&self) -> Goal<'_> {
        let goal = Goal { logits: true, ..self.runtime.goal(&self.window.tokens) };
        match &self.evaluation {
            Some(evaluation) => Goal { checkpoints: evaluation.checkpoints(), ..goal },
            None => Goal { draft_tokens: &self.draft_tokens, ..goal },
        }
    }

    /// Draws every token that the cache has logits for, and readies the sequence for the next batch.
    pub fn advance(&mut self, cache: &mut KvCache) -> Result<Status> {
        self.draft_tokens.clear();
        self.awaits_encoding = false;
        while let Some(id) = self.claim.sequence() {
            self.shift(cache, id)?;
            if !cache.sequence(id).holds(self.goal()) {
                return self.ready_batch(cache, id);
            }
            self.end_evaluation()?;
            if self.writer.left() == 0 {
                return Ok(Status::Ended(StopReason::Limit));
            }
            let (tokens, window_size) = (&self.window.tokens, self.runtime.planner.size);
            let logits = cache.sequence(id).logits_after(tokens.len());
            let logits = logits.context("the model gave no logits")?;
            if !self.writer.is_paused() {
                (self.runtime.observer)(Observation {
                    turn: self.id(),
                    tokens,
                    window_size,
                    logits,
                });
            }
            match self.writer.draw(logits, tokens.len())? {
                None => break,
                Some(Drawn::Token(token))
                    if self.free() == 1 && self.writer.conversation().uncut =>
                {
                    self.window.tokens.push(token);
                    return Ok(Status::Ended(StopReason::Limit));
                }
                Some(Drawn::Token(token)) => self.push(cache, token)?,
                // It stays unevaluated, so that continuing needs no rewind.
                Some(Drawn::Last(token, stop)) => {
                    self.window.tokens.push(token);
                    return Ok(Status::Ended(stop));
                }
                Some(Drawn::EndOfTurn) => return Ok(Status::Ended(StopReason::Eos)),
            }
        }
        Ok(Status::Going)
    }

    /// Under `--swap shift`, once for each swap.
    fn shift(&mut self, cache: &mut KvCache, id: SequenceId) -> Result<()> {
        if let Some(evaluation) = &mut self.evaluation
            && evaluation.can_shift()
            && self.runtime.setup.swap == SwapMode::Shift
        {
            evaluation.note_shift(cache.shift_for(id, &self.window.tokens)?);
        }
        Ok(())
    }

    fn ready_batch(&mut self, cache: &mut KvCache, id: SequenceId) -> Result<Status> {
        let length = self.window.tokens.len();
        cache.rewind_for(id, self.goal());
        let held = cache.sequence(id).ledger().len();
        // It has lost its sequence, or could rewind only to a checkpoint.
        if self.evaluation.is_none() && held + 1 < length {
            self.begin_evaluation(false, Work::NONE)?;
        }
        if let Some(evaluation) = &mut self.evaluation {
            evaluation.note_rewind(held);
        }
        self.start_standby(cache, id);
        self.awaits_encoding = self.request_images(&self.window.tokens, held)?;
        let mut room = length + self.room_for_drafts();
        if let Some(standby) = self.next_window.standby() {
            let held = cache.sequence(standby.sequence()).ledger().len();
            self.request_images(standby.tokens(), held)?;
            room = self.runtime.planner.size;
        }
        Ok(if cache.reserve(id, room) { Status::Going } else { Status::NoRoom })
    }

    /// Returns whether any is yet to be encoded.
    fn request_images(&self, tokens: &[TokenId], held: usize) -> Result<bool> {
        let session = self.claim.owner().session();
        self.runtime.vision.request(tokens, held, self.writer.conversation(), session)
    }

    fn store_images(&self) {
        if let Some(session) = self.claim.owner().session() {
            self.runtime.vision.store(&self.window.tokens, session);
        }
    }

    fn free(&self) -> usize {
        self.runtime.planner.size - self.window.tokens.len()
    }

    /// Neither the window's last token nor the reply's is ever evaluated.
    fn room_for_drafts(&self) -> usize {
        let useful = self.free().min(self.writer.left()).saturating_sub(1);
        match (&self.speculator, &self.next_window) {
            (None, _) => 0,
            (_, NextWindow::Standby(_)) => useful.min(DRAFT_TOKENS_BESIDE_STANDBY),
            _ => useful.min(MOST_DRAFT_TOKENS),
        }
    }

    pub fn has_fixed_seed(&self) -> bool {
        self.writer.has_fixed_seed()
    }

    /// Whether the next batch evaluates the token that it drew last.
    pub fn is_streaming(&self, cache: &KvCache) -> bool {
        self.plan_decode(cache).is_some()
    }

    pub fn draft(&mut self, offer: Offer) {
        let offer = Offer { most: offer.most.min(self.room_for_drafts()), ..offer };
        if let Some(speculator) = &mut self.speculator {
            self.draft_tokens = speculator.draft_tokens(&self.window.tokens, offer);
        }
    }

    fn start_standby(&mut self, cache: &mut KvCache, id: SequenceId) {
        let Self { runtime, writer, .. } = &*self;
        if self.evaluation.is_none()
            && matches!(self.next_window, NextWindow::NotDue)
            && runtime.setup.swap == SwapMode::Reevaluate
            && Standby::is_due(self.free(), runtime.planner.size)
            && writer.left() > self.free()
            && !writer.conversation().uncut
            && !self.claim.is_job()
        {
            let standby = Standby::start(*runtime, cache, id, writer.conversation(), self.free());
            self.next_window = standby.map_or(NextWindow::NoStandby, NextWindow::Standby);
        }
    }

    fn push(&mut self, cache: &mut KvCache, token: TokenId) -> Result<()> {
        self.window.tokens.push(token);
        self.next_window.push(token);
        if let Some(speculator) = &mut self.speculator {
            speculator.observe(&self.window.tokens);
        }
        if self.free() == 0 { self.swap(cache) } else { Ok(()) }
    }

    /// Plans the next window, and changes over to the standby if there is one.
    fn swap(&mut self, cache: &mut KvCache) -> Result<()> {
        self.window = self.runtime.planner.plan(self.writer.conversation(), 0)?;
        let mut work = Work::NONE;
        if let Some((standby, done)) = self.next_window.take() {
            self.claim.move_to(cache, standby);
            work = done;
        }
        self.begin_evaluation(self.window.is_swapped(), work)
    }

    fn begin_evaluation(&mut self, is_swap: bool, work: Work) -> Result<()> {
        let checkpoints = self.runtime.checkpoints(self.writer.conversation(), &self.window)?;
        self.evaluation = Some(Evaluation::in_reply(checkpoints, is_swap, work));
        Ok(())
    }

    fn end_evaluation(&mut self) -> Result<()> {
        let Some(evaluation) = self.evaluation.take() else { return Ok(()) };
        self.store_images();
        let length = self.window.tokens.len();
        evaluation.record(length, &mut self.stats);
        let (_, evaluated) = evaluation.counts(length);
        // A pause here brings no token that would tell the front end that the prefill is over.
        if let Some(done) = evaluation.progress(length, length).filter(|_| evaluated > 0) {
            self.writer.announce(done);
        }
        if evaluation.is_swap() {
            let before =
                self.runtime.planner.length_before(self.writer.conversation(), &self.window)?;
            let report = evaluation.swap_report(before, length);
            tracing::debug!(id = self.id(), ?report, "swapped");
            self.stats.swaps += 1;
            let (usage, cut) = (self.window.usage.clone(), self.window.cut);
            let recalled = self.window.recalled.clone();
            self.writer.announce(TurnEvent::Swapped { report, usage, cut, recalled });
        }
        Ok(())
    }

    /// The token that was drawn last, and draft tokens after it.
    pub fn plan_decode(&self, cache: &KvCache) -> Option<Step> {
        let id = self.claim.sequence().filter(|_| self.evaluation.is_none())?;
        cache.sequence(id).plan(self.goal(), 1 + self.draft_tokens.len())
    }

    /// Only beside a step of the reply itself, so that a paused reply costs nothing.
    pub fn plan_standby(&self, cache: &KvCache, most: usize) -> Option<Step> {
        let standby = self.next_window.standby()?;
        self.plan_decode(cache)?;
        standby.plan(self.runtime, cache, self.free(), most)
    }

    /// The next part of a prompt or of a swap, whose progress it reports.
    pub fn plan_prefill(&mut self, cache: &KvCache, most: usize) -> Option<Step> {
        let evaluation = self.evaluation.as_ref()?;
        let sequence = cache.sequence(self.claim.sequence()?);
        let step = sequence.plan(self.goal(), most)?;
        if let Some(event) = evaluation.progress(sequence.ledger().len(), self.window.tokens.len())
        {
            self.writer.announce(event);
        }
        Some(step)
    }

    pub fn is_in(&self, steps: &[Step]) -> bool {
        steps.iter().any(|step| Some(step.sequence) == self.claim.sequence())
    }

    /// Counts its share of a batch that was evaluated.
    pub fn note_batch(&mut self, steps: &[Step]) {
        self.next_window.note_batch(steps);
        if let Some(step) = steps.iter().find(|step| Some(step.sequence) == self.claim.sequence()) {
            self.stats.drafted_tokens += step.drafted;
            if let Some(evaluation) = &mut self.evaluation {
                evaluation.note_step(step);
            }
        }
    }

    pub fn finish(mut self, cache: &mut KvCache, outcome: Result<StopReason>) {
        self.drop_standby(cache);
        self.store_images();
        let tokens = &self.window.tokens;
        if let Some(evaluation) = &self.evaluation {
            let held =
                self.claim.sequence().map_or(0, |id| cache.sequence(id).ledger().matching(tokens));
            evaluation.record(held, &mut self.stats);
        }
        self.writer.finish(outcome, tokens.len(), self.stats);
        self.claim.end(cache, tokens);
    }
}
