use serde_json::{Value, json};

use super::{HARMONY, ask};
use crate::support::binary::Home;
use crate::support::real_model;

const ZIP: &str = r#"{"type": "object", "properties": {"zip": {"type": "string", "pattern": "^\\d{5}$"}}, "required": ["zip"]}"#;

fn assert_zip(printed: &str) {
    let answer: Value = serde_json::from_str(printed).unwrap();
    let zip = answer["zip"].as_str().unwrap();
    assert!(zip.len() == 5 && zip.bytes().all(|byte| byte.is_ascii_digit()), "{answer}");
}

#[test]
fn a_pattern_binds_under_every_kind_of_template() {
    let thinks = "{{ messages[-1].content }}{{ '<think>' if add_generation_prompt }}";
    for template in [None, Some(HARMONY), Some(thinks)] {
        assert_zip(&ask(&Home::new(), template, &["-j", ZIP, "Name a colour."]).ok().stdout);
    }
}

#[test]
fn a_reply_is_continued_within_its_schema() {
    let home = Home::new();
    let continuing = |start: &str| {
        let messages =
            json!([{"role": "user", "content": "?"}, {"role": "assistant", "content": start}]);
        home.write("chat.json", messages.to_string());
        ask(&home, None, &["-j", ZIP, "--messages", "chat.json"])
    };
    let start = r#"{"zip": "12"#;
    let printed = continuing(start).ok().stdout;
    assert_zip(&format!("{start}{}", printed.strip_prefix(start).unwrap_or(&printed)));
    continuing(r#"{"zip": "P"#).assert_fails(1, "does not match");
}

#[test]
fn a_real_model_keeps_to_a_pattern_and_an_empty_schema_is_an_object() {
    let (home, model) = (Home::new(), real_model());
    let ask = |schema, tokens| {
        let model = model.to_str().unwrap();
        home.run(&["ask", "-m", model, "--temp", "0", "-n", tokens, "-j", schema, "Name a colour."])
            .ok()
    };
    assert_zip(&ask(ZIP, "40").stdout);
    assert!(ask("{}", "3").stdout.trim_start().starts_with('{'));
}

#[test]
fn a_schema_is_refused_by_name_before_any_model_is_looked_for() {
    for (schema, named) in [
        (r#"{"type": "array", "uniqueItems": true}"#, "`uniqueItems`"),
        (r#"{"type": "string", "format": "phone"}"#, "`phone`"),
        (r#"{"type": "string", "pattern": "(?<!a)b"}"#, "`pattern`"),
    ] {
        Home::new().run(&["ask", "-m", "absent.gguf", "-j", schema, "Hi"]).assert_fails(2, named);
    }
}

/// No machine reaches the 2^200 ways to read this reply.
#[test]
fn an_ambiguous_grammar_ends_with_the_reason() {
    let ambiguous = r#"root ::= "(" root "a" | "(" root "b""#;
    let ran = ask(&Home::new(), None, &["--grammar", ambiguous, "-n", "200", "Hi"]);
    ran.assert_fails(1, "too many ways");
}

#[test]
fn a_constrained_reply_that_is_cut_short_says_so() {
    let grammar = super::dictate("one two three four five");
    let warns = |limit| {
        let ran = ask(&Home::new(), None, &["--grammar", &grammar, "-n", limit, "Hi"]).ok();
        ran.stderr.contains("cut short")
    };
    assert_eq!([warns("2"), warns("99")], [true, false]);
}
