//! Tools in `nkeep ask`, with a model on a mock server that calls what a test tells it to.

use serde_json::{Value, json};

use super::server;
use crate::remote::mock::{Answer, Make, Mock, delta, finish, reply, tokens};
use crate::support::binary::{Home, Ran, interrupt, wait_until};

fn home() -> Home {
    let home = Home::new();
    home.write("mcp.json", server::json(&["kit"], home.path()));
    home
}

fn calling(words: &str, calls: &[(&str, Value)]) -> Answer {
    let call = |(index, (name, arguments)): (usize, &(&str, Value))| {
        let function = json!({"name": name, "arguments": arguments.to_string()});
        delta(
            json!({"tool_calls": [{"index": index, "id": format!("c{index}"), "function": function}]}),
        )
    };
    let calls = String::from_iter(calls.iter().enumerate().map(call));
    Answer::Send(tokens(words) + &calls + &finish("tool_calls", Value::Null))
}

/// It makes these calls, and then answers.
fn model(calls: Vec<(&'static str, Value)>) -> Mock {
    Mock::new(Make::Plain, move |number, _| match number {
        0 => calling("Let me| see.", &calls),
        _ => reply("All| done."),
    })
}

fn words<'a>(mock: &'a Mock, flags: &'a str) -> Vec<&'a str> {
    let start = ["ask", "Hi", "--server", &mock.url, "-c", "4096", "--mcp-config", "mcp.json"];
    start.into_iter().chain(flags.split_whitespace()).collect()
}

fn kinds(ran: &Ran) -> String {
    let events = ran.events();
    Vec::from_iter(events.iter().filter_map(|event| event["event"].as_str())).join(" ")
}

#[test]
fn only_what_allow_tool_names_runs() {
    let calls = || model(vec![("add", json!({"a": 1, "b": 2})), ("fail", json!({}))]);
    let (home, mock) = (home(), calls());
    let ran = home.run(&words(&mock, "")).ok();
    assert_eq!(ran.stdout, "Let me see.\nAll done.\n");
    assert!(ran.stderr.contains("--allow-tool kit/add") && !ran.stderr.contains("chatter"));
    assert!(server::calls(home.path()).is_empty());

    let mock = calls();
    let ran = home.run(&words(&mock, "--allow-tool kit/add --json --session sums")).ok();
    assert_eq!(
        kinds(&ran),
        "token token tool_call tool_call tool_result tool_result token token done"
    );
    let events = ran.events();
    assert_eq!(
        events[2],
        json!({"event": "tool_call", "id": "c0", "name": "add", "arguments": {"a": 1, "b": 2}})
    );
    assert_eq!(
        events[4],
        json!({"event": "tool_result", "id": "c0", "name": "add", "text": "3", "is_error": false})
    );
    assert_eq!(events[5]["is_error"], true);
    let done = json!([events[8]["text"], events[8]["stop"], events[8]["generated_tokens"]]);
    assert_eq!(done, json!(["Let me see.\nAll done.", "eos", 4]));
    assert_eq!(mock.completions()[1]["messages"][2]["content"], "3");

    home.run(&words(&mock, "--allow-tool kit --session sums")).ok();
    assert_eq!(server::calls(home.path()), [r#"add {"a":1,"b":2}"#]);
}

#[test]
fn a_constraint_starts_servers_only_if_a_flag_names_them() {
    let (home, mock) = (home(), Mock::new(Make::Plain, |_, _| reply("{}")));
    home.run(&words(&mock, "-j {}")).ok();
    assert!(mock.completions()[0]["tools"].is_array());
    home.write("config.toml", "[mcp.gone]\ncommand = 'no-such-program'\n");
    let ran = home.run(&["ask", "Hi", "--server", &mock.url, "-c", "4096", "-j", "{}"]).ok();
    assert!(!ran.stderr.contains("gone"), "{ran:?}");
}

#[test]
fn tools_that_crowd_the_window_are_named() {
    let (home, mock) = (home(), model(Vec::new()));
    home.run(&words(&mock, "-c 256 -m big")).assert_fails(1, "switch tools off");
}

#[test]
fn a_name_that_allows_nothing_is_refused_before_the_model_is_asked() {
    let (home, mock) = (home(), Mock::new(Make::Plain, |_, _| reply("Hello.")));
    home.run(&words(&mock, "--allow-tool kit/ad")).assert_fails(2, "did you mean kit/add?");
    home.write("config.toml", "[mcp.gone]\ncommand = 'no-such-program'\n");
    home.run(&words(&mock, "--allow-tool gone")).assert_fails(1, "cannot run no-such-program");
    assert!(mock.completions().is_empty());
    assert!(home.run(&words(&mock, "")).ok().stderr.contains("gone did not start"));
}

#[test]
fn a_model_that_keeps_calling_meets_the_limit_on_rounds() {
    let (home, mock) = (home(), Mock::new(Make::Plain, |_, _| calling("", &[("fail", json!({}))])));
    let ran = home.run(&words(&mock, "--allow-tool kit --tool-rounds 2 --json")).ok();
    assert_eq!(server::calls(home.path()).len(), 2);
    assert_eq!(kinds(&ran).matches("done").count(), 1);
    assert_eq!(ran.events().pop().unwrap()["stop"], "limit");
}

#[test]
fn a_server_is_given_no_keys_unasked() {
    let read = |name| ("env", json!({"name": name}));
    let (home, mock) = (home(), model(["NKEEP_API_KEY", "My_Api_Keys", "LANG"].map(read).into()));
    let mut command = home.command(&words(&mock, "--allow-tool kit --json"));
    command.env("NKEEP_API_KEY", "one").env("My_Api_Keys", "two").env("LANG", "C");
    let events = Ran::from(command.output().unwrap()).ok().events();
    let results = events.iter().filter(|event| event["event"] == "tool_result");
    assert_eq!(Vec::from_iter(results.map(|result| &result["text"])), ["unset", "unset", "C"]);
}

#[test]
fn a_result_larger_than_the_window_is_seen_in_excerpts() {
    let (home, mock) = (home(), model(vec![("big", json!({"lines": 5000}))]));
    let ran = home.run(&words(&mock, "--allow-tool kit")).ok();
    assert!(ran.stdout.ends_with("All done.\n") && ran.stderr.contains("excerpts"), "{ran:?}");
    let sent = mock.completions()[1].to_string();
    assert!(sent.contains("of the ledger") && sent.len() < 30_000, "{}", sent.len());
}

#[cfg(unix)]
#[test]
fn a_signal_during_a_call_ends_with_its_result() {
    for signal in ["INT", "TERM"] {
        let (home, mock) = (home(), model(vec![("hang", json!({}))]));
        let mut child = home.command(&words(&mock, "--allow-tool kit --json")).spawn().unwrap();
        drop(child.stdin.take());
        wait_until(|| !server::calls(home.path()).is_empty());
        assert_eq!(interrupt(&mut child, signal), Some(130));
        let ran = Ran::from(child.wait_with_output().unwrap());
        assert_eq!(kinds(&ran), "token token tool_call tool_result done");
        assert_eq!(ran.events().pop().unwrap()["stop"], "cancel");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_launchers_children_end_with_nkeep_even_if_it_is_killed() {
    for signal in ["TERM", "KILL"] {
        let (home, mock) = (Home::new(), model(Vec::new()));
        let launcher = "trap '' TERM; sleep 600 & echo $! >pid.new; mv pid.new pid; wait";
        let servers =
            json!({"mcpServers": {"stubborn": {"command": "sh", "args": ["-c", launcher]}}});
        home.write("mcp.json", servers.to_string());
        let mut command = home.command(&words(&mock, ""));
        let mut child = command.env("PATH", "/usr/bin:/bin").spawn().unwrap();
        wait_until(|| home.path().join("pid").exists());
        let pid = std::fs::read_to_string(home.path().join("pid")).unwrap();
        let status = format!("/proc/{}/status", pid.trim());
        let is_alive =
            || std::fs::read_to_string(&status).is_ok_and(|text| !text.contains("zombie"));
        assert!(is_alive());
        interrupt(&mut child, signal);
        wait_until(|| !is_alive());
    }
}
