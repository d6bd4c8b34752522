//! The app on llama.cpp and a real store, with every reply held against both oracles.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nkeep::app::{Activity, App, AppEvent, Events, Launch, Start, Update};
use nkeep::chat::{Conversation, MessageId, StopReason, Usage, Vocabulary};
use nkeep::config::{Config, Paths};
use nkeep::engine::{Engine, Event, LocalEngine, TurnEvent, TurnStats};

use super::render::{Template, assert_spells};
use crate::support::{Draw, Draws, Oracle};

pub struct Checked {
    pub app: App,
    /// Of the turns that have ended, oldest first.
    pub finished: Vec<TurnStats>,
    pub errors: Vec<String>,
    pub checks: usize,
    events: Events,
    template: Template,
    oracle: Oracle,
    draws: Draws,
    unmatched: VecDeque<Draw>,
    vocabulary: Option<Arc<Vocabulary>>,
    turn: Option<Followed>,
    worked_ahead: bool,
    described: bool,
}

/// A turn as its events tell it.
struct Followed {
    reply: MessageId,
    conversation: Conversation,
    usage: Usage,
    /// Nothing was drawn yet from this window.
    is_new_window: bool,
    /// The latest draw, unless it was checked already.
    unchecked: Option<Draw>,
    drawn: usize,
}

pub fn launch(home: &Path, model: &Path, template: Template) -> Launch {
    let mut launch =
        Launch { start: Start::Latest, ..Launch::new(Paths::under(home), Config::default()) };
    launch.flags.model = Some(model.display().to_string());
    let engine = &mut launch.config.engine;
    (engine.threads, engine.batch_size) = (Some(1), Some(32));
    engine.chat_template = template.source();
    // With these out of the replies, every control token in a window must be the template's.
    for ban in ["0-inf", "1-inf", "3-inf"] {
        launch.config.layer.sampling.set("logit-bias", ban).unwrap();
    }
    launch
}

impl Checked {
    pub fn start(launch: Launch) -> Self {
        let oracle = Oracle::new(Path::new(launch.flags.model.as_ref().unwrap()));
        let source = &launch.config.engine.chat_template;
        let template = Template::ALL.into_iter().find(|t| t.source() == *source).unwrap();
        let draws = Draws::default();
        let engine = |snapshots, sink| -> Box<dyn Engine> {
            Box::new(LocalEngine::observed(snapshots, sink, draws.observer()))
        };
        let (app, events) = App::start(launch, engine).unwrap();
        Self {
            app,
            finished: Vec::new(),
            errors: Vec::new(),
            checks: 0,
            events,
            template,
            oracle,
            draws,
            unmatched: VecDeque::new(),
            vocabulary: None,
            turn: None,
            worked_ahead: false,
            described: false,
        }
    }

    pub fn quit(self) {
        self.app.shutdown(self.events).unwrap();
    }

    /// Waits until every reply has ended.
    pub fn finish(&mut self) {
        self.app.resume();
        self.until(Self::is_at_rest);
    }

    /// Waits until a reply has this many new tokens, or there is none to wait for.
    pub fn await_tokens(&mut self, count: usize) {
        self.until(|this| {
            let active = this.turn.as_ref().filter(|t| Some(t.reply) == this.app.active_reply());
            let is_running = this.app.activity() != Activity::Waiting;
            this.is_at_rest() || active.is_some_and(|turn| is_running && turn.drawn >= count)
        });
    }

    /// Types a finished sentence, and waits until the engine has done what it can with it.
    pub fn type_ahead(&mut self, sentence: &str) {
        self.finish();
        self.app.set_draft("-");
        self.app.set_draft(sentence);
        // The answer comes after that to the last draft.
        self.described = false;
        self.app.describe_window().unwrap();
        self.until(|this| this.described && this.worked_ahead);
    }

