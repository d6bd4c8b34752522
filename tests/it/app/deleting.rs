//! Slow writes on their own thread, and deletions by another process.

use std::cell::Cell;
use std::time::{Duration, Instant};

use nkeep::app::{Launch, Start};
use nkeep::chat::StopReason;
use nkeep::config::Paths;
use nkeep::engine::Steer;
use nkeep::store::{DATABASE_FILE, Scroll, Store};

use super::{delete_at, id_at, pin_first, prompt_of, ready, steers, store, stored};
use crate::support::binary::Home;
use crate::support::scripted::{Scripted, done, launch, token};

fn threaded() -> (Home, Scripted) {
    let home = Home::new();
    let scripted = Scripted::ready(Launch { blocking_saves: false, ..launch(home.path()) });
    (home, scripted)
}

/// No write can end until this is dropped.
fn lock(home: &Home) -> rusqlite::Connection {
    let db = rusqlite::Connection::open(Paths::under(home.path()).data.join(DATABASE_FILE));
    let db = db.expect("the store opens");
    db.execute_batch("BEGIN IMMEDIATE").expect("nobody else is writing");
    db
}

fn remove_elsewhere(home: &Home, scripted: &Scripted) {
    let store = Store::open(&Paths::under(home.path()).data, Duration::from_secs(10));
    store.and_then(|store| store.delete(scripted.app.session().id)).expect("it is deleted");
}

#[test]
fn a_message_is_committed_before_its_reply_is_asked_for() {
    let (home, mut s) = threaded();
    s.app.replies().send("Hi").unwrap();
    assert_eq!(stored(&home), [["Hi"]]);
}

#[test]
fn the_app_goes_on_while_a_deletion_is_under_way() {
    let (home, mut s) = threaded();
    s.exchange("About quinces", "a");
    s.app.flush();
    let id = s.app.session().id;
    let lock = lock(&home);
    s.app.sessions().delete(id).unwrap();
    assert!(
        s.app.sessions().list().unwrap().is_empty()
            && s.app.sessions().search("quinces", 9).unwrap().is_empty()
    );
    assert!(s.app.sessions().open_id(id).is_err());
    s.exchange("B", "b");
    assert_eq!(stored(&home), [["About quinces", "a"]]);
    drop(lock);
    s.app.flush();
    assert_eq!(stored(&home), [["B", "b"]]);
}

#[test]
fn what_changes_during_a_slow_save_is_saved_after_it() {
    let (home, mut s) = threaded();
    s.exchange("A", "a");
    s.exchange("B", "b");
    s.app.flush();
    let lock = lock(&home);
    delete_at(&mut s, 2).unwrap();
    assert_eq!(s.exchange("C", "c").prompt.cache.unwrap().erasures, 1);
    delete_at(&mut s, 3).unwrap();
    let id = s.app.session().id;
    s.app.sessions().open_new(None).unwrap();
    drop(lock);
    s.app.flush();
    assert_eq!(stored(&home), [["A", "a", "C"]]);
    assert_eq!(store(&home).erasures(id).unwrap(), Some(2));
}

#[test]
fn a_quit_does_not_outwait_a_lock_and_leaves_a_copy() {
    let (home, mut s) = threaded();
    s.exchange("A", "a");
    s.app.flush();
    let _lock = lock(&home);
    s.exchange("B", "b");
    let start = Instant::now();
    let error = s.quit([]).unwrap_err().to_string();
    assert!(start.elapsed() < Duration::from_secs(8), "it took the wait of a single question");
    assert!(error.contains("another process is holding") && error.contains("unsaved-"), "{error}");
}

#[test]
fn looking_at_a_session_that_was_removed_does_not_bring_it_back() {
    let touches: [fn(&mut Scripted); 4] = [
        |s| s.app.set_draft("/quit"),
        |s| s.app.set_scroll(Scroll::At { message: id_at(s, 0), line: 0 }),
        |s| s.app.tune().set("temp", "1").unwrap(),
        pin_first,
    ];
    for touch in touches {
        let home = Home::new();
        let mut s =
            Scripted::ready(Launch { start: Start::Named("s".into()), ..launch(home.path()) });
        s.exchange("A", "a");
        remove_elsewhere(&home, &s);
        touch(&mut s);
        let typed = s.app.draft().to_owned();
        s.app.flush();
        assert!(s.messages().contains("has deleted this session"));
        assert_eq!((s.transcript(), s.app.draft()), (vec![], typed.as_str()));
        s.quit([]).unwrap();
        assert!(stored(&home).is_empty());
    }
}

