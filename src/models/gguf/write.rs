//! Writes a GGUF as a stream: the header first, then each tensor's bytes as they are made.

use std::io::{self, Write};

use super::{MAGIC, TensorType, code};

const VERSION: u32 = 3;
const ALIGNMENT: u64 = 32;

/// A metadata value.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    U32(u32),
    F32(f32),
    Bool(bool),
    Text(String),
    I32s(Vec<i32>),
    F32s(Vec<f32>),
    Texts(Vec<String>),
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl Value {
    fn encode(&self, out: &mut Vec<u8>) {
        let array = |out: &mut Vec<u8>, item: u32, len: usize| {
            out.extend([code::ARRAY, item].map(u32::to_le_bytes).as_flattened());
            put_len(out, len);
        };
        match self {
            Self::U32(n) => out.extend([code::U32, *n].map(u32::to_le_bytes).as_flattened()),
            Self::F32(x) => out.extend([code::F32.to_le_bytes(), x.to_le_bytes()].as_flattened()),
            Self::Bool(flag) => {
                out.extend(code::BOOL.to_le_bytes());
                out.push(u8::from(*flag));
            }
            Self::Text(text) => {
                out.extend(code::STRING.to_le_bytes());
                put_text(out, text);
            }
            Self::I32s(items) => {
                array(out, code::I32, items.len());
                out.extend(items.iter().flat_map(|n| n.to_le_bytes()));
            }
            Self::F32s(items) => {
                array(out, code::F32, items.len());
                out.extend(items.iter().flat_map(|x| x.to_le_bytes()));
            }
            Self::Texts(items) => {
                array(out, code::STRING, items.len());
                items.iter().for_each(|text| put_text(out, text));
            }
        }
    }
}

fn put_len(out: &mut Vec<u8>, len: usize) {
    out.extend((len as u64).to_le_bytes());
}

fn put_text(out: &mut Vec<u8>, text: &str) {
    put_len(out, text.len());
    out.extend(text.as_bytes());
}

struct Tensor {
    name: String,
    shape: Vec<usize>,
    kind: TensorType,
}

impl Tensor {
    fn bytes(&self) -> u64 {
        self.kind.bytes(self.shape.iter().product()) as u64
    }
}

/// Everything in a GGUF that comes before the tensors' bytes.
#[derive(Default)]
pub struct Header {
    metadata: Vec<(String, Value)>,
    tensors: Vec<Tensor>,
}

impl Header {
    /// Sets a key, replacing any value that it had.
    pub fn set(&mut self, key: &str, value: impl Into<Value>) {
        match self.metadata.iter_mut().find(|(existing, _)| existing == key) {
            Some((_, old)) => *old = value.into(),
            None => self.metadata.push((key.to_owned(), value.into())),
        }
    }

    /// Declares the next tensor. `shape` is in row-major order: the length of a row comes last.
    pub fn add_tensor(&mut self, name: &str, shape: &[usize], kind: TensorType) {
        self.tensors.push(Tensor { name: name.to_owned(), shape: shape.to_vec(), kind });
    }

    /// The size of the finished file.
    pub fn file_bytes(&self) -> u64 {
        let data: u64 = self.tensors.iter().map(|t| t.bytes().next_multiple_of(ALIGNMENT)).sum();
        self.encode().len() as u64 + data
    }

    /// Writes the header, and returns the writer that takes the tensors' bytes in their order.
    pub fn write_to<W: Write>(&self, mut out: W) -> io::Result<TensorWriter<W>> {
        out.write_all(&self.encode())?;
        let pending = self.tensors.iter().rev().map(Tensor::bytes).collect();
        Ok(TensorWriter { out, pending, written: 0 })
    }

    fn encode(&self) -> Vec<u8> {
        let mut out = MAGIC.to_vec();
        out.extend(VERSION.to_le_bytes());
        put_len(&mut out, self.tensors.len());
        put_len(&mut out, self.metadata.len());
        for (key, value) in &self.metadata {
            put_text(&mut out, key);
            value.encode(&mut out);
        }
        let mut offset = 0_u64;
        for tensor in &self.tensors {
            put_text(&mut out, &tensor.name);
            out.extend((tensor.shape.len() as u32).to_le_bytes());
            tensor.shape.iter().rev().for_each(|&len| put_len(&mut out, len));
            out.extend(tensor.kind.id().to_le_bytes());
            out.extend(offset.to_le_bytes());
            offset += tensor.bytes().next_multiple_of(ALIGNMENT);
        }
        out.resize(out.len().next_multiple_of(ALIGNMENT as usize), 0);
        out
    }
}

/// Takes the bytes of the declared tensors, and pads between them.
pub struct TensorWriter<W> {
    out: W,
    /// Sizes of the unfinished tensors, the current one last.
    pending: Vec<u64>,
    written: u64,
}

impl<W: Write> TensorWriter<W> {
    /// Appends to the current tensor: all of it, or any part.
    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.written += bytes.len() as u64;
        let Some(&size) = self.pending.last().filter(|&&size| self.written <= size) else {
            return Err(io::Error::other("a tensor has more data than its shape declares"));
        };
        self.out.write_all(bytes)?;
        if self.written == size {
            let padding = (size.next_multiple_of(ALIGNMENT) - size) as usize;
            self.out.write_all(&[0; ALIGNMENT as usize][..padding])?;
            self.pending.pop();
            self.written = 0;
        }
        Ok(())
    }

    /// Flushes the file, and fails if a tensor is unfinished.
    pub fn finish(mut self) -> io::Result<()> {
        if !self.pending.is_empty() {
            return Err(io::Error::other("a tensor has less data than its shape declares"));
        }
        self.out.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn header() -> Header {
        let mut header = Header::default();
        header.set("general.architecture", "llama");
        header.add_tensor("a", &[3], TensorType::F32);
        header.add_tensor("b", &[2, 32], TensorType::Q8_0);
        header
    }

    #[test]
    fn the_predicted_size_is_the_written_size() {
        let mut file = Vec::new();
        let mut writer = header().write_to(&mut file).unwrap();
        for part in [12, 34, 34] {
            writer.append(&vec![1; part]).unwrap();
        }
        writer.finish().unwrap();
        assert_eq!(file.len() as u64, header().file_bytes());
    }

    #[test]
    fn data_of_the_wrong_length_is_an_error() {
        assert!(header().write_to(io::sink()).unwrap().append(&[0; 13]).is_err());
        assert!(header().write_to(io::sink()).unwrap().finish().is_err());
    }
}
