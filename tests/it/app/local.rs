//! The controller and llama.cpp together.

use std::time::{Duration, Instant};

use nkeep::app::{Activity, App, EVENT_BACKLOG, Events, Launch, Limit, Pick, Start, Update};
use nkeep::chat::{Message, StopReason, TokenKind};
use nkeep::cli::start_app;
use nkeep::engine::{TurnEvent, TurnStats, WindowText};

use super::stored;
use crate::support::binary::Home;
use crate::support::scripted::launch;
use crate::support::{Kind, fixture};

struct Live {
    app: App,
    events: Events,
}

impl Live {
    fn start(home: &Home, kind: Kind, grammar: Option<&str>) -> Self {
        let mut launch = Launch { start: Start::Latest, ..launch(home.path()) };
        launch.flags.model = Some(fixture(kind).display().to_string());
        // Too large for an endless reply to fill before a busy machine gets to stop it.
        launch.config.layer.ctx_size = Some(1 << 17);
        launch.config.engine.threads = Some(1);
        (launch.reply.limit, launch.reply.ignore_eos) = (Limit::Tokens(12), true);
        launch.reply.constraint =
            grammar.map(|source| nkeep::engine::Constraint::Gbnf(source.into()));
        let (app, events) = start_app(launch).expect("the app starts");
        Self { app, events }
    }

    /// Runs the app until a turn has an event that `wanted` takes.
    fn until<T>(&mut self, wanted: impl Fn(TurnEvent) -> Option<T>) -> T {
        self.until_update(|update| match update {
            Update::Turn(event) => wanted(event),
            _ => None,
        })
    }

    fn until_update<T>(&mut self, wanted: impl Fn(Update) -> Option<T>) -> T {
        let mut found = None;
        self.until_state(|app| {
            found = app.take_updates().into_iter().find_map(|update| match update {
                Update::Error(error) => panic!("{error}"),
                update => wanted(update),
            });
            found.is_some()
        });
        found.expect("it was found")
    }

    fn until_state(&mut self, mut is_reached: impl FnMut(&mut App) -> bool) {
        let deadline = Instant::now() + Duration::from_secs(60);
        while !is_reached(&mut self.app) {
            assert!(Instant::now() < deadline, "the event never came");
            match self.events.try_recv() {
                Ok(event) => self.app.handle(event),
                Err(_) => std::thread::sleep(Duration::from_millis(1)),
            }
        }
    }

    fn next_token(&mut self) {
        self.until(|event| matches!(event, TurnEvent::Token { .. }).then_some(()));
    }

    fn finish(&mut self) -> (StopReason, TurnStats) {
        self.until(|event| match event {
            TurnEvent::Done { stop, stats } => Some((stop, stats)),
            _ => None,
        })
    }

    fn window(&mut self) -> WindowText {
        self.app.context().preview_draft().expect("a model");
        self.until_update(|update| match update {
            Update::WindowText(window) => Some(window.expect("the window fits")),
            _ => None,
        })
    }

    fn last(&self) -> Message {
        Message::clone(self.app.session().tree.branch().last().expect("a message"))
    }
}

#[test]
fn a_reply_stopped_before_a_switch_or_by_a_quit_goes_on_from_its_snapshot() {
    // Whole characters, so that every token adds to the text.
    let letters = Some("root ::= [a-z]+");
    let question = "Tell me all about it. ".repeat(4);
    for kind in Kind::ALL {
        let home = Home::new();
        let mut live = Live::start(&home, kind, letters);
        live.app.tune().set("endless", "on").unwrap();
        live.app.replies().send(&question).unwrap();
        (0..12).for_each(|_| live.next_token());
        let first = live.app.session().id;
        live.app.replies().stop();
        assert_eq!(live.finish().0, StopReason::Cancel);
        live.app.sessions().open_new(None).unwrap();
        live.app.replies().send("Something else").unwrap();
        assert_eq!(live.finish().0, StopReason::Limit);

        live.app.sessions().open_id(first).unwrap();
        live.app.replies().continue_reply().unwrap();
        let after_switch = live.finish().1;
        live.app.tune().set("endless", "on").unwrap();
        live.app.replies().continue_reply().unwrap();
        live.next_token();
        live.app.shutdown(live.events).unwrap();

        let mut live = Live::start(&home, kind, letters);
        assert_eq!(live.last().reply.unwrap().stop, Some(StopReason::Cancel));
        live.app.replies().continue_reply().unwrap();
        for stats in [after_switch, live.finish().1] {
            assert!(
                stats.reused_tokens > question.len() && stats.evaluated_tokens <= 1,
                "{kind:?}: {stats:?}"
            );
        }
        assert_eq!(stored(&home)[0][1], live.last().text);
    }
}

#[test]
fn a_picked_alternative_starts_the_new_branch() {
    for kind in Kind::ALL {
        let home = Home::new();
        let mut live = Live::start(&home, kind, None);
        live.app.tune().set("seed", "1").unwrap();
        live.app.replies().send("Hi").unwrap();
        live.finish();
        let original = live.last();
        let tokens = original.tokens();
        let index = (4..tokens.len()).find(|&index| tokens[index - 1].token.whole).unwrap();
        let token = tokens[index].token;
        let vocabulary = &live.app.model_info().unwrap().vocabulary;
        let mut others = token.alternatives.iter().map(|odds| odds.id);
        let other = others
            .find(|&id| id != token.odds.id && vocabulary.kind(id) == TokenKind::Text)
            .unwrap();

        live.app.replies().branch_at_token(original.id, index, Pick::Token(other)).unwrap();
        live.finish();
        let branch = live.last();
        assert_eq!(branch.tokens()[..index], tokens[..index]);
        assert_eq!(branch.tokens()[index].token.odds.id, other);
    }
}

