//! ollama's store of models, and the layouts in it that llama.cpp cannot load.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde_json::Value as Json;

use super::disk;
use super::gguf::Metadata;

pub const PREFIX: &str = "ollama:";

/// Each model's name and its GGUF. A manifest at `HOST/NAMESPACE/MODEL/TAG` names that blob.
pub fn models(store: &Path) -> Vec<(String, PathBuf)> {
    let read = |(place, manifest): (String, Json)| {
        let (model, tag) = place.rsplit_once('/')?;
        let model = model.trim_start_matches("registry.ollama.ai/").trim_start_matches("library/");
        Some((format!("{PREFIX}{model}:{tag}"), blob(store, &manifest, "model")?))
    };
    manifests(store).filter_map(read).collect()
}

pub fn projector(store: &Path, model: &Path) -> Option<PathBuf> {
    let is_its = |manifest: &Json| blob(store, manifest, "model").as_deref() == Some(model);
    let mut own = manifests(store).map(|(_, manifest)| manifest).filter(is_its);
    own.find_map(|manifest| blob(store, &manifest, "projector"))
}

fn manifests(store: &Path) -> impl Iterator<Item = (String, Json)> {
    let folder = store.join("manifests");
    disk::files_under(&folder).into_iter().filter_map(move |place| {
        let manifest = disk::read_json(&folder.join(&place)).ok()?;
        Some((place, manifest))
    })
}

fn blob(store: &Path, manifest: &Json, kind: &str) -> Option<PathBuf> {
    let media_type = format!("application/vnd.ollama.image.{kind}");
    let mut layers = manifest["layers"].as_array()?.iter();
    let layer = layers.find(|layer| layer["mediaType"] == media_type)?;
    let blob = layer["digest"].as_str()?.replace(':', "-");
    let path = store.join("blobs").join(&blob);
    (disk::is_plain_relative(&blob) && path.is_file()).then_some(path)
}

/// Why the store's models are missing from the list, if it is there and cannot be read.
pub fn problem(store: &Path) -> Option<String> {
    let folders = ["manifests", "blobs"].map(|folder| store.join(folder).read_dir().err());
    let blobs = models(store).into_iter().map(|(_, blob)| std::fs::File::open(blob).err());
    let mut errors = folders.into_iter().chain(blobs).flatten();
    let error = errors.find(|error| error.kind() != ErrorKind::NotFound)?;
    Some(format!(
        "ollama's models in {} cannot be read ({error}); join its group with \
         `sudo usermod -aG ollama $USER` and log in again, or set OLLAMA_MODELS to another folder",
        store.display()
    ))
}

/// Whether the file has one of the layouts that ollama's `llama/compat` translates when it loads.
/// `header` must have been read to its end.
pub fn has_own_layout(header: &Metadata) -> bool {
    /// llama.cpp has other names for these, or none.
    const ARCHITECTURES: [&str; 8] = [
        "deepseekocr",
        "glm4moelite",
        "glmocr",
        "gptoss",
        "mllama",
        "nemotron_h_omni",
        "olmo3",
        "qwen25vl",
    ];
    /// Vision and audio encoders, projectors and draft heads, which llama.cpp keeps apart.
    const EMBEDDED: [&str; 4] = ["v.", "a.", "mm.", "mtp."];
    let architecture = header.architecture();
    let is_foreign = |tensor: &str| match architecture {
        _ if EMBEDDED.iter().any(|prefix| tensor.starts_with(prefix)) => true,
        "lfm2" => tensor == "output_norm.weight",
        "qwen3next" | "qwen35" | "qwen35moe" => tensor.ends_with(".ssm_dt"),
        "laguna" => tensor.ends_with(".attn_g.weight"),
        _ => false,
    };
    ARCHITECTURES.contains(&architecture) || header.tensors().any(is_foreign)
}
