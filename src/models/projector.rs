//! The projector: the second GGUF that lets a model see images.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::disk;
use super::gguf::Metadata;
use super::variant::{self, Variant};

/// Best first. The others lose detail, or are only larger.
const PREFERRED: [&str; 4] = ["F16", "BF16", "Q8_0", "F32"];
const WIDTH_KEY: &str = "clip.vision.projection_dim";

/// The projector for `model` in the nearest of so many `folders` above it.
pub(super) fn beside(model: &Path, folders: usize) -> Option<PathBuf> {
    model.ancestors().skip(1).take(folders).find_map(|folder| {
        let files = disk::children(folder);
        let names: Vec<_> = files.iter().map(|file| disk::file_name(file).to_owned()).collect();
        let candidates = candidates(disk::file_name(model), &names).into_iter();
        candidates.map(|name| folder.join(name)).find(|projector| feeds(projector, model))
    })
}

/// The files of a repository that make up `model`. The projector comes first, since a model that
/// has been downloaded whole is not asked for again.
pub(super) fn with_projector(model: &Variant, files: &[String]) -> Vec<String> {
    candidates(model.first(), files).into_iter().take(1).chain(&model.parts).cloned().collect()
}

/// The projectors among `files` that may be `model`'s, the likeliest first. One whose name is
/// closer to another model's is that model's.
fn candidates<'a>(model: &str, files: &'a [String]) -> Vec<&'a String> {
    let others: Vec<_> =
        variant::variants(files).iter().map(|other| words(other.first())).collect();
    let (own, mut found) = (words(model), Vec::new());
    for file in files.iter().filter(|file| variant::is_projector(file)) {
        let named = words(file);
        let likeness = |model: &HashSet<String>| model.intersection(&named).count();
        if others.iter().all(|other| likeness(other) <= likeness(&own)) {
            let quant = Variant::single(file).quant();
            let rank = PREFERRED.iter().position(|&known| quant.as_deref() == Some(known));
            found.push((std::cmp::Reverse(likeness(&own)), rank.unwrap_or(PREFERRED.len()), file));
        }
    }
    found.sort();
    found.into_iter().map(|(.., file)| file).collect()
}

/// The words of a file's name, without its quantisation.
fn words(file: &str) -> HashSet<String> {
    let variant = Variant::single(file);
    let name = variant.name().to_uppercase();
    let name = variant.quant().map_or(name.clone(), |quant| name.replace(&quant, ""));
    let words = name.split(|c: char| !c.is_alphanumeric());
    words.filter(|word| !["", "MMPROJ", "MODEL"].contains(word)).map(String::from).collect()
}

/// Whether the projector has a vision encoder, whose output is as wide as the model's input.
fn feeds(projector: &Path, model: &Path) -> bool {
    let Ok(projector) = Metadata::read(projector, |_| false) else { return false };
    let width = |model: &Metadata| model.shape("embedding_length");
    let model = Metadata::read(model, |read| width(read).is_some());
    // The oldest projectors give their encoder's width here instead.
    let is_llava = projector.text("clip.projector_type").is_none_or(|kind| kind == "mlp")
        && projector.text("clip.vision.projector_type").is_none();
    projector.number(WIDTH_KEY).is_some_and(|output| {
        is_llava || output == 0 || model.is_ok_and(|model| width(&model) == Some(output))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first(model: &str, files: &[&str]) -> Option<String> {
        let files: Vec<_> = files.iter().chain([&model]).map(ToString::to_string).collect();
        candidates(model, &files).first().map(ToString::to_string)
    }

    #[test]
    fn a_projector_goes_with_the_model_that_it_is_named_after() {
        let folder = ["mmproj-gemma-3-4b-it-f16.gguf", "gemma-3-4b-it-F16.gguf", "Qwen3-4B.gguf"];
        assert_eq!(first("Gemma-3-4B-it-Q4_K_M.gguf", &folder).unwrap(), folder[0]);
        assert_eq!(first("Qwen3-4B.gguf", &folder), None);
    }

    #[test]
    fn one_without_a_name_goes_with_any_and_f16_comes_first() {
        let folder = ["mmproj-BF16.gguf", "MMPROJ-F16.GGUF", "mmproj-F32.gguf", "m-F16.gguf"];
        assert_eq!(first("m-Q4_0.gguf", &folder).unwrap(), folder[1]);
    }
}