#[test]
fn a_change_while_paused_applies_to_the_next_token() {
    let home = Home::new();
    let mut live = Live::start(&home, Kind::Plain, None);
    // Endless writing turns DRY on, and greedy would then not take the likeliest token.
    live.app.tune().set("dry-multiplier", "0").unwrap();
    live.app.tune().set("endless", "on").unwrap();
    live.app.replies().send("Hi").unwrap();
    live.next_token();
    live.app.replies().pause();
    live.app.tune().set("temp", "0").unwrap();
    live.app.replies().step();
    live.until(|event| matches!(event, TurnEvent::Tuned { .. }).then_some(()));
    live.next_token();
    assert_eq!(live.app.activity(), Activity::Paused);
    let reply = live.last();
    let record = reply.tokens().last().unwrap();
    let vocabulary = &live.app.model_info().unwrap().vocabulary;
    let mut allowed = record.token.alternatives.into_iter();
    assert_eq!(
        Some(record.token.odds),
        allowed.find(|odds| matches!(vocabulary.kind(odds.id), TokenKind::Text | TokenKind::Added))
    );
    assert_eq!(reply.reply.as_ref().unwrap().changes[0].offset, record.range().start);
}

#[test]
fn the_view_of_the_window_agrees_with_the_gauge_around_swaps() {
    let home = Home::new();
    let mut live = Live::start(&home, Kind::Plain, None);
    live.app.tune().set("ctx-size", "256").unwrap();
    for _ in 0..8 {
        live.app.replies().send("Tell me more.").unwrap();
        live.finish();
        live.app.set_draft("And then?");
        live.until_state(|app| app.stats().draft_tokens > 0);
        let window = live.window();
        assert!(window.text.contains("And then?"), "{}", window.text);
        assert_eq!(Some(&window.usage), live.app.stats().usage.as_ref());
    }
    assert!(!live.app.stats().usage.as_ref().unwrap().hidden.is_empty());
}

#[test]
fn a_pinned_message_is_marked_as_kept_where_it_stands() {
    let home = Home::new();
    let mut live = Live::start(&home, Kind::Plain, Some("root ::= [0-9]+"));
    live.app.tune().set("system", "Rules.").unwrap();
    live.app.tune().set("recall", "off").unwrap();
    for question in ["First.", "Second.", "Third."] {
        live.app.replies().send(question).unwrap();
        live.finish();
    }
    let [question, reply] = [2, 3].map(|depth| live.app.session().tree.branch()[depth].clone());
    live.app.context().set_pinned(question.id, true);
    let window = live.window();
    let kept: String = window.kept.iter().map(|bytes| &window.text[bytes.clone()]).collect();
    let is_kept =
        ["Rules.", "First.", "Second.", &reply.text, "Third."].map(|text| kept.contains(text));
    assert_eq!(is_kept, [true, false, true, false, false], "{kept}");
}

#[test]
fn a_pin_past_half_the_window_is_refused_and_the_chat_goes_on() {
    let home = Home::new();
    let mut live = Live::start(&home, Kind::Plain, None);
    live.app.tune().set("ctx-size", "512").unwrap();
    for question in ["Hi".into(), "long ".repeat(60)] {
        live.app.replies().send(question).unwrap();
        live.finish();
    }
    let long = live.app.session().tree.branch()[2].id;
    live.app.context().set_pinned(long, true);
    live.until_state(|app| !app.session().tree.branch()[2].is_pinned());
    let updates = live.app.take_updates();
    assert!(
        updates.iter().any(|it| matches!(it, Update::Error(why) if why.contains("not pinned")))
    );
    live.app.replies().send("And then?").unwrap();
    live.finish();
}

#[test]
fn the_gauge_is_full_while_the_draft_overflows() {
    let home = Home::new();
    let mut live = Live::start(&home, Kind::Plain, None);
    live.app.tune().set("ctx-size", "256").unwrap();
    live.app.tune().set("recall", "off").unwrap();
    live.app.replies().send("Hi").unwrap();
    live.finish();
    for (draft, overflows) in [("long ".repeat(100), true), ("short".into(), false)] {
        // The fixtures spell ASCII a byte to a token.
        let tokens = draft.len();
        live.app.set_draft(draft);
        live.until_state(|app| app.stats().draft_overflows == overflows);
        assert!(live.app.stats().draft_tokens.abs_diff(tokens) <= 3);
        assert_eq!(live.app.stats().usage.as_ref().unwrap().used == 256, overflows);
    }
}

#[test]
fn generation_waits_for_a_front_end_that_does_not_read_and_a_quit_still_ends_it() {
    let home = Home::new();
    let mut live = Live::start(&home, Kind::Recurrent, Some("root ::= [a-z]+"));
    live.app.tune().set("endless", "on").unwrap();
    live.app.replies().send("Hi").unwrap();
    live.next_token();
    while live.events.len() < EVENT_BACKLOG {
        std::thread::sleep(Duration::from_millis(10));
    }
    std::thread::sleep(Duration::from_millis(200));
    assert_eq!(live.events.len(), EVENT_BACKLOG);
    live.app.shutdown(live.events).unwrap();
    let written = stored(&home)[0][1].len();
    assert!(written > EVENT_BACKLOG / 2, "{written}");
}
