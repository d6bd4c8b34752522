//! Replies that go on in sessions that are not on screen.

use nkeep::app::{Activity, ModelState, SessionStatus, Update, Wait};
use nkeep::chat::StopReason;
use nkeep::engine::{Command, Event, Steer, TurnEvent, TurnId};
use nkeep::sampling::Param;
use nkeep::store::SessionId;

use super::{prompt_of, ready, steers, stored};
use crate::support::scripted::{Scripted, done, token};
use crate::support::{Kind, fixture};

/// Starts a reply to "A", and opens a new session.
fn leave_writing(s: &mut Scripted) -> (SessionId, TurnId) {
    s.app.replies().send("A").unwrap();
    let left = (s.app.session().id, s.begin("a ").id);
    s.app.sessions().open_new(None).unwrap();
    left
}

#[test]
fn a_reply_and_its_queue_go_on_behind_the_screen_and_end_unread() {
    let (home, mut s) = ready();
    s.app.replies().send("A").unwrap();
    let first = s.app.session().id;
    s.begin("a ");
    s.app.replies().send("Again").unwrap();
    s.app.sessions().open_new(None).unwrap();
    assert_eq!((s.app.activity(), s.app.background_replies()), (Activity::Idle, 1));
    s.app.take_updates();

    s.play([token("more"), done(StopReason::Eos)]);
    assert_eq!(s.app.session_status(first), SessionStatus::Writing);
    let turn = s.answer("b");
    assert_eq!((prompt_of(&turn), turn.foreground), (vec!["A", "a more", "Again", ""], false));
    let updates = s.app.take_updates();
    assert!(
        matches!(&updates[..], [Update::ReplyFinished { label, on_screen: false }] if label == "A"),
        "{updates:?}"
    );
    assert_eq!(stored(&home), [["A", "a more", "Again", "b"]]);
    assert_eq!(s.app.session_status(first), SessionStatus::Unread);
    assert_eq!(s.app.open_sessions().count(), 1);
    s.app.sessions().open_id(first).unwrap();
    assert_eq!(s.app.session_status(first), SessionStatus::Idle);
}

#[test]
fn steering_reaches_only_the_reply_on_screen() {
    let (_home, mut s) = ready();
    s.app.watch_candidates(true);
    let (first, a) = leave_writing(&mut s);
    assert_eq!(steers(&s), [(a, Steer::Foreground(false)), (a, Steer::Watch(false))]);
    s.app.replies().send("B").unwrap();
    let b = s.begin("b ").id;
    s.app.tune().set("temp", "1.5").unwrap();
    s.app.replies().stop();
    assert!(matches!(steers(&s)[..], [(x, Steer::Tune(_)), (y, Steer::Stop)] if [x, y] == [b, b]));
    s.play([done(StopReason::Cancel)]);
    assert!(!s.app.take_updates().iter().any(|u| matches!(u, Update::ReplyFinished { .. })));

    s.app.sessions().open_id(first).unwrap();
    assert_eq!(steers(&s), [(a, Steer::Foreground(true)), (a, Steer::Watch(true))]);
    assert_eq!(s.app.settings().sampling.get(Param::Temperature), 0.8);
    assert_eq!(s.app.activity(), Activity::Writing);
}

#[test]
fn a_reply_that_waits_for_memory_says_so() {
    let (_home, mut s) = ready();
    s.app.replies().send("A").unwrap();
    s.begin("");
    s.play([TurnEvent::Queued]);
    assert_eq!(s.app.wait_reason(), Some(Wait::Memory));
    assert_eq!(s.app.session_status(s.app.session().id), SessionStatus::Waiting);
    s.play([token("a")]);
    assert_eq!(s.app.activity(), Activity::Writing);
}

