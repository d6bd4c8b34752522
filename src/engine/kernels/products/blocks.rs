//! Reads the same block of consecutive rows, with a row in each lane.
#![allow(unsafe_code)]

use crate::engine::kernels::simd::{Simd, transpose_parts};

#[derive(Clone, Copy)]
pub struct Blocks {
    first: *const u8,
    row_stride: usize,
    bytes: usize,
}

impl Blocks {
    /// # Safety
    /// There must be `bytes` to read for each lane of the registers that they are read into.
    #[inline(always)]
    pub unsafe fn new(first: *const u8, row_stride: usize, bytes: usize) -> Self {
        Self { first, row_stride, bytes }
    }

    /// The four 32-bit words from byte `at` on.
    #[inline(always)]
    pub fn four_words<S: Simd>(self, s: S, at: usize) -> [S::I; 4] {
        assert!(at + 16 <= self.bytes);
        let mut rows = [s.splat_int(0); 4];
        for (index, row) in rows.iter_mut().enumerate() {
            // SAFETY: the promise made to `new`, and the assertion.
            *row =
                unsafe { s.load_parts(self.address(index, at), self.row_stride.wrapping_mul(4)) };
        }
        transpose_parts(s, rows)
    }

    /// The same for eight, with as many loads.
    #[inline(always)]
    pub fn eight_words<S: Simd>(self, s: S, at: usize) -> [S::I; 8] {
        assert!(at + 32 <= self.bytes);
        let (mut first, mut second) = ([s.splat_int(0); 4], [s.splat_int(0); 4]);
        let stride = self.row_stride.wrapping_mul(4);
        for index in 0..4 {
            // SAFETY: as for `four_words`.
            [first[index], second[index]] = unsafe {
                let upper = s.load_double_parts(self.address(index, at), stride);
                s.unzip_parts(
                    upper,
                    s.load_double_parts(self.address(index + S::LANES / 2, at), stride),
                )
            };
        }
        let ([a, b, c, d], [e, f, g, h]) = (transpose_parts(s, first), transpose_parts(s, second));
        [a, b, c, d, e, f, g, h]
    }

    #[inline(always)]
    fn address(self, row: usize, at: usize) -> *const u8 {
        self.first.wrapping_add(at).wrapping_add(self.row_stride.wrapping_mul(row))
    }
}
