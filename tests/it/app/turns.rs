use std::time::{Duration, Instant};

use nkeep::app::{Activity, DEFAULT_LIMIT};
use nkeep::chat::StopReason;
use nkeep::engine::{Command, Preparation, Steer, TurnEvent};
use nkeep::sampling::Param;

use super::{prompt_of, ready, store, stored};
use crate::support::binary::Home;
use crate::support::scripted::{Scripted, accepted, done, launch, token};

fn preparations(scripted: &Scripted) -> Vec<Preparation> {
    let preparation = |command| match command {
        Command::Prepare(preparation) => Some(preparation),
        _ => None,
    };
    scripted.commands().into_iter().filter_map(preparation).collect()
}

#[test]
fn a_message_is_stored_at_once_and_its_reply_as_it_streams() {
    let (home, mut s) = ready();
    assert_eq!(s.app.next_tick(), None);
    s.app.send("Hi").unwrap();
    assert_eq!(stored(&home), [["Hi"]]);

    s.begin("Hello ");
    let due = s.app.next_tick().unwrap();
    assert!(due <= Instant::now() + Duration::from_millis(500));
    s.app.tick(due);
    assert_eq!(stored(&home), [["Hi", "Hello "]]);

    s.play([token("you"), done(StopReason::Eos)]);
    assert_eq!(stored(&home), [["Hi", "Hello you"]]);
    assert_eq!((s.app.activity(), s.app.next_tick()), (Activity::Idle, None));
}

#[test]
fn messages_wait_for_the_model_and_for_each_other() {
    let home = Home::new();
    let mut s = Scripted::start(launch(home.path()));
    s.app.send("One").unwrap();
    s.app.send("Two").unwrap();
    assert_eq!((s.app.activity(), s.app.queued()), (Activity::Waiting, &["Two".to_owned()][..]));
    assert_eq!(store(&home).load(s.app.session().id).unwrap().draft, "Two");

    s.finish_loading();
    s.answer("1");
    assert_eq!(prompt_of(&s.answer("2")), ["One", "1", "Two", ""]);
    assert_eq!(store(&home).load(s.app.session().id).unwrap().draft, "");
}

#[test]
fn a_stop_shows_at_once_and_the_next_prompt_has_the_late_tokens() {
    let (_home, mut s) = ready();
    s.app.send("Count").unwrap();
    s.begin("1 ");
    s.app.stop();
    assert_eq!((s.app.activity(), s.app.active_reply()), (Activity::Idle, None));
    s.app.send("Enough").unwrap();
    assert!(s.next_turn().is_none());

    s.play([token("2"), done(StopReason::Cancel)]);
    assert_eq!(prompt_of(&s.turn()), ["Count", "1 2", "Enough", ""]);
}

#[test]
fn late_tokens_reach_their_reply_after_a_switch_or_a_quit() {
    let (home, mut s) = ready();
    s.app.send("A").unwrap();
    s.begin("a ");
    s.app.new_session(None).unwrap();
    s.app.send("B").unwrap();
    s.play([token("late"), done(StopReason::Cancel)]);
    s.begin("b ");
    s.quit([token("later"), done(StopReason::Cancel)]).unwrap();
    assert_eq!(stored(&home), [["B", "b later"], ["A", "a late"]]);
}

#[test]
fn a_reply_stopped_before_its_first_word_is_dropped_and_can_be_asked_for_again() {
    let (home, mut s) = ready();
    s.app.send("Hi").unwrap();
    s.begin("");
    s.app.stop();
    s.play([done(StopReason::Cancel)]);
    assert_eq!(stored(&home), [["Hi"]]);
    s.app.continue_reply().unwrap();
    s.answer("Hello");
    assert_eq!(s.transcript(), ["Hi", "Hello"]);
}

