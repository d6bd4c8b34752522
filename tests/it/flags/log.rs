//! `NKEEP_LOG`.

use super::short_reply;
use crate::support::binary::Home;

#[test]
fn the_log_holds_nothing_of_the_conversation() {
    let home = Home::new();
    let mut command = home.command(&["ask", "--session", "s", "--system", "quokka", "axolotl"]);
    command.args(short_reply()).args(["--grammar", r#"root ::= "narwhal" "."*"#]);
    assert!(command.env("NKEEP_LOG", "TRACE").output().unwrap().stdout.starts_with(b"narwhal"));
    let log = std::fs::read_to_string(home.path().join("cache/nkeep.log")).unwrap();
    assert!(log.contains("started"), "{log}");
    assert!(!["quokka", "axolotl", "narwhal"].iter().any(|word| log.contains(word)), "{log}");

    let refused = home.command(&["doctor"]).env("NKEEP_LOG", "loud").output().unwrap();
    assert!(
        !refused.status.success() && String::from_utf8_lossy(&refused.stderr).contains("debug")
    );
}
