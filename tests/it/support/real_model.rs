//! Real models, fetched from the hub and imported on first use. They are kept under the target
//! folder, away from the user's models.

use std::path::{Path, PathBuf};

use nkeep::models::{Cancel, Environment, Library, ModelSpec};

/// SmolLM2-135M-Instruct at Q8_0.
pub fn real_model() -> PathBuf {
    imported("HuggingFaceTB/SmolLM2-135M-Instruct")
}

/// Its projector lies beside it, under the same name after `mmproj-`.
pub fn vision_model() -> PathBuf {
    imported("HuggingFaceTB/SmolVLM-256M-Instruct")
}

pub fn tool_model() -> PathBuf {
    imported("ibm-granite/granite-4.0-350m")
}

fn imported(repo: &str) -> PathBuf {
    let passed_on = ["HF_ENDPOINT", "HF_HUB_OFFLINE", "HF_HUB_DOWNLOAD_TIMEOUT"];
    let environment = Environment::from_variables(|name| {
        std::env::var_os(name).filter(|_| passed_on.contains(&name))
    });
    let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("real-model");
    let spec = ModelSpec::parse(repo).expect("the spec is valid");
    let library = Library::with_environment(cache, Vec::new(), environment);
    library.resolve(&spec, &|_| {}, &Cancel::new()).expect("the test model can be fetched").path
}
