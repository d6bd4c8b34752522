//! Flags that change what the model computes do, and the others do not.

use std::collections::HashSet;

use super::{run, short_reply, words};
use crate::support::binary::Home;

const PROMPT: &str = "Positions matter only once there are a good many of them.";

/// Each token with its probability.
fn tokens(flags: &str) -> Vec<String> {
    let events = run(&["ask", "--json", PROMPT], &words(flags)).ok().events();
    let tokens = events.iter().filter(|event| event["event"] == "token");
    tokens.map(|token| format!("{} {}", token["id"], token["p"])).collect()
}

fn assert_all_differ(cases: impl IntoIterator<Item = String>) {
    let mut seen = HashSet::new();
    for flags in cases {
        assert!(seen.insert(tokens(&flags)), "{flags} changed nothing");
    }
}

#[test]
fn each_rope_flag_changes_the_logits() {
    let yarn = [
        "",
        "--yarn-orig-ctx 64",
        "--yarn-ext-factor 0.5",
        "--yarn-beta-fast 2",
        "--yarn-beta-slow 8",
    ];
    let yarn = yarn.map(|more| format!("--rope-scaling yarn --rope-scale 4 {more}"));
    let others = ["", "--rope-scale 4", "--rope-freq-base 500", "--yarn-attn-factor 2"];
    assert_all_differ(others.map(String::from).into_iter().chain(yarn));
    assert_eq!(tokens("--rope-scale 4"), tokens("--rope-scaling linear --rope-freq-scale 0.25"));
    assert_eq!(tokens("--rope-scale 4 --rope-scaling none"), tokens(""));
}

#[test]
fn a_snapshot_is_not_reused_under_other_rope_scaling() {
    let reused = |second: &[&str]| {
        let home = Home::new();
        let ask = |more: &[&str]| {
            let mut command = home.command(&["ask", "--json", "--session", "s", PROMPT]);
            let output = command.args(short_reply()).args(more).output().unwrap();
            let last = output.stdout.trim_ascii_end().rsplit(|&byte| byte == b'\n').next();
            serde_json::from_slice::<serde_json::Value>(last.unwrap()).unwrap()
        };
        ask(&[]);
        ask(second)["reused_tokens"].as_u64().unwrap()
    };
    assert!(reused(&[]) > 0);
    assert_eq!(reused(&["--rope-scale", "4"]), 0);
}

#[test]
fn every_cache_type_runs_for_keys_and_for_values() {
    let types = ["f16", "bf16", "q8_0", "q5_1", "q5_0", "q4_1", "q4_0", "iq4_nl"];
    for flag in ["-ctk", "-ctv"] {
        assert_all_differ(types.map(|kind| format!("{flag} {kind}")));
    }
}

#[test]
fn the_samplers_order_changes_the_text() {
    let with = |order| format!("--temp 5 --min-p 0.3 {order}");
    assert_all_differ(["", "--samplers temperature;min_p", "--samplers min_p"].map(with));
    assert_eq!(tokens(&with("--sampling-seq tm")), tokens(&with("--samplers temp;min-p")));
}

#[test]
fn where_and_how_weights_load_changes_nothing() {
    let usual = tokens("-dev none");
    for flags in ["--no-mmap", "--mlock", "-lm dio", "--mmap", "-ot ffn=CPU -cmoe -ncmoe 1"] {
        assert_eq!(tokens(&format!("-dev none {flags}")), usual, "{flags}");
    }
}

#[test]
fn ubatch_size_limits_a_batch() {
    let line = "ask --json --raw -c 64 -b 32 -ub 8 Hi";
    let events = run(&words(line), &["-n", "80"]).ok().events();
    let swap = events.iter().find(|event| event["event"] == "swap").unwrap();
    assert!((1..=8).contains(&swap["max_batch"].as_u64().unwrap()), "{swap}");
}

#[test]
#[cfg(target_os = "linux")]
fn a_low_priority_holds_for_the_process() {
    use std::io::Read;

    let home = Home::new();
    let mut command = home.command(&["-no-cnv", "-p", "Hi", "--prio", "-1"]);
    let mut child = command.args(short_reply()).args(["-n", "-1"]).spawn().unwrap();
    drop(child.stdin.take());
    child.stdout.as_mut().unwrap().read_exact(&mut [0; 8]).unwrap();
    let nice = |pid: u32| {
        let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
        stat.rsplit(") ").next().unwrap().split(' ').nth(16).unwrap().parse::<i32>().unwrap()
    };
    let (theirs, own) = (nice(child.id()), nice(std::process::id()));
    child.kill().unwrap();
    child.wait().unwrap();
    // Tests that run at a still lower priority may have no right to raise it.
    assert!(theirs == 5 || theirs == own.max(5), "{theirs}");
}
