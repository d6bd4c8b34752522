use std::fs;

use nkeep::app::{ExportFormat, Launch, Start};
use nkeep::engine::{Command, Event};
use nkeep::store::Scroll;

use super::{id_at, prompt_of, ready, stored};
use crate::support::binary::Home;
use crate::support::scripted::{Scripted, launch};

fn named(home: &Home, name: &str) -> Scripted {
    Scripted::ready(Launch { start: Start::Named(name.into()), ..launch(home.path()) })
}

#[test]
fn an_untouched_session_is_never_stored() {
    let (home, mut s) = ready();
    s.app.tune().set("temp", "1").unwrap();
    s.app.set_draft("/new");
    s.app.sessions().open_new(None).unwrap();
    s.quit([]).unwrap();
    named(&home, "unused").quit([]).unwrap();
    assert!(stored(&home).is_empty());
}

#[test]
fn drafts_and_scroll_positions_stay_with_their_sessions() {
    let (home, mut s) = ready();
    s.exchange("Hi", "Hello");
    let id = s.app.session().id;
    s.app.sessions().rename(id, "first").unwrap();
    let scroll = Scroll::At { message: id_at(&s, 0), line: 2 };
    s.app.set_scroll(scroll);
    s.app.set_draft("unsent");
    assert!(s.app.sessions().open_new(Some("First")).is_err());
    s.app.sessions().open_new(Some("second")).unwrap();
    assert_eq!(s.app.draft(), "");
    s.quit([]).unwrap();

    let s = named(&home, "first");
    assert_eq!((s.app.draft(), s.app.session().scroll), ("unsent", scroll));
}

#[test]
fn the_library_lists_searches_exports_and_deletes() {
    let (home, mut s) = ready();
    s.exchange("About Lisbon", "Go to Alfama");
    let id = s.app.session().id;
    s.emit(Event::Warm(vec![id.to_string()]));
    let file = home.path().join("lisbon.json");
    s.app.sessions().export(&file, ExportFormat::Json).unwrap();
    assert!(s.app.sessions().export(&file, ExportFormat::Markdown).is_err());
    s.app.sessions().import(&file).unwrap();
    assert_eq!(s.transcript(), ["About Lisbon", "Go to Alfama"]);
    let entries = s.app.sessions().list().unwrap();
    assert_eq!(entries.len(), 2);
    assert!(entries.iter().all(|entry| entry.warm == (entry.summary.id == id)));
    assert_eq!(s.app.sessions().search("alfama", 9).unwrap().len(), 2);

    for entry in entries {
        s.app.sessions().delete(entry.summary.id).unwrap();
    }
    assert!(
        s.commands().iter().any(|c| matches!(c, Command::Forget(key) if *key == id.to_string()))
    );
    s.quit([]).unwrap();
    assert!(stored(&home).is_empty());
}

#[test]
fn two_processes_share_a_session_without_losing_a_turn() {
    let home = Home::new();
    let (mut a, mut b) = (named(&home, "both"), named(&home, "both"));
    a.exchange("1", "a");
    b.exchange("2", "b");
    assert_eq!(prompt_of(&a.exchange("3", "c")), ["1", "a", "2", "b", "3", ""]);
    assert_eq!(stored(&home), [["1", "a", "2", "b", "3", "c"]]);
}

/// A file in the place of the data folder makes every save fail, even for root.
fn unable_to_save() -> (Home, Scripted) {
    let home = Home::new();
    home.write("data", "");
    let mut s = Scripted::ready(launch(home.path()));
    s.exchange("A", "a");
    s.app.sessions().open_new(Some("second")).expect("the switch needs no disk");
    s.exchange("B", "b");
    (home, s)
}

#[test]
fn failed_saves_are_kept_in_memory_and_retried() {
    let (home, mut s) = unable_to_save();
    assert!(s.app.save_warning().is_some());
    assert_eq!(s.app.sessions().list().unwrap().len(), 2);
    fs::remove_file(home.path().join("data")).unwrap();
    s.app.tick(s.app.next_tick().unwrap());
    assert_eq!((s.app.save_warning(), s.app.next_tick()), (None, None));
    let mut branches = stored(&home);
    branches.sort();
    assert_eq!(branches, [["A", "a"], ["B", "b"]]);
}

