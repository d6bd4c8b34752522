//! Writes one reply: hold the window, take commands, draw a token, and swap when it is full.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, anyhow, bail};

use super::grammar::Grammar;
use super::memory::{Goal, Work};
use super::model::MemoryKind;
use super::output::Output;
use super::speculate::Speculator;
use super::worker::Worker;
use super::{Command, Event, SwapReport, Turn, TurnEvent, TurnId, TurnStats};
use crate::chat::{Conversation, StopReason, TokenKind, Window};
use crate::sampling::{self, HISTORY_CAPACITY, Mask, Sampler, TokenId};

/// How many candidates the panel is sent.
const CANDIDATES: usize = 12;
/// A fast model would otherwise explain many more tokens than the screen can show.
const CANDIDATES_EVERY: Duration = Duration::from_millis(50);

pub fn run(worker: &mut Worker, turn: Turn) {
    let id = turn.id;
    let last = match Generation::start(worker, turn).and_then(Generation::run) {
        Ok((stop, stats)) => TurnEvent::Done { stop, stats },
        Err(error) => TurnEvent::Failed(format!("{error:#}")),
    };
    worker.emit(Event::Turn(id, last));
    // Work ahead is about to go past this point, and continuing the reply comes back to it.
    let _ = worker.memory.checkpoint();
}

struct Generation<'w, 'a> {
    worker: &'w mut Worker<'a>,
    id: TurnId,
    /// Its last message is the reply, which grows here as it does at the front end.
    conversation: Conversation,
    window: Window,
    sampler: Sampler,
    grammar: Option<Grammar>,
    speculator: Option<Speculator>,
    output: Output,
    limit: usize,
    /// Tokens to take instead of drawing.
    forced: VecDeque<TokenId>,
    /// `Some` while paused: how many tokens may still be written.
    steps: Option<usize>,
    explained: Option<Instant>,
    stats: TurnStats,
}

impl<'w, 'a> Generation<'w, 'a> {
    fn start(worker: &'w mut Worker<'a>, turn: Turn) -> Result<Self> {
        let requested = Instant::now();
        let model = worker.model;
        let mut conversation = turn.prompt.conversation;
        let reply = conversation.begin_reply(model.vocabulary.id());
        let written = reply.text.len();
        if turn.constraint.is_some() {
            // The grammar covers the whole reply, which leaves no place to think.
            conversation.thinking = Some(false);
        }
        turn.settings.check_vocabulary(model.vocabulary.size())?;
        if turn.first_token.is_some_and(|token| token as usize >= model.vocabulary.size()) {
            bail!("that token is not in this model's vocabulary; type the text instead");
        }
        let grammar = turn
            .constraint
            .map(|source| resume_grammar(worker, &source, &conversation))
            .transpose()?;
        let window = worker.planner.plan(&conversation, turn.prompt.reserve)?;

        let opened_reasoning = window.opened_reasoning;
        let reply = conversation.reply_mut().reply.get_or_insert_default();
        (reply.cut, reply.opened_reasoning) = (window.cut, opened_reasoning);
        let accepted = TurnEvent::Accepted {
            usage: window.usage.clone(),
            cut: window.cut,
            opened_reasoning,
            format: window.format.clone(),
        };
        worker.emit(Event::Turn(turn.id, accepted));
        worker.claim(turn.prompt.cache.as_ref(), &window.tokens);
        worker.draft_start = None;
        worker.host.watching = turn.watch;

        let mut sampler = Sampler::new(model.facts.clone(), turn.settings, turn.seed);
        sampler.set_banned(model.banned(turn.ignore_eos, turn.endless));
        sampler
            .set_history(&worker.planner.prompter.recent_tokens(&conversation, HISTORY_CAPACITY));
        let rewinds = worker.memory.kind() != MemoryKind::Recurrent;
        Ok(Self {
            id: turn.id,
            conversation,
            window,
            sampler,
            grammar,
            speculator: worker.setup.guess_cost.filter(|_| rewinds).map(Speculator::new),
            output: Output::new(worker.host.emit.clone(), turn.id, requested, written),
            limit: turn.limit.unwrap_or(usize::MAX),
            forced: turn.first_token.into_iter().collect(),
            explained: None,
            steps: turn.paused.then_some(0),
            stats: TurnStats::default(),
            worker,
        })
    }

