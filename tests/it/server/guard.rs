//! Whom the server answers, and what a request cannot make it do.

use std::io::ErrorKind;
use std::net::TcpListener;

use serde_json::json;

use super::client::{CHAT, Response, Served, question};
use crate::support::binary::Home;

#[test]
fn a_foreign_host_and_any_origin_are_refused_unless_named() {
    let allowed = ["--allow-host", "Box.lan", "--allow-origin", "http://app.test/"];
    let served = Served::start(&allowed);
    let get = |header: &str| served.client.get("/v1/models", &format!("{header}\r\n"));
    for host in ["localhost:1", "127.0.0.1", "[::1]:80", "box.LAN:8080"] {
        get(&format!("Host: {host}")).ok();
    }
    for host in ["other.test", "localhost.other.test", "127.0.0.1.other.test", "192.0.2.1", ""] {
        get(&format!("Host: {host}")).assert_refused(403, "host_not_allowed");
    }
    for origin in ["null", "http://localhost", "http://app.test.other.test", "https://app.test"] {
        let refusal = get(&format!("Origin: {origin}"));
        refusal.assert_refused(403, "origin_not_allowed");
        assert!(!refusal.head.contains("access-control"));
    }
    assert!(get("Origin: http://app.test").head.contains("allow-origin: http://app.test"));
    let asking = "Origin: http://app.test\r\nAccess-Control-Request-Headers: authorization\r\n";
    let preflight = Response::read(served.client.open("OPTIONS /v1/completions", asking, ""));
    assert!(preflight.status == 204 && preflight.head.contains("allow-headers: authorization"));
}

#[test]
fn a_key_that_is_set_is_needed_everywhere() {
    let served = Served::with_variables(&[], &[("NKEEP_API_KEY", "secret")]);
    for path in ["/v1/models", "/props", "/health", "/nowhere"] {
        for header in ["", "Authorization: Bearer secre\r\n", "Authorization: Basic secret\r\n"] {
            served.client.get(path, header).assert_refused(401, "invalid_api_key");
        }
    }
    served.client.get("/v1/models", "Authorization: bearer secret\r\n").ok();
}

#[test]
fn it_does_not_start_in_the_open_without_a_key_or_on_a_port_in_use() {
    Home::new().run(&["serve", "--host", "0.0.0.0"]).assert_fails(1, "NKEEP_API_KEY");
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    Home::new().run(&["serve", "--port", &port]).assert_fails(1, "another port");
    Home::new().run(&["serve", "--port", "0"]).assert_fails(1, "pass -m");
}

#[test]
fn it_does_not_start_on_another_servers_model() {
    let (home, theirs) = (Home::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let profile = format!("[profiles.work]\nserver = \"{}\"", theirs.local_addr().unwrap());
    home.write("config.toml", profile);
    home.run(&["serve", "--port", "0", "-m", "server:work"]).assert_fails(1, "only a local model");
}

#[test]
fn a_request_fetches_and_reads_nothing() {
    let mock = TcpListener::bind("127.0.0.1:0").unwrap();
    mock.set_nonblocking(true).unwrap();
    let url = format!("http://{}", mock.local_addr().unwrap());
    let served = Served::with_variables(&[], &[("HF_ENDPOINT", &url), ("HF_HUB_OFFLINE", "0")]);
    served.home.write("a.png", "pixels");
    let path = served.home.path().join("a.png").display().to_string();

    for place in [format!("{url}/a.png"), format!("file://{path}"), path.clone()] {
        let part = json!({"type": "image_url", "image_url": {"url": place}});
        let body = json!({"messages": [{"role": "user", "content": [part]}]});
        served.client.send(CHAT, &body).assert_refused(400, "data: URL");
        let body = question("Hi", json!({"json_schema": {"$ref": place}}));
        served.client.send(CHAT, &body).assert_refused(400, "invalid_prompt");
    }
    for model in ["owner/repo", &path] {
        let body = question("Hi", json!({"model": model}));
        served.client.send(CHAT, &body).assert_refused(404, "model_not_found");
    }
    served.client.send(CHAT, &question(&format!("@{url}"), json!({"max_tokens": 1}))).ok();
    assert_eq!(mock.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}
