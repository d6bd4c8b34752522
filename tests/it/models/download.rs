//! Downloads from a hub that misbehaves.

use std::cell::RefCell;
use std::fs;
use std::time::Duration;

use nkeep::models::{Cancel, Cancelled, Progress, Stage};
use serde_json::json;

use super::hub::{Fault, Hub, REPO, sha256};
use super::machine::{Machine, gguf, spec};
use crate::support::Kind;

const FILE: &str = "m-Q4_K_M.gguf";
const CACHE: &str = ".cache/huggingface/hub/models--owner--repo";

fn model() -> Vec<u8> {
    gguf(Kind::Plain)
}

fn hub_and_machine() -> (Hub, Machine) {
    let hub = Hub::serving([(FILE, model())]);
    let machine = Machine::using(&hub);
    (hub, machine)
}

fn partial() -> String {
    format!("{CACHE}/blobs/{}.incomplete", sha256(&model()))
}

fn listing(oid: &str, size: u64) -> Fault {
    Fault::Body(
        json!([{ "type": "file", "path": FILE, "lfs": { "oid": oid, "size": size } }]).to_string(),
    )
}

#[test]
fn a_download_lands_in_the_standard_cache_and_reports_to_its_end() {
    let (_hub, machine) = hub_and_machine();
    let last = RefCell::new(None);
    let resolved = machine
        .watch(REPO, &|progress| drop(last.replace(Some(progress))), &Cancel::new())
        .unwrap();

    let commit = fs::read_to_string(machine.path(&format!("{CACHE}/refs/main"))).unwrap();
    assert_eq!(resolved.spec, "owner/repo:Q4_K_M");
    assert_eq!(resolved.path, machine.path(&format!("{CACHE}/snapshots/{commit}/{FILE}")));
    let blob = format!("../../blobs/{}", sha256(&model()));
    assert_eq!(fs::read_link(&resolved.path).unwrap().to_str(), Some(&*blob));
    let Progress { stage, done, total, .. } = last.take().unwrap();
    assert_eq!((stage, done, total), (Stage::Downloading, model().len() as u64, done));
}

#[test]
fn a_cached_model_needs_no_request_under_any_spelling() {
    let (hub, machine) = hub_and_machine();
    let first = machine.resolve(REPO);
    hub.state().requests.clear();
    for text in [REPO, &first.spec, "Owner/REPO:q4_k_m", "hf.co/owner/repo"] {
        assert_eq!(
            machine.resolve(text).path.canonicalize().unwrap(),
            first.path.canonicalize().unwrap()
        );
    }
    assert!(hub.state().requests.is_empty());
}

#[test]
fn offline_or_with_a_mistyped_path_nothing_is_sent() {
    let (hub, mut machine) = hub_and_machine();
    machine.refuses("models/typo.gguf", "no model at models/typo.gguf");
    assert_eq!(machine.library().find_local(&spec(REPO)), None);
    machine.environment.offline = true;
    machine.refuses(REPO, "HF_HUB_OFFLINE");
    assert!(hub.state().requests.is_empty());
}

#[test]
fn every_part_of_a_split_model_is_fetched_across_pages() {
    let part = |n: u8| (format!("z big/m-Q8_0-0000{n}-of-00003.gguf"), vec![n; 100]);
    let others = ["a-F16.gguf", "mmproj-Q8_0.gguf"].map(|name| (name.to_owned(), model()));
    let hub = Hub::serving([part(1), part(2), part(3)].into_iter().chain(others));
    let machine = Machine::using(&hub);
    let first = machine.resolve(REPO).path;
    let last = first.with_file_name("m-Q8_0-00003-of-00003.gguf");
    assert_eq!((fs::read(first).unwrap(), fs::read(&last).unwrap()), (vec![1; 100], vec![3; 100]));
    assert_eq!((hub.fetches("-00003.gguf").len(), hub.fetches("a-F16.gguf").len()), (3, 0));

    fs::remove_file(last).unwrap();
    assert_eq!(machine.library().find_local(&spec(REPO)), None);
    machine.refuses("owner/repo:Q2_K", "has no Q2_K; choose one of F16, Q8_0");
}