#[test]
fn new_text_in_a_session_that_was_removed_goes_to_a_new_one() {
    let (home, mut s) = ready();
    s.exchange("A", "a");
    remove_elsewhere(&home, &s);
    s.app.replies().send("B").unwrap();
    let turn = s.begin("old ");
    assert_eq!(prompt_of(&turn), ["B", ""]);
    s.app.flush();

    remove_elsewhere(&home, &s);
    s.app.set_draft("typing");
    s.play([token("new ")]);
    s.app.flush();
    assert_eq!(steers(&s), [(turn.id, Steer::Stop)]);
    s.play([token("late"), done(StopReason::Cancel)]);
    assert_eq!((stored(&home), s.app.draft()), (vec![vec!["new late".to_owned()]], "typing"));
}

#[test]
fn a_message_that_another_process_deleted_leaves_the_next_prompt() {
    let (home, mut a) = ready();
    a.exchange("A", "a");
    a.exchange("Secret", "s");
    let mut b = Scripted::ready(Launch { start: Start::Latest, ..launch(home.path()) });
    delete_at(&mut a, 2).unwrap();
    let turn = b.exchange("B", "b");
    assert_eq!(prompt_of(&turn), ["A", "a", "B", ""]);
    assert_eq!(turn.prompt.cache.unwrap().erasures, 1);
}

#[test]
fn a_message_that_another_process_deleted_is_not_answered_again() {
    let (home, mut s) = ready();
    s.exchange("About quinces", "a");
    remove_elsewhere(&home, &s);
    let reply = id_at(&s, 1);
    assert!(s.app.replies().regenerate(reply).is_err());
    assert!(s.next_turn().is_none() && stored(&home).is_empty());
}

#[test]
fn a_question_waits_for_a_lock_only_while_it_is_patient() {
    for is_freed in [true, false] {
        let home = Home::new();
        let start = Start::Named("s".into());
        let mut s = Scripted::ready(Launch { interactive: false, start, ..launch(home.path()) });
        let (held, asked) = (Cell::new(Some(lock(&home))), Cell::new(0));
        s.exchange("A", "a");
        let is_patient = || {
            if is_freed {
                held.take();
            }
            asked.replace(asked.get() + 1) < 2
        };
        assert_eq!(s.app.finish(&mut s.events, is_patient).is_ok(), is_freed);
        assert_eq!(asked.get(), if is_freed { 1 } else { 3 });
        assert_eq!(stored(&home) == [["A", "a"]], is_freed);
    }
}

#[test]
fn large_saves_that_keep_failing_rest_between_tries_and_let_other_sessions_save() {
    let (home, mut s) = threaded();
    s.app.replies().send("Hi").unwrap();
    let turn = s.begin("Hello");
    let refuse_new = "CREATE TRIGGER no_room BEFORE INSERT ON sessions \
                      WHEN NEW.id NOT IN (SELECT id FROM sessions) \
                      BEGIN SELECT RAISE(ABORT, 'no room'); END; COMMIT";
    lock(&home).execute_batch(refuse_new).unwrap();
    for _ in 0..2 {
        s.app.sessions().open_new(None).unwrap();
        s.app.replies().send("word ".repeat(50_000)).unwrap();
    }
    s.play_in(turn.id, [token("!"), done(StopReason::Eos)]);
    // Nothing is due for as long as a slow write runs.
    let comes_to_rest = (0..20).any(|_| {
        let rests = s.app.next_tick().is_some();
        if !rests {
            s.app.handle(s.events.blocking_recv().unwrap());
        }
        rests
    });
    assert!(comes_to_rest && s.app.save_warning().is_some());
    assert_eq!(stored(&home), [["Hi", "Hello!"]]);
}
