//! What is deleted is in no file, whoever else holds it.

use std::collections::{BTreeSet, HashMap};

use nkeep::store::{Fault, read_sessions, write_unsaved_copy};
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::sharing::{Shared, shared};
use super::*;

impl Folder {
    /// Every file in it, end to end.
    fn contents(&self) -> String {
        let files = std::fs::read_dir(self.0.path()).expect("the folder is readable").flatten();
        let bytes: Vec<_> = files.flat_map(|file| std::fs::read(file.path())).collect();
        String::from_utf8_lossy(&bytes.concat()).into_owned()
    }

    pub fn holds(&self, trace: &str) -> bool {
        self.contents().contains(trace)
    }
}

#[test]
fn a_deleted_message_and_an_erased_draft_leave_the_log_while_others_have_it_open() {
    let Shared { stores: [one, _], a, folder, .. } = &mut shared(&["q", "a"]);
    let question = say(&mut a.tree, "zqxword");
    let reply = say(&mut a.tree, "");
    // The id of this token spells a word.
    a.tree.update(reply, |reply| reply.push_token(token(u32::from_le_bytes(*b"ZQXT"), true), "x"));
    a.draft = "keep zqxdraft".into();
    assert!(!one.save(a).unwrap().erased);
    assert!(["zqxword", "ZQXT", "zqxdraft"].iter().all(|trace| folder.holds(trace)));

    a.draft = "keep".into();
    assert!(one.save(a).unwrap().erased && one.scrub().is_ok());
    assert!(!folder.holds("zqxdraft"));
    a.tree.remove(question);
    assert!(one.save(a).unwrap().erased && one.scrub().is_ok());
    assert!(!folder.holds("xword") && !folder.holds("ZQXT"));
}

#[test]
fn a_scrub_is_busy_during_a_read_and_closing_the_store_makes_up_for_it() {
    let folder = Folder::new();
    let (store, reader) = (folder.open(), folder.sql());
    let secret = stored(&store, "secret", &["zqxword"]);
    reader.execute_batch("BEGIN; SELECT count(*) FROM sessions").unwrap();
    store.set_wait(Duration::ZERO);
    store.delete(secret.id).unwrap();
    assert_eq!(store.scrub().unwrap_err().fault, Fault::Busy);
    reader.execute_batch("COMMIT").unwrap();
    drop(store);
    assert!(!folder.holds("zqxword"));
}

/// SQLite moves rows between pages as others are deleted, and older versions of it left the old
/// bytes behind even with `secure_delete`.
#[test]
fn no_page_keeps_a_copy_of_a_row_that_has_moved() {
    let folder = Folder::new();
    let store = folder.open();
    let mut random = Xoshiro256PlusPlus::seed_from_u64(5);
    let mut session = named("many");
    // Upper case, which only the text itself has.
    let word = |number: usize| format!("ZQ{number:04}Q ");
    let mut messages: Vec<_> = (0..1500)
        .map(|number| {
            let text = word(number).repeat([2, 5, 20, 60, 150][random.random_range(0..5)]);
            (number, session.tree.add(Message::new(None, Role::User, text)))
        })
        .collect();
    store.save(&mut session).unwrap();
    messages.shuffle(&mut random);
    let mut kept: Vec<_> = messages.split_off(1200).into_iter().map(|(number, _)| number).collect();
    for some in messages.chunks(300) {
        some.iter().for_each(|&(_, id)| drop(session.tree.remove(id)));
        store.save(&mut session).unwrap();
    }
    store.scrub().unwrap();
    let contents = folder.contents();
    let mut found: Vec<usize> =
        contents.split("ZQ").flat_map(|rest| rest.split_once("Q ")?.0.parse().ok()).collect();
    [&mut found, &mut kept].into_iter().for_each(|numbers| numbers.sort_unstable());
    found.dedup();
    assert_eq!(found, kept);
    assert_stored(&folder.open(), &session);
    let check = folder.sql().query_row("PRAGMA integrity_check", [], |row| row.get::<_, String>(0));
    assert_eq!(check.unwrap(), "ok");
}

