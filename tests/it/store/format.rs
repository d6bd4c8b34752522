//! Files that an earlier build wrote. They must open for ever, so they are never made again: a
//! new format adds new ones.

use nkeep::store::parse_session;
use serde_json::Value;

use super::*;

const DATABASE_1: &[u8] = include_bytes!("../../fixtures/store/format-1.db");
const EXPORT_1: &str = include_str!("../../fixtures/store/export-1.json");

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

fn assert_is_the_sample(session: &Session) {
    let [actual, mut expected]: [Value; 2] = [&to_json(session), EXPORT_1]
        .map(|json| serde_json::from_str(json).expect("an export is JSON"));
    expected["version"] = 2.into();
    assert_holds(&actual, &expected);
}

#[test]
fn a_store_of_format_1_opens_whole_and_can_be_continued() {
    let folder = Folder::new();
    std::fs::write(folder.database(), DATABASE_1).unwrap();
    for open in [Store::open_read_only, Store::open] {
        let store = open(folder.0.path(), WAIT).unwrap();
        assert_is_the_sample(&store.open_or_create("trip to lisbon").unwrap());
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
    assert_is_the_sample(&parse_session(EXPORT_1.as_bytes()).unwrap());
}
