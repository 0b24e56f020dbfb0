//! The vector trait that every kernel is written against.
//!
//! A vector is 16 words of 32 bits on every instruction set, held in as many registers as that
//! takes. So sums are taken in one order everywhere, and a vector is a cache line.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod bf16;
mod interleaved;
#[cfg(target_arch = "aarch64")]
mod neon;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod partial;
mod portable;

use std::ops::{Add, Div, Mul, Sub};

pub use interleaved::Interleaved;
pub(crate) use interleaved::map_interleaved;
#[cfg(target_arch = "aarch64")]
pub use neon::{DOTPROD, I8MM, Neon};
pub use portable::Portable;
use serde::{Deserialize, Serialize};
#[cfg(target_arch = "x86_64")]
pub use {avx2::Avx2, avx512::Avx512};

/// Words in a vector.
pub const LANES: usize = 16;
/// Bytes in a vector.
pub const VECTOR: usize = 64;

/// The form in which an instruction set multiplies 8-bit inputs by signed 8-bit weights.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Bytes {
    /// Four codes at a time.
    Unsigned,
    /// Four at a time, less 128.
    Signed,
    /// Eight of those at a time, for two rows at once.
    SignedOctets,
    /// Two at a time, as half-words, since the multiplication of bytes would saturate.
    Widened,
}

impl Bytes {
    /// A vector of 8-bit codes, as [`Simd::dot_quads`] takes them.
    #[inline(always)]
    pub fn of_codes<V: Lanes>(self, codes: V) -> V {
        match self {
            Self::Signed | Self::SignedOctets => {
                codes.xor(codes.filled_int(0x8080_8080_u32 as i32))
            }
            _ => codes,
        }
    }
}

/// A token that proves an instruction set, and makes its vectors.
pub trait Simd: Copy {
    type V: Vector;

    /// The most vectors in a row of a tile.
    const WIDEST_TILE: usize;
    /// How many vectors of float sums stay in registers beside a tile's operands.
    const FLOAT_SUMS: usize;
    /// The same for integer sums.
    const INTEGER_SUMS: usize;
    const BYTES: Bytes;

    /// # Safety
    /// The machine has this instruction set.
    unsafe fn assume_available() -> Self;

    /// Calls `body` in a function of its own that is compiled for this instruction set.
    fn enter<R>(self, body: impl FnOnce() -> R) -> R;

    fn splat_int(self, value: i32) -> Self::V;

    #[inline(always)]
    fn splat(self, value: f32) -> Self::V {
        self.splat_int(value.to_bits() as i32)
    }

    /// The first `len` bytes of a vector, at most [`VECTOR`], followed by zeros.
    ///
    /// # Safety
    /// `len` bytes are readable at `from`, at any alignment.
    unsafe fn load(self, from: *const u8, len: usize) -> Self::V;

    /// Widens `count` bytes, at most 16, to words.
    ///
    /// # Safety
    /// They are readable at `from`.
    unsafe fn load_u8(self, from: *const u8, count: usize) -> Self::V;

    /// Widens `count` bytes, at most 32, to half-words.
    ///
    /// # Safety
    /// They are readable at `from`.
    unsafe fn load_u8_as_u16(self, from: *const u8, count: usize) -> Self::V;

    /// Widens 32 signed bytes to half-words.
    ///
    /// # Safety
    /// They are readable at `from`.
    #[inline(always)]
    unsafe fn load_i8_as_i16(self, from: *const u8) -> Self::V {
        // SAFETY: passed on from the caller.
        self.high_bytes(unsafe { self.load_u8_as_u16(from, 2 * LANES) }.shift_left(8))
    }

    /// Widens `count` unsigned half-words, at most 16, to words.
    ///
    /// # Safety
    /// They are readable at `from`, at any alignment.
    unsafe fn load_u16(self, from: *const u8, count: usize) -> Self::V;

    /// Adds to each word of `sums` the product of floats; rounded twice if fusing would be slow.
    #[inline(always)]
    fn dot_floats(self, sums: Self::V, a: Self::V, b: Self::V) -> Self::V {
        a.mul_add(b, sums)
    }
    /// Adds to each word of `sums` two products of bfloat16s.
    #[inline(always)]
    fn dot_bf16s(self, sums: Self::V, a: Self::V, b: Self::V) -> Self::V {
        bf16::dot(self, sums, a, b)
    }
    /// Sixteen half-words: the floats, rounded to bfloat16 with ties to even.
    #[inline(always)]
    fn narrow_bf16(self, floats: Self::V) -> Self::V {
        bf16::narrow(self, floats)
    }

