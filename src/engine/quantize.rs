//! ggml's own encoders for weights, so that an imported model matches llama.cpp's tools.

use llama_cpp_sys_2 as sys;

/// A way to store weights that needs no importance matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WeightType {
    F32,
    F16,
    Q4_0,
    Q8_0,
}

impl WeightType {
    /// The type's number in ggml and in GGUF files.
    pub fn id(self) -> u32 {
        self.ggml() as _
    }

    fn ggml(self) -> sys::ggml_type {
        match self {
            Self::F32 => sys::GGML_TYPE_F32,
            Self::F16 => sys::GGML_TYPE_F16,
            Self::Q4_0 => sys::GGML_TYPE_Q4_0,
            Self::Q8_0 => sys::GGML_TYPE_Q8_0,
        }
    }

    /// The numbers in one block. A row holds whole blocks.
    pub fn block_len(self) -> usize {
        match self {
            Self::F32 | Self::F16 => 1,
            Self::Q4_0 | Self::Q8_0 => 32,
        }
    }

    /// The bytes that `count` numbers take.
    pub fn bytes(self, count: usize) -> usize {
        let block_bytes = match self {
            Self::F32 => 4,
            Self::F16 => 2,
            Self::Q4_0 => 18,
            Self::Q8_0 => 34,
        };
        count / self.block_len() * block_bytes
    }

    /// Encodes whole blocks of finite numbers.
    #[allow(unsafe_code)]
    pub fn encode(self, values: &[f32]) -> Vec<u8> {
        assert!(!values.is_empty() && values.len().is_multiple_of(self.block_len()));
        let len = self.bytes(values.len());
        // Words, because ggml stores 16-bit scales through this pointer.
        let mut words = vec![0_u16; len / 2];
        // SAFETY: `values` is one row of whole blocks, `words` has the size of their encoding and
        // is aligned for it, and none of these types reads the importance matrix.
        unsafe {
            let (from, to) = (values.as_ptr(), words.as_mut_ptr().cast());
            sys::ggml_quantize_chunk(
                self.ggml(),
                from,
                to,
                0,
                1,
                values.len() as i64,
                std::ptr::null(),
            );
            std::slice::from_raw_parts(words.as_ptr().cast(), len).to_vec()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_q8_0_block_is_a_scale_and_32_steps() {
        let mut values = [2.0; 32];
        values[0] = -127.0;
        let one = half::f16::ONE.to_le_bytes();
        let expected = [&one[..], &[-127_i8 as u8], &[2; 31]].concat();
        assert_eq!(WeightType::Q8_0.encode(&values), expected);
    }
}
