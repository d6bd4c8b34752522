//! The vector operations that the kernels are written in, for each instruction set.
//!
//! A value of a [`Simd`] type proves that the processor has its instructions. Code that is generic
//! over one must be `#[inline(always)]` up to a call of [`Simd::enter`], closures too, or it is
//! compiled without those instructions and each operation becomes a call.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

#[derive(Clone, Copy, Debug)]
pub enum InstructionSet {
    Avx512Vnni(Zmm),
    AvxVnni(Ymm<true>),
    Avx2(Ymm<false>),
}

/// 256-bit registers.
#[derive(Clone, Copy, Debug)]
pub struct Ymm<const VNNI: bool>(());

/// 512-bit registers.
#[derive(Clone, Copy, Debug)]
pub struct Zmm(());

impl InstructionSet {
    /// Those of this processor, fastest first.
    pub fn available() -> impl Iterator<Item = Self> {
        let avx2 = is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("fma")
            && is_x86_feature_detected!("f16c");
        let avx512 = is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512dq")
            && is_x86_feature_detected!("avx512vl")
            && is_x86_feature_detected!("avx512vnni");
        [
            (avx2 && avx512).then_some(Self::Avx512Vnni(Zmm(()))),
            (avx2 && is_x86_feature_detected!("avxvnni")).then_some(Self::AvxVnni(Ymm(()))),
            avx2.then_some(Self::Avx2(Ymm(()))),
        ]
        .into_iter()
        .flatten()
    }

    pub fn best() -> Option<Self> {
        Self::available().next()
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Avx512Vnni(_) => "AVX-512 VNNI",
            Self::AvxVnni(_) => "AVX-VNNI",
            Self::Avx2(_) => "AVX2",
        }
    }
}

impl Ymm<true> {
    pub fn without_vnni(self) -> Ymm<false> {
        Ymm(())
    }
}

pub trait Registers: Copy {
    /// 32-bit floats.
    type F: Copy;
    /// 32-bit integers, or four times as many bytes.
    type I: Copy;
    const LANES: usize;
    /// Whether [`Simd::add_dots`] may be called.
    const VNNI: bool;

    /// Calls `body` in a function of its own that is compiled for this instruction set.
    fn enter<R>(self, body: impl FnOnce() -> R) -> R;
}

macro_rules! call_with_features {
    ($features:literal, $body:ident) => {{
        #[inline(never)]
        #[target_feature(enable = $features)]
        fn call<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: `InstructionSet::available` detected these features before it made the caller.
        unsafe { call($body) }
    }};
}

impl<const VNNI: bool> Registers for Ymm<VNNI> {
    type F = __m256;
    type I = __m256i;
    const LANES: usize = 8;
    const VNNI: bool = VNNI;

    #[inline(always)]
    fn enter<R>(self, body: impl FnOnce() -> R) -> R {
        if VNNI {
            call_with_features!("avx2,fma,f16c,avxvnni", body)
        } else {
            call_with_features!("avx2,fma,f16c", body)
        }
    }
}

impl Registers for Zmm {
    type F = __m512;
    type I = __m512i;
    const LANES: usize = 16;
    const VNNI: bool = true;

    #[inline(always)]
    fn enter<R>(self, body: impl FnOnce() -> R) -> R {
        call_with_features!("avx512bw,avx512dq,avx512vl,avx512vnni", body)
    }
}

