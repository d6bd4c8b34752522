//! The store's files: who may read them, and what happens when they are not as we left them.

use std::fs;

use nkeep::store::{FORMAT, Fault};

use super::*;

fn file_count(folder: &Folder) -> usize {
    fs::read_dir(folder.0.path()).expect("the folder is readable").count()
}

/// Returns the fault that both ways of opening report, having checked that the file is unchanged.
fn refusal(folder: &Folder) -> Fault {
    let before = fs::read(folder.database()).expect("the file exists");
    let [writing, reading] = [Store::open, Store::open_read_only].map(|open| {
        open(folder.0.path(), WAIT).and_then(|store| store.list()).expect_err("it is refused")
    });
    assert_eq!(writing, reading);
    assert_eq!(writing.to_string().lines().count(), 1);
    assert!(fs::read(folder.database()).is_ok_and(|after| after == before));
    writing.fault
}

#[cfg(unix)]
#[test]
fn the_folder_and_its_files_are_private() {
    use std::os::unix::fs::PermissionsExt;
    let folder = Folder::new();
    let dir = folder.0.path().join("new/data");
    let store = Store::open(&dir, WAIT).unwrap();
    stored(&store, "private", &["hi"]);
    let files = fs::read_dir(&dir).unwrap().map(|file| file.unwrap().metadata().unwrap());
    let modes = files.chain(dir.metadata()).map(|file| file.permissions().mode() & 0o777);
    assert_eq!(modes.collect::<Vec<_>>(), [0o600, 0o600, 0o600, 0o700]);
}

#[test]
fn reading_creates_no_file_and_refuses_to_write() {
    let folder = Folder::new();
    let absent = Store::open_read_only(&folder.0.path().join("absent"), WAIT).unwrap();
    assert!(absent.list().unwrap().is_empty() && file_count(&folder) == 0);
    assert_eq!(absent.save(&mut sample()).unwrap_err().fault, Fault::ReadOnly);

    stored(&folder.open(), "old", &["hi"]);
    let before = fs::read(folder.database()).unwrap();
    let store = Store::open_read_only(folder.0.path(), WAIT).unwrap();
    let mut session = store.open_or_create("old").unwrap();
    say(&mut session.tree, "unsaved");
    assert!(!store.refresh(&mut session).unwrap().changed);
    assert_eq!(store.save(&mut session).unwrap_err().fault, Fault::ReadOnly);
    assert_eq!(branch(&session.tree), ["hi", "unsaved"]);
    drop(store);
    assert!(file_count(&folder) == 1 && fs::read(folder.database()).unwrap() == before);
}

#[test]
fn a_newer_store_is_left_alone() {
    let folder = Folder::new();
    let running = folder.open();
    folder.sql().pragma_update(None, "user_version", FORMAT + 1).unwrap();
    assert_eq!(running.save(&mut sample()).unwrap_err().fault, Fault::Newer(FORMAT + 1));
    drop(running);
    assert_eq!(refusal(&folder), Fault::Newer(FORMAT + 1));
}

#[test]
fn a_damaged_or_foreign_file_is_left_alone() {
    let folder = Folder::new();
    stored(&folder.open(), "old", &["hi"]);
    let good = fs::read(folder.database()).unwrap();
    let mut overwritten = good.clone();
    overwritten[4096..].fill(0xa5);
    for bytes in [&b"not a database, but someone's notes"[..], &good[..6000], &overwritten] {
        fs::write(folder.database(), bytes).unwrap();
        assert!(matches!(refusal(&folder), Fault::Damaged(_)));
    }
    fs::remove_file(folder.database()).unwrap();
    folder.sql().execute_batch("CREATE TABLE theirs (x)").unwrap();
    assert_eq!(refusal(&folder), Fault::Damaged("it is not an nkeep store".into()));
}

#[test]
fn a_broken_tree_is_reported() {
    for damage in [
        "UPDATE messages SET parent = id",
        "UPDATE messages SET role = 'narrator'",
        "UPDATE messages SET reply = '{'",
        "UPDATE passages SET start = 7",
        "UPDATE passages SET text = CAST(x'ff' AS TEXT)",
    ] {
        let folder = Folder::new();
        let id = stored(&folder.open(), "old", &["hi"]).id;
        folder.sql().execute_batch(damage).unwrap();
        assert!(matches!(folder.open().load(id).unwrap_err().fault, Fault::Damaged(_)), "{damage}");
    }
}
