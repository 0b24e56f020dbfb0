//! A small matrix of floats in scratch memory, and the passes that a chain makes over it.

use super::{Operand, Stage};
use crate::isa::vectorized;
use crate::layout::{for_format, for_pieces, vectors_for};
use crate::simd::{LANES, Lanes, Simd, VECTOR, Vector};
use crate::{Format, Isa, math};

/// Rows of whole vectors, one after another. Lanes past `columns` hold anything.
///
/// Whoever makes one vouches that `data` is aligned, and that nothing else uses its [`Self::len`]
/// bytes.
#[derive(Clone, Copy)]
pub struct Block {
    pub data: *mut u8,
    pub rows: usize,
    pub columns: usize,
}

impl Block {
    /// Floats in a block that stays in the first-level cache beside its operands.
    pub const FLOATS: usize = 2048;

    /// The bytes of a block.
    pub fn len(rows: usize, columns: usize) -> usize {
        rows * vectors_for(columns) * VECTOR
    }

    /// Scratch regions for a block of `len` bytes, and for the spare memory that its stages need.
    pub const fn regions(len: usize) -> [usize; 2] {
        [len, 2 * len]
    }

    /// The bytes between rows.
    pub fn pitch(self) -> usize {
        Self::len(1, self.columns)
    }

    /// # Safety
    /// No other slice of the block is alive.
    #[inline(always)]
    pub unsafe fn vectors<'a, S: Simd>(self, _: S) -> &'a mut [S::V] {
        // SAFETY: the block's maker vouches for the memory, and any bits are a vector.
        unsafe {
            std::slice::from_raw_parts_mut(self.data.cast(), self.rows * vectors_for(self.columns))
        }
    }

    /// Calls `pass` with the block, in a copy of its own if that is one full panel wide: looping
    /// over so few vectors costs more than they do, unless their number is a constant.
    #[inline(always)]
    fn with_known_width<S: Simd>(self, _: S, pass: impl Fn(Self)) {
        match self.columns == S::WIDEST_TILE * LANES {
            true => pass(Self { columns: S::WIDEST_TILE * LANES, ..self }),
            false => pass(self),
        }
    }

    /// Fills the block with real values.
    ///
    /// # Safety
    /// As many rows and columns of `operand` are readable at `from`.
    pub unsafe fn load(self, isa: Isa, operand: &Operand, from: *const u8) {
        let Operand { format, scale, .. } = *operand;
        let (row_bytes, broadcast) = (operand.offset_in_matrix(1, 0), operand.strides.column == 0);
        vectorized!(isa, |simd| self.with_known_width(
            simd,
            // SAFETY: every load is of elements within the block's rows and columns.
            inline!(|block| unsafe {
                let scale = simd.splat(scale);
                let rows = block.vectors(simd).chunks_exact_mut(vectors_for(block.columns));
                for_format!(format, |format| for (row, values) in rows.enumerate() {
                    let from = from.add(row * row_bytes);
                    if broadcast {
                        values
                            .fill(simd.splat(format.load_steps(simd, from, 1).floats()[0]) * scale);
                        continue;
                    }
                    for_pieces(
                        block.columns,
                        LANES,
                        inline!(|column, count| {
                            let steps =
                                format.load_steps(simd, from.add(column * format.size()), count);
                            *values.get_unchecked_mut(column / LANES) = steps * scale;
                        }),
                    );
                })
            })
        ))
    }

    /// Applies a stage. One with a side input finds it at `side`.
    ///
    /// # Safety
    /// `spare` is the second of [`Self::regions`], and `side` is as [`Self::load`] needs it.
    pub unsafe fn apply(self, isa: Isa, stage: &Stage, side: *const u8, spare: *mut u8) {
        let keeps = matches!(stage, Stage::Keep | Stage::WithKept(_));
        let other = Block {
            data: spare.wrapping_add(usize::from(keeps) * self.rows * self.pitch()),
            ..self
        };
        if let Stage::WithInput(_, operand) = stage {
            // SAFETY: passed on from the caller.
            unsafe { other.load(isa, operand, side) };
        }
        vectorized!(isa, |simd| {
            // SAFETY: these are the only slices of the two blocks.
            let (values, others) = unsafe { (self.vectors(simd), other.vectors(simd)) };
            match *stage {
                Stage::Snap { to_steps, range, to_real } => {
                    for value in values {
                        *value = math::snap(*value * simd.splat(to_steps), range, to_real);
                    }
                }
                Stage::Apply(function) => function.apply(simd, values),
                Stage::WithScalar(combine, scalar) => {
                    combine.apply(simd, values, std::iter::repeat(simd.splat(scalar)))
                }
                Stage::Keep => others.copy_from_slice(values),
                Stage::WithInput(combine, _) | Stage::WithKept(combine) => {
                    combine.apply(simd, values, others.iter().copied())
                }
            }
        })
    }

    /// Scales the values, bounds them to `range`, and stores them.
    ///
    /// # Safety
    /// As many rows and columns of `output` are writable at `to`.
    pub unsafe fn store(self, isa: Isa, output: &Operand, range: [f32; 2], to: *mut u8) {
        let row_bytes = output.offset_in_matrix(1, 0);
        vectorized!(isa, |simd| self.with_known_width(
            simd,
            // SAFETY: every store is of elements within the block's rows and columns.
            inline!(|block| unsafe {
                let (scale, low, high) =
                    (simd.splat(output.scale), simd.splat(range[0]), simd.splat(range[1]));
                let rows = block.vectors(simd).chunks_exact(vectors_for(block.columns));
                for_format!(output.format, |format| for (row, mut values) in rows.enumerate() {
                    let (mut to, mut columns) = (to.add(row * row_bytes), block.columns);
                    if let Format::U8(zero) = format {
                        while let Some((&(mut quad), rest)) =
                            values.split_first_chunk::<4>().filter(|_| columns >= VECTOR)
                        {
                            unroll!(4, |part| quad[part] =
                                (quad[part] * scale).max(low).min(high).round_to_int());
                            Vector::narrow_u8(quad, zero).store(to, VECTOR);
                            (to, columns, values) = (to.add(VECTOR), columns - VECTOR, rest);
                        }
                    }
                    for_pieces(
                        columns,
                        LANES,
                        inline!(|column, count| {
                            let value = *values.get_unchecked(column / LANES) * scale;
                            let words = match format {
                                Format::F32 => high.min(low.max(value)),
                                _ => value
                                    .max(low)
                                    .min(high)
                                    .round_to_int()
                                    .add_int(simd.splat_int(format.zero())),
                            };
                            format.store_words(words, to.add(column * format.size()), count);
                        }),
                    );
                })
            })
        ))
    }
}
