//! Packs a matrix of weights into panels.

use std::iter::once;
use std::ops::Range;

use super::feed::{Feed, Word};
use super::panels::{IntegerWeights, Run, header, packed_len};
use crate::Isa;
use crate::isa::vectorized;
use crate::layout::for_pieces;
use crate::simd::{Bytes, LANES, Lanes, Simd, VECTOR, Vector};

/// Some columns of a matrix of weights, to be packed as one panel.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    /// What the weights will meet.
    pub feed: Feed,
    /// The first of the columns, in row 0.
    pub data: *const u8,
    /// Bytes between the stored rows.
    pub stride: usize,
    /// If so, the depth is one whole run.
    pub transposed: bool,
    /// As many as there are columns.
    pub addends: &'a [f32],
    /// Present if the feed is of integers. 16-bit codes are unsigned, and centred.
    pub integer: Option<IntegerWeights<'a>>,
}

impl Source<'_> {
    /// Bytes of a stored weight.
    pub fn element(feed: Feed) -> usize {
        if feed.is_integer() { 4 / feed.inputs_per_word() } else { 4 }
    }

    /// Narrows to the given columns.
    pub fn columns(self, columns: Range<usize>) -> Self {
        let step = if self.transposed { self.stride } else { Self::element(self.feed) };
        Self {
            data: self.data.wrapping_add(columns.start * step),
            addends: &self.addends[columns.clone()],
            integer: self.integer.map(|integer| IntegerWeights {
                zero_points: &integer.zero_points[columns.clone()],
                multipliers: &integer.multipliers[columns],
                ..integer
            }),
            ..self
        }
    }

    /// Writes the panel for inputs that come in `runs`.
    ///
    /// # Safety
    /// The rows that the runs name are readable, and the whole panel is writable at `to`.
    pub unsafe fn pack(self, isa: Isa, runs: impl Iterator<Item = Run>, to: *mut u8) {
        // SAFETY: passed on from the caller.
        unsafe { self.pack_for(isa, self.feed.word, runs, to) }
    }

    /// As [`Self::pack`], for one run of an even number of words. The upper halves of the bytes of
    /// two words make one, with the first word's in its lower halves.
    ///
    /// # Safety
    /// The rows of the run are readable.
    pub unsafe fn pack_nibbles(self, isa: Isa, depth: usize, to: &mut [u8]) {
        let row_len = packed_len(self.addends.len(), 1);
        let mut whole = vec![0; (header::INTEGER_ROWS + self.feed.words(depth)) * row_len];
        let order = match self.feed.word {
            Word::Quad(Bytes::SignedOctets) => Word::Quad(Bytes::Signed),
            word => word,
        };
        // SAFETY: passed on from the caller, and `whole` has room for the panel.
        unsafe { self.pack_for(isa, order, once(Run::whole(depth)), whole.as_mut_ptr()) };
        let (header, words) = whole.split_at(header::INTEGER_ROWS * row_len);
        to[..header.len()].copy_from_slice(header);
        for (row, pair) in to[header.len()..].chunks_mut(row_len).zip(words.chunks(2 * row_len)) {
            let (firsts, seconds) = pair.split_at(row_len);
            for ((byte, first), second) in row.iter_mut().zip(firsts).zip(seconds) {
                *byte = first >> 4 | second & 0xF0;
            }
        }
    }

    /// # Safety
    /// As for [`Self::pack`].
    unsafe fn pack_for(self, isa: Isa, order: Word, runs: impl Iterator<Item = Run>, to: *mut u8) {
        let (columns, row_len) = (self.addends.len(), packed_len(self.addends.len(), 1));
        let (mut depth, mut words) = (0, 0);
        // SAFETY: passed on from the caller.
        unsafe {
            let body = to.add(header::rows(self.feed) * row_len);
            for run in runs {
                if self.transposed {
                    self.pack_transposed(isa, run.len, body);
                } else {
                    self.pack_run(isa, run, body.add(words * row_len));
                }
                (depth, words) = (depth + run.len, words + self.feed.words(run.len));
            }
            self.write_header(isa, to);
            if self.feed.is_integer() {
                write_starts(isa, self.feed, to, columns, words, depth);
            }
            reorder(isa, order, body, row_len, words);
        }
    }

    /// A vector of `count` neighbouring weights in the form of the feed's words, and then zeros.
    ///
    /// # Safety
    /// They are readable at `from`, and fit a vector.
    #[inline(always)]
    unsafe fn load<S: Simd>(self, simd: S, from: *const u8, count: usize) -> S::V {
        let (flip, len) = match self.feed.word {
            Word::Pair => (0x8000_8000_u32 as i32, 2 * count),
            Word::Float | Word::Bf16s => (0, 4 * count),
            _ => (self.integer.map_or(0, IntegerWeights::shift).wrapping_mul(0x0101_0101), count),
        };
        // SAFETY: passed on from the caller.
        unsafe {
            if self.feed.word != Word::Bf16s {
                // Bytes past the end must stay zero, so they are not flipped.
                let flip = match len {
                    VECTOR => simd.splat_int(flip),
                    _ => simd.load([flip; LANES].as_ptr().cast(), len),
                };
                return simd.load(from, len).xor(flip);
            }
            let mut halves = [[0_u8; 2 * LANES]; 2];
            for (offset, half) in (0..len).step_by(VECTOR).zip(&mut halves) {
                let floats = simd.load(from.add(offset), VECTOR.min(len - offset));
                simd.narrow_bf16(floats).store(half.as_mut_ptr(), half.len());
            }
            simd.load(halves.as_ptr().cast(), VECTOR)
        }
    }

    /// # Safety
    /// As for [`Self::pack`], with `to` at the run's first word.
    unsafe fn pack_run(self, isa: Isa, run: Run, to: *mut u8) {
        let (columns, row_len) = (self.addends.len(), packed_len(self.addends.len(), 1));
        let (per_word, element) = (self.feed.inputs_per_word(), Self::element(self.feed));
        // SAFETY: loads are of the run's rows and the panel's columns, and stores of the run's
        // words.
        vectorized!(isa, |simd| unsafe {
            for word in 0..self.feed.words(run.len) {
                for first in (0..columns).step_by(per_word * LANES) {
                    let count = (per_word * LANES).min(columns - first);
                    let mut rows = [simd.splat_int(0); 4];
                    unroll!(4, |part| if part < per_word && per_word * word + part < run.len {
                        let row = run.first_row + (per_word * word + part) * run.row_step;
                        let from = self.data.add(row * self.stride + first * element);
                        rows[part] = self.load(simd, from, count);
                    });
                    match per_word {
                        4 => rows = Vector::interleave_bytes(rows),
                        2 => [rows[0], rows[1]] = Vector::interleave_halves([rows[0], rows[1]]),
                        _ => {}
                    }
                    unroll!(4, |part| if part * LANES < count {
                        rows[part]
                            .store(to.add(word * row_len + 4 * first + part * VECTOR), VECTOR);
                    });
                }
            }
        })
    }

    /// # Safety
    /// As for [`Self::pack`], with `to` at the first word.
    unsafe fn pack_transposed(self, isa: Isa, depth: usize, to: *mut u8) {
        let (columns, row_len) = (self.addends.len(), packed_len(self.addends.len(), 1));
        let (per_word, element) = (self.feed.inputs_per_word(), Self::element(self.feed));
        // SAFETY: loads are within the depth of the panel's columns, and stores of the depth's
        // words.
        vectorized!(isa, |simd| unsafe {
            for first in (0..columns).step_by(LANES) {
                for_pieces(
                    depth,
                    per_word * LANES,
                    inline!(|offset, count| {
                        let mut square = [simd.splat_int(0); LANES];
                        for (column, words) in (first..columns).zip(&mut square) {
                            let from = self.data.add(column * self.stride + offset * element);
                            *words = self.load(simd, from, count);
                        }
                        Vector::transpose(&mut square);
                        let filled = &square[..self.feed.words(count)];
                        for (word, words) in (offset / per_word..).zip(filled) {
                            words.store(to.add(word * row_len + 4 * first), VECTOR);
                        }
                    }),
                );
            }
        })
    }

    /// Writes all of the header that does not depend on the weights.
    ///
    /// # Safety
    /// The panel is writable at `to`.
    unsafe fn write_header(self, isa: Isa, to: *mut u8) {
        let (columns, row_len) = (self.addends.len(), packed_len(self.addends.len(), 1));
        // SAFETY: loads are within the slices, and stores within the header.
        vectorized!(isa, |simd| unsafe {
            for first in (0..columns).step_by(LANES) {
                let (to, len) = (to.add(4 * first), 4 * LANES.min(columns - first));
                let addends = simd.load(self.addends[first..].as_ptr().cast(), len);
                let Some(integer) = self.integer else {
                    addends.store(to, VECTOR);
                    continue;
                };
                addends.store(to.add(header::ADDENDS * row_len), VECTOR);
                let multipliers =
                    simd.load(integer.multipliers[first..columns].as_ptr().cast(), len);
                multipliers.store(to.add(header::MULTIPLIERS * row_len), VECTOR);
                let zero_points =
                    simd.load(integer.zero_points[first..columns].as_ptr().cast(), len);
                let minus_zero = simd.splat_int(integer.shift()).sub_int(zero_points);
                minus_zero.store(to.add(header::ZERO_POINTS * row_len), VECTOR);
            }
        })
    }
}