#[test]
fn no_key_of_the_search_index_keeps_the_start_of_a_deleted_word() {
    let folder = Folder::new();
    let store = folder.open();
    // Each deleted word sorts right after a kept one that it differs from only at the end.
    let words = |end| String::from_iter((0..4000).map(|number| format!("w{number:04}zq{end} ")));
    let mut session = named("words");
    session.tree.add(Message::new(None, Role::User, words("a")));
    let secret = session.tree.add(Message::new(None, Role::User, words("x")));
    store.save(&mut session).unwrap();
    let sql = "SELECT count(*) FROM search_idx WHERE CAST(term AS TEXT) LIKE '%zqx'";
    assert!(folder.sql().query_row(sql, [], |row| row.get::<_, i64>(0)).unwrap() > 0);

    session.tree.remove(secret);
    store.save(&mut session).unwrap();
    store.scrub().unwrap();
    assert!(!folder.holds("zqx"));
    assert_eq!(store.search("w3999zqa", 5).unwrap().len(), 1);
    let check = folder.sql().query_row("PRAGMA integrity_check", [], |row| row.get::<_, String>(0));
    assert_eq!(check.unwrap(), "ok");
}

/// Many saves leave the index in several segments, some of them half merged.
#[test]
fn every_key_of_the_search_index_is_the_start_of_a_word_that_is_left() {
    let folder = Folder::new();
    let (store, sql) = (folder.open(), folder.sql());
    // Small pages have many keys.
    sql.execute("INSERT INTO search (search, rank) VALUES ('pgsz', 64)", []).unwrap();
    let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
    let (mut session, mut messages) = (named("words"), Vec::new());
    for round in 0..300 {
        // A key can end inside one of the last two.
        let mut letter = |_| *['a', 'b', 'c', 'ж', 'ḁ'].choose(&mut random).unwrap();
        let words = Vec::from_iter((0..20).map(|_| String::from_iter((0..6).map(&mut letter))));
        let message = Message::new(None, Role::User, format!("the {}", words.join(" ")));
        messages.push((session.tree.add(message), words));
        store.save(&mut session).unwrap();
        if round % 3 < 2 {
            continue;
        }
        session.tree.remove(messages.swap_remove(random.random_range(0..messages.len())).0);
        store.save(&mut session).unwrap();
        let words = messages.iter().flat_map(|(_, words)| words).map(String::as_bytes);
        let left = BTreeSet::from_iter(words.chain([&b"the"[..]]));
        let keys = "SELECT substr(term, 2) FROM search_idx WHERE length(term) > 1";
        for key in sql.prepare(keys).unwrap().query_map([], |row| row.get(0)).unwrap() {
            let key: Vec<u8> = key.unwrap();
            let next = left.range(&key[..]..).next();
            assert!(next.is_some_and(|word| word.starts_with(&key)), "{round}: {key:?}");
        }
        sql.execute("INSERT INTO search (search) VALUES ('integrity-check')", []).unwrap();
    }
    for word in messages.iter().flat_map(|(_, words)| words).step_by(10) {
        assert_eq!(store.search(word, 1).unwrap().len(), 1, "{word}");
    }
}

#[test]
fn an_image_is_stored_once_and_goes_with_its_last_use() {
    let folder = Folder::new();
    let store = folder.open();
    let mut content = Content::default();
    content.push_image(Image::new("a.png", "image/png", *b"zqxpixels"));
    let mut first = named("first");
    let message = first.tree.add(Message::new(None, Role::User, &content));
    let mut second = first.fork(message);
    second.draft = content;
    let copies = |session: &mut Session| {
        store.save(session).unwrap();
        store.scrub().unwrap();
        folder.contents().matches("zqxpixels").count()
    };
    assert_eq!((copies(&mut first), copies(&mut second)), (1, 1));
    store.delete(first.id).unwrap();
    second.tree.remove(second.tree.leaf().unwrap());
    assert_eq!(copies(&mut second), 1);
    assert_stored(&store, &second);
    second.draft = "words".into();
    assert_eq!(copies(&mut second), 0);
}

#[test]
fn a_deleted_session_is_never_stored_again_and_new_text_can_be_salvaged() {
    let Shared { stores: [one, two], a, b, folder } = &mut shared(&["zqxword", "zqxreply "]);
    (b.draft, b.settings.system) = ("zqxdraft".into(), Some("zqxsystem".into()));
    two.save(b).unwrap();
    one.delete(a.id).unwrap();
    assert!(two.refresh(b).unwrap().gone && b.salvage().is_blank());
    b.draft = "zqx".into();
    assert!(two.save(b).unwrap().gone && b.salvage().is_blank());

    let reply = b.tree.leaf().unwrap();
    stream(&mut b.tree, reply, "goes on");
    say(&mut b.tree, "new");
    b.draft = "zqxdraft and more".into();
    assert!(two.save(b).unwrap().gone && one.list().unwrap().is_empty());
    let mut new = b.salvage();
    two.save(&mut new).unwrap();
    assert_eq!((branch(&new.tree), new.draft.text()), (vec!["goes on", "new"], " and more"));
    assert!(new.id != b.id && !folder.holds("zqx"));
}

