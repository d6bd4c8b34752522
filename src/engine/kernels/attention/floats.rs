//! A buffer of floats that starts on a cache line, so that no register's load is split.

use std::ops::{Deref, DerefMut, Range};

use crate::engine::kernels::simd::CACHE_LINE;

#[derive(Default)]
pub struct Floats {
    room: Vec<f32>,
    used: Range<usize>,
}

impl Floats {
    /// The contents are then unspecified. It allocates only to grow past its longest length.
    #[inline]
    pub fn resize(&mut self, len: usize) {
        let needed = len + CACHE_LINE / size_of::<f32>();
        if self.room.len() < needed {
            self.room.resize(needed, 0.0);
        }
        let start = self.room.as_ptr().addr().wrapping_neg() % CACHE_LINE / size_of::<f32>();
        self.used = start..start + len;
    }
}

impl Deref for Floats {
    type Target = [f32];

    #[inline]
    fn deref(&self) -> &[f32] {
        &self.room[self.used.clone()]
    }
}

impl DerefMut for Floats {
    #[inline]
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.room[self.used.clone()]
    }
}
