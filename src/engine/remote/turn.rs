//! Writes one reply, in as many requests as its changes, pauses and swaps need.

use std::time::Instant;

use anyhow::{Result, bail, ensure};

use super::Host;
use super::chunk::Piece;
use super::client::{Interrupted, Watch};
use super::link::{Link, Request, is_overflow};
use super::profile::Dialect;
use super::stream::{Item, Stream};
use super::window::Plan;
use super::writer::Writer;
use crate::chat::StopReason;
use crate::engine::{Command, SwapReport, Turn, TurnEvent, TurnStats};
use crate::sampling::Settings;

/// How much the estimate grows when the server finds a prompt too long, or the window full.
const AFTER_OVERFLOW: f64 = 1.2;
const TOWARDS_FULL: f64 = 1.03;
/// Lower than any usual text needs.
const HOPEFUL: f64 = 0.6;

pub fn run(host: &mut Host, link: &mut Link, mut turn: Turn) {
    let reply = turn.prompt.conversation.begin_reply(link.gauge.vocabulary.id());
    let writer = Writer::new(host.emit.clone(), turn.id, reply);
    let mut generation = Generation {
        host,
        link,
        in_effect: turn.settings.clone(),
        steps: turn.paused.then_some(0),
        turn,
        writer,
        leg: None,
        accepted: false,
        full: false,
        written: 0,
        used: 0,
        stats: TurnStats::default(),
    };
    let stop = generation.write();
    generation.hang_up();
    let stats = generation.writer.output.finish(generation.used, generation.stats);
    generation.writer.emit(match stop {
        Ok(stop) => TurnEvent::Done { stop, stats },
        Err(error) => TurnEvent::Failed(format!("{error:#}")),
    });
}

fn ends_turn(command: &Command) -> bool {
    matches!(
        command,
        Command::Steer(_, crate::engine::Steer::Stop) | Command::Generate(_) | Command::Load { .. }
    )
}

/// The request that is being answered.
struct Leg {
    stream: Stream,
    estimated: usize,
    max_tokens: Option<usize>,
    swap: bool,
}

impl Leg {
    fn used(&self) -> usize {
        self.stream.prompt_tokens.unwrap_or(self.estimated) + self.stream.tokens
    }
}

struct Generation<'a> {
    host: &'a mut Host,
    link: &'a mut Link,
    /// Its reply grows here as it does at the front end, and its settings follow each `Tune`.
    turn: Turn,
    /// The settings that the front end knows the reply to be written with.
    in_effect: Settings,
    writer: Writer,
    leg: Option<Leg>,
    accepted: bool,
    /// The next request must swap, whatever the estimate says.
    full: bool,
    /// Tokens of the requests that have ended.
    written: usize,
    used: usize,
    /// `Some` while paused: how many tokens may still be written.
    steps: Option<usize>,
    stats: TurnStats,
}

