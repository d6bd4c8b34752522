//! The app on llama.cpp and a real store, with every reply held against both oracles.

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nkeep::app::{Activity, App, AppEvent, Events, Launch, SessionStatus, Start, Update, Wait};
use nkeep::chat::{Conversation, MessageId, StopReason, Usage, Vocabulary};
use nkeep::config::{Config, Paths};
use nkeep::engine::{Command, Engine, Event, LocalEngine, TurnEvent, TurnId, TurnStats};
use nkeep::sampling::{Overrides, Settings};

use super::render::{Template, assert_spells};
use crate::support::{Draw, Draws, Oracle};

pub struct Checked {
    pub app: App,
    /// Of the turns that have ended, oldest first.
    pub finished: Vec<TurnStats>,
    pub errors: Vec<String>,
    pub checks: usize,
    /// The windows that had recalled passages, a summary or excerpts.
    pub recalling: [usize; 3],
    /// The most turns that the engine had at one time.
    pub most_at_once: usize,
    events: Events,
    template: Template,
    oracle: Oracle,
    draws: Draws,
    unmatched: HashMap<TurnId, VecDeque<Draw>>,
    vocabulary: Option<Arc<Vocabulary>>,
    asked: Asked,
    turns: HashMap<TurnId, Followed>,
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

/// The conversation of each turn that was asked for and is not yet accepted.
type Asked = Rc<RefCell<HashMap<TurnId, Conversation>>>;

struct Tapped(LocalEngine, Asked);

impl Engine for Tapped {
    fn send(&self, mut command: Command) {
        if let Command::Generate(turn) = &mut command {
            if turn.idle {
                let mut bans = Overrides::default();
                ban_control_tokens(&mut bans);
                turn.settings = Settings::layered([&bans]);
            }
            self.1.borrow_mut().insert(turn.id, turn.prompt.conversation.clone());
        }
        self.0.send(command);
    }
}

pub fn launch(home: &Path, model: &Path, template: Template) -> Launch {
    let mut launch =
        Launch { start: Start::Latest, ..Launch::new(Paths::under(home), Config::default()) };
    launch.flags.model = Some(model.display().to_string());
    let engine = &mut launch.config.engine;
    (engine.threads, engine.batch_size) = (Some(1), Some(32));
    engine.chat_template = template.source();
    ban_control_tokens(&mut launch.config.layer.sampling);
    launch
}

/// With these out of the replies, every control token in a window must be the template's.
fn ban_control_tokens(layer: &mut Overrides) {
    for ban in ["0-inf", "1-inf", "3-inf"] {
        layer.set("logit-bias", ban).unwrap();
    }
}

impl Checked {
    pub fn start(launch: Launch) -> Self {
        let oracle = Oracle::new(Path::new(launch.flags.model.as_ref().unwrap()));
        let source = &launch.config.engine.chat_template;
        let template = Template::ALL.into_iter().find(|t| t.source() == *source).unwrap();
        let (draws, asked) = (Draws::default(), Asked::default());
        let engine = |snapshots, sink| -> Box<dyn Engine> {
            Box::new(Tapped(
                LocalEngine::observed(snapshots, sink, draws.observer()),
                asked.clone(),
            ))
        };
        let (app, events) = App::start(launch, engine).unwrap();
        Self {
            app,
            finished: Vec::new(),
            errors: Vec::new(),
            checks: 0,
            recalling: [0; 3],
            most_at_once: 0,
            events,
            template,
            oracle,
            draws,
            unmatched: HashMap::new(),
            vocabulary: None,
            asked,
            turns: HashMap::new(),
            worked_ahead: false,
            described: false,
        }
    }

    pub fn quit(self) {
        self.app.shutdown(self.events).unwrap();
    }

    /// Waits until every reply of the session on screen has ended.
    pub fn finish(&mut self) {
        self.app.replies().resume();
        self.until(Self::is_at_rest);
    }

    /// Waits until every reply of every session has ended.
    pub fn finish_all(&mut self) {
        self.resume_all();
        self.until(|this| {
            let is_busy = |id| {
                matches!(
                    this.app.session_status(id),
                    SessionStatus::Writing | SessionStatus::Waiting
                )
            };
            let none_is_busy = !this.app.open_sessions().any(|session| is_busy(session.id));
            none_is_busy && this.turns.is_empty() && this.is_at_rest()
        });
    }

    /// Visits each session that waits, and comes back.
    pub fn resume_all(&mut self) {
        let here = self.app.session().id;
        let others = self.app.open_sessions().map(|session| session.id).filter(|&id| id != here);
        let waiting: Vec<_> =
            others.filter(|&id| self.app.session_status(id) == SessionStatus::Waiting).collect();
        let was_blank = self.app.session().is_blank();
        for &id in &waiting {
            self.app.sessions().open_id(id).unwrap();
            self.app.replies().resume();
        }
        if self.app.sessions().open_id(here).is_err() {
            assert!(was_blank, "the session was lost");
            self.app.sessions().open_new(None).unwrap();
        }
    }

    /// Waits until a reply has this many new tokens, or there is none to wait for.
    pub fn await_tokens(&mut self, count: usize) {
        self.until(|this| {
            let active = this.turns.values().filter(|t| Some(t.reply) == this.app.active_reply());
            let drawn = active.map(|turn| turn.drawn).max();
            let is_running = this.app.activity() != Activity::Waiting;
            this.is_at_rest() || (is_running && drawn.is_some_and(|drawn| drawn >= count))
        });
    }