    fn run(mut self) -> Result<(StopReason, TurnStats)> {
        let stop = self.write();
        let stats = self.output.finish(self.window.tokens.len(), self.stats);
        Ok((stop?, stats))
    }

    fn write(&mut self) -> Result<StopReason> {
        let prompt = self.hold_window()?;
        (self.stats.reused_tokens, self.stats.evaluated_tokens) = (prompt.reused, prompt.evaluated);
        let mut held = prompt.finished;
        while held {
            if self.output.generated() >= self.limit {
                return Ok(StopReason::Limit);
            }
            if !self.take_commands()? {
                break;
            }
            if let Some(stop) = self.write_token()? {
                return Ok(stop);
            }
            // The last token stays unevaluated, so that continuing needs no rewind.
            if self.output.generated() >= self.limit {
                return Ok(StopReason::Limit);
            }
            held = self.advance()?;
        }
        Ok(StopReason::Cancel)
    }

    /// Evaluates a new prompt or a swapped window.
    fn hold_window(&mut self) -> Result<Work> {
        let Self { worker, window, conversation, id, .. } = self;
        let checkpoints = worker.checkpoints(conversation, window)?;
        let goal = worker.goal(window, &checkpoints);
        let (swap, host) = (window.is_swapped(), &mut *worker.host);
        let work = worker.memory.hold(goal, &mut |done, total| {
            (host.emit)(Event::Turn(*id, TurnEvent::Evaluating { done, total, swap }));
            !host.inbox.waiting().any(ends_turn)
        })?;
        // A pause here brings no token that would tell the front end that the reading is over.
        if work.finished && work.evaluated > 0 {
            let (done, total) = (work.evaluated, work.evaluated);
            (worker.host.emit)(Event::Turn(*id, TurnEvent::Evaluating { done, total, swap }));
        }
        if swap && work.finished {
            let before = worker.planner.length_before(conversation, window)?;
            let report = SwapReport {
                kept: work.reused - work.shifted,
                dropped: before.saturating_sub(window.tokens.len()),
                reevaluated: work.evaluated,
                shifted: work.shifted,
                batches: work.batches,
                max_batch: work.max_batch,
            };
            self.stats.swaps += 1;
            self.emit(TurnEvent::Swapped {
                report,
                usage: self.window.usage.clone(),
                cut: self.window.cut,
            });
        }
        Ok(work)
    }

    /// Gets the logits after the token just written. Returns false if the turn was ended first.
    fn advance(&mut self) -> Result<bool> {
        if self.worker.host.inbox.waiting().any(ends_turn) {
            return Ok(false);
        }
        let size = self.worker.planner.size;
        if self.window.tokens.len() >= size {
            self.window = self.worker.planner.plan(&self.conversation, 0)?;
            self.conversation.reply_mut().reply.get_or_insert_default().cut = self.window.cut;
            return Ok(self.hold_window()?.finished);
        }
        let tokens = &self.window.tokens;
        let guess = self.speculator.as_mut().map_or(&[][..], |speculator| speculator.guess(tokens));
        let useful = (size - tokens.len()).min(self.limit - self.output.generated()) - 1;
        let guess = &guess[..guess.len().min(useful)];
        let goal = Goal { guess, shift: false, ..self.worker.goal(&self.window, &[]) };
        Ok(self.worker.memory.hold(goal, &mut |_, _| true)?.finished)
    }

    /// Acts on every command that has come, waiting for more while paused. Returns false if one
    /// ends the turn.
    fn take_commands(&mut self) -> Result<bool> {
        loop {
            let command = match self.worker.host.inbox.poll() {
                Some(command) => command,
                None => {
                    self.show_candidates()?;
                    if self.steps != Some(0) {
                        self.steps = self.steps.map(|steps| steps - 1);
                        return Ok(true);
                    }
                    let paused = Instant::now();
                    let command = self
                        .worker
                        .host
                        .inbox
                        .wait(None)
                        .unwrap_or(Command::Steer(0, crate::engine::Steer::Stop));
                    self.output.leave_out(paused.elapsed());
                    command
                }
            };
            match command {
                ending if ends_turn(&ending) => {
                    self.worker.host.inbox.put_back(ending);
                    return Ok(false);
                }
                Command::Steer(_, crate::engine::Steer::Tune(settings))
                    if settings != *self.sampler.settings() =>
                {
                    self.emit(TurnEvent::Tuned {
                        offset: self.output.shown_bytes(),
                        settings: settings.clone(),
                    });
                    self.sampler.set_settings(settings);
                }
                Command::Steer(_, crate::engine::Steer::Pause) => self.steps = Some(0),
                Command::Steer(_, crate::engine::Steer::Step) => {
                    self.steps = Some(self.steps.map_or(1, |steps| steps + 1))
                }
                Command::Steer(_, crate::engine::Steer::Resume) => self.steps = None,
                Command::Steer(_, crate::engine::Steer::AnswerNow) => self.close_reasoning(),
                other => self.worker.answer(other),
            }
        }
    }

