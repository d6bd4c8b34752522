//! One turn that the engine has, from its `Generate` to its last event.

use super::calls::Calls;
use super::looping::LoopWatch;
use super::request::ReplyRequest;
use crate::app::outbox::Outbox;
use crate::app::reply_options::Limit;
use crate::chat::stream::Phase;
use crate::chat::{Message, Reply, SpanKind, ToolCall, Tree};
use crate::engine::{Command, ModelInfo, Steer, Turn, TurnEvent, TurnId};
use crate::sampling::Settings;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum TurnState {
    /// Other turns have all the memory.
    Queued,
    Prefilling,
    Streaming,
    /// Its last tokens are still on their way, and the next prompt must include them.
    Stopping,
}

/// What a reply records of how it was written.
struct Origin {
    model: String,
    tokenizer: u64,
    seed: u64,
    preset: Option<String>,
    settings: Settings,
}

impl Origin {
    /// A continued reply keeps the seed and settings that it began with.
    fn record(&self, reply: &mut Reply, offset: usize) {
        if reply.tokens.is_empty() {
            reply.model.clone_from(&self.model);
            reply.seed = self.seed;
            reply.preset.clone_from(&self.preset);
            reply.settings.clone_from(&self.settings);
            reply.changes.clear();
        } else {
            reply.note_change(offset, &self.settings);
        }
    }
}

pub(super) struct ActiveTurn {
    pub id: TurnId,
    pub request: ReplyRequest,
    pub limit: Limit,
    state: TurnState,
    /// A turn can be paused in any state, and then waits before its next token.
    paused: bool,
    accepted: bool,
    foreground: bool,
    watch: bool,
    raw: bool,
    endless: bool,
    origin: Origin,
    phase: Phase,
    /// Reasoning time from before the reply was continued, and the time of this turn's first token.
    reasoning_clock: Option<(u64, u64)>,
    loops: LoopWatch,
    /// Those that this turn generated. No others are ever run.
    calls: Vec<ToolCall>,
    sees: bool,
}

impl ActiveTurn {
    pub fn new(
        turn: &Turn,
        request: ReplyRequest,
        model: &ModelInfo,
        preset: Option<String>,
        limit: Limit,
    ) -> Self {
        Self {
            id: turn.id,
            request,
            limit,
            state: TurnState::Prefilling,
            paused: turn.paused,
            accepted: false,
            foreground: turn.foreground,
            watch: turn.watch,
            raw: turn.prompt.conversation.raw,
            endless: turn.endless,
            origin: Origin {
                model: model.name.clone(),
                tokenizer: model.vocabulary.id(),
                seed: turn.seed,
                preset,
                settings: turn.settings.clone(),
            },
            phase: Phase::Undecided,
            reasoning_clock: None,
            loops: LoopWatch::default(),
            calls: Vec::new(),
            sees: model.sees,
        }
    }

    pub fn state(&self) -> TurnState {
        self.state
    }

    pub fn is_live(&self) -> bool {
        self.state != TurnState::Stopping
    }

    pub fn is_paused(&self) -> bool {
        self.paused
    }

    /// A failure before this is a refusal.
    pub fn is_accepted(&self) -> bool {
        self.accepted
    }

    /// The calls to run, now that it has ended. `rounds` is the limit for one message.
    pub fn take_calls(&mut self, rounds: usize) -> Option<Calls> {
        let (calls, ReplyRequest { reply, rounds_left, .. }) =
            (std::mem::take(&mut self.calls), &self.request);
        (!calls.is_empty())
            .then(|| Calls::new(*reply, calls, rounds_left.unwrap_or(rounds), self.sees))
    }

    pub fn seed(&self) -> u64 {
        self.origin.seed
    }

    pub fn is_looping(&self) -> bool {
        self.is_live() && self.loops.is_looping()
    }

    pub fn should_pause_for_loop(&self) -> bool {
        self.is_live() && !self.paused && !self.endless && self.loops.wants_pause()
    }

    pub fn steer(&mut self, steer: Steer, outbox: &mut Outbox) {
        if !self.is_live() {
            return;
        }
        match steer {
            Steer::Pause | Steer::Step => self.paused = true,
            Steer::Resume if std::mem::take(&mut self.paused) => self.loops.on_resume(),
            Steer::Stop => self.state = TurnState::Stopping,
            Steer::Foreground(on) if std::mem::replace(&mut self.foreground, on) == on => return,
            Steer::Watch(on) if std::mem::replace(&mut self.watch, on) == on => return,
            _ => {}
        }
        outbox.command(Command::Steer(self.id, steer));
    }

    pub fn follow(&mut self, event: &TurnEvent, tree: &mut Tree) {
        let next = match event {
            TurnEvent::Candidates(_) => return,
            // The reply was stopped, and a new message may stand where the call's result would go.
            TurnEvent::ToolCall(_) if !self.is_live() => return,
            TurnEvent::ToolCall(span) => {
                if let SpanKind::ToolCall(call) = &span.kind {
                    self.calls.push(call.clone());
                }
                self.state
            }
            TurnEvent::Queued => TurnState::Queued,
            TurnEvent::Evaluating { .. } => TurnState::Prefilling,
            TurnEvent::Token { token, .. } => {
                self.loops.push(token.odds.id);
                TurnState::Streaming
            }
            _ => self.state,
        };
        if self.is_live() {
            self.state = next;
        }
        self.accepted |= matches!(event, TurnEvent::Accepted { .. });
        // An update counts as a change to save.
        if !matches!(event, TurnEvent::Queued | TurnEvent::Evaluating { .. }) {
            tree.update(self.request.reply, |message| self.write(event, message));
        }
    }

    /// Applies the event, and records what only the app knows.
    fn write(&mut self, event: &TurnEvent, message: &mut Message) {
        event.apply(message, self.origin.tokenizer);
        if let Some(reply) = message.reply.as_mut().filter(|_| self.request.notes.is_some()) {
            // It would be a cut of the notes, not of the branch.
            reply.cut = None;
        }
        match event {
            TurnEvent::Accepted { .. } => {
                let offset = message.text.len();
                self.origin.record(message.reply.get_or_insert_default(), offset);
                self.phase = Phase::of(message, self.raw);
            }
            TurnEvent::Token { text, at, .. } => {
                let was_reasoning = matches!(self.phase, Phase::Reasoning { .. });
                self.phase = self.phase.after(message, text.len());
                if was_reasoning {
                    self.time_reasoning(
                        message.reply.get_or_insert_default(),
                        at.as_millis() as u64,
                    );
                }
            }
            _ => {}
        }
    }

    fn time_reasoning(&mut self, reply: &mut Reply, now_ms: u64) {
        let earlier = reply.reasoning_ms.unwrap_or(0);
        let (earlier, since) = *self.reasoning_clock.get_or_insert((earlier, now_ms));
        reply.reasoning_ms = Some(earlier + now_ms.saturating_sub(since));
    }
}
