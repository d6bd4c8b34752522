//! What cannot be imported faithfully is refused, by name.

use serde_json::json;

use super::checkpoint::Checkpoint;
use super::hub::{Hub, REPO};
use super::machine::Machine;

#[track_caller]
fn refused(checkpoint: &Checkpoint, expected: &str) {
    let machine = Machine::offline();
    let folder = checkpoint.save(&machine);
    let before = machine.disk_use();
    machine.refuses(&folder, expected);
    assert_eq!(machine.disk_use(), before);
}

#[test]
fn configurations_beyond_plain_llama() {
    for (config, expected) in [
        (json!({ "architectures": ["Qwen3ForCausalLM"] }), "is Qwen3ForCausalLM"),
        (json!({ "quantization_config": { "bits": 4 } }), "already quantised; use a GGUF build"),
        (json!({ "hidden_act": "gelu" }), "gelu"),
        (json!({ "partial_rotary_factor": 0.5 }), "part of each head"),
        (json!({ "rope_scaling": { "type": "dynamic", "factor": 2.0 } }), "dynamic"),
        (json!({ "rope_scaling": { "type": "yarn", "factor": 2.0, "mscale": 0.7 } }), "mscale"),
        (json!({ "num_attention_heads": 0 }), "do not describe a model"),
        (json!({ "vocab_size": 4_000_000_000_u32 }), "do not describe a model"),
        (json!({ "hidden_size": "wide" }), "config.json is not valid"),
        (json!({ "vocab_size": 258 }), "beyond the vocab_size"),
        (json!({ "intermediate_size": 96 }), "config.json implies [96, 64]"),
        (json!({ "num_hidden_layers": 3 }), "model.layers.2.input_layernorm.weight is missing"),
        (json!({ "num_hidden_layers": 1 }), "is no part of its architecture"),
        (json!({ "architectures": ["GraniteMoeHybridForCausalLM"] }), "experts or Mamba layers"),
    ] {
        refused(&Checkpoint::with_config(&config), expected);
    }
}

#[test]
fn tokenizers_that_llama_cpp_would_read_differently() {
    for (pointer, value, expected) in [
        ("/model/type", json!("Unigram"), "not byte-level BPE"),
        ("/pre_tokenizer/type", json!("Metaspace"), "unknown way"),
        ("/pre_tokenizer/add_prefix_space", json!(true), "unknown way"),
        (
            "/added_tokens/2",
            json!({ "id": 259, "content": "<x>", "rstrip": true }),
            "spaces around it",
        ),
        ("/added_tokens/2/content", json!("ab"), "two ids"),
        ("/model/merges", json!([3]), "no valid merges"),
    ] {
        let mut checkpoint = Checkpoint::default();
        *checkpoint.file("tokenizer.json").pointer_mut(pointer).unwrap() = value;
        refused(&checkpoint, expected);
    }
}

#[test]
fn damaged_weights() {
    let mut checkpoint = Checkpoint::default();
    checkpoint.tensors.get_mut("lm_head.weight").unwrap().1[5] = f32::NAN;
    refused(&checkpoint, "not finite");

    let machine = Machine::offline();
    let folder = Checkpoint::default().save(&machine);
    let whole = &Checkpoint::default().files()["model.safetensors"];
    for damaged in [&whole[..whole.len() - 1], &whole[..20], b"version https://git-lfs", b""] {
        machine.write("tiny/model.safetensors", damaged);
        machine.refuses(&folder, "cut short or is not safetensors");
    }
}

#[test]
fn a_shard_outside_the_folder() {
    let machine = Machine::offline();
    let folder = Checkpoint { shards: 2, ..Checkpoint::default() }.save(&machine);
    let index = json!({ "weight_map": { "lm_head.weight": "../other.safetensors" } });
    machine.write("tiny/model.safetensors.index.json", index.to_string());
    machine.refuses(&folder, "outside the model's folder");
}

#[test]
fn a_repository_is_refused_before_its_weights_are_fetched() {
    let hub =
        Hub::serving(Checkpoint::with_config(&json!({ "architectures": ["BertModel"] })).files());
    Machine::using(&hub).refuses(REPO, "cannot import owner/repo: its architecture is BertModel");
    assert_eq!(hub.fetches(".safetensors"), [0; 0]);
}
