//! Input past each limit of docs/limits.md, under a cap on memory and processor time.

use super::{assert_refused, through};
use crate::support::binary::Home;
use crate::support::{Kind, fixture};
use crate::tui::terminal::{on_fixture, stored};

/// `stdin` is a shell command.
#[track_caller]
fn refuses(home: &Home, stdin: &str, args: &[&str], cause: &str) {
    let script = format!("ulimit -v 2000000; ulimit -t 60; {stdin} | \"$@\"");
    assert_refused(through(&script, home.path(), args), cause);
}

/// Asks with `flag` naming a file that holds `contents`.
#[track_caller]
fn refuses_file(flag: &str, contents: &str, cause: &str) {
    let (home, model) = (Home::new(), fixture(Kind::Plain).display().to_string());
    home.write("input", contents);
    let args = ["ask", "-t", "1", "--no-recall", "-m", &model, flag, "input"];
    refuses(&home, "echo Hi", &args, cause);
}

#[test]
fn endless_stdin_is_refused() {
    let (home, model) = (Home::new(), fixture(Kind::Plain).display().to_string());
    refuses(&home, "yes", &["ask", "-t", "1", "-m", &model], "limit of 16 MiB");
    refuses(&home, "yes", &["sessions", "import", "-"], "limit of 512 MiB");
}

#[test]
fn without_recall_a_message_past_the_window_is_refused_whatever_it_is_made_of() {
    for piece in ["a", " ", "<|im_end|>", "`", "\u{FDD1}"] {
        for bytes in [20_000, 1 << 20] {
            refuses_file("--file", &(piece.repeat(bytes / piece.len()) + "."), "does not fit");
        }
    }
}

#[test]
fn files_past_their_size_are_refused() {
    refuses_file("--file", &"#".repeat((32 << 20) + 1), "limit of 32 MiB");
    refuses_file("--config", &"#".repeat((16 << 20) + 1), "limit of 16 MiB");
    refuses_file("--grammar-file", &"#".repeat((1 << 20) + 1), "1048576 bytes");
    refuses_file("--chat-template-file", &"x".repeat((256 << 10) + 1), "limit of 256 KiB");
}

#[test]
fn deep_nesting_is_refused() {
    let deep = |opening: &str| opening.repeat(100_000);
    refuses_file("--config", &format!("a = {}", deep("[")), "recursion");
    refuses_file("--messages", &deep("["), "cannot read input");
    refuses_file("--grammar-file", &format!("root ::= {}", deep("(\")\"")), "256 parentheses");
    refuses_file("--chat-template-file", &format!("{{{{ {} }}}}", "(".repeat(400)), "recursion");
    let (home, schema) = (Home::new(), deep("["));
    refuses(&home, "echo Hi", &["ask", "--json-schema", &schema], "recursion");
}

#[test]
fn a_schema_with_too_many_properties_is_refused() {
    let properties: Vec<_> = (0..501).map(|n| format!("\"p{n}\": {{}}")).collect();
    let schema = format!("{{\"items\": {{\"properties\": {{{}}}}}}}", properties.join(","));
    refuses(&Home::new(), "echo Hi", &["ask", "--json-schema", &schema], "500 properties");
}

#[test]
fn a_runaway_template_is_stopped() {
    let looped =
        |body: &str| "{% for i in range(9999) %}".repeat(3) + body + &"{% endfor %}".repeat(3);
    for (template, cause) in [
        (looped(""), "far more steps"),
        (looped("text"), "far more"),
        ("{{ 'x' * 90000000 }}".into(), "far more"),
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}".into(), "recursion"),
    ] {
        refuses_file("--chat-template-file", &template, cause);
    }
}

#[test]
fn a_paste_past_the_limit_is_refused_and_the_draft_stays() {
    let (mut nkeep, home) = on_fixture(&[]);
    nkeep.send("draft");
    nkeep.paste(&"x".repeat(16 << 20));
    nkeep.wait_for("limit of 16 MiB");
    assert!(nkeep.text().contains("│ draft ") && stored(home.path()).is_empty());
}
