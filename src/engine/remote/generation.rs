//! Writes one reply, in as many requests as its changes, pauses and swaps need.

use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};

use super::chunk::Piece;
use super::client::Interrupted;
use super::connection::Connection;
use super::estimator::Plan;
use super::mailbox::Mailbox;
use super::requester::{ActiveRequest, Requester};
use super::schema::Schema;
use super::stream::Item;
use super::writer::ReplyWriter;
use crate::chat::{
    Message, Part, ReplyFormat, Role, Span, SpanKind, StopReason, ToolCall, ToolChoice,
};
use crate::engine::pace::Pace;
use crate::engine::protocol::{Constraint, Event, Steer, SwapReport, Turn, TurnEvent, TurnStats};
use crate::engine::thread::Emit;
use crate::sampling::Settings;

/// A server that keeps to a reasoning budget needs a few tokens to close the reasoning.
const BUDGET_SLACK: usize = 8;
/// How often a background job looks whether the other turns have ended.
const IDLE_POLL: Duration = Duration::from_millis(20);
const GETS_ONLY_NAMES: &str =
    "This server cannot see this chat's images, so it gets only their names";
const THINKS_ANYWAY: &str = "This server cannot turn this model's thinking off";

pub struct Generation<'a> {
    connection: &'a Connection,
    steering: Mailbox<Steer>,
    emit: Emit,
    /// Its reply grows here as it does at the front end, and its settings follow each `Tune`.
    turn: Turn,
    /// The reply had no text before this turn.
    is_new: bool,
    /// The settings that the front end knows the reply to be written with, once it is accepted.
    announced: Settings,
    is_accepted: bool,
    pace: Pace,
    requester: Requester<'a>,
    request: Option<ActiveRequest>,
    writer: ReplyWriter,
    stats: TurnStats,
}

impl<'a> Generation<'a> {
    pub fn new(
        connection: &'a Connection,
        mut turn: Turn,
        steering: Receiver<Steer>,
        emit: Emit,
    ) -> Self {
        let may_reason = !turn.prompt.conversation.raw && turn.constraint.is_none();
        let tokenizer = connection.estimator().vocabulary().id();
        let message = turn.prompt.conversation.begin_reply(tokenizer);
        let is_new = message.text.is_empty();
        if is_new {
            let reply = message.reply.get_or_insert_default();
            reply.opened_reasoning = false;
            reply.format = if may_reason { ReplyFormat::unknown() } else { ReplyFormat::default() };
        }
        let mut writer = ReplyWriter::new(emit.clone(), turn.id, message);
        if !turn.prompt.conversation.raw && !turn.ignore_eos {
            writer.end_at_terminator();
        }
        Self {
            writer,
            connection,
            steering: Mailbox::new(steering),
            emit,
            is_new,
            announced: turn.settings.clone(),
            is_accepted: false,
            pace: Pace::new(turn.paused),
            requester: Requester::new(connection),
            request: None,
            stats: TurnStats::default(),
            turn,
        }
    }

    pub fn run(mut self) {
        let stop = self.write();
        self.hang_up();
        let stats = self.writer.finish(self.stats);
        if self.is_new && self.reply().split_reasoning().reasoning.is_some_and(|r| !r.is_empty()) {
            self.note_reasoning();
        }
        tracing::debug!(turn = self.turn.id, stop = ?stop.as_ref().ok(), "a server's reply ended");
        self.send(match stop {
            Ok(stop) => TurnEvent::Done { stop, stats },
            Err(error) => TurnEvent::Failed(format!("{error:#}")),
        });
    }

