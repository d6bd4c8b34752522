//! Draws the tokens of one reply, and follows the user's steering. It knows nothing of the KV cache.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};

use super::runtime::Runtime;
use crate::chat::stream::Phase;
use crate::chat::{Conversation, StopReason, TokenKind, ToolChoice, Window};
use crate::engine::grammar::{Calling, Grammar};
use crate::engine::output::Output;
use crate::engine::pace::Pace;
use crate::engine::protocol::{Constraint, Event, Steer, Turn, TurnEvent, TurnId, TurnStats};
use crate::sampling::{self, HISTORY_CAPACITY, Mask, Sampler, TokenId};

/// How many candidates the panel is sent.
const CANDIDATES: usize = 12;
/// A fast model would otherwise explain many more tokens than the screen can show.
const CANDIDATES_EVERY: Duration = Duration::from_millis(50);

pub enum Drawn {
    Token(TokenId),
    /// The reply's last token.
    Last(TokenId, StopReason),
    EndOfTurn,
}

pub struct Writer<'a> {
    runtime: Runtime<'a>,
    id: TurnId,
    /// Its last message is the reply, which grows here as it does at the front end.
    conversation: Conversation,
    sampler: Sampler,
    grammar: Option<Grammar>,
    /// The grammar is the user's, which leaves no place to close the reasoning.
    is_constrained: bool,
    /// `None` if the reply may call no tool.
    calling: Option<Calling>,
    output: Output,
    limit: usize,
    /// How many more tokens of reasoning are allowed.
    reasoning_budget: Option<usize>,
    /// Its reasoning has been closed for it once. After a second time it must answer, not call.
    was_cut_short: bool,
    /// Tokens to take instead of drawing.
    forced: VecDeque<TokenId>,
    pace: Pace,
    paused_since: Option<Instant>,
    /// `None` while nobody watches the candidates.
    explain_at: Option<Instant>,
    wants_top_odds: bool,
}

impl<'a> Writer<'a> {
    /// Checks the turn, and sends `Accepted` with its first window.
    pub fn start(runtime: Runtime<'a>, turn: Turn) -> Result<(Self, Window)> {
        let (requested, model) = (Instant::now(), runtime.model);
        let mut conversation = turn.prompt.conversation;
        let written = conversation.begin_reply(model.vocabulary.id()).text.len();
        Calling::check(runtime.planner.prompter, &conversation)?;
        // A reply that must be a call has no answer to constrain.
        let constraint = turn.constraint.filter(|_| !conversation.tool_choice.forces_a_call());
        if constraint.is_some() {
            // The constraint covers the whole reply, which leaves no place to think.
            conversation.thinking = Some(false);
        }
        turn.settings.check_vocabulary(model.vocabulary.size())?;
        if turn.first_token.is_some_and(|token| token as usize >= model.vocabulary.size()) {
            bail!("that token is not in this model's vocabulary; type the text instead");
        }
        let window = runtime.planner.plan(&conversation, turn.prompt.reserve)?;
        let grammar =
            constraint.as_ref().map(|source| resume_grammar(runtime, source, &conversation));
        // Calls count only at the end of the turn.
        let calling = Calling::new(&model.vocabulary, &conversation, &window.format);
        let calling = calling.filter(|_| !turn.ignore_eos);

        let mut sampler = Sampler::new(model.facts.clone(), turn.settings, turn.seed);
        let mut banned = model.banned(turn.ignore_eos, turn.endless.then_some(&window.format));
        banned.extend(forbidden_marker(runtime, &conversation));
        sampler.set_banned(banned);
        sampler
            .set_history(&runtime.planner.prompter.recent_tokens(&conversation, HISTORY_CAPACITY));
        let mut output = Output::new(runtime.emit.clone(), turn.id, requested, written);
        if !conversation.raw && !turn.ignore_eos && grammar.is_none() {
            output.end_at_terminator();
        }
        // Some templates have no switch for it, so the block is closed as it opens.
        let no_thinking = (conversation.wants_thinking() == Some(false)).then_some(0);
        let reasoning_budget = no_thinking.or(turn.reasoning_budget).filter(|_| !conversation.raw);
        let mut writer = Self {
            runtime,
            id: turn.id,
            conversation,
            sampler,
            grammar: grammar.transpose()?,
            is_constrained: constraint.is_some(),
            calling,
            output,
            limit: turn.limit.unwrap_or(usize::MAX),
            reasoning_budget,
            was_cut_short: false,
            forced: turn.first_token.into_iter().collect(),
            pace: Pace::new(turn.paused),
            paused_since: None,
            explain_at: turn.watch.then_some(requested),
            wants_top_odds: turn.wants_top_odds,
        };
        writer.announce(TurnEvent::Accepted {
            usage: window.usage.clone(),
            cut: window.cut,
            opened_reasoning: window.opened_reasoning,
            format: window.format.clone(),
            recalled: window.recalled.clone(),
        });
        writer.constrain_from_the_start(constraint.as_ref());
        Ok((writer, window))
    }

