//! AVX2 with FMA, and with AVX-VNNI if `VNNI`: a vector is two registers.

use std::arch::x86_64::*;

use super::partial::{copy_part, read_part};
use super::{Bytes, LANES, Lanes, Simd, VECTOR, Vector, lanewise, operators, widened_dot_quads};

#[derive(Clone, Copy)]
pub struct Avx2<const VNNI: bool>(());

/// Made only by an [`Avx2`] token, so it too proves the instruction set.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct YmmPair([__m256i; 2]);

impl<const VNNI: bool> Avx2<VNNI> {
    pub fn is_available() -> bool {
        is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("fma")
            && is_x86_feature_detected!("bmi2")
            && (!VNNI || is_x86_feature_detected!("avxvnni"))
    }

    /// All bits set in the first `count` words, at most 16.
    #[inline(always)]
    fn first_words(self, count: usize) -> YmmPair {
        static MASKS: [[i32; LANES]; 2] = [[-1; LANES], [0; LANES]];
        // SAFETY: a vector that begins in the first row ends within the second.
        unsafe {
            MASKS.as_ptr().cast::<i32>().add(LANES - count).cast::<YmmPair>().read_unaligned()
        }
    }
}

/// Evaluates intrinsics that touch no memory.
macro_rules! avx2 {
    ($($code:tt)*) => {
        // SAFETY: a token or a vector is at hand, which proves the instruction set.
        unsafe { $($code)* }
    };
}

macro_rules! ints {
    ($op:expr, $($vector:expr),*) => {
        YmmPair(avx2!([$op($($vector.0[0]),*), $op($($vector.0[1]),*)]))
    };
}

macro_rules! floats {
    ($op:expr, $($vector:expr),*) => {
        YmmPair(avx2!([
            _mm256_castps_si256($op($(_mm256_castsi256_ps($vector.0[0])),*)),
            _mm256_castps_si256($op($(_mm256_castsi256_ps($vector.0[1])),*)),
        ]))
    };
}

impl<const VNNI: bool> Simd for Avx2<VNNI> {
    type V = YmmPair;

    // Six sums take 12 of the 16 registers.
    const WIDEST_TILE: usize = 1;
    const FLOAT_SUMS: usize = 6;
    const INTEGER_SUMS: usize = 6;
    const BYTES: Bytes = if VNNI { Bytes::Unsigned } else { Bytes::Widened };

    unsafe fn assume_available() -> Self {
        Self(())
    }

    #[inline(always)]
    fn enter<R>(self, body: impl FnOnce() -> R) -> R {
        #[inline(never)]
        #[target_feature(enable = "avx2,fma,bmi2")]
        fn plain<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        #[inline(never)]
        #[target_feature(enable = "avx2,fma,bmi2,avxvnni")]
        fn with_vnni<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        avx2!(if VNNI { with_vnni(body) } else { plain(body) })
    }

    #[inline(always)]
    fn splat_int(self, value: i32) -> YmmPair {
        YmmPair([avx2!(_mm256_set1_epi32(value)); 2])
    }

    #[inline(always)]
    unsafe fn load(self, from: *const u8, len: usize) -> YmmPair {
        // SAFETY: each arm reads `len` bytes, which the caller vouches for.
        YmmPair(unsafe {
            match len {
                VECTOR => from.cast::<[__m256i; 2]>().read_unaligned(),
                32 => [_mm256_loadu_si256(from.cast()), _mm256_setzero_si256()],
                16 => {
                    [_mm256_zextsi128_si256(_mm_loadu_si128(from.cast())), _mm256_setzero_si256()]
                }
                _ => {
                    // Going by way of the stack would stall, as a load cannot join several stores.
                    let (words, rest) = (self.first_words(len / 4), len % 4);
                    let whole = YmmPair([
                        _mm256_maskload_epi32(from.cast(), words.0[0]),
                        _mm256_maskload_epi32(from.wrapping_add(32).cast(), words.0[1]),
                    ]);
                    if rest == 0 {
                        return whole;
                    }
                    let last = self.splat_int(read_part(from.add(len - rest), rest) as i32);
                    whole.xor(last.and(words.xor(self.first_words(len / 4 + 1)))).0
                }
            }
        })
    }

