//! ggml's block formats, each unpacked to bytes and scales with a row in every lane.

use super::blocks::Blocks;
use crate::engine::kernels::simd::Simd;

/// The weights of a row in one step of a product: a block of the K types, or eight of the others.
pub const DEPTH: usize = 256;
/// The strips in that depth.
pub const STRIPS: usize = 8;

/// 32 weights of `S::LANES` rows. A weight is `scale × (byte − offset) − min`.
#[derive(Clone, Copy)]
pub struct Strip<S: Simd> {
    /// A lane holds four consecutive weights of its row.
    pub quads: [S::I; 8],
    /// For each of its one or two groups.
    pub scales: [S::F; 2],
    pub mins: [S::F; 2],
}

impl<S: Simd> Strip<S> {
    #[inline(always)]
    pub fn new(s: S, quads: [S::I; 8], scales: [S::F; 2]) -> Self {
        Self { quads, scales, mins: [s.splat(0.0); 2] }
    }
}

/// Takes each strip of a block, with its number in the block.
pub trait Sink<S: Simd> {
    fn take(&mut self, s: S, index: usize, strip: Strip<S>);
}

pub trait Format {
    /// The weights in a block, and the bytes that it takes.
    const BLOCK: usize;
    const BYTES: usize;
    /// The weights that share a scale.
    const GROUP: usize = 32;
    /// What makes the lowest weight's byte zero or more, and the highest byte then.
    const OFFSET: u8;
    const HIGHEST: u8;
    /// A format with mins has no offset.
    const HAS_MINS: bool = false;
    /// The order in which a step's strips are unpacked, and so summed.
    const ORDER: [usize; STRIPS] = [0, 1, 2, 3, 4, 5, 6, 7];

    fn unpack<S: Simd>(s: S, blocks: Blocks, sink: &mut impl Sink<S>);
}

/// Whether the bytes are left signed. Without VNNI, two full unsigned ones overflow a pair's sum.
pub const fn is_signed<S: Simd, F: Format>() -> bool {
    !S::VNNI && F::HIGHEST > 127
}

pub const fn offset<S: Simd, F: Format>() -> u8 {
    if is_signed::<S, F>() { 0 } else { F::OFFSET }
}

/// `count` bits of each byte, from bit `from` on, moved to start at bit `to`.
#[inline(always)]
fn bits<S: Simd>(s: S, word: S::I, from: usize, count: usize, to: usize) -> S::I {
    s.and(s.shl(s.shr(word, from), to), 0x0101_0101 * (((1 << count) - 1) << to))
}

/// The lowest `count` bits of each byte of `words`, from bit `from` on.
#[inline(always)]
fn fields<S: Simd>(s: S, mut words: [S::I; 8], from: usize, count: usize) -> [S::I; 8] {
    for word in &mut words {
        *word = bits(s, *word, from, count, 0);
    }
    words
}

/// `lows`, with `count` bits of each byte of `highs` moved from bit `from` to bit `to`.
#[inline(always)]
fn with_high_bits<S: Simd>(
    s: S,
    mut lows: [S::I; 8],
    highs: &[S::I; 8],
    [from, count, to]: [usize; 3],
) -> [S::I; 8] {
    for at in 0..8 {
        lows[at] = s.or(lows[at], bits(s, highs[at], from, count, to));
    }
    lows
}

/// Byte number `index` of the words, as an unsigned number.
#[inline(always)]
fn byte<S: Simd>(s: S, words: &[S::I], index: usize) -> S::F {
    s.convert(s.and(s.shr(words[index / 4], 8 * (index % 4)), 0xff))
}

#[inline(always)]
fn signed_byte<S: Simd>(s: S, words: &[S::I], index: usize) -> S::F {
    s.convert(s.shr_signed(s.shl(words[index / 4], 24 - 8 * (index % 4)), 24))
}

/// The low nibbles of four words, and then their high ones.
#[inline(always)]
fn nibbles<S: Simd>(s: S, words: &[S::I]) -> [S::I; 8] {
    let mut quads = [s.splat_int(0); 8];
    for quad in 0..8 {
        quads[quad] = bits(s, words[quad % 4], quad / 4 * 4, 4, 0);
    }
    quads
}

