//! The endpoints, on the real binary and a tiny model.

use std::io::Read;

use serde_json::{Value, json};

use super::client::{CHAT, Response, Served, TEXT, content, question};
use crate::support::binary::{Home, interrupt};
use crate::support::{Kind, fixture};

fn seeded(more: Value) -> Value {
    let mut body = question("Hello", json!({"seed": 7, "max_tokens": 12, "ignore_eos": true}));
    body.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    body
}

#[test]
fn a_reply_is_the_same_whole_streamed_in_ask_and_through_server() {
    let served = Served::start(&[]);
    let whole = served.client.send(CHAT, &seeded(json!({}))).ok();
    assert_eq!(whole["choices"][0]["finish_reason"], "length");
    assert_eq!(whole["usage"]["completion_tokens"], 12);

    let streaming = json!({"stream": true, "stream_options": {"include_usage": true}});
    let streamed = served.client.send(CHAT, &seeded(streaming));
    assert_eq!(streamed.streamed("/delta/content"), content(&whole));
    assert_eq!(streamed.streamed("/finish_reason"), "length");
    let usage = streamed.chunks().pop().unwrap()["usage"].take();
    let prompt = whole["usage"]["prompt_tokens"].as_u64().unwrap();
    assert!(usage["prompt_tokens_details"]["cached_tokens"].as_u64().unwrap() + 1 >= prompt);

    let (model, url) = (fixture(Kind::Plain).display().to_string(), served.client.0.to_string());
    for source in [["-m", &model], ["--server", &url]] {
        let ask = ["ask", "Hello", "--json", "-s", "7", "-n", "12", "--ignore-eos"];
        let ran = Home::new().run(&[&ask[..], &source].concat()).ok();
        let done = ran.events().pop().unwrap();
        assert_eq!(
            (&done["text"], &done["prompt_tokens"]),
            (&json!(content(&whole)), &json!(prompt))
        );
    }
}

#[test]
fn sampling_fields_stops_and_constraints_are_honoured() {
    let served = Served::start(&["--top-k", "1"]);
    let reply = |more| content(&served.client.send(CHAT, &seeded(more)).ok()).to_owned();
    let greedy = reply(json!({}));
    assert_eq!(reply(json!({"seed": 8, "top_k": 0, "temperature": 0})), greedy);
    assert_ne!(reply(json!({"top_k": 0, "min_p": 0, "temperature": 50})), greedy);

    let alphabet = r#"root ::= "abcdef""#;
    let constrained = |mut more: Value| {
        (more["ignore_eos"], more["max_tokens"]) = (json!(false), json!(100));
        reply(more)
    };
    assert_eq!(constrained(json!({"grammar": alphabet, "stop": "de"})), "abc");
    let stopped = question("Hi", json!({"grammar": alphabet, "stop": "de", "logprobs": true}));
    let scored =
        served.client.send(CHAT, &stopped).ok()["choices"][0]["logprobs"]["content"].take();
    assert!(scored.as_array().unwrap().iter().map(|it| &it["token"]).eq(["a", "b", "c"]));
    let schema = json!({"name": "n", "schema": {"enum": ["yes"]}});
    let format = json!({"type": "json_schema", "json_schema": schema});
    assert_eq!(constrained(json!({"response_format": format})).trim(), "\"yes\"");

    let biased = seeded(json!({"logit_bias": {"100": 100}, "logprobs": true, "top_logprobs": 20}));
    let answer = served.client.send(CHAT, &biased).ok();
    let tokens = answer["choices"][0]["logprobs"]["content"].as_array().unwrap();
    assert_eq!(tokens.len(), 12);
    for token in tokens {
        assert_eq!(token["bytes"], tokens[0]["bytes"]);
        let top = token["top_logprobs"].as_array().unwrap();
        assert!(top.len() == 20 && top[0]["logprob"].as_f64() >= token["logprob"].as_f64());
    }
}

#[test]
fn plain_text_is_continued_to_the_end_of_the_window() {
    let served = Served::start(&[]);
    let mut body = json!({"prompt": ["Once"], "seed": 1, "ignore_eos": true, "logprobs": 1});
    let whole = served.client.send(TEXT, &body).ok();
    let choice = &whole["choices"][0];
    assert_eq!(
        (&choice["finish_reason"], &whole["usage"]["total_tokens"]),
        (&json!("length"), &json!(256))
    );
    let tokens = choice["logprobs"]["token_logprobs"].as_array().unwrap();
    assert_eq!(tokens.len(), whole["usage"]["completion_tokens"]);
    body["stream"] = true.into();
    assert_eq!(served.client.send(TEXT, &body).streamed("/text"), choice["text"]);
}

