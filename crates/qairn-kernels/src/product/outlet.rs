//! A product's result: tiles finish it in registers if its chain is a common one, else through a
//! block.

use std::ops::Range;

use super::sink::{Bytes, Ending, Floats, Halves, Residual, Rounded, Row, Sink};
use super::tile::Endings;
use crate::chain::{Block, Target};
use crate::layout::{for_pieces, vectors_for};
use crate::simd::VECTOR;
use crate::{Chain, Combine, Format, Operand, Stage};

/// The ending that does all of a chain but its table, if there is one.
fn ending_of(target: &Target, integer_sums: bool) -> Option<Ending> {
    let Chain { output, range, .. } = target.chain;
    let is_whole = |operand: &Operand| operand.strides.column == 1;
    Some(match (output.format, target.stages) {
        (Format::F32, _) if output.scale != 1.0 => return None,
        (Format::F32, []) => Ending::Floats(Floats { range: *range, residual: false }),
        (
            Format::F32,
            [
                Stage::WithInput(
                    Combine::Add,
                    side @ Operand { format: Format::F32, scale: 1.0, .. },
                ),
            ],
        ) if is_whole(side) => Ending::Floats(Floats { range: *range, residual: true }),
        _ if !integer_sums || *range != output.format.range() => return None,
        (Format::F32, &[Stage::Snap { to_steps: 1.0, range, to_real: scale }]) => {
            Ending::Rounded(Rounded { range, scale })
        }
        (Format::U16(zero), []) if output.scale == 1.0 => Ending::Halves(Halves { zero }),
        (Format::U8(zero), []) if output.scale == 1.0 => Ending::Bytes(Bytes { zero }),
        (
            format,
            &[
                Stage::Snap { to_steps: 1.0, range: own_range, to_real: own_scale },
                Stage::WithInput(Combine::Add, ref side @ Operand { scale, .. }),
            ],
        ) if is_whole(side) && side.format.size() == format.size() => {
            let (own, to_steps) = (Rounded { range: own_range, scale: own_scale }, output.scale);
            let zero = side.format.zero() as u16;
            match format {
                // The bound keeps the steps within an `i32`.
                Format::U8(code) if (own_scale + scale) * to_steps < 1e4 => {
                    let output = Bytes { zero: code };
                    Ending::ResidualBytes(Residual { own, zero, scale, to_steps, output })
                }
                Format::U16(code) => {
                    let output = Halves { zero: code };
                    Ending::ResidualHalves(Residual { own, zero, scale, to_steps, output })
                }
                _ => return None,
            }
        }
        _ => return None,
    })
}

/// A kernel's result, which takes the sums of one panel at a time.
#[derive(Clone, Copy)]
pub struct Outlet<'a> {
    target: Target<'a>,
    /// For the result's first element, if tiles can finish it themselves.
    sink: Option<Sink>,
    /// Whether tiles can at least round their sums to a grid.
    rounds: bool,
    element: usize,
    chunks: *mut u8,
}

impl<'a> Outlet<'a> {
    /// Vectors of sums that go through a chain at once. It divides into whole tiles of every shape.
    const CHUNK_VECTORS: usize = 144;
    const REGIONS: [usize; 2] = Block::regions(Self::CHUNK_VECTORS * VECTOR);
    pub const MOST_COLUMNS: usize = 256;
    pub const SCRATCH_LEN: usize = Self::REGIONS[0] + Self::REGIONS[1];

    /// `endings` are those of the kernel's [`Sums`](super::tile::Sums), and `chunks` is its
    /// scratch memory.
    pub fn new(target: Target<'a>, integer_sums: bool, endings: Endings, chunks: *mut u8) -> Self {
        let Target { chain, sides: [residual, ..], output, .. } = target;
        let is_built = |ending: &Ending| match ending {
            Ending::ResidualHalves(_) => endings >= Endings::OfHalves,
            Ending::ResidualBytes(_) | Ending::Rounded(_) => endings == Endings::Every,
            _ => true,
        };
        let ending = ending_of(&target, integer_sums).filter(is_built);
        let residual_stride =
            chain.side_inputs().next().map_or(0, |side| side.offset_in_matrix(1, 0));
        let output_stride = chain.output.offset_in_matrix(1, 0);
        let sink = ending.map(|ending| Sink {
            ending,
            columns: 0,
            output,
            output_stride,
            residual,
            residual_stride,
        });
        Self {
            target,
            sink,
            rounds: integer_sums && endings == Endings::Every,
            element: chain.output.format.size(),
            chunks,
        }
    }

    /// Finishes part of the result. `sweep` stores the given rows of it, counted from its first, in
    /// a sink.
    ///
    /// # Safety
    /// The part lies within the result, and is at most [`Self::MOST_COLUMNS`] wide.
    #[inline(always)]
    pub unsafe fn sweep(
        &self,
        rows: Range<usize>,
        columns: Range<usize>,
        sweep: impl Fn(Range<usize>, &Sink),
    ) {
        let Some(sink) = &self.sink else {
            let (ending, stages) = match *self.target.stages {
                [Stage::Snap { to_steps: 1.0, range, to_real: scale }, ref rest @ ..]
                    if self.rounds =>
                {
                    (Ending::Rounded(Rounded { range, scale }), rest)
                }
                ref all => {
                    (Ending::Floats(Floats { range: Format::F32.range(), residual: false }), all)
                }
            };
            let mut rest = *self;
            rest.target.stages = stages;
            // SAFETY: passed on from the caller.
            return unsafe {
                rest.fill(rows, columns, |rows, [block, ..]| {
                    sweep(rows, &Sink::scratch(ending, block.data, block.columns))
                })
            };
        };
        let Row { output, residual, .. } = sink.row(rows.start);
        let sink = Sink { columns: columns.len(), output, residual, ..*sink };
        sweep(0..rows.len(), &sink.further_right(columns.start * self.element));
        if self.target.chain.table.is_some() {
            // SAFETY: passed on from the caller.
            unsafe {
                self.target.at(rows.start, columns.start).apply_table(rows.len(), columns.len())
            };
        }
    }

    /// As [`Self::sweep`], where `fill` puts the floats of the given rows in the first block. It
    /// may use the others.
    ///
    /// # Safety
    /// As for [`Self::sweep`].
    pub unsafe fn fill(
        &self,
        rows: Range<usize>,
        columns: Range<usize>,
        fill: impl Fn(Range<usize>, [Block; 3]),
    ) {
        let spare = self.chunks.wrapping_add(Self::REGIONS[0]);
        let most_rows = Self::CHUNK_VECTORS / vectors_for(columns.len()) / 4 * 4;
        for_pieces(rows.len(), most_rows, |first, count| {
            let block = Block { data: self.chunks, rows: count, columns: columns.len() };
            let target = self.target.at(rows.start + first, columns.start);
            target.prefetch(count, columns.len());
            let blocks = [self.chunks, spare, spare.wrapping_add(Self::REGIONS[0])];
            fill(first..first + count, blocks.map(|data| Block { data, ..block }));
            // SAFETY: passed on from the caller; the block has at most `CHUNK_VECTORS`.
            unsafe { target.finish(block, spare) };
        });
    }
}