#[test]
fn a_deleted_branch_leaves_those_who_hold_it_and_their_new_text_moves_up() {
    for has_new_text in [false, true] {
        let Shared { stores: [one, two], a, b, folder } =
            &mut shared(&["q", "a", "zqxword", "zqxreply "]);
        a.tree.remove(a.tree.branch()[2].id);
        one.save(a).unwrap();
        one.scrub().unwrap();
        let mut expected = vec!["q", "a"];
        if has_new_text {
            let [source, reply] = [2, 3].map(|depth| b.tree.branch()[depth].id);
            stream(&mut b.tree, reply, "goes on");
            let last = say(&mut b.tree, "new");
            b.tree.update(last, |message| {
                message.summary = Some(Summary { text: "zqxsummary".into(), edited: false });
                let passage = Recalled { message: source, start: 0, end: 3, offset: 0 };
                message.reply.get_or_insert_default().recalled.push(passage);
            });
            expected.extend(["goes on", "new"]);
        }
        assert!(two.refresh(b).unwrap().dropped);
        assert_eq!((branch(&b.tree), b.erasures()), (expected, 1));
        assert!(b.tree.messages().flat_map(|m| &m.reply).all(|reply| reply.recalled.is_empty()));
        assert!(!folder.holds("zqx"));
        assert_stored(one, b);
    }
}

#[test]
fn a_delete_takes_all_that_was_seen_and_spares_all_that_was_not() {
    let Shared { stores: [one, two], a, b, folder } =
        &mut shared(&["q", "a", "zqxword", "zqxreply "]);
    let reply = b.tree.leaf().unwrap();
    stream(&mut b.tree, reply, "unseen end");
    let last = say(&mut b.tree, "unseen turn");
    b.tree.update(last, |m| m.summary = Some(Summary { text: "zqxsummary".into(), edited: true }));
    two.save(b).unwrap();
    let removed = a.tree.remove(a.tree.branch()[2].id).unwrap();
    one.refresh(a).unwrap();
    two.refresh(b).unwrap();
    one.scrub().unwrap();
    for session in [&*a, &*b] {
        assert_eq!(branch(&session.tree), ["q", "a", "unseen end", "unseen turn"]);
    }
    assert!(!folder.holds("zqx"));
    assert!(a.tree.restore(removed));
    one.save(a).unwrap();
    assert_eq!(
        (one.list().unwrap()[0].messages, branch(&two.load(a.id).unwrap().tree)[2]),
        (6, "zqxword")
    );
}

#[test]
fn erasures_count_each_deletion_of_text() {
    let folder = Folder::new();
    let store = folder.open();
    let mut session = stored(&store, "counted", &["q", "a", "q2", ""]);
    let remove_last = |session: &mut Session| {
        session.tree.remove(session.tree.leaf().unwrap());
        let before_saving = (session.erasures(), store.erasures(session.id).unwrap());
        store.save(session).unwrap();
        assert_eq!(store.erasures(session.id).unwrap(), Some(session.erasures()));
        before_saving
    };
    let counts = [(); 3].map(|()| remove_last(&mut session));
    assert_eq!(counts, [(0, Some(0)), (1, Some(0)), (2, Some(1))]);
    assert_eq!(store.load(session.id).unwrap().erasures(), 2);
    store.delete(session.id).unwrap();
    assert_eq!(store.erasures(session.id).unwrap(), None);
}

