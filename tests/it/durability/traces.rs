//! What nkeep leaves on the disk, and who can read it.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use nkeep::config::Paths;
use nkeep::engine::snapshots::stored_keys;

use super::{NKEEP, ask_args, exchange, home_with, open_tui, quit, tui_args};
use crate::support::Kind;
use crate::support::binary::Home;
use crate::support::pty::{self, Pty};

fn contents(home: &Home) -> BTreeMap<PathBuf, Vec<u8>> {
    home.files().into_iter().map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}

#[test]
fn no_save_changes_no_file_in_a_new_home_or_a_used_one() {
    let (home, temporary) = (home_with(Kind::Hybrid), Home::new());
    for _ in 0..2 {
        let before = contents(&home);
        let mut ask = home.command(&ask_args("s", "40", "A secret."));
        assert!(
            ask.arg("--no-save").env("TMPDIR", temporary.path()).output().unwrap().status.success()
        );

        let mut command = pty::command(NKEEP, home.path(), &tui_args("s", "40"));
        command.arg("--no-save");
        command.env("TMPDIR", temporary.path());
        let mut tui = Pty::spawn(command, 80, 40);
        tui.wait_for("tok/s");
        exchange(&mut tui, "A secret.", 40);
        tui.send("/new other\r");
        tui.wait_for_no("A secret.");
        exchange(&mut tui, "Another secret.", 40);
        quit(tui);

        assert!(contents(&home) == before, "{:?}", home.files());
        assert_eq!(temporary.files(), [] as [PathBuf; 0]);
        home.run(&ask_args("s", "40", "In the open.")).ok();
    }
}

#[test]
fn every_file_and_folder_is_private_whatever_the_umask() {
    let home = home_with(Kind::Plain);
    let args = [&["-c", "umask 0; exec \"$@\"", "sh", NKEEP], &tui_args("s", "40")[..]].concat();
    let mut tui = Pty::spawn(pty::command("sh", home.path(), &args), 80, 40);
    tui.wait_for("tok/s");
    exchange(&mut tui, "Hello.", 40);
    tui.send("/new\r");
    let paths = Paths::under(home.path());
    tui.wait_until("a snapshot", |_| !stored_keys(&paths.snapshots()).is_empty());

    // While it runs, so that the database's log is there too.
    for file in home.files().iter().filter(|&file| *file != paths.config_file) {
        for path in file.ancestors().take_while(|&path| path != home.path()) {
            let mode = fs::metadata(path).unwrap().permissions().mode();
            assert_eq!(mode & 0o077, 0, "{} has mode {mode:o}", path.display());
        }
    }
}

#[test]
fn removing_a_session_takes_its_snapshot_its_search_entries_and_its_text() {
    let home = home_with(Kind::Plain);
    let snapshots = || stored_keys(&Paths::under(home.path()).snapshots());
    let is_found = |word| home.run(&["sessions", "search", word]).stdout.contains(word);
    home.run(&ask_args("kept", "40", "About marmalade.")).ok();
    let kept = snapshots();
    let mut tui = open_tui(&home, &tui_args("gone", "40"));
    tui.wait_for("tok/s");
    exchange(&mut tui, "About quinces.", 40);
    tui.send("/new\r");
    tui.wait_for_no("About quinces.");
    quit(tui);
    assert!(is_found("quinces") && snapshots().len() == 2, "{:?}", snapshots());

    home.run(&["sessions", "rm", "gone"]).ok();
    assert_eq!(snapshots(), kept);
    assert!(is_found("marmalade") && !is_found("quinces"));
    for (path, bytes) in contents(&home) {
        assert!(!bytes.windows(6).any(|word| word == b"quince"), "{}", path.display());
    }
}
