//! Work done while the user reads and types: restoring, swapping early and evaluating the draft.

use std::time::{Duration, Instant};

use super::runtime::Runtime;
use crate::chat::{Content, DraftWindow, Fit, Role, Span, SpanKind};
use crate::engine::cache::{Goal, KvCache, Owner, Step};
use crate::engine::cells;
use crate::engine::llama::context::SequenceId;
use crate::engine::llama::model::MemoryKind;
use crate::engine::options::SwapMode;
use crate::engine::protocol::{CacheKey, DraftRefusal, Event, Preparation, Prepared};
use crate::sampling::HISTORY_CAPACITY;

/// A pause this long suggests that the draft is finished.
const PAUSE: Duration = Duration::from_millis(350);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// The draft has changed, and is yet to be laid out.
    Typed,
    /// Evaluating all that more typing will not change.
    Settled,
    /// Waiting for the pause that suggests that the draft is finished.
    Waiting,
    /// Evaluating the rest too, so that Enter has nothing left to wait for.
    Finishing,
    Done,
}

pub struct Prefill<'a> {
    runtime: Runtime<'a>,
    key: Option<CacheKey>,
    /// If false, the draft is only measured.
    evaluates: bool,
    draft: DraftWindow<'a>,
    checkpoints: Vec<usize>,
    stage: Stage,
    finish_at: Instant,
    sequence: Option<SequenceId>,
    /// Whether it may have images encoded.
    encodes: bool,
}

impl<'a> Prefill<'a> {
    pub fn new(runtime: Runtime<'a>, Preparation { prompt, draft, evaluate }: Preparation) -> Self {
        let mut prefill = Self {
            runtime,
            key: prompt.cache,
            evaluates: evaluate,
            draft: DraftWindow::new(runtime.planner, prompt.conversation, prompt.reserve),
            checkpoints: Vec::new(),
            stage: Stage::Typed,
            finish_at: Instant::now(),
            sequence: None,
            encodes: true,
        };
        prefill.retype(draft);
        prefill
    }

    pub fn session(&self) -> Option<&String> {
        self.key.as_ref().map(|key| &key.name)
    }

    pub fn retype(&mut self, draft: Content) {
        let ends_sentence = draft.text().ends_with(['.', '?', '!', '。', '？', '！']);
        self.finish_at = Instant::now() + if ends_sentence { Duration::ZERO } else { PAUSE };
        self.draft.set_draft(draft);
        self.stage = Stage::Typed;
    }

    /// Evaluates the draft again, since the cache has lost it.
    pub fn restart(&mut self) {
        self.stage = Stage::Typed;
    }

    /// Whether `draft` has more images than the present one.
    pub fn gains_image(&self, draft: &Content) -> bool {
        let count = |spans: &[Span]| {
            spans.iter().filter(|span| matches!(span.kind, SpanKind::Image(_))).count()
        };
        let present = self.draft.conversation().messages.iter().rfind(|it| it.role == Role::User);
        count(draft.spans()) > present.map_or(0, |message| count(&message.spans))
    }

    pub fn allow_encoding(&mut self, encodes: bool) {
        self.encodes = encodes;
    }

    /// Whether it wants batches now.
    pub fn is_working(&self) -> bool {
        self.evaluates && matches!(self.stage, Stage::Typed | Stage::Settled | Stage::Finishing)
    }

    /// How long until it has more to do without a command.
    pub fn until_due(&self) -> Option<Duration> {
        let wait = self.finish_at.saturating_duration_since(Instant::now());
        (self.stage == Stage::Waiting).then_some(wait)
    }

    /// Goes through its stages until one needs a batch or a wait.
    pub fn advance(&mut self, cache: &mut KvCache) {
        loop {
            if matches!(self.stage, Stage::Settled | Stage::Finishing) && !self.is_stage_done(cache)
            {
                return;
            }
            self.stage = match self.stage {
                Stage::Typed => self.lay_out(cache, Fit::Quick),
                Stage::Settled if self.draft.is_provisional() || self.may_finish() => {
                    self.release(cache);
                    Stage::Waiting
                }
                Stage::Waiting if Instant::now() < self.finish_at => return,
                Stage::Waiting if self.draft.is_provisional() => self.lay_out(cache, Fit::Exact),
                Stage::Waiting => Stage::Finishing,
                Stage::Settled | Stage::Finishing => {
                    self.release(cache);
                    (self.runtime.emit)(Event::Idle);
                    Stage::Done
                }
                Stage::Done => return,
            };
        }
    }