    fn close_reasoning(&mut self) {
        let closer =
            self.conversation.open_reply().and_then(|reply| reply.split_reasoning().closer);
        if let Some(closer) = closer.filter(|_| self.forced.is_empty() && self.grammar.is_none()) {
            self.forced.extend(self.worker.planner.prompter.trusted_tokens(closer));
        }
    }

    fn show_candidates(&mut self) -> Result<()> {
        let due = self.steps.is_some()
            || self.explained.is_none_or(|last| last.elapsed() >= CANDIDATES_EVERY);
        if self.worker.host.watching && due {
            self.explained = Some(Instant::now());
            let logits =
                self.worker.memory.logits_after(self.window.tokens.len()).context(NO_LOGITS)?;
            let candidates = self.sampler.explain(logits, mask(&mut self.grammar), CANDIDATES)?;
            self.emit(TurnEvent::Candidates(candidates));
        }
        Ok(())
    }

    /// Draws a token and shows it. Returns why the reply ends, if it does.
    fn write_token(&mut self) -> Result<Option<StopReason>> {
        let Worker { memory, host, model, .. } = &mut *self.worker;
        let logits = memory.logits_after(self.window.tokens.len()).context(NO_LOGITS)?;
        (host.observer)(&self.window.tokens, logits);
        let id = match self.forced.pop_front() {
            Some(id) => id,
            None => self.sampler.sample(logits, mask(&mut self.grammar))?,
        };
        if model.vocabulary.kind(id) == TokenKind::End {
            return Ok(Some(StopReason::Eos));
        }
        if self.grammar.as_mut().is_some_and(|grammar| !grammar.accept(id)) {
            bail!("the grammar does not allow that token; pick another");
        }
        self.sampler.accept(id);
        if let Some(speculator) = &mut self.speculator {
            speculator.learn(id);
        }
        self.window.tokens.push(id);
        let stopped = self.output.push(
            sampling::inspect(logits, id),
            model.vocabulary.piece(id),
            &self.sampler.settings().stop,
            self.conversation.reply_mut(),
            self.window.tokens.len(),
        );
        Ok(stopped.then_some(StopReason::Stop))
    }

    fn emit(&self, event: TurnEvent) {
        self.worker.emit(Event::Turn(self.id, event));
    }
}

const NO_LOGITS: &str = "the model gave no logits";

pub fn ends_turn(command: &Command) -> bool {
    matches!(
        command,
        Command::Steer(_, crate::engine::Steer::Stop) | Command::Generate(_) | Command::Load { .. }
    )
}

fn mask(grammar: &mut Option<Grammar>) -> Option<&mut dyn Mask> {
    grammar.as_mut().map(|grammar| grammar as &mut dyn Mask)
}

/// The grammar, moved past the part of the reply that is already written.
fn resume_grammar(
    worker: &Worker,
    source: &super::Constraint,
    conversation: &Conversation,
) -> Result<Grammar> {
    let mut grammar =
        Grammar::new(worker.model, source, &Default::default()).map_err(|error| anyhow!(error))?;
    let reply = conversation.messages[conversation.messages.len() - 1..].to_vec();
    let reply = Conversation { messages: reply, ..Conversation::default() };
    let written = worker.planner.prompter.recent_tokens(&reply, usize::MAX);
    if !written.into_iter().all(|token| grammar.accept(token)) {
        bail!("the reply so far does not match the grammar; regenerate it instead");
    }
    Ok(grammar)
}
