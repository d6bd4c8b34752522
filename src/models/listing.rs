//! The models that are already on this machine, whichever app put them there.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use serde_json::Value as Json;

use super::gguf::Metadata;
use super::variant::{self, Variant};
use super::{KvCacheSize, Library, ModelSpec, Resolved, disk, ollama};

/// Where a listed model lives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    /// Opened by its path.
    #[default]
    File,
    Folder,
    Hub,
    Imported,
    Ollama,
    LmStudio,
}

impl Source {
    pub fn label(self) -> &'static str {
        match self {
            Self::File => "file",
            Self::Folder => "folder",
            Self::Hub => "hub cache",
            Self::Imported => "imported",
            Self::Ollama => "ollama",
            Self::LmStudio => "LM Studio",
        }
    }
}

/// A model found on this machine.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Listed {
    /// A valid spec. It comes from disk, so it may hold control characters.
    pub name: String,
    pub path: PathBuf,
    pub source: Source,
    /// Bytes, over all parts of a split model.
    pub size: u64,
    pub quant: Option<String>,
    pub context_length: Option<u64>,
    pub layers: u32,
    pub kv_cache: KvCacheSize,
    /// Its layout is ollama's own, which llama.cpp cannot load.
    pub ollama_only: bool,
}

impl Listed {
    fn file(name: String, path: PathBuf, source: Source) -> Self {
        Self { name, size: disk::size(&path), path, source, ..Self::default() }
    }

    /// The model that starts with this file. `None` if it is not one.
    pub(super) fn at(path: &Path) -> Option<Self> {
        let (folder, name) = (path.parent()?, path.display().to_string());
        let siblings = variant::in_folder(folder);
        match siblings.iter().find(|variant| variant.first() == disk::file_name(path)) {
            Some(variant) => Self::variant(name, folder, variant, Source::File),
            None => Self::file(name, path.into(), Source::File),
        }
        .inspect()
    }

    fn variant(name: String, folder: &Path, variant: &Variant, source: Source) -> Self {
        let file = Self::file(name, folder.join(variant.first()), source);
        Self { size: variant.size_in(folder), quant: variant.quant(), ..file }
    }

    /// Adds what only the file's header says. `None` if it is not a model.
    fn inspect(mut self) -> Option<Self> {
        let is_ollamas = self.source == Source::Ollama;
        // The model's shape comes before its tokenizer. ollama's layouts show only in the tensors.
        let enough = |read: &Metadata| {
            !is_ollamas
                && read.context_length().is_some()
                && read.text("tokenizer.ggml.model").is_some()
                && (self.quant.is_some() || read.quant().is_some())
        };
        let metadata = Metadata::read(&self.path, enough).ok()?;
        self.context_length = Some(metadata.context_length()?);
        self.quant = self.quant.or(metadata.quant().map(String::from));
        self.layers = metadata.shape("block_count").unwrap_or(0) as u32;
        self.kv_cache = KvCacheSize::of(&metadata);
        self.ollama_only = is_ollamas && ollama::has_own_layout(&metadata);
        Some(self)
    }

    fn answers_to(&self, name: &str) -> bool {
        let short = self.name.strip_prefix(ollama::PREFIX).unwrap_or(&self.name);
        let stem = name.rsplit_once('.').filter(|_| variant::is_gguf(name)).map(|(stem, _)| stem);
        let name = stem.unwrap_or(name).to_lowercase();
        let same = |own: &str| own.to_lowercase() == name;
        [&self.name, short]
            .into_iter()
            .any(|own| same(own) || same(own.trim_end_matches(":latest")))
    }
}

impl Library {
    /// Every model on this machine. Files that are not models, or not whole, are left out.
    pub fn list(&self) -> Vec<Listed> {
        let all = self.named().into_iter().chain(self.fetched());
        let mut all: Vec<_> = all.filter_map(Listed::inspect).collect();
        all.sort_by_cached_key(|model| (model.source, model.name.to_lowercase()));
        all
    }

    /// What keeps models out of the list, each with the next step.
    pub fn problems(&self) -> Vec<String> {
        self.environment.ollama_stores.iter().filter_map(|store| ollama::problem(store)).collect()
    }