/// The same, for nibbles that index a table of weights.
#[inline(always)]
fn looked_up<S: Simd, F: Format>(s: S, words: &[S::I], mut table: [i8; 16]) -> [S::I; 8] {
    for entry in &mut table {
        *entry = entry.wrapping_add_unsigned(offset::<S, F>());
    }
    let mut quads = nibbles(s, words);
    for quad in &mut quads {
        *quad = s.look_up(table, *quad);
    }
    quads
}

/// The 16-bit float at the start of each block.
#[inline(always)]
fn leading_scale<S: Simd>(s: S, blocks: Blocks) -> [S::F; 2] {
    [s.convert_half(blocks.four_words(s, 0)[0]); 2]
}

const NONLINEAR: [i8; 16] =
    [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];
/// Twice the values of a 4-bit float.
const DOUBLED_E2M1: [i8; 16] = [0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12];

/// A 16-bit scale, and 32 nibbles.
pub struct Q4_0;

impl Format for Q4_0 {
    const BLOCK: usize = 32;
    const BYTES: usize = 18;
    const OFFSET: u8 = 8;
    const HIGHEST: u8 = 15;

    #[inline(always)]
    fn unpack<S: Simd>(s: S, blocks: Blocks, sink: &mut impl Sink<S>) {
        let quads = nibbles(s, &blocks.four_words(s, 2));
        sink.take(s, 0, Strip::new(s, quads, leading_scale(s, blocks)));
    }
}

/// A 16-bit scale, 32 fifth bits, and 32 nibbles. Q4_K_M has it where rows are not whole K blocks.
pub struct Q5_0;

impl Format for Q5_0 {
    const BLOCK: usize = 32;
    const BYTES: usize = 22;
    const OFFSET: u8 = 16;
    const HIGHEST: u8 = 31;

    #[inline(always)]
    fn unpack<S: Simd>(s: S, blocks: Blocks, sink: &mut impl Sink<S>) {
        let (head, mut quads) = (blocks.four_words(s, 0), nibbles(s, &blocks.four_words(s, 6)));
        let fifths = s.or(s.shr(head[0], 16), s.shl(head[1], 16));
        for (at, quad) in quads.iter_mut().enumerate() {
            // The product has a copy of each of four bits at bit 4 of its own byte.
            let spread = s.mul_int(s.and(s.shr(fifths, 4 * at), 0xf), 0x0204_0810);
            *quad = s.or(*quad, s.and(spread, 0x1010_1010));
        }
        sink.take(s, 0, Strip::new(s, quads, [s.convert_half(head[0]); 2]));
    }
}

/// A 16-bit scale, and 32 signed bytes.
pub struct Q8_0;

impl Format for Q8_0 {
    const BLOCK: usize = 32;
    const BYTES: usize = 34;
    const OFFSET: u8 = 128;
    const HIGHEST: u8 = 255;

    #[inline(always)]
    fn unpack<S: Simd>(s: S, blocks: Blocks, sink: &mut impl Sink<S>) {
        let mut quads = blocks.eight_words(s, 2);
        for quad in &mut quads {
            *quad = s.add_bytes(*quad, offset::<S, Self>());
        }
        sink.take(s, 0, Strip::new(s, quads, leading_scale(s, blocks)));
    }
}

/// A 16-bit scale, and 32 indices.
pub struct Iq4Nl;

impl Format for Iq4Nl {
    const BLOCK: usize = 32;
    const BYTES: usize = 18;
    const OFFSET: u8 = 127;
    const HIGHEST: u8 = 240;

    #[inline(always)]
    fn unpack<S: Simd>(s: S, blocks: Blocks, sink: &mut impl Sink<S>) {
        let quads = looked_up::<S, Self>(s, &blocks.four_words(s, 2), NONLINEAR);
        sink.take(s, 0, Strip::new(s, quads, leading_scale(s, blocks)));
    }
}

/// A scale that is only an exponent, and 32 4-bit floats.
pub struct Mxfp4;

impl Format for Mxfp4 {
    const BLOCK: usize = 32;
    const BYTES: usize = 17;
    const OFFSET: u8 = 12;
    const HIGHEST: u8 = 24;

