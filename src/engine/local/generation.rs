//! One turn as the scheduler steps it: its window, the sequence that holds it, and its swaps.

use std::rc::Rc;

use anyhow::{Context as _, Result};

use super::runtime::{Observation, Runtime};
use super::speculation::{DraftModel, Offer, Speculator};
use super::standby::{Standby, Work};
use super::writer::{Drawn, Writer};
use crate::chat::{StopReason, Window, common_prefix};
use crate::engine::cache::{Goal, KvCache, Owner, Step};
use crate::engine::llama::context::SequenceId;
use crate::engine::llama::model::MemoryKind;
use crate::engine::llama::setup::MOST_DRAFT_TOKENS;
use crate::engine::options::SwapMode;
use crate::engine::protocol::{Steer, SwapReport, Turn, TurnEvent, TurnId, TurnStats};
use crate::sampling::TokenId;

/// A turn is admitted only with room for this many new tokens, or it would soon wait again.
const HEADROOM: usize = 128;
/// Each that is drawn adds its share of the standby to the next batch, which must stay short.
const DRAFT_TOKENS_BESIDE_STANDBY: usize = 3;
/// A prompt waits for another to evaluate the start that they share, if that is at least this long.
const WORTH_FOLLOWING: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    PausedInBackground,
    /// Another program's, which gives way to any chat.
    Request,
    Background,
    Foreground,
}

pub enum Status {
    Going,
    /// It cannot go on until another job gives up its sequence.
    NoRoom,
    Ended(StopReason),
}

#[derive(Clone, Copy)]
enum Place {
    New,
    /// It has said that it waits for memory.
    Queued,
    Admitted(SequenceId),
}

/// A window that is being evaluated.
struct Prefilling {
    work: Work,
    checkpoints: Vec<usize>,
    /// The turn's first window.
    is_prompt: bool,
    /// A swap that is yet to be reported.
    is_swap: bool,
    /// Whether the front end is told the progress.
    is_shown: bool,
}

enum Stage {
    Prefilling(Prefilling),
    Streaming,
}

enum NextWindow {
    NotDue,
    Standby(Standby),
    /// It will be evaluated at the swap.
    NoStandby,
}

