//! The dense tile: each word of a row is broadcast against a row of the panel.

use super::panels::Panels;
use super::tile::{Dot, Endings, Quads, Sums, Tile, load_row};
use crate::simd::{Bytes, Lanes, Simd, VECTOR};

/// How many bytes ahead 4-bit weights are fetched. Unpacking them leaves time for that.
const NIBBLES_AHEAD: usize = 4 << 10;

/// What the sums of a tile start from.
#[derive(Clone, Copy)]
pub enum Start {
    Zero,
    /// The same row of vectors for every row.
    Shared(*const u8),
    /// That, less the weights' zero points times the sum of the row's inputs.
    Asymmetric {
        shared: *const u8,
        zero_points: *const u8,
        row_sums: *const i32,
    },
    /// The sums over the depth so far.
    Partial(*const u8),
}

#[derive(Clone, Copy)]
pub struct Dense<'a> {
    pub base: *const u8,
    pub starts: *const usize,
    pub depth: &'a [u32],
    pub start: Start,
    pub weights: *const u8,
    pub prefetch: *const u8,
    /// Bytes to prefetch for each row and word.
    pub prefetch_step: usize,
    pub nibbles: bool,
}

impl<D: Dot> Sums for (Dense<'_>, D) {
    type Dot = D;

    const TALLEST: usize = Panels::MOST_TILE_ROWS;
    const ENDINGS: Endings = if D::BYTES { Endings::Every } else { Endings::Plain };
    const RAW: bool = true;
    const WIDE: bool = D::BYTES || !D::INTEGER;

    #[inline(always)]
    unsafe fn tile<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &self,
        simd: S,
        first: usize,
    ) -> Tile<S, ROWS, VECTORS> {
        // SAFETY: the multiplier's callers vouch for the rows' words and for the panel.
        unsafe {
            let mut sums = [[simd.splat_int(0); VECTORS]; ROWS];
            match self.0.start {
                Start::Zero => {}
                Start::Partial(partial) if !D::INTEGER => {
                    unroll!(ROWS, |row| sums[row] =
                        load_row(simd, partial.add((first + row) * VECTORS * VECTOR)));
                }
                Start::Asymmetric { shared, zero_points, row_sums } if D::INTEGER => {
                    let (shared, zero_points) = (
                        load_row::<S, VECTORS>(simd, shared),
                        load_row::<S, VECTORS>(simd, zero_points),
                    );
                    unroll!(ROWS, |row| for index in 0..VECTORS {
                        let row_sum = simd.splat_int(row_sums.add(first + row).read());
                        sums[row][index] =
                            row_sum.mul_int(zero_points[index]).add_int(shared[index]);
                    });
                }
                Start::Shared(shared)
                | Start::Partial(shared)
                | Start::Asymmetric { shared, .. } => {
                    sums = [load_row(simd, shared); ROWS];
                }
            }

            self.0.accumulate::<S, D, ROWS, VECTORS>(simd, first, &mut sums);
            sums
        }
    }
}

impl Dense<'_> {
    /// # Safety
    /// As for [`Sums::tile`].
    #[inline(always)]
    unsafe fn accumulate<S: Simd, D: Dot, const ROWS: usize, const VECTORS: usize>(
        self,
        simd: S,
        first: usize,
        sums: &mut Tile<S, ROWS, VECTORS>,
    ) {
        let Self { base, starts, depth, mut weights, prefetch_step, .. } = self;
        let mut coming = self.prefetch.wrapping_add(first * prefetch_step * depth.len());
        let mut prefetch = std::convert::identity(inline!(|shares: usize| {
            // A wide single row reads its weights as fast as memory gives them, and hints only
            // hold it up.
            if ROWS > 1 || VECTORS < Panels::WIDE {
                simd.prefetch(coming);
            }
            coming = coming.wrapping_add(shares * prefetch_step);
        }));
        // SAFETY: passed on from the caller.
        unsafe {
            let mut inputs = [base; ROWS];
            unroll!(ROWS, |row| inputs[row] = base.wrapping_add(starts.add(first + row).read()));
            if const { D::BYTES && ROWS == 1 } && self.nibbles {
                for offsets in depth.as_chunks::<2>().0 {
                    unroll!(VECTORS, |index| {
                        simd.prefetch(weights.wrapping_add(index * VECTOR + NIBBLES_AHEAD));
                        let words =
                            offsets.map(inline!(|offset| inputs[0].wrapping_add(offset as usize)));
                        sums[0][index] =
                            dot_nibbles(simd, sums[0][index], words, weights.add(index * VECTOR));
                    });
                    weights = weights.add(VECTORS * VECTOR);
                }
            } else if const { D::BYTES && matches!(S::BYTES, Bytes::SignedOctets) && VECTORS == 1 }
            {
                let mut crossed = [[simd.splat_int(0); 2]; ROWS];
                // An odd row pairs up with itself.
                let rows = |pair: usize| [2 * pair, (2 * pair + 1).min(ROWS - 1)];
                unroll!(ROWS.div_ceil(2), |pair| {
                    let [upper, lower] = rows(pair);
                    crossed[pair] = simd.cross_rows([sums[upper][0], sums[lower][0]]);
                });
                for &[offset, _] in depth.as_chunks().0 {
                    prefetch(2 * ROWS);
                    let words = load_row::<S, 2>(simd, weights);
                    weights = weights.add(2 * VECTOR);
                    unroll!(ROWS.div_ceil(2), |pair| {
                        let [upper, lower] = rows(pair);
                        let octets = [read(inputs[upper], offset), read(inputs[lower], offset)];
                        crossed[pair] = simd.dot_octets(crossed[pair], octets, words);
                    });
                }
                unroll!(ROWS.div_ceil(2), |pair| {
                    let [upper, lower] = rows(pair);
                    [sums[upper][0], sums[lower][0]] = simd.cross_rows(crossed[pair]);
                });
            } else if const { D::BYTES && matches!(S::BYTES, Bytes::Widened) } {
                for &offset in depth {
                    prefetch(ROWS);
                    unroll!(2, |half| unroll!(VECTORS, |index| {
                        let pairs = simd.load_i8_as_i16(weights.add((2 * index + half) * 32));
                        unroll!(ROWS, |row| {
                            let pair =
                                simd.splat_int(read(inputs[row].wrapping_add(4 * half), offset));
                            sums[row][index] = simd.dot_pairs(sums[row][index], pair, pairs);
                        });
                    }));
                    weights = weights.add(VECTORS * VECTOR);
                }
            } else {
                for &offset in depth {
                    let words = load_row::<S, VECTORS>(simd, weights);
                    weights = weights.add(VECTORS * VECTOR);
                    prefetch(ROWS);
                    unroll!(ROWS, |row| {
                        let word = read(inputs[row], offset);
                        for (sum, &weights) in sums[row].iter_mut().zip(&words) {
                            *sum = match D::BYTES {
                                true => simd.dot_quads_by(*sum, word, weights),
                                false => D::dot(simd, *sum, simd.splat_int(word), weights),
                            };
                        }
                    });
                }
            }
        }
    }
}