    /// The list, after those of `used` that are files in no place that is searched.
    pub fn list_with(&self, used: impl IntoIterator<Item = String>) -> Vec<Listed> {
        let known = self.list();
        let mut seen: HashSet<_> = known.iter().map(|model| model.path.clone()).collect();
        let files = used.into_iter().filter_map(|spec| {
            let path = PathBuf::from(&spec);
            let is_new = path.is_absolute() && seen.insert(path.clone()) && path.is_file();
            is_new.then(|| Listed::at(&path))?
        });
        files.chain(known).collect()
    }

    pub(super) fn find_named(&self, name: &str) -> Option<Resolved> {
        let model = self.named().into_iter().find(|model| model.answers_to(name))?;
        // ollama's file changes with each update; a stem may later be taken by another file.
        let spec = match model.source {
            Source::Ollama => model.name,
            _ => model.path.display().to_string(),
        };
        Some(Resolved { path: model.path, spec })
    }

    /// The one cached repository that has this name, whoever its owner is.
    pub(super) fn find_without_owner(&self, name: &str) -> Option<Resolved> {
        let (wanted, quant) = name.split_at(name.find(':').unwrap_or(name.len()));
        let repos = self.fetched().into_iter().filter_map(|model| {
            let repo = model.name.split(':').next()?;
            repo.split_once('/')?.1.eq_ignore_ascii_case(wanted).then(|| repo.to_owned())
        });
        let [full]: [String; 1] = Vec::from_iter(HashSet::<_>::from_iter(repos)).try_into().ok()?;
        self.find_local(&ModelSpec::parse(&format!("{full}{quant}")).ok()?)
    }

    /// The models that go by where they came from.
    fn fetched(&self) -> Vec<Listed> {
        let cached = self.hub.repos().flat_map(|repo| repo.models());
        let cached = cached.map(|m| Listed::variant(m.spec, &m.snapshot, &m.variant, Source::Hub));
        let imports = self.imports.list().into_iter();
        cached.chain(imports.map(|m| Listed::file(m.spec, m.path, Source::Imported))).collect()
    }

    /// The models that go by a name of their own rather than a repository's.
    fn named(&self) -> Vec<Listed> {
        let home = self.environment.home.as_deref();
        let configured = self.folders.iter().map(|folder| (folder.clone(), Source::Folder));
        let lm_studio =
            home.into_iter().flat_map(lm_studio_folders).map(|folder| (folder, Source::LmStudio));
        let mut all = Vec::new();
        for (folder, source) in configured.chain(lm_studio) {
            let Ok(folder) = std::path::absolute(folder) else { continue };
            for variant in variant::variants(&disk::files_under(&folder)) {
                all.push(Listed::variant(variant.name().into(), &folder, &variant, source));
            }
        }
        let mut seen = HashSet::new();
        all.retain(|model| seen.insert(model.path.canonicalize().ok()));

        let mut uses = HashMap::<_, usize>::new();
        all.iter().for_each(|model| *uses.entry(model.name.to_lowercase()).or_default() += 1);
        for model in &mut all {
            let is_spec =
                ModelSpec::parse(&model.name).is_ok_and(|spec| spec.as_str() == model.name);
            if uses[&model.name.to_lowercase()] > 1 || !is_spec {
                model.name = model.path.display().to_string();
            }
        }
        let mut names = HashSet::new();
        let pulled = self.environment.ollama_stores.iter().flat_map(|store| ollama::models(store));
        let pulled = pulled.filter(|(name, _)| names.insert(name.clone()));
        all.extend(pulled.map(|(name, path)| Listed::file(name, path, Source::Ollama)));
        all
    }
}

fn lm_studio_folders(home: &Path) -> Vec<PathBuf> {
    let settings: Json = disk::read_json(&home.join(".lmstudio/settings.json")).unwrap_or_default();
    let chosen = settings["downloadsFolder"].as_str().map(PathBuf::from);
    chosen.into_iter().chain([home.join(".lmstudio/models")]).collect()
}
