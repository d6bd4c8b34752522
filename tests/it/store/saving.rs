use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::*;

#[test]
fn every_field_comes_back() {
    let folder = Folder::new();
    let mut session = typed_sample();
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

    stream(&mut session.tree, reply, "and more ");
    let written = bytes_written_by_saving(&store, &mut session);
    assert!(written < 128 << 10, "{written} bytes for a reply of 2.5 MB");
    assert_stored(&store, &session);
}

fn bytes_written_by_saving(store: &Store, session: &mut Session) -> u64 {
    store.scrub().expect("the log empties");
    store.save(session).expect("the session saves");
    store.path().with_extension("db-wal").metadata().expect("there is a log").len()
}

#[test]
fn an_edit_anywhere_in_a_huge_draft_writes_only_its_surroundings() {
    let numbered: String = (0..700_000).map(|line| format!("línea {line:07}\n")).collect();
    for mut text in [numbered, "ab".repeat(5 << 20)] {
        let folder = Folder::new();
        let (store, mut session) = (folder.open(), Session::new(None));
        session.draft = (&text).into();
        assert!(
            session.is_slow_to_save() && bytes_written_by_saving(&store, &mut session) > 10 << 20
        );
        let (middle, end) = (text.len() / 2, text.len());
        for edits in [
            &[(end, 0)][..],
            &[(0, 0)],
            &[(middle, 0)],
            &[(middle, 90_000)],
            &[(end - 99_000, 1), (9, 0)],
        ] {
            for &(at, erased) in edits {
                let range = text.floor_char_boundary(at)..text.floor_char_boundary(at + erased);
                text.replace_range(range, "é");
            }
            session.draft = (&text).into();
            let written = bytes_written_by_saving(&store, &mut session);
            assert!(written < 300 << 10, "{written} bytes for {edits:?}");
        }
        assert!(store.load(session.id).unwrap().draft == session.draft);
    }
}

#[test]
fn drafts_survive_random_edits_by_two_processes() {
    let folder = Folder::new();
    let stores = [folder.open(), folder.open()];
    let first = stored(&stores[0], "drafted", &[]);
    let mut sessions = [first.clone(), first];
    let mut random = Xoshiro256PlusPlus::seed_from_u64(2);
    for step in 0..200 {
        let who = usize::from(random.random_ratio(1, 5));
        let mut text = sessions[who].draft.text().to_owned();
        for _ in 0..random.random_range(1..4) {
            let start = text.floor_char_boundary(random.random_range(0..=text.len()));
            let length = *[0, 1, 20_000].choose(&mut random).unwrap();
            let typed = format!("{step}語").repeat(*[1, 5000].choose(&mut random).unwrap());
            text.replace_range(start..text.floor_char_boundary(start + length), &typed);
        }
        sessions[who].draft = (&text).into();
        stores[who].save(&mut sessions[who]).unwrap();
        let other = &sessions[1 - who].draft;
        let both = Content::paragraphs([other, &sessions[who].draft]);
        assert!(stores[0].load(sessions[0].id).unwrap().draft == both, "step {step}");
        let bytes = (other.len() + text.len()) as i64;
        let sql = "SELECT sum(octet_length(text)) FROM draft_pieces";
        assert_eq!(folder.sql().query_row(sql, [], |row| row.get(0)), Ok(bytes));
    }
}

#[test]
fn all_that_was_not_sent_comes_back_in_the_draft() {
    let folder = Folder::new();
    let mut session = typed_sample();
    (session.unsent_edit, session.queue) = ("edit".into(), vec!["one".into(), "two".into()]);
    folder.open().save(&mut session).unwrap();
    let draft = folder.open().load(session.id).unwrap().draft;
    assert!(draft.text().starts_with("edit\n\none\n\ntwo\n\nAttached file menu.md"));
    assert!(draft.parts().skip(1).eq(session.draft.parts()));
}

#[test]
fn a_copy_is_saved_while_the_session_goes_on_changing() {
    let folder = Folder::new();
    let (store, other) = (folder.open(), folder.sql());
    store.set_wait(Duration::ZERO);
    let mut session = stored(&store, "busy", &["q", "a", "old"]);
    for (fails, word) in [(true, "one "), (false, "two ")] {
        session.tree.remove(session.tree.leaf().unwrap());
        let reply = say(&mut session.tree, word);
        assert!(session.is_slow_to_save());
        let mut copy = session.begin_save();
        stream(&mut session.tree, reply, "more ");
        session.name = Some(word.trim().into());
        other.execute_batch(if fails { "BEGIN IMMEDIATE" } else { "BEGIN" }).unwrap();
        let result = store.save(&mut copy);
        other.execute_batch("COMMIT").unwrap();
        let erasures = session.erasures();
        session.finish_save(copy, &result);
        assert_eq!(
            (result.is_err(), session.is_slow_to_save(), session.erasures()),
            (fails, fails, erasures)
        );
        store.save(&mut session).unwrap();
        assert_eq!((session.label(), session.tree.len()), (word.trim().into(), 3));
        assert_stored(&store, &session);
    }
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
            3 => {
                let summary = Summary { text: step.to_string(), edited: random.random() };
                tree.update(id, |message| {
                    (message.pinned, message.pinned_alone) = random.random();
                    message.summary = random.random_bool(0.5).then_some(summary);
                });
            }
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