    /// Adds to each word of `sums` four products of bytes, wrapping. The weights are signed, and
    /// the inputs are what [`Bytes::of_codes`] gives.
    fn dot_quads(self, sums: Self::V, inputs: Self::V, weights: Self::V) -> Self::V;
    /// The same, with one word of inputs for every lane.
    #[inline(always)]
    fn dot_quads_by(self, sums: Self::V, inputs: i32, weights: Self::V) -> Self::V {
        self.dot_quads(sums, self.splat_int(inputs), weights)
    }
    /// Takes two rows of sums to the order that [`Self::dot_octets`] adds to, and back.
    #[inline(always)]
    fn cross_rows(self, rows: [Self::V; 2]) -> [Self::V; 2] {
        rows
    }
    /// Adds to two crossed rows of sums the products of each row's eight inputs with two packed
    /// words of weights.
    #[inline(always)]
    fn dot_octets(
        self,
        mut sums: [Self::V; 2],
        inputs: [i64; 2],
        weights: [Self::V; 2],
    ) -> [Self::V; 2] {
        unroll!(2, |row| unroll!(2, |word| sums[row] =
            self.dot_quads_by(sums[row], (inputs[row] >> (32 * word)) as i32, weights[word])));
        sums
    }
    /// The upper byte of each half-word, as a signed half-word.
    fn high_bytes(self, halves: Self::V) -> Self::V;
    /// Adds to each word of `sums` two products of signed half-words, wrapping.
    fn dot_pairs(self, sums: Self::V, a: Self::V, b: Self::V) -> Self::V;

    /// Hints that the line at `address`, which need not be valid, will be read after the current
    /// work.
    fn prefetch(self, address: *const u8);
}

/// Words that are computed on one by one. Operators and unqualified names treat them as floats.
pub trait Lanes:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
    /// Every word set to `value`. It takes `self` only as proof of the instruction set.
    fn filled_int(self, value: i32) -> Self;

    #[inline(always)]
    fn filled(self, value: f32) -> Self {
        self.filled_int(value.to_bits() as i32)
    }

    /// `self * factor + addend`, rounded once.
    fn mul_add(self, factor: Self, addend: Self) -> Self;
    /// `other` if either is NaN.
    fn min(self, other: Self) -> Self;
    /// `other` if either is NaN.
    fn max(self, other: Self) -> Self;
    fn sqrt(self) -> Self;
    /// Ties go to even.
    fn round(self) -> Self;
    /// `then` where `self < other`, else `otherwise`.
    fn if_less(self, other: Self, then: Self, otherwise: Self) -> Self;

    fn int_to_float(self) -> Self;
    /// Rounds floats that fit an `i32`; ties go to even.
    fn round_to_int(self) -> Self;
    fn add_int(self, other: Self) -> Self;
    fn sub_int(self, other: Self) -> Self;
    fn mul_int(self, other: Self) -> Self;
    fn and(self, other: Self) -> Self;
    fn xor(self, other: Self) -> Self;
    fn shift_left(self, bits: i32) -> Self;
    /// Keeps the sign.
    fn shift_right(self, bits: i32) -> Self;
}

/// Sixteen words.
pub trait Vector: Lanes {
    /// Stores the first `len` bytes, at most [`VECTOR`].
    ///
    /// # Safety
    /// `len` bytes are writable at `to`, at any alignment.
    unsafe fn store(self, to: *mut u8, len: usize);

    /// As [`Self::store`], where `len` is at most a constant `capacity` that allows a narrower
    /// store.
    ///
    /// # Safety
    /// As for [`Self::store`].
    #[inline(always)]
    unsafe fn store_within(self, to: *mut u8, len: usize, _capacity: usize) {
        // SAFETY: passed on from the caller.
        unsafe { self.store(to, len) }
    }

    fn max_u8(self, other: Self) -> Self;
    fn max_u16(self, other: Self) -> Self;