    fn is_at_rest(&self) -> bool {
        let app = &self.app;
        app.model_info().is_some() && !app.has_open_turn() && app.activity() == Activity::Idle
    }

    fn until(&mut self, done: impl Fn(&Self) -> bool) {
        let deadline = Instant::now() + Duration::from_secs(60);
        while !done(self) {
            assert!(Instant::now() < deadline, "the app is stuck: {:?}", self.errors);
            match self.events.try_recv() {
                Ok(event) => self.handle(event),
                Err(_) => std::thread::sleep(Duration::from_micros(200)),
            }
        }
    }

    fn handle(&mut self, event: AppEvent) {
        match &event {
            AppEvent::Engine(Event::Prepared(result)) => self.worked_ahead = result.is_err(),
            AppEvent::Engine(Event::Idle) => self.worked_ahead = true,
            AppEvent::Engine(Event::WindowText(_)) => self.described = true,
            AppEvent::Engine(Event::Loaded(info)) => {
                self.vocabulary = Some(info.vocabulary.clone())
            }
            _ => {}
        }
        self.app.handle(event);
        for update in self.app.take_updates() {
            match update {
                Update::Error(error) => self.errors.push(error),
                Update::Turn(reply, event) => self.follow(reply, event),
                _ => {}
            }
        }
    }

    fn follow(&mut self, reply: MessageId, event: TurnEvent) {
        if let TurnEvent::Accepted { usage, .. } = event {
            let conversation = self.app.conversation();
            assert_eq!(conversation.open_reply().map(|open| open.id), Some(reply));
            let (unchecked, drawn) = (None, 0);
            self.turn = Some(Followed {
                reply,
                conversation,
                usage,
                is_new_window: true,
                unchecked,
                drawn,
            });
            return;
        }
        let Some(mut turn) = self.turn.take() else { return };
        match event {
            TurnEvent::Token { token, text, .. } => {
                self.match_draw(&mut turn);
                turn.conversation.reply_mut().push_token(token, &text);
            }
            TurnEvent::Swapped { usage, report, .. } => {
                assert_eq!(report.kept + report.reevaluated + report.shifted, usage.used);
                (turn.usage, turn.is_new_window) = (usage, true);
            }
            TurnEvent::Done { stop, stats } => {
                if stop == StopReason::Eos {
                    self.match_draw(&mut turn);
                }
                turn.unchecked.iter().for_each(|draw| self.check_logits(draw));
                if let Some(shown) = self.app.session().tree.get(reply) {
                    assert_eq!(shown.text, turn.conversation.reply_mut().text);
                }
                return self.finished.push(stats);
            }
            TurnEvent::Failed(reason) => panic!("a reply broke off: {reason}"),
            _ => {}
        }
        self.turn = Some(turn);
    }

    /// Every window is spelled. The logits are checked at the first draw from each prompt and
    /// swap, and at the last of the turn.
    fn match_draw(&mut self, turn: &mut Followed) {
        self.unmatched.extend(self.draws.take());
        let draw = self.unmatched.pop_front().expect("each token has a draw");
        let Followed { conversation, usage, .. } = turn;
        let vocabulary = self.vocabulary.as_ref().unwrap();
        assert_spells(vocabulary, &draw.window, self.template, conversation, usage);
        assert!(draw.window.len() < usage.size, "{usage:?}");
        turn.drawn += 1;
        turn.unchecked = Some(draw);
        if std::mem::take(&mut turn.is_new_window) {
            let draw = turn.unchecked.take().unwrap();
            assert_eq!(draw.window.len(), usage.used);
            let lost_pin = usage.hidden.iter().any(|&depth| conversation.messages[depth].pinned);
            assert!(conversation.raw || !lost_pin, "a pinned message is hidden: {usage:?}");
            self.check_logits(&draw);
        }
    }

    fn check_logits(&mut self, draw: &Draw) {
        self.oracle.check(draw, "the app");
        self.checks += 1;
    }
}
