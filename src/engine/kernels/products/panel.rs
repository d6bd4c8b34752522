//! Multiplies a panel of rows with any number of columns.
//!
//! A few columns use the weights as they are unpacked, in registers. For more, each step's weights
//! are first unpacked into the L1 cache. The sums are the same either way.
#![allow(unsafe_code)]

use std::marker::PhantomData;

use super::blocks::Blocks;
use super::dots::StepSums;
use super::formats::{DEPTH, Format, STRIPS, Sink, Strip};
use super::inputs::Input;
use super::plan::{Column, MAX_COLUMNS};
use crate::engine::kernels::simd::{CACHE_LINE, Simd, prefetch, prefetch_to_l1};

/// A tile is a register of rows. With two, each broadcast of an input is used twice.
pub const TILES: usize = 2;
/// Room for one step of a tile, for the widest format in the widest registers.
const PADDED_BYTES: usize = 16 * STRIPS * 34;

/// Up to [`TILES`] tiles of consecutive rows, and the columns to multiply them with.
pub struct Panel<'a> {
    pub weights: *const u8,
    pub rows: usize,
    pub row_bytes: usize,
    /// The next panel's weights, to prefetch.
    pub upcoming: *const u8,
    /// The first step of each of `input_count` inputs, then the second, and so on.
    pub inputs: &'a [Input],
    pub input_count: usize,
    pub columns: &'a [Column],
    /// The result for the first row in output 0.
    pub outputs: *mut f32,
    pub output_stride: usize,
}

/// One step's weights, and the sums so far.
pub struct Unpacked<S: Simd> {
    tiles: [[Strip<S>; STRIPS]; TILES],
    totals: [[S::F; TILES]; MAX_COLUMNS],
}