/// Adds the products of two words of inputs with a vector of 4-bit weights, each of which is the
/// upper half of a byte.
///
/// # Safety
/// The words and the vector are readable.
#[inline(always)]
unsafe fn dot_nibbles<S: Simd>(
    simd: S,
    mut sums: S::V,
    [first, second]: [*const u8; 2],
    weights: *const u8,
) -> S::V {
    // SAFETY: passed on from the caller.
    unsafe {
        if const { matches!(S::BYTES, Bytes::Widened) } {
            unroll!(2, |half| {
                let packed = simd.load_i8_as_i16(weights.add(half * VECTOR / 2));
                let lower = simd.high_bytes(only(0xF000_F000, packed.shift_left(12)));
                sums = simd.dot_pairs(sums, simd.splat_int(read(first, 4 * half as u32)), lower);
                let upper = only(0xFFF0_FFF0, packed);
                sums = simd.dot_pairs(sums, simd.splat_int(read(second, 4 * half as u32)), upper);
            });
            return sums;
        }
        let packed = simd.load(weights, VECTOR);
        sums = simd.dot_quads_by(sums, read(first, 0), only(0xF0F0_F0F0, packed.shift_left(4)));
        simd.dot_quads_by(sums, read(second, 0), only(0xF0F0_F0F0, packed))
    }
}

#[inline(always)]
fn only<V: Lanes>(bits: u32, words: V) -> V {
    words.and(words.filled_int(bits as i32))
}

/// # Safety
/// A `T` is readable `offset` bytes into the row.
#[inline(always)]
unsafe fn read<T>(row: *const u8, offset: u32) -> T {
    // SAFETY: passed on from the caller.
    unsafe { row.wrapping_add(offset as usize).cast::<T>().read_unaligned() }
}

/// The sums of 16-bit inputs and symmetric weights, where they fit an `i32`: the high bytes' sums
/// are shifted up in their registers, and the low bytes' are added on.
#[derive(Clone, Copy)]
pub struct BothPlanes<'a> {
    pub high: Dense<'a>,
    pub low_base: *const u8,
    pub low_start: *const u8,
}

impl Sums for BothPlanes<'_> {
    type Dot = Quads;

    const TALLEST: usize = Panels::MOST_TILE_ROWS;
    const ENDINGS: Endings = Endings::OfHalves;
    const WIDE: bool = true;

    #[inline(always)]
    unsafe fn tile<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &self,
        simd: S,
        first: usize,
    ) -> Tile<S, ROWS, VECTORS> {
        // SAFETY: the multiplier's callers vouch for both planes of the rows, and for the panel.
        unsafe {
            let mut sums = (self.high, Quads).tile::<S, ROWS, VECTORS>(simd, first);
            unroll!(VECTORS, |index| {
                let start = simd.load(self.low_start.add(index * VECTOR), VECTOR);
                unroll!(ROWS, |row| sums[row][index] =
                    sums[row][index].shift_left(8).add_int(start));
            });
            Dense { base: self.low_base, ..self.high }
                .accumulate::<S, Quads, ROWS, VECTORS>(simd, first, &mut sums);
            sums
        }
    }
}