    fn constrain_from_the_start(&mut self, constraint: Option<&Constraint>) {
        let (Some(calling), Some(reply)) = (&self.calling, self.conversation.open_reply()) else {
            return;
        };
        if self.conversation.tool_choice.forces_a_call() {
            let may_think = self.conversation.wants_thinking() != Some(false);
            self.grammar = calling.forced_grammar(reply, may_think);
        } else if matches!(constraint, Some(Constraint::JsonSchema(_)))
            && reply.text.is_empty()
            && let Some(call) = calling.forced_grammar(reply, false)
        {
            self.grammar = self.grammar.take().map(|answer| answer.or(call));
        }
    }

    pub fn id(&self) -> TurnId {
        self.id
    }

    pub fn conversation(&self) -> &Conversation {
        &self.conversation
    }

    /// How many tokens the limit still allows.
    pub fn left(&self) -> usize {
        self.limit - self.output.generated()
    }

    pub fn has_fixed_seed(&self) -> bool {
        self.sampler.settings().seed.is_some()
    }

    pub fn is_paused(&self) -> bool {
        self.pace.is_paused()
    }

    /// Applies the event to the reply here, and sends it to the front end.
    pub fn announce(&mut self, event: TurnEvent) {
        event.apply(self.conversation.reply_mut(), self.runtime.model.vocabulary.id());
        (self.runtime.emit)(Event::Turn(self.id, event));
    }

    pub fn steer(&mut self, steer: Steer) {
        let mut watched = self.explain_at.is_some();
        match steer {
            Steer::Tune(settings) if settings != *self.sampler.settings() => {
                let offset = self.output.shown_bytes();
                self.announce(TurnEvent::Tuned { offset, settings: settings.clone() });
                self.sampler.set_settings(settings);
            }
            Steer::Pause => self.pace.pause(),
            Steer::Step => self.pace.step(),
            Steer::Resume => self.pace.resume(),
            Steer::AnswerNow => self.close_reasoning(),
            Steer::Watch(on) => watched = on,
            Steer::Tune(_) | Steer::Stop | Steer::Abandon | Steer::Foreground(_) => {}
        }
        self.explain_at = watched.then(Instant::now);
    }

    /// The next token from these logits, or `None` while paused. `used` is the window's length.
    pub fn draw(&mut self, logits: &[f32], used: usize) -> Result<Option<Drawn>> {
        self.try_draw(logits, used).map_err(|error| {
            // A grammar that has given up refuses every token, which is not the cause.
            let failure = self.grammar.as_ref().and_then(Grammar::failure);
            failure.map_or(error, |why| anyhow!("{why}"))
        })
    }

    fn try_draw(&mut self, logits: &[f32], used: usize) -> Result<Option<Drawn>> {
        self.show_candidates(logits)?;
        if self.pace.is_paused() {
            self.paused_since.get_or_insert_with(Instant::now);
            return Ok(None);
        }
        if let Some(since) = self.paused_since.take() {
            self.output.leave_out(since.elapsed());
        }
        self.pace.count_token();
        self.spend_reasoning_budget();
        let mut id = match self.forced.pop_front() {
            Some(id) => id,
            None => self.sampler.sample(logits, mask(&mut self.grammar))?,
        };
        let vocabulary = &self.runtime.model.vocabulary;
        if vocabulary.kind(id) == TokenKind::End && self.has_call_in_open_reasoning() {
            self.close_reasoning();
            id = self.forced.pop_front().unwrap_or(id);
        }
        if vocabulary.kind(id) == TokenKind::End {
            return Ok(Some(Drawn::EndOfTurn));
        }
        if self.grammar.as_mut().is_some_and(|grammar| !grammar.accept(id)) {
            bail!("the grammar does not allow that token; pick another");
        }
        self.sampler.accept(id);
        if self.wants_top_odds {
            self.announce(TurnEvent::TopOdds(Box::new(sampling::inspect_top(logits, id).1)));
        }
        let is_stopped = self.output.push(
            sampling::inspect(logits, id),
            vocabulary.piece(id),
            &self.sampler.settings().stop,
            self.conversation.reply_mut(),
            used + 1,
        );
        if let (None, Some(calling), Some(start)) =
            (&self.grammar, &mut self.calling, self.output.splitter().calls_start())
        {
            self.grammar = calling.begun_grammar(&self.conversation.reply_mut().text[start..]);
        }
        Ok(Some(match (is_stopped, self.left()) {
            (true, _) => Drawn::Last(id, self.output.stop_reason(self.conversation.reply_mut())),
            (false, 0) => Drawn::Last(id, StopReason::Limit),
            _ => Drawn::Token(id),
        }))
    }