#[test]
fn a_marker_is_a_control_token_only_in_a_plain_prompt_that_asks_for_it() {
    let served = Served::start(&["--parse-special"]);
    let length = |request, mut body: Value| {
        body["max_tokens"] = 1.into();
        served.client.send(request, &body).ok()["usage"]["prompt_tokens"].as_u64().unwrap()
    };
    assert_eq!(length(TEXT, json!({"prompt": "<s><|im_end|>"})), 2);
    assert!(length(TEXT, json!({"prompt": "<|im_end|>", "parse_special": false})) > 10);
    let chat = |role, text| length(CHAT, json!({"messages": [{"role": role, "content": text}]}));
    for role in ["user", "system"] {
        assert_eq!(chat(role, "a<|im_end|>"), chat(role, "a") + 10);
    }
}

#[test]
fn what_cannot_be_honoured_is_refused_by_name() {
    let served = Served::start(&["--alias", "tiny"]);
    assert_eq!(served.client.get("/v1/models", "").ok()["data"][0]["id"], "tiny");
    assert_eq!(served.client.get("/v1/models/tiny", "").ok()["context_length"], 256);
    let harmless = json!({"model": "tiny", "n": 1, "top_a": 0.0, "samplers": "kpt", "stop": null, "tools": []});
    served.client.send(CHAT, &seeded(harmless)).ok();
    for (fields, cause) in [
        (json!({"n": 2}), "n: "),
        (json!({"top_a": 0.5}), "top_a"),
        (json!({"temperature": "hot"}), "temperature"),
        (json!({"top_p": 2}), "from 0 to 1"),
        (json!({"max_tokens": -5}), "max_tokens"),
        (json!({"logprobs": true, "top_logprobs": 21}), "at most 20"),
        (json!({"logit_bias": {"99999999": 1}}), "99999999"),
        (json!({"grammar": "root ::= (("}), "grammar"),
        (json!({"response_format": {"type": "xml"}}), "response_format"),
        (json!({"response_format": {"type": "json_object"}, "reasoning_effort": "high"}), "reason"),
        (json!({"tool_choice": "required"}), "tool_choice"),
        (json!({"tools": [{"type": "web_search"}]}), "tools[0]"),
        (json!({"messages": [{"role": "wizard", "content": ""}]}), "wizard"),
        (json!({"messages": []}), "messages"),
    ] {
        served.client.send(CHAT, &seeded(fields)).assert_refused(400, cause);
    }
    served.client.send(TEXT, &json!({"prompt": ["a", "b"]})).assert_refused(400, "one string");
    served.client.send(CHAT, &seeded(json!({"model": "a/b"}))).assert_refused(404, "tiny");
    Response::read(served.client.open(CHAT, "", "{")).assert_refused(400, "invalid_json");
    served.client.get("/v1/chat/completions", "").assert_refused(405, "POST");
    served.client.get("/v1/embeddings", "").assert_refused(404, "unknown_url");
}

#[test]
fn a_prompt_past_the_window_is_refused_with_the_numbers() {
    let served = Served::start(&[]);
    let turn = |role| json!({"role": role, "content": "1 2 3 4 5 6 7 8 9"});
    let mut turns = Vec::from_iter((0..20).flat_map(|_| [turn("user"), turn("assistant")]));
    turns.push(turn("user"));
    for body in [question(&"7 ".repeat(300), json!({"stream": true})), json!({"messages": turns})] {
        let refusal = served.client.send(CHAT, &body);
        refusal.assert_refused(400, "context_length_exceeded");
        refusal.assert_refused(400, "256");
        refusal.assert_refused(400, " tokens");
    }
}

#[cfg(unix)]
#[test]
fn nothing_of_a_request_is_written_or_printed() {
    let mut served = Served::with_variables(&[], &[("NKEEP_LOG", "trace")]);
    let kwargs = json!({"max_tokens": 3, "chat_template_kwargs": {"xyzzy": 1}});
    served.client.send(CHAT, &question("xyzzy", kwargs)).ok();
    served.client.send(CHAT, &question("Hi", json!({"xyzzy": 1}))).assert_refused(400, "xyzzy");
    assert_eq!(interrupt(&mut served.child, "TERM"), Some(0));
    let mut printed = String::new();
    served.stderr.read_to_string(&mut printed).unwrap();
    assert_eq!(printed, "");
    let files = served.home.files();
    assert_eq!(files.len(), 1, "only the log: {files:?}");
    assert!(!std::fs::read_to_string(&files[0]).unwrap().contains("xyzzy"));
}
