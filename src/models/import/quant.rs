//! The quantisations that an import can produce.

use anyhow::{Context, Result};

use crate::models::gguf::TensorType;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Quant {
    pub name: &'static str,
    pub(super) matrices: TensorType,
    /// The embedding, the output matrix and a vision encoder, which suffer most from 4 bits.
    pub(super) sensitive: TensorType,
}

impl Quant {
    const ALL: [Self; 3] = [
        Self { name: "Q8_0", matrices: TensorType::Q8_0, sensitive: TensorType::Q8_0 },
        Self { name: "F16", matrices: TensorType::F16, sensitive: TensorType::F16 },
        Self { name: "Q4_0", matrices: TensorType::Q4_0, sensitive: TensorType::Q8_0 },
    ];

    pub fn named(name: Option<&str>) -> Result<Self> {
        let Some(name) = name else { return Ok(Self::ALL[0]) };
        let found = Self::ALL.into_iter().find(|quant| quant.name.eq_ignore_ascii_case(name));
        found.with_context(|| {
            format!("safetensors can be imported as Q8_0, F16 or Q4_0, but not {name}; name one of those")
        })
    }
}
