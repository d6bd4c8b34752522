//! Reads the few facts that a listing needs from the start of a GGUF, without loading the model.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use super::{MAGIC, code};
use crate::engine::quantization_name;

/// Longer strings, such as chat templates, are skipped.
const MAX_TEXT: u64 = 8192;
/// Real files have under a hundred keys. The limit keeps a damaged one from being read to its end.
const MAX_KEYS: u64 = 1024;

/// The same for tensors, of which real files have a few thousand, and for layers.
const MAX_TENSORS: u64 = 1 << 16;
const MAX_LAYERS: u64 = 1024;

/// A file's whole numbers and short strings.
#[derive(Debug, Default)]
pub struct Metadata {
    numbers: HashMap<String, u64>,
    texts: HashMap<String, String>,
    /// The total of each array that has a whole number for each layer.
    sums: HashMap<String, u64>,
    /// Empty unless the header was read to its end.
    tensors: Vec<String>,
}

impl Metadata {
    /// Reads until `enough` is content, which mostly spares the megabytes of the vocabulary.
    pub fn read(path: &Path, enough: impl Fn(&Self) -> bool) -> io::Result<Self> {
        let file = File::open(path)?;
        let mut reader = Reader { size: file.metadata()?.len(), file: BufReader::new(file) };
        if reader.bytes()? != *MAGIC || !matches!(reader.u32()?, 2 | 3) {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let (tensors, keys) = (reader.u64()?, reader.u64()?);
        let mut metadata = Self::default();
        for _ in 0..keys.min(MAX_KEYS) {
            let key = reader.text()?;
            match reader.u32()? {
                code::U32 | code::I32 => drop(metadata.numbers.insert(key, reader.u32()?.into())),
                code::U64 | code::I64 => drop(metadata.numbers.insert(key, reader.u64()?)),
                code::STRING => drop(metadata.texts.insert(key, reader.text()?)),
                code::ARRAY => {
                    let (item, count) = (reader.u32()?, reader.u64()?);
                    if matches!(item, code::U32 | code::I32) && count <= MAX_LAYERS {
                        let items = (0..count).map(|_| reader.u32().map(u64::from));
                        metadata.sums.insert(key, items.sum::<io::Result<_>>()?);
                    } else {
                        reader.skip_values(item, count)?;
                    }
                }
                other => reader.skip_values(other, 1)?,
            }
            if enough(&metadata) {
                return Ok(metadata);
            }
        }
        metadata.tensors =
            (0..tensors.min(MAX_TENSORS)).map_while(|_| reader.tensor().ok()).collect();
        Ok(metadata)
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.texts.get(key).map(String::as_str)
    }

    pub fn number(&self, key: &str) -> Option<u64> {
        self.numbers.get(key).copied()
    }

    pub fn architecture(&self) -> &str {
        self.text("general.architecture").unwrap_or_default()
    }

    /// A number under the architecture's name, such as `llama.block_count`.
    pub fn shape(&self, key: &str) -> Option<u64> {
        self.numbers.get(&format!("{}.{key}", self.architecture())).copied()
    }

    /// The same over all layers, whether the file has one number or one for each.
    pub fn shape_over_layers(&self, key: &str) -> Option<u64> {
        let alike = || self.shape(key)?.checked_mul(self.shape("block_count")?);
        self.sums.get(&format!("{}.{key}", self.architecture())).copied().or_else(alike)
    }

    pub fn tensors(&self) -> impl Iterator<Item = &str> {
        self.tensors.iter().map(String::as_str)
    }

    /// Projectors, adapters and importance matrices have none.
    pub fn context_length(&self) -> Option<u64> {
        self.shape("context_length")
    }

    pub fn quant(&self) -> Option<&'static str> {
        quantization_name(*self.numbers.get("general.file_type")?)
    }
}

struct Reader {
    file: BufReader<File>,
    size: u64,
}

impl Reader {
    fn bytes<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.file.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    fn u32(&mut self) -> io::Result<u32> {
        self.bytes().map(u32::from_le_bytes)
    }

    fn u64(&mut self) -> io::Result<u64> {
        self.bytes().map(u64::from_le_bytes)
    }

    fn text(&mut self) -> io::Result<String> {
        let len = self.u64()?;
        if len > MAX_TEXT {
            return self.skip(len).map(|()| String::new());
        }
        let mut bytes = vec![0; len as usize];
        self.file.read_exact(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// Its name. Its dimensions, type and offset follow that.
    fn tensor(&mut self) -> io::Result<String> {
        let (name, dimensions) = (self.text()?, self.u32()?);
        self.skip(8 * u64::from(dimensions) + 4 + 8)?;
        Ok(name)
    }

    fn skip(&mut self, bytes: u64) -> io::Result<()> {
        // A read far past the end can block on some file systems.
        if bytes > self.size {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        self.file.seek_relative(i64::try_from(bytes).map_err(io::Error::other)?)
    }

    fn skip_values(&mut self, kind: u32, count: u64) -> io::Result<()> {
        let size = match kind {
            code::U8 | code::I8 | code::BOOL => 1,
            code::U16 | code::I16 => 2,
            code::U32 | code::I32 | code::F32 => 4,
            code::U64 | code::I64 | code::F64 => 8,
            code::STRING => {
                return (0..count).try_for_each(|_| self.u64().and_then(|len| self.skip(len)));
            }
            _ => return Err(io::ErrorKind::InvalidData.into()),
        };
        self.skip(count.saturating_mul(size))
    }
}

#[cfg(test)]
mod tests {
    use super::super::{Header, Value};
    use super::*;

    fn sample() -> Vec<u8> {
        let mut header = Header::default();
        header.set("general.architecture", "llama");
        header.set("tokens", Value::Texts(vec!["a".into(), "bc".into()]));
        header.set("scores", Value::F32s(vec![0.5; 3]));
        header.set("flag", Value::Bool(true));
        header.set("llama.context_length", Value::U32(4096));
        header.set("general.file_type", Value::U32(15));
        let mut bytes = Vec::new();
        header.write_to(&mut bytes).unwrap().finish().unwrap();
        bytes
    }

    fn read(bytes: &[u8]) -> io::Result<Metadata> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        Metadata::read(file.path(), |_| false)
    }

    #[test]
    fn facts_behind_arrays_are_found() {
        let metadata = read(&sample()).unwrap();
        assert_eq!((metadata.context_length(), metadata.quant()), (Some(4096), Some("Q4_K_M")));
    }

    #[test]
    fn a_cut_or_a_wild_length_is_an_error() {
        let whole = sample();
        for len in 0..whole.len() - 32 {
            assert!(read(&whole[..len]).is_err(), "{len}");
        }
        let mut wild = whole;
        wild[24..32].fill(0xff);
        assert!(read(&wild).is_err());
    }

    #[test]
    fn a_damaged_header_gives_an_error_or_no_more_than_it_holds() {
        let (whole, mut rng, mut parsed) = (sample(), crate::fuzz::rng(), 0);
        for _ in crate::fuzz::rounds(1000) {
            let bytes = crate::fuzz::damaged(&mut rng, &whole);
            let Ok(metadata) = read(&bytes) else { continue };
            let texts = metadata.texts.iter().flat_map(|(key, text)| [key, text]);
            assert!(texts.map(|text| text.chars().count()).sum::<usize>() < bytes.len());
            assert_ne!(metadata.quant(), Some(""));
            parsed += 1;
        }
        assert!(parsed > 50);
    }
}
