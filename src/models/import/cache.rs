//! Where imported models are kept: one folder for each source and quantisation.
//!
//! The model records its own source and is written last, so its rename publishes everything.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xxhash_rust::xxh3::xxh3_64;

use super::{DESCRIPTION_FILES, Description, Quant, Weights, weight_files};
use crate::models::gguf::{Header, Metadata};
use crate::models::hub::Repo;
use crate::models::progress::Watch;
use crate::models::{Cancelled, Resolved, disk, variant};

const SPEC_KEY: &str = "nkeep.import.spec";
pub(super) const PROJECTOR: &str = "mmproj-";
const STAMP_KEY: &str = "nkeep.import.stamp";

/// What an import is made from, and into.
pub struct Origin {
    pub(super) name: String,
    pub(super) quant: Quant,
    /// A repository, or a folder's absolute path.
    source: String,
    /// The same for every spelling of the source.
    identity: String,
}

impl Origin {
    pub fn repo(repo: &Repo, quant: Quant) -> Self {
        let source = repo.to_string();
        Self { name: repo.name.clone(), quant, identity: source.to_lowercase(), source }
    }

    pub fn folder(folder: &Path, quant: Quant) -> Self {
        let source = folder.display().to_string();
        Self { name: disk::file_name(folder).into(), quant, identity: source.clone(), source }
    }

    pub(super) fn record(&self, folder: &Path, header: &mut Header) {
        header.set(SPEC_KEY, &*format!("{}:{}", self.source, self.quant.name));
        header.set(STAMP_KEY, &*stamp(folder));
    }

    pub(super) fn blame(&self, error: anyhow::Error) -> anyhow::Error {
        if error.is::<Cancelled>() {
            return error;
        }
        anyhow::anyhow!("cannot import {}: {error:#}", self.source)
    }
}

/// Changes when any file that an import reads does.
fn stamp(folder: &Path) -> String {
    let weights = weight_files(folder, |name| folder.join(name).exists()).unwrap_or_default();
    let names = DESCRIPTION_FILES.into_iter().chain(weights.iter().map(String::as_str));
    let stamps: Vec<_> =
        names.map(|name| disk::stamp(&folder.join(name)).unwrap_or_default()).collect();
    format!("{:016x}", xxh3_64(stamps.join("\n").as_bytes()))
}

#[derive(Clone, Debug)]
pub struct ImportCache {
    pub root: PathBuf,
}

impl ImportCache {
    fn slot(&self, origin: &Origin) -> PathBuf {
        let source = xxh3_64(origin.identity.as_bytes());
        self.root.join(format!("{source:016x}-{}", origin.quant.name))
    }

    pub fn list(&self) -> Vec<Resolved> {
        disk::children(&self.root).iter().filter_map(|slot| read_slot(slot, None)).collect()
    }

    /// The import of `origin`. With `sources`, only if those files have not changed since.
    pub fn find(&self, origin: &Origin, sources: Option<&Path>) -> Option<Resolved> {
        read_slot(&self.slot(origin), sources)
    }

    /// Converts the files in `sources`, unless another process has just done so.
    pub fn import(
        &self,
        origin: &Origin,
        description: Description,
        sources: &Path,
        watch: Watch,
    ) -> Result<Resolved> {
        let slot = self.slot(origin);
        let _held = disk::lock(&slot.with_extension("lock"), &origin.name, watch)?;
        if let Some(current) = read_slot(&slot, Some(sources)) {
            return Ok(current);
        }
        let fresh = || slot.join(format!("{}-{}.gguf", origin.name, origin.quant.name));
        let path = read_slot(&slot, None).map_or_else(fresh, |outdated| outdated.path);
        // One fixed name under the lock, so a killed import leaves nothing that piles up.
        let partial = slot.with_extension("incomplete");
        let write = || {
            let weights = Weights::open(sources)?;
            let outputs = description.outputs(sources, &weights, origin)?;
            let bytes = outputs.iter().map(|output| output.header.file_bytes()).sum();
            disk::require_space(&self.root, bytes, "NKEEP_HOME")?;
            outputs.iter().try_for_each(|output| -> Result<()> {
                output.write(&partial, &origin.name, watch)?;
                let path = slot.join(format!("{}{}", output.prefix, disk::file_name(&path)));
                disk::make_parent(&path)?;
                Ok(fs::rename(&partial, &path)?)
            })
        };
        if let Err(error) = write() {
            disk::remove(&partial)?;
            return Err(origin.blame(error));
        }
        read_slot(&slot, None).with_context(|| format!("cannot read back {}", path.display()))
    }

    /// Removes a model if it is an import, and returns the bytes freed.
    pub fn remove(&self, model: &Path) -> Result<u64> {
        let Some(slot) = model.parent().filter(|slot| slot.parent() == Some(&self.root)) else {
            return Ok(0);
        };
        let projector = slot.join(format!("{PROJECTOR}{}", disk::file_name(model)));
        let freed = disk::remove(model)? + disk::remove(&projector)?;
        // Anything else in there is not nkeep's.
        let _ = fs::remove_dir(slot);
        Ok(freed)
    }
}

fn read_slot(slot: &Path, sources: Option<&Path>) -> Option<Resolved> {
    let path = disk::children(slot).into_iter().find(|path| {
        let name = disk::file_name(path);
        variant::is_gguf(name) && !name.starts_with(PROJECTOR)
    })?;
    let metadata = Metadata::read(&path, |read| read.text(STAMP_KEY).is_some()).ok()?;
    let current = sources.is_none_or(|sources| metadata.text(STAMP_KEY) == Some(&stamp(sources)));
    current.then_some(Resolved { spec: metadata.text(SPEC_KEY)?.to_owned(), path })
}
