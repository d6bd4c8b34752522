//! Turns a spec into a GGUF on disk.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::hub::{self, Client, HubCache, HubSpec, RepoCache, Revision, Subject};
use super::import::{self, Description, ImportCache, Origin, Quant};
use super::progress::Watch;
use super::{Cancel, Environment, ModelSpec, Progress, Resolved, ollama, projector, variant};
use crate::names::nearest_above;

/// The models on this machine, and the way to more.
#[derive(Clone, Debug)]
pub struct Library {
    pub(super) environment: Environment,
    pub(super) folders: Vec<PathBuf>,
    pub(super) hub: HubCache,
    pub(super) imports: ImportCache,
}

/// What a spec turns out to name. What is on disk comes before the hub.
pub(super) enum Target {
    File(PathBuf),
    /// The folder may be gone while its import remains.
    Folder(PathBuf, Option<String>),
    Hub(HubSpec),
    Name,
}

impl Library {
    /// `cache_dir` is nkeep's own cache; `folders` are searched for GGUFs.
    pub fn new(cache_dir: impl Into<PathBuf>, folders: Vec<PathBuf>) -> Self {
        Self::with_environment(cache_dir, folders, Environment::from_process())
    }

    pub fn with_environment(
        cache_dir: impl Into<PathBuf>,
        folders: Vec<PathBuf>,
        environment: Environment,
    ) -> Self {
        let own = absolute(cache_dir.into()).join("models");
        let root = environment.hub_cache.clone().map_or_else(|| own.join("hub"), absolute);
        let hub = HubCache { root, receipts: own.join("fetched") };
        Self { environment, folders, hub, imports: ImportCache { root: own.join("imported") } }
    }

    /// The model, if it is ready. This never uses the network, and never imports.
    pub fn find_local(&self, spec: &ModelSpec) -> Option<Resolved> {
        match self.target(spec) {
            Target::File(path) => Some(Resolved::file(path)),
            Target::Folder(folder, selector) => {
                let gguf = || {
                    let all = variant::in_folder(&folder);
                    Some(Resolved::file(
                        folder.join(variant::choose(&all, selector.as_deref())?.first()),
                    ))
                };
                let imported = || {
                    let origin = Origin::folder(&folder, Quant::named(selector.as_deref()).ok()?);
                    self.imports.find(&origin, has_weights(&folder).then_some(&folder))
                };
                imported().or_else(gguf)
            }
            Target::Hub(HubSpec { repo, selector }) => {
                let cached = self.hub.repo(&repo).find(selector.as_deref());
                let cached = cached.map(|model| Resolved { path: model.path(), spec: model.spec });
                let imported = || {
                    let origin = Origin::repo(&repo, Quant::named(selector.as_deref()).ok()?);
                    self.imports.find(&origin, None)
                };
                // ollama names what it pulled from the hub by its repository.
                cached.or_else(imported).or_else(|| self.find_named(spec.as_str()))
            }
            Target::Name => {
                self.find_named(spec.as_str()).or_else(|| self.find_without_owner(spec.as_str()))
            }
        }
    }

    /// The projector that lies beside `model`, or that ollama pulled with it.
    pub fn projector(&self, model: &Path) -> Option<PathBuf> {
        let store = self.environment.ollama_stores.iter().find(|store| model.starts_with(store));
        match store {
            Some(store) => ollama::projector(store, model),
            // A repository may keep each quantisation in a folder of its own.
            None if model.starts_with(&self.hub.root) => projector::beside(model, 2),
            None => projector::beside(model, 1),
        }
    }

    /// The model, downloaded and imported as needed. This blocks: call it on a plain thread.
    pub fn resolve(
        &self,
        spec: &ModelSpec,
        progress: &dyn Fn(Progress),
        cancel: &Cancel,
    ) -> Result<Resolved> {
        self.find_local(spec).map_or_else(|| self.update(spec, progress, cancel), Ok)
    }

    /// Like [`Self::resolve`], but asks the hub for the latest version of a cached model.
    pub fn update(
        &self,
        spec: &ModelSpec,
        progress: &dyn Fn(Progress),
        cancel: &Cancel,
    ) -> Result<Resolved> {
        let watch = Watch { report: progress, cancel };
        match (self.target(spec), self.find_local(spec)) {
            (Target::Hub(spec), _) if !self.environment.offline => self.download(&spec, watch),
            (_, Some(ready)) => Ok(ready),
            (Target::Hub(spec), _) => self.import_offline(&spec, watch),
            (Target::Folder(folder, selector), _) if folder.is_dir() => {
                self.import_folder(&folder, selector.as_deref(), watch)
            }
            _ => Err(self.not_found(spec)),
        }
    }

    pub(super) fn target(&self, spec: &ModelSpec) -> Target {
        let home = self.environment.home.as_deref();
        let folder =
            |path: PathBuf, selector| Target::Folder(path.canonicalize().unwrap_or(path), selector);
        let path = spec.path(home);
        if path.is_dir() {
            return folder(path, None);
        }
        if path.exists() {
            // Links stay as they are: llama.cpp finds a split model's other parts by name.
            return Target::File(absolute(path));
        }
        let with_quant =
            spec.split_quant().map(|(name, quant)| (name.path(home), quant.to_owned()));
        match with_quant {
            Some((path, quant)) if path.is_absolute() || holds_models(&path) => {
                folder(path, Some(quant))
            }
            _ => HubSpec::parse(spec.as_str()).map_or(Target::Name, Target::Hub),
        }
    }