#[test]
fn quitting_names_what_could_not_be_saved_and_leaves_a_copy() {
    let (home, s) = unable_to_save();
    let [earlier, copy] =
        [1, 2].map(|n| home.path().join(format!("cache/unsaved-{}-{n}.json", s.app.session().id)));
    fs::create_dir_all(home.path().join("cache")).unwrap();
    fs::write(&earlier, "an earlier run's").unwrap();
    let error = s.quit([]).unwrap_err().to_string();
    assert!(error.contains("\"second\" and \"A\" were not saved"), "{error}");
    assert!(error.contains(copy.to_str().unwrap()), "{error}");
    assert_eq!(nkeep::store::read_sessions(&copy).unwrap().sessions[0].tree.branch()[1].text, "b");
    assert_eq!(fs::read_to_string(earlier).unwrap(), "an earlier run's");
}

#[test]
fn no_save_keeps_its_sessions_in_memory_and_writes_nothing() {
    let home = Home::new();
    let mut s = Scripted::ready(Launch { no_save: true, ..launch(home.path()) });
    s.app.sessions().open_new(Some("secret")).unwrap();
    assert!(!s.exchange("A", "a").prompt.cache.unwrap().persistent);
    s.app.sessions().open_new(None).unwrap();
    s.exchange("B", "b");
    assert_eq!(s.app.sessions().list().unwrap().len(), 2);
    s.app.sessions().open("secret").unwrap();
    assert_eq!((s.transcript(), s.app.next_tick()), (vec!["A", "a"], None));
    s.quit([]).unwrap();
    assert!(home.files().is_empty());
}

#[test]
fn no_save_reads_a_stored_session_and_leaves_it_as_it_was() {
    let (home, mut first) = ready();
    first.exchange("A", "a");
    let mut s =
        Scripted::ready(Launch { no_save: true, start: Start::Latest, ..launch(home.path()) });
    assert_eq!(prompt_of(&s.exchange("B", "b")), ["A", "a", "B", ""]);
    let id = s.app.session().id;
    assert!(s.app.sessions().delete(id).is_err());
    s.quit([]).unwrap();
    assert_eq!(stored(&home), [["A", "a"]]);
}

#[test]
fn a_long_file_is_imported_in_the_background_and_does_not_interrupt_typing() {
    for draft in ["", "typed meanwhile"] {
        let (home, mut s) = ready();
        let text = "word ".repeat(100_000);
        home.write("long.json", format!(r#"[{{"role": "user", "content": "{text}"}}]"#));
        s.app.sessions().import(&home.path().join("long.json")).unwrap();
        assert!(s.transcript().is_empty());
        s.app.set_draft(draft);
        while !s.messages().contains("Imported") {
            s.app.handle(s.events.blocking_recv().unwrap());
        }
        assert_eq!((s.transcript().is_empty(), s.app.draft()), (!draft.is_empty(), draft));
        assert!(stored(&home).contains(&vec![text]));
    }
}

#[test]
fn the_flags_set_what_an_imported_file_does_not() {
    let home = Home::new();
    let mut launch = launch(home.path());
    (launch.flags.ctx_size, launch.flags.system) = (Some(128), Some("The flag's".into()));
    let mut s = Scripted::ready(launch);
    let chat = r#"[{"role": "system", "content": "Its own"}, {"role": "user", "content": "Hi"}]"#;
    home.write("chat.json", chat);
    s.app.sessions().import(&home.path().join("chat.json")).unwrap();
    let settings = s.app.settings();
    assert_eq!((settings.ctx_size, settings.system.as_deref()), (Some(128), Some("Its own")));
    assert!(!s.commands().iter().any(|command| matches!(command, Command::Load { .. })));
}