    #[inline(always)]
    unsafe fn load_u8(self, from: *const u8, count: usize) -> YmmPair {
        // SAFETY: passed on from the caller.
        unsafe {
            let bytes = _mm256_castsi256_si128(self.load(from, count).0[0]);
            YmmPair([_mm256_cvtepu8_epi32(bytes), _mm256_cvtepu8_epi32(_mm_srli_si128::<8>(bytes))])
        }
    }

    #[inline(always)]
    unsafe fn load_u8_as_u16(self, from: *const u8, count: usize) -> YmmPair {
        // SAFETY: passed on from the caller.
        unsafe {
            let [low, high] = bytemuck::cast(self.load(from, count).0[0]);
            YmmPair([_mm256_cvtepu8_epi16(low), _mm256_cvtepu8_epi16(high)])
        }
    }

    #[inline(always)]
    unsafe fn load_i8_as_i16(self, from: *const u8) -> YmmPair {
        // SAFETY: passed on from the caller.
        unsafe { load_widened(from) }
    }

    #[inline(always)]
    unsafe fn load_u16(self, from: *const u8, count: usize) -> YmmPair {
        // SAFETY: passed on from the caller.
        unsafe {
            let halves = self.load(from, 2 * count).0[0];
            let (low, high) =
                (_mm256_castsi256_si128(halves), _mm256_extracti128_si256::<1>(halves));
            YmmPair([_mm256_cvtepu16_epi32(low), _mm256_cvtepu16_epi32(high)])
        }
    }

    #[inline(always)]
    fn dot_quads(self, sums: YmmPair, unsigned: YmmPair, signed: YmmPair) -> YmmPair {
        match VNNI {
            true => ints!(_mm256_dpbusd_avx_epi32, sums, unsigned, signed),
            false => widened_dot_quads(self, sums, unsigned, signed),
        }
    }

    #[inline(always)]
    fn high_bytes(self, halves: YmmPair) -> YmmPair {
        ints!(_mm256_srai_epi16::<8>, halves)
    }

    #[inline(always)]
    fn dot_pairs(self, sums: YmmPair, a: YmmPair, b: YmmPair) -> YmmPair {
        if VNNI {
            ints!(_mm256_dpwssd_avx_epi32, sums, a, b)
        } else {
            avx2!(add_products(sums, a, b))
        }
    }

    #[inline(always)]
    fn prefetch(self, address: *const u8) {
        avx2!(_mm_prefetch::<_MM_HINT_T1>(address.cast()))
    }
}

/// Assembly keeps its place in a tile, which has just one register to spare and spills if the
/// compiler moves a load ahead.
///
/// # Safety
/// 32 bytes are readable at `from`.
#[inline]
#[target_feature(enable = "avx2")]
unsafe fn load_widened(from: *const u8) -> YmmPair {
    let (low, high);
    // SAFETY: passed on from the caller.
    unsafe {
        std::arch::asm!(
            "vpmovsxbw {low}, [{from}]",
            "vpmovsxbw {high}, [{from} + 16]",
            from = in(reg) from,
            low = lateout(ymm_reg) low,
            high = lateout(ymm_reg) high,
            options(readonly, nostack, preserves_flags),
        )
    };
    YmmPair([low, high])
}

/// In assembly for the same reason. Both products before both sums is 5% quicker on Zen 3.
#[inline]
#[target_feature(enable = "avx2")]
fn add_products(YmmPair(mut sums): YmmPair, a: YmmPair, b: YmmPair) -> YmmPair {
    avx2!(std::arch::asm!(
        "vpmaddwd {low}, {a_low}, {b_low}",
        "vpmaddwd {high}, {a_high}, {b_high}",
        "vpaddd {sums_low}, {sums_low}, {low}",
        "vpaddd {sums_high}, {sums_high}, {high}",
        sums_low = inout(ymm_reg) sums[0],
        sums_high = inout(ymm_reg) sums[1],
        a_low = in(ymm_reg) a.0[0],
        a_high = in(ymm_reg) a.0[1],
        b_low = in(ymm_reg) b.0[0],
        b_high = in(ymm_reg) b.0[1],
        low = out(ymm_reg) _,
        high = lateout(ymm_reg) _,
        options(nomem, nostack, preserves_flags),
    ));
    YmmPair(sums)
}

