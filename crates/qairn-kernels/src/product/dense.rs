//! Rows of inputs times one panel of weights: the core of convolutions and matrix products.

use std::ops::Range;

use super::dense_tile::{BothPlanes, Dense, Start};
use super::feed::{Feed, Symmetry, Word};
use super::long_sums;
use super::outlet::Outlet;
use super::panels::{Run, header, packed_len};
use super::sink::{Ending, Sink};
use super::tile::{Bf16s, Floats, Pairs, Quads, Sums, sweep, sweep_unwidened};
use crate::Isa;
use crate::chain::{Block, Target};
use crate::isa::{vectorized, with_token};
use crate::layout::{carve, carved_len, for_pieces};
use crate::simd::{Bytes, Simd, VECTOR, Vector};

/// The most words of float depth in one sweep, so that the part of the panel in use stays in cache.
const FLOAT_DEPTH_BLOCK: usize = 1024;

/// The most words of 8-bit weights whose products with any signed half-words fit an `i32`.
/// It is even, as two words of 4-bit weights go together.
const HALVES_DEPTH_BLOCK: usize = 126;

/// The sizes that a [`Multiplier`] is set up for.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub rows: usize,
    pub words: usize,
    pub vectors: usize,
}

impl Limits {
    fn regions(self) -> [usize; 4] {
        let partial =
            if self.words > FLOAT_DEPTH_BLOCK { self.rows * self.vectors * VECTOR } else { 0 };

        [4 * self.words, size_of::<usize>() * self.rows, 8 * self.rows, partial]
    }

    pub fn scratch_len(self) -> usize {
        carved_len(self.regions())
    }
}

/// Multiplies a block of rows, which may lie anywhere, by one panel after another.
///
/// Word `k` of row `r` is at `base + starts[r] + depth[k]`. That one form serves strides, dilation,
/// groups and planar images, at the price of a scalar load for each row of the panel.
pub struct Multiplier<'a> {
    isa: Isa,
    feed: Feed,
    depth: &'a [u32],
    /// The inputs in each run of the depth.
    run_len: usize,
    starts: &'a mut [usize],
    /// The sum of each row's inputs, for each byte plane in turn.
    row_sums: &'a mut [i32],
    partial: *mut u8,
    planes: [*const u8; 2],
    rows: usize,
}

/// A packed panel, and where the one that is needed after it begins.
#[derive(Clone, Copy)]
pub struct Panel {
    pub data: *const u8,
    pub columns: usize,
    pub next: *const u8,
    /// Whether two words share each of its rows, which only a single row of inputs can meet.
    pub nibbles: bool,
}

impl<'a> Multiplier<'a> {
    /// # Safety
    /// `limits.scratch_len()` aligned bytes at `scratch` are lent to it, and `runs` has
    /// `limits.words` in runs of one length.
    pub unsafe fn new(
        isa: Isa,
        feed: Feed,
        runs: impl Iterator<Item = Run>,
        limits: Limits,
        scratch: *mut u8,
    ) -> Self {
        use std::slice::from_raw_parts_mut;
        let [depth, starts, row_sums, partial] = carve(scratch, limits.regions());
        // SAFETY: the regions are as long as these slices, and any bits are integers.
        let (depth, starts, row_sums) = unsafe {
            (
                from_raw_parts_mut(depth.cast::<u32>(), limits.words),
                from_raw_parts_mut(starts.cast(), limits.rows),
                from_raw_parts_mut(row_sums.cast(), 2 * limits.rows),
            )
        };
        let (mut filled, mut run_len, step) = (0, 0, feed.inputs_per_word() * feed.element());
        runs.for_each(|run| {
            let words = feed.words(run.len);
            for (word, offset) in depth[filled..filled + words].iter_mut().enumerate() {
                *offset = (run.offset + word * step) as u32;
            }
            (filled, run_len) = (filled + words, run.len);
        });
        let planes = [std::ptr::null(); 2];
        Self { isa, feed, depth, run_len, starts, row_sums, partial, planes, rows: 0 }
    }

