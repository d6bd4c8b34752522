//! The short list of models offered on a first run.

use std::collections::BTreeMap;

use serde::Deserialize;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CatalogueEntry {
    pub name: String,
    pub spec: String,
    /// The rough size of the download, in bytes.
    pub size: u64,
    pub blurb: String,
    /// The publisher's recommended sampling, by flag name.
    pub sampling: BTreeMap<String, f64>,
}

/// The models on offer, the recommended one first.
pub fn catalogue() -> Vec<CatalogueEntry> {
    #[derive(Deserialize)]
    struct File {
        model: Vec<CatalogueEntry>,
    }
    let file = toml::from_str::<File>(include_str!("../../assets/catalogue.toml"));
    file.expect("a test parses the built-in catalogue").model
}

/// The entry for a remembered spec. Its sampling holds for every quantisation.
pub fn catalogue_entry(spec: &str) -> Option<CatalogueEntry> {
    let repo = |spec: &str| spec.split(':').next().map(str::to_lowercase);
    catalogue().into_iter().find(|entry| repo(&entry.spec) == repo(spec))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn recommended_sampling_is_found_for_any_quantisation() {
        let entry = catalogue_entry("unsloth/qwen3-4b-instruct-2507-gguf:Q8_0").unwrap();
        assert_eq!(entry.sampling["top-k"], 20.0);
        assert_eq!(catalogue_entry("/models/own.gguf"), None);
    }
}
