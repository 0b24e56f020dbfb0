//! Weights in the order that tiles read them.
//!
//! The columns are divided into panels of a few vectors. A panel is rows of vectors: a header of
//! per-column constants, then one row for each word of the depth.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::Isa;
use crate::layout::{product, require, vectors_for};
use crate::simd::{LANES, VECTOR};

/// The rows of an integer panel's header. A float panel has only a row of biases.
pub(crate) mod header {
    /// With `ADDENDS` after it, this is what a tile rescales by.
    pub const MULTIPLIERS: usize = 0;
    pub const ADDENDS: usize = 1;
    /// What a sum starts from, so that the input's zero point cancels; one row for each byte plane.
    pub const STARTS: usize = 2;
    /// Minus the weights' zero point, by which the sum of a row of inputs is multiplied.
    pub const ZERO_POINTS: usize = 4;

    pub const INTEGER_ROWS: usize = 5;

    pub fn rows(feed: crate::Feed) -> usize {
        if feed.is_integer() { INTEGER_ROWS } else { 1 }
    }
}

/// How columns are divided into panels: as evenly as whole vectors allow.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Panels {
    columns: usize,
    count: usize,
    /// How many of them, the first, are [`Self::WIDE`] where the others have one vector.
    wide: usize,
}

impl Panels {
    /// The fewest panels that the tiles of `isa` can take.
    pub fn new(isa: Isa, columns: usize) -> Self {
        Self { columns, count: vectors_for(columns).div_ceil(isa.widest_tile()), wide: 0 }
    }

    /// The vectors that a dense tile of one row has room for, on every instruction set.
    pub(crate) const WIDE: usize = 4;

    /// For a dense product of one row, whose tiles would otherwise wait on their few sums.
    pub fn for_one_row(isa: Isa, columns: usize) -> Self {
        let (vectors, wide) = (vectors_for(columns), vectors_for(columns) / Self::WIDE);
        match isa.widest_tile() {
            1 => Self { columns, count: wide + vectors % Self::WIDE, wide },
            _ => Self::new(isa, columns),
        }
    }

    /// As [`Self::check`], for a dense product.
    pub(crate) fn check_dense(self, isa: Isa) -> Option<()> {
        let is_wide = self.wide > 0 && self == Self::for_one_row(isa, product([self.columns])?);
        require(is_wide).or_else(|| self.check(isa))
    }

    pub(crate) fn check(self, isa: Isa) -> Option<()> {
        require(self.columns > 0 && self == Self::new(isa, product([self.columns])?))
    }

    /// The number of columns.
    pub fn columns(self) -> usize {
        self.columns
    }

    pub(crate) fn count(self) -> usize {
        self.count
    }

    /// The vectors of the widest panel.
    pub(crate) fn widest(self) -> usize {
        if self.wide > 0 { Self::WIDE } else { vectors_for(self.columns).div_ceil(self.count) }
    }

    /// The rows of the tallest tile: as many row pointers as general registers hold.
    pub(crate) const MOST_TILE_ROWS: usize = 8;

    /// The rows of a full tile of these panels, on the instruction sets where that matters.
    pub(crate) fn tile_rows(self) -> usize {
        if matches!(self.widest(), 2 | 3) { Self::MOST_TILE_ROWS } else { 6 }
    }

    pub(crate) fn get(self, panel: usize) -> Range<usize> {
        let vectors = vectors_for(self.columns);
        // The vectors of a narrow panel, how many are wider, and by how much.
        let (narrow, wider, extra) = match self.wide {
            0 if vectors > self.count => (vectors / self.count, vectors % self.count, 1),
            wide => (1, wide, Self::WIDE - 1),
        };
        let start = |panel: usize| (panel * narrow + panel.min(wider) * extra) * LANES;
        start(panel)..start(panel + 1).min(self.columns)
    }

    /// The columns of some neighbouring panels.
    pub(crate) fn span(self, panels: &Range<usize>) -> Range<usize> {
        self.get(panels.start).start..self.get(panels.end - 1).end
    }

    /// Divides neighbouring panels into those of each width.
    pub(crate) fn by_width(self, panels: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let narrow = (vectors_for(self.columns) % self.count).clamp(panels.start, panels.end);
        [panels.start..narrow, narrow..panels.end].into_iter().filter(|run| !run.is_empty())
    }

    pub(crate) fn iter(self) -> impl Iterator<Item = Range<usize>> {
        (0..self.count).map(move |panel| self.get(panel))
    }
}

/// The bytes that panels of `rows` rows take for `columns` columns: also where a column's panel
/// starts.
pub(crate) fn packed_len(columns: usize, rows: usize) -> usize {
    vectors_for(columns) * VECTOR * rows
}

/// A matrix of weights to pack, with what each column needs besides.
pub struct Weights<'a> {
    /// Floats, or 8-bit codes if `integer` is given: a row for each tap and input channel.
    pub bytes: &'a [u8],
    /// Whether the bytes hold a row for each column instead.
    pub transposed: bool,
    /// Each column's bias: a real, or for integers the addend of its rescaling.
    pub addends: &'a [f32],
    /// Present if the weights are codes.
    pub integer: Option<IntegerWeights<'a>>,
}

impl Weights<'_> {
    /// A code as the signed byte that tiles multiply.
    pub fn signed(&self, index: usize) -> i32 {
        (self.bytes[index].wrapping_sub(self.integer.map_or(0, IntegerWeights::shift) as u8) as i8)
            .into()
    }

    /// Up to 16 neighbouring weights: floats as they are, and codes as their signed bytes.
    #[inline(always)]
    pub(crate) fn floats(&self, indices: Range<usize>) -> [f32; LANES] {
        let mut floats = [0.0; LANES];
        match self.integer {
            Some(_) => floats
                .iter_mut()
                .zip(indices)
                .for_each(|(float, index)| *float = self.signed(index) as f32),
            None => bytemuck::cast_slice_mut(&mut floats[..indices.len()])
                .copy_from_slice(&self.bytes[4 * indices.start..4 * indices.end]),
        }
        floats
    }
}

/// What 8-bit weights need besides their codes.
#[derive(Clone, Copy)]
pub struct IntegerWeights<'a> {
    /// Whether the codes are unsigned.
    pub unsigned: bool,
    /// Each column's zero point.
    pub zero_points: &'a [i32],
    /// Each column's multiplier of the sum.
    pub multipliers: &'a [f32],
}

impl IntegerWeights<'_> {
    /// What unsigned codes lose in becoming the signed bytes that tiles multiply.
    pub(crate) fn shift(self) -> i32 {
        if self.unsigned { 128 } else { 0 }
    }

    /// Whether the signed bytes have a zero point that is not zero.
    pub fn is_asymmetric(self) -> bool {
        self.zero_points.iter().any(|&zero| zero != self.shift())
    }
}

/// Inputs that lie side by side in memory, and the rows of weights that they meet.
#[derive(Clone, Copy)]
pub(crate) struct Run {
    /// Bytes from the start of a row of inputs.
    pub offset: usize,
    pub len: usize,
    pub first_row: usize,
    pub row_step: usize,
}

impl Run {
    /// The whole depth of a plain matrix.
    pub fn whole(len: usize) -> Self {
        Self { offset: 0, len, first_row: 0, row_step: 1 }
    }
}
