//! Files that an earlier build wrote. They must open for ever, so they are never made again: a
//! new format adds new ones.

use nkeep::store::parse_session;
use serde_json::Value;

use super::*;

const DATABASE_1: &[u8] = include_bytes!("../../fixtures/store/format-1.db");
const EXPORT_1: &str = include_str!("../../fixtures/store/export-1.json");
const FILES_DATABASE_1: &[u8] = include_bytes!("../../fixtures/store/format-1-files.db");
const FILES_EXPORT_1: &str = include_str!("../../fixtures/store/export-1-files.json");
const DATABASE_2: &[u8] = include_bytes!("../../fixtures/store/format-2.db");
const EXPORT_2: &str = include_str!("../../fixtures/store/export-2.json");

/// Later versions may add keys, but must keep every value.
#[track_caller]
fn assert_holds(actual: &Value, expected: &Value) {
    match (actual, expected) {
        (_, Value::Object(fields)) => {
            fields.iter().for_each(|(key, value)| assert_holds(&actual[key], value));
        }
        (Value::Array(actual), Value::Array(expected)) if actual.len() == expected.len() => {
            actual
                .iter()
                .zip(expected)
                .for_each(|(actual, expected)| assert_holds(actual, expected));
        }
        _ => assert_eq!(actual, expected),
    }
}

fn assert_has_all_of(session: &Session, export: &str) {
    let [actual, mut expected]: [Value; 2] = [&to_json(session), export]
        .map(|json| serde_json::from_str(json).expect("an export is JSON"));
    expected["version"] = actual["version"].clone();
    assert_holds(&actual, &expected);
}

fn folder_with(database: &[u8]) -> Folder {
    let folder = Folder::new();
    std::fs::write(folder.database(), database).expect("the file is written");
    folder
}

fn format_of(folder: &Folder) -> i64 {
    folder.sql().query_row("PRAGMA user_version", [], |row| row.get(0)).expect("a number")
}

#[test]
fn a_store_of_format_1_opens_whole_and_can_be_continued() {
    let folder = folder_with(DATABASE_1);
    for open in [Store::open_read_only, Store::open] {
        let store = open(folder.0.path(), WAIT).unwrap();
        assert_has_all_of(&store.open_or_create("trip to lisbon").unwrap(), EXPORT_1);
        for query in ["alfa", "東京", "eat?", "BELÉM"] {
            assert_eq!(store.search(query, 9).unwrap().len(), 1, "{query}");
        }
        let long = store.open_or_create("long").unwrap();
        assert_eq!(
            branch(&long.tree),
            ["Go on", &"a-word-of-some-length-to-fill-two-passages-with ".repeat(400)]
        );
        assert_eq!(long.tree.branch()[1].tokens().len(), 400);
    }
    let store = folder.open();
    let mut session = store.open_or_create("long").unwrap();
    let reply = session.tree.leaf().unwrap();
    stream(&mut session.tree, reply, "and more");
    store.save(&mut session).unwrap();
    assert_stored(&store, &session);
}

#[test]
fn an_export_of_version_1_imports_whole() {
    assert_has_all_of(&parse_session(EXPORT_1.as_bytes()).unwrap(), EXPORT_1);
}

fn assert_has_typed_files(session: &Session) {
    assert_has_all_of(session, FILES_EXPORT_1);
    let notes = ("notes.md", "The fair is on Friday.\n```\ncafé 東京\n```");
    let code = ("main.rs", "fn main() {}");
    let branch = session.tree.branch();
    for (content, files, words) in [
        (branch[0].content(), &[notes, code][..], "When is the fair?"),
        (branch[2].content(), &[code], ""),
        (session.draft.clone(), &[notes], "And @notes.md again?"),
    ] {
        let mut attached = Content::default();
        files.iter().for_each(|(name, body)| attached.push_file(name, body));
        attached.push_text(words);
        assert_eq!(content, attached);
    }
}

#[test]
fn the_files_of_format_1_become_parts_with_the_same_text() {
    assert_has_typed_files(&parse_session(FILES_EXPORT_1.as_bytes()).unwrap());
    let folder = folder_with(FILES_DATABASE_1);
    for open in [Store::open_read_only, Store::open] {
        assert!(std::fs::read(folder.database()).unwrap() == FILES_DATABASE_1);
        let store = open(folder.0.path(), WAIT).unwrap();
        let session = store.open_or_create("files").unwrap();
        assert_has_typed_files(&session);
        assert_eq!(store.erasures(session.id).unwrap(), Some(0));
        assert_eq!(store.recent_prompts(1).unwrap(), [session.tree.branch()[2].content()]);
    }
    assert_eq!(format_of(&folder), 2);
}

#[test]
fn text_that_only_looks_like_a_file_stays_text_in_format_2() {
    let folder = Folder::new();
    let session = stored(&folder.open(), "typed", &["Attached file a:\n```\nx\n```"]);
    let exported = parse_session(to_json(&session).as_bytes()).unwrap();
    for copy in [folder.open().load(session.id).unwrap(), exported] {
        assert_eq!(copy.tree.branch()[0].files().count(), 0);
    }
}

#[test]
fn a_migration_that_fails_changes_nothing() {
    let folder = folder_with(FILES_DATABASE_1);
    // The last step of all writes the draft.
    let refuse = "CREATE TRIGGER refuse BEFORE INSERT ON session_fields BEGIN SELECT raise(ABORT, 'no'); END";
    folder.sql().execute_batch(refuse).unwrap();
    Store::open(folder.0.path(), WAIT).unwrap_err();
    assert_eq!(format_of(&folder), 1);
    folder.sql().execute_batch("DROP TRIGGER refuse").unwrap();
    assert_has_typed_files(&folder.open().open_or_create("files").unwrap());
}

#[test]
fn processes_can_read_and_migrate_one_store_together() {
    let folder = folder_with(FILES_DATABASE_1);
    let reader = Store::open_read_only(folder.0.path(), WAIT).unwrap();
    assert_has_typed_files(&reader.open_or_create("files").unwrap());
    let start = std::sync::Barrier::new(4);
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                start.wait();
                assert_has_typed_files(&folder.open().open_or_create("files").unwrap());
            });
        }
    });
    assert_has_typed_files(&reader.open_or_create("files").unwrap());
}

#[test]
fn a_store_and_an_export_of_format_2_open_whole() {
    assert_has_all_of(&parse_session(EXPORT_2.as_bytes()).unwrap(), EXPORT_2);
    let folder = folder_with(DATABASE_2);
    assert_has_all_of(&folder.open().open_or_create("trip to lisbon").unwrap(), EXPORT_2);
}
