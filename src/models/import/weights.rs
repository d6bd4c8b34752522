//! Reads tensors from safetensors files, a piece at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use half::{bf16, f16};
use safetensors::tensor::{Dtype, Metadata};
use serde::Deserialize;

use super::unsupported::require;
use crate::models::disk;

const SINGLE: &str = "model.safetensors";
pub const INDEX: &str = "model.safetensors.index.json";
/// The format's own limit.
const MAX_HEADER: u64 = 100_000_000;

/// Whether a folder or repository, which `has` describes, holds a model in safetensors.
pub fn holds_weights(has: impl Fn(&str) -> bool) -> bool {
    has(SINGLE) || has(INDEX)
}

/// The files that hold the weights. Shards are known once their index is in `folder`.
pub fn weight_files(folder: &Path, has: impl Fn(&str) -> bool) -> Result<Vec<String>> {
    #[derive(Deserialize)]
    struct Index {
        weight_map: BTreeMap<String, String>,
    }
    if has(SINGLE) {
        return Ok(vec![SINGLE.into()]);
    }
    let index: Index = disk::read_json(&folder.join(INDEX))?;
    let shards: BTreeSet<_> = index.weight_map.into_values().collect();
    for shard in &shards {
        ensure!(
            disk::is_plain_relative(shard),
            "{INDEX} names {shard:?}, which is outside the model's folder"
        );
    }
    Ok(shards.into_iter().collect())
}

pub struct Tensor {
    pub shape: Vec<usize>,
    dtype: Dtype,
    file: Rc<File>,
    offset: u64,
}

impl Tensor {
    /// `count` numbers, from the one at `start`.
    pub fn read(&self, start: usize, count: usize) -> Result<Vec<f32>> {
        let width = self.dtype.bitsize() / 8;
        let mut bytes = vec![0; count * width];
        let mut file = &*self.file;
        file.seek(SeekFrom::Start(self.offset + (start * width) as u64))?;
        file.read_exact(&mut bytes)?;
        let halves = bytes.as_chunks().0.iter();
        Ok(match self.dtype {
            Dtype::BF16 => halves.map(|&half| bf16::from_le_bytes(half).to_f32()).collect(),
            Dtype::F16 => halves.map(|&half| f16::from_le_bytes(half).to_f32()).collect(),
            _ => bytes.as_chunks().0.iter().map(|&word| f32::from_le_bytes(word)).collect(),
        })
    }
}

/// A model's tensors by name.
pub struct Weights(pub BTreeMap<String, Tensor>);

impl Weights {
    pub fn open(folder: &Path) -> Result<Self> {
        let mut tensors = BTreeMap::new();
        for name in weight_files(folder, |name| folder.join(name).exists())? {
            let file = File::open(folder.join(&name))
                .with_context(|| format!("cannot open its file {name}"))?;
            let (metadata, data_start) = read_header(&file).with_context(|| {
                format!("{name} is cut short or is not safetensors; download it again (after a clone, run git lfs pull)")
            })?;
            let file = Rc::new(file);
            for (name, info) in metadata.tensors() {
                let dtype = info.dtype;
                let readable = matches!(dtype, Dtype::BF16 | Dtype::F16 | Dtype::F32);
                require(readable, || format!("its tensor {name:?} is stored as {dtype}"))?;
                let offset = data_start + info.data_offsets.0 as u64;
                let tensor =
                    Tensor { shape: info.shape.clone(), dtype, file: file.clone(), offset };
                ensure!(!tensors.contains_key(&name), "two of its files hold the tensor {name:?}");
                tensors.insert(name, tensor);
            }
        }
        Ok(Self(tensors))
    }
}

/// The header, and where the data starts.
fn read_header(mut file: &File) -> Option<(Metadata, u64)> {
    let mut len = [0; 8];
    file.read_exact(&mut len).ok()?;
    let len = Some(u64::from_le_bytes(len)).filter(|&len| len <= MAX_HEADER)?;
    let mut json = Vec::new();
    file.take(len).read_to_end(&mut json).ok()?;
    let metadata: Metadata = serde_json::from_slice(&json).ok()?;
    let data_len = file.metadata().ok()?.len().checked_sub(8 + len)?;
    (data_len == metadata.data_len() as u64).then_some((metadata, 8 + len))
}
