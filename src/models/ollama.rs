//! ollama's store of models, and the layouts in it that llama.cpp cannot load.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde_json::Value as Json;

use super::disk;
use super::gguf::Metadata;

pub const PREFIX: &str = "ollama:";

/// Each model's name and its GGUF. A manifest at `HOST/NAMESPACE/MODEL/TAG` names that blob.
pub fn models(store: &Path) -> Vec<(String, PathBuf)> {
    let manifests = store.join("manifests");
    let read = |place: String| {
        let manifest: Json = disk::read_json(&manifests.join(&place)).ok()?;
        let mut layers = manifest["layers"].as_array()?.iter();
        let layer =
            layers.find(|layer| layer["mediaType"] == "application/vnd.ollama.image.model")?;
        let blob = layer["digest"].as_str()?.replace(':', "-");
        let path = Some(&blob)
            .filter(|blob| disk::is_plain_relative(blob))
            .map(|blob| store.join("blobs").join(blob));
        let (model, tag) = place.rsplit_once('/')?;
        let model = model.trim_start_matches("registry.ollama.ai/").trim_start_matches("library/");
        Some((format!("{PREFIX}{model}:{tag}"), path.filter(|path| path.is_file())?))
    };
    disk::files_under(&manifests).into_iter().filter_map(read).collect()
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
