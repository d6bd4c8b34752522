//! The short list of models offered on a first run.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{Capacity, Fit};

/// A model that reads at most this many bytes for each token runs at reading speed on a CPU.
const QUICK_ON_A_CPU: u64 = 2_600_000_000;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CatalogueEntry {
    pub name: String,
    pub spec: String,
    /// The rough size of the download, in bytes.
    pub size: u64,
    /// The bytes that one token reads, if it is a mixture of experts.
    pub active: Option<u64>,
    pub blurb: String,
    /// The publisher's recommended sampling, by flag name.
    pub sampling: BTreeMap<String, f64>,
}

impl CatalogueEntry {
    fn runs_well(&self, capacity: Capacity) -> bool {
        // The user has other programs open.
        let spare = Capacity { ram: capacity.ram.map(|ram| ram / 3 * 2), ..capacity };
        match spare.fit(self.size) {
            Fit::Gpu => true,
            Fit::Split | Fit::Ram => self.active.unwrap_or(self.size) <= QUICK_ON_A_CPU,
            Fit::Unknown => self.size <= QUICK_ON_A_CPU,
            Fit::TooBig => false,
        }
    }
}

/// The models on offer, and first the one to recommend: the most capable that runs well here.
pub fn catalogue_for(capacity: Capacity) -> Vec<CatalogueEntry> {
    let mut all = catalogue();
    let best = all.iter().position(|entry| entry.runs_well(capacity)).unwrap_or(all.len() - 1);
    // The lesser ones come next, since they run here too.
    all[..best].reverse();
    all.rotate_left(best);
    all
}

/// The models on offer, the most capable first.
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
    fn the_recommendation_follows_the_memory_and_the_gpu() {
        for (gpu, ram, name) in [
            (0, Some(1), "SmolLM2 360M"),
            (0, Some(4), "Qwen3.5 2B"),
            (0, Some(15), "Qwen3 4B Instruct"),
            (0, None, "Qwen3 4B Instruct"),
            (8, Some(5), "Qwen3.5 9B"),
            (7, Some(15), "gpt-oss 20B"),
            (0, Some(30), "Qwen3 30B-A3B Instruct"),
            (0, Some(23), "gpt-oss 20B"),
            (23, Some(15), "Qwen3 30B-A3B Instruct"),
        ] {
            let capacity = Capacity { gpu: gpu << 30, ram: ram.map(|n| n << 30), window: None };
            assert_eq!(catalogue_for(capacity)[0].name, name, "{capacity:?}");
        }
    }

    #[test]
    fn recommended_sampling_is_found_for_any_quantisation() {
        let entry = catalogue_entry("unsloth/qwen3-4b-instruct-2507-gguf:Q8_0").unwrap();
        assert_eq!(entry.sampling["top-k"], 20.0);
        assert_eq!(catalogue_entry("/models/own.gguf"), None);
    }
}
