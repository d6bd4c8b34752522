//! Profiles, and which sessions go to a server.

use nkeep::app::{AppEvent, Launch, ModelState, Start};
use nkeep::chat::StopReason;
use nkeep::config::Config;
use nkeep::engine::{Event, Server};
use nkeep::models::Resolved;

use super::store;
use crate::support::binary::Home;
use crate::support::scripted::{Scripted, done, launch};
use crate::support::{Kind, fixture};

/// The engine is scripted, so nothing is sent there.
const SERVER: &str = "localhost:1";

fn configured(home: &Home) -> Launch {
    let text = format!(
        "[profiles.work]\nserver = {SERVER:?}\nsystem = 'Be formal.'\npreset = 'precise'\n\
         tools = []\n[profiles.plain]\n[profiles.other]\nmodel = {:?}\n",
        fixture(Kind::Hybrid)
    );
    home.write("config.toml", text);
    let config = Config::load(&home.path().join("config.toml")).expect("the config is valid");
    Launch { config: Config { summary: Some(false), ..config }, ..launch(home.path()) }
}

fn without_jobs(home: &Home) -> Launch {
    let mut launch = configured(home);
    launch.config.titles = false;
    launch
}

fn server_of(s: &Scripted) -> Option<&str> {
    s.app.session_model()?.server()
}

fn on_work(home: &Home) -> Scripted {
    let mut s = Scripted::ready(without_jobs(home));
    s.app.sessions().open_new(Some("served")).unwrap();
    s.app.models().use_profile("work").unwrap();
    s.finish_loading();
    s.exchange("A question", "a");
    s
}

#[test]
fn the_server_of_the_flags_takes_new_sessions_but_no_import() {
    for by_profile in [false, true] {
        let home = Home::new();
        let mut launch = without_jobs(&home);
        launch.flags.model = None;
        match by_profile {
            true => launch = launch.with_profile("work").unwrap(),
            false => launch.server = Some(Server::new(SERVER, None).unwrap()),
        }
        let mut s = Scripted::ready(launch);
        s.app.sessions().open_new(None).unwrap();
        assert!(server_of(&s).is_some());
        home.write("diary.json", r#"[{"role": "user", "content": "Private"}]"#);
        s.app.sessions().import(&home.path().join("diary.json")).unwrap();
        s.app.replies().continue_reply().unwrap();
        assert!(matches!(s.app.model(), ModelState::None) && s.next_turn().is_none());

        let server = s.app.servers().remove(0);
        s.app.models().choose(&server.spec).unwrap();
        assert!(s.messages().contains("now goes to localhost:1") && s.next_turn().is_some());
    }
}

#[test]
fn a_file_given_with_a_profile_runs_here() {
    let home = Home::new();
    let s = Scripted::ready(without_jobs(&home).with_profile("work").unwrap());
    assert_eq!((server_of(&s), s.app.settings().system.as_deref()), (None, Some("Be formal.")));
}

#[test]
fn a_server_in_the_config_file_never_stands_in_for_a_missing_model() {
    let home = Home::new();
    let gone = home.path().join("gone.gguf");
    std::fs::copy(fixture(Kind::Plain), &gone).unwrap();
    let mut launch = Launch { start: Start::Named("kept".into()), ..without_jobs(&home) };
    launch.flags.model = Some(gone.display().to_string());
    Scripted::ready(launch.clone()).exchange("A question", "a");
    std::fs::remove_file(gone).unwrap();
    (launch.flags.model, launch.config.layer.model) = (None, Some("server:work".into()));
    assert_eq!(server_of(&Scripted::start(launch)), None);
}

#[test]
fn leaving_a_server_is_stored_before_the_local_model_has_loaded() {
    let home = Home::new();
    let mut s = on_work(&home);
    s.app.models().use_profile("other").unwrap();
    assert!(s.messages().contains("back on this machine"));
    s.quit([]).unwrap();
    let stored = store(&home).open_or_create("served").unwrap().model;
    assert_eq!(stored, Some(fixture(Kind::Hybrid).display().to_string()));
}

#[test]
fn a_session_shows_its_own_model_while_another_writes() {
    let home = Home::new();
    let mut s = on_work(&home);
    s.app.sessions().open_new(None).unwrap();
    s.finish_loading();
    s.app.replies().send("Private").unwrap();
    s.begin("Still writing");
    s.app.sessions().open("served").unwrap();
    assert!(matches!(s.app.model(), ModelState::Queued { spec: "server:work" }));
    assert!(s.app.model_info().is_none());
}

#[test]
fn a_server_is_asked_for_no_title() {
    let home = Home::new();
    let mut s = Scripted::ready(configured(&home));
    s.app.models().choose("work").unwrap();
    s.finish_loading();
    s.exchange("A question", "a");
    assert!(s.next_turn().is_none());
}

#[test]
fn a_kept_reply_starts_no_job_on_the_model_that_it_borrowed() {
    let home = Home::new();
    let mut s = Scripted::ready(configured(&home));
    s.exchange("A question", "a");
    s.answer("");
    s.app.replies().compare(&["other", "work"]).unwrap();
    s.finish_loading();
    assert!(s.begin("b").prompt.cache.is_none());
    s.app.replies().keep_compared(0).unwrap();
    s.play([done(StopReason::Eos)]);
    assert!(s.next_turn().is_none());
}

#[test]
fn a_comparison_goes_on_without_a_server_that_is_down() {
    let home = Home::new();
    let mut s = Scripted::ready(without_jobs(&home));
    s.exchange("A question", "a");
    s.app.replies().compare(&["work", "other"]).unwrap();
    s.emit(Event::LoadFailed("it is down".into()));
    assert_eq!((s.messages(), s.finish_loading().0), ("it is down".into(), fixture(Kind::Hybrid)));
    s.answer("b");
    assert_eq!(s.finish_loading().0, fixture(Kind::Plain));
}

#[test]
fn a_profile_undoes_only_what_the_last_one_set() {
    let home = Home::new();
    let mut s = on_work(&home);
    s.app.tune().set("preset", "creative").unwrap();
    s.app.models().use_profile("plain").unwrap();
    let settings = &s.app.session().settings;
    assert_eq!((&settings.system, settings.preset.as_deref()), (&None, Some("creative")));
    assert!(settings.tools.is_empty());

    s.app.tune().set("preset", "precise").unwrap();
    s.app.models().use_profile("other").unwrap();
    assert_eq!(s.app.settings().preset.as_deref(), Some("precise"));
}

#[test]
fn a_download_for_another_session_leaves_this_one_on_the_server_of_the_flags() {
    let home = Home::new();
    let mut launch = without_jobs(&home);
    (launch.flags.model, launch.server) = (None, Some(Server::new(SERVER, None).unwrap()));
    let mut s = Scripted::ready(launch);
    s.app.models().choose("local:owner/repo").unwrap();
    s.app.sessions().open_new(None).unwrap();
    s.exchange("Hi", "Hello");
    let fetch = loop {
        if let AppEvent::Fetched(fetch, _) = s.events.blocking_recv().unwrap() {
            break fetch;
        }
    };
    let model = Resolved { path: fixture(Kind::Plain), spec: "owner/repo".into() };
    s.app.handle(AppEvent::Fetched(fetch, Ok(model)));
    assert!(server_of(&s).is_some() && s.messages().contains("keeps its own model"));
}
