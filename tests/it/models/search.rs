//! Searching the hub, on a mock whose requests and replies follow huggingface_hub's `list_models`.

use nkeep::models::{Cancel, Offer};
use serde_json::json;

use super::hub::{Fault, Hub, REPO};
use super::machine::Machine;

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
