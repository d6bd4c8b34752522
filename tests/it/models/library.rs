//! Listing and removing what is on a machine.

use std::fs;

use nkeep::models::Source;
use serde_json::json;

use super::checkpoint::Checkpoint;
use super::hub::{Fault, Hub, REPO, sha256};
use super::machine::{Machine, gguf, spec};
use crate::support::Kind;

/// A model in each place where another app, or the user, would put one.
fn furnished() -> Machine {
    let (machine, model) = (Machine::offline(), gguf(Kind::Plain));
    let manifest = json!({ "layers": [
        { "mediaType": "application/vnd.ollama.image.template", "digest": "sha256:11" },
        { "mediaType": "application/vnd.ollama.image.model", "digest": "sha256:22" },
    ]});
    for place in ["registry.ollama.ai/library/tiny/latest", "hf.co/some/one/Q8_0"] {
        machine.write(&format!(".ollama/models/manifests/{place}"), manifest.to_string());
    }
    let settings = json!({ "downloadsFolder": machine.path("elsewhere") });
    machine.write(".lmstudio/settings.json", format!("\u{feff}{settings}"));
    for place in [
        "models/Mine.Q5_K_M.GGUF",
        "models/deep/big-00001-of-00002.gguf",
        "models/deep/big-00002-of-00002.gguf",
        "models/half-00001-of-00002.gguf",
        "models/mmproj-F16.gguf",
        ".cache/huggingface/hub/models--a--b/snapshots/1/b-Q6_K.gguf",
        ".ollama/models/blobs/sha256-22",
        ".lmstudio/models/publisher/model/studio.gguf",
        "elsewhere/publisher/model/moved.gguf",
    ] {
        machine.write(place, &model);
    }
    machine.write("models/page.gguf", "<html>Not found</html>");
    std::os::unix::fs::symlink(machine.path("models"), machine.path("models/loop")).unwrap();
    machine
}

#[test]
fn models_are_found_in_every_store_and_resolve_in_place() {
    let machine = furnished();
    let listed = machine.library().list();
    let size = gguf(Kind::Plain).len() as u64;
    let rows =
        listed.iter().map(|m| (&*m.name, m.source, m.size / size, m.quant.as_deref().unwrap()));
    assert_eq!(
        Vec::from_iter(rows),
        [
            ("big", Source::Folder, 2, "F32"),
            ("Mine.Q5_K_M", Source::Folder, 1, "Q5_K_M"),
            ("a/b:Q6_K", Source::Hub, 1, "Q6_K"),
            ("ollama:hf.co/some/one:Q8_0", Source::Ollama, 1, "F32"),
            ("ollama:tiny:latest", Source::Ollama, 1, "F32"),
            ("moved", Source::LmStudio, 1, "F32"),
            ("studio", Source::LmStudio, 1, "F32"),
        ]
    );
    for model in listed {
        assert_eq!(model.context_length, Some(4096));
        let resolved = machine.resolve(&model.name);
        assert_eq!(resolved.path, model.path);
        assert_eq!(machine.resolve(&resolved.spec), resolved);
    }
}

#[test]
fn names_work_as_people_type_them() {
    let machine = furnished();
    for name in ["B", "b:q6_k"] {
        assert_eq!(machine.resolve(name).spec, "a/b:Q6_K");
    }
    assert_eq!(machine.resolve("hf.co/some/one:Q8_0").spec, "ollama:hf.co/some/one:Q8_0");
    for name in ["tiny", "TINY:latest", "ollama:tiny"] {
        assert_eq!(machine.resolve(name).spec, "ollama:tiny:latest");
    }
    for name in ["mine.q5_k_m", "Mine.Q5_K_M.GGUF", "~/models/Mine.Q5_K_M.GGUF", "~/models:q5_k_m"]
    {
        assert_eq!(machine.resolve(name).path, machine.path("models/Mine.Q5_K_M.GGUF"));
    }
    machine.refuses("studo", "did you mean \"studio\"?");
    machine.refuses("zzz", "nkeep models list");
    machine.refuses("~/.ollama", "has neither a GGUF");
}

