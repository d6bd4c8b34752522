//! Imports mean the same to llama.cpp as their sources do to transformers.

use std::cell::Cell;
use std::fs;

use llama_cpp_2::token::LlamaToken;
use nkeep::models::{Cancel, Cancelled, Progress, Stage};
use safetensors::tensor::Dtype;
use serde_json::json;

use super::checkpoint::{Checkpoint, END, START};
use super::hub::{Hub, REPO};
use super::llama;
use super::machine::{Machine, spec};

/// The root mean square difference from the reference's logits, which are themselves about 1.
fn error(checkpoint: &Checkpoint, quant: &str) -> f32 {
    let machine = Machine::offline();
    let model =
        llama::load(&machine.resolve(&format!("{}:{quant}", checkpoint.save(&machine))).path);
    let tokens: Vec<_> = (0..24).map(|n| n * 37 % 256).collect();
    let (actual, expected) =
        (llama::logits(&model, &tokens).pop().unwrap(), checkpoint.logits(&tokens));
    let squares: f32 = actual.iter().zip(&expected).map(|(a, b)| (a - b).powi(2)).sum();
    (squares / expected.len() as f32).sqrt()
}

#[test]
fn logits_match_for_each_kind_of_configuration() {
    for config in [
        json!({}),
        json!({ "tie_word_embeddings": true }),
        json!({ "attention_bias": true, "mlp_bias": true }),
        json!({ "rope_scaling": { "type": "linear", "factor": 4.0 } }),
        json!({ "rope_scaling": { "rope_type": "yarn", "factor": 8.0, "original_max_position_embeddings": 64 } }),
        json!({ "rope_parameters": {
            "rope_type": "llama3", "rope_theta": 90.0, "factor": 8.0, "low_freq_factor": 1.0,
            "high_freq_factor": 4.0, "original_max_position_embeddings": 64,
        }}),
    ] {
        let error = error(&Checkpoint::with_config(&config), "F16");
        assert!(error < 0.005, "{config} is off by {error}");
    }
}

#[test]
fn quantised_logits_stay_close() {
    for (quant, limit) in [("q8_0", 0.04), ("Q4_0", 0.4)] {
        let error = error(&Checkpoint::default(), quant);
        assert!(error < limit, "{quant} is off by {error}");
    }
}

#[test]
fn shards_and_number_types_make_no_difference() {
    for (dtype, shards) in [(Dtype::F16, 3), (Dtype::F32, 2)] {
        assert!(error(&Checkpoint { dtype, shards, ..Checkpoint::default() }, "F16") < 0.005);
    }
}

#[test]
fn special_tokens_and_advice_carry_over() {
    let mut checkpoint = Checkpoint::default();
    checkpoint.file("tokenizer.json")["post_processor"] = json!({ "type": "Sequence", "processors": [
        { "type": "ByteLevel" },
        { "type": "TemplateProcessing", "single": [{ "SpecialToken": { "id": "<s>" } }, { "Sequence": { "id": "A" } }] },
    ]});
    checkpoint.file("tokenizer_config.json")["added_tokens_decoder"] =
        json!({ "261": { "content": "<done>", "special": true } });
    *checkpoint.file("generation_config.json") = json!({ "eos_token_id": [END, 261], "top_k": 7 });
    let machine = Machine::offline();
    let model = llama::load(&machine.resolve(&checkpoint.save(&machine)).path);

    assert_eq!(llama::tokenize(&model, "ab c<think></s>"), [START, 256, 32, 99, 259, END]);
    let vocab = model.vocab();
    let control = [259, 260, 261].map(|id| vocab.is_control(LlamaToken(id)));
    let ends = [END, 260, 261].map(|id| vocab.is_eog(LlamaToken(id)));
    assert_eq!((control, ends), ([false, true, true], [true, false, true]));
    assert_eq!(model.meta_val_str("general.sampling.top_k").unwrap(), "7");
}

#[test]
fn llama_3_s_tokenizer_is_recognised() {
    let pattern = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
    let mut checkpoint = Checkpoint::default();
    let tokenizer = checkpoint.file("tokenizer.json");
    tokenizer["pre_tokenizer"] = json!({ "type": "Sequence", "pretokenizers": [
        { "type": "Split", "pattern": { "Regex": pattern }, "behavior": "Isolated", "invert": false },
        { "type": "ByteLevel", "add_prefix_space": false, "use_regex": false },
    ]});
    tokenizer["model"]["ignore_merges"] = json!(true);
    tokenizer["model"]["vocab"]["123"] = json!(262);
    let machine = Machine::offline();
    let model = llama::load(&machine.resolve(&checkpoint.save(&machine)).path);
    assert_eq!(llama::tokenize(&model, "1234"), [262, 52]);
}

#[test]
fn a_folder_is_imported_again_only_when_it_changes() {
    let machine = Machine::offline();
    let folder = Checkpoint::default().save(&machine);
    let template = || {
        llama::load(&machine.resolve(&folder).path).meta_val_str("tokenizer.chat_template").unwrap()
    };
    assert_eq!(template(), "inline");
    let first = machine.library().find_local(&spec(&folder)).unwrap();

    machine.write("tiny/chat_template.jinja", "\u{feff}own file");
    assert_eq!(machine.library().find_local(&spec(&folder)), None);
    assert_eq!(template(), "own file");

    fs::remove_dir_all(machine.path("tiny")).unwrap();
    assert_eq!(machine.names(), [&*first.spec]);
    assert_eq!(machine.resolve(&first.spec), first);
}

#[test]
fn a_sharded_repository_is_fetched_once_for_any_quantisation() {
    let hub = Hub::serving(Checkpoint { shards: 2, ..Checkpoint::default() }.files());
    let mut machine = Machine::using(&hub);
    assert_eq!(machine.resolve(REPO).spec, "owner/repo:Q8_0");
    assert_eq!(machine.resolve("owner/repo:f16").spec, "owner/repo:F16");
    assert_eq!(hub.fetches(".safetensors").len(), 2);
    machine.refuses("owner/repo:Q4_K_M", "Q8_0, F16 or Q4_0");

    hub.state().requests.clear();
    assert_eq!(machine.resolve("OWNER/repo").spec, "owner/repo:Q8_0");
    machine.environment.offline = true;
    assert_eq!(machine.resolve("owner/repo:Q4_0").spec, "owner/repo:Q4_0");
    assert!(hub.state().requests.is_empty());
}

#[test]
fn imports_at_the_same_time_convert_once() {
    let machine = Machine::offline();
    let folder = Checkpoint::default().save(&machine);
    let converts = || {
        let converted = Cell::new(false);
        let report = |progress: Progress| {
            converted.set(converted.get() || progress.stage == Stage::Importing)
        };
        llama::load(&machine.watch(&folder, &report, &Cancel::new()).unwrap().path);
        usize::from(converted.get())
    };
    std::thread::scope(|scope| {
        let threads = [(); 3].map(|()| scope.spawn(converts));
        assert_eq!(threads.map(|thread| thread.join().unwrap()).iter().sum::<usize>(), 1);
    });
}

#[test]
fn a_cancelled_import_leaves_nothing() {
    let machine = Machine::offline();
    let folder = Checkpoint::default().save(&machine);
    let (before, cancel) = (machine.disk_use(), Cancel::new());
    assert!(machine.watch(&folder, &|_| cancel.cancel(), &cancel).unwrap_err().is::<Cancelled>());
    assert_eq!(machine.disk_use(), before);
}