#[test]
fn another_model_window_or_template_waits_for_the_running_replies() {
    let changes: [fn(&mut Scripted) -> anyhow::Result<()>; 3] = [
        |s| s.app.models().choose(&fixture(Kind::Hybrid).display().to_string()),
        |s| s.app.tune().set("ctx-size", "128"),
        |s| s.app.models().choose_template("chatml"),
    ];
    for change in changes {
        let (home, mut s) = ready();
        let (_, a) = leave_writing(&mut s);
        s.commands();
        change(&mut s).unwrap();
        s.app.replies().send("B").unwrap();
        assert!(s.commands().is_empty() && s.app.blockers().len() == 1);
        assert_eq!(s.app.wait_reason(), Some(Wait::OtherReplies));

        s.play_in(a, [token("end"), done(StopReason::Eos)]);
        assert_eq!(s.app.wait_reason(), Some(Wait::Model));
        s.finish_loading();
        s.answer("b");
        assert_eq!(stored(&home), [["B", "b"], ["A", "a end"]]);
    }
}

#[test]
fn a_message_that_was_left_waiting_gets_its_own_model_first() {
    let (_home, mut s) = ready();
    s.exchange("A", "a");
    let first = s.app.session().id;
    s.app.sessions().open_new(None).unwrap();
    s.app.tune().set("ctx-size", "128").unwrap();
    s.app.replies().send("B").unwrap();
    s.app.sessions().open_id(first).unwrap();
    assert_eq!(s.finish_loading().1, Some(128));
    assert_eq!(prompt_of(&s.answer("b")), ["B", ""]);
    assert_eq!(s.finish_loading().1, None);
}

#[test]
fn a_refusal_behind_the_screen_names_its_session_and_returns_to_that_draft() {
    let (_home, mut s) = ready();
    s.exchange("A", "a");
    s.app.replies().send("Too long").unwrap();
    let first = s.app.session().id;
    s.turn();
    s.app.sessions().open_new(None).unwrap();
    s.play([TurnEvent::Failed("it does not fit".into())]);
    assert_eq!((s.messages().as_str(), s.app.draft()), ("In “A”: it does not fit", ""));
    s.app.sessions().open_id(first).unwrap();
    assert_eq!((s.transcript(), s.app.draft()), (vec!["A", "a"], "Too long"));
}

#[test]
fn deleting_a_session_stops_its_reply_for_good() {
    let (home, mut s) = ready();
    let (first, a) = leave_writing(&mut s);
    s.app.sessions().delete(first).unwrap();
    assert!(steers(&s).contains(&(a, Steer::Stop)));
    s.quit([token("late"), done(StopReason::Cancel)]).unwrap();
    assert!(stored(&home).is_empty());
}

#[test]
fn a_crash_ends_every_reply_and_saves_it() {
    let (home, mut s) = ready();
    let (first, _) = leave_writing(&mut s);
    s.app.replies().send("B").unwrap();
    s.begin("b ");
    s.app.replies().send("Queued").unwrap();
    s.commands();
    s.emit(Event::Crashed("the engine panicked".into()));
    assert!(matches!(s.app.take_updates().last(), Some(Update::Crashed(_))));
    assert!(matches!(s.app.model(), ModelState::Failed { .. }));
    assert_eq!(
        (s.app.activity(), s.app.session_status(first)),
        (Activity::Idle, SessionStatus::Idle)
    );
    let mut branches = stored(&home);
    branches.sort();
    assert_eq!(branches, [["A", "a "], ["B", "b "]]);
    assert!(s.app.replies().send("More").is_err() && s.app.draft() == "Queued");
    assert!(!s.commands().iter().any(|command| matches!(command, Command::Load { .. })));
}

#[test]
fn a_paused_reply_in_the_background_gives_way_to_a_message_for_another_model() {
    let (home, mut s) = ready();
    s.app.replies().send("A").unwrap();
    let a = s.begin("a ").id;
    s.app.replies().pause();
    s.app.sessions().open_new(None).unwrap();
    s.app.tune().set("ctx-size", "128").unwrap();
    assert!(!steers(&s).contains(&(a, Steer::Stop)));

    s.app.replies().send("B").unwrap();
    assert!(s.messages().contains("In “A”: The paused reply was stopped"));
    s.play_in(a, [done(StopReason::Cancel)]);
    assert_eq!(s.finish_loading().1, Some(128));
    s.answer("b");
    assert_eq!(stored(&home), [["B", "b"], ["A", "a "]]);
}
