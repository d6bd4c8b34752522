//! The names of quantisations, and ggml's own encoders, so that an imported model matches
//! llama.cpp's tools.

use llama_cpp_sys_2 as sys;

/// By `general.file_type`, as in llama.h and in file names. Retired values are `-`.
const FILE_TYPES: &str = "F32 F16 Q4_0 Q4_1 - - - Q8_0 Q5_0 Q5_1 \
    Q2_K Q3_K_S Q3_K_M Q3_K_L Q4_K_S Q4_K_M Q5_K_S Q5_K_M Q6_K IQ2_XXS \
    IQ2_XS Q2_K_S IQ3_XS IQ3_XXS IQ1_S IQ4_NL IQ3_S IQ3_M IQ2_S IQ2_M \
    IQ4_XS IQ1_M BF16 - - - TQ1_0 TQ2_0 MXFP4_MOE NVFP4 \
    Q1_0 Q2_0";

/// The name of a `general.file_type`, such as `Q8_0`.
pub fn quantization_name(file_type: u64) -> Option<&'static str> {
    FILE_TYPES.split(' ').nth(file_type.try_into().ok()?).filter(|&name| name != "-")
}

/// The `general.file_type` with this name.
pub fn file_type(name: &str) -> Option<u32> {
    (0..).zip(FILE_TYPES.split(' ')).find_map(|(number, known)| (known == name).then_some(number))
}

/// A way to store weights that needs no importance matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WeightType {
    F32,
    F16,
    Q4_0,
    Q8_0,
    Q4K,
    Q6K,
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
            Self::Q4K => sys::GGML_TYPE_Q4_K,
            Self::Q6K => sys::GGML_TYPE_Q6_K,
        }
    }

    /// The numbers in one block. A row holds whole blocks.
    pub fn block_len(self) -> usize {
        match self {
            Self::F32 | Self::F16 => 1,
            Self::Q4_0 | Self::Q8_0 => 32,
            Self::Q4K | Self::Q6K => 256,
        }
    }

    /// The bytes that `count` numbers take.
    pub fn bytes(self, count: usize) -> usize {
        let block_bytes = match self {
            Self::F32 => 4,
            Self::F16 => 2,
            Self::Q4_0 => 18,
            Self::Q8_0 => 34,
            Self::Q4K => 144,
            Self::Q6K => 210,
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

    #[test]
    fn names_follow_llama_cpps_numbers() {
        for (number, name) in [
            (sys::LLAMA_FTYPE_MOSTLY_Q2_K, "Q2_K"),
            (sys::LLAMA_FTYPE_MOSTLY_IQ3_M, "IQ3_M"),
            (sys::LLAMA_FTYPE_MOSTLY_BF16, "BF16"),
            (sys::LLAMA_FTYPE_MOSTLY_Q2_0, "Q2_0"),
        ] {
            assert_eq!(quantization_name(number as _), Some(name));
            assert_eq!(file_type(name), Some(number as _));
        }
        assert_eq!([4, u64::MAX].map(quantization_name), [None, None]);
    }
}