    /// `16 * N` bytes: each word plus `zero`, saturated. `N` is at most 4.
    fn narrow_u8<const N: usize>(words: [Self; N], zero: u8) -> Self;
    /// Sixteen half-words from words that fit them.
    fn narrow_u16(self) -> Self;
    /// Word `i` of the result, read as one row, holds byte `i` of each of the four rows.
    fn interleave_bytes(rows: [Self; 4]) -> [Self; 4];
    /// Word `i` of the result, read as one row, holds half-word `i` of both rows.
    fn interleave_halves(rows: [Self; 2]) -> [Self; 2];
    /// Transposes a square of words.
    fn transpose(square: &mut [Self; LANES]);
    /// Exchanges each lane with the one whose index differs by `distance`, a power of two.
    fn swap_lanes(self, distance: usize) -> Self;
    /// Replaces each byte by its entry in `table`.
    fn look_up(self, table: &[u8; 256]) -> Self;

    #[inline(always)]
    fn floats(self) -> [f32; LANES] {
        let mut lanes = [0.0; LANES];
        // SAFETY: the array is one vector long.
        unsafe { self.store(lanes.as_mut_ptr().cast(), VECTOR) };
        lanes
    }

    /// Combines all the lanes, half with half, and gives every lane the result.
    #[inline(always)]
    fn reduce(self, combine: impl Fn(Self, Self) -> Self) -> Self {
        let halves = combine(self, self.swap_lanes(8));
        let quarters = combine(halves, halves.swap_lanes(4));
        let eighths = combine(quarters, quarters.swap_lanes(2));
        combine(eighths, eighths.swap_lanes(1))
    }

    #[inline(always)]
    fn sum(self) -> Self {
        self.reduce(inline!(|a, b| a + b))
    }

    /// The wrapping sum of the words.
    #[inline(always)]
    fn sum_ints(self) -> i32 {
        self.reduce(inline!(|a, b| a.add_int(b))).floats()[0].to_bits() as i32
    }
}

/// [`Simd::dot_quads`] of unsigned inputs, by widening the even and the odd bytes apart.
#[inline(always)]
fn widened_dot_quads<S: Simd>(simd: S, sums: S::V, inputs: S::V, weights: S::V) -> S::V {
    let even = simd.splat_int(0x00FF_00FF);
    let sums = simd.dot_pairs(sums, inputs.and(even), simd.high_bytes(weights.shift_left(8)));
    simd.dot_pairs(sums, inputs.shift_right(8).and(even), simd.high_bytes(weights))
}

/// A vector of the given floats.
#[inline(always)]
pub fn from_floats<S: Simd>(simd: S, lanes: [f32; LANES]) -> S::V {
    // SAFETY: the array is one vector long.
    unsafe { simd.load(lanes.as_ptr().cast(), VECTOR) }
}

/// The floats 0 to 15.
#[inline(always)]
pub fn lane_numbers<S: Simd>(simd: S) -> S::V {
    from_floats(
        simd,
        [0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0, 10.0, 11.0, 12.0, 13.0, 14.0, 15.0],
    )
}

/// `first` in the lowest `count` lanes and `rest` in the others.
#[inline(always)]
pub fn first_lanes<S: Simd>(simd: S, count: usize, first: S::V, rest: S::V) -> S::V {
    lane_numbers(simd).if_less(simd.splat(count as f32), first, rest)
}

/// Implements the four arithmetic operators of a vector type through its `$zip` macro.
macro_rules! operators {
    (
        $(<$part:ident: $bound:ident>)? $vector:ident$(<$same:ident>)?,
        $zip:ident, $add:expr, $sub:expr, $mul:expr, $div:expr
    ) => {
        operators!(@one [$($part: $bound)?] $vector$(<$same>)?, $zip, Add, add, $add);
        operators!(@one [$($part: $bound)?] $vector$(<$same>)?, $zip, Sub, sub, $sub);
        operators!(@one [$($part: $bound)?] $vector$(<$same>)?, $zip, Mul, mul, $mul);
        operators!(@one [$($part: $bound)?] $vector$(<$same>)?, $zip, Div, div, $div);
    };
    (@one [$($generics:tt)*] $vector:ty, $zip:ident, $trait:ident, $method:ident, $op:expr) => {
        impl<$($generics)*> std::ops::$trait for $vector {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                $zip!($op, self, other)
            }
        }
    };
}
use operators;

/// Implements methods that are one operation on each register or lane, through a `$zip` macro.
macro_rules! lanewise {
    ($zip:ident: $($name:ident($($argument:ident),*) => $op:expr;)*) => {
        $(#[inline(always)]
        fn $name(self $(, $argument: Self)*) -> Self {
            $zip!($op, self $(, $argument)*)
        })*
    };
}
use lanewise;
