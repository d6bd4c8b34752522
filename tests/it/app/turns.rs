use std::time::{Duration, Instant};

use nkeep::app::{Activity, DEFAULT_LIMIT, Launch, Wait};
use nkeep::chat::StopReason;
use nkeep::engine::{Command, Preparation, Steer, TurnEvent};
use nkeep::sampling::{LOOP_SPAN, Param};

use super::{prompt_of, ready, steers, store, stored};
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
    s.app.replies().send("Hi").unwrap();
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
    s.app.replies().send("One").unwrap();
    s.app.replies().send("Two").unwrap();
    assert_eq!((s.app.wait_reason(), s.app.queued()), (Some(Wait::Model), &["Two".into()][..]));
    assert_eq!(store(&home).load(s.app.session().id).unwrap().draft, "Two");

    s.finish_loading();
    s.answer("1");
    assert_eq!(prompt_of(&s.answer("2")), ["One", "1", "Two", ""]);
    assert_eq!(store(&home).load(s.app.session().id).unwrap().draft, "");
}

#[test]
fn a_stop_shows_at_once_and_the_next_prompt_has_the_late_tokens() {
    let (_home, mut s) = ready();
    s.app.replies().send("Count").unwrap();
    s.begin("1 ");
    s.app.replies().stop();
    assert_eq!((s.app.activity(), s.app.active_reply()), (Activity::Idle, None));
    s.app.replies().send("Enough").unwrap();
    assert!(s.next_turn().is_none());

    s.play([token("2"), done(StopReason::Cancel)]);
    assert_eq!(prompt_of(&s.turn()), ["Count", "1 2", "Enough", ""]);
}

#[test]
fn late_tokens_reach_their_reply_after_a_quit() {
    let (home, mut s) = ready();
    s.app.replies().send("A").unwrap();
    s.begin("a ");
    s.quit([token("late"), done(StopReason::Cancel)]).unwrap();
    assert_eq!(stored(&home), [["A", "a late"]]);
}

#[test]
fn a_stop_hands_the_queue_back() {
    let (_home, mut s) = ready();
    s.app.replies().send("One").unwrap();
    s.begin("1");
    s.app.replies().send("Two").unwrap();
    s.app.set_draft("Three");
    s.app.replies().stop();
    s.play([done(StopReason::Cancel)]);
    assert!(s.next_turn().is_none());
    assert_eq!((s.transcript(), s.app.draft()), (vec!["One", "1"], "Two\n\nThree"));
}

#[test]
fn the_first_message_waits_for_the_model_and_leaves_the_draft() {
    let (home, mut first) = ready();
    first.app.set_draft("unsent");
    first.quit([]).unwrap();
    let (start, first_message) = (nkeep::app::Start::Latest, Some("Hi".into()));
    let mut s = Scripted::ready(Launch { start, first_message, ..launch(home.path()) });
    assert_eq!((prompt_of(&s.answer("Hello")), s.app.draft()), (vec!["Hi", ""], "unsent"));
}

#[test]
fn a_reply_stopped_before_its_first_word_is_dropped_and_can_be_asked_for_again() {
    let (home, mut s) = ready();
    s.app.replies().send("Hi").unwrap();
    s.begin("");
    s.app.replies().stop();
    s.play([done(StopReason::Cancel)]);
    assert_eq!(stored(&home), [["Hi"]]);
    s.app.replies().continue_reply().unwrap();
    s.answer("Hello");
    assert_eq!(s.transcript(), ["Hi", "Hello"]);
}

#[test]
fn a_refused_message_comes_back_with_those_queued_behind_it() {
    let (home, mut s) = ready();
    s.exchange("Hi", "Hello");
    s.app.replies().send("Too long").unwrap();
    s.app.replies().send("And this").unwrap();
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
    s.app.replies().send("Hi").unwrap();
    s.begin("Hel");
    s.play([TurnEvent::Failed("the logits are NaN".into())]);
    assert_eq!((stored(&home), s.app.draft()), (vec![vec!["Hi".into(), "Hel".into()]], ""));
}

