//! ollama's stores, and the blobs that only it loads.

use serde_json::{Value, json};

use super::machine::{Machine, gguf, header};
use crate::support::Kind;
use crate::support::binary::Home;

fn pull(machine: &Machine, store: &str, name: &str, blob: &[u8]) {
    let digest = format!("sha256:{name}");
    let layer = json!({ "mediaType": "application/vnd.ollama.image.model", "digest": digest });
    let place = format!("{store}/manifests/registry.ollama.ai/library/{name}/latest");
    machine.write(&place, json!({ "layers": [layer] }).to_string());
    machine.write(&format!("{store}/blobs/sha256-{name}"), blob);
}

#[test]
fn the_services_store_is_read_after_the_users_own() {
    let mut machine = Machine::offline();
    machine.environment.ollama_stores.push(machine.path("service"));
    for (store, name) in [(".ollama/models", "both"), ("service", "both"), ("service", "one")] {
        pull(&machine, store, name, &gguf(Kind::Plain));
    }
    assert_eq!(machine.names(), ["ollama:both:latest", "ollama:one:latest"]);
    assert!(machine.resolve("both").path.starts_with(machine.path(".ollama")));
    assert!(machine.library().problems().is_empty());
}

#[test]
fn a_store_that_cannot_be_read_is_reported() {
    let home = Home::new();
    // Root reads any folder, so a file stands in for a closed one.
    home.write("closed", "");
    for args in [&["models", "list"][..], &["doctor"], &["ask", "-m", "qwen3:4b", "Hi"]] {
        let output = home.command(args).env("OLLAMA_MODELS", "closed").output().unwrap();
        let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(said.contains("models in closed cannot be read"), "{args:?}: {said}");
    }
}

#[test]
fn blobs_that_only_ollama_loads_are_marked_and_not_called_damaged() {
    let (machine, home, plain) = (Machine::offline(), Home::new(), gguf(Kind::Plain));
    pull(&machine, "store", "cut", &plain[..plain.len() / 2]);
    pull(&machine, "store", "oss", &header("gptoss", Vec::new(), &[]));
    pull(&machine, "store", "plain", &plain);
    let vision = header("gemma3", Vec::new(), &["token_embd.weight", "v.blk.0.attn_q.weight"]);
    pull(&machine, "store", "vision", &vision);
    let run = |args: &[&str]| {
        let output =
            home.command(args).env("OLLAMA_MODELS", machine.path("store")).output().unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };

    let table = run(&["models", "list"]);
    let marked = table.lines().skip(1).map(|row| row.contains("ollama only"));
    assert_eq!(Vec::from_iter(marked), [false, true, false, true], "{table}");
    let listed: Value = serde_json::from_str(&run(&["models", "list", "--json"])).unwrap();
    assert_eq!([&listed[1]["ollama_only"], &listed[2]["ollama_only"]], [true, false]);
    for name in ["oss", "vision"] {
        let error = run(&["ask", "-m", name, "Hi"]);
        assert!(error.contains("only ollama loads") && !error.contains("damaged"), "{error}");
    }
    assert!(run(&["ask", "-m", "cut", "Hi"]).contains("truncated"));
}
