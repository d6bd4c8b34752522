//! What must be the same for a saved state to be valid. llama.cpp checks only the shapes.

use std::fs::{self, File, Metadata};
use std::hash::Hash;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use xxhash_rust::xxh3::Xxh3Default;

use super::limits::is_stretched;
use crate::engine::llama::backend;
use crate::engine::llama::model::Model;
use crate::engine::llama::setup::ContextSetup;

const SAMPLES: u64 = 64;
const SAMPLE_BYTES: u64 = 1024;

/// Identifies the weights without reading gigabytes: any write to a file changes its times, and
/// samples of its bytes cover file systems whose clocks are coarse.
pub fn of_weights(path: &Path) -> io::Result<u128> {
    let mut digest = Xxh3Default::new();
    let mut file = File::open(path)?;
    let metadata = file.metadata()?;
    hash_identity(&metadata, &mut digest);
    for sample in 0..SAMPLES {
        let mut bytes = Vec::new();
        file.seek(SeekFrom::Start(metadata.len() / SAMPLES * sample))?;
        file.by_ref().take(SAMPLE_BYTES).read_to_end(&mut bytes)?;
        digest.update(&bytes);
    }
    // The other parts of a split model.
    if let Some((stem, count)) = path.to_string_lossy().rsplit_once("-00001-of-") {
        let parts =
            (2..).map_while(|part| fs::metadata(format!("{stem}-{part:05}-of-{count}")).ok());
        parts.for_each(|part| hash_identity(&part, &mut digest));
    }
    Ok(digest.digest128())
}

fn hash_identity(metadata: &Metadata, digest: &mut Xxh3Default) {
    (metadata.len(), metadata.modified().ok()).hash(digest);
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt;
        // Unlike the modification time, a copy cannot set these.
        (metadata.ino(), metadata.ctime(), metadata.ctime_nsec()).hash(digest);
    }
}

pub fn of_context(weights: u128, model: &Model, setup: &ContextSetup) -> u128 {
    let stretched = is_stretched(model, setup.window);
    let mut digest = Xxh3Default::new();
    (weights, backend::llama_version(), env!("CARGO_PKG_VERSION")).hash(&mut digest);
    (setup.cache_types, setup.flash_attn, setup.swap, setup.rope, stretched).hash(&mut digest);
    (setup.kernels.products, setup.kernels.attention).hash(&mut digest);
    digest.digest128()
}

/// That of a context with adapters, each given as its file's fingerprint and its scale.
pub fn with_adapters(context: u128, adapters: impl Iterator<Item = (u128, f32)>) -> u128 {
    let applied = adapters.filter(|&(_, scale)| scale != 0.0);
    applied.fold(context, |before, (file, scale)| {
        let mut digest = Xxh3Default::new();
        (before, file, scale.to_bits()).hash(&mut digest);
        digest.digest128()
    })
}
