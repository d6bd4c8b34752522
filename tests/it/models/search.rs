//! Searching the hub, on a mock whose requests and replies follow huggingface_hub's `list_models`.

use nkeep::models::{Cancel, Offer};
use serde_json::json;

use super::hub::{Fault, Hub, REPO};
use super::machine::{Machine, gguf};
use crate::support::binary::Home;
use crate::support::{Kind, fuzz};

pub fn searchable_hub() -> Hub {
    let hub = Hub::serving([
        ("m-Q8_0-00001-of-00002.gguf", vec![1; 500]),
        ("m-Q8_0-00002-of-00002.gguf", vec![2; 300]),
        ("m-Q4_K_M.gguf", vec![3; 400]),
        ("mmproj-F16.gguf", vec![4; 10]),
    ]);
    hub.state().search_results = vec![
        json!({ "id": "owner/embedder", "downloads": 99, "pipeline_tag": "feature-extraction" }),
        json!({ "id": "../outside", "downloads": 98 }),
        json!({ "id": REPO, "downloads": 1234, "pipeline_tag": "text-generation" }),
        json!({ "id": "owner/gone", "downloads": 7, "pipeline_tag": null }),
    ];
    hub
}

#[test]
fn each_quantisation_is_offered_with_its_whole_size() {
    let hub = searchable_hub();
    let found = Machine::using(&hub).library().search("a&b 4b", &Cancel::new()).unwrap();
    let offer = |quant: &str, size, is_default| Offer {
        spec: format!("{REPO}:{quant}"),
        size,
        sees: true,
        is_default,
    };
    assert_eq!(found[0].offers, Ok(vec![offer("Q4_K_M", 410, true), offer("Q8_0", 810, false)]));
    assert!(found.len() == 2 && found[1].offers.is_err(), "{found:?}");
    let first = hub.state().requests[0].path.clone();
    assert!(first.starts_with("/api/models?filter=gguf&search=a%26b+4b&sort=downloads"), "{first}");
    assert_eq!(hub.fetches(".gguf"), [0; 0]);
}

#[test]
fn words_are_found_on_a_hub_that_takes_them_as_one_text() {
    let hub = searchable_hub();
    hub.fail("search=REPO+owner", Fault::Body("[]".into()));
    let found = Machine::using(&hub).library().search("REPO owner", &Cancel::new()).unwrap();
    assert_eq!(Vec::from_iter(found.iter().map(|found| &found.repo)), [REPO]);
    assert!(hub.state().requests[1].path.contains("search=owner&"));
}

#[test]
fn a_search_that_cannot_be_made_says_why() {
    let hub = searchable_hub();
    hub.fail("/api/models?", Fault::Status(404, String::new()));
    for (machine, expected) in
        [(Machine::using(&hub), "a mirror may not offer"), (Machine::offline(), "HF_HUB_OFFLINE")]
    {
        let error = machine.library().search("qwen", &Cancel::new()).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn the_command_lists_sizes_and_fits() {
    let (hub, home) = (searchable_hub(), Home::new());
    let mut command = home.command(&["models", "search", "small", "model"]);
    let out = command.env("HF_ENDPOINT", &hub.url).env_remove("HF_HUB_OFFLINE").output().unwrap();
    let table = String::from_utf8(out.stdout).unwrap();
    let row: Vec<_> = table.lines().nth(2).unwrap().split_whitespace().collect();
    assert_eq!([row[0], row[1], row[4], row[5]], ["owner/repo:Q8_0", "810", "yes", "1,234"]);
}

#[test]
#[cfg(unix)]
fn the_picker_searches_only_on_request_and_downloads_what_is_chosen() {
    use crate::support::pty::{self, Pty};
    let (hub, home) = (searchable_hub(), Home::new());
    hub.state().files.insert("m-Q4_K_M.gguf".into(), gguf(Kind::Plain));
    let mut command =
        pty::command(env!("CARGO_BIN_EXE_nkeep"), home.path(), &["-t", "1", "-n", "3"]);
    command.env("HF_ENDPOINT", &hub.url);
    command.env_remove("HF_HUB_OFFLINE");
    let mut nkeep = Pty::spawn(command, 100, 30);
    nkeep.wait_for("Recommended here");
    nkeep.send("zzz");
    nkeep.wait_for("Search huggingface.co for this");
    assert!(hub.state().requests.is_empty());
    nkeep.send("\r");
    nkeep.wait_for("› Q4_K_M      owner/repo · default · images");
    nkeep.wait_for("↓ 810 B  fits");
    nkeep.send("Q4_K_M");
    nkeep.wait_for_no("Q8_0");
    nkeep.send("\r");
    nkeep.wait_for_no("On huggingface.co");
    nkeep.send("Hi\r");
    nkeep.wait_for("tok/s");
}

#[test]
fn damaged_answers_give_an_error_or_only_plain_names() {
    let (hub, mut rng) = (searchable_hub(), fuzz::rng());
    let file = |path| json!({"type": "file", "path": path, "size": 9, "lfs": {"oid": "a".repeat(64), "size": 9}});
    let paths = [
        "a/m-UD-Q4_K_M-00001-of-00002.gguf",
        "a/m-UD-Q4_K_M-00002-of-00002.gguf",
        "İ-f16.GGUF",
        "mmproj.gguf",
    ];
    let answers =
        [("search=", json!(hub.state().search_results)), ("repo/tree", json!(paths.map(file)))];
    let (machine, mut offered) = (Machine::using(&hub), 0);
    for round in fuzz::rounds(40) {
        let (request, answer) = &answers[round % 2];
        hub.fail(request, Fault::Body(fuzz::damaged_json(&mut rng, answer).to_string()));
        for found in machine.library().search("repo", &Cancel::new()).unwrap_or_default() {
            assert!(found.repo.starts_with("owner/"), "{found:?}");
            offered += found.offers.map_or(0, |offers| offers.len());
        }
    }
    assert!(offered > 0);
}
