//! Bodies that are too large, and clients that stall or vanish.

use serde_json::json;

use super::client::{CHAT, Response, Served, question};

#[test]
fn a_large_body_is_refused_before_it_is_sent() {
    let served = Served::start(&[]);
    let head = format!("{CHAT} HTTP/1.0\r\nHost: localhost\r\nContent-Length: 40000000\r\n\r\n");
    Response::read(served.client.connect(&head)).assert_refused(413, "32 MiB");
    let numbers = format!("{{\"metadata\": [{}0]}}", "0,".repeat(1_000_000));
    Response::read(served.client.open(CHAT, "", &numbers)).assert_refused(413, "commas");
}

#[cfg(target_os = "linux")]
#[test]
fn clients_that_stall_or_vanish_leave_it_serving_with_flat_memory() {
    let served = Served::start(&[]);
    let resident_kib = || {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", served.child.id())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
        line.trim().trim_end_matches(" kB").parse::<usize>().unwrap()
    };
    let stream = question("Hi", json!({"stream": true, "ignore_eos": true, "max_tokens": 8}));
    let head = format!("{CHAT} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 30000000\r\n\r\n{{");
    let wave = || {
        let open = |number| match number % 4 {
            0 => Some(served.client.connect(CHAT)),
            1 => Some(served.client.connect(&head)),
            kind => Some(served.client.open(CHAT, "", &stream.to_string())).filter(|_| kind == 2),
        };
        let stalled: Vec<_> = (0..200).map(open).collect();
        served.client.send(CHAT, &question("Hi", json!({"max_tokens": 2}))).ok();
        drop(stalled);
        resident_kib()
    };
    let sizes = [(); 4].map(|()| wave());
    assert!(sizes[3] < sizes[0] + (12 << 10), "{sizes:?} KiB");
}
