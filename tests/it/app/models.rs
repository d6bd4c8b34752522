use nkeep::app::{Launch, ModelState, Update};
use nkeep::engine::{Command, Event};
use nkeep::sampling::Overrides;
use nkeep::store::{Session, to_json};

use super::{ready, stored};
use crate::support::binary::Home;
use crate::support::scripted::{Scripted, launch, model_info};
use crate::support::{Kind, fixture};

fn without_model(home: &Home) -> Launch {
    Launch { flags: Default::default(), ..launch(home.path()) }
}

fn choose(scripted: &mut Scripted, kind: Kind) {
    scripted.app.models().choose(&fixture(kind).display().to_string()).expect("a valid spec");
}

fn import_with_a_missing_model(home: &Home, scripted: &mut Scripted) -> Session {
    let mut session = Session::new(Some("theirs".into()));
    session.model = Some(home.path().join("absent.gguf").display().to_string());
    home.write("theirs.json", to_json(&session));
    scripted.app.sessions().import(&home.path().join("theirs.json")).expect("a valid export");
    session
}

#[test]
fn a_first_run_has_no_model_and_the_next_has_the_last_one() {
    let home = Home::new();
    let mut s = Scripted::start(without_model(&home));
    assert!(matches!(s.app.model(), ModelState::None));
    s.app.replies().send("Hi").unwrap();
    choose(&mut s, Kind::Hybrid);
    assert!(matches!(s.app.model(), ModelState::Loading { .. }));
    s.finish_loading();
    s.answer("Hello");
    assert_eq!(Scripted::start(without_model(&home)).finish_loading().0, fixture(Kind::Hybrid));
}

#[test]
fn a_failed_fetch_gives_the_reason_and_hands_the_message_back() {
    let home = Home::new();
    let mut s = Scripted::start(without_model(&home));
    s.app.models().choose(&home.path().join("absent.gguf").display().to_string()).unwrap();
    s.app.replies().send("Hi").unwrap();
    while matches!(s.app.model(), ModelState::Fetching { .. }) {
        s.app.handle(s.events.blocking_recv().unwrap());
    }
    assert!(matches!(s.app.model(), ModelState::Failed { reason } if reason.contains("absent")));
    assert_eq!((s.transcript(), s.app.draft()), (vec![], "Hi"));
    assert!(s.app.replies().send("Hi").is_err());
}

#[test]
fn a_cancelled_fetch_leaves_the_model_and_its_result_is_ignored() {
    let (home, mut s) = ready();
    s.app.models().choose(&home.path().join("absent.gguf").display().to_string()).unwrap();
    s.app.models().cancel_fetch();
    s.app.handle(s.events.blocking_recv().unwrap());
    assert!(matches!(s.app.model(), ModelState::Ready(_)));
    assert_eq!(s.messages(), "");
}

#[test]
fn a_message_waits_for_its_fetch_whatever_another_session_chooses() {
    let (home, mut s) = ready();
    let absent = |name| home.path().join(name).display().to_string();
    s.app.models().choose(&absent("first.gguf")).unwrap();
    s.app.replies().send("Hi").unwrap();
    s.app.sessions().open_new(None).unwrap();
    choose(&mut s, Kind::Plain);
    assert!(s.next_turn().is_none());
    let refusal = s.app.models().choose(&absent("second.gguf")).unwrap_err().to_string();
    assert!(refusal.contains("first.gguf is being fetched") && s.next_turn().is_none());
}

#[test]
fn a_session_that_is_left_before_its_new_model_has_loaded_keeps_the_choice() {
    let (_home, mut s) = ready();
    s.exchange("Hi", "Hello");
    let id = s.app.session().id;
    choose(&mut s, Kind::Hybrid);
    s.app.sessions().open_new(None).unwrap();
    s.finish_loading();
    s.app.sessions().open_id(id).unwrap();
    assert_eq!(s.app.session_model().unwrap().path, fixture(Kind::Hybrid));
}