#[test]
fn the_default_limit_says_so_and_endless_mode_has_none() {
    let (_home, mut s) = ready();
    s.app.replies().send("Go").unwrap();
    assert_eq!(s.begin("on").limit, Some(DEFAULT_LIMIT));
    s.play([done(StopReason::Limit)]);
    assert!(s.messages().contains("32768 tokens"));

    s.app.tune().set("endless", "on").unwrap();
    s.app.replies().continue_reply().unwrap();
    let turn = s.turn();
    assert_eq!((turn.limit, turn.ignore_eos, prompt_of(&turn)), (None, true, vec!["Go", "on"]));
}

#[test]
fn a_key_sends_only_the_draft_and_the_prefill_agrees_with_the_turn() {
    let (_home, mut s) = ready();
    s.exchange("Hi", "one two three");
    let [ahead] = &preparations(&s)[..] else { panic!("expected one Prepare") };
    for draft in ["/", "/set temp", "Why?"] {
        s.app.set_draft(draft);
    }
    s.app.tick(s.app.next_tick().unwrap());
    let typed = s.commands();
    assert!(matches!(&typed[..], [Command::Draft(draft)] if *draft == "Why?"), "{typed:?}");

    s.app.replies().send("Why?").unwrap();
    let turn = s.begin("So");
    assert!(ahead.evaluate);
    assert_eq!((ahead.prompt.reserve, turn.prompt.reserve), (103, 103));
    assert_eq!(ahead.prompt.cache, turn.prompt.cache);
    s.app.set_draft("during a reply");
    assert!(s.commands().is_empty());
}

#[test]
fn stepping_pauses() {
    let (_home, mut s) = ready();
    s.app.replies().send("Hi").unwrap();
    let id = s.begin("a").id;
    s.app.replies().step();
    assert_eq!(s.app.activity(), Activity::Paused);
    s.app.replies().resume();
    assert_eq!(steers(&s), [(id, Steer::Step), (id, Steer::Resume)]);
    assert_eq!(s.app.activity(), Activity::Writing);
}

fn repeat(scripted: &mut Scripted, tokens: usize) {
    scripted.play(["and ", "so ", "on "].into_iter().cycle().take(tokens).map(token));
}

#[test]
fn a_loop_pauses_the_reply_and_its_remedy_resumes_it() {
    let (_home, mut s) = ready();
    s.app.replies().send("Hi").unwrap();
    let id = s.begin("and so on ").id;
    assert!(!s.app.stats().looping);
    repeat(&mut s, 60);
    assert!(s.app.stats().looping);
    assert_eq!((s.app.activity(), steers(&s)), (Activity::Paused, vec![(id, Steer::Pause)]));

    s.app.tune().break_loop();
    let [(_, Steer::Tune(to)), (_, Steer::Resume)] = &steers(&s)[..] else { panic!("no remedy") };
    assert!(to.get(Param::DryMultiplier) > 0.0);
    repeat(&mut s, LOOP_SPAN - 3);
    assert_eq!(s.app.activity(), Activity::Writing);
    repeat(&mut s, 3);
    assert_eq!(s.app.activity(), Activity::Paused);
}

#[test]
fn a_loop_goes_on_in_endless_mode_and_where_nobody_could_resume_it() {
    for (endless, interactive) in [(true, true), (false, false)] {
        let home = Home::new();
        let mut launch = Launch { interactive, ..launch(home.path()) };
        launch.reply.endless = endless;
        let mut s = Scripted::ready(launch);
        s.app.replies().send("Hi").unwrap();
        s.begin("");
        repeat(&mut s, 90);
        assert_eq!((s.app.stats().looping, s.app.activity()), (true, Activity::Writing));
    }
}

#[test]
fn reasoning_is_timed_until_it_closes() {
    let (_home, mut s) = ready();
    s.app.replies().send("Hi").unwrap();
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