    /// Sends the turn's last event.
    pub fn finish(mut self, outcome: Result<StopReason>, used: usize, stats: TurnStats) {
        let stats = self.output.finish(used, stats);
        tracing::info!(self.id, stop = ?outcome.as_ref().ok(), ?stats, "a turn ended");
        if let (Ok(StopReason::Eos), Some(calling), Some(start)) =
            (&outcome, &self.calling, self.output.splitter().calls_start())
        {
            let shown = &self.conversation.reply_mut().text[..self.output.shown_bytes()];
            let calls = calling.read(shown, start);
            tracing::debug!(self.id, calls = calls.len(), "read the reply's calls");
            calls.into_iter().for_each(|call| self.announce(TurnEvent::ToolCall(call)));
        }
        self.announce(match outcome {
            Ok(stop) => TurnEvent::Done { stop, stats },
            Err(error) => TurnEvent::Failed(format!("{error:#}")),
        });
    }

    fn is_reasoning(&self) -> bool {
        match self.output.generated() {
            0 => {
                self.conversation.open_reply().is_some_and(|r| r.split_reasoning().closer.is_some())
            }
            _ => matches!(self.output.splitter().phase(), Phase::Reasoning { .. }),
        }
    }

    /// Qwen 3.5 often writes a call inside its reasoning and ends the turn. Such a call does not
    /// count, so the reasoning is closed instead, and the model may make the call again.
    fn has_call_in_open_reasoning(&self) -> bool {
        let reply = self.conversation.open_reply().filter(|_| !self.was_cut_short);
        self.is_reasoning()
            && reply.zip(self.calling.as_ref()).is_some_and(|(reply, it)| it.occurs_in(&reply.text))
    }

    fn spend_reasoning_budget(&mut self) {
        match self.reasoning_budget {
            Some(0) => self.close_reasoning(),
            Some(left) if self.is_reasoning() => self.reasoning_budget = Some(left - 1),
            _ => {}
        }
    }

    fn close_reasoning(&mut self) {
        if self.forced.is_empty()
            && !self.is_constrained
            && self.is_reasoning()
            && let Some(split) = self.conversation.open_reply().map(|reply| reply.split_reasoning())
        {
            // Given the choice each time, gpt-oss could start to reason again without end.
            let may_call = self.calling.is_some() && !self.was_cut_short;
            let closer = if may_call { split.closer_before_calls() } else { split.closer };
            let prompter = self.runtime.planner.prompter;
            self.forced = prompter.trusted_tokens(closer.unwrap_or_default()).into();
            self.was_cut_short = true;
        }
    }

    /// A paused reply shows each token's candidates once, and again after each change.
    fn show_candidates(&mut self, logits: &[f32]) -> Result<()> {
        let (Some(due), now) = (self.explain_at, Instant::now()) else { return Ok(()) };
        let is_newly_paused = self.pace.is_paused() && self.paused_since.is_none();
        if is_newly_paused || now >= due {
            let never = Duration::from_secs(u32::MAX.into());
            self.explain_at =
                Some(now + if self.pace.is_paused() { never } else { CANDIDATES_EVERY });
            let candidates = self.sampler.explain(logits, mask(&mut self.grammar), CANDIDATES)?;
            self.announce(TurnEvent::Candidates(candidates));
        }
        Ok(())
    }
}

fn mask(grammar: &mut Option<Grammar>) -> Option<&mut dyn Mask> {
    grammar.as_mut().map(|grammar| grammar as &mut dyn Mask)
}

/// The token that starts a call, if tools are shown but may not be called.
fn forbidden_marker(runtime: Runtime, conversation: &Conversation) -> Option<TokenId> {
    let prompter = runtime.planner.prompter;
    let is_forbidden =
        conversation.tool_choice == ToolChoice::None && !conversation.tools.is_empty();
    let marker = is_forbidden.then(|| prompter.call_format()?.marker())??;
    let tokens = prompter.trusted_tokens(marker);
    tokens.into_iter().find(|&token| prompter.vocabulary().kind(token) != TokenKind::Text)
}

/// The grammar, moved past the part of the reply that is already written.
fn resume_grammar(
    runtime: Runtime,
    constraint: &Constraint,
    conversation: &Conversation,
) -> Result<Grammar> {
    let mut grammar = Grammar::new(runtime.model, constraint).map_err(|error| anyhow!(error))?;
    let reply = conversation.messages[conversation.messages.len() - 1..].to_vec();
    let reply = Conversation { messages: reply, ..Conversation::default() };
    let written = runtime.planner.prompter.recent_tokens(&reply, usize::MAX);
    if !written.into_iter().all(|token| grammar.accept(token)) {
        bail!("the reply so far does not match the grammar; regenerate it instead");
    }
    Ok(grammar)
}
