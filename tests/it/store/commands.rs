//! `nkeep sessions`, through the binary.

use std::fs;

use nkeep::config::Paths;
use serde_json::{Value, json};

use super::*;
use crate::support::binary::{Home, Ran};

fn sessions(home: &Home, args: &[&str]) -> Ran {
    home.run(&[&["sessions"], args].concat())
}

fn json_of(home: &Home, args: &[&str]) -> Value {
    serde_json::from_str(&sessions(home, args).ok().stdout).expect("stdout is JSON")
}

/// A home that holds the sample session, and that session's id.
fn home_with_sample() -> (Home, String) {
    let home = Home::new();
    let imported = home.run_with_stdin(&["sessions", "import", "-"], to_json(&sample())).ok();
    (home, imported.stdout.trim().into())
}

#[test]
fn reading_an_empty_library_creates_nothing() {
    let home = Home::new();
    assert_eq!(json_of(&home, &["list", "--json"]), json!([]));
    assert_eq!(sessions(&home, &["search", "anything"]).ok().stdout, "");
    sessions(&home, &["show", "absent"]).assert_fails(1, "no session is called");
    sessions(&home, &["import", "absent.json"]).assert_fails(1, "cannot read absent.json");
    assert!(home.files().is_empty());
}

#[test]
fn a_session_is_listed_shown_and_found_without_its_escapes() {
    let (home, id) = home_with_sample();
    let listed = &json_of(&home, &["list", "--json"])[0];
    assert_eq!((&listed["id"], &listed["name"]), (&json!(id), &json!("Trip to Lisbon")));
    let shown = json_of(&home, &["show", "trip to lisbon", "--json"]);
    assert_eq!(shown[3], json!({"role": "user", "content": "Why there?"}));
    for args in [&["list"][..], &["show", &id], &["search", "東京", "EAT?"]] {
        let text = sessions(&home, args).ok().stdout;
        assert!(text.contains("Trip to Lisbon") && !text.contains('\u{1b}'), "{text}");
    }
}

#[test]
fn an_export_never_replaces_a_file_unasked() {
    let (home, id) = home_with_sample();
    home.write("trip.MD", "my notes");
    let read = || fs::read_to_string(home.path().join("trip.MD")).unwrap();
    sessions(&home, &["export", &id, "-o", "trip.MD"]).assert_fails(1, "--force");
    assert_eq!(read(), "my notes");
    sessions(&home, &["export", &id, "-o", "trip.MD", "--force"]).ok();
    assert!(read().starts_with("# Trip to Lisbon"));

    sessions(&home, &["export", &id, "-o", "trip.json"]).ok();
    sessions(&home, &["import", "trip.json", "--name", "copy"]).ok();
    let [original, copy] = [&id, "copy"].map(|name| json_of(&home, &["export", name]));
    assert_eq!(original["messages"], copy["messages"]);
}

#[test]
fn rm_takes_the_snapshot_too_and_a_typo_deletes_nothing() {
    let (home, id) = home_with_sample();
    let dir = Paths::under(home.path()).snapshots();
    fs::create_dir_all(&dir).unwrap();
    let snapshot = dir.join(format!("{id}.snapshot"));
    fs::write(&snapshot, "").unwrap();
    sessions(&home, &["rename", &id, "Lisbon"]).ok();
    sessions(&home, &["rm", &id, "Lisbn"]).assert_fails(1, r#"did you mean "Lisbon""#);
    assert!(snapshot.exists());
    sessions(&home, &["rm", "lisbon"]).ok();
    assert_eq!(json_of(&home, &["list", "--json"]), json!([]));
    assert!(!snapshot.exists());
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let (home, id) = home_with_sample();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = home.command(&["sessions", "show", &id]).stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}
