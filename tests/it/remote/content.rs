//! All that a server's message can hold, streamed or whole.

use serde_json::{Value, json};

use super::mock::{Answer, Make, Mock, delta, event, finish, tokens};
use super::rig::Rig;
use crate::support::binary::{Home, Ran};

const QUIET: [&str; 4] = ["-m", "big", "--session", "s"];

/// The same message as one delta, and as the whole answer of a server that does not stream.
fn both_ways(message: Value, finish_reason: &str) -> [Mock; 2] {
    let whole = json!({"choices": [{"message": message, "finish_reason": finish_reason}]});
    [delta(message) + &finish(finish_reason, Value::Null), format!("\n{whole:#}")]
        .map(|body| Mock::new(Make::Plain, move |_, _| Answer::Send(body.clone())))
}

#[track_caller]
fn assert_fails_with(ran: &Ran, cause: &str) {
    let last = ran.events().pop().unwrap();
    assert!(last["message"].as_str().is_some_and(|text| text.contains(cause)), "{ran:?}");
    assert_eq!(ran.status, Some(1));
}

#[test]
fn content_in_parts_gives_the_reasoning_and_the_answer() {
    let thinking =
        json!({"type": "thinking", "thinking": [{"type": "text", "text": "Two and two."}]});
    let text = |text| json!({"type": "text", "text": text});
    let streamed = [json!([thinking]), json!([text("It is ")]), json!("four.")];
    let streamed = streamed.map(|content| delta(json!({"content": content}))).concat();
    let at_once = json!({"content": [thinking, text("It is "), text("four.")]});
    let named =
        json!({"reasoning_content": "", "reasoning": "Two and two.", "content": "It is four."});
    let mocks = [at_once, named].into_iter().flat_map(|message| both_ways(message, "stop"));
    for mock in mocks.chain([Mock::sending(Make::Plain, streamed)]) {
        let home = Home::new();
        assert_eq!(mock.ask(&home, &QUIET).ok().stdout, "It is four.\n");
        let rig = Rig::new(&home, &mock.url);
        assert_eq!(rig.last().split_reasoning().reasoning, Some("Two and two."));
    }
}

#[test]
fn a_refusal_is_kept_and_is_a_failure() {
    let part = json!({"content": [{"type": "refusal", "refusal": "I cannot help."}]});
    for message in [json!({"content": null, "refusal": "I cannot help."}), part] {
        for mock in both_ways(message, "stop") {
            let home = Home::new();
            assert_fails_with(&mock.ask(&home, &["--json", "--session", "s"]), "I cannot help.");
            assert!(home.run(&["sessions", "show", "s"]).ok().stdout.contains("I cannot help."));
        }
    }
}

#[test]
fn a_tool_call_is_a_failure_that_names_it() {
    let call = json!({"name": "weather", "arguments": "{\"in\":\"Oslo\"}"});
    let modern = json!({"content": "Let me look.", "tool_calls": [{"function": call}]});
    for (message, reason) in [(modern, "tool_calls"), (json!({"function_call": call}), "stop")] {
        for mock in both_ways(message, reason) {
            assert_fails_with(&mock.ask(&Home::new(), &["--json"]), "weather {\"in\":\"Oslo\"}");
        }
    }
}

#[test]
fn what_is_not_text_is_named_and_no_text_is_a_failure() {
    let image = json!({"type": "image_url", "image_url": {"url": "data:"}});
    for mock in both_ways(json!({"content": [image, {"type": "text", "text": "See"}]}), "stop") {
        let ran = mock.ask(&Home::new(), &QUIET).ok();
        assert!(ran.stdout == "See\n" && ran.stderr.contains("type image_url"), "{ran:?}");
    }
    for content in [json!([image]), json!(""), json!("\n "), Value::Null] {
        for mock in both_ways(json!({"content": content}), "stop") {
            assert_fails_with(&mock.ask(&Home::new(), &["--json"]), "without any text");
        }
    }
}

#[test]
fn reasoning_with_no_answer_is_a_failure() {
    let call = "<|channel|>commentary to=functions.f <|constrain|>json<|message|>{}<|call|>";
    for message in [
        json!({"reasoning": "Hm"}),
        json!({"content": "<think>Hm</think>"}),
        json!({"content": call}),
    ] {
        for mock in both_ways(message, "stop") {
            assert_fails_with(&mock.ask(&Home::new(), &["--json"]), "only reasoning");
        }
    }
}

#[test]
fn the_token_that_ends_gpt_osss_turn_is_left_out_of_its_answer() {
    let reply = "<|channel|>analysis<|message|>Hm<|end|><|start|>assistant<|channel|>final<|message|>{}<|return|>";
    let by_letters = reply.chars().map(|c| delta(json!({"content": c}))).collect();
    let [streamed, whole] = both_ways(json!({"content": reply}), "stop");
    for mock in [streamed, whole, Mock::sending(Make::Plain, by_letters)] {
        let done = mock.ask(&Home::new(), &["--json", "-j", "{}"]).ok().events().pop().unwrap();
        assert_eq!((&done["text"], &done["stop"]), (&json!("{}"), &json!("eos")));
    }
    for mock in both_ways(json!({"content": "It ends with <|return|>"}), "stop") {
        assert_eq!(mock.ask(&Home::new(), &[]).ok().stdout, "It ends with <|return|>\n");
    }
}

#[test]
fn a_closing_summary_does_not_repeat_the_reply() {
    let summary = event(json!({"choices": [{"message": {"content": "ab"}}]}));
    let mock = Mock::sending(Make::Plain, tokens("a|b") + &summary);
    assert_eq!(mock.ask(&Home::new(), &[]).ok().stdout, "ab\n");
}

#[test]
fn a_marker_that_the_model_copies_loses_its_word_joiner() {
    let mock = Mock::sending(Make::Plain, tokens("Use <|\u{2060}|/s> or [\u{2060}INST]|\u{2060}."));
    assert_eq!(mock.ask(&Home::new(), &[]).ok().stdout, "Use </s> or [INST]\u{2060}.\n");
}