pub struct Generation<'a> {
    runtime: Runtime<'a>,
    writer: Writer<'a>,
    owner: Owner,
    foreground: bool,
    window: Window,
    place: Place,
    stage: Stage,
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
        let owner = match turn.prompt.cache.clone() {
            _ if turn.idle => Owner::Job,
            Some(key) => Owner::Session(key),
            None => Owner::Request,
        };
        let foreground = turn.foreground;
        let (writer, window) = Writer::start(runtime, turn)?;
        let prefilling = Prefilling {
            work: Work::NONE,
            checkpoints: runtime.checkpoints(writer.conversation(), &window)?,
            is_prompt: true,
            is_swap: window.is_swapped(),
            is_shown: true,
        };
        let rewinds = runtime.model.memory_kind() != MemoryKind::Recurrent;
        let speculates = runtime.setup.speculate && rewinds && owner != Owner::Job;
        Ok(Self {
            runtime,
            writer,
            owner,
            foreground,
            window,
            place: Place::New,
            stage: Stage::Prefilling(prefilling),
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
        self.writer.is_held()
            && self.sequence().is_some_and(|id| cache.sequence(id).holds(self.goal()))
    }

    pub fn priority(&self) -> Priority {
        match (self.foreground, self.writer.is_held()) {
            (true, _) => Priority::Foreground,
            (false, false) if self.owner == Owner::Request => Priority::Request,
            (false, false) => Priority::Background,
            (false, true) => Priority::PausedInBackground,
        }
    }

    pub fn steer(&mut self, steer: Steer) {
        if let Steer::Foreground(on) = steer {
            self.foreground = on;
        }
        self.writer.steer(steer);
    }

    fn sequence(&self) -> Option<SequenceId> {
        match self.place {
            Place::Admitted(id) => Some(id),
            Place::New | Place::Queued => None,
        }
    }

    pub fn is_admitted(&self) -> bool {
        self.sequence().is_some()
    }

    /// Whether `leader` is still evaluating this very prompt or a long start of it, which can then
    /// be forked from it.
    pub fn can_follow(&self, leader: &Self, cache: &KvCache) -> bool {
        let Some(id) = leader.sequence().filter(|_| self.owner.may_read(&leader.owner)) else {
            return false;
        };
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
        let claimed = cache.claim(&self.owner, &self.window.tokens, room);
        self.place = claimed.map_or(self.place, Place::Admitted);
        claimed.is_some()
    }

    /// Leaves its sequence idle, to claim what is left of it later.
    pub fn release(&mut self, cache: &mut KvCache) {
        self.drop_standby(cache);
        if let Place::Admitted(id) = self.place {
            cache.release(id, &self.window.tokens);
            self.place = Place::New;
        }
    }

    /// Gives up its sequence, and waits for room.
    pub fn preempt(&mut self, cache: &mut KvCache) {
        self.release(cache);
        if let Place::Queued = std::mem::replace(&mut self.place, Place::Queued) {
            return;
        }
        tracing::info!(id = self.id(), "a turn waits for room in the KV cache");
        self.writer.announce(TurnEvent::Queued);
    }

    /// The cache has lost its tokens, which it evaluates again.
    pub fn restart(&mut self, cache: &mut KvCache) {
        if self.drop_standby(cache) {
            self.next_window = NextWindow::NotDue;
        }
        // Any steering has a paused reply show its candidates again.
        self.steer(Steer::Foreground(self.foreground));
    }

    /// False if it had none.
    pub fn drop_standby(&mut self, cache: &mut KvCache) -> bool {
        let standby = self.take_standby();
        standby.map(|(id, _)| cache.discard(id)).is_some()
    }

    fn take_standby(&mut self) -> Option<(SequenceId, Work)> {
        match std::mem::replace(&mut self.next_window, NextWindow::NoStandby) {
            NextWindow::Standby(standby) => Some(standby.into_parts()),
            other => {
                self.next_window = other;
                None
            }
        }
    }

    fn goal(&self) -> Goal<'_> {
        let goal = Goal { logits: true, ..self.runtime.goal(&self.window.tokens) };
        match &self.stage {
            Stage::Prefilling(stage) => Goal { checkpoints: &stage.checkpoints, ..goal },
            Stage::Streaming => Goal { draft_tokens: &self.draft_tokens, ..goal },
        }
    }

    /// Draws every token that the cache has logits for, and readies the sequence for the next batch.
    pub fn advance(&mut self, cache: &mut KvCache) -> Result<Status> {
        self.draft_tokens.clear();
        self.awaits_encoding = false;
        while let Some(id) = self.sequence() {
            self.shift(cache, id)?;
            if !cache.sequence(id).holds(self.goal()) {
                return self.ready_batch(cache, id);
            }
            self.end_prefill()?;
            if self.writer.left() == 0 {
                return Ok(Status::Ended(StopReason::Limit));
            }
            let (tokens, window_size) = (&self.window.tokens, self.runtime.planner.size);
            let logits = cache.sequence(id).logits_after(tokens.len());
            let logits = logits.context("the model gave no logits")?;
            if !self.writer.is_held() {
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
                Some(Drawn::Token(token)) => self.push(cache, id, token)?,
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
        if let Stage::Prefilling(Prefilling { work, is_swap: true, .. }) = &mut self.stage
            && self.runtime.setup.swap == SwapMode::Shift
            && work.reused == Work::NONE.reused
        {
            work.shifted = cache.shift_for(id, &self.window.tokens)?;
        }
        Ok(())
    }

    fn ready_batch(&mut self, cache: &mut KvCache, id: SequenceId) -> Result<Status> {
        let length = self.window.tokens.len();
        cache.rewind_for(id, self.goal());
        let held = cache.sequence(id).ledger().len();
        // It has lost its sequence, or could rewind only to a checkpoint.
        if matches!(self.stage, Stage::Streaming) && held + 1 < length {
            self.begin_prefill(Work::NONE, false)?;
        }
        if let Stage::Prefilling(Prefilling { work, .. }) = &mut self.stage {
            work.reused = work.reused.min(held);
        }
        self.start_standby(cache, id);
        self.awaits_encoding = self.request_images(&self.window.tokens, held)?;
        if let NextWindow::Standby(standby) = &self.next_window {
            self.request_images(
                standby.tokens(),
                cache.sequence(standby.sequence()).ledger().len(),
            )?;
        }
        let room = match self.next_window {
            NextWindow::Standby(_) => self.runtime.planner.size,
            _ => length + self.room_for_drafts(),
        };
        Ok(if cache.reserve(id, room) { Status::Going } else { Status::NoRoom })
    }

    /// Returns whether any is yet to be encoded.
    fn request_images(&self, tokens: &[TokenId], held: usize) -> Result<bool> {
        self.runtime.vision.request(tokens, held, self.writer.conversation(), self.owner.session())
    }

    fn store_images(&self) {
        if let Some(session) = self.owner.session() {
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
        if matches!((&self.stage, &self.next_window), (Stage::Streaming, NextWindow::NotDue))
            && runtime.setup.swap == SwapMode::Reevaluate
            && Standby::is_due(self.free(), runtime.planner.size)
            && writer.left() > self.free()
            && !writer.conversation().uncut
            && self.owner != Owner::Job
        {
            let standby = Standby::start(*runtime, cache, id, writer.conversation(), self.free());
            self.next_window = standby.map_or(NextWindow::NoStandby, NextWindow::Standby);
        }
    }

    fn push(&mut self, cache: &mut KvCache, id: SequenceId, token: TokenId) -> Result<()> {
        self.window.tokens.push(token);
        if let NextWindow::Standby(standby) = &mut self.next_window {
            standby.push(token);
        }
        if let Some(speculator) = &mut self.speculator {
            speculator.observe(&self.window.tokens);
        }
        if self.free() == 0 { self.swap(cache, id) } else { Ok(()) }
    }

    /// Plans the next window, and changes over to the standby if there is one.
    fn swap(&mut self, cache: &mut KvCache, id: SequenceId) -> Result<()> {
        self.window = self.runtime.planner.plan(self.writer.conversation(), 0)?;
        let mut work = Work::NONE;
        if let Some((standby, done)) = self.take_standby() {
            cache.discard(id);
            (self.place, work) = (Place::Admitted(standby), done);
        }
        self.next_window = NextWindow::NotDue;
        self.begin_prefill(work, self.window.is_swapped())
    }

    fn begin_prefill(&mut self, work: Work, is_swap: bool) -> Result<()> {
        let checkpoints = self.runtime.checkpoints(self.writer.conversation(), &self.window)?;
        let (is_prompt, is_shown) = (false, work.batches == 0);
        self.stage =
            Stage::Prefilling(Prefilling { work, checkpoints, is_prompt, is_swap, is_shown });
        Ok(())
    }

    fn end_prefill(&mut self) -> Result<()> {
        let stage = std::mem::replace(&mut self.stage, Stage::Streaming);
        let Stage::Prefilling(Prefilling { work, is_prompt, is_swap, is_shown, .. }) = stage else {
            return Ok(());
        };
        self.store_images();
        let length = self.window.tokens.len();
        let reused = work.reused.min(length);
        let (evaluated, shifted) = (length - reused, work.shifted.min(reused));
        if is_prompt {
            (self.stats.reused_tokens, self.stats.evaluated_tokens) = (reused, evaluated);
        }
        // A pause here brings no token that would tell the front end that the prefill is over.
        if is_shown && evaluated > 0 {
            let (done, total) = (evaluated, evaluated);
            self.writer.announce(TurnEvent::Evaluating { done, total, swap: is_swap });
        }
        if is_swap {
            let before =
                self.runtime.planner.length_before(self.writer.conversation(), &self.window)?;
            let report = SwapReport {
                kept: reused - shifted,
                dropped: before.saturating_sub(length),
                reevaluated: evaluated,
                shifted,
                batches: work.batches,
                max_batch: work.max_batch,
            };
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
        let id = self.sequence().filter(|_| matches!(self.stage, Stage::Streaming))?;
        cache.sequence(id).plan(self.goal(), 1 + self.draft_tokens.len())
    }

    /// Only beside a step of the reply itself, so that a paused reply costs nothing.
    pub fn plan_standby(&self, cache: &KvCache, most: usize) -> Option<Step> {
        let NextWindow::Standby(standby) = &self.next_window else { return None };
        self.plan_decode(cache)?;
        standby.plan(self.runtime, cache, self.free(), most)
    }

    /// The next part of a prompt or of a swap, whose progress it reports.
    pub fn plan_prefill(&mut self, cache: &KvCache, most: usize) -> Option<Step> {
        let Stage::Prefilling(Prefilling { work, is_swap, is_shown, .. }) = self.stage else {
            return None;
        };
        let sequence = cache.sequence(self.sequence()?);
        let step = sequence.plan(self.goal(), most)?;
        if is_shown {
            let done = sequence.ledger().len().saturating_sub(work.reused);
            let total = self.window.tokens.len() - work.reused;
            self.writer.announce(TurnEvent::Evaluating { done, total, swap: is_swap });
        }
        Some(step)
    }

    pub fn is_in(&self, steps: &[Step]) -> bool {
        steps.iter().any(|step| Some(step.sequence) == self.sequence())
    }

    /// Counts its share of a batch that was evaluated.
    pub fn note_batch(&mut self, steps: &[Step]) {
        if let NextWindow::Standby(standby) = &mut self.next_window {
            standby.note_batch(steps);
        }
        if let Some(step) = steps.iter().find(|step| Some(step.sequence) == self.sequence()) {
            self.stats.drafted_tokens += step.drafted;
            if let Stage::Prefilling(stage) = &mut self.stage {
                stage.work.count(step);
            }
        }
    }

    pub fn finish(mut self, cache: &mut KvCache, outcome: Result<StopReason>) {
        self.drop_standby(cache);
        self.store_images();
        let sequence = self.sequence();
        if let Stage::Prefilling(Prefilling { work, is_prompt: true, .. }) = self.stage {
            let held =
                sequence.map_or(0, |id| cache.sequence(id).ledger().matching(&self.window.tokens));
            self.stats.reused_tokens = work.reused.min(held);
            self.stats.evaluated_tokens = held - self.stats.reused_tokens;
        }
        self.writer.finish(outcome, self.window.tokens.len(), self.stats);
        match sequence {
            Some(id) if self.owner == Owner::Job => cache.discard(id),
            Some(id) => cache.release_after_reply(id, &self.window.tokens),
            None => {}
        }
    }
}
