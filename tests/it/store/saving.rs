use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::*;

#[test]
fn every_field_comes_back() {
    let folder = Folder::new();
    let mut session = sample();
    folder.open().save(&mut session).unwrap();
    assert!(!session.is_dirty());
    assert_stored(&folder.open(), &session);
    assert!(!folder.open().load(session.id).unwrap().is_dirty());
}

#[test]
fn a_session_is_stored_only_while_it_holds_something() {
    let folder = Folder::new();
    let (store, mut session) = (folder.open(), Session::new(None));
    session.model = Some("some-model".into());
    for (draft, count) in [("", 0), ("typing", 1), ("", 0), ("again", 1)] {
        session.draft = draft.into();
        store.save(&mut session).unwrap();
        assert_eq!(store.list().unwrap().len(), count, "{draft:?}");
    }
    assert_stored(&store, &session);
}

#[test]
fn a_save_of_a_long_reply_writes_only_its_end() {
    let folder = Folder::new();
    let store = folder.open();
    let mut session = stored(&store, "long", &["Go on", ""]);
    let reply = session.tree.leaf().unwrap();
    stream(&mut session.tree, reply, &"wörd ".repeat(40_000));
    store.save(&mut session).unwrap();

    folder.sql().execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
    stream(&mut session.tree, reply, "and more ");
    store.save(&mut session).unwrap();
    let written = folder.database().with_extension("db-wal").metadata().unwrap().len();
    assert!(written < 128 << 10, "{written} bytes for a reply of 2.5 MB");
    assert_stored(&store, &session);
}

#[test]
fn a_busy_store_fails_and_the_next_save_writes_it_all() {
    let folder = Folder::new();
    let (store, mut session) = (folder.open(), sample());
    let other = folder.sql();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    store.set_wait(Duration::ZERO);
    assert_eq!(store.save(&mut session).unwrap_err().fault, nkeep::store::Fault::Busy);
    assert!(session.is_dirty() && store.list().unwrap().is_empty());
    other.execute_batch("COMMIT").unwrap();
    store.save(&mut session).unwrap();
    assert_stored(&store, &session);
}

#[test]
fn the_store_follows_a_random_walk() {
    let folder = Folder::new();
    let store = folder.open();
    let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
    let mut session = stored(&store, "walk", &["start"]);
    let mut undo = Vec::new();
    for step in 0..600 {
        let tree = &mut session.tree;
        let ids: Vec<_> = tree.messages().map(|message| message.id).collect();
        let id = ids.choose(&mut random).copied().unwrap_or_else(|| say(tree, "root"));
        match random.random_range(0..14) {
            0 => _ = say(tree, &format!("message {step}")),
            1 => _ = tree.add(tree.get(id).unwrap().edited("edit")),
            2 => _ = tree.select(id),
            3 => _ = tree.set_pinned(id, random.random()),
            4 => undo.extend(tree.remove(id)),
            5 => _ = undo.pop().map(|removed| tree.restore(removed)),
            6 => stream(tree, id, &"語 ".repeat(random.random_range(0..300))),
            7 => stream(tree, id, &"é".repeat(random.random_range(0..12_000))),
            8 => _ = tree.update(id, |message| message.push_token(token(step, false), "")),
            9 => _ = tree.update(id, |message| _ = message.begin_reply(random.random_range(0..2))),
            10 => finish(tree, id),
            11 => session.draft = step.to_string().into(),
            other => {
                store.save(&mut session).unwrap();
                assert_stored(&store, &session);
                assert_eq!(store.list().unwrap()[0].messages, session.tree.len());
                if other == 13 {
                    session = store.load(session.id).unwrap();
                }
            }
        }
    }
    let sql =
        "SELECT (SELECT count(*) FROM search) = (SELECT count(*) FROM passages WHERE finished)";
    assert!(folder.sql().query_row(sql, [], |row| row.get::<_, bool>(0)).unwrap());
    folder.sql().execute_batch("INSERT INTO search (search) VALUES ('integrity-check')").unwrap();
}

#[test]
fn damaged_details_are_dropped_and_the_text_kept() {
    let folder = Folder::new();
    let mut session = sample();
    folder.open().save(&mut session).unwrap();
    let damage = "UPDATE records SET packed = unhex(replace(hex(zeroblob(60)), '0', 'F'));
                  UPDATE messages SET reply = json_set(reply, '$.changes[0].offset', 999)
                  WHERE reply LIKE '%Tiny%'";
    folder.sql().execute_batch(damage).unwrap();
    let loaded = folder.open().load(session.id).unwrap();
    assert_eq!(all_texts(&loaded.tree), all_texts(&session.tree));
    let message = &loaded.tree.branch()[1];
    let reply = message.reply.as_ref().unwrap();
    assert!(reply.tokens.is_empty());
    assert_eq!(reply.changes[0].offset, message.text.len());
}