/// Writes what sums start from, in a panel whose weights have `depth` zero points to lose.
///
/// # Safety
/// The rest of the header and the `words` rows after it are filled in.
pub unsafe fn write_starts(
    isa: Isa,
    feed: Feed,
    panel: *mut u8,
    columns: usize,
    words: usize,
    depth: usize,
) {
    let (row_len, zeros) = (packed_len(columns, 1), feed.zeros());
    // SAFETY: loads are within the panel, and stores within its header.
    vectorized!(isa, integer_dots, |simd| unsafe {
        for offset in (0..row_len).step_by(VECTOR) {
            let at = |row: usize| panel.add(row * row_len + offset);
            let minus_zero = simd.load(at(header::ZERO_POINTS), VECTOR);
            let mut sums = minus_zero.mul_int(simd.splat_int(depth as i32));
            for word in 0..words {
                let weights = simd.load(at(header::INTEGER_ROWS + word), VECTOR);
                sums = match feed.word {
                    Word::Pair => simd.dot_pairs(sums, simd.splat_int(0x0001_0001), weights),
                    _ => simd.dot_quads(sums, simd.splat_int(0x0101_0101), weights),
                };
            }
            for (plane, zero) in zeros.into_iter().enumerate() {
                sums.mul_int(simd.splat_int(-zero)).store(at(header::STARTS + plane), VECTOR);
            }
        }
    })
}

