//! Dividing work into tasks that threads share evenly.

use std::ops::Range;

use crate::simd::LANES;
use crate::{Extent, Panels};

/// Nearly equal blocks of consecutive rows.
#[derive(Clone, Copy, Debug)]
pub struct Blocks {
    rows: usize,
    count: usize,
    granule: usize,
}

impl Blocks {
    /// Blocks of at most about `wanted` rows, as many as a multiple of `shares` if the rows allow.
    pub fn new(rows: usize, wanted: usize, shares: usize) -> Self {
        Self {
            rows,
            count: rows.div_ceil(wanted.max(1)).next_multiple_of(shares).min(rows),
            granule: 1,
        }
    }

    /// Blocks of rows that are each multiplied by `panels` panels.
    ///
    /// Threads share the rows, so that each meets its own outputs again in the next layer. But with
    /// fewer than `worth_sharing` each, reading all the weights on every core costs more, and they
    /// share the panels.
    pub fn of_product(
        rows: usize,
        wanted: usize,
        groups: usize,
        panels: Panels,
        worth_sharing: usize,
        threads: usize,
    ) -> Self {
        let (tile_rows, panels) = (panels.tile_rows(), groups * panels.count());
        let panels_divide = panels.is_multiple_of(threads) || panels >= 4 * threads;
        let share_rows = rows / threads >= if panels_divide { worth_sharing } else { 6 };
        Self::new(rows, wanted, if share_rows { threads } else { 1 }).for_tiles(tile_rows)
    }

    /// Moves the boundaries to where few short tiles are left over.
    pub fn for_tiles(self, tile_rows: usize) -> Self {
        Self {
            granule: if self.rows / self.count >= 2 * tile_rows { tile_rows } else { 1 },
            ..self
        }
    }

    /// The most rows in a block of tiles, whatever the shares.
    pub fn most_for_tiles(rows: usize, wanted: usize) -> usize {
        rows.min(wanted + Panels::MOST_TILE_ROWS)
    }

    pub fn count(self) -> usize {
        self.count
    }

    pub fn get(self, block: usize) -> Range<usize> {
        let start = |block: usize| {
            let even = block * (self.rows / self.count) + block.min(self.rows % self.count);
            if block == self.count {
                self.rows
            } else {
                (even + self.granule / 2) / self.granule * self.granule
            }
        };
        start(block)..start(block + 1)
    }
}

/// Rectangles that cover a batch of matrices.
#[derive(Clone, Copy)]
pub struct Tiling {
    size: [usize; 2],
    piece: [usize; 2],
    counts: [usize; 3],
}

impl Tiling {
    /// Pieces of up to `elements`, a multiple of 16, with rows counted as whole vectors.
    pub fn new(extent: &Extent, elements: usize) -> Self {
        let columns = extent.columns.next_multiple_of(LANES).min(elements);
        Self::of_pieces(extent, [elements / columns, columns])
    }

    /// Pieces of the given rows and columns.
    pub fn of_pieces(extent: &Extent, piece: [usize; 2]) -> Self {
        let counts =
            [extent.matrices(), extent.rows.div_ceil(piece[0]), extent.columns.div_ceil(piece[1])];
        Self { size: [extent.rows, extent.columns], piece, counts }
    }

    pub fn count(self) -> usize {
        self.counts.iter().product()
    }

    /// The matrix, the rows and the columns of a piece.
    pub fn get(self, index: usize) -> (usize, Range<usize>, Range<usize>) {
        let along = |axis: usize, index: usize| {
            index * self.piece[axis]..((index + 1) * self.piece[axis]).min(self.size[axis])
        };
        let (strip, column) = (index / self.counts[2], index % self.counts[2]);
        (strip / self.counts[1], along(0, strip % self.counts[1]), along(1, column))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_cover_the_rows_and_keep_to_their_bound() {
        for rows in 1..700 {
            for (wanted, shares) in
                [(1, 1), (13, 2), (48, 3), (96, 1), (100, 2), (200, 16), (1000, 1)]
            {
                let (blocks, mut end) =
                    (Blocks::new(rows, wanted, shares).for_tiles(6 + rows % 2 * 2), 0);
                for block in (0..blocks.count()).map(|block| blocks.get(block)) {
                    assert!(
                        block.start == end
                            && (1..=Blocks::most_for_tiles(rows, wanted)).contains(&block.len())
                    );
                    end = block.end;
                }
                assert_eq!(end, rows);
            }
        }
    }
}