#[test]
fn unsaved_copies_lose_what_is_deleted_and_keep_the_rest() {
    let folder = Folder::new();
    let dir = folder.0.path();
    let store = folder.open().with_unsaved_copies(dir);
    let mut session = stored(&store, "copied", &["q", "zqxword"]);
    session.draft = "zqxdraft".into();
    store.save(&mut session).unwrap();
    let mut failed = session.clone();
    say(&mut failed.tree, "only in the copy");
    let [copy, other] =
        [&failed, &sample()].map(|session| write_unsaved_copy(dir, session).unwrap());

    session.tree.remove(session.tree.leaf().unwrap());
    session.draft = Content::default();
    store.save(&mut session).unwrap();
    store.scrub().unwrap();
    assert!(!folder.holds("zqx"));
    assert_eq!(branch(&read_sessions(&copy).unwrap().sessions[0].tree), ["q", "only in the copy"]);

    // This takes another id, since its own is in use.
    let imported = store.import_all(read_sessions(&copy).unwrap().sessions).unwrap().remove(0);
    let second_copy = write_unsaved_copy(dir, &session).unwrap();
    store.delete(imported.id).unwrap();
    assert!(!copy.exists() && !second_copy.exists() && other.exists());
}

#[test]
fn an_edit_of_a_reply_from_a_server_keeps_no_token_of_what_it_cut() {
    let folder = Folder::new();
    let store = folder.open();
    let mut session = stored(&store, "edited", &["q", ""]);
    let original = session.tree.leaf().unwrap();
    session.tree.update(original, |message| {
        for (id, word) in [(0, "It is "), (5, "zqxword")] {
            message.push_token(token(id, true), word);
            message
                .reply
                .as_mut()
                .unwrap()
                .pieces
                .extend([word, "a", "b", "c", "d"].map(String::from));
        }
    });
    let edit = session.tree.add(session.tree.get(original).unwrap().edited("It is secret"));
    session.tree.remove(original);
    store.save(&mut session).unwrap();
    let reply = session.tree.get(edit).unwrap().reply.as_ref().unwrap();
    assert_eq!(reply.token_text(0, None).unwrap(), "It is ");
    assert!(!folder.holds("zqxword"));
}

#[test]
fn two_processes_that_write_and_delete_at_random_lose_nothing_and_bring_nothing_back() {
    let words = |tree: &Tree| -> BTreeSet<String> {
        tree.messages().flat_map(|m| m.text.split_whitespace()).map(String::from).collect()
    };
    for seed in 0..6 * crate::support::number_from_env("NKEEP_FUZZ", 1) {
        let Shared { stores, a, b, folder: _folder } = shared(&["start "]);
        let (id, mut sessions) = (a.id, [a, b]);
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        // What each has deleted but not yet saved, and what must never be stored again.
        let (mut pending, mut deleted) = ([(); 2].map(|()| BTreeSet::new()), BTreeSet::new());
        let (mut written, mut authors) = (words(&sessions[0].tree), HashMap::new());
        for step in 0..300 {
            let (who, word) = (random.random_range(0..2), format!("w{step}"));
            let (store, session) = (&stores[who], &mut sessions[who]);
            let ids: Vec<_> = session.tree.messages().map(|message| message.id).collect();
            match (random.random_range(0..10), ids.choose(&mut random).copied()) {
                (0..3, _) | (_, None) => {
                    authors.insert(say(&mut session.tree, &format!("{word} ")), who);
                    written.insert(word);
                }
                (3..5, Some(id)) if authors.get(&id) == Some(&who) => {
                    stream(&mut session.tree, id, &format!("{word} "));
                    written.insert(word);
                }
                (3..6, Some(id)) => _ = session.tree.select(id),
                (6, Some(id)) => {
                    let before = words(&session.tree);
                    session.tree.remove(id);
                    pending[who].extend(&before - &words(&session.tree));
                }
                (kind, _) => {
                    if kind == 7 {
                        let mut copy = session.begin_save();
                        let result = store.save(&mut copy);
                        session.finish_save(copy, &result);
                    } else if kind == 8 {
                        store.save(session).unwrap();
                    } else {
                        store.refresh(session).unwrap();
                    }
                    deleted.append(&mut pending[who]);
                    let tree = store.load(id).unwrap().tree;
                    assert_eq!(&words(&tree) & &deleted, BTreeSet::new(), "{seed} {step}");
                    assert_eq!(store.list().unwrap()[0].messages, tree.len());
                }
            }
        }
        for who in [0, 1, 0] {
            stores[who].refresh(&mut sessions[who]).unwrap();
            deleted.append(&mut pending[who]);
        }
        for session in &sessions {
            assert_eq!(words(&session.tree), &written - &deleted, "{seed}");
        }
    }
}
