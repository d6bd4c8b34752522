//! The GGUFs of a repository or folder, grouped into models and told apart by quantisation.

use std::collections::BTreeMap;
use std::path::Path;

use super::disk;

/// With none named, the first of these that exists is taken, as in llama.cpp.
const PREFERRED: [&str; 2] = ["Q4_K_M", "Q8_0"];

/// What marks a draft head, which speeds up another model and cannot run alone.
const DRAFT_MARKS: [&str; 4] = ["mtp-", "eagle3-", "dflash-", "dspark-"];

/// One model: a single file, or every part of a split one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Variant {
    /// The path without the part number and the extension.
    pub stem: String,
    /// Never empty, and in order.
    pub parts: Vec<String>,
}

impl Variant {
    /// A file taken by itself.
    pub fn single(file: &str) -> Self {
        let stem = file.rsplit_once('.').map_or(file, |(stem, _)| stem);
        Self { stem: stem.into(), parts: vec![file.into()] }
    }

    /// The file to hand to llama.cpp, which finds the other parts beside it.
    pub fn first(&self) -> &str {
        &self.parts[0]
    }

    /// The stem without its folders.
    pub fn name(&self) -> &str {
        self.stem.rsplit('/').next().unwrap_or_default()
    }

    pub fn size_in(&self, folder: &Path) -> u64 {
        self.parts.iter().map(|part| disk::size(&folder.join(part))).sum()
    }

    /// The last word of the path that names a quantisation, in capitals.
    pub fn quant(&self) -> Option<String> {
        let stem = self.stem.to_ascii_uppercase();
        let starts = stem.match_indices(['-', '.', '_', '/', ' ']).map(|(at, _)| at + 1);
        let start = std::iter::once(0).chain(starts).rfind(|&at| {
            ["Q", "IQ", "TQ", "F", "BF", "FP", "MXFP", "NVFP"].iter().any(|prefix| {
                let rest = stem[at..].strip_prefix(prefix);
                rest.is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
            })
        })?;
        let word = stem[start..].split(['-', '.', '/', ' ']).next()?;
        // Unsloth marks its own mixes so, and may publish the plain one beside it.
        let mark = if stem[..start].ends_with("UD-") { "UD-" } else { "" };
        Some(format!("{mark}{word}"))
    }

    /// What to put after the colon to choose this one among `all`.
    pub fn selector(&self, all: &[Self]) -> String {
        let quant = self.quant().filter(|quant| choose(all, Some(quant)) == Some(self));
        quant.unwrap_or_else(|| self.first().to_owned())
    }
}

pub fn is_gguf(name: &str) -> bool {
    name.to_ascii_lowercase().ends_with(".gguf")
}

pub fn is_projector(file: &str) -> bool {
    is_gguf(file) && Variant::single(file).name().to_lowercase().contains("mmproj")
}

/// The whole models among these files. Projectors, importance matrices and draft heads are none.
pub fn variants<'a>(files: impl IntoIterator<Item = &'a String>) -> Vec<Variant> {
    let mut groups: BTreeMap<_, BTreeMap<_, _>> = BTreeMap::new();
    for file in files.into_iter().filter(|file| is_gguf(file)) {
        let stem = &file[..file.len() - ".gguf".len()];
        let (stem, part, count) = split_part(stem).unwrap_or((stem, 1, 1));
        groups.entry((stem, count)).or_default().insert(part, file.clone());
    }
    let whole =
        groups.into_iter().filter(|((_, count), parts)| parts.keys().copied().eq(1..=*count));
    whole
        .map(|((stem, _), parts)| Variant {
            stem: stem.into(),
            parts: parts.into_values().collect(),
        })
        .filter(|variant| {
            let name = variant.name().to_lowercase();
            // A model quantised with an importance matrix may say so beside its quantisation.
            let is_imatrix = name.contains("imatrix") && variant.quant().is_none();
            let is_draft = DRAFT_MARKS.iter().any(|mark| name.starts_with(mark));
            !(is_projector(variant.first()) || is_imatrix || is_draft)
        })
        .collect()
}

/// The models directly in a folder.
pub fn in_folder(folder: &Path) -> Vec<Variant> {
    let files = disk::children(folder);
    variants(&files.iter().map(|file| disk::file_name(file).to_owned()).collect::<Vec<_>>())
}

/// Reads `STEM-00002-of-00003`.
fn split_part(stem: &str) -> Option<(&str, u32, u32)> {
    let (rest, count) = stem.rsplit_once("-of-")?;
    let (stem, part) = rest.rsplit_once('-')?;
    let number = |digits: &str| digits.parse().ok().filter(|_| digits.len() == 5);
    Some((stem, number(part)?, number(count)?))
}