    fn write(&mut self) -> Result<StopReason> {
        ensure!(
            self.turn.first_token.is_none(),
            "a server cannot be given a token; type the text instead"
        );
        if let Some(obstacle) = self.connection.obstacle(&self.turn) {
            bail!("{obstacle}; regenerate it instead");
        }
        self.check_images()?;
        let ignored = self.connection.ignored_kwargs(&self.turn.prompt.conversation);
        ignored.into_iter().for_each(|note| self.tell_once(note));
        let schema = match &self.turn.constraint {
            Some(Constraint::JsonSchema(source)) => Some(Schema::new(source)?),
            _ => None,
        };
        while self.take_steering() {
            if must_yield(&self.turn, self.connection) {
                if self.connection.obstacle(&self.turn).is_some() {
                    break;
                }
                self.hang_up();
                std::thread::sleep(IDLE_POLL);
                continue;
            }
            match self.advance(schema.as_ref()) {
                Ok(Some(StopReason::Eos)) => return self.check_whole_reply(schema.as_ref()),
                Ok(Some(stop)) => return Ok(stop),
                Err(error) if !error.is::<Interrupted>() => return Err(error),
                _ => {}
            }
        }
        Ok(StopReason::Cancel)
    }

    fn check_images(&self) -> Result<()> {
        let messages = &self.turn.prompt.conversation.messages;
        let has_image = |message: &Message| message.parts().any(|it| matches!(it, Part::Image(_)));
        if !self.connection.profile().sees && messages.iter().any(|it| has_image(it)) {
            let question = messages.iter().rfind(|message| message.role == Role::User);
            ensure!(
                !question.is_some_and(|it| has_image(it)),
                "the server's model cannot see images; remove the image, or choose one that can"
            );
            self.tell_once(GETS_ONLY_NAMES.into());
        }
        Ok(())
    }

    fn check_whole_reply(&mut self, schema: Option<&Schema>) -> Result<StopReason> {
        let may_be_empty = self.turn.prompt.conversation.raw || self.turn.constraint.is_some();
        let reply = self.reply();
        if reply.spans.iter().any(|span| matches!(span.kind, SpanKind::ToolCall(_))) {
            return Ok(StopReason::Eos);
        }
        let split = reply.split_reasoning();
        let what =
            if split.reasoning.is_some() { "with only reasoning" } else { "without any text" };
        ensure!(
            may_be_empty || !split.answer.trim().is_empty(),
            "the server ended the reply {what}; try again"
        );
        schema.map_or(Ok(()), |schema| schema.check(split.answer))?;
        Ok(StopReason::Eos)
    }

    /// Starts a request or takes its next item. Returns why the reply ends, if it does.
    fn advance(&mut self, schema: Option<&Schema>) -> Result<Option<StopReason>> {
        let left = self.requester.left(&self.turn);
        let yields = || must_yield(&self.turn, self.connection);
        let Some(request) = &mut self.request else {
            if left == 0 {
                return Ok(Some(StopReason::Limit));
            }
            let is_stopped = &mut || yields() || self.steering.has(|steer| *steer == Steer::Stop);
            let (request, plan) = self.requester.start(&self.turn, schema, is_stopped)?;
            self.announce(plan, request.stream.not_applied());
            self.request = Some(request);
            return Ok(None);
        };
        let item = request.stream.next(&mut || yields() || self.steering.has(|_| true))?;
        let (used, tokens) = (request.used(), request.stream.tokens());
        let (swap, reached_max_tokens) = (request.follows_swap(), request.reached_max_tokens());
        let size = self.connection.profile().window;
        let is_nearly_full = used + size / 16 >= size;
        self.writer.set_used(used.min(size));
        Ok(match item {
            Item::Progress { done, total } => {
                self.send(TurnEvent::Evaluating { done, total, swap });
                None
            }
            Item::Unreadable(kind) => {
                self.tell(format!("The server sent {kind}, which nkeep cannot show"));
                None
            }
            Item::Piece(_) if tokens > left => Some(StopReason::Limit),
            Item::Piece(piece) => match self.show(&piece) {
                // A server that shifts its own context would drop the head.
                None if used > size && self.connection.obstacle(&self.turn).is_none() => {
                    self.make_room(true)
                }
                stop => stop,
            },
            Item::End { ran_out: false, calls } => {
                self.add_calls(calls)?;
                Some(StopReason::Eos)
            }
            Item::End { calls, .. } if !calls.is_empty() => {
                self.tell("The reply reached its limit inside a tool call, so none is run".into());
                Some(StopReason::Limit)
            }
            Item::End { .. } if tokens >= left => Some(StopReason::Limit),
            Item::End { .. } if tokens > 0 && (reached_max_tokens || is_nearly_full) => {
                self.make_room(is_nearly_full)
            }
            Item::End { .. } => {
                self.tell("The server ended the reply at a length limit of its own".into());
                Some(StopReason::Limit)
            }
        })
    }

