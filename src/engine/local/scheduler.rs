//! Steps every job: take commands, ask each job for its next tokens, and decode them in one batch.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::rc::Rc;
use std::sync::mpsc::RecvTimeoutError;
use std::time::Duration;

use anyhow::{Result, anyhow};

use super::batch;
use super::generation::{Generation, Status};
use super::idle::IdleJobs;
use super::inbox::Inbox;
use super::prefill::Prefill;
use super::runtime::Runtime;
use super::speculation::DraftModel;
use super::tuning::{Stopwatch, Tuning};
use crate::chat::StopReason;
use crate::engine::cache::{Goal, KvCache, Owner, Step};
use crate::engine::llama::context::Abort;
use crate::engine::llama::setup::MOST_DRAFT_TOKENS;
use crate::engine::protocol::{Command, Event, Prompt, Steer, Turn, TurnEvent, WindowText};
use crate::sampling::TokenId;

/// How long the engine must be idle before it stores a snapshot unasked.
const SNAPSHOT_DELAY: Duration = Duration::from_secs(20);
/// The same for a session that the user has left.
const SNAPSHOT_DELAY_AFTER_SWITCH: Duration = Duration::from_secs(2);
/// How often to look for news from the image encoder.
const ENCODER_POLL: Duration = Duration::from_millis(15);

pub struct Scheduler<'a> {
    runtime: Runtime<'a>,
    cache: KvCache<'a>,
    /// By priority, and then oldest first.
    generations: Vec<Generation<'a>>,
    prefill: Option<Prefill<'a>>,
    idle: IdleJobs<'a>,
    /// The user has stopped the encoding of images, which then waits for a turn or a new image.
    is_encoding_stopped: bool,
    draft_model: Option<Rc<DraftModel<'a>>>,
    tuning: Tuning<'a>,
    /// Each notice is given once.
    notices_given: HashSet<String>,
}

impl<'a> Scheduler<'a> {
    pub fn new(
        runtime: Runtime<'a>,
        cache: KvCache<'a>,
        draft_model: Option<DraftModel<'a>>,
    ) -> Self {
        Self {
            runtime,
            cache,
            generations: Vec::new(),
            prefill: None,
            idle: IdleJobs::default(),
            is_encoding_stopped: false,
            draft_model: draft_model.map(Rc::new),
            tuning: Tuning::new(runtime.setup),
            notices_given: HashSet::new(),
        }
    }

    /// Returns the next `Load`, or `None` when the engine is dropped.
    pub fn run(mut self, inbox: &Inbox) -> Option<Command> {
        if self.runtime.setup.uses_gpu && self.runtime.setup.speculate {
            self.warm_up();
        }
        let mut is_busy = false;
        let load = loop {
            let patience = if is_busy { Some(Duration::ZERO) } else { self.until_due() };
            match inbox.next(patience.or_else(|| self.until_storing())) {
                Ok(load @ Command::Load { .. }) => break Some(load),
                Ok(command) => {
                    self.handle(command);
                    is_busy = true;
                }
                Err(RecvTimeoutError::Timeout) if patience.is_some() => is_busy = self.step(),
                Err(RecvTimeoutError::Timeout) => self.store(),
                Err(RecvTimeoutError::Disconnected) => break None,
            }
        };
        self.drop_prefill();
        for generation in self.generations.drain(..) {
            generation.finish(&mut self.cache, Ok(StopReason::Cancel));
        }
        self.idle.cancel_all(&mut self.cache);
        self.advance_encoding();
        self.cache.store_idle();
        load
    }

    /// How long until there is more to do without a command.
    fn until_due(&self) -> Option<Duration> {
        let poll = self.runtime.vision.is_encoding().then_some(ENCODER_POLL);
        poll.into_iter().chain(self.prefill.as_ref().and_then(Prefill::until_due)).min()
    }

