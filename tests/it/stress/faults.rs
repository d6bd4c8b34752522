//! A store that cannot be used and memory that runs out, in the TUI and in `ask`.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;

use nkeep::store::{DATABASE_FILE, FORMAT};

use super::{assert_refused, through};
use crate::support::binary::Home;
use crate::support::pty::Pty;
use crate::support::{Kind, fixture};

const PLAINLY: &str = "exec \"$@\"";
const IN_2_GB: &str = "ulimit -v 2000000; exec \"$@\"";

/// With a stored session called `old`.
fn used_home() -> (Home, PathBuf) {
    let home = Home::new();
    home.write(
        "config.toml",
        format!("model = {:?}\n[engine]\nthreads = 1\n", fixture(Kind::Plain)),
    );
    home.run(&["ask", "--session", "old", "-n", "4", "Earlier."]).ok();
    let database = home.path().join("data").join(DATABASE_FILE);
    (home, database)
}

fn tui(shell: &str, home: &Home, args: &[&str]) -> Pty {
    Pty::spawn(through(shell, home.path(), args), 300, 40)
}

/// Both front ends name `cause`, the database stays as it is, and what was typed is not lost.
fn assert_left_alone(shell: &str, (home, database): &(Home, PathBuf), cause: &str) {
    let before = fs::read(database).unwrap();
    let ask = ["ask", "--session", "old", "-n", "4", "Later."];
    assert_refused(through(shell, home.path(), &ask), cause);

    let mut nkeep = tui(shell, home, &["-n", "4"]);
    nkeep.wait_for("tok/s");
    nkeep.send("Keep this.\r");
    nkeep.wait_for(cause);
    nkeep.send("/quit\r");
    assert_eq!(nkeep.wait_for_exit().exit_code(), 1);
    assert!(nkeep.is_restored() && nkeep.text().contains("were not saved"), "{}", nkeep.text());

    assert!(fs::read(database).unwrap() == before);
    let holds_it = |file| fs::read_to_string(file).is_ok_and(|text| text.contains("Keep this."));
    assert!(home.files().into_iter().any(holds_it));
}

#[test]
fn a_damaged_database_is_reported_and_left_alone() {
    let used = used_home();
    let mut bytes = fs::read(&used.1).unwrap();
    bytes[4096..].fill(0xa5);
    fs::write(&used.1, bytes).unwrap();
    assert_left_alone(PLAINLY, &used, "is damaged");
    assert_refused(through(PLAINLY, used.0.path(), &["--continue"]), "is damaged");
}

#[test]
fn a_newer_store_is_reported_and_left_alone() {
    let used = used_home();
    let database = rusqlite::Connection::open(&used.1).unwrap();
    database.pragma_update(None, "user_version", FORMAT + 1).unwrap();
    drop(database);
    assert_left_alone(PLAINLY, &used, "from a newer nkeep");
    assert_refused(through(PLAINLY, used.0.path(), &["--continue"]), "from a newer nkeep");
}

#[test]
fn a_read_only_data_folder_is_reported_and_can_still_be_read() {
    let used = used_home();
    let folder = used.1.parent().unwrap();
    // Root heeds permissions only once it has given up the right to ignore them.
    let shell = match folder.metadata().unwrap().uid() {
        0 => "exec setpriv --bounding-set=-dac_override --inh-caps=-dac_override \"$@\"",
        _ => PLAINLY,
    };
    fs::set_permissions(folder, fs::Permissions::from_mode(0o500)).unwrap();
    assert_left_alone(shell, &used, "read-only");
    tui(shell, &used.0, &["--continue"]).wait_for("Earlier.");
    fs::set_permissions(folder, fs::Permissions::from_mode(0o700)).unwrap();
}

#[test]
fn a_model_or_window_too_big_for_memory_is_reported_and_the_session_stays() {
    let (home, _) = used_home();
    let show = || home.run(&["sessions", "show", "old", "--json"]).ok().stdout;
    let before = show();
    // A terabyte, of which only the start takes room on the disk.
    home.write("huge.gguf", fs::read(fixture(Kind::Plain)).unwrap());
    let huge = fs::File::options().write(true).open(home.path().join("huge.gguf"));
    huge.unwrap().set_len(1 << 40).unwrap();

    let (model, window) = (["-m", "huge.gguf"], ["-c", "16000000", "-b", "16000000"]);
    for (flags, cause) in [(&model[..], "smaller model"), (&window, "lower --ctx-size")] {
        let ask = [&["ask", "--session", "old", "Later."], flags].concat();
        assert_refused(through(IN_2_GB, home.path(), &ask), cause);
        tui(IN_2_GB, &home, &[&["--session", "old"], flags].concat()).wait_for(cause);
        assert_eq!(show(), before);
    }
    // The warning comes from another thread, which `ask` may not wait for once loading has failed.
    tui(IN_2_GB, &home, &model).wait_for("needs more than this");
    home.run(&["ask", "--session", "old", "-n", "4", "Later."]).ok();
}