    fn add_calls(&mut self, calls: Vec<ToolCall>) -> Result<()> {
        let Some(ToolCall { name, arguments, .. }) = calls.first() else { return Ok(()) };
        let conversation = &mut self.turn.prompt.conversation;
        ensure!(
            !conversation.tools.is_empty() && conversation.tool_choice != ToolChoice::None,
            "the model asked for a tool ({}), but none is offered; turn the server's own tools \
             off, or ask for an answer in words",
            self.connection.excerpt(&format!("{name} {arguments}"))
        );
        let reply = conversation.reply_mut();
        self.writer.end_text(reply);
        for call in calls {
            let span =
                Span { range: reply.text.len()..reply.text.len(), kind: SpanKind::ToolCall(call) };
            reply.spans.push(span.clone());
            (self.emit)(Event::Turn(self.turn.id, TurnEvent::ToolCall(span)));
        }
        Ok(())
    }

    /// Returns why the piece ends the reply, if it does.
    fn show(&mut self, piece: &Piece) -> Option<StopReason> {
        if self.writer.generated() == 0 && piece.p.is_none() {
            self.tell_once("This server gives no probabilities, so the inspector has none".into());
        }
        if self.writer.generated() == 0 && piece.reasoning {
            self.note_reasoning();
        }
        self.pace.count_token();
        let reply = self.turn.prompt.conversation.reply_mut();
        if let Some(stop) = self.writer.write(piece, &self.turn.settings.stop, reply) {
            return Some(stop);
        }
        let written = reply.tokens().len();
        let is_overdrawn = |budget: usize| written > budget.saturating_add(BUDGET_SLACK);
        if self.turn.reasoning_budget.is_some_and(is_overdrawn) {
            self.close_reasoning("the model thinks past the reasoning budget");
            self.turn.reasoning_budget = None;
        }
        None
    }

    /// A server that ignores the request not to think gives no other sign of that.
    fn note_reasoning(&self) {
        if self.turn.prompt.conversation.wants_thinking() == Some(false) {
            self.tell_once(THINKS_ANYWAY.into());
        }
    }

    fn make_room(&mut self, is_full: bool) -> Option<StopReason> {
        if is_full && self.turn.prompt.conversation.uncut {
            return Some(StopReason::Limit);
        }
        self.requester.set_full(is_full);
        (!self.restart("it ends here, at the end of the window")).then_some(StopReason::Limit)
    }

    /// Ends the request so that another can take over, or tells the user what happens `instead`.
    fn restart(&mut self, instead: &str) -> bool {
        let obstacle = self.connection.obstacle(&self.turn);
        match obstacle {
            Some(obstacle) => self.tell_once(format!("{obstacle}, so {instead}")),
            None => self.hang_up(),
        }
        obstacle.is_none()
    }

    fn hang_up(&mut self) {
        let Some(request) = self.request.take() else { return };
        let (counts, prompt) = (request.stream.counts(), request.prompt_tokens());
        if self.stats.reused_tokens + self.stats.evaluated_tokens == 0 {
            self.stats.reused_tokens = counts.cached.unwrap_or(0).min(prompt);
            self.stats.evaluated_tokens = prompt - self.stats.reused_tokens;
        }
        if counts.reasoning.is_some_and(|tokens| tokens > 0) {
            self.note_reasoning();
        }
        self.requester.end(request);
        self.writer.end_request();
    }