/// Puts packed bytes in the order that the instruction set's tile takes them in.
///
/// # Safety
/// A panel's `words` rows of `row_len` bytes are at `body`.
unsafe fn reorder(isa: Isa, word: Word, body: *mut u8, row_len: usize, words: usize) {
    let len = words * row_len;
    // SAFETY: passed on from the caller.
    unsafe {
        match word {
            // The first half of a vector meets the first two inputs, and the second the others.
            Word::Quad(Bytes::Widened) | Word::QuadForHalves => {
                vectorized!(isa, |simd| for offset in (0..len).step_by(VECTOR) {
                    let words = simd.load(body.add(offset), VECTOR);
                    unroll!(2, |half| {
                        let pairs = words.shift_right(16 * half as i32).and(simd.splat_int(0xFFFF));
                        pairs.narrow_u16().store(body.add(offset + half * VECTOR / 2), VECTOR / 2);
                    });
                })
            }
            // A register holds both words of two columns. A wide panel has one row to multiply, and
            // so no use for that.
            Word::Quad(Bytes::SignedOctets) if row_len == VECTOR => {
                for offset in (0..len).step_by(2 * VECTOR) {
                    let at = body.add(offset).cast::<[[u32; LANES]; 2]>();
                    let rows = at.read_unaligned();
                    at.write_unaligned(std::array::from_fn(|half| {
                        std::array::from_fn(|lane| {
                            rows[lane % 2][lane / 4 * 4 + 2 * half + lane / 2 % 2]
                        })
                    }));
                }
            }
            _ => {}
        }
    }
}