#[test]
fn cuts_resume_for_as_long_as_they_gain_ground() {
    let (hub, machine) = hub_and_machine();
    (0..8).for_each(|_| hub.fail(FILE, Fault::Cut(1000)));
    assert!(machine.bytes(REPO) == model());
    assert_eq!(hub.fetches(FILE), Vec::from_iter((0..=8000).step_by(1000)));
}

#[test]
fn a_stall_is_retried() {
    let (hub, mut machine) = hub_and_machine();
    machine.environment.stall_timeout = Duration::from_millis(500);
    hub.fail(FILE, Fault::Stall(1000));
    assert!(machine.bytes(REPO) == model());
    assert_eq!(hub.fetches(FILE).last(), Some(&1000));
}

#[test]
fn a_server_that_ignores_or_mistakes_the_range_starts_the_file_over() {
    let wrong_part = Fault::Status(206, "content-range: bytes 5-9/10".into());
    for fault in [Fault::IgnoreRange, wrong_part] {
        let (hub, machine) = hub_and_machine();
        hub.fail(FILE, Fault::Cut(1000));
        hub.fail(FILE, fault);
        assert!(machine.bytes(REPO) == model());
    }
}

#[test]
fn cancelling_a_stalled_download_keeps_what_arrived() {
    let (hub, machine) = hub_and_machine();
    hub.fail(FILE, Fault::Stall(1000));
    let (cancel, partial) = (Cancel::new(), machine.path(&partial()));
    std::thread::scope(|scope| {
        let download = scope.spawn(|| machine.watch(REPO, &|_| {}, &cancel));
        while !download.is_finished() && fs::metadata(&partial).map_or(0, |file| file.len()) < 1000
        {
            std::thread::sleep(Duration::from_millis(5));
        }
        cancel.cancel();
        assert!(download.join().unwrap().unwrap_err().is::<Cancelled>());
    });
    assert_eq!(machine.names(), [""; 0]);
    assert!(machine.bytes(REPO) == model());
    assert_eq!(hub.fetches(FILE), [0, 1000]);
}

#[test]
fn a_wrong_checksum_leaves_nothing_to_load() {
    let (hub, machine) = hub_and_machine();
    hub.fail(FILE, Fault::Corrupt);
    machine.refuses(REPO, "wrong checksum");
    assert!(machine.disk_use() < 1000);
    assert!(machine.bytes(REPO) == model());
}

#[test]
fn a_damaged_leftover_is_fetched_again() {
    for len in [1000, model().len(), model().len() + 1] {
        let (_hub, machine) = hub_and_machine();
        machine.write(&partial(), vec![7; len]);
        assert!(machine.bytes(REPO) == model());
    }
}

#[test]
fn sizes_are_checked_before_and_during_a_download() {
    let (hub, machine) = hub_and_machine();
    hub.fail("/tree/", listing(&sha256(&model()), 1 << 60));
    machine.refuses(REPO, "free; make room");
    assert_eq!(hub.fetches(FILE), [0; 0]);
    hub.fail("/tree/", listing(&sha256(&model()), 10));
    machine.refuses(REPO, "than the hub lists");
}

#[test]
fn refusals_name_the_next_step_and_are_not_retried() {
    let status = |status, header: &str| Fault::Status(status, header.into());
    for (part, fault, expected) in [
        (FILE, status(401, "x-error-code: GatedRepo"), "is gated; accept its terms"),
        ("/tree/", listing(&"*".repeat(64), 10), "is gated; accept its terms"),
        ("/revision/", status(401, ""), "check the name"),
        ("/revision/", status(404, ""), "check the name"),
        ("/revision/", status(429, "ratelimit: \"api\";r=0;t=240"), "try again in 4 minutes"),
        ("/revision/", Fault::Body("<html>Sign in</html>".into()), "check HF_ENDPOINT"),
    ] {
        let (hub, machine) = hub_and_machine();
        hub.fail(part, fault);
        machine.refuses(REPO, expected);
    }
}

