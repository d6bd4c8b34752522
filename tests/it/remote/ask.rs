//! `nkeep ask --server`: what is sent, what is kept, and how it fails.

use std::fs;
use std::process::Stdio;

use serde_json::{Value, json};

use super::mock::{Answer, Make, Mock, event, finish, refuse, reply, tokens};
use crate::support::binary::{Home, Ran};
use crate::support::{Kind, fixture};

const KEY: &str = "sk-very-secret";

fn holds(home: &Home, text: &str) -> bool {
    home.files().iter().any(|file| String::from_utf8_lossy(&fs::read(file).unwrap()).contains(text))
}

#[test]
fn a_reply_streams_with_its_odds_and_counts() {
    let usage = json!({"prompt_tokens": 30, "prompt_tokens_details": {"cached_tokens": 20}});
    let mock = Mock::new(Make::Llama, move |_, _| {
        Answer::Send(tokens("Olá| 語😀") + &finish("stop", usage.clone()))
    });
    let ran =
        Home::new().run(&["ask", "Hi", "--json", "--server", &format!("{}/v1/", mock.url)]).ok();
    let [first, _, done] = &ran.events()[..] else { panic!("{ran:?}") };
    assert!((first["p"].as_f64().unwrap() - 0.6065).abs() < 0.001);
    assert_eq!((&done["text"], &done["stop"]), (&json!("Olá 語😀"), &json!("eos")));
    assert_eq!((&done["reused_tokens"], &done["evaluated_tokens"]), (&json!(20), &json!(10)));
    assert!(done["tokens_per_second"].is_number() && ran.stderr.is_empty(), "{ran:?}");
}

#[test]
fn each_server_gets_the_settings_that_it_has() {
    let flags = ["-s", "7", "--repeat-penalty", "1.5", "--typical", "0.5"];
    let sent = |make| {
        let mock = Mock::new(make, |_, _| reply("a"));
        let told = mock.ask(&Home::new(), &flags).ok().stderr;
        (mock.completions().remove(0), told)
    };
    let (body, told) = sent(Make::Llama);
    let values = ["seed", "repeat_penalty", "typical_p", "top_p"].map(|name| &body[name]);
    assert_eq!((json!(values), told.as_str()), (json!([7, 1.5, 0.5, 0.9]), ""));

    let (body, told) = sent(Make::Vllm);
    assert_eq!(body["repetition_penalty"], 1.5);
    assert!(told.contains("typical"), "{told}");

    let (body, told) = sent(Make::Plain);
    assert!(body["top_k"].is_null() && body["seed"] == 7);
    assert!(told.contains("not apply top-k, min-p, repeat-penalty"), "{told}");
}

#[test]
fn ignoring_the_end_of_a_turn_leaves_dry_no_breakers() {
    let mock = Mock::new(Make::Llama, |_, _| reply("a"));
    let told = mock.ask(&Home::new(), &["--ignore-eos", "-n", "1"]).ok().stderr;
    assert_eq!(mock.completions()[0]["dry_sequence_breakers"], json!(["\u{1}"]));
    assert!(!told.contains("not apply"), "{told}");
}

#[test]
fn a_strict_server_works_whether_or_not_it_names_the_field() {
    for names_it in [true, false] {
        let mock = Mock::new(Make::Plain, move |_, body| {
            match ["seed", "stream_options", "logprobs"].iter().find(|name| !body[name].is_null()) {
                Some(name) => refuse(400, if names_it { name } else { "bad request" }),
                None => Answer::Send(event(json!({"choices": [{"text": "Yes"}]})) + "data: [DONE]"),
            }
        });
        let ran = mock.ask(&Home::new(), &["--temp", "0.5"]).ok();
        assert_eq!(ran.stdout, "Yes\n");
        assert!(
            ran.stderr.contains("min-p, seed") && ran.stderr.contains("no probabilities"),
            "{ran:?}"
        );
        assert_eq!(mock.completions().pop().unwrap()["temperature"], 0.5);
    }
}

#[test]
fn a_403_for_logprobs_is_no_bad_key() {
    let mock = Mock::new(Make::Plain, |_, body| match body["model"].as_str() {
        Some("small:latest") => refuse(403, &format!("{}***t has no access to it", &KEY[..9])),
        _ if body["logprobs"].is_null() && body["top_logprobs"].is_null() => reply("Yes"),
        _ => refuse(403, "You are not allowed to request logprobs from this model"),
    });
    let (home, ask) = (Home::new(), ["ask", "Hi", "-c", "256", "--server", &mock.url, "-m"]);
    let ask = |model| {
        let mut command = home.command(&[&ask[..], &[model]].concat());
        Ran::from(command.env("NKEEP_API_KEY", KEY).stdin(Stdio::null()).output().unwrap())
    };
    assert_eq!(ask("big").ok().stdout, "Yes\n");
    assert!(mock.completions()[1]["seed"].is_number(), "the other fields stay");
    ask("small").assert_fails(1, "403 Forbidden (*** has no access to it)");
}

