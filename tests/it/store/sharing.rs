//! Two connections lock each other out just as two processes do.

use std::sync::Barrier;

use super::*;

/// One session as two processes hold it.
pub struct Shared {
    pub stores: [Store; 2],
    pub a: Session,
    pub b: Session,
    pub folder: Folder,
}

pub fn shared(texts: &[&str]) -> Shared {
    let folder = Folder::new();
    let stores = [folder.open(), folder.open()];
    let a = stored(&stores[0], "shared", texts);
    let b = stores[1].load(a.id).expect("the session loads");
    Shared { stores, a, b, folder }
}

#[test]
fn a_refresh_follows_an_end_that_extends_ours() {
    let Shared { stores: [one, two], a, b, .. } = &mut shared(&["q", "a"]);
    assert!(!two.refresh(b).unwrap().changed);
    say(&mut a.tree, "q2");
    let reply = say(&mut a.tree, "");
    b.draft = "mine".into();
    for (word, expected) in [("one ", "one "), ("two", "one two")] {
        stream(&mut a.tree, reply, word);
        one.save(a).unwrap();
        assert!(two.refresh(b).unwrap().changed);
        assert_eq!(branch(&b.tree), ["q", "a", "q2", expected]);
    }
    one.rename(a.id, "renamed").unwrap();
    two.refresh(b).unwrap();
    assert_eq!((b.name.as_deref(), b.draft.text(), b.is_dirty()), (Some("renamed"), "mine", false));
}

#[test]
fn each_process_keeps_its_draft_until_it_erases_it() {
    let Shared { stores: [one, two], a, b, folder } = &mut shared(&["q", "a"]);
    let id = a.id;
    let save = |store: &Store, session: &mut Session, draft: Content| {
        session.draft = draft;
        store.save(session).unwrap();
        store.load(id).unwrap().draft
    };
    let mut pictured = Content::from("zqxfirst");
    pictured.push_image(nkeep::chat::Image::new("dot.png", "image/png", &b"pixels"[..]));
    save(one, a, pictured.clone());
    let both = Content::paragraphs([pictured, "second".into()]);
    assert_eq!(save(two, b, "second".into()), both);
    assert_eq!(save(one, a, Content::default()).text(), "second");
    one.scrub().unwrap();
    assert!(!folder.holds("zqxfirst") && !folder.holds("pixels"));

    assert_eq!(save(one, a, "third".into()).text(), "second\n\nthird");
    let mut later = two.load(id).unwrap();
    assert_eq!(save(two, &mut later, "both rewritten".into()).text(), "both rewritten");
}

#[test]
fn turns_sent_at_once_become_siblings_and_each_keeps_its_own() {
    let Shared { stores: [one, two], a, b, .. } = &mut shared(&["q", "a"]);
    say(&mut a.tree, "from a");
    say(&mut b.tree, "from b");
    one.save(a).unwrap();
    two.refresh(b).unwrap();
    one.refresh(a).unwrap();
    assert_eq!((branch(&a.tree)[2], branch(&b.tree)[2]), ("from a", "from b"));
    assert_eq!((a.tree.len(), b.tree.len()), (4, 4));
    say(&mut a.tree, "last word");
    one.save(a).unwrap();
    assert_eq!(branch(&two.load(a.id).unwrap().tree), ["q", "a", "from a", "last word"]);
}

#[test]
fn a_reply_continued_by_both_is_kept_twice() {
    let Shared { stores: [one, two], a, b, .. } = &mut shared(&["q", "Once "]);
    let reply = a.tree.leaf().unwrap();
    stream(&mut a.tree, reply, "upon ");
    stream(&mut b.tree, reply, "more ");
    say(&mut b.tree, "next");
    assert!(one.save(a).unwrap().moved.is_empty());
    let [(old, new)] = two.save(b).unwrap().moved[..] else { panic!("one reply moves") };
    assert_eq!(old, reply);
    stream(&mut a.tree, reply, "a time");
    stream(&mut b.tree, new, "unto");
    assert!(one.save(a).unwrap().moved.is_empty() && two.refresh(b).unwrap().moved.is_empty());
    assert_eq!(branch(&b.tree), ["q", "Once more unto", "next"]);
    assert_eq!(all_texts(&b.tree), ["Once more unto", "Once upon a time", "next", "q"]);
    assert_stored(one, b);
}

#[test]
fn a_failed_save_moves_nothing() {
    let Shared { stores: [one, two], a, b, folder } = &mut shared(&["q", "Once "]);
    let reply = a.tree.leaf().unwrap();
    stream(&mut a.tree, reply, "upon ");
    stream(&mut b.tree, reply, "more ");
    one.save(a).unwrap();
    let refuse =
        "CREATE TRIGGER refuse BEFORE INSERT ON records BEGIN SELECT raise(ABORT, 'no'); END";
    folder.sql().execute_batch(refuse).unwrap();
    two.save(b).unwrap_err();
    assert_eq!(b.tree.leaf(), Some(reply));
    folder.sql().execute_batch("DROP TRIGGER refuse").unwrap();
    assert_eq!(two.refresh(b).unwrap().moved.len(), 1);
    assert_eq!(all_texts(&b.tree), ["Once more ", "Once upon ", "q"]);
}

#[test]
fn changes_to_different_fields_both_stand() {
    let Shared { stores: [one, two], a, b, .. } = &mut shared(&["q", "Once "]);
    let reply = a.tree.leaf().unwrap();
    stream(&mut a.tree, reply, "upon ");
    a.settings.system = Some("Be brief.".into());
    one.save(a).unwrap();
    b.tree.update(reply, |message| message.pinned = true);
    b.model = Some("other".into());
    assert!(two.save(b).unwrap().moved.is_empty());
    stream(&mut a.tree, reply, "a time");
    assert!(one.save(a).unwrap().moved.is_empty());
    let both = one.load(a.id).unwrap();
    assert!(both.tree.branch()[1].pinned && both.model.is_some() && both.settings == a.settings);
    assert_eq!(branch(&both.tree), ["q", "Once upon a time"]);
}

#[test]
fn processes_that_start_together_share_one_new_store_and_session() {
    const WRITERS: usize = 6;
    const TURNS: usize = 10;
    let (folder, start) = (Folder::new(), Barrier::new(WRITERS));
    std::thread::scope(|scope| {
        for writer in 0..WRITERS {
            let (folder, start) = (&folder, &start);
            scope.spawn(move || {
                start.wait();
                let (store, mut session) = (folder.open(), named(["Notes", "notes"][writer % 2]));
                for turn in 0..TURNS {
                    say(&mut session.tree, &format!("{writer} {turn}"));
                    store.refresh(&mut session).unwrap();
                }
            });
        }
    });
    let store = folder.open();
    let [summary] = &store.list().unwrap()[..] else { panic!("one session") };
    let session = store.load(summary.id).unwrap();
    let mut texts = all_texts(&session.tree);
    texts.dedup();
    assert_eq!((texts.len(), summary.messages), (WRITERS * TURNS, WRITERS * TURNS));
}