#[test]
fn a_name_that_two_files_share_chooses_neither() {
    let machine = Machine::offline();
    let paths =
        ["models/a/m.gguf", "models/b/m.gguf"].map(|place| machine.write(place, gguf(Kind::Plain)));
    assert_eq!(machine.names(), paths.map(|path| path.display().to_string()));
    machine.refuses("m", "nkeep models list");
}

#[test]
fn what_others_put_there_is_never_removed() {
    let machine = furnished();
    let before = machine.library().list();
    for model in &before {
        for name in [&*model.name, model.path.to_str().unwrap()] {
            let error = machine.library().remove(&spec(name)).unwrap_err();
            assert!(error.to_string().contains("did not download or make"), "{error}");
        }
    }
    assert_eq!(machine.library().list(), before);
}

#[test]
fn removal_takes_one_download_and_leaves_another_tool_s_blob() {
    let (ours, theirs) = (gguf(Kind::Plain), gguf(Kind::Sliding));
    let hub = Hub::serving([("m-Q4_0.gguf", ours.clone()), ("m-Q8_0.gguf", theirs.clone())]);
    let machine = Machine::using(&hub);
    machine.write(
        &format!(".cache/huggingface/hub/models--owner--repo/blobs/{}", sha256(&theirs)),
        &theirs,
    );
    machine.resolve("owner/repo:Q8_0");
    machine.resolve("owner/repo:Q4_0");
    assert_eq!(hub.fetches(".gguf").len(), 1);

    let remove = |text| machine.library().remove(&spec(text));
    assert!(remove(REPO).unwrap_err().to_string().contains("name the one to remove"));
    assert!(remove("owner/repo:F16").unwrap_err().to_string().contains("no model"));
    assert_eq!(remove("owner/repo:q4_0").unwrap(), ours.len() as u64);
    assert!(remove(REPO).is_err());
    assert_eq!(machine.names(), ["owner/repo:Q8_0"]);
}

#[test]
fn a_download_that_another_tool_has_replaced_stays() {
    let hub = Hub::serving([("m.gguf", gguf(Kind::Plain))]);
    let machine = Machine::using(&hub);
    let path = machine.resolve(REPO).path;
    fs::File::options()
        .append(true)
        .open(&path)
        .unwrap()
        .set_modified(std::time::UNIX_EPOCH)
        .unwrap();
    assert!(machine.library().remove(&spec(REPO)).is_err());
    assert!(path.exists());
}

#[test]
fn an_unfinished_download_can_be_removed() {
    let hub = Hub::serving([("m.gguf", gguf(Kind::Plain))]);
    hub.fail("m.gguf", Fault::Cut(1000));
    hub.fail("m.gguf", Fault::Status(403, String::new()));
    let machine = Machine::using(&hub);
    machine.refuses(REPO, "refuses access");
    assert_eq!(machine.library().remove(&spec(REPO)).unwrap(), 1000);
    assert_eq!(machine.disk_use(), 0);
}

#[test]
fn safetensors_go_with_the_last_import_but_a_user_s_folder_stays() {
    let hub = Hub::serving(Checkpoint::default().files());
    let machine = Machine::using(&hub);
    machine.resolve(REPO);
    let half = machine.resolve("owner/repo:f16");
    assert_eq!(machine.names(), ["owner/repo:F16", "owner/repo:Q8_0"]);
    let size = fs::metadata(&half.path).unwrap().len();
    assert_eq!(machine.library().remove(&spec(half.path.to_str().unwrap())).unwrap(), size);
    machine.library().remove(&spec(REPO)).unwrap();
    assert_eq!(machine.disk_use(), 0);

    let folder = Checkpoint::default().save(&machine);
    let before = machine.disk_use();
    machine.resolve(&folder);
    machine.library().remove(&spec(&machine.names()[0])).unwrap();
    assert_eq!(machine.disk_use(), before);
}