    #[inline(always)]
    fn unpack<S: Simd>(s: S, blocks: Blocks, sink: &mut impl Sink<S>) {
        // Half of the scale, as the table is doubled. The two below 2^-126 become zero.
        let exponent = s.add_int(s.and(blocks.four_words(s, 0)[0], 0xff), s.splat_int(-1));
        let scale = s.max(s.as_float(s.shl(exponent, 23)), s.splat(0.0));
        let quads = looked_up::<S, Self>(s, &blocks.four_words(s, 1), DOUBLED_E2M1);
        sink.take(s, 0, Strip::new(s, quads, [scale; 2]));
    }
}

/// A 16-bit unit, the high 2 and the low 4 bits of 8 groups' scales, and 256 indices.
pub struct Iq4Xs;

impl Format for Iq4Xs {
    const BLOCK: usize = 256;
    const BYTES: usize = 136;
    const OFFSET: u8 = Iq4Nl::OFFSET;
    const HIGHEST: u8 = Iq4Nl::HIGHEST;

    #[inline(always)]
    fn unpack<S: Simd>(s: S, blocks: Blocks, sink: &mut impl Sink<S>) {
        let head = blocks.four_words(s, 0);
        let unit = s.convert_half(head[0]);
        for index in 0..STRIPS {
            let low = s.and(s.shr(head[1], 4 * index), 0xf);
            let high = s.and(s.shr(head[0], 12 + 2 * index), 0x30);
            let scale = s.mul(unit, s.sub(s.convert(s.or(low, high)), s.splat(32.0)));
            let quads = looked_up::<S, Self>(s, &blocks.four_words(s, 8 + 16 * index), NONLINEAR);
            sink.take(s, index, Strip::new(s, quads, [scale; 2]));
        }
    }
}

/// The start of Q4_K and Q5_K: 16-bit units for scales and mins, and 6 bits of each for 8 groups.
struct ScalesAndMins<S: Simd> {
    units: [S::F; 2],
    scales: [S::I; 2],
    mins: [S::I; 2],
}

impl<S: Simd> ScalesAndMins<S> {
    #[inline(always)]
    fn read(s: S, blocks: Blocks) -> Self {
        let [units, scales, mins, rest] = blocks.four_words(s, 0);
        Self {
            units: [s.convert_half(units), s.convert_half(s.shr(units, 16))],
            scales: [
                bits(s, scales, 0, 6, 0),
                s.or(bits(s, rest, 0, 4, 0), bits(s, scales, 6, 2, 4)),
            ],
            mins: [bits(s, mins, 0, 6, 0), s.or(bits(s, rest, 4, 4, 0), bits(s, mins, 6, 2, 4))],
        }
    }

    #[inline(always)]
    fn send(&self, s: S, index: usize, quads: [S::I; 8], sink: &mut impl Sink<S>) {
        let scale = s.mul(self.units[0], byte(s, &self.scales, index));
        let min = s.mul(self.units[1], byte(s, &self.mins, index));
        sink.take(s, index, Strip { quads, scales: [scale; 2], mins: [min; 2] });
    }
}

/// Scales and mins, and 256 nibbles. Each 32 bytes hold one strip below the next.
pub struct Q4K;

impl Format for Q4K {
    const BLOCK: usize = 256;
    const BYTES: usize = 144;
    const OFFSET: u8 = 0;
    const HIGHEST: u8 = 15;
    const HAS_MINS: bool = true;

    #[inline(always)]
    fn unpack<S: Simd>(s: S, blocks: Blocks, sink: &mut impl Sink<S>) {
        let head = ScalesAndMins::read(s, blocks);
        for pair in 0..4 {
            let words = blocks.eight_words(s, 16 + 32 * pair);
            head.send(s, 2 * pair, fields(s, words, 0, 4), sink);
            head.send(s, 2 * pair + 1, fields(s, words, 4, 4), sink);
        }
    }
}

/// Q4_K with 32 bytes before the nibbles, whose bit `n` is the fifth for strip `n`.
pub struct Q5K;

