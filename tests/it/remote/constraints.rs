//! A grammar or a schema binds on a server, or is refused.

use serde_json::json;

use super::mock::{Make, Mock, refuse, reply, tokens};
use crate::support::binary::Home;

pub const DIGITS: &str = r#"{"type": "object", "required": ["zip"],
    "properties": {"zip": {"type": "string", "pattern": "^\\d{5}$"}}}"#;
const GRAMMAR: &str = "root ::= \"a\"";
const ZIP: &str = r#"{"zip": "12345"}"#;

#[test]
fn each_server_gets_a_constraint_in_its_own_form() {
    let pattern = "/properties/zip/pattern";
    let in_format = format!("/response_format/json_schema/schema{pattern}");
    let (schema, grammar) = (&["-j", DIGITS][..], &["--grammar", GRAMMAR][..]);
    for (make, flags, place, expected) in [
        (Make::Llama, grammar, "/grammar", GRAMMAR),
        (Make::Vllm, grammar, "/structured_outputs/grammar", GRAMMAR),
        (Make::Llama, schema, &in_format, "^[0-9]{5}$"),
        (Make::Vllm, schema, &in_format, "^[0-9]{5}$"),
        (Make::Plain, schema, &in_format, "^[0-9]{5}$"),
        (Make::Llama, &["-j", DIGITS, "--raw"], &format!("/json_schema{pattern}"), "^[0-9]{5}$"),
    ] {
        let mock = Mock::sending(make, tokens(ZIP));
        mock.ask(&Home::new(), flags).ok();
        assert_eq!(mock.completions()[0].pointer(place), Some(&json!(expected)), "{place}");
    }
}

#[test]
fn a_constraint_is_never_left_out() {
    let mock = Mock::sending(Make::Plain, tokens("a"));
    for flags in [&["--grammar", GRAMMAR][..], &["-j", DIGITS, "--raw"]] {
        let flags = [&["-m", "big", "-c", "256"], flags].concat();
        mock.ask(&Home::new(), &flags).assert_fails(1, "cannot enforce");
    }
    assert!(mock.completions().is_empty());

    for make in [Make::Llama, Make::Plain] {
        let mock = Mock::new(make, |_, _| refuse(400, "response_format is unsupported"));
        let ran = mock.ask(&Home::new(), &["-j", DIGITS]);
        assert!(ran.status == Some(1) && ran.stderr.contains("response_format is"), "{ran:?}");
        assert!(mock.completions().iter().all(|body| body["response_format"].is_object()));
    }
}

#[test]
fn a_schema_that_openai_is_not_strict_with_is_sent_loosely() {
    let mock = Mock::new(Make::Plain, |_, body| {
        match body["response_format"]["json_schema"]["strict"] == true {
            true => refuse(400, "Invalid schema: 'additionalProperties' is required to be false"),
            false => reply(r#"{"other": 1, "zip": "12345"}"#),
        }
    });
    mock.ask(&Home::new(), &["-j", DIGITS]).ok();
    assert!(mock.completions()[1]["seed"].is_number(), "the other fields stay");
}

#[test]
fn a_reply_that_breaks_the_schema_is_a_failure() {
    for (text, cause) in [(r#"{"zip": "Pink"}"#, "at '/zip'"), ("Pink", "not JSON")] {
        let mock = Mock::sending(Make::Llama, tokens(text));
        mock.ask(&Home::new(), &["-j", DIGITS]).assert_fails(1, cause);
    }
}
