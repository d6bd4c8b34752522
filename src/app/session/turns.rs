//! The replies of one session: those that the engine is writing, and those that are due next.

use std::fmt;

use super::calls::{Approval, Calls, Next};
use super::request::{ReplyRequest, Variant};
use super::turn::{ActiveTurn, TurnState};
use crate::app::outbox::{Outbox, Update};
use crate::chat::{Message, MessageId, Role, Tree};
use crate::engine::{Steer, TurnId};
use crate::models::Resolved;
use crate::sampling::Settings;
use crate::tools::Tool;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    Idle,
    /// A reply is due, and [`Wait`] tells what holds it up.
    Waiting,
    /// The prompt is being processed, or tokens are coming.
    Writing,
    Paused,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    Model,
    Memory,
    /// They use another model, window size or chat template.
    OtherReplies,
    /// Of a tool call.
    Approval,
    /// For its result.
    Tool,
    /// So many parts of a document have been read.
    Reading {
        done: usize,
        total: usize,
    },
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Model => "Waiting for the model",
            Self::Memory => "Waiting for memory that other replies are using",
            Self::OtherReplies => "Waiting for replies on another model or window size to end",
            Self::Approval => "Waiting for approval of a call",
            Self::Tool => "Running a tool",
            &Self::Reading { done, total } => {
                return write!(f, "Reading part {} of {total}", total.min(done + 1));
            }
        })
    }
}

#[derive(Default)]
pub(in crate::app) struct Turns {
    /// More than one only in a comparison. The statistics follow the first.
    active: Vec<ActiveTurn>,
    /// Those for one model start together, once nothing is active and it is ready.
    due: Vec<ReplyRequest>,
    /// Of the last reply, until they all have results.
    calls: Option<Calls>,
    on_screen: bool,
    /// The next reply waits before its first token.
    hold_next: bool,
    last_failure: Option<String>,
}

impl Turns {
    pub fn activity(&self) -> Activity {
        let running = || self.live().filter(|turn| !turn.is_paused());
        if running().any(|turn| turn.state() != TurnState::Queued) {
            Activity::Writing
        } else if running().next().is_some() || self.has_due() || self.calls.is_some() {
            Activity::Waiting
        } else if self.has_live() {
            Activity::Paused
        } else {
            Activity::Idle
        }
    }

    /// `before_start` says what holds up a reply that is due.
    pub(super) fn wait_reason(&self, before_start: impl FnOnce() -> Wait) -> Option<Wait> {
        (self.activity() == Activity::Waiting).then(|| {
            if self.approval().is_some() {
                Wait::Approval
            } else if self.running_tool().is_some() {
                Wait::Tool
            } else if self.has_live() {
                Wait::Memory
            } else {
                before_start()
            }
        })
    }

    pub fn is_idle(&self) -> bool {
        self.active.is_empty() && self.due.is_empty() && self.calls.is_none()
    }

    /// The engine still owes the last event of a turn, if only of a stopped one.
    pub fn has_active(&self) -> bool {
        !self.active.is_empty()
    }

    /// Some turn is running or paused, so a `Load` would cut it short.
    pub fn has_live(&self) -> bool {
        self.live().next().is_some()
    }

    pub fn has_due(&self) -> bool {
        !self.due.is_empty()
    }

    pub fn can_start(&self) -> bool {
        self.has_due() && !self.has_active()
    }

    pub fn is_paused(&self) -> bool {
        self.hold_next || self.activity() == Activity::Paused
    }

    pub fn is_writing(&self, reply: MessageId) -> bool {
        self.replies().any(|id| id == reply)
    }

    pub fn seed(&self) -> Option<u64> {
        self.first().map(ActiveTurn::seed)
    }