/// Declares [`Simd`] from a table of signatures, each with its 256-bit and its 512-bit body.
macro_rules! operations {
    ($(
        $(#[$doc:meta])*
        [$($safety:tt)?] $name:ident($($argument:ident: $kind:ty),*) -> $result:ty = $ymm:expr, $zmm:expr;
    )*) => {
        /// The `unsafe` operations touch one register's worth of numbers at an address, which
        /// must be valid for that and need not be aligned.
        #[allow(clippy::missing_safety_doc)]
        pub trait Simd: Registers {
            $($(#[$doc])* $($safety)? fn $name(self, $($argument: $kind),*) -> $result;)*
        }

        impl<const VNNI: bool> Simd for Ymm<VNNI> {
            $(#[inline(always)] $($safety)? fn $name(self, $($argument: $kind),*) -> $result {
                // SAFETY: `self` proves the instructions, and the caller any address.
                unsafe { $ymm }
            })*
        }

        impl Simd for Zmm {
            $(#[inline(always)] $($safety)? fn $name(self, $($argument: $kind),*) -> $result {
                // SAFETY: `self` proves the instructions, and the caller any address.
                unsafe { $zmm }
            })*
        }
    };
}

const NEAREST: i32 = _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC;

operations! {
    [] splat(a: f32) -> Self::F = _mm256_set1_ps(a), _mm512_set1_ps(a);
    [] add(a: Self::F, b: Self::F) -> Self::F = _mm256_add_ps(a, b), _mm512_add_ps(a, b);
    [] sub(a: Self::F, b: Self::F) -> Self::F = _mm256_sub_ps(a, b), _mm512_sub_ps(a, b);
    [] mul(a: Self::F, b: Self::F) -> Self::F = _mm256_mul_ps(a, b), _mm512_mul_ps(a, b);
    [] div(a: Self::F, b: Self::F) -> Self::F = _mm256_div_ps(a, b), _mm512_div_ps(a, b);
    [] min(a: Self::F, b: Self::F) -> Self::F = _mm256_min_ps(a, b), _mm512_min_ps(a, b);
    [] max(a: Self::F, b: Self::F) -> Self::F = _mm256_max_ps(a, b), _mm512_max_ps(a, b);
    /// `a × b + c`, rounded once.
    [] mul_add(a: Self::F, b: Self::F, c: Self::F) -> Self::F =
        _mm256_fmadd_ps(a, b, c), _mm512_fmadd_ps(a, b, c);
    [] round(a: Self::F) -> Self::F = _mm256_round_ps::<NEAREST>(a), _mm512_roundscale_ps::<NEAREST>(a);
    /// `value`, but zero where `a < b`.
    [] zero_if_less(a: Self::F, b: Self::F, value: Self::F) -> Self::F =
        _mm256_andnot_ps(_mm256_cmp_ps::<_CMP_LT_OQ>(a, b), value),
        _mm512_maskz_mov_ps(_mm512_cmp_ps_mask::<_CMP_NLT_UQ>(a, b), value);
    /// A bit for each lane, set where `a > b`.
    [] greater(a: Self::F, b: Self::F) -> u64 =
        _mm256_movemask_ps(_mm256_cmp_ps::<_CMP_GT_OQ>(a, b)) as u64,
        _mm512_cmp_ps_mask::<_CMP_GT_OQ>(a, b).into();
    [] highest(a: Self::F) -> f32 = highest_of_eight(a), _mm512_reduce_max_ps(a);
    [] sum(a: Self::F) -> f32 =
        sum_of_eight(a), sum_of_eight(_mm256_add_ps(_mm512_castps512_ps256(a), _mm512_extractf32x8_ps::<1>(a)));

    [] to_bits(a: Self::F) -> Self::I = _mm256_castps_si256(a), _mm512_castps_si512(a);
    [] as_float(a: Self::I) -> Self::F = _mm256_castsi256_ps(a), _mm512_castsi512_ps(a);
    [] convert(a: Self::I) -> Self::F = _mm256_cvtepi32_ps(a), _mm512_cvtepi32_ps(a);
    /// The 16-bit float in the low half of each lane.
    [] convert_half(a: Self::I) -> Self::F =
        {
            let a = _mm256_blend_epi16::<0xaa>(a, _mm256_setzero_si256());
            _mm256_cvtph_ps(_mm_packus_epi32(_mm256_castsi256_si128(a), _mm256_extracti128_si256::<1>(a)))
        },
        _mm512_cvtph_ps(_mm512_cvtepi32_epi16(a));

    [] splat_int(a: i32) -> Self::I = _mm256_set1_epi32(a), _mm512_set1_epi32(a);
    [] add_int(a: Self::I, b: Self::I) -> Self::I = _mm256_add_epi32(a, b), _mm512_add_epi32(a, b);
    [] mul_int(a: Self::I, b: i32) -> Self::I =
        _mm256_mullo_epi32(a, _mm256_set1_epi32(b)), _mm512_mullo_epi32(a, _mm512_set1_epi32(b));
    [] and(a: Self::I, mask: u32) -> Self::I =
        _mm256_and_si256(a, _mm256_set1_epi32(mask as i32)),
        _mm512_and_si512(a, _mm512_set1_epi32(mask as i32));
    [] or(a: Self::I, b: Self::I) -> Self::I = _mm256_or_si256(a, b), _mm512_or_si512(a, b);
    [] shl(a: Self::I, by: usize) -> Self::I =
        _mm256_sllv_epi32(a, _mm256_set1_epi32(by as i32)),
        _mm512_sllv_epi32(a, _mm512_set1_epi32(by as i32));
    [] shr(a: Self::I, by: usize) -> Self::I =
        _mm256_srlv_epi32(a, _mm256_set1_epi32(by as i32)),
        _mm512_srlv_epi32(a, _mm512_set1_epi32(by as i32));
    [] shr_signed(a: Self::I, by: usize) -> Self::I =
        _mm256_srav_epi32(a, _mm256_set1_epi32(by as i32)),
        _mm512_srav_epi32(a, _mm512_set1_epi32(by as i32));

    [] add_bytes(a: Self::I, b: u8) -> Self::I =
        _mm256_add_epi8(a, _mm256_set1_epi8(b as i8)), _mm512_add_epi8(a, _mm512_set1_epi8(b as i8));
    [] abs_bytes(a: Self::I) -> Self::I = _mm256_abs_epi8(a), _mm512_abs_epi8(a);
    /// The bytes of `a`, negated where those of `signs` are negative, and any where they are zero.
    [] sign_bytes(a: Self::I, signs: Self::I) -> Self::I =
        _mm256_sign_epi8(a, signs),
        _mm512_mask_sub_epi8(a, _mm512_movepi8_mask(signs), _mm512_setzero_si512(), a);
    /// The table's entry for each byte, which is below 16.
    [] look_up(table: [i8; 16], a: Self::I) -> Self::I =
        _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(bytemuck::cast(table)), a),
        _mm512_shuffle_epi8(_mm512_broadcast_i32x4(bytemuck::cast(table)), a);
    /// Adds four products of unsigned and signed bytes to each lane.
    [] add_dots(sums: Self::I, unsigned: Self::I, signed: Self::I) -> Self::I =
        { assert!(VNNI); _mm256_dpbusd_avx_epi32(sums, unsigned, signed) },
        _mm512_dpbusd_epi32(sums, unsigned, signed);
    /// Adds two products of unsigned and signed bytes to each half of a lane, which must hold them.
    [] add_pairs(sums: Self::I, unsigned: Self::I, signed: Self::I) -> Self::I =
        _mm256_add_epi16(sums, _mm256_maddubs_epi16(unsigned, signed)),
        _mm512_add_epi16(sums, _mm512_maddubs_epi16(unsigned, signed));
    /// The sum of the two halves of each lane.
    [] join_pairs(a: Self::I) -> Self::I =
        _mm256_madd_epi16(a, _mm256_set1_epi16(1)), _mm512_madd_epi16(a, _mm512_set1_epi16(1));

    /// Within each 128 bits, alternate lanes of `a` and `b`.
    [] zip_lanes(a: Self::I, b: Self::I) -> [Self::I; 2] =
        [_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b)],
        [_mm512_unpacklo_epi32(a, b), _mm512_unpackhi_epi32(a, b)];
    /// The even 128-bit parts of `a` and then `b`, and the odd ones.
    [] unzip_parts(a: Self::I, b: Self::I) -> [Self::I; 2] =
        [_mm256_permute2x128_si256::<0x20>(a, b), _mm256_permute2x128_si256::<0x31>(a, b)],
        [_mm512_shuffle_i32x4::<0x88>(a, b), _mm512_shuffle_i32x4::<0xdd>(a, b)];

    [unsafe] load(at: *const f32) -> Self::F = _mm256_loadu_ps(at), _mm512_loadu_ps(at);
    [unsafe] store(at: *mut f32, a: Self::F) -> () = _mm256_storeu_ps(at, a), _mm512_storeu_ps(at, a);
    [unsafe] load_halves(at: *const u16) -> Self::F =
        _mm256_cvtph_ps(_mm_loadu_si128(at.cast())), _mm512_cvtph_ps(_mm256_loadu_si256(at.cast()));
    [] splat_half(a: u16) -> Self::F =
        _mm256_cvtph_ps(_mm_set1_epi16(a as i16)), _mm512_cvtph_ps(_mm256_set1_epi16(a as i16));
    /// An unsigned 16-bit number for each lane.
    [unsafe] load_shorts(at: *const u16) -> Self::I =
        _mm256_cvtepu16_epi32(_mm_loadu_si128(at.cast())), _mm512_cvtepu16_epi32(_mm256_loadu_si256(at.cast()));
    /// A signed byte for each lane.
    [unsafe] load_bytes(at: *const i8) -> Self::I =
        _mm256_cvtepi8_epi32(_mm_loadl_epi64(at.cast())), _mm512_cvtepi8_epi32(_mm_loadu_si128(at.cast()));
    /// Each 128-bit part from an address of its own, `stride` bytes after the last.
    [unsafe] load_parts(at: *const u8, stride: usize) -> Self::I =
        _mm256_loadu2_m128i(at.add(stride).cast(), at.cast()),
        {
            let second = at.add(stride);
            let (third, fourth) = (second.add(stride), second.add(stride).add(stride));
            let parts = _mm512_castsi256_si512(_mm256_loadu2_m128i(second.cast(), at.cast()));
            let parts = _mm512_inserti32x4::<2>(parts, _mm_loadu_si128(third.cast()));
            _mm512_inserti32x4::<3>(parts, _mm_loadu_si128(fourth.cast()))
        };
    /// The same for each 256-bit part.
    [unsafe] load_double_parts(at: *const u8, _stride: usize) -> Self::I =
        _mm256_loadu_si256(at.cast()),
        {
            let first = _mm512_castsi256_si512(_mm256_loadu_si256(at.cast()));
            _mm512_inserti64x4::<1>(first, _mm256_loadu_si256(at.add(_stride).cast()))
        };
}

