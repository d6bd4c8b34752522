//! Reads the keys or values of a block of cells from the KV cache.
#![allow(unsafe_code)]

use llama_cpp_sys_2 as sys;

use super::job::BLOCK;
use crate::engine::kernels::simd::{CACHE_LINE, Simd, prefetch, transpose};
use crate::engine::kernels::tensor::Rows;

/// Up to [`BLOCK`] cells of one KV head.
pub struct Cells {
    /// Their rows for the first head. The last is repeated to fill the block.
    starts: [*const u8; BLOCK],
    cache: Rows,
    head_offset: usize,
    len: usize,
}

impl Cells {
    #[inline(always)]
    pub fn new(cache: &Rows, cells: &[usize]) -> Self {
        let mut starts = [cache.start::<u8>(cells[cells.len() - 1], 0).cast_const(); BLOCK];
        for (start, &cell) in starts.iter_mut().zip(cells) {
            *start = cache.start(cell, 0);
        }
        Self { starts, cache: *cache, head_offset: 0, len: cells.len().min(BLOCK) }
    }

    #[inline(always)]
    pub fn select_head(&mut self, head: usize) {
        self.head_offset =
            self.cache.start::<u8>(0, head).addr() - self.cache.start::<u8>(0, 0).addr();
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn width(&self) -> usize {
        self.cache.width
    }

    #[inline(always)]
    pub fn is_q8_0(&self) -> bool {
        self.cache.kind == sys::GGML_TYPE_Q8_0
    }

    /// A register of one cell's numbers, from number `at` on.
    ///
    /// # Safety
    /// They must lie within the width, and `Q8_0` must be right.
    #[inline(always)]
    pub unsafe fn load<S: Simd, const Q8_0: bool>(&self, s: S, cell: usize, at: usize) -> S::F {
        // SAFETY: the caller's promise. A block of Q8_0 is a 16-bit scale and 32 bytes.
        unsafe {
            let row = self.starts[cell % BLOCK].add(self.head_offset);
            if Q8_0 {
                let block = row.add((at / 32).wrapping_mul(34));
                let numbers = s.convert(s.load_bytes(block.add(2 + at % 32).cast()));
                s.mul(numbers, s.splat_half(block.cast::<u16>().read()))
            } else {
                s.load_halves(row.cast::<u16>().add(at))
            }
        }
    }

    /// `S::LANES` numbers from `at` on, each with a lane for each cell from `first` on.
    ///
    /// # Safety
    /// As for [`Self::load`].
    #[inline(always)]
    pub unsafe fn load_square<S: Simd, const Q8_0: bool>(
        &self,
        s: S,
        first: usize,
        at: usize,
    ) -> [S::I; 16] {
        let mut square = [s.splat_int(0); 16];
        for cell in 0..S::LANES {
            // SAFETY: the caller's promise.
            square[cell] = s.to_bits(unsafe { self.load::<S, Q8_0>(s, first + cell, at) });
        }
        transpose(s, &mut square);
        square
    }
}

/// Addresses to prefetch while the arithmetic runs. Prefetches that come in bursts are dropped.
#[derive(Clone, Copy)]
pub struct Lookahead<'a> {
    addresses: &'a [usize],
    /// The steps for each address, and those until the next.
    interval: usize,
    wait: usize,
}

impl<'a> Lookahead<'a> {
    /// The bytes at each address.
    pub const BYTES: usize = 2 * CACHE_LINE;

    /// More `rows` for each KV head take more steps.
    pub fn new(addresses: &'a [usize], rows: usize) -> Self {
        Self { addresses, interval: (rows / 16).max(1), wait: 1 }
    }

    #[inline(always)]
    pub fn step(&mut self) {
        self.wait = self.wait.wrapping_sub(1);
        if self.wait == 0 {
            self.wait = self.interval;
            self.fetch();
        }
    }

    #[inline(always)]
    pub fn fetch(&mut self) {
        if let Some(&address) = self.addresses.split_off_first() {
            let line = std::ptr::without_provenance::<u8>(address);
            prefetch(line);
            prefetch(line.wrapping_add(CACHE_LINE));
        }
    }
}