    pub fn approval(&self) -> Option<Approval<'_>> {
        self.calls.as_ref()?.approval()
    }

    pub fn running_tool(&self) -> Option<&Tool> {
        self.calls.as_ref()?.running()
    }

    pub(super) fn is_on_screen(&self) -> bool {
        self.on_screen
    }

    pub(super) fn set_on_screen(&mut self, on_screen: bool) {
        self.on_screen = on_screen;
    }

    pub(super) fn calls_mut(&mut self) -> &mut Option<Calls> {
        &mut self.calls
    }

    /// Adds the results to the tree once every call has one, and says what follows them.
    pub(super) fn finish_calls(&mut self, tree: &mut Tree, outbox: &mut Outbox) -> Option<Next> {
        let calls = self.calls.take_if(|calls| calls.is_done())?;
        // Another process may have deleted it.
        let reply = tree.get(calls.reply())?.id;
        let (results, next) = calls.finish();
        let id = tree.add(Message::new(Some(reply), Role::Tool, results));
        if self.on_screen {
            outbox.update(Update::ToolResults(id));
        }
        Some(next)
    }

    /// The replies of a comparison tend to fail alike, and once is enough to tell.
    pub(super) fn is_new_failure(&mut self, reason: &str) -> bool {
        self.last_failure.replace(reason.into()).as_deref() != Some(reason)
    }

    fn live(&self) -> impl Iterator<Item = &ActiveTurn> {
        self.active.iter().filter(|turn| turn.is_live())
    }

    /// Those that are being written or waited for.
    pub fn replies(&self) -> impl Iterator<Item = MessageId> {
        self.live().map(|turn| &turn.request).chain(&self.due).map(|request| request.reply)
    }

    pub(super) fn first(&self) -> Option<&ActiveTurn> {
        self.active.first()
    }

    pub fn owns(&self, id: TurnId) -> bool {
        self.active.iter().any(|turn| turn.id == id)
    }

    pub(super) fn get_mut(&mut self, id: TurnId) -> Option<&mut ActiveTurn> {
        self.active.iter_mut().find(|turn| turn.id == id)
    }

    pub(super) fn remove(&mut self, id: TurnId) -> Option<ActiveTurn> {
        let index = self.active.iter().position(|turn| turn.id == id)?;
        Some(self.active.remove(index))
    }

    pub(super) fn request(&mut self, request: ReplyRequest) {
        self.due.push(request);
    }

    pub(super) fn take_due(&mut self) -> Vec<ReplyRequest> {
        std::mem::take(&mut self.due)
    }

    /// The model that a comparison needs now. The session's own goes first, since it is loaded.
    pub(super) fn compared_model(&self) -> Option<&Resolved> {
        let next = || self.due.iter().min_by_key(|request| request.model().is_some());
        self.live().map(|turn| &turn.request).next().or_else(next)?.model()
    }

    /// The due requests for the model that is needed now.
    pub(super) fn take_next(&mut self) -> Vec<ReplyRequest> {
        let model = self.compared_model().cloned();
        self.due.extract_if(.., |request| request.model() == model.as_ref()).collect()
    }

    /// `start` is told whether the turn begins paused.
    pub(super) fn start_due(&mut self, mut start: impl FnMut(ReplyRequest, bool) -> ActiveTurn) {
        let paused = std::mem::take(&mut self.hold_next);
        self.last_failure = None;
        let starting = self.take_next().into_iter();
        self.active.extend(starting.map(|request| start(request, paused)));
    }

    pub(super) fn steer(&mut self, steer: Steer, outbox: &mut Outbox) {
        match steer {
            Steer::Pause => self.hold_next = !self.has_live(),
            Steer::Resume => self.hold_next = false,
            _ => {}
        }
        self.active.iter_mut().for_each(|turn| turn.steer(steer.clone(), outbox));
    }

    /// A compared preset, profile or model keeps its own values.
    pub(super) fn tune(&mut self, settings: &Settings, outbox: &mut Outbox) {
        for turn in &mut self.active {
            if matches!(turn.request.variant, None | Some(Variant::Seed(_))) {
                turn.steer(Steer::Tune(settings.clone()), outbox);
            }
        }
    }

    /// Tells the engine which turns are on screen, and whose candidates are watched.
    pub(super) fn follow_screen(&mut self, watch: bool, outbox: &mut Outbox) {
        for (index, turn) in self.active.iter_mut().enumerate() {
            turn.steer(Steer::Foreground(self.on_screen), outbox);
            turn.steer(Steer::Watch(watch && index == 0), outbox);
        }
    }

    /// Stops the turns and calls, and drops the requests, for every reply that `keeps` turns down.
    pub(super) fn cancel_unless(
        &mut self,
        keeps: impl Fn(MessageId, &Tree) -> bool,
        tree: &mut Tree,
        outbox: &mut Outbox,
    ) {
        if let Some(calls) = self.calls.as_mut().filter(|calls| !keeps(calls.reply(), tree)) {
            calls.stop();
            self.finish_calls(tree, outbox);
        }
        let cancelled: Vec<_> = self.due.extract_if(.., |due| !keeps(due.reply, tree)).collect();
        cancelled.iter().for_each(|request| request.drop_if_empty(tree));
        for turn in self.active.iter_mut().filter(|turn| !keeps(turn.request.reply, tree)) {
            turn.steer(Steer::Stop, outbox);
        }
        self.active.sort_by_key(|turn| !turn.is_live());
    }

    /// No more events will come for the active turns.
    pub(super) fn abandon(&mut self, tree: &mut Tree) {
        self.active.drain(..).for_each(|turn| turn.request.drop_if_empty(tree));
    }

    /// Merging with another process's work can give a reply a new id.
    pub(super) fn follow_moves(&mut self, moved: &[(MessageId, MessageId)]) {
        self.calls.iter_mut().for_each(|calls| calls.follow_moves(moved));
        for request in self.active.iter_mut().map(|turn| &mut turn.request).chain(&mut self.due) {
            if let Some(&(_, to)) = moved.iter().find(|&&(from, _)| from == request.reply) {
                request.reply = to;
            }
        }
    }
}