impl Generation<'_> {
    fn write(&mut self) -> Result<StopReason> {
        ensure!(
            self.turn.first_token.is_none(),
            "a server cannot be given a token; type the text instead"
        );
        if let Some(obstacle) = self.link.obstacle(&self.turn) {
            bail!("{obstacle}; regenerate it instead");
        }
        while self.take_commands() {
            match self.advance() {
                Ok(Some(stop)) => return Ok(stop),
                Err(error) if !error.is::<Interrupted>() => return Err(error),
                _ => {}
            }
        }
        Ok(StopReason::Cancel)
    }

    /// Starts a request or takes its next item. Returns why the reply ends, if it does.
    fn advance(&mut self) -> Result<Option<StopReason>> {
        let Some(leg) = &mut self.leg else {
            if self.left() == 0 {
                return Ok(Some(StopReason::Limit));
            }
            return self.call().map(|()| None);
        };
        let mut watch = Watch { inbox: &mut self.host.inbox, ends: |_| true };
        let item = leg.stream.next(&self.link.client, &mut watch)?;
        let (used, size, tokens) = (leg.used(), self.link.gauge.size, leg.stream.tokens);
        let (swap, took_all) = (leg.swap, leg.max_tokens.is_some_and(|most| tokens >= most));
        self.used = used.min(size);
        Ok(match item {
            Item::Progress { done, total } => {
                self.writer.emit(TurnEvent::Evaluating { done, total, swap });
                None
            }
            Item::Piece(_) if tokens > self.left() => Some(StopReason::Limit),
            Item::Piece(piece) => match self.show(&piece) {
                true => Some(StopReason::Stop),
                // A server that shifts its own context would drop the head.
                false if used > size && self.link.obstacle(&self.turn).is_none() => {
                    self.make_room(true)
                }
                false => None,
            },
            Item::End { ran_out: false } => Some(StopReason::Eos),
            Item::End { .. } if tokens >= self.left() => Some(StopReason::Limit),
            Item::End { .. } if tokens > 0 && (took_all || used + size / 16 >= size) => {
                self.make_room(used + size / 16 >= size)
            }
            Item::End { .. } => {
                self.host.tell("The server ended the reply at a length limit of its own".into());
                Some(StopReason::Limit)
            }
        })
    }

    /// How many tokens the request in progress, or the next one, may write.
    fn left(&self) -> usize {
        self.turn.limit.unwrap_or(usize::MAX).saturating_sub(self.written)
    }

    fn show(&mut self, piece: &Piece) -> bool {
        if piece.p.is_none() && self.writer.output.generated() == 0 {
            self.host
                .tell_once("This server gives no probabilities, so the inspector has none".into());
        }
        self.steps = self.steps.map(|steps| steps.saturating_sub(1));
        let reply = self.turn.prompt.conversation.reply_mut();
        self.writer.write(piece, &self.turn.settings.stop, reply, self.used)
    }

    fn make_room(&mut self, full: bool) -> Option<StopReason> {
        self.full = full;
        (!self.restart("it ends here, at the end of the window")).then_some(StopReason::Limit)
    }

    /// Ends the request so that another can take over, or tells the user what happens `instead`.
    fn restart(&mut self, instead: &str) -> bool {
        let obstacle = self.link.obstacle(&self.turn);
        match obstacle {
            Some(obstacle) => self.host.tell_once(format!("{obstacle}, so {instead}")),
            None => self.hang_up(),
        }
        obstacle.is_none()
    }

    fn hang_up(&mut self) {
        let Some(Leg { stream, estimated, .. }) = self.leg.take() else { return };
        if self.written == 0 {
            let prompt = stream.prompt_tokens.unwrap_or(estimated);
            self.stats.reused_tokens = stream.cached_tokens.min(prompt);
            self.stats.evaluated_tokens = prompt - self.stats.reused_tokens;
        }
        if let Some(counted) = stream.prompt_tokens {
            self.link.gauge.learn(estimated, counted);
        }
        self.written += stream.tokens;
        self.writer.marking = false;
    }

    fn plan(&mut self) -> Result<Plan> {
        let (link, conversation) = (&mut *self.link, &self.turn.prompt.conversation);
        let reserve = link.reserve(&self.turn.prompt);
        let mut plan = link.gauge.plan(conversation, reserve)?;
        while self.full && !plan.window.is_swapped() && link.gauge.raise(TOWARDS_FULL) {
            plan = link.gauge.plan(conversation, reserve)?;
        }
        Ok(plan)
    }

    /// Asks for the rest of the reply. A failure leaves the estimate as it was.
    fn call(&mut self) -> Result<()> {
        let scale = self.link.gauge.scale();
        let called = self.first_plan().and_then(|plan| self.request(plan));
        called.inspect_err(|_| self.link.gauge.set_scale(scale))
    }

    /// Where the server can tell better, no guess refuses a message.
    fn first_plan(&mut self) -> Result<Plan> {
        let plan = self.plan();
        let is_roomy = |Plan { window, .. }: &Plan| {
            !window.is_swapped() && window.usage.used <= window.usage.size / 2
        };
        match self.link.profile.dialect {
            _ if self.accepted || plan.as_ref().is_ok_and(is_roomy) => return plan,
            Dialect::Llama => {
                let mut watch = Watch { inbox: &mut self.host.inbox, ends: ends_turn };
                // Without the count the estimate stands, and the next request meets any real fault.
                self.link.calibrate(&self.turn.prompt.conversation, &mut watch).ok();
            }
            _ if plan.is_err() && self.link.profile.guards_window() => {
                self.link.gauge.set_scale(HOPEFUL)
            }
            _ => return plan,
        }
        self.plan()
    }

    fn request(&mut self, mut plan: Plan) -> Result<()> {
        loop {
            let estimated = plan.window.tokens.len();
            let max_tokens = self.max_tokens(estimated);
            // The same seed would repeat the same draws after every restart.
            let seed = self.turn.seed.wrapping_add(self.written as u64);
            let request = Request { turn: &self.turn, plan: &plan, seed, max_tokens };
            match self
                .link
                .open(&request, &mut Watch { inbox: &mut self.host.inbox, ends: ends_turn })
            {
                Ok((stream, not_applied)) => {
                    if !not_applied.is_empty() {
                        self.host.tell_once(format!(
                            "This server does not apply {}",
                            not_applied.join(", ")
                        ));
                    }
                    self.leg =
                        Some(Leg { stream, estimated, max_tokens, swap: plan.window.is_swapped() });
                    self.announce(plan);
                    return Ok(());
                }
                Err(error) if is_overflow(&error) && self.link.gauge.raise(AFTER_OVERFLOW) => {
                    plan = self.plan()?;
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// vLLM refuses a limit that its window has no room for, so a distant one is kept here.
    fn max_tokens(&self, estimated: usize) -> Option<usize> {
        let profile = &self.link.profile;
        let room = profile.window - estimated;
        (!profile.guards_window() || self.left() < room / 2).then_some(self.left().min(room))
    }

    /// Tells the front end what the server has just accepted.
    fn announce(&mut self, Plan { window, dropped, .. }: Plan) {
        let (swapped, usage, cut) = (window.is_swapped(), window.usage, window.cut);
        let reply = self.turn.prompt.conversation.reply_mut().reply.get_or_insert_default();
        (reply.cut, self.full, self.used) = (cut, false, usage.used);
        if !std::mem::replace(&mut self.accepted, true) {
            let opened_reasoning = reply.opened_reasoning;
            self.writer.emit(TurnEvent::Accepted {
                usage: usage.clone(),
                cut,
                opened_reasoning,
                format: reply.format.clone(),
            });
        }
        if swapped {
            let (kept, reevaluated) = (usage.kept, usage.used - usage.kept);
            let report = SwapReport { kept, dropped, reevaluated, ..SwapReport::default() };
            self.stats.swaps += 1;
            self.writer.emit(TurnEvent::Swapped { report, usage, cut });
        }
        if self.in_effect != self.turn.settings {
            self.in_effect = self.turn.settings.clone();
            let offset = self.writer.output.shown_bytes();
            self.writer.emit(TurnEvent::Tuned { offset, settings: self.in_effect.clone() });
        }
    }

    /// Acts on every command that has come, waiting for more while paused. Returns false if one
    /// ends the turn.
    fn take_commands(&mut self) -> bool {
        loop {
            let command = match self.host.inbox.poll() {
                Some(command) => command,
                None if self.steps == Some(0) => self.sit_out_pause(),
                None => return true,
            };
            match command {
                ending if ends_turn(&ending) => {
                    self.host.inbox.put_back(ending);
                    return false;
                }
                Command::Steer(_, crate::engine::Steer::Tune(settings))
                    if settings != self.turn.settings =>
                {
                    if self.restart("the change applies from the next one") {
                        self.turn.settings = settings;
                    }
                }
                Command::Steer(_, crate::engine::Steer::Pause) => self.steps = Some(0),
                Command::Steer(_, crate::engine::Steer::Step) => {
                    self.steps = Some(self.steps.map_or(1, |steps| steps + 1))
                }
                Command::Steer(_, crate::engine::Steer::Resume) => self.steps = None,
                Command::Steer(_, crate::engine::Steer::AnswerNow) => self.close_reasoning(),
                Command::Prepare(_) => {}
                other => self.host.answer(self.link, other),
            }
        }
    }

    fn sit_out_pause(&mut self) -> Command {
        self.restart("it goes on writing while the pause holds its text back");
        let paused = Instant::now();
        let command =
            self.host.inbox.wait(None).unwrap_or(Command::Steer(0, crate::engine::Steer::Stop));
        self.writer.output.leave_out(paused.elapsed());
        self.leg.iter_mut().for_each(|leg| leg.stream.wake());
        command
    }

    fn close_reasoning(&mut self) {
        let conversation = &self.turn.prompt.conversation;
        let is_thinking =
            conversation.open_reply().is_some_and(|reply| reply.split_reasoning().closer.is_some());
        if is_thinking && !conversation.raw && self.restart("the model thinks to the end") {
            self.writer.close_reasoning(self.turn.prompt.conversation.reply_mut(), self.used);
        }
    }
}