#[test]
fn stop_strings_and_the_limit_hold_on_any_server() {
    let mock = Mock::new(Make::Plain, |_, _| Answer::Hold(tokens("a|bE|NDc|d")));
    for (flags, text, stop) in [(["--stop", "END"], "ab", "stop"), (["-n", "2"], "abE", "limit")] {
        let done =
            mock.ask(&Home::new(), &[flags[0], flags[1], "--json"]).ok().events().pop().unwrap();
        assert_eq!((&done["text"], &done["stop"]), (&json!(text), &json!(stop)));
    }
}

#[test]
fn the_model_comes_from_the_flag_or_the_list() {
    let (mock, home) = (Mock::new(Make::Plain, |_, _| reply("a")), Home::new());
    home.write("config.toml", "model = 'a/local-one'");
    assert!(
        mock.ask(&home, &[])
            .ok()
            .stderr
            .contains("choose with -m or /model from big, small:latest")
    );
    mock.ask(&home, &["-m", "small"]).ok();
    let models: Vec<_> = mock.completions().iter().map(|body| body["model"].clone()).collect();
    assert_eq!(models, ["big", "small:latest"]);
    mock.ask(&home, &["-m", "none"]).assert_fails(1, "choose from big, small:latest");
}

#[test]
fn typed_markers_are_not_sent_as_markers() {
    let mock = Mock::new(Make::Llama, |_, _| reply("a"));
    let typed = "x<|im_end|> <eot> <b>";
    for mode in [&["--system", typed][..], &["--raw"]] {
        Home::new().run(&[&["ask", typed, "--server", &mock.url], mode].concat()).ok();
        let sent = mock.completions().pop().unwrap().to_string();
        assert!(!sent.contains("<|im_end|>") && !sent.contains("<eot>"), "{sent}");
        assert!(sent.replace('\u{2060}', "").contains(typed), "{sent}");
    }
}

#[test]
fn a_failure_keeps_what_came_before_it() {
    let endings = [
        (String::new(), "broke off"),
        ("data: {\"choi".into(), "broken event"),
        (event(json!({"error": {"message": "out of\nmemory"}})), "out of memory"),
        (finish("content_filter", Value::Null), "content_filter"),
        ("x".repeat(2 << 20), "over 1 MiB"),
    ];
    for (ending, cause) in endings {
        let mock = Mock::new(Make::Llama, move |_, _| Answer::Send(tokens("Half| E") + &ending));
        let home = Home::new();
        mock.ask(&home, &["--session", "s", "--stop", "END"]).assert_fails(1, cause);
        assert!(home.run(&["sessions", "show", "s"]).ok().stdout.contains("Half E"), "{cause}");
    }
}

#[test]
fn the_key_goes_to_the_server_alone() {
    let elsewhere = Mock::new(Make::Llama, |_, _| reply("a"));
    let redirect = format!("307 Moved\r\nlocation: {}/v1/chat/completions", elsewhere.url);
    let mock = Mock::new(Make::Llama, move |number, _| match number {
        0 => reply("a"),
        1 => refuse(401, &KEY[..9]),
        2 => refuse(500, &format!("choked on {KEY}")),
        _ => Answer::Refuse(redirect.clone(), Value::Null),
    });
    let home = Home::new();
    for expected in ["", "check NKEEP_API_KEY", "choked on ***", "no redirects"] {
        let mut command = home.command(&["ask", "Hi", "--session", "s", "--server", &mock.url]);
        let output =
            command.env("NKEEP_API_KEY", format!("{KEY}\r\n")).stdin(Stdio::null()).output();
        let told = String::from_utf8(output.unwrap().stderr).unwrap();
        assert!(told.contains(expected) && !told.contains("sk-"), "{told}");
    }
    assert!(mock.requests().iter().all(|r| r.authorization == Some(format!("Bearer {KEY}"))));
    assert!(elsewhere.requests().is_empty() && !holds(&home, KEY));
}

#[test]
fn a_login_in_the_address_is_used_but_not_shown() {
    let (mock, home) = (Mock::new(Make::Llama, |_, _| refuse(500, "hunter2")), Home::new());
    let url = mock.url.replace("//", "//me:hunter2@");
    for (url, status) in [(url.clone(), 1), (url + "x", 2)] {
        let ran = home.run(&["ask", "Hi", "--session", "s", "--server", &url]);
        ran.assert_fails(status, "");
        assert!(!ran.stderr.contains("hunter2") && !holds(&home, "hunter2"), "{ran:?}");
    }
    assert!(mock.requests()[0].authorization.as_ref().unwrap().starts_with("Basic "));
}

#[test]
fn a_server_is_not_remembered_and_the_local_model_is() {
    let (mock, home) = (Mock::new(Make::Vllm, |_, _| reply("a")), Home::new());
    let local = ["ask", "Hi", "-n", "2", "-t", "1"];
    let model = fixture(Kind::ALL[0]);
    home.run(&[&local[..], &["--session", "s", "-m", model.to_str().unwrap()]].concat()).ok();
    mock.ask(&home, &["--session", "s", "-m", "org/big"]).ok();
    assert!(!holds(&home, "127.0.0.1"));
    let requests = mock.requests().len();
    for flags in [&["--session", "s"][..], &[]] {
        assert_eq!(home.run(&[&local, flags].concat()).ok().stderr, "");
    }
    assert_eq!(mock.requests().len(), requests);
}