impl Panel<'_> {
    /// # Safety
    /// The rows must be readable and whole blocks of `F`, and their outputs writable.
    pub unsafe fn multiply<S: Simd, F: Format>(&self, s: S, unpacked: &mut Option<Unpacked<S>>) {
        let is_whole = self.rows.is_multiple_of(S::LANES);
        // SAFETY: the caller's promise.
        unsafe {
            match self.columns.len() {
                1 if is_whole => self.multiply_few::<S, F, 1>(s),
                2 if is_whole => self.multiply_few::<S, F, 2>(s),
                3 if is_whole => self.multiply_few::<S, F, 3>(s),
                4 if is_whole => self.multiply_few::<S, F, 4>(s),
                5 | 6 if const { S::LANES == 16 } && is_whole => self.multiply_few::<S, F, 6>(s),
                7 | 8 if const { S::LANES == 16 } && is_whole => self.multiply_few::<S, F, 8>(s),
                _ => self.multiply_many::<S, F>(s, unpacked),
            }
        }
    }

    /// For up to `N` columns, and whole tiles.
    unsafe fn multiply_few<S: Simd, F: Format, const N: usize>(&self, s: S) {
        s.enter(
            #[inline(always)]
            // SAFETY: the promise made to `multiply`.
            move || unsafe {
                let row_bytes = self.row_bytes;
                for row in (0..self.rows).step_by(S::LANES) {
                    let mut first = self.weights.add(row * row_bytes);
                    let mut upcoming = if row + S::LANES < self.rows {
                        first.add(S::LANES * row_bytes)
                    } else {
                        self.upcoming
                    };
                    let mut totals = [[s.splat(0.0)]; N];
                    for (inputs, blocks) in self.steps::<F>() {
                        let sums = StepSums::new(s, pick(inputs, self.columns));
                        let mut sink = Multiplier { sums, block: 0, upcoming, row_bytes, format: PhantomData::<F> };
                        for block in 0..blocks {
                            sink.block = block;
                            F::unpack(s, Blocks::new(first, row_bytes, F::BYTES), &mut sink);
                            first = first.add(F::BYTES);
                        }
                        sink.sums.add_to::<F>(s, &mut totals);
                        upcoming = sink.upcoming;
                    }
                    self.write::<S, 1>(row, &totals);
                }
            },
        );
    }

    unsafe fn multiply_many<S: Simd, F: Format>(&self, s: S, unpacked: &mut Option<Unpacked<S>>) {
        // As many as have their sums in registers.
        let at_once = if S::LANES == 16 { 6 } else { 4 };
        // SAFETY: registers of zeros are valid.
        let Unpacked { tiles, totals } =
            unpacked.get_or_insert_with(|| unsafe { std::mem::zeroed() });
        let totals = &mut totals[..self.columns.len().next_multiple_of(2)];
        totals.fill([s.splat(0.0); TILES]);
        let step_bytes = step_bytes::<F>();
        // The next panel is prefetched evenly, a few lines with each strip that is multiplied.
        let passes = self.columns.len().div_ceil(at_once);
        let lines = (TILES * S::LANES * step_bytes).div_ceil(CACHE_LINE * STRIPS * passes);
        for (step, (inputs, blocks)) in self.steps::<F>().enumerate() {
            for (tile, row) in tiles.iter_mut().zip((0..self.rows).step_by(S::LANES)) {
                // SAFETY: the promise made to `multiply`.
                unsafe { self.unpack::<S, F>(s, row, step * step_bytes, blocks, tile) };
            }
            let upcoming = self.upcoming.wrapping_add(TILES * S::LANES * step * step_bytes);
            let mut step = Step { tiles, strips: blocks * F::BLOCK / 32, inputs, upcoming, lines };
            for (columns, totals) in self.columns.chunks(at_once).zip(totals.chunks_mut(at_once)) {
                match totals.len() {
                    6 if const { S::LANES == 16 } => step.add::<F, 6>(s, columns, totals),
                    4 => step.add::<F, 4>(s, columns, totals),
                    _ => step.add::<F, 2>(s, columns, totals),
                }
            }
        }
        s.enter(
            #[inline(always)]
            // SAFETY: the promise made to `multiply`.
            || unsafe { self.write::<S, TILES>(0, totals) },
        );
    }

    /// Every input's numbers for each step, and the blocks of weights that they meet.
    #[inline(always)]
    fn steps<F: Format>(&self) -> impl Iterator<Item = (&[Input], usize)> {
        let (all, most) = (self.row_bytes / F::BYTES, DEPTH / F::BLOCK);
        let steps = self.inputs.chunks(self.input_count).enumerate();
        steps.map(move |(step, inputs)| {
            (inputs, if most == 1 { 1 } else { most.min(all - step * most) })
        })
    }

    /// Unpacks `blocks` blocks from byte `start` of the tile's rows.
    unsafe fn unpack<S: Simd, F: Format>(
        &self,
        s: S,
        row: usize,
        start: usize,
        blocks: usize,
        tile: &mut [Strip<S>; STRIPS],
    ) {
        let mut padded;
        let mut first = self.weights.wrapping_add(row * self.row_bytes + start);
        let mut row_stride = self.row_bytes;
        if row + S::LANES > self.rows {
            (padded, row_stride) = ([0; PADDED_BYTES], blocks * F::BYTES);
            let copies = padded[..S::LANES * row_stride].chunks_mut(row_stride);
            for (index, copy) in copies.take(self.rows - row).enumerate() {
                // SAFETY: the row is in the panel.
                unsafe { first.add(index * self.row_bytes).copy_to(copy.as_mut_ptr(), row_stride) };
            }
            first = padded.as_ptr();
        }
        s.enter(
            #[inline(always)]
            move || {
                for block in 0..blocks.min(DEPTH / F::BLOCK) {
                    // SAFETY: there is a row for each lane, in the weights or in the padded copy.
                    let blocks =
                        unsafe { Blocks::new(first.add(block * F::BYTES), row_stride, F::BYTES) };
                    F::unpack(s, blocks, &mut Keeper(&mut tile[block..], PhantomData::<F>));
                }
            },
        );
    }

    /// Writes each column's results for `T` tiles from `row` on.
    #[inline(always)]
    unsafe fn write<S: Simd, const T: usize>(&self, row: usize, totals: &[[S::F; T]]) {
        for (column, totals) in self.columns.iter().zip(totals) {
            // SAFETY: the promise made to `multiply`. A copy of a constant length is not a call.
            unsafe {
                let output = self.outputs.add(column.output * self.output_stride + row);
                match row + T * S::LANES <= self.rows {
                    true => output.cast::<[S::F; T]>().write_unaligned(*totals),
                    false => output.copy_from(totals.as_ptr().cast(), self.rows - row),
                }
            }
        }
    }
}