operators!(YmmPair, floats, _mm256_add_ps, _mm256_sub_ps, _mm256_mul_ps, _mm256_div_ps);

impl YmmPair {
    /// Reorders the words within each register.
    #[inline(always)]
    fn permute(self, order: [i32; 8]) -> Self {
        ints!(_mm256_permutevar8x32_epi32, self, YmmPair([bytemuck::cast(order); 2]))
    }
}

/// Transposes the square that is one register of each of eight rows.
#[inline(always)]
fn transposed_block(rows: &[YmmPair], register: usize) -> [__m256i; 8] {
    let mut old = [rows[0].0[register]; 8];
    unroll!(8, |row| old[row] = rows[row].0[register]);
    let mut new = old;
    avx2!({
        unroll!(4, |pair| {
            new[2 * pair] = _mm256_unpacklo_epi32(old[2 * pair], old[2 * pair + 1]);
            new[2 * pair + 1] = _mm256_unpackhi_epi32(old[2 * pair], old[2 * pair + 1]);
        });
        unroll!(4, |pair| {
            let first = pair / 2 * 4 + pair % 2;
            old[2 * pair] = _mm256_unpacklo_epi64(new[first], new[first + 2]);
            old[2 * pair + 1] = _mm256_unpackhi_epi64(new[first], new[first + 2]);
        });
        unroll!(4, |row| {
            new[row] = _mm256_permute2x128_si256::<0x20>(old[row], old[row + 4]);
            new[row + 4] = _mm256_permute2x128_si256::<0x31>(old[row], old[row + 4]);
        });
    });
    new
}

impl Lanes for YmmPair {
    #[inline(always)]
    fn filled_int(self, value: i32) -> Self {
        YmmPair([avx2!(_mm256_set1_epi32(value)); 2])
    }

    lanewise! { floats:
        mul_add(factor, addend) => _mm256_fmadd_ps;
        min(other) => _mm256_min_ps;
        max(other) => _mm256_max_ps;
        sqrt() => _mm256_sqrt_ps;
        round() => _mm256_round_ps::<{ _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC }>;
    }

    lanewise! { ints:
        add_int(other) => _mm256_add_epi32;
        sub_int(other) => _mm256_sub_epi32;
        mul_int(other) => _mm256_mullo_epi32;
        and(other) => _mm256_and_si256;
        xor(other) => _mm256_xor_si256;
    }

    #[inline(always)]
    fn if_less(self, other: Self, then: Self, otherwise: Self) -> Self {
        let less = floats!(_mm256_cmp_ps::<_CMP_LT_OQ>, self, other);
        floats!(_mm256_blendv_ps, otherwise, then, less)
    }

    #[inline(always)]
    fn int_to_float(self) -> Self {
        let [low, high] = self.0;
        Self(avx2!([
            _mm256_castps_si256(_mm256_cvtepi32_ps(low)),
            _mm256_castps_si256(_mm256_cvtepi32_ps(high))
        ]))
    }

    #[inline(always)]
    fn round_to_int(self) -> Self {
        let [low, high] = self.0;
        Self(avx2!([
            _mm256_cvtps_epi32(_mm256_castsi256_ps(low)),
            _mm256_cvtps_epi32(_mm256_castsi256_ps(high))
        ]))
    }

    #[inline(always)]
    fn shift_left(self, bits: i32) -> Self {
        ints!(_mm256_sllv_epi32, self, Self([_mm256_set1_epi32(bits); 2]))
    }

    #[inline(always)]
    fn shift_right(self, bits: i32) -> Self {
        ints!(_mm256_srav_epi32, self, Self([_mm256_set1_epi32(bits); 2]))
    }
}

impl Vector for YmmPair {
    #[inline(always)]
    unsafe fn store(self, to: *mut u8, len: usize) {
        // SAFETY: each arm writes `len` bytes, which the caller vouches for.
        unsafe {
            match len {
                VECTOR => to.cast::<Self>().write_unaligned(self),
                32 => _mm256_storeu_si256(to.cast(), self.0[0]),
                16 => _mm_storeu_si128(to.cast(), _mm256_castsi256_si128(self.0[0])),
                _ => copy_part(bytemuck::cast::<_, [u8; VECTOR]>(self.0).as_ptr(), to, len),
            }
        }
    }