    /// The outlet for its sums.
    pub fn outlet<'t>(&self, target: Target<'t>, chunks: *mut u8) -> Outlet<'t> {
        let endings = match self.feed.word {
            Word::Pair => <(Dense, Pairs)>::ENDINGS,
            _ if self.takes_both_planes() => BothPlanes::ENDINGS,
            _ => <(Dense, Quads)>::ENDINGS,
        };
        Outlet::new(target, self.feed.is_integer(), endings, chunks)
    }

    fn takes_both_planes(&self) -> bool {
        self.feed.planes() == 2 && !self.feed.has_long_sums()
    }

    /// Begins a block of rows, and lends out their offsets to be filled in.
    pub fn begin_rows(&mut self, rows: usize) -> &mut [usize] {
        self.rows = rows;
        &mut self.starts[..rows]
    }

    /// Says where the rows are counted from: their floats or bytes, then the high bytes of 16-bit
    /// inputs.
    ///
    /// # Safety
    /// Every word of every row is readable there until the next call.
    pub unsafe fn read_from(&mut self, planes: [*const u8; 2]) {
        self.planes = planes;
        if self.feed.symmetry != Symmetry::Asymmetric {
            return;
        }
        let (starts, depth, feed) = (&self.starts[..self.rows], self.depth, self.feed);
        let (run_words, run_len) = (feed.words(self.run_len), self.run_len * feed.element());
        for (base, sums) in
            planes.into_iter().zip(self.row_sums.chunks_mut(self.rows)).take(feed.planes())
        {
            // SAFETY: the runs of a row lie within its words.
            vectorized!(self.isa, integer_dots, |simd| unsafe {
                for (sum, &start) in sums.iter_mut().zip(starts) {
                    let mut total = simd.splat_int(0);
                    for &run in depth.iter().step_by(run_words) {
                        let run = base.wrapping_add(start + run as usize);
                        for_pieces(
                            run_len,
                            VECTOR,
                            inline!(|offset, len| {
                                total = add_inputs(simd, total, simd.load(run.add(offset), len));
                            }),
                        );
                    }
                    *sum = total.sum_ints();
                }
            })
        }
    }

    /// Multiplies the rows by `panel`, giving the result's rows from `row` on and its columns from
    /// `column` on.
    ///
    /// # Safety
    /// The panel is whole, within the limits and suits the instruction set, and those rows and
    /// columns lie within the outlet's result.
    pub unsafe fn multiply(&self, panel: Panel, outlet: &Outlet, row: usize, column: usize) {
        let (rows, columns) = (row..row + self.rows, column..column + panel.columns);
        // SAFETY: passed on from the caller.
        unsafe {
            let words = self.sum_leading_depth(panel)..self.depth.len();
            if !self.feed.has_long_sums() {
                let plane = self.takes_both_planes().into();
                return outlet.sweep(rows, columns, |rows, sink| {
                    let start = self.start(panel, plane, rows.start, words.start);
                    self.sweep(panel, plane, start, rows, words.clone(), sink)
                });
            }
            outlet.fill(rows, columns, |rows, [low, high, part]| {
                if self.feed.planes() == 2 {
                    self.sweep_both([(panel, 0), (panel, 1)], rows, [low, high]);
                } else {
                    let starts = [0, 1].map(|part| panel.row(header::STARTS + part));
                    long_sums::start(self.isa, [low, high], starts);
                    for_pieces(words.len(), HALVES_DEPTH_BLOCK, |first, count| {
                        let (words, sink) = (first..first + count, &raw_sink(part));
                        self.sweep(panel, 0, Start::Zero, rows.clone(), words, sink);
                        long_sums::add(self.isa, [low, high], part);
                    });
                }
                long_sums::rescale(self.isa, [low, high], panel.data);
            });
        }
    }

    /// As [`Self::multiply`], for 16-bit weights in a panel of low bytes and one of high bytes.
    ///
    /// # Safety
    /// As for [`Self::multiply`].
    pub unsafe fn multiply_split(&self, [low, high]: [Panel; 2], outlet: &Outlet, column: usize) {
        // SAFETY: passed on from the caller.
        unsafe {
            outlet.fill(0..self.rows, column..column + low.columns, |rows, [first, second, _]| {
                self.sweep_both([(low, 0), (high, 0)], rows, [first, second]);
                long_sums::rescale(self.isa, [first, second], low.data);
            });
        }
    }

    /// Stores the plain sums of each panel with its plane.
    ///
    /// # Safety
    /// As for [`Self::sweep`].
    unsafe fn sweep_both(&self, parts: [(Panel, usize); 2], rows: Range<usize>, to: [Block; 2]) {
        for ((panel, plane), block) in parts.into_iter().zip(to) {
            let (start, words) = (self.start(panel, plane, rows.start, 0), 0..self.depth.len());
            // SAFETY: passed on from the caller.
            unsafe { self.sweep(panel, plane, start, rows.clone(), words, &raw_sink(block)) };
        }
    }

    /// Sums all but the last block of a long float depth into `partial`, and returns where that
    /// block starts.
    ///
    /// # Safety
    /// As for [`Self::multiply`].
    unsafe fn sum_leading_depth(&self, panel: Panel) -> usize {
        if self.feed.is_integer() || self.depth.len() <= FLOAT_DEPTH_BLOCK {
            return 0;
        }
        let blocks = self.depth.len().div_ceil(FLOAT_DEPTH_BLOCK);
        let start = |block: usize| block * self.depth.len() / blocks;
        let sink = &Sink::scratch(Ending::Raw, self.partial, panel.columns);
        for block in 0..blocks - 1 {
            let (from, words) =
                (self.start(panel, 0, 0, start(block)), start(block)..start(block + 1));
            // SAFETY: with this much depth, `partial` has room for every row.
            unsafe { self.sweep(panel, 0, from, 0..self.rows, words, sink) };
        }
        start(blocks - 1)
    }

    /// What the sums of a plane start from at this row and word.
    fn start(&self, panel: Panel, plane: usize, row: usize, word: usize) -> Start {
        match (self.feed.is_integer(), self.feed.symmetry) {
            (false, _) if word > 0 => {
                Start::Partial(self.partial.wrapping_add(packed_len(panel.columns, row)))
            }
            (false, _) => Start::Shared(panel.data),
            (true, Symmetry::Asymmetric) => Start::Asymmetric {
                shared: panel.row(header::STARTS + plane),
                zero_points: panel.row(header::ZERO_POINTS),
                row_sums: self.row_sums[plane * self.rows + row..].as_ptr(),
            },
            (true, _) => Start::Shared(panel.row(header::STARTS + plane)),
        }
    }

    /// # Safety
    /// As for [`Self::multiply`], and the sink has room for `rows`.
    unsafe fn sweep(
        &self,
        panel: Panel,
        plane: usize,
        start: Start,
        rows: Range<usize>,
        words: Range<usize>,
        sink: &Sink,
    ) {
        let at_word =
            |word: usize| panel.row(header::rows(self.feed) + (word >> u8::from(panel.nibbles)));
        // Each row fetches an equal share of the weights that come next, a little with every word.
        let next = if words.end < self.depth.len() { at_word(words.end) } else { panel.next };
        let step = packed_len(panel.columns, 1).div_ceil(self.rows);
        let sums = Dense {
            base: self.planes[plane],
            starts: self.starts[rows.start..].as_ptr(),
            start,
            weights: at_word(words.start),
            prefetch: next.wrapping_add(rows.start * step * words.len()),
            prefetch_step: step,
            nibbles: panel.nibbles,
            depth: &self.depth[words],
        };
        // SAFETY: passed on from the caller.
        unsafe {
            if !self.takes_both_planes() {
                return self.sweep_dense(sums, rows.len(), panel.data, sink);
            }
            let low_start = panel.row(header::STARTS);
            let sums = BothPlanes { high: sums, low_base: self.planes[0], low_start };
            with_token!(self.isa, integer_dots, |simd| {
                sweep_unwidened(simd, &sums, rows.len(), panel.data, sink)
            });
        }
    }

    /// # Safety
    /// As for [`sweep`].
    unsafe fn sweep_dense(&self, sums: Dense, rows: usize, rescale: *const u8, sink: &Sink) {
        macro_rules! sweep_as {
            ($dot:expr $(, $marker:ident)?) => {
                // SAFETY: passed on from the caller.
                with_token!(self.isa, $($marker,)? |simd| unsafe {
                    sweep(simd, &(sums, $dot), rows, rescale, sink)
                })
            };
        }
        match self.feed.word {
            Word::Float => sweep_as!(Floats),
            Word::Bf16s => sweep_as!(Bf16s, bf16),
            Word::Quad(_) | Word::QuadForHalves => sweep_as!(Quads, integer_dots),
            Word::Pair => sweep_as!(Pairs, integer_dots),
        }
    }

    /// Stores the plain products of the rows at `base` with the weights at `weights`, whose words
    /// are floats or pairs of half-words, and fetches as many weights that follow them.
    ///
    /// # Safety
    /// Every word of every row is readable, and so are the weights. `products` has the rows and
    /// columns.
    pub unsafe fn multiply_plain(&self, base: *const u8, weights: *const u8, products: Block) {
        let sums = Dense {
            base,
            starts: self.starts.as_ptr(),
            depth: self.depth,
            start: Start::Zero,
            weights,
            prefetch: weights.wrapping_add(products.pitch() * self.depth.len()),
            prefetch_step: products.pitch().div_ceil(self.rows),
            nibbles: false,
        };
        // SAFETY: passed on from the caller.
        unsafe { self.sweep_dense(sums, self.rows, weights, &raw_sink(products)) }
    }
}

impl Panel {
    fn row(self, row: usize) -> *const u8 {
        self.data.wrapping_add(packed_len(self.columns, row))
    }
}

fn raw_sink(block: Block) -> Sink {
    Sink::scratch(Ending::Raw, block.data, block.columns)
}

/// Adds a vector of staged bytes to the words of `total`.
#[inline(always)]
fn add_inputs<S: Simd>(simd: S, total: S::V, inputs: S::V) -> S::V {
    match S::BYTES {
        Bytes::Widened => simd.dot_pairs(total, inputs, simd.splat_int(0x0001_0001)),
        _ => simd.dot_quads(total, inputs, simd.splat_int(0x0101_0101)),
    }
}