    /// Types a finished sentence, and waits until the engine has done what it can with it.
    pub fn type_ahead(&mut self, sentence: &str) {
        self.finish();
        self.finish_all();
        self.app.set_draft("-");
        self.app.set_draft(sentence);
        // The answer comes after that to the last draft.
        self.described = false;
        self.app.context().preview_draft().unwrap();
        self.until(|this| this.described && this.worked_ahead);
    }

    fn is_at_rest(&self) -> bool {
        let app = &self.app;
        app.model_info().is_some() && !app.has_open_turn() && app.activity() == Activity::Idle
    }

    fn until(&mut self, done: impl Fn(&Self) -> bool) {
        let deadline = Instant::now() + Duration::from_secs(60);
        let mut has_made_way = false;
        while !done(self) {
            // A reply that was left paused holds the model and its memory for as long as it likes.
            let is_blocked =
                matches!(self.app.wait_reason(), Some(Wait::OtherReplies | Wait::Memory));
            if std::mem::replace(&mut has_made_way, is_blocked) != is_blocked && is_blocked {
                self.resume_all();
            }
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
            AppEvent::Engine(Event::Turn(id, event)) => self.follow(*id, event.clone()),
            _ => {}
        }
        self.app.handle(event);
        if self.app.stats().looping && self.app.activity() == Activity::Paused {
            self.app.replies().resume();
        }
        for update in self.app.take_updates() {
            match update {
                Update::Error(error) => self.errors.push(error),
                Update::Notice(notice) if notice.contains("repeating itself") => {
                    self.app.replies().resume();
                    self.resume_all();
                }
                _ => {}
            }
        }
    }

    /// The session shows what the engine was given and wrote, but for what was taken out since.
    fn assert_shown(&self, turn: &Followed) {
        let mut trees = self.app.open_sessions().map(|session| &session.tree);
        let Some(tree) = trees.find(|tree| tree.get(turn.reply).is_some()) else { return };
        let written = turn.conversation.messages.iter().filter(|it| tree.get(it.id).is_some());
        let mut shown = tree.ancestry(turn.reply);
        for message in written.rev() {
            let same = shown.find(|it| it.id == message.id).expect("it is above the reply");
            assert_eq!(same.text, message.text);
        }
    }

    /// Sees each event just before the app does.
    fn follow(&mut self, id: TurnId, event: TurnEvent) {
        if let TurnEvent::Accepted { usage, .. } = &event {
            let mut conversation = self.asked.borrow_mut().remove(&id).expect("it was asked for");
            let tokenizer = self.vocabulary.as_ref().unwrap().id();
            let reply = conversation.begin_reply(tokenizer).id;
            event.apply(conversation.reply_mut(), tokenizer);
            let (usage, is_new_window, unchecked, drawn) = (usage.clone(), true, None, 0);
            self.turns.insert(
                id,
                Followed { reply, conversation, usage, is_new_window, unchecked, drawn },
            );
            self.most_at_once = self.most_at_once.max(self.turns.len());
            return;
        }
        let Some(mut turn) = self.turns.remove(&id) else { return };
        match event {
            TurnEvent::Token { token, text, .. } => {
                self.match_draw(id, &mut turn);
                turn.conversation.reply_mut().push_token(token, &text);
            }
            TurnEvent::Swapped { ref usage, report, .. } => {
                event.apply(turn.conversation.reply_mut(), 0);
                assert_eq!(report.kept + report.reevaluated + report.shifted, usage.used);
                (turn.usage, turn.is_new_window) = (usage.clone(), true);
            }
            TurnEvent::Done { stop, stats } => {
                if stop == StopReason::Eos {
                    self.match_draw(id, &mut turn);
                }
                turn.unchecked.iter().for_each(|draw| self.check_logits(draw));
                self.assert_shown(&turn);
                return self.finished.push(stats);
            }
            TurnEvent::Failed(reason) => panic!("a reply broke off: {reason}"),
            _ => {}
        }
        self.turns.insert(id, turn);
    }

    /// Every window is spelled. The logits are checked at the first draw from each prompt and
    /// swap, and at the last of the turn.
    fn match_draw(&mut self, id: TurnId, turn: &mut Followed) {
        for draw in self.draws.take() {
            self.unmatched.entry(draw.turn).or_default().push_back(draw);
        }
        let draw = self.unmatched.get_mut(&id).and_then(VecDeque::pop_front);
        let draw = draw.expect("each token has a draw");
        let Followed { conversation, usage, .. } = turn;
        let vocabulary = self.vocabulary.as_ref().unwrap();
        assert_spells(vocabulary, &draw.window, self.template, conversation, usage);
        assert!(draw.window.len() < usage.size, "{usage:?}");
        turn.drawn += 1;
        turn.unchecked = Some(draw);
        if std::mem::take(&mut turn.is_new_window) {
            let draw = turn.unchecked.take().unwrap();
            assert_eq!(draw.window.len(), usage.used);
            let lost_pin =
                usage.hidden.iter().any(|&depth| conversation.messages[depth].is_pinned());
            assert!(conversation.raw || !lost_pin, "a pinned message is hidden: {usage:?}");
            let has =
                [!usage.recalled.is_empty(), usage.summary.is_some(), !usage.excerpted.is_empty()];
            self.recalling.iter_mut().zip(has).for_each(|(count, has)| *count += usize::from(has));
            self.check_logits(&draw);
        }
    }

    fn check_logits(&mut self, draw: &Draw) {
        self.oracle.check(draw, "the app");
        self.checks += 1;
    }
}
