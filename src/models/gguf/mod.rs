//! The GGUF file format, version 3, little-endian.

mod write;

pub use write::{Header, TensorType, TensorWriter, Value};

const MAGIC: &[u8; 4] = b"GGUF";

/// The format's codes for the types of metadata values.
mod code {
    pub const U32: u32 = 4;
    pub const I32: u32 = 5;
    pub const F32: u32 = 6;
    pub const BOOL: u32 = 7;
    pub const STRING: u32 = 8;
    pub const ARRAY: u32 = 9;
}