    /// The draft's last word may still change, so it is evaluated only if the cache can rewind.
    fn may_finish(&self) -> bool {
        self.evaluates
            && !self.draft.is_blank()
            && self.runtime.model.memory_kind() != MemoryKind::Recurrent
    }

    /// Answers with `Prepared`.
    fn lay_out(&mut self, cache: &mut KvCache, fit: Fit) -> Stage {
        self.release(cache);
        let is_first = self.draft.window().is_none();
        let prepared = self.draft.lay_out(fit).map(Prepared::from);
        let prepared = prepared
            .map_err(|why| DraftRefusal::new(&why, self.runtime.planner, self.draft.text()));
        let is_refused = prepared.is_err();
        (self.runtime.emit)(Event::Prepared(prepared));
        if is_refused {
            return Stage::Done;
        }
        if self.evaluates && self.runtime.model.memory_kind() != MemoryKind::Plain {
            self.checkpoints = self.draft.branch_points().unwrap_or_default();
        }
        if self.evaluates && is_first {
            // Fills the tokenizer's cache for the penalty history.
            let prompter = self.runtime.planner.prompter;
            prompter.recent_tokens(self.draft.conversation(), HISTORY_CAPACITY);
        }
        Stage::Settled
    }

    fn goal(&self) -> Goal<'_> {
        let logits = self.stage == Stage::Finishing;
        let tokens = self.draft.tokens();
        // An image takes long, and more typing will not change it.
        let images = tokens.iter().rposition(|&token| cells::is_cell(token)).map_or(0, |at| at + 1);
        let length =
            if logits { tokens.len() } else { self.draft.settled_tokens().len().max(images) };
        Goal { logits, checkpoints: &self.checkpoints, ..self.runtime.goal(&tokens[..length]) }
    }

    /// Whether the stage needs no batch. If it does, the sequence is readied for one. Without room
    /// for that, or without the images, nothing is evaluated.
    fn is_stage_done(&mut self, cache: &mut KvCache) -> bool {
        if self.evaluates && self.sequence.is_none() {
            self.claim(cache);
        }
        let Some(id) = self.sequence else { return true };
        if cache.sequence(id).holds(self.goal()) {
            return true;
        }
        cache.rewind_for(id, self.goal());
        !(cache.reserve(id, self.goal().tokens.len()) && self.request_images(cache, id))
    }

    /// False if they will not come. Sending the draft will report any error.
    fn request_images(&self, cache: &KvCache, id: SequenceId) -> bool {
        let (tokens, held) = (self.goal().tokens, cache.sequence(id).ledger().len());
        if !self.encodes {
            return cells::pieces(tokens, held).next().is_none();
        }
        self.runtime
            .vision
            .request(tokens, held, self.draft.conversation(), self.key.as_ref())
            .is_ok()
    }

    fn claim(&mut self, cache: &mut KvCache) {
        let owner = match &self.key {
            Some(key) if self.draft.has_history() => Owner::Session(key.clone()),
            // An empty session may never be saved, and nothing would remove its snapshot.
            Some(_) => Owner::Nobody,
            None => Owner::Request,
        };
        let tokens = self.draft.tokens();
        self.sequence = cache.claim(&owner, tokens, tokens.len());
        if let Some(id) = self.sequence
            && self.runtime.setup.swap == SwapMode::Shift
            && self.draft.window().is_some_and(|window| window.is_swapped())
        {
            // Sending the draft will meet the same error, and report it.
            cache.shift_for(id, tokens).ok();
        }
    }

    pub fn plan(&self, cache: &KvCache, most: usize) -> Option<Step> {
        cache.sequence(self.sequence?).plan(self.goal(), most)
    }

    pub fn release(&mut self, cache: &mut KvCache) {
        if let Some(id) = self.sequence.take() {
            cache.release(id, self.draft.history_tokens());
        }
    }

    /// Stops evaluating until the draft changes. False if it had no sequence.
    pub fn give_up(&mut self, cache: &mut KvCache) -> bool {
        let had_one = self.sequence.is_some();
        if had_one {
            self.release(cache);
            (self.runtime.emit)(Event::Idle);
            self.stage = Stage::Done;
        }
        had_one
    }
}