    pub(super) fn not_found(&self, spec: &ModelSpec) -> anyhow::Error {
        let typed = spec.as_str().to_lowercase();
        if typed.contains(std::path::is_separator) && HubSpec::parse(&typed).is_none() {
            return anyhow!(
                "there is no model at {spec}; check the path, or see `nkeep models list`"
            );
        }
        let spelling = |name: &str| {
            let name = name.trim_start_matches(ollama::PREFIX);
            name.rsplit_once('/')
                .filter(|_| !typed.contains('/'))
                .map_or(name, |(_, own)| own)
                .to_lowercase()
        };
        let names = self.list().into_iter().map(|model| (spelling(&model.name), model.name));
        if let Some(problem) = self.problems().first() {
            return anyhow!("no model named {spec} was found, but {problem}");
        }
        match nearest_above(0.8, &typed, names) {
            Some(near) => anyhow!("there is no model named {spec}; did you mean {near:?}?"),
            None => anyhow!(
                "there is no model named {spec}; give a GGUF file, owner/repo[:quant] or a name from `nkeep models list`"
            ),
        }
    }

    fn download(&self, spec: &HubSpec, watch: Watch) -> Result<Resolved> {
        let (cache, selector) = (self.hub.repo(&spec.repo), spec.selector.as_deref());
        let repo = &cache.repo;
        let client = Client::new(&self.environment, Subject::Repo(repo), watch)?;
        let revision = Revision::latest(&client)?;
        let all = variant::variants(revision.files.keys());
        if let Some(chosen) = variant::choose(&all, selector) {
            let files: Vec<_> = revision.files.keys().cloned().collect();
            let wanted = projector::with_projector(chosen, &files);
            hub::download(&client, &cache, &revision, &wanted)?;
            cache.set_main(&revision.commit)?;
            let path = cache.snapshot(&revision.commit).join(chosen.first());
            return Ok(Resolved { path, spec: format!("{repo}:{}", chosen.selector(&all)) });
        }
        let has_weights = import::holds_weights(|name| revision.files.contains_key(name));
        let quant = quant_to_import(&repo.to_string(), &all, has_weights, selector)?;
        self.download_and_import(&client, &cache, &revision, quant)
    }

    fn download_and_import(
        &self,
        client: &Client,
        cache: &RepoCache,
        revision: &Revision,
        quant: Quant,
    ) -> Result<Resolved> {
        let has = |name: &str| revision.files.contains_key(name);
        let (origin, snapshot) =
            (Origin::repo(&cache.repo, quant), cache.snapshot(&revision.commit));
        let small = import::DESCRIPTION_FILES.into_iter().filter(|name| has(name));
        hub::download(client, cache, revision, &small.map(String::from).collect::<Vec<_>>())?;
        let description = Description::read(&snapshot, &origin)?;
        hub::download(client, cache, revision, &import::weight_files(&snapshot, has)?)?;
        cache.set_main(&revision.commit)?;
        self.imports.import(&origin, description, &snapshot, client.watch)
    }

    fn import_offline(&self, spec: &HubSpec, watch: Watch) -> Result<Resolved> {
        let cache = self.hub.repo(&spec.repo);
        let snapshot = cache.snapshots().into_iter().find(|snapshot| has_weights(snapshot));
        let (snapshot, quant) = snapshot.zip(Quant::named(spec.selector.as_deref()).ok()).with_context(|| {
            let selector = spec.selector.as_ref().map(|selector| format!(":{selector}")).unwrap_or_default();
            format!("{}{selector} is not in the cache and HF_HUB_OFFLINE is set; unset it to download", spec.repo)
        })?;
        self.import(&Origin::repo(&cache.repo, quant), &snapshot, watch)
    }

    fn import_folder(
        &self,
        folder: &Path,
        selector: Option<&str>,
        watch: Watch,
    ) -> Result<Resolved> {
        let place = folder.display().to_string();
        let quant =
            quant_to_import(&place, &variant::in_folder(folder), has_weights(folder), selector)?;
        self.import(&Origin::folder(folder, quant), folder, watch)
    }

    fn import(&self, origin: &Origin, sources: &Path, watch: Watch) -> Result<Resolved> {
        self.imports.import(origin, Description::read(sources, origin)?, sources, watch)
    }
}

/// What to import from a place where no GGUF matched, or why there is nothing.
fn quant_to_import(
    place: &str,
    ggufs: &[variant::Variant],
    has_weights: bool,
    selector: Option<&str>,
) -> Result<Quant> {
    let quant = Quant::named(selector);
    if !(ggufs.is_empty() || has_weights && quant.is_ok()) {
        let wanted = selector.unwrap_or_default();
        bail!("{place} has no {wanted}; choose one of {}", variant::choices(ggufs));
    }
    ensure!(
        has_weights,
        "{place} has neither a GGUF model nor model.safetensors; use a GGUF build of the model"
    );
    quant
}

fn has_weights(folder: &Path) -> bool {
    import::holds_weights(|name| folder.join(name).exists())
}

fn holds_models(folder: &Path) -> bool {
    has_weights(folder) || !variant::in_folder(folder).is_empty()
}

fn absolute(path: PathBuf) -> PathBuf {
    std::path::absolute(&path).unwrap_or(path)
}
