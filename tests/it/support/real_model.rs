//! A real chat model, fetched from the hub and imported on first use.

use std::path::{Path, PathBuf};

use nkeep::models::{Cancel, Environment, Library, ModelSpec};

/// SmolLM2-135M-Instruct at Q8_0. It is kept under the target folder, away from the user's models.
pub fn real_model() -> PathBuf {
    let passed_on = ["HF_ENDPOINT", "HF_HUB_OFFLINE", "HF_HUB_DOWNLOAD_TIMEOUT"];
    let environment = Environment::from_variables(|name| {
        std::env::var_os(name).filter(|_| passed_on.contains(&name))
    });
    let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("real-model");
    let spec = ModelSpec::parse("HuggingFaceTB/SmolLM2-135M-Instruct").expect("the spec is valid");
    let library = Library::with_environment(cache, Vec::new(), environment);
    library.resolve(&spec, &|_| {}, &Cancel::new()).expect("the test model can be fetched").path
}
