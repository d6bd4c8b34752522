//! Removes what nkeep fetched or made, and nothing else.

use anyhow::{Result, bail, ensure};

use super::hub::HubSpec;
use super::import::{Origin, Quant};
use super::library::Target;
use super::{Library, ModelSpec};

impl Library {
    /// Removes a model, and returns the bytes freed.
    pub fn remove(&self, spec: &ModelSpec) -> Result<u64> {
        let freed = match self.target(spec) {
            Target::Hub(spec) => self.remove_from_repo(&spec)?,
            Target::Folder(folder, selector) => {
                // An import that is out of date counts too.
                let quant = Quant::named(selector.as_deref()).ok();
                let import = quant
                    .and_then(|quant| self.imports.find(&Origin::folder(&folder, quant), None));
                import.map_or(Ok(0), |import| self.imports.remove(&import.path))?
            }
            Target::File(path) => {
                let cached = self
                    .hub
                    .repos()
                    .flat_map(|repo| repo.models())
                    .map(|model| (model.path(), model.spec));
                let imported =
                    self.imports.list().into_iter().map(|model| (model.path, model.spec));
                match cached.chain(imported).find(|(own, _)| *own == path) {
                    Some((_, name)) => match HubSpec::parse(&name) {
                        Some(spec) => self.remove_from_repo(&spec)?,
                        None => self.imports.remove(&path)?,
                    },
                    None => 0,
                }
            }
            Target::Name => 0,
        };
        if freed > 0 {
            return Ok(freed);
        }
        if let Some(model) = self.find_without_owner(spec.as_str()) {
            bail!("to remove a model, give its whole name, such as {}", model.spec);
        }
        let Some(model) = self.find_local(spec) else { return Err(self.not_found(spec)) };
        bail!(
            "nkeep did not download or make {}, so it stays; remove it with the app that put it there",
            model.path.display()
        )
    }

    fn remove_from_repo(&self, spec: &HubSpec) -> Result<u64> {
        let cache = self.hub.repo(&spec.repo);
        let imports = || {
            let prefix = format!("{}:", spec.repo).to_lowercase();
            self.imports
                .list()
                .into_iter()
                .filter(move |model| model.spec.to_lowercase().starts_with(&prefix))
        };
        let names = || -> Vec<String> {
            let cached = cache.models().into_iter().map(|model| model.spec);
            cached.chain(imports().map(|model| model.spec)).collect()
        };
        let (selector, before) = (spec.selector.as_deref(), names());
        ensure!(
            selector.is_some() || before.len() < 2,
            "name the one to remove: {}",
            before.join(", ")
        );

        let selected = |name: &str| {
            selector.is_none_or(|quant| name.ends_with(&format!(":{}", quant.to_uppercase())))
        };
        let mut freed = match (cache.find(selector), imports().find(|model| selected(&model.spec)))
        {
            (Some(model), _) => cache.remove_model(&model.variant)?,
            (None, Some(import)) => self.imports.remove(&import.path)?,
            (None, None) => 0,
        };
        // With the last model go its safetensors and any unfinished downloads.
        if selector.is_none() || names().is_empty() {
            freed += cache.remove_fetched()?;
        }
        Ok(freed)
    }
}