    /// The session on screen, but only while one that the user has left lacks its snapshot.
    fn session_after_unsaved<'p>(
        prefill: &'p Option<Prefill>,
        cache: &KvCache,
    ) -> Option<&'p String> {
        prefill.as_ref()?.session().filter(|current| cache.has_left_unsaved(current))
    }

    fn until_storing(&self) -> Option<Duration> {
        match Self::session_after_unsaved(&self.prefill, &self.cache) {
            Some(_) => Some(SNAPSHOT_DELAY_AFTER_SWITCH),
            None => self.cache.wants_storing().then_some(SNAPSHOT_DELAY),
        }
    }

    fn store(&mut self) {
        match Self::session_after_unsaved(&self.prefill, &self.cache) {
            Some(current) => self.cache.store_left(current),
            None => self.cache.store_idle(),
        }
    }

    /// Has a GPU compile its kernels for each size of draft now, rather than in mid-reply.
    fn warm_up(&mut self) {
        let filler = [0; MOST_DRAFT_TOKENS];
        let most = self.runtime.setup.batch.min(1 + MOST_DRAFT_TOKENS);
        for size in (1..=most).filter(|&size| self.tuning.costs().allows(size)) {
            let goal =
                Goal { tokens: &[0], logits: true, draft_tokens: &filler, ..Goal::default() };
            let Some(id) = self.cache.claim(&Owner::Nobody, goal.tokens, size) else { return };
            let mut steps = Vec::from_iter(self.cache.sequence(id).plan(goal, size));
            // The first turn will meet the same error, and report it.
            self.cache.commit(&mut steps, self.tuning.threads(size), Abort::Never).ok();
            self.cache.discard(id);
        }
    }

    fn handle(&mut self, command: Command) {
        match command {
            Command::Generate(turn) => self.start(*turn),
            Command::Steer(id, steer) => {
                let Some(index) = self.generations.iter().position(|job| job.id() == id) else {
                    return self.idle.steer(id, steer, &mut self.cache);
                };
                match steer {
                    Steer::Stop => {
                        self.is_encoding_stopped |= self.generations[index].awaits_encoding();
                        self.finish(index, Ok(StopReason::Cancel));
                    }
                    Steer::Abandon => self.finish(index, Ok(StopReason::Cancel)),
                    steer => self.generations[index].steer(steer),
                }
            }
            Command::Prepare(preparation) => {
                self.drop_prefill();
                self.prefill = Some(Prefill::new(self.runtime, preparation));
            }
            Command::Draft(draft) => {
                if let Some(prefill) = &mut self.prefill {
                    self.is_encoding_stopped &= !prefill.gains_image(&draft);
                    prefill.retype(draft);
                }
            }
            Command::Describe(prompt) => {
                // The answer to an earlier draft comes first.
                self.advance_prefill();
                let text = self.window_text(prompt).map_err(|error| error.to_string());
                (self.runtime.emit)(Event::WindowText(text));
            }
            Command::Forget(name) => {
                // It would claim the cache again for the text that is to be forgotten.
                if self.prefill.as_ref().is_some_and(|prefill| prefill.session() == Some(&name)) {
                    self.drop_prefill();
                }
                self.runtime.vision.embeddings().forget(&name);
                self.cache.forget(&name);
            }
            Command::MeasureTools(tools) => {
                let costs = self.runtime.planner.prompter.tool_costs(&tools);
                (self.runtime.emit)(Event::ToolCosts(costs));
            }
            Command::ScaleAdapters(scales) => self.scale_adapters(&scales),
            Command::StopEncoding => self.is_encoding_stopped = true,
            Command::Load { .. } => {}
        }
    }

    fn scale_adapters(&mut self, scales: &[f32]) {
        self.idle.suspend(&mut self.cache);
        if scales.iter().all(|scale| scale.is_finite()) && self.cache.scale_adapters(scales) {
            self.generations.iter_mut().for_each(|job| job.restart(&mut self.cache));
            self.prefill.iter_mut().for_each(Prefill::restart);
        }
    }

    fn start(&mut self, turn: Turn) {
        let (id, session) = (turn.id, turn.prompt.cache.as_ref().map(|key| &key.name));
        let (is_idle, conversation) = (turn.idle, &turn.prompt.conversation);
        // Only the user's own turns end the draft's prefill, or are worth a notice.
        if !is_idle && !conversation.uncut {
            self.is_encoding_stopped = false;
            if self.prefill.as_ref().is_some_and(|prefill| prefill.session() == session) {
                self.drop_prefill();
            }
            let ignored = self.runtime.planner.prompter.ignored_options(conversation);
            for notice in
                ignored.into_iter().filter(|notice| self.notices_given.insert(notice.clone()))
            {
                (self.runtime.emit)(Event::Notice(notice));
            }
        }
        match Generation::start(self.runtime, turn, self.draft_model.clone()) {
            Ok(generation) if is_idle => self.idle.push(generation, &mut self.cache),
            Ok(generation) => self.generations.push(generation),
            Err(error) => {
                tracing::info!(id, "refused a turn");
                (self.runtime.emit)(Event::Turn(id, TurnEvent::Failed(format!("{error:#}"))))
            }
        }
    }

    fn finish(&mut self, index: usize, outcome: Result<StopReason>) {
        self.generations.remove(index).finish(&mut self.cache, outcome);
    }

    fn drop_prefill(&mut self) {
        if let Some(mut prefill) = self.prefill.take() {
            prefill.release(&mut self.cache);
        }
    }

    fn window_text(&self, Prompt { mut conversation, reserve, .. }: Prompt) -> Result<WindowText> {
        let vocabulary = &self.runtime.model.vocabulary;
        conversation.begin_reply(vocabulary.id());
        let spell = |tokens: &[TokenId]| vocabulary.spell(tokens);
        Ok(WindowText::new(self.runtime.planner, &conversation, reserve, spell)?)
    }

    /// Returns false if nothing more can happen until a command comes.
    fn step(&mut self) -> bool {
        let count = self.generations.len();
        self.runtime.vision.collect();
        if !self.idle.is_empty() && self.has_urgent_work() {
            self.idle.suspend(&mut self.cache);
        }
        self.advance_generations();
        self.advance_prefill();
        if let Some(keys) = self.cache.take_warm_keys() {
            (self.runtime.emit)(Event::Warm(keys));
        }
        let must_repeat = self.generations.iter().any(Generation::has_fixed_seed);
        self.tuning.set_timed(!must_repeat || self.cache.is_batch_invariant());
        if let Some(model) = &self.draft_model {
            model.set_threads(self.tuning.threads(1));
        }
        let (draft, setup) = (self.prefill.as_ref(), self.runtime.setup);
        let mut steps = batch::plan(&mut self.generations, draft, &self.cache, setup, &self.tuning);
        let mut abort = Abort::ForUrgent;
        if steps.is_empty() && !self.has_urgent_work() {
            steps.extend(self.idle.plan(&mut self.cache, setup.idle_batch));
            abort = Abort::ForWork;
        }
        self.advance_encoding();
        if steps.is_empty() {
            // A turn that has ended leaves room for one that waits.
            return self.generations.len() < count;
        }
        let threads = self.tuning.threads(steps.iter().map(|step| step.tokens.len()).sum());
        let (stopwatch, outcome) = (self.runtime.vision)
            .with_cores(|| (Stopwatch::start(), self.cache.commit(&mut steps, threads, abort)));
        match outcome {
            Ok(true) => {
                self.tuning.record(&steps, stopwatch);
                self.generations.iter_mut().for_each(|job| job.note_batch(&steps));
                self.idle.note_batch(&steps);
            }
            Ok(false) => {}
            Err(error) => self.fail_batch(&steps, &error),
        }
        true
    }

    /// Whether a reply or the draft needs batches, which a background job would delay.
    fn has_urgent_work(&self) -> bool {
        self.generations.iter().any(|job| !job.is_resting(&self.cache))
            || self.prefill.as_ref().is_some_and(Prefill::is_working)
    }

    fn advance_prefill(&mut self) {
        if let Some(prefill) = &mut self.prefill {
            prefill.allow_encoding(!self.is_encoding_stopped);
            prefill.advance(&mut self.cache);
        }
    }

    fn advance_encoding(&self) {
        if let Some(progress) = self.runtime.vision.advance(self.is_encoding_stopped) {
            (self.runtime.emit)(progress);
        }
    }

    /// Gives each generation a sequence if there is room, and lets it draw from the last batch.
    fn advance_generations(&mut self) {
        self.generations.sort_by_key(|job| (Reverse(job.priority()), job.id()));
        // All are admitted before any draws, so that replies to one prompt fork at its very end.
        for index in 0..self.generations.len() {
            let (earlier, job) = (&self.generations[..index], &self.generations[index]);
            if job.is_admitted() || earlier.iter().any(|leader| job.can_follow(leader, &self.cache))
            {
                continue;
            }
            while !self.generations[index].admit(&mut self.cache) && self.make_room(index) {}
        }
        let mut index = 0;
        while index < self.generations.len() {
            match self.generations[index].advance(&mut self.cache) {
                Ok(Status::Going) => index += 1,
                Ok(Status::Ended(stop)) => self.finish(index, Ok(stop)),
                Ok(Status::NoRoom) if self.make_room(index) => {}
                Ok(Status::NoRoom) if self.generations.len() == 1 => self.finish(
                    index,
                    Err(anyhow!("the KV cache has no room; lower --ctx-size or /ctx-size")),
                ),
                Ok(Status::NoRoom) => {
                    self.generations[index].preempt(&mut self.cache);
                    index += 1;
                }
                Err(error) => self.finish(index, Err(error)),
            }
        }
    }

    /// Takes a sequence from a job that matters less than the one at `index`. If there is none, it
    /// returns false, and queues that job unless it has a sequence already.
    fn make_room(&mut self, index: usize) -> bool {
        let cache = &mut self.cache;
        self.idle.suspend(cache);
        if self.prefill.as_mut().is_some_and(|prefill| prefill.give_up(cache)) {
            return true;
        }
        let job = &self.generations[index];
        let (priority, is_admitted) = (job.priority(), job.is_admitted());
        // A queued job may not displace its equal, or the two would displace each other for ever.
        let gives_way = |job: &Generation| {
            job.priority() < priority || (is_admitted && job.priority() == priority)
        };
        let mut others = self.generations.iter_mut().rev().filter(|job| gives_way(job));
        if others.any(|job| job.drop_standby(cache)) {
            return true;
        }
        let mut later = self.generations[index + 1..].iter_mut().rev();
        match later.find(|job| job.is_admitted() && gives_way(job)) {
            Some(victim) => victim.preempt(cache),
            None if is_admitted => return false,
            None => {
                self.generations[index].preempt(cache);
                return false;
            }
        }
        true
    }

    /// The draft's prefill gives up silently: sending the draft will meet the same error.
    fn fail_batch(&mut self, steps: &[Step], error: &anyhow::Error) {
        tracing::warn!("a batch failed: {error:#}");
        if let Some(prefill) = &mut self.prefill {
            prefill.give_up(&mut self.cache);
        }
        self.idle.fail_batch(steps, error, &mut self.cache);
        for job in self.generations.extract_if(.., |job| job.is_in(steps)) {
            job.finish(&mut self.cache, Err(anyhow!("{error:#}")));
        }
    }
}
