//! Applies a turn's events to its reply, in whichever session that now is.

use std::time::Instant;

use super::turns::Request;
use super::{App, DEFAULT_LIMIT, Limit, Phase, Update};
use crate::chat::{Message, Reply, StopReason};
use crate::engine::{Turn, TurnEvent, TurnId};
use crate::sampling::Settings;
use crate::store::SessionId;

/// The turn that the engine has.
pub(super) struct Running {
    id: TurnId,
    pub session: SessionId,
    pub request: Request,
    pub seed: u64,
    pub stopped: bool,
    pub paused: bool,
    accepted: bool,
    settings: Settings,
    preset: Option<String>,
    model: String,
    tokenizer: u64,
    raw: bool,
    limit: Limit,
    phase: Phase,
    /// Reasoning time from before the reply was continued, and the time of this turn's first token.
    reasoning_clock: Option<(u64, u64)>,
}

impl Running {
    /// `None` without a model.
    pub fn new(app: &App, turn: &Turn, request: Request) -> Option<Self> {
        let info = app.model_info()?;
        Some(Self {
            id: turn.id,
            session: app.session.id,
            seed: turn.seed,
            stopped: false,
            paused: turn.paused,
            accepted: false,
            settings: turn.settings.clone(),
            preset: request.preset.clone().or(app.effective.preset.clone()),
            model: info.name.clone(),
            tokenizer: info.vocabulary.id(),
            raw: turn.prompt.conversation.raw,
            limit: app.reply_options.limit(),
            phase: Phase::Undecided,
            reasoning_clock: None,
            request,
        })
    }

    fn apply(&mut self, event: &TurnEvent, message: &mut Message) {
        event.apply(message, self.tokenizer);
        match event {
            TurnEvent::Accepted { .. } => {
                let offset = message.text.len();
                self.record_origin(message.reply.get_or_insert_default(), offset);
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

    /// A continued reply keeps the seed and settings that it began with.
    fn record_origin(&self, reply: &mut Reply, offset: usize) {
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

    fn time_reasoning(&mut self, reply: &mut Reply, now_ms: u64) {
        let earlier = reply.reasoning_ms.unwrap_or(0);
        let (earlier, since) = *self.reasoning_clock.get_or_insert((earlier, now_ms));
        reply.reasoning_ms = Some(earlier + now_ms.saturating_sub(since));
    }
}

impl App {
    pub(super) fn on_turn_event(&mut self, id: TurnId, event: TurnEvent) {
        let Some(mut turn) = self.turns.running.take_if(|turn| turn.id == id) else { return };
        let reply = turn.request.reply;
        turn.accepted |= matches!(event, TurnEvent::Accepted { .. });
        let changes_reply =
            !matches!(event, TurnEvent::Evaluating { .. } | TurnEvent::Candidates(_));
        if changes_reply && let Some(session) = self.session_mut(turn.session) {
            session.tree.update(reply, |message| turn.apply(&event, message));
        }
        let shows = !(turn.stopped && matches!(event, TurnEvent::Evaluating { .. }));
        if turn.session == self.session.id && shows {
            self.stats.record(&event);
        }

        self.updates.push(Update::Turn(reply, event.clone()));
        match event {
            TurnEvent::Done { stop, .. } => self.on_done(&turn, stop),
            TurnEvent::Failed(reason) => self.on_failed(&turn, reason),
            event => {
                self.turns.running = Some(turn);
                if matches!(event, TurnEvent::Token { .. }) {
                    self.save_soon();
                    // A front end that is busy with tokens may not get to its timer.
                    self.tick(Instant::now());
                }
            }
        }
    }

    fn on_done(&mut self, turn: &Running, stop: StopReason) {
        match (stop, turn.limit) {
            (StopReason::Cancel, _) => self.drop_if_empty(turn.session, &turn.request),
            (StopReason::Limit, Limit::Default) => self.notice(format!(
                "The reply stopped at the default limit of {DEFAULT_LIMIT} tokens; \
                 n-predict -1 lifts it"
            )),
            _ => {}
        }
        self.save_now();
        let goes_on = !turn.stopped && turn.request.preset.is_some() && self.compare_next();
        if !goes_on {
            self.advance();
        }
    }

    fn on_failed(&mut self, turn: &Running, reason: String) {
        self.error(reason);
        self.unqueue();
        let untouched_since =
            turn.session == self.session.id && self.session.tree.leaf() == Some(turn.request.reply);
        if !turn.accepted && untouched_since {
            self.withdraw(&turn.request);
        } else {
            self.drop_if_empty(turn.session, &turn.request);
            self.save_now();
        }
        self.advance();
    }

    /// Removes a reply that ended before its first word, unless the conversation went on from it.
    pub(super) fn drop_if_empty(&mut self, session: SessionId, request: &Request) {
        let Some(tree) = self.session_mut(session).map(|session| &mut session.tree) else { return };
        let is_empty = tree.get(request.reply).is_some_and(|reply| reply.text.is_empty());
        if !is_empty || !tree.children(Some(request.reply)).is_empty() {
            return;
        }
        let was_only_addition = tree.leaf() == Some(request.reply) && request.added == tree.leaf();
        tree.remove(request.reply);
        if let Some(leaf) = request.previous_leaf.filter(|_| was_only_addition) {
            tree.select(leaf);
        }
        self.save_soon();
    }
}