    lanewise! { ints:
        max_u8(other) => _mm256_max_epu8;
        max_u16(other) => _mm256_max_epu16;
    }

    #[inline(always)]
    fn narrow_u8<const N: usize>(words: [Self; N], zero: u8) -> Self {
        avx2!({
            let mut halves = [_mm256_set1_epi16(zero.into()); 4];
            for (index, half) in halves.iter_mut().enumerate() {
                let [low, high] = words[index % N].0;
                *half = _mm256_adds_epi16(_mm256_packs_epi32(low, high), *half);
            }
            let bytes = [
                _mm256_packus_epi16(halves[0], halves[1]),
                _mm256_packus_epi16(halves[2], halves[3]),
            ];
            Self(bytes).permute([0, 4, 1, 5, 2, 6, 3, 7])
        })
    }

    #[inline(always)]
    fn narrow_u16(self) -> Self {
        let halves = avx2!(_mm256_packus_epi32(self.0[0], self.0[1]));
        Self([avx2!(_mm256_permute4x64_epi64::<0b11_01_10_00>(halves)); 2])
    }

    #[inline(always)]
    fn interleave_bytes(mut rows: [Self; 4]) -> [Self; 4] {
        for row in &mut rows {
            *row = row.permute([0, 2, 4, 6, 1, 3, 5, 7]);
        }
        let [a, b, c, d] = rows;
        let (ab_low, ab_high) =
            (ints!(_mm256_unpacklo_epi8, a, b), ints!(_mm256_unpackhi_epi8, a, b));
        let (cd_low, cd_high) =
            (ints!(_mm256_unpacklo_epi8, c, d), ints!(_mm256_unpackhi_epi8, c, d));
        let q0 = ints!(_mm256_unpacklo_epi16, ab_low, cd_low).0;
        let q1 = ints!(_mm256_unpackhi_epi16, ab_low, cd_low).0;
        let q2 = ints!(_mm256_unpacklo_epi16, ab_high, cd_high).0;
        let q3 = ints!(_mm256_unpackhi_epi16, ab_high, cd_high).0;
        [Self([q0[0], q1[0]]), Self([q2[0], q3[0]]), Self([q0[1], q1[1]]), Self([q2[1], q3[1]])]
    }

    #[inline(always)]
    fn interleave_halves([a, b]: [Self; 2]) -> [Self; 2] {
        let (a, b) = (a.permute([0, 1, 4, 5, 2, 3, 6, 7]), b.permute([0, 1, 4, 5, 2, 3, 6, 7]));
        let (low, high) =
            (ints!(_mm256_unpacklo_epi16, a, b).0, ints!(_mm256_unpackhi_epi16, a, b).0);
        [Self([low[0], high[0]]), Self([low[1], high[1]])]
    }

    #[inline(always)]
    fn transpose(square: &mut [Self; LANES]) {
        let rows = *square;
        unroll!(2, |down| unroll!(2, |across| {
            let block = transposed_block(&rows[8 * down..], across);
            unroll!(8, |row| square[8 * across + row].0[down] = block[row]);
        }));
    }

    #[inline(always)]
    fn swap_lanes(self, distance: usize) -> Self {
        match distance {
            8 => Self([self.0[1], self.0[0]]),
            4 => ints!(_mm256_permute4x64_epi64::<0b01_00_11_10>, self),
            2 => ints!(_mm256_shuffle_epi32::<0b01_00_11_10>, self),
            _ => ints!(_mm256_shuffle_epi32::<0b10_11_00_01>, self),
        }
    }

    #[inline(always)]
    fn look_up(self, table: &[u8; 256]) -> Self {
        let rows: [__m128i; 16] = bytemuck::cast(*table);
        let splat = |byte| Self([bytemuck::cast([byte; 32]); 2]);
        let (mut index, mut found) = (self, splat(0_u8));
        for row in rows {
            // Only an index below 16 keeps its top bit clear, and the shuffle zeroes the others.
            let row = Self([avx2!(_mm256_broadcastsi128_si256(row)); 2]);
            let selector = ints!(_mm256_adds_epu8, index, splat(0x70));
            found = found.xor(ints!(_mm256_shuffle_epi8, row, selector));
            index = ints!(_mm256_sub_epi8, index, splat(16));
        }
        found
    }
}