impl Format for Q5K {
    const BLOCK: usize = 256;
    const BYTES: usize = 176;
    const OFFSET: u8 = 0;
    const HIGHEST: u8 = 31;
    const HAS_MINS: bool = true;

    #[inline(always)]
    fn unpack<S: Simd>(s: S, blocks: Blocks, sink: &mut impl Sink<S>) {
        let (head, fifths) = (ScalesAndMins::read(s, blocks), blocks.eight_words(s, 16));
        for pair in 0..4 {
            let (words, low, high) =
                (blocks.eight_words(s, 48 + 32 * pair), 2 * pair, 2 * pair + 1);
            head.send(
                s,
                low,
                with_high_bits(s, fields(s, words, 0, 4), &fifths, [low, 1, 4]),
                sink,
            );
            head.send(
                s,
                high,
                with_high_bits(s, fields(s, words, 4, 4), &fifths, [high, 1, 4]),
                sink,
            );
        }
    }
}

/// 256 nibbles, 256 high pairs of bits, a signed byte for each of 16 groups, and a 16-bit unit.
/// Each 32 bytes of nibbles hold a strip below the next but one.
pub struct Q6K;

impl Q6K {
    #[inline(always)]
    fn strip<S: Simd>(
        s: S,
        index: usize,
        [lows, highs]: [&[S::I; 8]; 2],
        unit: S::F,
        scales: &[S::I],
    ) -> Strip<S> {
        let quads =
            with_high_bits(s, fields(s, *lows, index / 2 % 2 * 4, 4), highs, [index % 4 * 2, 2, 4]);
        let (first, second) =
            (signed_byte(s, scales, 2 * index), signed_byte(s, scales, 2 * index + 1));
        Strip::new(s, quads, [s.mul(unit, first), s.mul(unit, second)])
    }
}

impl Format for Q6K {
    const BLOCK: usize = 256;
    const BYTES: usize = 210;
    const GROUP: usize = 16;
    const OFFSET: u8 = 32;
    const HIGHEST: u8 = 63;
    const ORDER: [usize; STRIPS] = [0, 2, 1, 3, 4, 6, 5, 7];

    #[inline(always)]
    fn unpack<S: Simd>(s: S, blocks: Blocks, sink: &mut impl Sink<S>) {
        let scales = blocks.four_words(s, 192);
        let unit = s.convert_half(s.shr(blocks.four_words(s, 194)[3], 16));
        for half in 0..2 {
            let highs = blocks.eight_words(s, 128 + 32 * half);
            for side in 0..2 {
                let (lows, index) = (blocks.eight_words(s, 64 * half + 32 * side), 4 * half + side);
                sink.take(s, index, Self::strip(s, index, [&lows, &highs], unit, &scales));
                sink.take(s, index + 2, Self::strip(s, index + 2, [&lows, &highs], unit, &scales));
            }
        }
    }
}

/// A 4-bit scale and min for each of 16 groups, 256 pairs of bits, and two 16-bit units.
pub struct Q2K;

impl Format for Q2K {
    const BLOCK: usize = 256;
    const BYTES: usize = 84;
    const GROUP: usize = 16;
    const OFFSET: u8 = 0;
    const HIGHEST: u8 = 3;
    const HAS_MINS: bool = true;

    #[inline(always)]
    fn unpack<S: Simd>(s: S, blocks: Blocks, sink: &mut impl Sink<S>) {
        let (both, units) = (nibbles(s, &blocks.four_words(s, 0)), blocks.four_words(s, 68)[3]);
        let (scale_unit, min_unit) = (s.convert_half(units), s.convert_half(s.shr(units, 16)));
        for half in 0..2 {
            let words = blocks.eight_words(s, 16 + 32 * half);
            for index in 4 * half..4 * half + 4 {
                let mut strip = Strip::new(s, fields(s, words, index % 4 * 2, 2), [scale_unit; 2]);
                for group in 0..2 {
                    strip.scales[group] = s.mul(scale_unit, byte(s, &both[..4], 2 * index + group));
                    strip.mins[group] = s.mul(min_unit, byte(s, &both[4..], 2 * index + group));
                }
                sink.take(s, index, strip);
            }
        }
    }
}