#[test]
fn the_old_model_comes_back_when_a_new_one_fails() {
    let (home, mut s) = ready();
    s.exchange("Hi", "Hello");
    let before = s.app.session().model.clone();
    choose(&mut s, Kind::Sliding);
    s.app.replies().send("Who are you?").unwrap();
    s.emit(Event::LoadFailed("it is truncated".into()));
    assert_eq!(s.finish_loading().0, fixture(Kind::Plain));
    assert!(s.messages().starts_with("it is truncated\nGoing back"));
    assert_eq!((&s.app.session().model, s.app.draft()), (&before, "Who are you?"));
    assert_eq!(stored(&home), [["Hi", "Hello"]]);
}

#[test]
fn a_window_that_cannot_be_made_is_not_kept() {
    let (_home, mut s) = ready();
    s.app.tune().set("ctx-size", "256").unwrap();
    assert_eq!(s.finish_loading().1, Some(256));
    s.app.tune().set("ctx-size", "9000000").unwrap();
    s.emit(Event::LoadFailed("out of memory".into()));
    assert_eq!((s.finish_loading().1, s.app.settings().ctx_size), (Some(256), Some(256)));
}

#[test]
fn each_session_brings_its_model_and_window_and_only_the_last_load_counts() {
    let (_home, mut s) = ready();
    s.app.sessions().open_new(Some("plain")).unwrap();
    s.exchange("A", "a");
    s.app.sessions().open_new(Some("other")).unwrap();
    choose(&mut s, Kind::Recurrent);
    s.app.tune().set("ctx-size", "128").unwrap();
    s.emit(Event::Loaded(model_info(Overrides::default())));
    assert!(s.app.model_info().is_none());
    s.finish_loading();
    s.exchange("B", "b");

    s.app.sessions().open("plain").unwrap();
    assert_eq!(s.transcript(), ["A", "a"]);
    assert_eq!(s.finish_loading(), (fixture(Kind::Plain), None));
    s.app.sessions().open("other").unwrap();
    assert_eq!(s.finish_loading(), (fixture(Kind::Recurrent), Some(128)));
}

#[test]
fn an_import_never_fetches_its_model() {
    let (home, mut s) = ready();
    import_with_a_missing_model(&home, &mut s);
    assert!(matches!(s.app.model(), ModelState::Ready(_)));
    assert!(s.messages().contains("is not on this machine"));
    assert!(!s.commands().iter().any(|command| matches!(command, Command::Load { .. })));
}

#[test]
fn another_model_does_not_show_the_last_ones_speed() {
    let (_home, mut s) = ready();
    s.exchange("Hi", "one two three");
    assert!(s.app.stats().first_token.is_some());
    choose(&mut s, Kind::Hybrid);
    assert_eq!(s.app.stats().first_token, None);
}

#[test]
fn a_session_keeps_its_missing_model_until_another_is_chosen() {
    let (home, mut s) = ready();
    let session = import_with_a_missing_model(&home, &mut s);
    s.exchange("Hi", "Hello");
    assert_eq!(s.app.session().model, session.model);
    choose(&mut s, Kind::Plain);
    assert_eq!(s.app.session().model, Some(fixture(Kind::Plain).display().to_string()));
}

#[test]
fn the_model_that_a_question_names_is_remembered_for_questions_only() {
    let home = Home::new();
    let start = |interactive, kind: Option<Kind>| {
        let mut launch = Launch { interactive, ..launch(home.path()) };
        launch.flags.model = kind.map(|kind| fixture(kind).display().to_string());
        Scripted::start(launch).finish_loading().0
    };
    start(true, Some(Kind::Plain));
    assert_eq!(start(false, None), fixture(Kind::Plain));
    start(false, Some(Kind::Hybrid));
    assert_eq!([start(true, None), start(false, None)], [Kind::Plain, Kind::Hybrid].map(fixture));
}

#[test]
fn models_are_listed_on_another_thread() {
    let (_home, mut s) = ready();
    s.app.list_models();
    assert!(s.app.take_updates().is_empty());
    s.app.handle(s.events.blocking_recv().unwrap());
    let [Update::Models(list)] = &s.app.take_updates()[..] else { panic!("expected the list") };
    assert_eq!(list.local[list.loaded.unwrap()].path, fixture(Kind::Plain));
}