const fn step_bytes<F: Format>() -> usize {
    DEPTH / F::BLOCK * F::BYTES
}

/// The columns' inputs, with the last repeated to make `N`.
#[inline(always)]
fn pick<'a, const N: usize>(inputs: &'a [Input], columns: &[Column]) -> [&'a Input; N] {
    let mut picked = [&inputs[0]; N];
    for (at, input) in picked.iter_mut().enumerate() {
        *input = &inputs[columns[at.min(columns.len() - 1)].input];
    }
    picked
}

#[inline(always)]
fn prefetch_lines(first: *const u8, count: usize) {
    for line in 0..count {
        prefetch(first.wrapping_add(line.wrapping_mul(CACHE_LINE)));
    }
}

/// Multiplies each strip at once, and meanwhile prefetches the next tile, in a run for each two
/// rows: memory serves that faster than one run, or one for each row. Prefetches that come in
/// bursts are dropped, so each strip does a few.
struct Multiplier<'a, S: Simd, F, const N: usize> {
    sums: StepSums<'a, S, N, 1>,
    block: usize,
    /// How far the first run has come.
    upcoming: *const u8,
    row_bytes: usize,
    format: PhantomData<F>,
}

impl<S: Simd, F: Format, const N: usize> Sink<S> for Multiplier<'_, S, F, N> {
    #[inline(always)]
    fn take(&mut self, s: S, index: usize, strip: Strip<S>) {
        let bytes = (2 * F::BYTES * 32).div_ceil(F::BLOCK);
        for line in 0..bytes.div_ceil(CACHE_LINE) {
            for run in 0..S::LANES / 2 {
                let start = self.row_bytes.wrapping_mul(2 * run);
                prefetch_to_l1(self.upcoming.wrapping_add(start).wrapping_add(line * CACHE_LINE));
            }
        }
        self.upcoming = self.upcoming.wrapping_add(bytes);
        self.sums.add::<F>(s, self.block | index, [&strip]);
    }
}

/// Keeps the parts of each strip that the format uses.
struct Keeper<'a, S: Simd, F>(&'a mut [Strip<S>], PhantomData<F>);

impl<S: Simd, F: Format> Sink<S> for Keeper<'_, S, F> {
    #[inline(always)]
    fn take(&mut self, _: S, index: usize, strip: Strip<S>) {
        let kept = &mut self.0[index];
        kept.quads = strip.quads;
        for group in 0..32 / F::GROUP {
            kept.scales[group] = strip.scales[group];
            if F::HAS_MINS {
                kept.mins[group] = strip.mins[group];
            }
        }
    }
}

/// Unpacked weights, and every input's numbers at the same depth.
struct Step<'a, S: Simd> {
    tiles: &'a [[Strip<S>; STRIPS]; TILES],
    strips: usize,
    inputs: &'a [Input],
    upcoming: *const u8,
    /// To prefetch with each strip.
    lines: usize,
}

impl<S: Simd> Step<'_, S> {
    /// Adds this step's products to the totals of up to `N` columns.
    #[inline(always)]
    fn add<F: Format, const N: usize>(
        &mut self,
        s: S,
        columns: &[Column],
        totals: &mut [[S::F; TILES]],
    ) {
        s.enter(
            #[inline(always)]
            move || {
                let Self { tiles, strips, inputs, mut upcoming, lines } = *self;
                let mut sums = StepSums::<S, N, TILES>::new(s, pick(inputs, columns));
                for &index in &F::ORDER[..strips] {
                    prefetch_lines(upcoming, lines);
                    upcoming = upcoming.wrapping_add(lines.wrapping_mul(CACHE_LINE));
                    sums.add::<F>(s, index, [&tiles[0][index % STRIPS], &tiles[1][index % STRIPS]]);
                }
                sums.add_to::<F>(s, &mut totals.as_chunks_mut().0[0]);
                self.upcoming = upcoming;
            },
        );
    }
}