    /// Tells the front end what the server has just accepted.
    fn announce(&mut self, Plan { window, dropped, .. }: Plan, not_applied: &[&str]) {
        if !not_applied.is_empty() {
            self.tell_once(format!("This server does not apply {}", not_applied.join(", ")));
        }
        let (swapped, usage, cut) = (window.is_swapped(), window.usage, window.cut);
        self.writer.set_used(usage.used);
        let reply = self.turn.prompt.conversation.reply_mut().reply.get_or_insert_default();
        reply.cut = cut;
        if !std::mem::replace(&mut self.is_accepted, true) {
            let (opened_reasoning, format) = (reply.opened_reasoning, reply.format.clone());
            self.send(TurnEvent::Accepted {
                usage: usage.clone(),
                cut,
                opened_reasoning,
                format,
                recalled: window.recalled.clone(),
            });
        }
        if swapped {
            let (kept, reevaluated) = (usage.kept, usage.used - usage.kept);
            let report = SwapReport { kept, dropped, reevaluated, ..SwapReport::default() };
            self.stats.swaps += 1;
            self.send(TurnEvent::Swapped { report, usage, cut, recalled: window.recalled });
        }
        if self.announced != self.turn.settings {
            self.announced = self.turn.settings.clone();
            let offset = self.writer.shown_bytes();
            self.send(TurnEvent::Tuned { offset, settings: self.announced.clone() });
        }
    }

    /// Acts on all steering that has come, and waits for more while paused. Returns false if the
    /// turn is to stop.
    fn take_steering(&mut self) -> bool {
        loop {
            let steer = match self.steering.has(|_| true) {
                true => self.steering.next(),
                false if self.pace.is_paused() => self.wait_while_paused(),
                false => return true,
            };
            match steer {
                None | Some(Steer::Stop | Steer::Abandon) => return false,
                Some(Steer::Tune(settings)) => {
                    let is_change = settings != self.turn.settings;
                    if is_change && self.restart("the change applies from the next one") {
                        self.turn.settings = settings;
                    }
                }
                Some(Steer::Pause) => self.pace.pause(),
                Some(Steer::Step) => self.pace.step(),
                Some(Steer::Resume) => self.pace.resume(),
                Some(Steer::AnswerNow) => self.close_reasoning("the model thinks to the end"),
                // A server has no live candidates, and schedules its requests itself.
                Some(Steer::Watch(_) | Steer::Foreground(_)) => {}
            }
        }
    }

    fn wait_while_paused(&mut self) -> Option<Steer> {
        self.restart("it goes on writing while the pause holds its text back");
        let paused = Instant::now();
        let steer = self.steering.next();
        self.writer.leave_out(paused.elapsed());
        steer
    }

    fn close_reasoning(&mut self, instead: &str) {
        let is_thinking = self.reply().split_reasoning().closer.is_some();
        if is_thinking && !self.turn.prompt.conversation.raw && self.restart(instead) {
            self.writer.close_reasoning(self.turn.prompt.conversation.reply_mut());
        }
    }

    fn reply(&mut self) -> &Message {
        self.turn.prompt.conversation.reply_mut()
    }

    fn send(&self, event: TurnEvent) {
        (self.emit)(Event::Turn(self.turn.id, event));
    }

    /// The user did not ask for a background job, so is told nothing about it.
    fn tell(&self, text: String) {
        if !self.turn.idle {
            (self.emit)(Event::Notice(text));
        }
    }

    fn tell_once(&self, text: String) {
        if !self.turn.idle && self.connection.is_news(&text) {
            self.tell(text);
        }
    }
}

/// A server may have only one slot, so a background job leaves it to the replies.
fn must_yield(turn: &Turn, connection: &Connection) -> bool {
    turn.idle && connection.is_claimed()
}