#[test]
fn a_refused_message_comes_back_with_those_queued_behind_it() {
    let (home, mut s) = ready();
    s.exchange("Hi", "Hello");
    s.app.send("Too long").unwrap();
    s.app.send("And this").unwrap();
    s.app.set_draft("typing");
    s.turn();
    s.play([TurnEvent::Failed("it does not fit".into())]);
    assert_eq!(s.messages(), "it does not fit");
    assert_eq!(s.app.draft(), "Too long\n\nAnd this\n\ntyping");
    assert_eq!(stored(&home), [["Hi", "Hello"]]);
    assert!(s.next_turn().is_none());
}

#[test]
fn a_failure_midway_keeps_the_reply_so_far() {
    let (home, mut s) = ready();
    s.app.send("Hi").unwrap();
    s.begin("Hel");
    s.play([TurnEvent::Failed("the logits are NaN".into())]);
    assert_eq!((stored(&home), s.app.draft()), (vec![vec!["Hi".into(), "Hel".into()]], ""));
}

#[test]
fn the_default_limit_says_so_and_endless_mode_has_none() {
    let (_home, mut s) = ready();
    s.app.send("Go").unwrap();
    assert_eq!(s.begin("on").limit, Some(DEFAULT_LIMIT));
    s.play([done(StopReason::Limit)]);
    assert!(s.messages().contains("32768 tokens"));

    s.app.set("endless", "on").unwrap();
    s.app.continue_reply().unwrap();
    let turn = s.turn();
    assert_eq!((turn.limit, turn.ignore_eos, prompt_of(&turn)), (None, true, vec!["Go", "on"]));
}

#[test]
fn work_ahead_follows_the_draft_and_agrees_with_the_turn() {
    let (_home, mut s) = ready();
    s.exchange("Hi", "one two three");
    assert_eq!(preparations(&s).len(), 1);
    for draft in ["/", "/set temp", "Why?"] {
        s.app.set_draft(draft);
    }
    let ahead = preparations(&s);
    assert_eq!(ahead.iter().map(|p| p.draft.as_str()).collect::<Vec<_>>(), ["", "Why?"]);

    s.app.send("Why?").unwrap();
    let (turn, ahead) = (s.begin("So"), &ahead[1]);
    assert!(ahead.evaluate);
    assert_eq!((ahead.prompt.reserve, turn.prompt.reserve), (103, 103));
    assert_eq!(ahead.prompt.cache, turn.prompt.cache);
    s.app.set_draft("during a reply");
    assert!(preparations(&s).is_empty());
}

#[test]
fn stepping_pauses_first() {
    let (_home, mut s) = ready();
    s.app.send("Hi").unwrap();
    s.begin("a");
    s.app.step();
    assert_eq!(s.app.activity(), Activity::Paused);
    s.app.resume();
    assert!(matches!(
        s.commands()[..],
        [
            Command::Steer(_, Steer::Pause),
            Command::Steer(_, Steer::Step),
            Command::Steer(_, Steer::Resume)
        ]
    ));
    assert_eq!(s.app.activity(), Activity::Writing);
}

#[test]
fn a_loop_is_noticed_and_its_remedy_reaches_the_turn() {
    let (_home, mut s) = ready();
    s.app.send("Hi").unwrap();
    s.begin("and so on ");
    assert!(!s.app.stats().looping);
    s.play("and so on ".repeat(20).split_inclusive(' ').map(token));
    assert!(s.app.stats().looping);
    s.app.break_loop();
    assert!(
        matches!(&s.commands()[..], [Command::Steer(_, Steer::Tune(to))] if to.get(Param::DryMultiplier) > 0.0)
    );
}

#[test]
fn reasoning_is_timed_until_it_closes() {
    let (_home, mut s) = ready();
    s.app.send("Hi").unwrap();
    s.turn();
    s.play([accepted()]);
    for (second, text) in (0..).zip(["<think>", "a", "b", "</think>", "Yes", "."]) {
        let mut event = token(text);
        if let TurnEvent::Token { at, .. } = &mut event {
            *at = Duration::from_secs(second);
        }
        s.play([event]);
    }
    let reply = s.app.session().tree.branch()[1].reply.as_ref().unwrap();
    assert_eq!(reply.reasoning_ms, Some(2000));
}
