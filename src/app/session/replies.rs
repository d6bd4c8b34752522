//! A session's replies as the user follows them: their turns, their statistics, and the comparison
//! that they may belong to.

use anyhow::{Context, Result};

use super::comparison::Comparison;
use super::document::Document;
use super::jobs::Jobs;
use super::request::ReplyRequest;
use super::setup::Setup;
use super::turn::ActiveTurn;
use super::turns::Turns;
use crate::app::outbox::Outbox;
use crate::app::services::Services;
use crate::app::stats::Stats;
use crate::chat::{MessageId, Tree};
use crate::engine::{Command, DraftRefusal, ModelInfo, Prepared, Steer, Turn, TurnEvent, TurnId};
use crate::store::Session;

#[derive(Default)]
pub(in crate::app) struct Replies {
    pub(super) turns: Turns,
    /// Of the first turn.
    stats: Stats,
    comparison: Option<Comparison>,
}

impl Replies {
    pub fn stats(&self) -> &Stats {
        &self.stats
    }

    pub fn comparison(&self) -> Option<&Comparison> {
        self.comparison.as_ref()
    }

    /// In a comparison, the one on the branch if that is still being written.
    pub(super) fn active(&self, tree: &Tree) -> Option<MessageId> {
        let leaf = tree.leaf().filter(|&leaf| self.turns.is_writing(leaf));
        leaf.or_else(|| self.turns.replies().next())
    }

    /// Asks for a reply, which ends any comparison.
    pub(super) fn request(&mut self, request: ReplyRequest) {
        self.end_comparison();
        self.turns.request(request);
    }

    pub(super) fn compare(&mut self, comparison: Comparison, document: &mut Document) {
        self.comparison.insert(comparison).request_missing(document, &mut self.turns);
    }

    pub(super) fn resume_comparison(&mut self, document: &mut Document) {
        if let Some(comparison) = self.comparison.as_mut().filter(|_| self.turns.is_idle()) {
            comparison.request_missing(document, &mut self.turns);
        }
    }

    /// Selects one reply of the comparison, stops the others, and returns its label.
    pub(super) fn keep_compared(
        &mut self,
        index: usize,
        tree: &mut Tree,
        outbox: &mut Outbox,
    ) -> Result<String> {
        let all = self.comparison().context("there is no comparison; /compare starts one")?;
        let kept = all.replies.get(index).filter(|&&reply| tree.select(reply));
        let kept = *kept.context("that reply has not been written; keep another")?;
        let label = all.labels[index].clone();
        self.end_comparison();
        self.turns.cancel_unless(|id, _| id == kept, tree, outbox);
        Ok(label)
    }

    pub(super) fn end_comparison(&mut self) {
        self.comparison = None;
    }

    /// For when the statistics and the comparison no longer describe the session.
    pub(super) fn reset(&mut self) {
        (self.comparison, self.stats) = (None, Stats::default());
    }

    /// Sends the engine a turn for each reply that is due on this model.
    pub(super) fn start_due(
        &mut self,
        session: &Session,
        setup: &Setup,
        jobs: &Jobs,
        model: &ModelInfo,
        with: &mut Services,
    ) {
        let (foreground, mut commands) = (self.turns.is_on_screen(), Vec::new());
        self.turns.start_due(|mut request, paused| {
            request.notes = jobs.notes_for(request.reply, &session.tree);
            let (turn, preset) = setup.turn(session, &request, with);
            let watch = foreground && with.watch && commands.is_empty();
            let turn = Turn { paused, foreground, watch, ..turn };
            tracing::debug!(turn = turn.id, session = %session.id, "generating");
            let active = ActiveTurn::new(&turn, request, model, preset, setup.options().limit());
            commands.push(Command::Generate(Box::new(turn)));
            active
        });
        // Sent back to back, they share one evaluation of their prompt.
        commands.into_iter().for_each(|command| with.outbox.command(command));
    }

    pub fn steer(&mut self, steer: Steer, outbox: &mut Outbox) {
        self.stats.restart_rate();
        self.turns.steer(steer, outbox);
    }

    /// Stops every turn, and drops every request.
    pub(super) fn cancel(&mut self, tree: &mut Tree, outbox: &mut Outbox) {
        self.turns.cancel_unless(|_, _| false, tree, outbox);
        self.stats.end_turn();
    }

    /// Stops every turn, but keeps the requests for the model that loads next.
    pub(super) fn stop_for_load(&mut self, outbox: &mut Outbox) {
        self.turns.steer(Steer::Stop, outbox);
        self.stats.end_turn();
        self.stats.usage = None;
    }

    /// No more events will come for the active turns.
    pub(super) fn abandon(&mut self, tree: &mut Tree) {
        self.turns.abandon(tree);
        self.stats.end_turn();
    }

    pub(super) fn enter(&mut self) {
        self.turns.set_on_screen(true);
    }

    pub(super) fn leave(&mut self) {
        self.turns.set_on_screen(false);
        self.stats.encoding = None;
    }

    /// `watch` says whether the user is looking at the candidates of the session on screen.
    pub(super) fn follow_screen(&mut self, watch: bool, outbox: &mut Outbox) {
        let watch = watch && self.turns.is_on_screen();
        self.turns.follow_screen(watch, outbox);
        if !watch {
            self.stats.candidates.clear();
        }
    }

    /// Applies the event to the turn's reply, and returns the turn.
    pub(super) fn follow(
        &mut self,
        id: TurnId,
        event: &TurnEvent,
        tree: &mut Tree,
    ) -> Option<&mut ActiveTurn> {
        let is_first = self.turns.first().is_some_and(|turn| turn.id == id);
        let turn = self.turns.get_mut(id)?;
        turn.follow(event, tree);
        if is_first && (turn.is_live() || !matches!(event, TurnEvent::Evaluating { .. })) {
            self.stats.record(event);
            self.stats.looping = turn.is_looping();
        }
        Some(turn)
    }

    /// After its last event.
    pub(super) fn remove(&mut self, id: TurnId) -> Option<ActiveTurn> {
        self.turns.remove(id).inspect(|_| self.stats.looping = false)
    }

    /// The engine has measured the draft, for a window of `size` tokens.
    pub(super) fn on_prepared(&mut self, result: Result<Prepared, DraftRefusal>, size: usize) {
        if self.turns.is_idle() {
            self.stats.record_prepared(result, size);
        }
    }

    /// The engine has done so many steps of encoding an image.
    pub fn on_encoding(&mut self, done: usize, total: usize) {
        self.stats.encoding = (done < total).then_some((done, total));
    }

    pub(super) fn stop_encoding(&mut self, outbox: &mut Outbox) {
        if self.stats.encoding.take().is_some() {
            outbox.command(Command::StopEncoding);
        }
    }
}
