//! The depthwise tile.

use crate::product::panels::header;
use crate::product::tile::{Dot, Endings, Sums, Tile, lanes_in, load_row};
use crate::simd::{LANES, Simd, VECTOR};

/// What one output row reads, in neighbouring panels of one width. Distances are in bytes.
#[derive(Clone, Copy)]
pub struct Taps<'a> {
    /// Lines of words. Staged ones hold their padding; of floats, a null one is all padding.
    pub lines: &'a [*const u8],
    /// From the start of a pixel to the panel's channels.
    pub column: usize,
    /// The channels of this panel and the later ones.
    pub columns: usize,
    pub vectors: usize,
    /// From the start of a line to the first tap of the first pixel. It wraps around if that lies
    /// before the line, so that one comparison finds the padding on both sides.
    pub leftmost: usize,
    pub pixel_step: usize,
    pub tap_step: usize,
    pub taps: usize,
    pub line_len: usize,
    /// A panel's width of float zeros.
    pub padding: *const u8,
    pub panel: *const u8,
    pub panel_len: usize,
    pub weights: *const u8,
}

impl<D: Dot> Sums for (Taps<'_>, D) {
    type Dot = D;

    // Every product needs a load of its own, so a taller tile would save next to nothing.
    const TALLEST: usize = 4;
    const ENDINGS: Endings = Endings::Plain;
    const SPANS_PANELS: bool = true;

    #[inline(always)]
    fn vectors(&self, _: usize) -> usize {
        self.0.vectors
    }

    #[inline(always)]
    fn next_panel(&mut self) -> usize {
        let Taps { column, columns, vectors, panel, weights, panel_len, .. } = self.0;
        let (column, columns) = (column + vectors * VECTOR, columns - vectors * LANES);
        let [panel, weights] = [panel.wrapping_add(panel_len), weights.wrapping_add(panel_len)];
        self.0 = Taps { column, columns, panel, weights, ..self.0 };
        panel_len
    }

    #[inline(always)]
    unsafe fn tile<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &self,
        simd: S,
        first: usize,
    ) -> Tile<S, ROWS, VECTORS> {
        // Where there are no masks, a load of unknown length is a branch.
        let is_whole = D::INTEGER || (S::WIDEST_TILE == 1 && self.0.columns >= LANES);
        // SAFETY: passed on from the caller; staged lines have slack for whole vectors.
        unsafe {
            match is_whole {
                true => Taps { columns: VECTORS * LANES, ..self.0 }
                    .sum::<S, D, ROWS, VECTORS>(simd, first),
                false => Taps { columns: self.0.columns.min(VECTORS * LANES), ..self.0 }
                    .sum::<S, D, ROWS, VECTORS>(simd, first),
            }
        }
    }
}

impl Taps<'_> {
    /// # Safety
    /// As for [`Sums::tile`].
    #[inline(always)]
    unsafe fn sum<S: Simd, D: Dot, const ROWS: usize, const VECTORS: usize>(
        self,
        simd: S,
        first: usize,
    ) -> Tile<S, ROWS, VECTORS> {
        let Taps {
            lines,
            column,
            columns,
            leftmost,
            pixel_step,
            tap_step,
            taps,
            line_len,
            padding,
            panel,
            mut weights,
            ..
        } = self;
        // SAFETY: a load is of a pixel within its line, of the padding, or of the panel.
        unsafe {
            let mut sums =
                [load_row::<S, VECTORS>(simd, panel.add(header::STARTS * VECTORS * VECTOR)); ROWS];
            for &line in lines {
                if !D::INTEGER && line.is_null() {
                    weights = weights.add(taps * VECTORS * VECTOR);
                    continue;
                }
                let (line, mut tap_offset) =
                    (line.add(column), leftmost.wrapping_add(first * pixel_step));
                for _ in 0..taps {
                    let mut pixels = [line; ROWS];
                    unroll!(ROWS, |row| {
                        let offset = tap_offset.wrapping_add(row * pixel_step);
                        pixels[row] = if D::INTEGER || offset < line_len {
                            line.wrapping_add(offset)
                        } else {
                            padding
                        };
                    });
                    unroll!(VECTORS, |index| {
                        let weight = simd.load(weights.add(index * VECTOR), VECTOR);
                        let len = 4 * lanes_in::<VECTORS>(index, columns);
                        unroll!(ROWS, |row| {
                            sums[row][index] = D::dot(
                                simd,
                                sums[row][index],
                                simd.load(pixels[row].add(index * VECTOR), len),
                                weight,
                            );
                        });
                    });
                    (weights, tap_offset) =
                        (weights.add(VECTORS * VECTOR), tap_offset.wrapping_add(tap_step));
                }
            }
            sums
        }
    }
}