/// The model that a quantisation or a file name selects, or the default one.
pub fn choose<'a>(all: &'a [Variant], selector: Option<&str>) -> Option<&'a Variant> {
    // llama.cpp also passes over a small-letter mark inside a name. If every file has one, they
    // are whole models that include their draft head.
    let is_marked = |variant: &Variant| DRAFT_MARKS.iter().any(|m| variant.name().contains(m));
    let all_marked = all.iter().all(is_marked);
    let mut models = all.iter().filter(|variant| all_marked || !is_marked(variant));
    let exactly = |wanted: &str| {
        let matching = models.clone().filter(|variant| variant.quant().as_deref() == Some(wanted));
        // Longer names are offshoots of the main model.
        matching.min_by_key(|variant| variant.stem.len())
    };
    let with_quant = |quant: &str| exactly(quant).or_else(|| exactly(&format!("UD-{quant}")));
    let Some(selector) = selector else {
        let preferred = PREFERRED.into_iter().find_map(with_quant);
        return preferred.or_else(|| models.next());
    };
    let by_name = all.iter().find(|variant| variant.first().eq_ignore_ascii_case(selector));
    by_name.or_else(|| with_quant(&selector.to_ascii_uppercase()))
}

/// The selectors on offer, for an error message.
pub fn choices(all: &[Variant]) -> String {
    let label = |variant: &Variant| variant.selector(all);
    let labels: std::collections::BTreeSet<_> = all.iter().map(label).collect();
    Vec::from_iter(labels).join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(files: &[&str]) -> Vec<Variant> {
        variants(&files.iter().map(ToString::to_string).collect::<Vec<_>>())
    }

    fn chosen(files: &[&str], selector: Option<&str>) -> Option<String> {
        choose(&of(files), selector).map(|variant| variant.first().to_owned())
    }

    #[test]
    fn quantisations_are_read_from_names_as_publishers_write_them() {
        for (file, quant) in [
            ("Qwen3-4B-Q4_K_M.gguf", Some("Q4_K_M")),
            ("llama-2-7b.q8_0.GGUF", Some("Q8_0")),
            ("gemma_q4_0-it.gguf", Some("Q4_0")),
            ("m-UD-IQ2_XXS.gguf", Some("UD-IQ2_XXS")),
            ("BF16/modèle.gguf", Some("BF16")),
            ("Qwen3-final.gguf", None),
        ] {
            assert_eq!(of(&[file])[0].quant().as_deref(), quant, "{file}");
        }
    }

    #[test]
    fn the_default_is_q4_k_m_then_q8_0_then_the_first() {
        let files =
            ["imatrix.gguf", "mmproj-Q8_0.gguf", "n-F16.gguf", "n-Q8_0.gguf", "n-Q4_K_M.gguf"];
        for len in 3..=5 {
            assert_eq!(chosen(&files[..len], None).unwrap(), files[len - 1]);
        }
        assert_eq!(chosen(&files[..2], None), None);
    }

    #[test]
    fn a_draft_head_is_never_taken_for_the_model() {
        let model = "gpt-oss-20b-mxfp4.gguf";
        for head in ["eagle3-m", "mtp-m", "MTP/mtp-m", "dflash-m", "DSpark-m", "m-mtp"] {
            let files = [&format!("{head}-Q8_0.gguf"), model];
            assert_eq!(chosen(&files, None).unwrap(), model, "{head}");
            assert_eq!(chosen(&files, Some("Q8_0")), None, "{head}");
        }
        assert_eq!(of(&["eagle3-m-Q8_0.gguf"]), []);
        for whole in [["m-MTP-Q8_0.gguf", "m-F16.gguf"], ["m-mtp-q8_0.gguf", "m-mtp-f16.gguf"]] {
            assert_eq!(chosen(&whole, None).unwrap(), whole[0]);
        }
    }

    #[test]
    fn unsloths_q4_k_m_comes_after_the_plain_one_and_before_q8_0() {
        let files = ["m-Q8_0.gguf", "m-UD-Q4_K_M.gguf", "m-Q4_K_M.gguf"];
        for len in 1..=3 {
            assert_eq!(chosen(&files[..len], None).unwrap(), files[len - 1]);
        }
    }

    #[test]
    fn a_named_quantisation_matches_whole_words_only() {
        let files = ["m-BF16.gguf", "m-Q2_K_L.gguf", "m-UD-Q4_K_XL.gguf"];
        assert_eq!(chosen(&files, Some("F16")), None);
        assert_eq!(chosen(&files, Some("Q2_K")), None);
        assert_eq!(chosen(&files, Some("q4_k_xl")).unwrap(), files[2]);
    }

    #[test]
    fn a_split_model_counts_only_when_whole() {
        let files = ["m-00002-of-00002.gguf", "m-00001-of-00002.gguf"];
        assert_eq!(of(&files)[0].parts, [files[1], files[0]]);
        assert_eq!(of(&files[1..]), []);
    }

    #[test]
    fn every_model_has_a_selector_that_finds_it() {
        let all = of(&["m-Q4_0.gguf", "m-draft-Q4_0.gguf", "plain.gguf"]);
        for variant in &all {
            assert_eq!(choose(&all, Some(&variant.selector(&all))), Some(variant));
        }
    }
}