#[inline]
#[target_feature(enable = "avx2")]
pub fn highest_of_eight(a: __m256) -> f32 {
    let a = _mm_max_ps(_mm256_castps256_ps128(a), _mm256_extractf128_ps::<1>(a));
    let a = _mm_max_ps(a, _mm_movehl_ps(a, a));
    _mm_cvtss_f32(_mm_max_ss(a, _mm_movehdup_ps(a)))
}

#[inline]
#[target_feature(enable = "avx2")]
fn sum_of_eight(a: __m256) -> f32 {
    let [a, b, c, d]: [f32; 4] =
        bytemuck::cast(_mm_add_ps(_mm256_castps256_ps128(a), _mm256_extractf128_ps::<1>(a)));
    (a + c) + (b + d)
}

/// Transposes the 4×4 square of lanes in each 128-bit part.
#[inline(always)]
pub fn transpose_parts<S: Simd>(s: S, [a, b, c, d]: [S::I; 4]) -> [S::I; 4] {
    let ([a, b], [c, d]) = (s.zip_lanes(a, c), s.zip_lanes(b, d));
    let ([a, b], [c, d]) = (s.zip_lanes(a, c), s.zip_lanes(b, d));
    [a, b, c, d]
}

/// Transposes the square of the first `S::LANES` registers.
#[inline(always)]
pub fn transpose<S: Simd>(s: S, square: &mut [S::I; 16]) {
    let parts = S::LANES / 4;
    let fours = square.as_chunks_mut::<4>().0;
    for four in &mut fours[..parts] {
        *four = transpose_parts(s, *four);
    }
    for _ in 0..parts.ilog2() {
        let before = [fours[0], fours[1], fours[2], fours[3]];
        for pair in 0..parts / 2 {
            for at in 0..4 {
                [fours[pair][at], fours[parts / 2 + pair][at]] =
                    s.unzip_parts(before[2 * pair][at], before[2 * pair + 1][at]);
            }
        }
    }
}

pub const CACHE_LINE: usize = 64;

/// Starts to fetch a line into the L2 cache. Any address will do.
#[inline(always)]
pub fn prefetch(address: *const u8) {
    // SAFETY: every x86-64 has SSE, and a prefetch cannot fault.
    unsafe { _mm_prefetch::<_MM_HINT_T1>(address.cast()) }
}

#[inline(always)]
pub fn prefetch_to_l1(address: *const u8) {
    // SAFETY: as for `prefetch`.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
}