#[test]
fn short_rate_limits_and_server_errors_are_sat_out_but_not_for_ever() {
    let (hub, machine) = hub_and_machine();
    (0..5).for_each(|_| hub.fail(FILE, Fault::Status(503, String::new())));
    machine.refuses(REPO, "503");
    hub.fail("/tree/", Fault::Status(429, "retry-after: 0".into()));
    hub.fail("/revision/", Fault::Cut(5));
    assert!(machine.bytes(REPO) == model());
}

#[test]
fn the_token_goes_to_the_hub_and_nowhere_else() {
    let (hub, storage) = (Hub::serving([(FILE, model())]), Hub::serving([(FILE, model())]));
    let machine = Machine::with(&[("HF_ENDPOINT", &hub.url), ("HF_TOKEN", "secret")]);
    let redirect = |to: String| Fault::Status(302, format!("location: {to}"));
    hub.fail(FILE, redirect("/moved".into()));
    hub.fail("/moved", redirect(format!("{}/first-hop", storage.url)));
    storage.fail("/first-hop", redirect(format!("/{REPO}/resolve/{}/{FILE}", "a".repeat(40))));
    assert!(machine.bytes(REPO) == model());

    let tokens = |hub: &Hub| {
        Vec::from_iter(hub.state().requests.iter().map(|sent| sent.authorization.clone()))
    };
    assert_eq!(tokens(&hub), vec![Some("Bearer secret".into()); 4]);
    assert_eq!(tokens(&storage), [None, None]);
}

#[test]
fn an_expired_saved_login_blocks_only_what_is_not_public() {
    let (hub, machine) = hub_and_machine();
    machine.write(".cache/huggingface/token", "expired");
    hub.fail("/revision/", Fault::Status(401, String::new()));
    assert!(machine.bytes(REPO) == model());
    let sent = Vec::from_iter(hub.state().requests.iter().map(|sent| sent.authorization.is_some()));
    assert_eq!(sent, [true, false, false, false]);
    machine.refuses("owner/private", "hf auth login");
}

#[test]
fn names_from_the_server_stay_inside_the_cache() {
    let hub = Hub::serving([("../../m.gguf", model()), ("a/../../m.gguf", model())]);
    let machine = Machine::using(&hub);
    machine.refuses(REPO, "has neither a GGUF");
    hub.fail("/tree/", listing("../../blob", 10));
    machine.refuses(REPO, "no valid checksum");
    hub.state().commit = "../../commit".into();
    machine.refuses(REPO, "no valid commit");
    assert_eq!(machine.disk_use(), 0);
}

#[test]
fn downloads_at_the_same_time_fetch_once() {
    let (hub, machine) = hub_and_machine();
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| assert!(machine.bytes(REPO) == model()));
        }
    });
    assert_eq!(hub.fetches(FILE), [0]);
}

#[test]
fn only_an_update_looks_for_a_newer_version() {
    let hub = Hub::serving([(FILE, model()), ("m-Q8_0.gguf", gguf(Kind::Sliding))]);
    let machine = Machine::using(&hub);
    let other = machine.resolve("owner/repo:Q8_0");
    machine.resolve("owner/repo:Q4_K_M");
    hub.state().commit = "b".repeat(40);
    hub.state().files.insert(FILE.into(), gguf(Kind::Hybrid));
    assert!(machine.bytes(REPO) == model());

    machine.library().update(&spec(REPO), &|_| {}, &Cancel::new()).unwrap();
    assert!(machine.bytes(REPO) == gguf(Kind::Hybrid));
    assert_eq!(machine.resolve(&other.spec), other);
}
